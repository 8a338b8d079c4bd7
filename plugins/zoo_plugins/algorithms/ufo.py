"""Unary feedback as observation: train on retries of a single-turn problem, told only that an answer was wrong."""

from collections.abc import Sequence
from statistics import fmean

from zoo.api import About, Group, Read, Request, Rollout, option
from zoo_plugins.algorithms.common.turn_credit import add_reward, with_retries
from zoo_plugins.algorithms.starpo_s import StarpoS
from zoo_plugins.environments.retry import Retry
from zoo_plugins.environments.self_correct import RetryInstead


class Ufo(StarpoS):
    name = "ufo"
    about = About(
        "Trains on retries of a single-turn problem, rewarding early success and penalising repeated answers.",
        family="multi-turn",
        rule="R = d^(attempt − 1)·correct − λ·(1 − distinct answers / answers) − 0.1·invalid turns; then starpo-s",
        paper="arXiv 2507.14295",
        evidence="authors' code",
        departures=(
            "Evaluation is the suite's own: one attempt, unless the task is retry. The paper allows five.",
            "The verifier extracts each answer, and a turn is badly formed if it finds none.",
            "Those of starpo-s, on whose trainer the authors build.",
        ),
        unsure=("The authors' base configuration keeps a quarter of the groups; the paper was not checked for that.",),
        logs={"retries": "Mean attempts after the first."},
    )
    mechanisms = ("retries",)

    attempts: int = option(5, "The most attempts in a training episode.", ge=1)
    feedback: str = option(
        Retry.feedback, "Follows a wrong answer. A word-level model must know its words: on countdown-tiny, try ':'."
    )
    decay: float = option(0.5, "d: each further attempt multiplies the reward for success by this.", ge=0, le=1)
    repeat_penalty: float = option(0.5, "λ: the weight of the share of answers that are repeats.", ge=0)

    def reads(self) -> set[Read]:
        return super().reads() | {"correctness"}

    def roll_out(self, requests: Sequence[Request]) -> list[Group]:
        groups = super().roll_out(with_retries(self, requests, RetryInstead(self.attempts, self.feedback)))
        self.shape(groups)
        return groups

    def shape(self, groups: Sequence[Group]) -> None:
        """The terms that turn an outcome of 1 or 0 into R."""
        add_reward(groups, "late", lambda episode: episode.correct * (self.decay ** (len(episode.turns) - 1) - 1))
        add_reward(groups, "repeats", lambda episode: -self.repeat_penalty * _repeated_share(episode))
        for group in groups:
            self.harness.log("retries", fmean(len(episode.turns) - 1 for episode in group.rollouts))


def _repeated_share(episode: Rollout) -> float:
    answers = [answer for step in episode.steps if (answer := "".join((step.action or "").lower().split()))]
    return 1 - len(set(answers)) / len(answers) if answers else 0.0
