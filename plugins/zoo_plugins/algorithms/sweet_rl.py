"""SWEET-RL: a critic that knows the gold answer ranks fresh replies, and the policy learns that order by DPO."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import ceil
from statistics import fmean
from typing import Literal

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from zoo.api import About, Algorithm, Group, Model, Read, Request, Rollout, Turn, option
from zoo.api.batch import Batch, spread
from zoo.api.maths import group_centred, row_mean, row_sum, token_mean
from zoo_plugins.algorithms.common.turn_rows import replies_at
from zoo_plugins.algorithms.common.turn_tensors import turn_means

_CRITIC = "informed_critic"


class SweetRl(Algorithm):
    name = "sweet-rl"
    about = About(
        "Trains a critic that reads the gold answer to tell better episodes, and the policy by DPO on its ranking.",
        family="multi-turn",
        rule="A(turn) = mean (ℓ_φ − ℓ_ref) given the answer; φ: −log σ(β·(Σ A of a right episode − Σ A of a worse)); "
        "π: DPO on a reply from the upper half by A against one from the lower, + 0.01·NLL",
        paper="arXiv 2503.15478",
        evidence="authors' code",
        departures=(
            "The method is published as one offline round. This online form repeats it with every batch, taking one "
            "step of the critic, and DPO's reference stays the starting policy.",
            "The gold answer is put before the whole context. Replies that the critic ties make no pair.",
            "The reference reads the gold answer wherever the critic does. In ranking, the authors' code does not "
            "show it to the reference.",
        ),
        unsure=("The paper's sum of turn means is recalled. The authors' code has score=tokens.",),
        logs={"critic_loss": "The critic's loss.", "pairs": "Pairs of replies per batch."},
    )
    mechanisms = ("pairs",)

    beta: float = option(0.1, "Scale of the log-ratios, for the critic and the policy.", gt=0)
    score: Literal["turns", "tokens"] = option("turns", "An episode's: the sum of its turns' means, or one mean.")
    states: float = option(0.1, "The share of a batch's turns at which replies are ranked.", gt=0, le=1)
    replies: int = option(16, "Sampled at each of those.", ge=2)
    pairs: int = option(4, "Made from them.", ge=1)
    likelihood: float = option(0.01, "Weight of the chosen reply's negative log-likelihood.", ge=0)
    critic_lr: float = option(1.0, "The critic's learning rate, as a multiple of the policy's.", gt=0)

    def reads(self) -> set[Read]:
        return {"environment", "reference", "correctness"}

    def models(self) -> Mapping[str, Model]:
        return {_CRITIC: Model(lr_multiple=self.critic_lr)}

    def roll_out(self, requests: Sequence[Request]) -> list[Group]:
        return self.harness.rollout(requests, "critic's episodes")

    def collect(self) -> list[Group]:
        groups = super().collect()
        self.fit_critic(groups)
        turns = [(episode, turn) for group in groups for episode in group.rollouts for turn in episode.turns]
        drawn = self.rng.permutation(len(turns))[: ceil(self.states * len(turns))]
        candidates = replies_at(self.harness, [turns[place] for place in drawn], self.replies)
        spans = [self._informed(row, row.turns[0]) for group in candidates for row in group.rollouts]
        scores = iter(map(_mean_gain, self._logprobs(_CRITIC, spans), self._logprobs("reference", spans)))
        pairs = [pair for group in candidates for pair in self.paired(group, [next(scores) for _ in group.rollouts])]
        self.harness.log("pairs", len(pairs))
        return pairs

    def paired(self, group: Group, scores: Sequence[float]) -> list[Group]:
        ranked = sorted(range(len(scores)), key=scores.__getitem__)
        lower, upper = ranked[: len(ranked) // 2], ranked[len(ranked) // 2 :]
        drawn = [(self.rng.choice(upper), self.rng.choice(lower)) for _ in range(self.pairs)]
        return [
            replace(group, rollouts=[_scored(group.rollouts[place], scores[place]) for place in (chosen, rejected)])
            for chosen, rejected in drawn
            if scores[chosen] - scores[rejected] > 1e-5  # Less is rounding.
        ]

    def fit_critic(self, groups: Sequence[Group]) -> None:
        contests = [contest for group in groups if len((contest := self._contest(group)).rollouts) > 1]
        turns = [turn for contest in contests for row in contest.rollouts for turn in row.turns]
        reference = [value for own in self._logprobs("reference", turns) for value in own]
        if len(reference) < sum(len(turn.tokens) for turn in turns):
            raise RuntimeError("the gold answer and an episode do not fit the model's context; lower context_tokens")
        self.harness.model(_CRITIC).update(contests, lambda batch: self.critic_preferences(batch, reference))

    def critic_preferences(self, batch: Batch, reference: Sequence[float]) -> Tensor:
        gains = batch.current.logprobs - spread(torch.tensor(reference), batch.mask)
        scores = turn_means(gains, batch).sum(1) if self.score == "turns" else row_mean(gains, batch.mask)
        loss = self._preference_loss(scores, batch.rewards, batch.group)
        batch.log("critic_loss", float(loss.detach()))
        return loss

    def advantages(self, batch: Batch) -> Tensor:
        """Only their order in a pair counts."""
        return group_centred(batch.rewards, batch.group)

    def loss(self, batch: Batch) -> Tensor:
        shifts = row_sum(batch.current.logprobs - batch.reference, batch.mask)
        chosen = group_centred(batch.rewards, batch.group) > 0
        likelihood = token_mean(row_mean(batch.current.logprobs, batch.mask), chosen)
        return self._preference_loss(shifts, batch.rewards, batch.group) - self.likelihood * likelihood

    def _preference_loss(self, scores: Tensor, rewards: Tensor, group: Tensor) -> Tensor:
        pairs = (group[:, None] == group) & (rewards[:, None] > rewards)
        # Only a group's best row wins.
        pairs &= ~pairs.any(0)[:, None]
        return -logsigmoid(self.beta * (scores[:, None] - scores)[pairs]).sum() / pairs.sum().clamp(min=1)

    def _contest(self, group: Group) -> Group:
        """The best right episode and all that are worse, as the critic reads them."""
        best = max((row for row in group.rollouts if row.correct), key=lambda row: row.reward, default=None)
        rows = [best, *(row for row in group.rollouts if row.reward < best.reward)] if best else []
        return replace(
            group, rollouts=[replace(row, turns=[self._informed(row, own) for own in row.turns]) for row in rows]
        )

    def _informed(self, episode: Rollout, turn: Turn) -> Turn:
        preface = self.harness.worded("gold", "{answer}\n\n", answer=episode.problem.answer)
        return replace(turn, context=self.harness.encode(preface) + turn.context)

    def _logprobs(self, model: str, turns: Sequence[Turn]) -> list[list[float]]:
        return self.harness.model(model).logprobs([(turn.context, turn.tokens) for turn in turns])


def _mean_gain(informed: Sequence[float], reference: Sequence[float]) -> float:
    return fmean(informed) - fmean(reference) if informed else 0.0


def _scored(reply: Rollout, score: float) -> Rollout:
    return replace(reply, rewards={"critic": score}, parent=reply)
