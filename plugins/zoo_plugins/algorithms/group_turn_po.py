"""Group Turn Policy Optimization: standardise discounted returns over all the turns of a group."""

from collections import Counter
from collections.abc import Sequence
from math import sqrt
from statistics import fmean

import torch
from torch import Tensor

from zoo.api import About, Read, Rollout, option
from zoo.api.bases import Clipped
from zoo.api.batch import Batch
from zoo.api.maths import group_centred, group_mean
from zoo_plugins.algorithms.common.turn_credit import by_episode, discounted, turn_groups
from zoo_plugins.algorithms.common.turn_tensors import turn_rewards
from zoo_plugins.tools.search import words


class GroupTurnPo(Clipped):
    name = "group-turn-po"
    about = About(
        "Compares each turn's return with those of all the group's turns, and pays for calls like a right episode's.",
        family="multi-turn",
        rule="r = −0.1·[malformed, or no call in turn 1] + [last turn]·(R, or α·similarity to the right episodes if "
        "wrong); A = z(Σ γ^k·r) over the group's turns",
        paper="arXiv 2511.14846",
        evidence="third-party code",
        departures=(
            "Similarity is the cosine between counts of the words in two episodes' tool calls. The paper embeds their "
            "code with a hosted model.",
        ),
        unsure=(
            "The pooling and the population std rest on one re-implementation. That a group with no right episode "
            "gets no partial reward is recalled. Two other methods are also called GTPO.",
        ),
        logs={"partial_reward": "Mean reward for similarity."},
    )
    mechanisms = ("partial_reward",)

    gamma: float = option(0.9, "Discount per turn.", ge=0, le=1)
    similarity_weight: float = option(0.5, "α: the most that a wrong episode earns.", ge=0)
    format_penalty: float = option(0.1, "The cost of a malformed turn, or of a first one with no tool call.", ge=0)

    def reads(self) -> set[Read]:
        return super().reads() | {"environment", "correctness"}

    def advantages(self, batch: Batch) -> Tensor:
        right: dict[int, list[Counter[str]]] = {}
        for group, episode in zip(batch.group.tolist(), batch.rollouts, strict=True):
            right.setdefault(group, []).extend([_called(episode)] if episode.correct else [])
        returns = []
        for group, episode, paid in zip(
            batch.group.tolist(), batch.rollouts, turn_rewards(batch).tolist(), strict=True
        ):
            rewards = [
                paid[turn] - self.format_penalty * (not step.valid or not (turn or step.tool_calls))
                for turn, step in enumerate(episode.steps)
            ]
            partial = 0.0 if episode.correct else self.similarity_weight * _likeness(_called(episode), right[group])
            batch.log("partial_reward", partial)
            returns += discounted([*rewards[:-1], rewards[-1] + partial], self.gamma)
        groups = torch.tensor(turn_groups(batch))
        centred = group_centred(torch.tensor(returns), groups)
        return batch.by_turn(by_episode(batch, centred / (group_mean(centred.square(), groups).sqrt() + 1e-6)))


def _called(episode: Rollout) -> Counter[str]:
    return Counter(word for step in episode.steps if step.tool_calls for word in words(step.action or ""))


def _likeness(own: Counter[str], others: Sequence[Counter[str]]) -> float:
    """The mean cosine."""
    return fmean(_dot(own, other) / (sqrt(_dot(own, own) * _dot(other, other)) or 1) for other in others or [Counter()])


def _dot(first: Counter[str], second: Counter[str]) -> int:
    return sum(count * second[word] for word, count in first.items())
