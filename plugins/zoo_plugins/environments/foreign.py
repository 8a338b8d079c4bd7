"""Calls into another library's environment, which may draw from global generators, raise or hang."""

import copy
import random
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import Any, Self, TypeVar

import numpy as np

from zoo.api import Environment, Problem

Result = TypeVar("Result")


class EnvironmentFailed(RuntimeError):
    """It fails one run, and leaves the others to go on."""


class Foreign(Environment):
    """An episode that holds such an environment, and makes every call to it through `_call`."""

    def __init__(self, problem: Problem, title: str, timeout: float) -> None:
        super().__init__(problem)
        self._title, self._timeout = title, timeout
        self._env: Any = None

    def clone(self) -> Self:
        twin = copy.copy(self)
        twin._env = self._call("copying", lambda: copy.deepcopy(self._env), 0)
        return twin

    def _call(self, what: str, work: Callable[[], Any], seed: int) -> Any:
        return _guarded(work, f"{what} of {self._title} on problem {self.problem.id}", seed, self._timeout)


def _guarded(work: Callable[[], Result], what: str, seed: int, seconds: float) -> Result:
    """The work's result, with Python's and numpy's global generators seeded for it alone.

    It runs in a thread only so that a hang can be left behind. The caller waits, so no two calls share the generators.
    """
    result: Future[Result] = Future()

    def run() -> None:
        try:
            result.set_result(work())
        except BaseException as error:
            result.set_exception(error)

    with _seeded(seed):
        threading.Thread(target=run, daemon=True).start()
        if not wait([result], seconds).done:
            raise EnvironmentFailed(f"{what} did not return within {seconds:g} seconds; if it is slow, raise timeout")
    if error := result.exception():
        raise EnvironmentFailed(f"{what} raised {type(error).__name__}: {error}") from error
    return result.result()


def new_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(1 << 32))


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    states = random.getstate(), np.random.get_state()
    random.seed(seed)
    np.random.seed(seed)
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
