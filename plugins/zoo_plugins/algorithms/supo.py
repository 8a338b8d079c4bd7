"""SUPO: train the policy's summaries with the rest of an episode, and mask the episodes that never finish."""

from collections.abc import Sequence
from itertools import pairwise

import torch

from zoo.api import About, Read, Rollout
from zoo.api.bases import Clipped
from zoo.api.batch import Batch
from zoo_plugins.algorithms.common.turn_credit import unanswered


class Supo(Clipped):
    name = "supo"
    about = About(
        "For the task summarised: one advantage for all of an episode's contexts, and no loss if it never answers.",
        family="multi-turn",
        rule="A = z(R) over the group's episodes; L = token mean of CLIP(r, A; 0.2, 0.28) over those that answered",
        paper="arXiv 2510.06727",
        evidence="third-party code",
        departures=(
            "The task summarised makes the summaries, so that evaluation and every other row have them too.",
            "An episode is one row, in which each turn has the context that it was sampled from.",
        ),
        unsure=("The defaults are second-hand.",),
        logs={"restarts": "New contexts per episode.", "unfinished": "Share of episodes that are masked."},
    )
    mechanisms = ("restarts",)

    clip_high: float = 0.28

    def reads(self) -> set[Read]:
        return super().reads() | {"environment"}

    def minibatches(self, batch: Batch) -> Sequence[Batch]:
        unfinished = torch.tensor([row.ending != "done" or unanswered(row) for row in batch.rollouts])
        batch.log("unfinished", float(unfinished.float().mean()))
        batch.log("restarts", sum(map(_restarts, batch.rollouts)) / len(batch))
        return super().minibatches(batch.select(~unfinished))


def _restarts(episode: Rollout) -> int:
    return sum(step.prompt is not None for step, _ in pairwise(episode.steps))
