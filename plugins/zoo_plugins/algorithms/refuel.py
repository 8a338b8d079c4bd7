"""REFUEL: regress the gap between two replies' log-ratios on the gap between what followed them."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from zoo.api import About, Algorithm, Group, Read, Request, Rollout, option
from zoo.api.batch import Batch
from zoo.api.maths import group_centred, row_mean, row_sum
from zoo_plugins.algorithms.common.turn_rows import only_turns

_RIVAL = "rival"


class Refuel(Algorithm):
    name = "refuel"
    about = About(
        "Finishes an episode twice from a random turn, and regresses on the difference, with no critic or clip.",
        family="multi-turn",
        rule="L = (D(y) − D(y′) − η·(R − R′))², D = Σ (ℓ − ℓ_old) over the reply at turn h; H ~ U{1..cap}, h ~ U{1..H}",
        paper="arXiv 2410.04612",
        evidence="authors' code",
        departures=(
            "The environment ends an episode, so H only makes early turns likelier. A pair is skipped if its episode "
            "ended before turn h.",
            "A group is made of half as many pairs, and each batch is one iteration.",
            "η is the code's default. With their reward model's scale, the authors use 1,000 on simulated dialogues.",
        ),
        logs={"paired": "Share of the pairs that reached their turn."},
    )
    mechanisms = ("paired",)

    eta: float = option(1.0, "η: the gap in log-ratio that a reward gap of 1 asks for.", gt=0, tune=(0.1, 10))

    def reads(self) -> set[Read]:
        return {"environment"}

    def roll_out(self, requests: Sequence[Request]) -> list[Group]:
        settings = self.harness.settings
        halves = [replace(own, group_size=max(1, (own.group_size or settings.group_size) // 2)) for own in requests]
        groups = self.harness.rollout([replace(asked, forkable=True) for asked in halves])
        pairs: list[tuple[Group, Rollout, int, Request]] = []
        for asked, group in zip(requests, groups, strict=True):
            for episode in group.rollouts:
                kept = int(self.rng.integers(self.rng.integers(asked.max_turns or settings.max_turns) + 1))
                self.harness.log("paired", kept < len(episode.turns))
                if kept < len(episode.turns):
                    again = replace(asked, group_size=1, fork=(episode, kept) if kept else None)
                    pairs.append((group, episode, kept, again))
        rivals = self.harness.rollout([again for *_, again in pairs]) if pairs else []
        for (group, episode, kept, _), rival in zip(pairs, rivals, strict=True):
            episode.notes[_RIVAL] = (rival.rollouts[0], kept)
            group.rollouts += rival.rollouts
        return groups

    def collect(self) -> list[Group]:
        pairs = []
        for group in super().collect():
            for episode in group.rollouts:
                if _RIVAL in episode.notes:
                    rival, turn = episode.notes.pop(_RIVAL)
                    pairs.append(replace(group, rollouts=[only_turns(own, turn, turn + 1) for own in (episode, rival)]))
        return pairs

    def advantages(self, batch: Batch) -> Tensor:
        return group_centred(batch.rewards, batch.group)

    def loss(self, batch: Batch) -> Tensor:
        errors = row_sum(batch.log_ratio, batch.mask) - self.eta * row_mean(batch.advantages, batch.mask)
        pairs = torch.triu(batch.group[:, None] == batch.group, 1)
        return (errors[:, None] - errors)[pairs].square().sum() / pairs.sum().clamp(min=1)
