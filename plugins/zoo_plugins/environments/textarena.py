"""A game of TextArena. Each player reads only the messages that the game sends it."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from zoo.api import Ask, Message, Problem, Step, Verdict
from zoo_plugins.environments.foreign import EnvironmentFailed, Foreign, new_seed

_GAME = -1
"""The sender of the game's own messages."""
_OFFER = re.compile(r"available[^\n]*", re.IGNORECASE)
_MOVE = re.compile(r"\[[^\[\]\n]+\]")
_MOST_MOVES_IN_A_ROW = 1000
RANDOM, SIMULATOR = "random", "simulator"


@dataclass(frozen=True)
class Rules:
    name: str
    make: Callable[[], Any]
    players: int
    opponent: Callable[[str], str] | str
    max_turns: int
    success: float
    timeout: float


class _Match(Foreign):
    def __init__(self, problem: Problem, rules: Rules, addition: str) -> None:
        super().__init__(problem, f"the game '{rules.name}'", rules.timeout)
        self.max_turns, self._rules, self._addition = rules.max_turns, rules, addition
        self._mover, self._payoffs = 0, dict[int, float]()
        self._unread: dict[int, tuple[str, ...]] = {}
        self._has_ended = False

    def _start(self) -> None:
        seed = self.problem.data["seed"]
        self._env = self._call("making", self._rules.make, seed)
        self._call("reset", lambda: self._env.reset(num_players=self._rules.players, seed=seed), seed)
        self._unread = {}
        self._listen(seed)

    def _move(self, text: str) -> bool:
        """Returns whether the game took it as valid."""
        mover, state, seed = self._mover, self._env.state, new_seed(self.host.rng)
        errors = getattr(state, "error_count", 0)
        self._has_ended, _ = self._call("step", lambda: self._env.step(text), seed)
        valid = getattr(state, "error_count", 0) <= errors and not state.game_info[mover].get("invalid_move")
        if self._has_ended:
            self._payoffs = {
                player: float(paid) for player, paid in (self._call("close", self._env.close, 0)[0] or {}).items()
            }
        else:
            self._listen(seed)
        return valid

    def _listen(self, seed: int) -> None:
        self._mover, messages = self._call("get_observation", self._env.get_observation, seed)
        # A player's own words are in its context already.
        news = (
            text if sender == _GAME else f"Player {sender}: {text}"
            for sender, text, _ in messages
            if sender != self._mover
        )
        self._unread = self._unread | {self._mover: (*self._unread.get(self._mover, ()), *news)}

    def _read(self) -> str:
        """What is new to the player whose move it is."""
        text, self._unread = "\n".join(self._unread[self._mover]), self._unread | {self._mover: ()}
        return text


class OneSide(_Match):
    """The policy is one player, and a fixed opponent is any other. The last turn has the turn reward `reward`."""

    def reset(self) -> str:
        self._start()
        self._heard: dict[int, tuple[Message, ...]] = {}
        # A simulator answers only between turns, so it cannot open a game.
        waits = 0 if self._rules.opponent == SIMULATOR else self.problem.data["seed"] % self._rules.players
        self._player = (self._mover + waits) % self._rules.players
        self._play_others()
        if self._has_ended:  # The opponent's opening ended the game, which left the policy nothing to do.
            self._start()
            self._player, self._has_ended, self._payoffs, self._heard = self._mover, False, {}, {}
        return self._read() + self._addition

    def step(self, reply: str) -> Step:
        text = self.host.answer_part(reply)
        valid = self._move(text)
        return self._after(Step(valid=valid, action=next(iter(_MOVE.findall(text)), None) if valid else None))

    def outcome(self, reply: str) -> Verdict:
        paid = self._payoffs.get(self._player, 0.0)
        return Verdict(self._has_ended and paid >= self._rules.success, detail=f"reward {paid:g}")

    def _after(self, step: Step) -> Step:
        """The step, once it is the policy's move again."""
        self._play_others()
        if self._has_ended:
            return replace(step, done=True, rewards={"reward": self._payoffs.get(self._player, 0.0)})
        if self._mover == self._player:
            return replace(step, observation=self._read())

        def then(answer: str) -> Step:
            self._tell(Message(role="assistant", content=answer))
            self._move(answer)
            return self._after(step)

        return replace(step, ask=Ask(self._tell(Message(role="user", content=self._read())), then=then))

    def _tell(self, message: Message) -> tuple[Message, ...]:
        """Adds to the conversation of the opponent whose move it is, and returns that."""
        self._heard = self._heard | {self._mover: (*self._heard.get(self._mover, ()), message)}
        return self._heard[self._mover]

    def _play_others(self) -> None:
        opponent = self._rules.opponent
        for _ in range(_MOST_MOVES_IN_A_ROW):
            if self._has_ended or self._mover == self._player or opponent == SIMULATOR:
                return
            history = self._tell(Message(role="user", content=self._read()))
            if callable(opponent):
                seen = "\n".join(message["content"] for message in history)
                self._move(self._call("the opponent", partial(opponent, seen), new_seed(self.host.rng)))
            elif not (moves := _offered(history[-1]["content"])) or not self._move(str(self.host.rng.choice(moves))):
                # Its forfeits would pass for the policy's wins.
                raise EnvironmentFailed(
                    f"the game '{self._rules.name}' lists no available moves that a random opponent could make; "
                    "use opponent=FILE.py@NAME or opponent=simulator"
                )
        raise EnvironmentFailed(f"the game '{self._rules.name}' never gives the policy its turn")


class EverySide(_Match):
    """Seats are counted from the player who opens."""

    def reset(self) -> str:
        self._start()
        self._opener, self._seated = self._mover, frozenset([self._mover])
        return self._read() + self._addition

    def step(self, reply: str) -> Step:
        valid = self._move(self.host.answer_part(reply))
        if self._has_ended:
            return Step(done=True, valid=valid, payoffs={self._seat(own): paid for own, paid in self._payoffs.items()})
        if self._mover in self._seated:
            return Step(self._read(), valid=valid, seat=self._seat(self._mover))
        self._seated |= {self._mover}
        return Step(valid=valid, seat=self._seat(self._mover), prompt=self._read())

    def _seat(self, player: int) -> int:
        return (player - self._opener) % self._rules.players


def _offered(text: str) -> list[str]:
    """The moves in brackets on the latest line that speaks of available ones."""
    return next((moves for line in reversed(_OFFER.findall(text)) if (moves := _MOVE.findall(line))), [])
