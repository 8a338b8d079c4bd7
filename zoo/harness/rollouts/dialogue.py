"""One episode under way: its environment, and the context of each of its seats."""

from collections.abc import Mapping
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field, replace
from math import isfinite

import numpy as np

from zoo.api import Ask, Attempt, Ending, Environment, Problem, Request, Step, Turn, Verdict, answer_part
from zoo.engine.sampling.rows import Prompt
from zoo.engine.text.codec import Codec
from zoo.harness.rollouts.grading import Grader


@dataclass
class Grading:
    """Grades for one episode. It knows how the latest reply began, so that no environment has to."""

    grader: Grader
    problem: Problem
    reply: str = ""
    reasoning_open: bool = False
    tokens: int = 0
    """Of that reply with its context."""

    def context_length(self) -> int:
        return self.tokens

    def attempt(self, text: str) -> Attempt:
        # What an environment draws from a finished reply has left the reasoning behind.
        opened = self.reasoning_open and (text == self.reply or not answer_part(self.reply, reasoning_open=True))
        return Attempt(self.problem, text, opened)

    def answer_part(self, text: str) -> str:
        return self.attempt(text).answer_part

    def verify(self, text: str) -> Verdict:
        return self.grader.grade([self.attempt(text)])[0]


@dataclass(frozen=True)
class Plan:
    """A request with nothing left open."""

    request: Request
    samples: int
    max_tokens: int
    temperature: float | tuple[float, ...]
    top_p: float = 1.0


@dataclass(frozen=True)
class Position:
    """All that an episode goes on from."""

    environment: Environment
    contexts: Mapping[int, tuple[int, ...]] = field(default_factory=dict)
    """By seat."""
    seat: int = 0
    """The one to reply."""


class Episode:
    """A `Dialogue`. Only the environment's `step` may run outside the calling thread.

    It leaves the sampler when it waits for the simulator, or when its next context does not extend its last.
    """

    def __init__(
        self, plan: Plan, start: Position, codec: Codec, grading: Grading, rng: np.random.Generator, threads: Executor
    ) -> None:
        self.plan, self.rng, self._codec, self._threads = plan, rng, codec, threads
        self.environment, self._contexts, self._seat = start.environment, dict(start.contexts), start.seat
        self.grading, self.blocking, self.top = grading, self.environment.blocking, plan.request.top
        parent, kept = plan.request.fork or (None, 0)
        self.turns: list[Turn] = parent.turns[:kept] if parent else []
        self.ending: Ending | None = None
        self.asking: Ask | None = None
        self.snapshots: dict[int, Position] = {}
        """By the number of turns that had been taken."""
        self._is_forkable = bool(plan.request.forkable or plan.request.fork)
        self._begin_turn()

    def stops(self, reply: list[int]) -> bool:
        if self._codec.stop_strings(reply):
            return True
        if not (strings := self.environment.stop_strings):
            return False
        # A token holds at least one byte.
        tail = self._codec.text(tuple(reply[-1 - max(len(string.encode()) for string in strings) :]))
        return any(string in tail for string in strings)

    def hear(self, turn: Turn) -> Future[Step] | None:
        text = self._codec.text(turn.tokens[:-1] if turn.tokens[-1] in self._codec.stop_ids else turn.tokens)
        text = self._codec.stop_strings.cut(text, kept=self.environment.stop_strings)
        opened = self._codec.opens_reasoning(turn.context)
        self._turn = replace(turn, reasoning_open=opened, text=text, state=self._state, seat=self._seat)
        self.grading.reply, self.grading.reasoning_open = text, opened
        self._contexts[self._seat] = turn.context + turn.tokens
        self.grading.tokens = len(self._contexts[self._seat])
        step = self.environment.step
        self._answer = self._threads.submit(step, text) if self.blocking else step(text)
        return self._answer if isinstance(self._answer, Future) else None

    def advance(self) -> bool:
        step = self._answer.result() if isinstance(self._answer, Future) else self._answer
        self._take(step)
        return not (self.ending or self.asking) and self._seat == self._turn.seat and step.prompt is None

    def answered(self, text: str | None) -> None:
        """By the simulator. None means that the question does not fit its context."""
        step, ask, self.asking = replace(self._step, ask=None), self.asking, None
        assert ask is not None
        if text is None:
            self._end_turn(step, "context cap")
        elif ask.then is None:
            self._take(replace(step, observation=text))
        else:
            following = ask.then(text)
            self._take(replace(following, done=following.done or step.done))

    def _take(self, step: Step) -> None:
        turn, environment = self._turn, self.environment
        if not all(map(isfinite, (*step.rewards.values(), *step.payoffs.values()))):
            raise FloatingPointError(f"a turn's reward went non-finite on problem {self.plan.request.problem.id}")
        is_last = len(self.turns) + 1 >= environment.host.max_turns
        may_go_on = self._is_forkable and len(self.turns) + 1 < environment.max_turns
        if step.ask:
            self._step, self.asking = step, step.ask
        elif turn.stop == "length":
            self._end_turn(step, "reply cap" if len(turn.tokens) == self.plan.max_tokens else "context cap")
        elif step.done:
            self._end_turn(step, "done")
        elif is_last and not may_go_on:
            self._end_turn(step, "turn cap")
        else:
            cut = self._show(step)
            is_full = self._codec.episode_room(self._contexts[self._seat], 1) < 1
            self._end_turn(step, "context cap" if is_full else "turn cap" if is_last else None, cut and not is_last)
            if not is_full:
                self._begin_turn()

    def _end_turn(self, step: Step, ending: Ending | None, cut: bool = False) -> None:
        self.turns.append(replace(self._turn, step=step, observation_cut=cut))
        self.ending = ending

    def _show(self, step: Step) -> bool:
        """Give the step to the seat that replies next. Returns whether its observation was cut."""
        seat = self._seat = self._seat if step.seat is None else step.seat
        if step.prompt is not None:
            self._contexts[seat] = self._codec.quoting(step.prompt, self.environment.tools)
            if not self._contexts[seat]:
                raise ValueError(f"the environment gave seat {seat} an empty prompt")
            return False
        if seat not in self._contexts:
            raise ValueError(f"the environment turned to seat {seat}, which has no context yet: give it a Step.prompt")
        observation, cut = self._codec.observations.after(self._contexts[seat], step)
        self._contexts[seat] += observation
        return cut

    def _begin_turn(self) -> None:
        plan, temperature, context = self.plan, self.plan.temperature, self._contexts[self._seat]
        if isinstance(temperature, tuple):
            temperature = temperature[sum(len(turn.tokens) for turn in self.turns) :] or temperature[-1]
        self.prompt = Prompt(context, 1, self._codec.episode_room(context, plan.max_tokens), temperature, plan.top_p)
        turns_left = max(self.environment.host.max_turns - len(self.turns), 1)
        most = turns_left * plan.max_tokens + (turns_left - 1) * self._codec.observations.most
        self.longest = len(context) + self._codec.episode_room(context, most)
        if (state := self.environment.state_key()) is None:
            step = self.turns[-1].step if self.turns else None
            state = "" if step is None else "\n".join(step.texts) if step.prompt is None else str(step.prompt)
        self._state = state
        if self.turns and self._is_forkable:
            clone = self.environment.clone()
            clone.host = self.environment.host
            self.snapshots[len(self.turns)] = Position(clone, dict(self._contexts), self._seat)
