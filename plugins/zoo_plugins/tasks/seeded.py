"""What the tasks that adapt another library's environments share: a problem is a reset seed."""

from collections.abc import Callable
from importlib import import_module, metadata
from pathlib import Path
from types import ModuleType
from typing import Any

from numpy.random import default_rng

from zoo.api import Host, InputError, Problem, Splits, Task, Verdict, option, suggest
from zoo.api.loading import imported_files, load_file
from zoo_plugins.environments.foreign import EnvironmentFailed

_FIRST_SEEDS = (0, 1_000_000, 2_000_000)
"""Of the training, validation and test problems."""
_COMPARED = 100


class Seeded(Task):
    kwargs: dict[str, Any] = option({}, "Arguments for making the environment, such as {is_slippery = false}.")
    problems: int = option(1000, "Training seeds, from 0.", ge=1, le=100_000)
    held_out: int = option(100, "Validation seeds, from 1,000,000, and test seeds, from 2,000,000.", ge=1, le=100_000)
    max_turns: int = option(16, "The turn cap.", ge=1)
    success: float = option(1.0, "An episode is correct if its rewards add up to at least this.")
    timeout: float = option(60.0, "Seconds that one call to the environment may take.", gt=0, exclude=True)

    def load(self) -> Splits:
        train, validation, test = (
            [Problem(f"seed-{seed}", label(seed), "", data={"seed": seed}) for seed in range(first, first + count)]
            for first, count in zip(_FIRST_SEEDS, (self.problems, self.held_out, self.held_out), strict=True)
        )
        try:
            trained = {self._opening(problem) for problem in train[:_COMPARED]}
            met = [self._opening(problem) in trained for problem in test[:_COMPARED]]
        except EnvironmentFailed as failure:
            raise InputError(f"task '{self.name}': {failure}") from None
        note = (
            f"At least {sum(met) / len(met):.0%} of the test seeds start as a training seed does. Unless what the "
            "policy cannot see differs, those are not held out."
        )
        return Splits(train, validation, test, source=self, notes=[note] * any(met), shuffled=True)

    def _opening(self, problem: Problem) -> str:
        environment = self.environment(problem)
        assert environment is not None
        environment.host = Host(default_rng(0), lambda text: Verdict(False), environment.max_turns)
        opening = str(environment.reset())
        environment.outcome("")  # It closes the environment.
        return opening


def label(seed: int) -> str:
    """Stands for a problem's prompt, which only a reset can give. The policy never sees it."""
    return f"Seed {seed}."


def added_to(problem: Problem) -> str:
    """What a method has added to the prompt, such as a hint."""
    return problem.question.replace(label(problem.data["seed"]), "", 1)


def library(name: str, extra: str) -> ModuleType:
    try:
        return import_module(name)
    except ImportError:
        raise InputError(f"the task '{extra}' needs an extra: pip install 'rlvr-zoo[{extra}]'") from None


def version_of(name: str) -> str | None:
    return next((own.version for own in metadata.distributions(name=name)), None)


def named_callable(spec: str) -> Callable[..., Any]:
    """From `FILE.py@name` or `module@name`."""
    place, _, name = spec.rpartition("@")
    if place.endswith(".py") and not Path(place).expanduser().is_file():
        raise InputError(f"there is no file '{place}' for {spec}")
    try:
        module = load_file(Path(place).expanduser()) if place.endswith(".py") else import_module(place)
    except ImportError as error:
        raise InputError(f"{spec} needs a package that is not installed: {error}") from None
    members = {key: value for key, value in vars(module).items() if callable(value)}
    if name not in members:
        raise InputError(f"{place} defines no function or class '{name}'. {suggest(name, members)}")
    return members[name]


def by_contents(spec: str) -> Any:
    """For a task's setup: a file stands for its code, wherever it lies."""
    place, _, name = spec.rpartition("@")
    return [name, imported_files(Path(place).expanduser())] if place.endswith(".py") else spec
