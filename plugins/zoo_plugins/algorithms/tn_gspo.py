"""TN-GSPO, from ProMSA: GSPO's ratio, damped for episodes with many tool calls."""

import torch
from torch import Tensor

from zoo.api import About, Read, option
from zoo.api.bases import Clipped
from zoo.api.batch import Batch
from zoo.api.maths import Aggregation, row_mean


class TnGspo(Clipped):
    name = "tn-gspo"
    about = About(
        "GSPO with a wide clip, whose log-ratio is divided by a function of the episode's tool calls.",
        family="multi-turn",
        rule="L = mean over episodes of CLIP(s, A; 0.2, 0.28), s = exp(mean log r / (1 + c·calls^α))",
        paper="arXiv 2606.27974",
        evidence="authors' code",
        departures=(
            "The gradient is that of the formula. The authors' code divides only the value of s: damp_gradient=false.",
            "Their reward for format is left out, as is their penalty for reaching the limit on calls.",
        ),
        logs={"damping": "Mean of c·calls^α."},
    )
    mechanisms = ("damping",)
    default_rewards = ("outcome", "tool-use")

    aggregation: Aggregation = "seq-mean-token-mean"
    clip_high: float = 0.28
    weight: float = option(0.04, "c: the weight of the calls.", ge=0)
    power: float = option(1.0, "α: their exponent.", gt=0)
    damp_gradient: bool = option(True, "Divide the gradient too.")

    def reads(self) -> set[Read]:
        return super().reads() | {"environment"}

    def token_losses(self, batch: Batch) -> Tensor:
        calls = torch.tensor([[float(sum(step.tool_calls for step in row.steps))] for row in batch.rollouts])
        divisor, fixed = 1 + self.weight * calls**self.power, batch.log_ratio.detach()
        batch.log("damping", float(divisor.mean() - 1))
        value = (row_mean(fixed, batch.mask)[:, None] / divisor).clamp(max=20)
        gradient = (batch.log_ratio - fixed) / (divisor if self.damp_gradient else 1)
        return self.clip(batch, (value + gradient).exp(), batch.advantages)
