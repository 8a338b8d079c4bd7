"""Restart an episode's context from its prompt and a summary that the policy writes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from zoo.api import Environment, Message, Step, Verdict
from zoo_plugins.environments.around import Around


@dataclass(frozen=True)
class Summaries:
    after: int
    most: int
    request: str
    resumption: str


class Summarising(Around):
    """A summary is a turn of its own, on top of those that the inner environment allows."""

    def __init__(self, inner: Environment, rules: Summaries) -> None:
        super().__init__(inner)
        self.max_turns, self._rules = inner.max_turns + rules.most, rules
        self._acts = self._summaries = 0
        self._is_summarising = self._ran_out = False

    @property
    def inner(self) -> Environment:
        self._inner.host = replace(self.host, max_turns=self._inner.max_turns)
        return self._inner

    def reset(self) -> str | Sequence[Message]:
        self._opening = replace(self.problem, prompt=super().reset())
        return self._opening.prompt

    def step(self, reply: str) -> Step:
        if not self._is_summarising:
            self._acts += 1
            return self._perhaps_full(super().step(reply))
        self._is_summarising, self.stop_strings = False, self._inner.stop_strings
        summary = self._rules.resumption.replace("{summary}", self.host.answer_part(reply).strip())
        return Step(prompt=self._opening.asking(f"{self._opening.question}\n\n{summary}").prompt)

    def state_key(self) -> str | None:
        key = super().state_key()
        return f"summary of {key}" if self._is_summarising and key is not None else key

    def outcome(self, reply: str) -> Verdict | str:
        outcome = super().outcome(reply)
        if self._ran_out and not (isinstance(outcome, Verdict) and outcome.correct):
            return Verdict(False, status="no answer", detail="it ran out of turns or summaries")
        return outcome

    def _perhaps_full(self, step: Step) -> Step:
        if ask := step.ask:
            then = ask.then or (lambda answer: replace(step, observation=answer, ask=None))
            return replace(step, ask=replace(ask, then=lambda answer: self._perhaps_full(then(answer))))
        is_full = step.prompt is None and self.host.context_length() >= self._rules.after
        if step.done:
            return step
        if self._acts == self._inner.max_turns or (is_full and self._summaries == self._rules.most):
            self._ran_out = True
            return replace(step, done=True)
        if not is_full:
            return step
        self._summaries += 1
        self._is_summarising, self.stop_strings = True, ()
        return replace(step, closing=f"{step.closing}\n\n{self._rules.request}")
