"""What is known of a metric from its name."""

import re
from collections.abc import Collection
from math import inf

from zoo.api import InputError, suggest

DEFAULT_METRIC = "pass@1"
ATTEMPTS = ("first attempt", "wrong to right", "right to wrong")
"""Shares of the episodes in which the policy can revise an answer."""
_SHARE = re.compile(
    rf"(sampled )?(pass|maj)@\d+|greedy|truncated|solved in one turn|{'|'.join(ATTEMPTS)}|(level|domain|ending) .*"
)
_COSTS = {"length", "truncated", "turns", "tool calls", "failed tool calls", "invalid actions", "cut observations"}
_COSTS |= {"right to wrong"}


def bounds(metric: str) -> tuple[float, float]:
    return (0.0, 1.0) if _SHARE.fullmatch(_within_its_set(metric)) else (0.0, inf)


def sign(metric: str) -> int:
    """1 if more is better, and -1 if less is."""
    return -1 if _within_its_set(metric) in _COSTS else 1


def require_metric(metric: str, known: Collection[str]) -> None:
    if metric not in known:
        remedy = " A sampled pass@k needs --samples of at least k." if "pass@" in metric else ""
        raise InputError(f"there is no metric '{metric}'. {suggest(metric, known)}{remedy}")


def _within_its_set(metric: str) -> str:
    return metric if _SHARE.fullmatch(metric) else metric.partition("/")[2] or metric
