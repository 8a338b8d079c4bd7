"""TextArena's games: for one player, against a fixed opponent, and in self-play."""

from dataclasses import replace
from functools import partial
from typing import Any

from zoo.api import About, InputError, Problem, Splits, option, suggest
from zoo_plugins.environments.textarena import RANDOM, SIMULATOR, EverySide, OneSide, Rules
from zoo_plugins.tasks.seeded import Seeded, added_to, by_contents, library, named_callable, version_of

_RAW = "-raw"
"""These ids send each message once, with its sender. The others repeat or redraw the history."""


class TextArena(Seeded):
    name = "textarena"
    about = About("A game of TextArena. A problem is a reset seed, and a game for several players has self-play.")

    env: str = option(..., "The game's id, such as TicTacToe-v0.")
    players: int = option(1, "How many the game is for.", ge=1)
    opponent: str = option(
        RANDOM,
        "The other players: `random` picks a move that the game lists, `simulator` is the suite's, and FILE.py@NAME "
        "is a function from all that a player has read to its reply.",
    )

    def model_post_init(self, context: Any) -> None:
        if self.opponent not in (RANDOM, SIMULATOR) and "@" not in self.opponent:
            raise ValueError(f"opponent must be {RANDOM}, {SIMULATOR} or FILE.py@NAME")
        if self.players == 1 and "opponent" in self.model_fields_set:
            raise ValueError("opponent has no effect while players is 1")

    def load(self) -> Splits:
        registry = library("textarena", "textarena").envs.registration.ENV_REGISTRY
        games = [name.removesuffix(_RAW) for name in registry if name.endswith(_RAW)]
        if self.env.removesuffix(_RAW) not in games:
            raise InputError(f"TextArena has no game '{self.env}'. {suggest(self.env, games)}")
        return super().load()

    def environment(self, problem: Problem) -> OneSide:
        return OneSide(problem, self._rules(), added_to(problem))

    def self_play(self, problem: Problem) -> EverySide | None:
        rules = replace(self._rules(), max_turns=self.players * self.max_turns)
        return EverySide(problem, rules, added_to(problem)) if self.players > 1 else None

    def environment_setup(self) -> dict[str, Any]:
        return self.model_dump() | {"opponent": by_contents(self.opponent), "textarena": version_of("textarena")}

    def _rules(self) -> Rules:
        make = partial(library("textarena", "textarena").make, self.env.removesuffix(_RAW) + _RAW, **self.kwargs)
        opponent = named_callable(self.opponent) if "@" in self.opponent else self.opponent
        return Rules(self.env, make, self.players, opponent, self.max_turns, self.success, self.timeout)
