"""AEPO: ARPO with a probe that sizes the first draw, fewer forks in a row, and a loss that favours unsure tokens."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from math import exp, floor
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from zoo.api import About, Group, Read, Request, Rollout, option
from zoo.api.batch import Batch
from zoo.api.maths import whiten
from zoo_plugins.algorithms.arpo import Arpo
from zoo_plugins.algorithms.common.turn_credit import add_reward, unanswered


class Aepo(Arpo):
    name = "aepo"
    about = About(
        "ARPO that balances fresh episodes against forks, and keeps the gradient of clipped, unsure tokens.",
        family="multi-turn",
        rule="N = ⌊M·σ(β·(H_root − H_tool))⌋ + 1 start afresh; fork if (u + w·ΔH)·(1 − 0.05·l) ≥ p; "
        "A ← A·(1 + 0.2·z(H)); the upper clip is (1 + ε)·r / sg(r)",
        paper="arXiv 2510.14545",
        evidence="third-party code",
        departures=(
            "Those of arpo.",
            "The probe episode joins its group. The authors' scripts have no probe: that is probe=false.",
            "H_root is that of the probe's first turn, where the authors sample an opening of its own.",
            "Entropy is standardised over the mini-batch; the authors' code does so over each micro-batch.",
        ),
        unsure=("The paper's constants were not checked.",),
        logs={"forks": "Forked episodes per group."},
    )

    dual_clip: float | None = 3.0
    probe: bool = option(True, "Let one episode's entropies decide N, in place of `initial`.")
    sensitivity: float = option(0.5, "β: how far those entropies move N.", ge=0)
    streak_penalty: float = option(0.05, "What each of the l forking rounds in a row takes off a draw.", ge=0)
    entropy_scale: float = option(0.2, "The weight of a token's standardised entropy in its advantage.", ge=0)

    def model_post_init(self, context: Any) -> None:
        super().model_post_init(context)
        if self.probe and "initial" in self.model_fields_set:
            raise ValueError("initial has no effect while probe is true")

    def reads(self) -> set[Read]:
        return super().reads() | {"entropy"}

    def fresh_episodes(self, probe: Rollout, size: int) -> int:
        if not self.probe:
            return max(1, round(self.initial * size))
        entropies = list(map(self.entropy, probe.turns))
        return min(size, floor(size / (1 + exp(self.sensitivity * (fmean(entropies) - entropies[0])))) + 1)

    def roll_out(self, requests: Sequence[Request]) -> list[Group]:
        requests = [replace(asked, forkable=True, top=self.top) for asked in requests]
        sizes = [asked.group_size or self.harness.settings.group_size for asked in requests]
        groups = self.harness.rollout([replace(asked, group_size=1) for asked in requests])
        plans = list(zip(requests, sizes, groups, strict=True))
        self._fill([(asked, self.fresh_episodes(group.rollouts[0], size), group) for asked, size, group in plans])
        for kept in count(1):
            if not any(len(episode.turns) > kept for group in groups for episode in group.rollouts):
                break
            self.extend(
                [
                    (group, replace(asked, group_size=copies, fork=(episode, kept)))
                    for asked, size, group in plans
                    for episode, copies in self.forks(group, kept, size - len(group.rollouts))
                ]
            )
        self._fill(plans)
        for group in groups:
            self.harness.log("forks", sum(episode.inherited > 0 for episode in group.rollouts))
        add_reward(groups, "no answer", lambda episode: -self.format_penalty * unanswered(episode))
        return groups

    def forks(self, group: Group, kept: int, room: int) -> list[tuple[Rollout, int]]:
        forked_after = {episode.inherited for episode in group.rollouts} - {0}
        streak = next(rounds for rounds in count() if kept - 1 - rounds not in forked_after)
        for episode in group.rollouts:
            episode.notes["streak"] = streak
        return super().forks(group, kept, room)

    def fork_chance(self, episode: Rollout, kept: int) -> float:
        if (damping := 1 - self.streak_penalty * episode.notes["streak"]) <= 0:
            return 0.0
        rise = self.entropy(episode.turns[kept - 1]) - self.entropy(episode.turns[0])
        return min(max(1 - (1 - self.probability) / damping + self.entropy_weight * rise, 0.0), 1.0)

    def token_losses(self, batch: Batch) -> Tensor:
        unsureness = whiten(batch.current.entropy.detach(), batch.mask, sample=True)
        advantages = batch.advantages * (1 + self.entropy_scale * unsureness)
        ceiling = (1 + self.clip_high) * (batch.log_ratio - batch.log_ratio.detach()).exp()
        above = (advantages > 0) & (batch.ratio > 1 + self.clip_high)
        return torch.where(above, -advantages * ceiling, self.clip(batch, batch.ratio, advantages))

    def _fill(self, plans: Sequence[tuple[Request, int, Group]]) -> None:
        """With episodes from scratch, up to each size."""
        rooms = [(asked, size - len(group.rollouts), group) for asked, size, group in plans]
        self.extend([(group, replace(asked, group_size=room)) for asked, room, group in rooms if room > 0])
