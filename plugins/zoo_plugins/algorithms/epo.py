"""EPO: an entropy bonus, less a penalty on tokens whose entropy leaves a corridor round its history."""

from math import exp
from statistics import fmean

import torch
from torch import Tensor

from zoo.api import About, AddOn, Read, option
from zoo.api.batch import Batch
from zoo.api.maths import token_mean


class Epo(AddOn):
    name = "epo"
    about = About(
        "An entropy bonus. Its penalty for leaving a corridor of past entropies is a constant, and so moves nothing.",
        family="multi-turn",
        rule="L = base's − λ·(mean H − β·mean P); P = α·[H outside (κ_l·h, κ_r·h)], h = the turn's past mean entropy",
        paper="arXiv 2509.22576",
        evidence="authors' code",
        departures=(
            "β follows the share of the budget, where the authors count 150 epochs.",
            "P counts in every mini-batch. The authors' code needs one that holds a late turn.",
            "The authors' commands have base=ppo, with a KL weight of 0.01.",
        ),
        unsure=(
            "As released, P has no gradient, so this row is a plain entropy bonus whatever α is. The paper's own "
            "form of P and β was not checked.",
        ),
        logs={"corridor_penalty": "Mean of P."},
    )
    default_base = "grpo"

    entropy_bonus: float = option(0.001, "λ: the weight of both terms.", gt=0)
    penalty: float = option(0.1, "α: the penalty outside the corridor.", ge=0)
    low: float = option(0.0, "κ_l: the corridor's floor, as a multiple of h.", ge=0)
    high: float = option(2.0, "κ_r: its ceiling.", gt=0)

    def reads(self) -> set[Read]:
        return super().reads() | {"environment", "entropy"}

    def penalty_weight(self) -> float:
        done = self.harness.progress
        return 1 - 0.2 * (1 - exp(-4 * done)) if done <= 0.5 else 0.8 * exp(-6 * (done - 0.5))

    def penalties(self, batch: Batch) -> Tensor:
        """[rows, tokens]. A turn index with no history has no corridor."""
        entropy, outside = batch.current.entropy.detach(), torch.zeros_like(batch.mask)
        for turn, means in self.state.get("history", {}).items():
            outside |= (batch.turn == turn) & (
                (entropy <= self.low * fmean(means)) | (entropy >= self.high * fmean(means))
            )
        return self.penalty * outside

    def loss(self, batch: Batch) -> Tensor:
        penalty = token_mean(self.penalties(batch), batch.mask)
        batch.log("corridor_penalty", float(penalty))
        bonus = token_mean(batch.current.entropy, batch.mask) - self.penalty_weight() * penalty
        return super().loss(batch) - self.entropy_bonus * bonus

    def observe(self, batch: Batch) -> None:
        super().observe(batch)
        for turn in batch.turn[batch.mask].unique().tolist():
            mean = float(token_mean(batch.old.entropy, batch.mask & (batch.turn == turn)))
            self.state.setdefault("history", {}).setdefault(turn, []).append(mean)
