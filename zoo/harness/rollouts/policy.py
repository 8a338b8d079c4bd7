"""The policy as the harness uses it: problems in, verified groups out."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from zoo.api import Attempt, Group, InputError, Provenance, Request, Rollout, Task, Turn
from zoo.engine.engine import POLICY
from zoo.engine.models.flops import FlopModel
from zoo.engine.models.network import Network
from zoo.engine.sampling.candidates import Candidates
from zoo.engine.sampling.rows import Prompt
from zoo.engine.sampling.sampler import Sampler
from zoo.engine.text.codec import Codec
from zoo.harness.rollouts import pauses
from zoo.harness.rollouts.dialogue import Plan
from zoo.harness.rollouts.episodes import UNVERIFIED, Draft, Episodes, environment_for
from zoo.harness.rollouts.grading import Grader
from zoo.harness.rollouts.simulator import Simulator
from zoo.harness.setup.setup import Setup


def stream(seed: int, name: str) -> np.random.Generator:
    """Each use of randomness has its own stream, so that drawing more from one never shifts another."""
    return np.random.default_rng([seed, zlib.crc32(name.encode())])


@dataclass(frozen=True)
class Sampled:
    groups: list[Group]
    unverified: list[tuple[Rollout, Attempt]]
    """Their rollouts, but for episodes whose environments gave a verdict."""
    simulator_flops: int = 0


class Policy:
    """The trained model, or under another `name` any language model of the run."""

    def __init__(
        self,
        network: Network,
        codec: Codec,
        grader: Grader,
        sampler: Sampler,
        name: str = POLICY,
        simulator: Simulator | None = None,
    ) -> None:
        self.network, self.codec, self.grader, self.sampler, self._name = network, codec, grader, sampler, name
        self.flops, self.simulator = FlopModel.of(network.model), simulator
        self._episodes = Episodes(sampler, codec, grader, simulator)

    @classmethod
    def of(cls, setup: Setup, network: Network, grader: Grader) -> "Policy":
        """With the suite's back end."""
        codec = setup.codec()
        sampler = setup.backend.sampler.open(network, setup.model, codec, setup.suite.sampling_tokens)
        simulator = Simulator(network, setup.simulator, setup.suite.sampling_tokens) if setup.simulator else None
        return cls(network, codec, grader, sampler, simulator=simulator)

    def attempt(
        self,
        requests: Sequence[Request],
        rng: np.random.Generator,
        group_size: int,
        max_tokens: int,
        temperature: float,
        task: Task | None = None,
        top_p: float = 1.0,
    ) -> list[Group]:
        return self.verify(self.sample(requests, rng, group_size, max_tokens, temperature, task, top_p))

    def sample(
        self,
        requests: Sequence[Request],
        rng: np.random.Generator,
        group_size: int,
        max_tokens: int,
        temperature: float,
        task: Task | None = None,
        top_p: float = 1.0,
        guide: Network | None = None,
    ) -> Sampled:
        """The three settings fill in what a request leaves open. `task` supplies the environments, if it has any.

        The requests have the same `top` and `support`, and `guide` is the model that the latter names.
        """
        plans = [
            Plan(
                request,
                request.group_size or group_size,
                request.max_tokens or max_tokens,
                temperature if request.temperature is None else request.temperature,
                top_p,
            )
            for request in requests
        ]
        are_episodes = [bool(request.fork) or environment_for(request, task) is not None for request in requests]
        plain = [plan for plan, is_episode in zip(plans, are_episodes, strict=True) if not is_episode]
        episodic = list(compress(plans, are_episodes))
        if any(pauses.is_partial(plan.request) or plan.request.support for plan in episodic):
            raise InputError("an episode can neither be paused nor be held to a support")
        completed = iter(self._complete(plain, rng, guide) if plain else [])
        episodes, simulator_flops = self._episodes.play(episodic, task, rng, self._mark) if episodic else ([], 0)
        played, sampled = iter(episodes), Sampled([], [], simulator_flops)
        for plan, is_episode in zip(plans, are_episodes, strict=True):
            drafts = next(played if is_episode else completed)
            sampled.groups.append(Group(plan.request.problem, [rollout for rollout, _ in drafts], plan.max_tokens))
            sampled.unverified.extend((rollout, attempt) for rollout, attempt in drafts if attempt)
        return sampled

    def verify(self, sampled: Sampled) -> list[Group]:
        verdicts = self.grader.grade([attempt for _, attempt in sampled.unverified])
        for (rollout, _), verdict in zip(sampled.unverified, verdicts, strict=True):
            rollout.verdict = verdict
        return sampled.groups

    def _complete(self, plans: Sequence[Plan], rng: np.random.Generator, guide: Network | None) -> list[list[Draft]]:
        contexts = self.codec.prompts([plan.request.problem for plan in plans])
        prompts = [self._prompt(plan, ids, rng, guide) for plan, ids in zip(plans, contexts, strict=True)]
        started = [prompt for prompt in prompts if prompt.max_tokens]
        sampled = iter(self.sampler.sample(started, rng) if started else [])
        return [
            self._drafts(plan, prompt, next(sampled) if prompt.max_tokens else pauses.unstarted(prompt), ids)
            for plan, prompt, ids in zip(plans, prompts, contexts, strict=True)
        ]

    def _drafts(self, plan: Plan, prompt: Prompt, parts: Sequence[Turn], context: tuple[int, ...]) -> list[Draft]:
        request, opened = plan.request, self.codec.opens_reasoning(context)
        prefix, turns = (request.resume or request).prefix, [pauses.joined(request.resume, part) for part in parts]
        drafts: list[Draft] = []
        for sample, (turn, text) in enumerate(zip(turns, self._texts(prefix, turns), strict=True)):
            rollout = Rollout(request.problem, [turn], text, UNVERIFIED, prefix=prefix, reasoning_open=opened)
            rollout._draws = pauses.draws_left(prompt, sample, parts[sample])
            self._mark(rollout, plan)
            if request.resume:
                pauses.carry_over(rollout, request.resume)
            drafts.append((rollout, None if rollout.paused else Attempt(request.problem, text, opened)))
        return drafts

    def _mark(self, rollout: Rollout, plan: Plan) -> None:
        """Record on a new rollout what sampled it."""
        rollout.origin = "policy" if self._name == POLICY else "model"
        for turn in rollout.turns[rollout.inherited :]:
            source = Provenance(self._name, self.network.updates, plan.temperature, self.network.altered)
            object.__setattr__(turn, "provenance", source)

    def _texts(self, prefix: tuple[int, ...], turns: Sequence[Turn]) -> list[str]:
        texts = self.codec.decode([prefix + turn.tokens for turn in turns])
        if not self.codec.stop_strings:
            return texts
        # A stop string in a given opening stopped nothing.
        return [self.codec.stop_strings.cut(text, len(self.codec.text(prefix))) for text in texts]

    def _prompt(self, plan: Plan, ids: tuple[int, ...], rng: np.random.Generator, guide: Network | None) -> Prompt:
        request, temperature = plan.request, plan.temperature
        prefix, name = request.prefix, request.problem.id
        if self.codec.has_unknown_word(ids):
            raise InputError(f"a plugin gave problem {name} words that the model's vocabulary lacks")
        room = self.codec.room_after(ids + prefix, plan.max_tokens - len(prefix))
        if room < 1:
            raise InputError(f"a plugin lengthened problem {name} until no room was left for a response")
        if isinstance(temperature, tuple):
            temperature = temperature[len(prefix) :] or temperature[-1]
        candidates = Candidates(request.top, request.support, guide) if request.top or request.support else None
        if candidates and pauses.is_partial(request):
            raise InputError("a response that reports or is held to its likeliest tokens cannot be paused")
        prompt = Prompt(ids + prefix, plan.samples, room, temperature, plan.top_p, candidates)
        return pauses.next_part(prompt, request, rng) if pauses.is_partial(request) else prompt
