"""AT-GRPO: compare replies from one state, for each turn and seat, and go on from the best."""

from collections.abc import Sequence

from zoo.api import About, Rollout
from zoo.api.bases import Clipped
from zoo_plugins.algorithms.common.turn_rows import TurnTree


class AtGrpo(TurnTree, Clipped):
    name = "at-grpo"
    about = About(
        "Samples a group of replies at each turn and seat, compares their own rewards, and goes on from the best.",
        family="games and teams",
        rule="A = z(r) among the K replies from one state, with no return from later turns; the best is continued",
        paper="arXiv 2510.11062",
        evidence="authors' code",
        departures=(
            "One policy takes every seat, which is one of the authors' three forms. K is the suite's group size.",
            "r is the run's reward for the turn: by default the outcome, for the team, plus the environment's turn "
            "rewards, for the seat. With an outcome alone, only a turn that ends the episode learns anything.",
            "No groups are dropped. Some of the authors' configurations drop those of lowest mean reward.",
            "A seat sees the replies made before its own. The authors' code samples all seats of a round first.",
        ),
        logs={"sibling_groups": "Groups of replies from one state, per problem."},
    )
    mechanisms = ("sibling_groups",)
    default_rewards = ("outcome", "turn-rewards")

    dual_clip: float | None = 3.0

    def continued(self, siblings: Sequence[Rollout]) -> Sequence[Rollout]:
        return [max(siblings, key=lambda row: row.reward)]
