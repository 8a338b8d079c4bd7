"""Real runs on the embedded models, with small batches."""

import copy
from dataclasses import replace
from functools import cache
from typing import Any, Self

import torch
from torch import Tensor

from zoo.api import About, Algorithm, Curriculum, Group, Read, Reward, Rollout, Splits
from zoo.api.bases import Clipped, DynamicSampling
from zoo.api.batch import Batch
from zoo.api.files import prompt_key
from zoo.api.maths import Aggregation, group_centred
from zoo.conformance.checks import require, watching_global_generators
from zoo.engine.models.loading import load_model
from zoo.engine.models.network import Network
from zoo.engine.sampling.sampler import TorchSampler
from zoo.harness import registry
from zoo.harness.registry.entrants import DEFAULT_CURRICULUM, Plugins
from zoo.harness.rollouts.grading import Grader
from zoo.harness.rollouts.policy import Policy, Sampled
from zoo.harness.setup.problems import load_problems
from zoo.harness.setup.setup import Setup
from zoo.harness.setup.suite import resolve_suite
from zoo.harness.training.training import Training
from zoo.results.formats.remarks import HELD_OUT

SHORT_ANSWERS, WORKED_ANSWERS, EPISODES = "countdown-tiny", "chain-tiny", "lookup-tiny"
JUDGED = "judge-tiny"
"""Its model also knows the roles, and its task reads posed problems."""
GAMES, REVISIONS = "tictactoe-tiny", "recheck-tiny"


def suite_for(reads: set[Read], otherwise: str) -> str:
    if "self_play" in reads:
        return GAMES
    if "environment" in reads:
        return EPISODES
    if reads & {"roles", "executor", "judge", "rubrics"}:
        return JUDGED
    return WORKED_ANSWERS if reads & {"solutions", "teacher", "domains", "generator"} else otherwise


class Plain(Clipped):
    name = "plain"
    about = About("Trains beside the curriculum or the reward under test.")

    aggregation: Aggregation = "fixed-length"

    def advantages(self, batch: Batch) -> Tensor:
        return group_centred(batch.rewards, batch.group)


class Refilling(DynamicSampling, Plain):
    name = "refilling"
    about = About("Asks the curriculum twice per batch.")

    oversample: float = 0.75
    max_rounds: int = 2

    def reads(self) -> set[Read]:
        return set()

    def informative(self, group: Group) -> bool:
        return len({rollout.reward for rollout in group.rollouts}) > 1


class Answering(Reward):
    name = "answering"
    about = About("Rewards a curriculum's problems that have no label.")
    label_free = True

    def score(self, group: Group) -> list[float]:
        return [float(bool(rollout.verdict.answer)) for rollout in group.rollouts]


def beside(algorithm: Algorithm, curriculum: Curriculum | None = None, reward: Reward | None = None) -> Plugins:
    """With the defaults in place of what is not given."""
    reward = reward or (Answering() if curriculum and "unlabelled" in curriculum.reads() else None)
    rewards = [reward] if reward else [registry.create(Reward, name) for name in algorithm.default_rewards]
    return Plugins(algorithm, curriculum or registry.create(Curriculum, DEFAULT_CURRICULUM), rewards)


@cache
def small_setup(suite: str, problems: int | None = None, **settings: Any) -> Setup:
    """An embedded suite, with its first `problems` training problems."""
    name, resolved = resolve_suite(suite, {"limit": 8, "lr_schedule": "constant", "lr_warmup": 0} | settings, {})
    splits = _splits(resolved.task)
    return Setup.resolve(name, resolved, replace(splits, train=splits.train[:problems]))


@cache
def mostly_held_out(problems: int, **settings: Any) -> Setup:
    """Short answers, from which problems are easy to make, with nearly every problem that can be made held out."""
    setup = small_setup(SHORT_ANSWERS, **settings)
    train, test = setup.splits.train, setup.splits.test
    return replace(setup, splits=replace(setup.splits, train=train[:problems], test=[*test, *train[problems:]]))


class Run:
    """It keeps every group that its model samples, whoever asks for it."""

    def __init__(self, setup: Setup, plugins: Plugins, seed: int = 0) -> None:
        self.setup, self.sampled, self.global_draws = setup, list[Group](), set[str]()
        loaded = _untrained_policy(setup.name)
        policy: Any = copy.deepcopy(loaded, {id(part): part for part in (loaded.codec, loaded.grader)})
        verify = policy.verify

        def recorded(sampled: Sampled) -> list[Group]:
            groups = verify(sampled)
            # Copied, since a plugin may go on to change a group.
            self.sampled += [replace(group, rollouts=list(group.rollouts)) for group in groups]
            return groups

        policy.verify = recorded
        self.training = Training(setup, plugins, policy, seed)

    def steps(self, count: int) -> Self:
        with watching_global_generators(self.global_draws):
            for _ in range(count):
                stepped = self.training.step() or self.training.is_finished
                require(stepped, f"the run ended before its budget of {self.setup.budget} was spent")
        return self

    @property
    def fired(self) -> set[str]:
        """The statistics that were ever other than zero."""
        return {name for batch in self.training.history for name, value in batch.items() if value}

    def require_none_held_out(self) -> None:
        count = self.training.counts[HELD_OUT]
        require(not count, f"on {self.setup.name} it asked for {count} held-out problems, which a bench leaves out")

    @property
    def prompts(self) -> list[str]:
        return [prompt_key(group.problem) for group in self.sampled]

    @property
    def rollouts(self) -> list[Rollout]:
        return [rollout for group in self.sampled for rollout in group.rollouts]

    @property
    def weights(self) -> Tensor:
        module = self.training.engine.policy.scorer.module
        return torch.cat([weight.detach().flatten() for weight in module.parameters()])


@cache
def _splits(task: str) -> Splits:
    return load_problems(task)[0]


@cache
def _untrained_policy(suite: str) -> Policy:
    setup = small_setup(suite)
    codec: Any = setup.codec()
    # A bench refuses words that its model lacks. A check does not care whether the model understands a plugin's text.
    codec.has_unknown_word = lambda ids: False
    network = Network(load_model(setup.model, torch.device("cpu")))
    return Policy(
        network, codec, Grader(setup.verifier(), 1), TorchSampler(network, codec, setup.suite.sampling_tokens)
    )
