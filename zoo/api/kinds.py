"""Base classes of rewards, curricula, verifiers, tasks and suites."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os.path import expanduser, isdir, isfile
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from zoo.api.method import Method
from zoo.api.nouns import Attempt, Group, Problem, Request, Splits, Verdict
from zoo.api.plugin import Plugin

if TYPE_CHECKING:
    from numpy.random import Generator

    from zoo.api.batch import Batch
    from zoo.api.environment import Environment


Term = Sequence[float] | Sequence[Sequence[float]]
Terms = Term | Mapping[str, Term]
"""One term, or several by name. A term has a value per rollout, or for each rollout a value per sampled token."""


class Reward(Method):
    kind = "reward"
    label_free: ClassVar[bool] = False
    """Such a reward is shown no gold answer and no correctness, and no plugin beside it may read correctness."""

    @property
    def label(self) -> str:
        """Names the reward's terms."""
        return self.name

    @property
    def is_proxy(self) -> bool:
        """Whether it stands in for the verifier. The board then compares it with true accuracy."""
        return self.label_free or bool(self.models())

    @property
    def score_deadline(self) -> float | None:
        """Seconds that scoring one batch may take before the run fails, or None. The harness's work does not count."""
        return 3600.0

    @abstractmethod
    def score(self, group: Group) -> Terms: ...

    def score_all(self, groups: Sequence[Group]) -> Sequence[Terms]:
        """For a reward that is quicker on many groups at once."""
        return [self.score(group) for group in groups]

    def rewrite(self, request: Request) -> Request:
        """Change a training request before it is sampled, as when the prompt must state a length."""
        return request

    def prepare(self) -> None:
        """Called before each batch."""


@dataclass(frozen=True)
class Feedback:
    groups: Sequence[Group]
    """Every rewarded group of the batch, including those that a filter then dropped."""
    batch: Batch | None
    """What was trained on, with its advantages."""


class Curriculum(Method):
    kind = "curriculum"

    @property
    def observes(self) -> bool:
        """Whether it depends on what the rollouts show."""
        return type(self).observe is not Curriculum.observe or type(self).gather is not Curriculum.gather

    @abstractmethod
    def propose(self, count: int) -> list[Request]:
        """Choose the next problems. An algorithm that refills its batch asks several times."""

    def gather(self, count: int) -> list[Group]:
        """Override this to filter groups after they are verified."""
        return self.harness.explore(self.propose(count))

    def observe(self, feedback: Feedback) -> None:
        """Called after each batch."""


class Verifier(Plugin):
    kind = "verifier"
    version: ClassVar[int] = 1
    """Raise it when a verdict can change. Runs graded by different versions are never ranked together."""
    instruction: ClassVar[str] = ""
    """Tells a pretrained model how to give its answer. The default template adds it to plain-text prompts."""

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        super().__pydantic_init_subclass__(**kwargs)
        nearest = next(vars(base) for base in cls.__mro__ if vars(base).keys() & {"same_answer", "answer_key"})
        if "answer_key" not in nearest:
            cls.answer_key = Verifier.answer_key  # type: ignore[method-assign]

    @property
    def deadline(self) -> float | None:
        """Seconds allowed per verdict, in a worker process. None runs in-process, for checks that cannot hang."""
        return 10.0

    @abstractmethod
    def verify(self, attempt: Attempt) -> Verdict: ...

    def check_ready(self) -> None:
        """Raise `InputError` if this machine cannot run the verifier."""

    def gold_text(self, problem: Problem) -> str | None:
        """A response that gives the gold answer and so must pass, or None if the problem holds none."""
        return problem.answer

    def cannot_judge(self, problem: Problem) -> str | None:
        """Why no response to the problem can be graded, as when it has no tests. A bench leaves such a problem out."""
        return None

    def same_answer(self, first: str, second: str) -> bool:
        """Whether two values of `Verdict.answer` count as one vote. No gold answer is involved."""
        return first == second

    def answer_key(self, answer: str) -> str | None:
        """Lets a vote pool answers without comparing every pair: equal keys are the same answer, and others differ.

        An answer whose key is None is compared with the rest by `same_answer`. A subclass that overrides only
        `same_answer` does not inherit its base's keys.
        """
        return answer if type(self).same_answer is Verifier.same_answer else None

    def accepted(self, problem: Problem) -> Sequence[str] | None:
        """Every text that passes, up to white space, or None if they cannot be listed. It gives exact pass@k."""
        return None


class Task(Plugin):
    kind = "task"
    version: ClassVar[int] = 1
    """Raise it when its environments or generated problems change. Only equal versions are ranked together."""

    @abstractmethod
    def load(self) -> Splits:
        """Disjoint training, validation and test problems, the same on every call."""

    def generate(self, level: int, domain: str | None, rng: Generator) -> Problem:
        """A fresh problem. A task that defines this or `compose` names itself in `Splits.source`."""
        raise NotImplementedError

    def compose(self, problems: Sequence[Problem]) -> Problem | None:
        """One problem whose answer needs all of these in order, or None if they cannot be chained."""
        return None

    def parse(self, text: str) -> Problem | None:
        """The problem that a policy's text poses, with its true answer, or None if it poses none.

        A task that defines this names itself in `Splits.source`. Without it, any text is a question of unknown answer.
        """
        raise NotImplementedError

    def environment(self, problem: Problem) -> Environment | None:
        """A new episode of the problem. A task that defines this is multi-turn, and names itself in `Splits.source`.

        The task is pickled into each run's process, so it should build what is costly on first use.
        """
        return None

    def self_play(self, problem: Problem) -> Environment | None:
        """A new episode in which the policy takes every side, and `Step.payoffs` say who won. It serves training alone.

        `environment` is then the same game against a fixed opponent, for evaluation and for all other methods.
        """
        return None

    def environment_setup(self) -> Mapping[str, Any]:
        """All that shapes the episodes besides the problems, as JSON values. It is part of the setup.

        A `Path` stands for the contents of that file or folder. By default: the options, with paths as `Path`.
        """
        return {name: Path(value).expanduser() if _is_path(value) else value for name, value in self}


def _is_path(value: Any) -> bool:
    # A bare word is taken for a path only if it names a file: an option may happen to be some folder's name.
    if not isinstance(value, str):
        return False
    return isfile(path := expanduser(value)) or ("/" in value and isdir(path))  # noqa: PTH111, PTH112, PTH113


class Suite(Plugin):
    kind = "suite"

    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """The keys of a suite file."""

    def tuned_file(self) -> Path | None:
        """A `tuned.json` that `zoo tune` wrote for this suite. A bench uses it while the setup is the same."""
        return None
