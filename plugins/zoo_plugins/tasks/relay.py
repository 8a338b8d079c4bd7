"""FrozenLake for a team: one seat sees the lake and sends a message, and the other, who cannot see it, moves."""

from dataclasses import replace

from zoo.api import About, Problem, Step
from zoo_plugins.environments.frozenlake import MAX_TURNS, Crossing
from zoo_plugins.tasks.frozenlake import FrozenLake

GUIDE, WALKER = 0, 1
_GUIDING = "You cannot move by yourself. Your partner, who cannot see the lake, reads your reply and moves for you."
_WALKING = (
    "You walk on a frozen lake that only your guide can see. Each turn, make one move: up, down, left or right. "
    "Write it like this: <answer>down</answer>"
)


class Relay(FrozenLake):
    name = "relay"
    about = About("FrozenLake for two seats: a guide who sees the lake, and a walker who reads only the guide.")

    def environment(self, problem: Problem) -> Crossing:
        return _Relayed(problem, self.slip, self.terse)


class _Relayed(Crossing):
    max_turns, seats = 2 * MAX_TURNS, 2
    _turns = 0

    def reset(self) -> str:
        return self.problem.question if self._terse else f"{self.problem.question}\n\n{_GUIDING}"

    def step(self, reply: str) -> Step:
        self._turns += 1
        if self._turns % 2 == 0:
            return replace(super().step(reply), seat=GUIDE)
        message = self.host.answer_part(reply).strip()
        heard = message if self._terse else f"Your guide says: {message}"
        if self._turns > 1:
            return Step(heard, seat=WALKER, action=message)
        return Step(seat=WALKER, prompt=heard if self._terse else f"{_WALKING}\n\n{heard}", action=message)

    def state_key(self) -> str:
        return f"seat {self._turns % 2} {super().state_key()}"
