"""SPEAR: reward tool calls early, and later imitate the policy's own better episodes."""

from collections.abc import Sequence
from dataclasses import replace
from math import ceil, cos, pi
from statistics import fmean, median, pvariance
from typing import Literal

import torch
from torch import Tensor

from zoo.api import About, Group, Read, Request, Rollout, option
from zoo.api.bases import Clipped
from zoo.api.batch import Batch
from zoo.api.maths import Aggregation, aggregate, clipped_loss, group_centred
from zoo_plugins.algorithms.common.covariance import mark, quota, token_covariance
from zoo_plugins.algorithms.common.turn_credit import add_reward

_REMEMBERED_MEANS = 10240


class Spear(Clipped):
    name = "spear"
    about = About(
        "A fading bonus for tool calls, and a growing replay of past episodes that beat the median group.",
        family="multi-turn",
        rule="L = CLIP(r, R − group mean) + w·CLIP(π/μ, R − median of past group means), less some tokens of high "
        "covariance; R gains 0.1·min(1, 0.1·calls)·b; w rises and b falls by a cosine",
        paper="arXiv 2509.22601",
        evidence="authors' code",
        departures=(
            "The defaults are those for ALFWorld. A win there pays 10, so the bonus and the band of covariances are "
            "a tenth of the authors'. w and b change over the whole budget, for the authors' 200 updates.",
            "Replayed episodes share the mini-batches of fresh ones, where the authors give them further updates.",
            "There is no entropy bonus, and no penalty for an invalid action.",
            "The buffer's size is a share of the batch. Overlong and repetitive replies are not filtered.",
            "Only replayed tokens are dropped for their covariance, which is taken over a mini-batch's replayed rows.",
        ),
        logs={"replayed": "Replayed episodes per batch.", "dropped_tokens": "Replayed tokens dropped per update."},
    )
    mechanisms = ("replayed",)

    aggregation: Aggregation = "fixed-length"
    clip_high: float = 0.28
    keep: float = option(0.75, "The share of groups that is trained on: those whose rewards vary most.", gt=0, le=1)
    call_bonus: float = option(0.1, "For 10 tool calls or more. Fewer earn their share.", ge=0)
    counted: Literal["calls", "turns"] = option("calls", "What earns it. In their games the authors count turns.")
    warmup: float = option(1.0, "The share of the budget over which w rises.", gt=0, le=1)
    capacity: float = option(0.5, "Episodes per replay, as a share of the batch. It waits for 1.5 times that.", gt=0)
    age: int = option(5, "Batches after which a stored episode expires.", ge=1)
    drop_share: float = option(0.02, "At most this share of replayed tokens is dropped.", ge=0, le=1)
    band: tuple[float, float] = option((0.2, 6.0), "Only tokens with a covariance in this range are dropped.")

    def reads(self) -> set[Read]:
        return super().reads() | {"environment"}

    def replay_weight(self) -> float:
        return (1 - cos(pi * min(self.harness.progress / self.warmup, 1))) / 2

    def bonus(self, episode: Rollout) -> float:
        calls = len(episode.turns) if self.counted == "turns" else sum(step.tool_calls for step in episode.steps)
        return self.call_bonus * min(1, calls / 10) * (1 + cos(pi * self.harness.progress)) / 2

    def roll_out(self, requests: Sequence[Request]) -> list[Group]:
        groups = super().roll_out(requests)
        add_reward(groups, "tool calls", self.bonus)
        return groups

    def collect(self) -> list[Group]:
        drawn = super().collect()
        fresh = sorted(drawn, key=lambda group: -pvariance(row.reward for row in group.rollouts))
        fresh = fresh[: ceil(self.keep * len(fresh))]
        replayed = self.replayed()
        self.remember(fresh)
        self.harness.log("replayed", len(replayed))
        groups = fresh + [Group(row.problem, [row], self.harness.settings.max_tokens) for row in replayed]
        return [groups[place] for place in self.rng.permutation(len(groups))]

    def remember(self, groups: Sequence[Group]) -> None:
        means = [fmean(row.reward for row in group.rollouts) for group in groups]
        self.state["means"] = [*self.state.get("means", []), *means][-_REMEMBERED_MEANS:]
        better = [row for group, mean in zip(groups, means, strict=True) for row in group.rollouts if row.reward > mean]
        stored = [replace(row, origin="replay", parent=None, notes={}) for row in better]
        self.state["buffer"] = [*self.state.get("buffer", []), stored][-self.age :]

    def replayed(self) -> list[Rollout]:
        """Once enough stored episodes beat the baseline, some of them. The buffer is then emptied."""
        settings, baseline = self.harness.settings, median(self.state.get("means") or [0.0])
        size = ceil(self.capacity * settings.prompts * settings.group_size)
        good = [row for batch in self.state.get("buffer", []) for row in batch if row.reward > baseline]
        if len(good) <= 1.5 * size:
            return []
        self.state["buffer"] = []
        return [replace(good[place], notes={"baseline": baseline}) for place in self.rng.permutation(len(good))[:size]]

    def advantages(self, batch: Batch) -> Tensor:
        batch.keep("replayed", torch.tensor(["baseline" in row.notes for row in batch.rollouts]))
        baselines = torch.tensor([row.notes.get("baseline", 0.0) for row in batch.rollouts])
        return torch.where(batch["replayed"], batch.rewards - baselines, group_centred(batch.rewards, batch.group))

    def loss(self, batch: Batch) -> Tensor:
        fresh, past = batch.select(~batch["replayed"]), batch.select(batch["replayed"])
        loss = super().loss(fresh) if len(fresh) else 0 * batch.log_ratio.sum()
        return loss + self.replay_weight() * self._replay_loss(past) if len(past) else loss

    def _replay_loss(self, batch: Batch) -> Tensor:
        losses, clipped = clipped_loss(batch.sampler_ratio, batch.advantages, self.clip_low, self.clip_high)
        covariance = token_covariance(batch)
        eligible = batch.mask & ~clipped & (self.band[0] < covariance) & (covariance < self.band[1])
        count = int(eligible.sum()) if self.drop_share else 0
        ranks = self.rng.choice(count, quota(batch, self.drop_share, count), replace=False)
        batch.log("dropped_tokens", len(ranks))
        kept = 1 - mark(covariance, eligible, torch.from_numpy(ranks))
        return aggregate(losses * kept, batch.mask, self.aggregation, batch.max_tokens)
