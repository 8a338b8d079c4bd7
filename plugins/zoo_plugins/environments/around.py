"""An environment that passes everything on to another. A subclass overrides what it changes."""

import copy
from collections.abc import Sequence
from typing import Self

from zoo.api import Environment, Message, Step, Verdict


class Around(Environment):
    def __init__(self, inner: Environment) -> None:
        super().__init__(inner.problem)
        self._inner = inner
        self.max_turns, self.blocking, self.seats = inner.max_turns, inner.blocking, inner.seats

    @property
    def inner(self) -> Environment:
        self._inner.host = self.host
        return self._inner

    def reset(self) -> str | Sequence[Message]:
        prompt = self.inner.reset()
        self.stop_strings, self.tools = self._inner.stop_strings, self._inner.tools
        return prompt

    def step(self, reply: str) -> Step:
        return self.inner.step(reply)

    def state_key(self) -> str | None:
        return self.inner.state_key()

    def outcome(self, reply: str) -> Verdict | str:
        return self.inner.outcome(reply)

    def clone(self) -> Self:
        twin = copy.copy(self)
        twin._inner = self._inner.clone()
        return twin
