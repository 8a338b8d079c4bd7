"""Play requests out in their environments."""

import zlib
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from zoo.api import (
    Attempt,
    Environment,
    Host,
    InputError,
    Message,
    Problem,
    Provenance,
    Request,
    Rollout,
    Step,
    Task,
    Turn,
    Verdict,
)
from zoo.engine.sampling.sampler import Sampler
from zoo.engine.text.codec import Codec
from zoo.harness.rollouts.dialogue import Episode, Grading, Plan, Position
from zoo.harness.rollouts.grading import Grader
from zoo.harness.rollouts.seats import by_seat
from zoo.harness.rollouts.simulator import Simulator

Draft = tuple[Rollout, Attempt | None]
"""A new rollout, and what the verifier has yet to judge of it."""
UNVERIFIED = Verdict(False, status="error", detail="it has not been verified")


def has_environments(task: Task | None) -> bool:
    return task is not None and type(task).environment is not Task.environment


def turn_cap(task: Task | None, problems: Sequence[Problem]) -> int:
    environments = map(task.environment, problems) if task else ()
    return max((environment.max_turns for environment in environments if environment is not None), default=1)


def environment_for(request: Request, task: Task | None) -> Environment | None:
    own = (task.self_play if request.self_play else task.environment)(request.problem) if task else None
    if request.self_play and own is None:
        raise InputError(f"a plugin asked for self-play on problem {request.problem.id}, which is no game for that")
    environment = request.wrapper(request.problem, own) if request.wrapper else own
    return _Unheard(request.problem, environment) if request.context else environment


def start(environment: Environment, problem: Problem, codec: Codec, grader: Grader, cap: int | None = None) -> Problem:
    """Reset the environment. Returns the problem with the episode's prompt."""
    if (max_turns := environment.max_turns if cap is None else min(cap, environment.max_turns)) < 1:
        raise InputError(f"problem {problem.id} has a turn cap of {max_turns}, and needs at least 1")
    rng = np.random.default_rng(zlib.crc32(problem.id.encode()))
    environment.host = Host(rng, Grading(grader, problem).verify, max_turns, codec.takes_tools, codec.written_call)
    return replace(problem, prompt=environment.reset())


class Episodes:
    def __init__(self, sampler: Sampler, codec: Codec, grader: Grader, simulator: Simulator | None = None) -> None:
        self._sampler, self._codec, self._grader, self._simulator = sampler, codec, grader, simulator
        self._before: WeakKeyDictionary[Provenance | None, Position] = WeakKeyDictionary()
        """For as long as a forkable turn lives: the episode as it was before that turn."""
        self._after: WeakKeyDictionary[Provenance | None, Position] = WeakKeyDictionary()
        """And after it, if a lowered turn cap ended the episode there."""

    def play(
        self, plans: Sequence[Plan], task: Task | None, rng: np.random.Generator, mark: Callable[[Rollout, Plan], None]
    ) -> tuple[list[list[Draft]], int]:
        """Also returns the simulator's FLOPs. `mark` gives each rollout's new turns their provenance."""
        threads, flops = ThreadPoolExecutor(), 0  # It starts none until a blocking environment needs one.
        try:
            groups = [self._begin(plan, task, rng, threads) for plan in plans]
            while going := [episode for group in groups for episode in group if episode.ending is None]:
                if asking := [episode for episode in going if episode.asking]:
                    flops += self._answer(asking)
                else:
                    self._sampler.play(going)
        finally:
            threads.shutdown(cancel_futures=True)
        return [[draft for episode in group for draft in self._finish(episode, mark)] for group in groups], flops

    def _answer(self, episodes: Sequence[Episode]) -> int:
        if self._simulator is None:
            raise InputError("the environment asks a simulator; name one with --set simulator=MODEL")
        asks = [(episode.asking, episode.environment.host.rng) for episode in episodes if episode.asking]
        answers, flops = self._simulator.answer(asks)
        for episode, answer in zip(episodes, answers, strict=True):
            episode.answered(answer)
        return flops

    def _begin(self, plan: Plan, task: Task | None, rng: np.random.Generator, threads: Executor) -> list[Episode]:
        request = plan.request
        if request.prefix:
            raise InputError(
                f"a plugin asked to continue problem {request.problem.id} from a prefix, which an episode "
                "cannot do: this method needs a single-turn task"
            )
        if request.self_play and (request.forkable or request.fork):
            raise ValueError("an episode of self-play cannot be forked")
        positions = self._forked(plan) if request.fork else self._fresh(plan, task)
        episodes = []
        for position, seeds in zip(positions, rng.integers(1 << 63, size=(plan.samples, 2)), strict=True):
            own, sampling = map(np.random.default_rng, seeds)
            grading, environment = Grading(self._grader, request.problem), position.environment
            environment.host = replace(
                environment.host,
                rng=own,
                verify=grading.verify,
                answer_part=grading.answer_part,
                context_length=grading.context_length,
            )
            episodes.append(Episode(plan, position, self._codec, grading, sampling, threads))
        return episodes

    def _fresh(self, plan: Plan, task: Task | None) -> list[Position]:
        request, codec, name = plan.request, self._codec, plan.request.problem.id
        environments = [made for _ in range(plan.samples) if (made := environment_for(request, task)) is not None]
        first, *others = (start(made, request.problem, codec, self._grader, request.max_turns) for made in environments)
        if any(other.prompt != first.prompt for other in others):
            raise RuntimeError(f"the episodes of problem {name} start differently: does reset use only host.rng?")
        context = request.context or codec.prompts([first], environments[0].tools)[0]
        if not request.context and codec.has_unknown_word(context):
            raise InputError(f"a plugin gave problem {name} words that the model's vocabulary lacks")
        if codec.episode_room(context, 1) < 1:
            raise InputError(f"a plugin lengthened problem {name} until no room was left for a response")
        return [Position(environment, {0: context}) for environment in environments]

    def _forked(self, plan: Plan) -> list[Position]:
        assert plan.request.fork is not None
        request, (parent, kept) = plan.request, plan.request.fork
        if parent.problem.id != request.problem.id:
            raise ValueError(f"a fork of problem {parent.problem.id} was requested for problem {request.problem.id}")
        turns = len(parent.turns)
        was_held_up = parent.ending == "turn cap" and turns < parent.max_turns
        if not 0 < kept < turns + was_held_up:
            raise ValueError(f"an episode of {turns} turns cannot be forked after turn {kept}")
        provenance = parent.turns[min(kept, turns - 1)].provenance
        position = (self._before if kept < turns else self._after).get(provenance) if provenance else None
        if position is None:
            raise ValueError("only an episode that this process sampled with forkable=True can be forked")
        before = position.environment
        cap = before.host.max_turns if request.max_turns is None else min(request.max_turns, before.max_turns)
        if cap <= kept:
            raise ValueError(f"a fork after turn {kept} needs a higher turn cap than {cap}")
        environments = [before.clone() for _ in range(plan.samples)]
        for environment in environments:
            environment.host = replace(before.host, max_turns=cap)
        return [replace(position, environment=environment) for environment in environments]

    def _finish(self, episode: Episode, mark: Callable[[Rollout, Plan], None]) -> list[Draft]:
        request, turns = episode.plan.request, episode.turns
        outcome = episode.environment.outcome(turns[-1].text)
        rollouts = [
            _rollout(episode, own, verdict)
            for own, verdict in (by_seat(turns) if request.self_play else [(turns, outcome)])
        ]
        for rollout in rollouts:
            mark(rollout, episode.plan)
        for taken, position in episode.snapshots.items():
            if taken < len(turns):
                self._before[turns[taken].provenance] = position
            else:
                self._after[turns[-1].provenance] = position
        attempt = episode.grading.attempt(outcome) if isinstance(outcome, str) and not request.self_play else None
        return [(rollout, attempt) for rollout in rollouts]


def _rollout(episode: Episode, turns: list[Turn], outcome: Verdict | str) -> Rollout:
    parent, kept = episode.plan.request.fork or (None, 0)
    return Rollout(
        episode.plan.request.problem,
        turns,
        "\n".join(turn.text for turn in turns),
        UNVERIFIED if isinstance(outcome, str) else outcome,
        parent=parent,
        ending=episode.ending,
        max_turns=episode.environment.max_turns,
        inherited=kept,
        reasoning_open=turns[0].reasoning_open,
    )


class _Unheard(Environment):
    """Takes one reply, which ends where the task's replies do, and does nothing with it."""

    max_turns = 1

    def __init__(self, problem: Problem, own: Environment | None) -> None:
        super().__init__(problem)
        self._own = own

    def reset(self) -> str | Sequence[Message]:
        if self._own:
            self._own.host = replace(self.host, max_turns=self._own.max_turns)
            self._own.reset()  # It may settle its stop strings only now.
            self.stop_strings = self._own.stop_strings
        return self.problem.prompt

    def step(self, reply: str) -> Step:
        return Step(done=True)

    def outcome(self, reply: str) -> Verdict:
        return Verdict(False, detail="no environment acted on it")
