"""StepPO: PPO in which a whole turn is one action."""

import torch
from torch import Tensor

from zoo.api import About, Read, Settings, option
from zoo.api.bases import Clipped
from zoo.api.batch import Batch
from zoo.api.maths import gae, token_mean, whiten
from zoo_plugins.algorithms.common.turn_tensors import (
    at_tokens,
    first_tokens,
    mean_over_turns,
    turn_lengths,
    turn_means,
    turn_rewards,
    turn_sums,
)


class StepPo(Clipped):
    name = "steppo"
    about = About(
        "PPO over turns: one value, one advantage and one ratio for each.",
        family="multi-turn",
        rule="A = GAE over turns, standardised over the batch's turns; L = mean over turns of CLIP(s, A), "
        "s = exp(mean log r of the turn)",
        paper="arXiv 2604.18401",
        evidence="authors' code",
        departures=(
            "The defaults are those of the authors' ALFWorld script. The critic is that of ppo, with no value clip.",
            "A turn sees what the environment keeps in its context, where the authors give it a prompt of its own.",
        ),
        logs={"critic_loss": "The critic's loss."},
    )

    kl: float = 0.001
    clip_low: float = 3e-4
    clip_high: float = 4e-4
    gamma: float = option(1.0, "Discount per turn.", ge=0, le=1)
    lam: float = option(1.0, "GAE's λ, per turn.", ge=0, le=1)
    critic_lr: float = option(10.0, "The critic's learning rate, as a multiple of the policy's.", gt=0)

    def model_post_init(self, context: object) -> None:
        super().model_post_init(context)
        if "aggregation" in self.model_fields_set:
            raise ValueError("aggregation has no effect, as the loss is a mean over turns")

    def reads(self) -> set[Read]:
        return super().reads() | {"environment", "critic"}

    def check(self, settings: Settings) -> None:
        """A group of one will do."""

    def advantages(self, batch: Batch) -> Tensor:
        taken = turn_lengths(batch) > 0
        values = turn_sums(torch.where(first_tokens(batch), batch.old.values, 0), batch)
        advantages = gae(turn_rewards(batch), values, taken, self.gamma, self.lam)
        batch.keep("value_targets", at_tokens(advantages + values, batch))
        return at_tokens(whiten(advantages, taken, sample=True), batch)

    def loss(self, batch: Batch) -> Tensor:
        fixed = batch.log_ratio.detach()
        ratio = (at_tokens(turn_means(fixed, batch), batch).clamp(max=20) + (batch.log_ratio - fixed)).exp()
        losses = self.clip(batch, ratio, batch.advantages) + self.kl_losses(batch)
        return mean_over_turns(turn_means(losses, batch), batch)

    def critic_loss(self, batch: Batch) -> Tensor:
        loss = token_mean((batch.current.values - batch["value_targets"]).square(), first_tokens(batch)) / 2
        batch.log("critic_loss", float(loss.detach()))
        return loss

    def critic_lr_multiple(self) -> float:
        return self.critic_lr
