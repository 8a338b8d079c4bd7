"""Learning from failures: PPO on a single-turn problem with a random, stated number of attempts."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

import torch
from torch import Tensor

from zoo.api import About, Group, Read, Request, Rollout, option
from zoo.api.bases import PolicyGradient
from zoo.api.batch import Batch
from zoo.api.maths import KlEstimator
from zoo_plugins.algorithms.common.turn_credit import add_reward, with_retries
from zoo_plugins.algorithms.ppo import Ppo
from zoo_plugins.environments.self_correct import RetryInstead


class MultiAttempt(Ppo):
    name = "multi-attempt"
    about = About(
        "Trains with a random, stated number of attempts at a single-turn problem, and rewards success at any of them.",
        family="multi-turn",
        rule="attempts ~ U{1..5}; R = 1 if one is right, −0.5 if one gives an answer, else −1; PPO, λ = 0.99, + β·k3",
        paper="arXiv 2503.04808",
        evidence="authors' code",
        departures=(
            "Evaluation is the suite's own, with no notice of attempts. The authors' prompt states them there too.",
            "The notice follows the question and the feedback is the user's. The authors put both in system messages.",
            "The length cap holds for each attempt, and a problem gets the suite's group size, not one episode.",
            "The critic is that of ppo, at the authors' twenty times the policy's learning rate.",
        ),
        logs={"retries": "Mean attempts after the first."},
    )
    mechanisms = ("retries",)

    lam: float = 0.99
    critic_lr: float = option(20.0, "The critic's learning rate, as a multiple of the policy's.", tune=(1, 20), gt=0)
    kl: float = option(0.01, "Weight of the KL term against the reference model, in the loss.", ge=0)
    kl_estimator: KlEstimator = "k3"
    attempts: int = option(5, "Each training episode draws its attempts from 1 to this.", ge=1)
    notice: str = option(
        "Attempts allowed: {attempts}.",
        "Follows the question. A word-level model must know its words: on countdown-tiny, leave it empty.",
    )
    feedback: str = option(
        "That is wrong. Attempts left: {left}. Try another way.",
        "Follows a wrong answer. A word-level model must know its words: on countdown-tiny, try ':'.",
    )

    def reads(self) -> set[Read]:
        return super().reads() | {"correctness"}

    def roll_out(self, requests: Sequence[Request]) -> list[Group]:
        """The episodes of a request share their prompt, so a group takes one request for each number of attempts."""
        wrapped = with_retries(self, requests, RetryInstead(self.attempts, self.feedback, self.notice))
        parts = [self.by_attempts(request) for request in wrapped]
        sampled = iter(super().roll_out([part for own in parts for part in own]))
        groups = []
        for own in parts:
            first, *rest = (next(sampled) for _ in own)
            groups.append(replace(first, rollouts=[row for part in (first, *rest) for row in part.rollouts]))
            self.harness.log("retries", fmean(len(episode.turns) - 1 for episode in groups[-1].rollouts))
        add_reward(groups, "failure", failure)
        return groups

    def by_attempts(self, request: Request) -> list[Request]:
        most = min(self.attempts, request.max_turns or self.attempts)
        drawn = self.rng.integers(1, most + 1, request.group_size or self.harness.settings.group_size).tolist()
        return [replace(request, group_size=size, max_turns=cap) for cap, size in sorted(Counter(drawn).items())]

    def kl_penalties(self, batch: Batch) -> Tensor:
        return torch.zeros(batch.mask.shape)

    def token_losses(self, batch: Batch) -> Tensor:
        return super().token_losses(batch) + PolicyGradient.kl_losses(self, batch)


def failure(episode: Rollout) -> float:
    """The term that turns an outcome of 1 or 0 into R."""
    return 0.0 if episode.correct else -0.5 if any(step.valid for step in episode.steps) else -1.0
