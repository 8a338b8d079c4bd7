"""SCoRe: first learn to revise while the first attempt is held still, then reward both, with a bonus for progress."""

import torch
from torch import Tensor

from zoo.api import About, Read, Settings, option
from zoo.api.bases import PolicyGradient
from zoo.api.batch import Batch
from zoo.api.maths import Aggregation, kl_estimate, leave_one_out


class Score(PolicyGradient):
    name = "score"
    about = About(
        "Two stages of REINFORCE on two attempts, which keep the second from collapsing into a copy of the first.",
        family="self-correction",
        rule="stage I: r₂ for attempt 2, and β₂·KL on attempt 1; stage II: r₁ for attempt 1, r₂ + α·(r₂ − r₁) for "
        "attempt 2; leave-one-out baselines, and β₁·KL throughout",
        paper="arXiv 2409.12917",
        evidence="paper text",
        departures=(
            "r₂ is the run's reward. With the task's check=true, the check is part of the second attempt, and one "
            "that accepts the first answer repeats it.",
            "No first attempts of the starting model are mixed in. The KL terms are in the loss.",
        ),
        unsure=("The split between the stages, and that each attempt has its own baseline, were not found.",),
        logs={"changed": "Share of episodes whose second attempt has another verdict than the first."},
    )
    mechanisms = ("changed",)

    aggregation: Aggregation = "seq-mean-token-sum"
    kl: float = 0.01
    first_kl: float = option(0.1, "β₂: a further KL weight on the first attempt, in stage I.", ge=0)
    progress_bonus: float = option(10.0, "α: the weight of r₂ − r₁, in stage II.", ge=0)
    first_stage: float = option(0.5, "The share of the budget that stage I takes.", ge=0, le=1)

    def reads(self) -> set[Read]:
        return super().reads() | {"environment", "reference", "correctness"}

    def check(self, settings: Settings) -> None:
        super().check(settings)
        if settings.task != "self-correct":
            raise ValueError("it needs two attempts, in evaluation too: use --task self-correct:task=YOURS")

    @property
    def in_first_stage(self) -> bool:
        return self.harness.progress < self.first_stage

    def attempt_rewards(self, batch: Batch) -> tuple[Tensor, Tensor]:
        first = torch.tensor([float(bool(row.steps[0].correct)) for row in batch.rollouts])
        batch.log("changed", float((first != batch.correct).float().mean()))
        if self.in_first_stage:
            return torch.zeros(len(batch)), batch.rewards
        return first, batch.rewards + self.progress_bonus * (batch.correct.float() - first)

    def advantages(self, batch: Batch) -> Tensor:
        first, second = (leave_one_out(rewards, batch.group)[:, None] for rewards in self.attempt_rewards(batch))
        return torch.where(batch.turn == 0, first, second)

    def token_losses(self, batch: Batch) -> Tensor:
        held = batch.mask & (batch.turn == 0) & self.in_first_stage
        drift = kl_estimate(torch.where(held, batch.current.logprobs - batch.reference, 0), self.kl_estimator)
        return self.first_kl * drift - batch.advantages * batch.current.logprobs
