"""From an episode of self-play to what each of its seats did and earned."""

from collections.abc import Sequence
from dataclasses import replace

from zoo.api import Turn, Verdict


def by_seat(turns: Sequence[Turn]) -> list[tuple[list[Turn], Verdict]]:
    """The turns and the verdict of each seat that replied. A payoff goes to its seat's latest turn, or else first."""
    found = []
    for seat in sorted({turn.seat for turn in turns}):
        own = [turn for turn in turns if turn.seat == seat]
        payoffs, taken = [0.0] * len(own), 0
        for turn in turns:
            taken += turn.seat == seat
            payoffs[max(taken - 1, 0)] += turn.step.payoffs.get(seat, 0.0) if turn.step else 0.0
        found.append((list(map(_paid, own, payoffs)), Verdict(sum(payoffs) > 0)))
    return found


def _paid(turn: Turn, payoff: float) -> Turn:
    assert turn.step is not None
    return replace(turn, step=replace(turn.step, rewards={**turn.step.rewards, "payoff": payoff}))
