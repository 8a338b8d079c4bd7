"""SeeUPO: update the last turn first, and weigh each earlier one by how far the later ones have moved."""

from collections.abc import Sequence

import torch
from torch import Tensor

from zoo.api import About, Algorithm, Read, option
from zoo.api.batch import Batch
from zoo.api.maths import group_centred, kl_estimate, row_mean, token_mean, whiten


class SeeUpo(Algorithm):
    name = "seeupo"
    about = About(
        "One update for each turn index, from the last to the first, corrected for the updates before it.",
        family="multi-turn",
        rule="A = clamp(z over the batch of (R − group mean), ±3); for t = T..1: update turn t with m·A, then "
        "m ← c(m·c(s_t)), s_t = the turn's ratio across that update, c = clip to 1 ± 0.2",
        paper="arXiv 2602.06554",
        evidence="authors' code",
        departures=(
            "Each turn index gets one update, whatever the suite's `updates`. Its ratio is then 1, so no clip acts.",
            "An update reads its episodes whole, and is charged so. That pass also measures the update before it, "
            "where the authors make two more. Episodes without that turn are left out, and not padded.",
        ),
        logs={"correction": "Mean of |m − 1|."},
    )
    mechanisms = ("correction",)

    kl: float = option(0.002, "Weight of the KL term against the reference model, in the loss.", ge=0)
    bound: float = option(0.2, "m, and each factor of it, is kept this close to 1.", ge=0, lt=1)

    def reads(self) -> set[Read]:
        return {"environment", "reference"} if self.kl else {"environment"}

    def advantages(self, batch: Batch) -> Tensor:
        centred = group_centred(batch.rewards, batch.group)
        return whiten(centred, torch.ones(len(batch), dtype=torch.bool), sample=True).clamp(-3, 3)

    def minibatches(self, batch: Batch) -> Sequence[Batch]:
        # Each update hands the next its rows' m, and their mean log-probs at its own turn.
        self.state["m"], self.state["before"] = torch.ones(len(batch)), torch.zeros(len(batch))
        batch.keep("place", torch.arange(len(batch)))
        lengths = torch.tensor([len(row.turns) for row in batch.rollouts])
        parts = []
        for turn in reversed(range(int(lengths.max()))):
            parts.append(part := batch.select(lengths > turn))
            part.keep("updated_turn", torch.full((len(part), 1), turn))
        return parts

    def loss(self, batch: Batch) -> Tensor:
        place, logprobs = batch["place"], batch.current.logprobs
        now, later = (batch.mask & (batch.turn == batch["updated_turn"] + ahead) for ahead in (0, 1))
        moved = row_mean(logprobs.detach(), later) - self.state["before"][place]
        weights = self._bounded(self.state["m"][place] * self._bounded(moved.exp()))
        self.state["m"] = self.state["m"].index_put((place,), weights)
        self.state["before"] = self.state["before"].index_put((place,), row_mean(logprobs.detach(), now))
        batch.log("correction", float((weights - 1).abs().mean()))
        losses = -weights[:, None] * batch.advantages * logprobs
        if self.kl:
            losses = losses + self.kl * kl_estimate(torch.where(now, logprobs - batch.reference, 0), "k3")
        return token_mean(row_mean(losses, now), now.any(1))

    def _bounded(self, factors: Tensor) -> Tensor:
        return factors.clamp(1 - self.bound, 1 + self.bound)
