"""Observers watch a run, as for a dashboard. They are given copies, and are no part of its setup."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from zoo.api.plugin import Plugin


@dataclass(frozen=True, kw_only=True)
class RunStart:
    name: str
    """The leaderboard's row."""
    seed: int
    setup: Mapping[str, Any]
    """What all runs of the bench share."""
    plugins: Sequence[Mapping[str, Any]]
    """The row's plugins, each with its `kind`, `name` and `options`. The untrained model has none."""
    budget: float
    unit: str
    folder: Path
    """This observer's own, for this run. It exists, and is the same for every attempt at the run."""
    restored: int
    """How many batches come from a checkpoint. They and their evaluations are shown again before the new ones."""


@dataclass(frozen=True, kw_only=True)
class Figures:
    """A batch's statistics, or an evaluation's metrics. Several values of one statistic in a batch are averaged.

    | Statistic | Meaning |
    |---|---|
    | `accuracy`, `reward` | Of the policy's own rollouts, before any filter. `reward NAME` is one term of several. |
    | `length`, `truncated` | Their mean tokens, and the share that ran out of tokens |
    | `entropy` | Mean token entropy along them, in nats at temperature 1 |
    | `zero_variance` | Share of groups whose rewards are all equal |
    | `loss`, `grad_norm`, `lr` | Per update. The norm is before clipping, and `lr` is logged if it has a schedule. |
    | `kl`, `reference_kl` | The k3 estimate per token, from the old policy and from the reference |
    | `clip_fraction` | Share of tokens that lost their gradient to a clip |
    | `dropped_groups`, `unfilled` | Share of groups that a method's filter dropped, and 1 if its batch stayed short |
    | `false_accepts` | Under a [proxy reward](judges.md#reward-hacking), the share of wrong responses that it passed |
    | `valid_posings`, `label_accuracy` | Share of posings that are problems, and of self-made labels that are true |
    | `posed_level`, `held_out_posings` | The posed problems' true level, and the share of posings that were held out |
    | `probed_problems` | Problems sampled only to measure their difficulty |
    | `sampler_gap_mean`, `sampler_gap_max` | Absolute difference between the sampler's and the trainer's log-probs |
    | `importance_capped` | Share of tokens whose correction for that gap reached `importance_cap` |
    | `turns`, `tool calls`, `failed tool calls`, `invalid actions`, `cut observations` | Means per episode |
    | `solved in one turn`, `ending NAME` | Shares of episodes |
    | `first attempt`, `wrong to right`, `right to wrong` | Shares that began right, and whose verdict then changed |
    """

    batch: int
    """The batches trained so far."""
    spent: float
    """In the budget's unit."""
    values: Mapping[str, float]


@dataclass(frozen=True, kw_only=True)
class SavedBatch:
    batch: int
    rollouts: Sequence[Mapping[str, Any]]
    """As the lines in `rollouts/` hold them."""


@dataclass(frozen=True, kw_only=True)
class RunEnd:
    metrics: Mapping[str, float]
    """The run's result. Empty if it did not finish."""
    error: str | None
    """The type of the exception that ended it early. The text is left out, as it may hold a secret."""


class Observer(Plugin):
    """Each attempt at a run builds a new one. Keep its state in attributes that start with an underscore."""

    kind = "observer"

    def check_ready(self) -> None:
        """Raise `InputError` if it cannot work on this machine."""

    def start(self, run: RunStart) -> None:
        """Every attempt shows the whole curve from its first batch, so discard what an earlier attempt wrote."""

    def batch(self, figures: Figures) -> None:
        """The statistics of one training batch."""

    def rollouts(self, saved: SavedBatch) -> None:
        """The groups of a new batch that the setting `save_rollouts` keeps. Restored batches are not shown again."""

    def evaluation(self, figures: Figures) -> None:
        """The metrics of one evaluation."""

    def end(self, outcome: RunEnd) -> None:
        """Not called if the process is killed. Flush here, as exit handlers may not run."""
