"""Any multi-turn task, with a context that restarts from the policy's own summary when it grows long."""

from dataclasses import replace
from functools import cached_property
from typing import Any

from zoo.api import About, Environment, InputError, Problem, Splits, Task, option
from zoo_plugins.environments.summarising import Summaries, Summarising
from zoo_plugins.tasks.wrapping import Wrapping


class Summarised(Wrapping):
    name = "summarised"
    about = About("A multi-turn task whose context restarts from the prompt and the policy's summary when it is long.")

    task: str = option(..., "A multi-turn task's name.")
    after: int = option(4096, "Ask for a summary once a reply takes the context to this many tokens.", ge=1)
    summaries: int = option(4, "The most in an episode. One that needs another ends with no answer.", ge=1)
    request: str = option(
        "Your context is full. Summarise all that you need in order to go on.", "Follows the latest observation."
    )
    resumption: str = option("Your summary so far: {summary}", "Follows the question in the new context.")

    def model_post_init(self, context: Any) -> None:
        if "{summary}" not in self.resumption:
            raise ValueError("resumption must hold {summary}")

    @cached_property
    def wrapped(self) -> Task:
        return self._inner()

    def load(self) -> Splits:
        splits = self.wrapped.load()
        if (environment := self.wrapped.environment(splits.train[0])) is None or environment.seats > 1:
            raise InputError(f"'{self.name}' needs a multi-turn task with one seat, which '{self.task}' is not")
        return replace(splits, source=self)

    def environment(self, problem: Problem) -> Environment | None:
        inner = self.wrapped.environment(problem)
        return inner and Summarising(inner, Summaries(self.after, self.summaries, self.request, self.resumption))

    def environment_setup(self) -> dict[str, Any]:
        inner = {"name": self.task, "version": self.wrapped.version, **self.wrapped.environment_setup()}
        return self.model_dump(include={"after", "summaries", "request", "resumption"}) | {"task": inner}
