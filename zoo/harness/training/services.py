"""What plugins see of a run: the implementation of `zoo.api.Harness`."""

from collections.abc import Callable, Sequence
from statistics import fmean

import numpy as np

from zoo.api import Group, InputError, Problem, Request, Rollout, Turn, Verdict, answer_part, suggest
from zoo.engine.engine import POLICY, Engine
from zoo.harness.loop import Loop
from zoo.harness.rollouts.episodes import has_environments
from zoo.harness.rollouts.policy import Policy
from zoo.harness.training.handles import Handle
from zoo.harness.training.held_out import stand_in
from zoo.harness.training.journal import ROLLOUTS
from zoo.harness.training.problems import Pool
from zoo.results.formats.remarks import FINISHED, OUTSIDE, departure


class Services:
    """It screens what plugins ask for, and passes it on to the loop."""

    def __init__(self, loop: Loop, pool: Pool, engine: Engine, sampling_tokens: int) -> None:
        self.settings, self.journal = loop.settings, loop.journal
        self._loop, self._pool, self._policy, self._guard = loop, pool, loop.policy, loop.guard
        self._meter = loop.ledger.meter
        self.has_told_progress = False
        """If so, the run may have gone otherwise under a larger budget."""
        self._models = {
            name: Handle(name, loop, engine, self._screened_rollout, sampling_tokens)
            for name in (*engine.scorers, *engine.classifiers)
        }

    @property
    def problems(self) -> Sequence[Problem]:
        return self._pool.train

    @property
    def validation_prompts(self) -> Sequence[Problem]:
        return [Problem(problem.id, problem.prompt, "") for problem in self._pool.validation]

    @property
    def progress(self) -> float:
        self.has_told_progress = True
        return self._meter.progress

    @property
    def used(self) -> float:
        self.has_told_progress = True
        if self._meter.budget.unit != "steps":
            return self._meter.used
        batches = self._loop.ledger.responses / (self.settings.prompts * self.settings.group_size)
        return self.progress + batches / self._meter.budget.limit

    def draw(self, count: int) -> list[Group]:
        return self._loop.draw(count)

    def propose(self, count: int) -> list[Request]:
        return [request for request in self._loop.plugins.curriculum.propose(count) if not self._refuses(request)]

    def explore(self, requests: Sequence[Request]) -> list[Group]:
        self.journal.rounds += 1
        return self._in_place(requests, self._loop.explore)

    def rollout(self, requests: Sequence[Request], purpose: str = ROLLOUTS) -> list[Group]:
        return self._screened_rollout(requests, purpose, self._policy)

    def reward(self, groups: Sequence[Group]) -> None:
        if any(group.paused for group in groups):
            raise ValueError("a paused rollout has no verdict to reward: resume it first")
        self._loop.reward(groups)
        resumed = [group for group in groups if any(rollout.carried is not None for rollout in group.rollouts)]
        self.journal.describe(resumed)  # `explore` could not.

    def validate(self, problems: int, samples: int) -> float:
        requests = [Request(problem, group_size=samples) for problem in self._pool.validation[:problems]]
        groups = self._loop.sampling.groups(self._policy, requests, "validation", lagged=False)
        return fmean(group.pass_rate for group in groups)

    def model(self, name: str = POLICY) -> Handle:
        if name not in self._models:
            raise LookupError(f"no plugin's models() or reads() declares '{name}'. {suggest(name, self._models)}")
        return self._models[name]

    def generate(self, level: int, domain: str | None, rng: np.random.Generator) -> Problem:
        return self._pool.generate(level, domain, rng)

    def compose(self, problems: Sequence[Problem]) -> Problem | None:
        return self._pool.compose(problems)

    def hinted(self, problem: Problem, hint: str) -> Problem:
        return self._pool.hinted(problem, hint)

    def worded(self, name: str, wording: str, /, **texts: str) -> str:
        return self._loop.sampling.posing.worded(name, wording, texts)

    def role(self, name: str, wording: str, /, **texts: str) -> Problem:
        return self._loop.sampling.posing.role(name, wording, texts)

    def posed(self, rollout: Rollout, text: str) -> Problem | None:
        return self._loop.sampling.posing.posed(rollout, text)

    def labelled(self, problem: Problem, answer: str | None = None) -> Problem:
        return self._loop.sampling.posing.labelled(problem, answer)

    def context(self, problem: Problem) -> tuple[int, ...]:
        return self._policy.codec.prompts([problem])[0]

    def demonstration(self, problem: Problem, text: str | None = None) -> Rollout:
        if has_environments(self._pool.task):
            raise InputError("a worked solution is one response, not an episode: this method needs a single-turn task")
        if self._guard.refuses(problem):
            return self._stand_in(Request(problem)).rollouts[0]
        self._guard.refused_in_a_row = 0
        if not (text := text or problem.solution):
            raise LookupError(f"problem {problem.id} has no worked solution: is 'solutions' in the plugin's reads()?")
        codec = self._policy.codec
        context = self.context(problem)
        whole = (*self.encode(text), codec.end_id)
        tokens = whole[: codec.room_after(context, self.settings.max_tokens)]
        zeros = (0.0,) * len(tokens)
        turn = Turn(context, tokens, zeros, zeros, "stop" if tokens == whole else "length", zeros)
        # A worked solution is an answer, whatever the prompt opened, unless it is written to close that block.
        opened = codec.opens_reasoning(context) and bool(answer_part(text, reasoning_open=True))
        verdict = Verdict(True, problem.answer)
        return Rollout(problem, [turn], text, verdict, origin="solution", reasoning_open=opened)

    def logprobs(self, spans: Sequence[tuple[Sequence[int], Sequence[int]]], purpose: str) -> list[list[float]]:
        return self.model().logprobs(spans, purpose)

    def encode(self, text: str) -> tuple[int, ...]:
        return self._policy.codec.encode([text])[0]

    def decode(self, ids: Sequence[int]) -> str:
        return self._policy.codec.decode([ids])[0]

    def plain_text(self, rollout: Rollout) -> str:
        plain = self._policy.codec.without_special_tokens
        if rollout.ending:
            return "\n".join(turn.text if (text := plain(turn.tokens)) is None else text for turn in rollout.turns)
        return rollout.text if (text := plain((*rollout.prefix, *rollout.tokens))) is None else text

    def answer_keys(self, answers: Sequence[str]) -> dict[str, str | None]:
        return self._policy.grader.answer_keys(answers)

    def same_answers(self, pairs: Sequence[tuple[str, str]]) -> list[bool]:
        return self._policy.grader.same_answers(pairs)

    def charge(self, flops: int, purpose: str) -> None:
        if flops < 0:
            raise ValueError("a charge cannot be negative")
        self._meter.charge(purpose, flops)

    def outside(self, tokens: int) -> None:
        self.journal.counts[OUTSIDE] += tokens

    def finish(self) -> None:
        self.journal.counts[FINISHED] = 1

    def log(self, name: str, value: float) -> None:
        self.journal.log(name, value)

    def _screened_rollout(self, requests: Sequence[Request], purpose: str, model: Policy) -> list[Group]:
        return self._in_place(requests, lambda allowed: self._roll_out(allowed, purpose, model))

    def _roll_out(self, requests: Sequence[Request], purpose: str, model: Policy) -> list[Group]:
        groups = self._loop.rollout(requests, purpose, model)
        if groups:
            self._guard.refused_in_a_row = 0
        for place, (request, group) in enumerate(zip(requests, groups, strict=True)):
            departures = [] if request.resume else self._departures(request)
            if purpose == ROLLOUTS:
                self.journal.counts.update(departures)
            elif departures:
                self.journal.departures.append((list(group.rollouts), departures))
            # What a plugin's own environment shows is known only once it has been played.
            is_own = request.wrapper or request.context
            shown = self._policy.codec.text(group.rollouts[0].turns[0].context) if is_own else ""
            if shown and self._guard.refuses(request.problem, shown):
                groups[place] = self._stand_in(request)
        return groups

    def _in_place(self, requests: Sequence[Request], sample: Callable[[Sequence[Request]], list[Group]]) -> list[Group]:
        """Sample all that is not held out, and give the rest stand-ins."""
        refused = {place: request for place, request in enumerate(requests) if self._refuses(request)}
        if not refused:
            return sample(requests)
        allowed = [request for place, request in enumerate(requests) if place not in refused]
        groups = list(sample(allowed)) if allowed else []
        for place, request in refused.items():
            groups.insert(place, self._stand_in(request))
        return groups

    def _refuses(self, request: Request) -> bool:
        return self._guard.refuses(request.problem, self.decode(request.prefix) if request.prefix else "")

    def _stand_in(self, request: Request) -> Group:
        is_episode = bool(request.wrapper or request.fork or request.context or has_environments(self._pool.task))
        return stand_in(request, self.settings, self._policy.codec.end_id, is_episode)

    def _departures(self, request: Request) -> list[str]:
        found = []
        for setting in ("max_tokens", "temperature", "group_size"):
            asked = getattr(request, setting)
            values = {min(asked), max(asked)} if isinstance(asked, tuple) else {asked}
            found += [departure(setting, value) for value in sorted(values - {None, getattr(self.settings, setting)})]
        return found
