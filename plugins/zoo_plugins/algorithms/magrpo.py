"""MAGRPO: a tree of a team's joint actions, whose returns pass up as means."""

from collections.abc import Mapping
from statistics import fmean

from torch import Tensor

from zoo.api import About, Group, Multiple, Rollout, Settings, option
from zoo.api.batch import Batch
from zoo.api.maths import group_centred, group_mean
from zoo_plugins.algorithms.common.turn_rows import TurnTree
from zoo_plugins.algorithms.common.turn_tensors import mean_over_turns, turn_sums

_MOST_LEAVES = 4096


class Magrpo(TurnTree):
    name = "magrpo"
    about = About(
        "Branches at each of a team's joint actions, and gives every seat the advantage of the subtree's mean return.",
        family="games and teams",
        rule="v = r + γ·mean of the children's v; A = z(v) among siblings, by the population std; L = −A·Σℓ per reply",
        paper="arXiv 2508.04652",
        evidence="authors' code",
        departures=(
            "One policy takes every seat, where each of the authors' agents has its own weights.",
            "A joint action is one turn of each seat, in the environment's order. G is half the suite's group size.",
            "The authors' episodes have two rounds. Here the last round that branches plays on to the episode's end.",
            "Every node is expanded, and replies are not crossed with each other.",
        ),
        unsure=("The code that was read is later than the paper.",),
        logs={"sibling_groups": "Groups of joint actions from one state, per problem."},
    )
    mechanisms = ("sibling_groups",)

    rounds: int = option(2, "The depth of the tree. A problem takes up to G to this power episodes.", ge=1)
    gamma: float = option(0.9, "Discount per round.", ge=0, le=1)

    def multiples(self) -> Mapping[Multiple, float]:
        return {"group_size": 0.5}

    def check(self, settings: Settings) -> None:
        super().check(settings)
        if settings.group_size ** min(self.rounds, settings.max_turns) > _MOST_LEAVES:
            raise ValueError(f"a problem's tree could hold over {_MOST_LEAVES} episodes; lower rounds")

    def stride(self, depth: int) -> int | None:
        return self.harness.settings.seats if depth + 1 < self.rounds else None

    def back_up(self, row: Rollout, children: Group) -> None:
        row.rewards["later rounds"] = self.gamma * fmean(child.reward for child in children.rollouts)

    def advantages(self, batch: Batch) -> Tensor:
        centred = group_centred(batch.rewards, batch.group)
        return centred / (group_mean(centred.square(), batch.group).sqrt() + 1e-6)

    def loss(self, batch: Batch) -> Tensor:
        return mean_over_turns(turn_sums(-batch.advantages * batch.current.logprobs, batch), batch)
