"""What the methods that train by playing both sides of a game have in common."""

from collections.abc import Sequence
from dataclasses import replace

from zoo.api import Algorithm, Group, Read, Request, Rollout, Settings


class PlaysItself(Algorithm):
    default_rewards = ("turn-rewards",)

    def reads(self) -> set[Read]:
        return super().reads() | {"environment", "self_play"}

    def check(self, settings: Settings) -> None:
        """A group of one will do."""

    def roll_out(self, requests: Sequence[Request]) -> list[Group]:
        return super().roll_out([replace(request, self_play=True) for request in requests])


def role_of(row: Rollout) -> tuple[str, int]:
    """Its game, which is the problem's domain, and its seat."""
    return row.problem.domain or "", row.turns[0].seat
