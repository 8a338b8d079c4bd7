"""SPIRAL: self-play in a zero-sum game, against a running baseline for each seat."""

from collections.abc import Sequence

import torch
from torch import Tensor

from zoo.api import About, Group, option
from zoo.api.bases import Clipped
from zoo.api.batch import Batch
from zoo.api.maths import Aggregation
from zoo_plugins.algorithms.common.games import PlaysItself, role_of


class Spiral(PlaysItself, Clipped):
    name = "spiral"
    about = About(
        "One policy plays both seats, and each seat's payoff is compared with that seat's running mean.",
        family="games and teams",
        rule="A = R − b(game, seat), and then b ← α·b + (1 − α)·R; L = CLIP(r, A) over the rows with A ≠ 0",
        paper="arXiv 2506.24119",
        evidence="authors' code",
        departures=(
            "A game is a domain of the task. The authors' code that was read has one baseline per seat for all games.",
            "The payoffs are the game's own, where the authors pay −1.5 and 0.5 after an invalid move.",
            "Each turn is trained on once, not twice.",
        ),
        logs={"baseline": "Mean absolute baseline."},
    )
    mechanisms = ("baseline",)

    aggregation: Aggregation = "fixed-length"
    decay: float = option(0.95, "α: how much of a baseline each game leaves. With 1 there is none.", ge=0, le=1)

    def collect(self) -> list[Group]:
        groups = super().collect()
        self.note_baselines(groups)
        return groups

    def note_baselines(self, groups: Sequence[Group]) -> None:
        baselines = self.state.setdefault("baselines", {})
        for row in (row for group in groups for row in group.rollouts):
            row.notes["baseline"] = before = baselines.get(role_of(row), 0.0)
            baselines[role_of(row)] = self.decay * before + (1 - self.decay) * row.reward
            self.harness.log("baseline", abs(before))

    def advantages(self, batch: Batch) -> Tensor:
        return batch.rewards - torch.tensor([row.notes.get("baseline", 0.0) for row in batch.rollouts])

    def minibatches(self, batch: Batch) -> Sequence[Batch]:
        return super().minibatches(batch.select(batch.advantages.any(1)))
