"""Apply a reward plugin to groups."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import isfinite
from typing import Any

from zoo.api import Group, Reward, Rollout, Terms, Turn
from zoo.harness.registry.function_rewards import FunctionReward
from zoo.harness.training.deadlines import deadline


def apply_reward(reward: Reward, groups: Sequence[Group]) -> None:
    shown = [_without_labels(group) for group in groups] if reward.label_free else groups
    for group, scored in zip(groups, _score(reward, shown) if groups else [], strict=True):
        if scored is None:
            raise ValueError(f"reward '{reward.label}' returned nothing")
        terms = {f"/{key}": scored[key] for key in scored} if isinstance(scored, Mapping) else {"": scored}
        for suffix, values in terms.items():
            name = reward.label + suffix
            if len(values) != len(group.rollouts):
                raise ValueError(f"reward '{name}' gave {len(values)} values for {len(group.rollouts)} rollouts")
            for rollout, value in zip(group.rollouts, values, strict=True):
                total = _total(rollout, name, value)
                if total is None or not isfinite(total):
                    raise FloatingPointError(f"reward '{name}' went non-finite on problem {group.problem.id}")
                rollout.rewards[name] = float(total)


def _total(rollout: Rollout, name: str, value: Any) -> float | None:
    """Values per token are kept in the rollout."""
    if not isinstance(value, list | tuple):
        return value
    if len(value) != rollout.length:
        raise ValueError(f"reward '{name}' gave {len(value)} values for {rollout.length} tokens")
    rollout.token_rewards = {**(rollout.token_rewards or {}), name: tuple(map(float, value))}
    return sum(value)


def _score(reward: Reward, groups: Sequence[Group]) -> Sequence[Terms]:
    seconds = reward.score_deadline
    remedy = "its option deadline=SECONDS" if isinstance(reward, FunctionReward) else "its `score_deadline`"
    with deadline(seconds, f"reward '{reward.label}' did not return within {seconds or 0:g} seconds; see {remedy}"):
        return reward.score_all(groups)


def _unrewarded(turn: Turn) -> Turn:
    return replace(turn, step=replace(turn.step, rewards={}, correct=None, payoffs={})) if turn.step else turn


def _without_labels(group: Group) -> Group:
    problem = replace(group.problem, answer="", solution=None, data={}, files={}, row=None)
    rollouts = [
        replace(
            row,
            problem=problem,
            turns=list(map(_unrewarded, row.turns)),
            verdict=replace(row.verdict, correct=False, detail=""),
            rewards={},
            token_rewards=None,
        )
        for row in group.rollouts
    ]
    return replace(group, problem=problem, rollouts=rollouts)
