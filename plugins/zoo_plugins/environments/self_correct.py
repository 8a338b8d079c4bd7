"""A second attempt at a single-turn problem. The policy is never told whether its first was right."""

import re
from dataclasses import dataclass

from zoo.api import Environment, Problem, Step, Verdict
from zoo_plugins.environments.retry import Retry

_JUDGEMENT = re.compile(r"\b(?:(not\s+)?(right|correct)|wrong|incorrect)\b", re.IGNORECASE)


class Revising(Environment):
    """Attempt, then revise. With a `check`, the policy judges its attempt in between, and revises only a wrong one.

    The verdict is that of the last attempt. A check has the action `right` or `wrong`, or else is invalid.
    """

    def __init__(self, problem: Problem, revise: str, check: str | None) -> None:
        super().__init__(problem)
        self.max_turns, self._revise, self._check = 2 if check is None else 3, revise, check
        self._verdicts: list[Verdict] = []
        self._is_checking = False

    def step(self, reply: str) -> Step:
        if self._is_checking:
            self._is_checking = False
            judgement = _judgement(self.host.answer_part(reply))
            if judgement == "wrong":
                return Step(self._revise, action=judgement)
            return Step(done=True, valid=judgement is not None, action=judgement)
        self._verdicts.append(verdict := self.host.verify(reply))
        done = len(self._verdicts) == 2
        self._is_checking = not done and self._check is not None
        request = "" if done else self._revise if self._check is None else self._check
        return Step(request, done, valid=verdict.status != "no answer", action=verdict.answer, correct=verdict.correct)

    def state_key(self) -> str:
        return f"{'check' if self._is_checking else 'attempt'} after {[own.answer for own in self._verdicts]}"

    def outcome(self, reply: str) -> Verdict:
        return self._verdicts[-1]


@dataclass(frozen=True)
class RetryInstead(Retry):
    """Retries that also take the place of a revision, whose problems are single-turn ones."""

    def __call__(self, problem: Problem, inner: Environment | None = None) -> Environment:
        return super().__call__(problem, None if isinstance(inner, Revising) else inner)


def _judgement(text: str) -> str | None:
    """The last one counts, as it follows the reasons."""
    if not (found := _JUDGEMENT.findall(text)):
        return None
    negated, approving = found[-1]
    return "right" if approving and not negated else "wrong"
