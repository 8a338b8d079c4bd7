"""Real parts, small enough for tests."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
import torch

from zoo.api import Algorithm, Group, InputError, Problem, Rollout, Settings, Turn, Verdict
from zoo.api.batch import Batch, Scores, spread
from zoo.engine.models.files import locate
from zoo.engine.models.loading import load_model
from zoo.engine.models.network import Network
from zoo.harness import registry
from zoo.harness.devices import Slot
from zoo.harness.registry.entrants import Entrant
from zoo.harness.rollouts.grading import Grader
from zoo.harness.rollouts.policy import Policy
from zoo.harness.run import Job, execute
from zoo.harness.setup.problems import load_problems
from zoo.harness.setup.setup import Setup
from zoo.harness.setup.suite import resolve_suite
from zoo.harness.training.training import Training
from zoo.harness.training.updates import with_advantages
from zoo.results.records import Record
from zoo.results.store import Store

PROBLEM = Problem("p", "a question", "1")
STEADY = {"lr_schedule": "constant", "lr_warmup": 0, "adam_beta2": 0.999, "base_temperatures": ()}
RATES = {"countdown-tiny": 1e-4, "chain-tiny": 4e-4, "lookup-tiny": 6e-4, "frozenlake-tiny": 3e-4}
RATES |= {"pose-tiny": 4e-4, "judge-tiny": 4e-4, "tictactoe-tiny": 8e-4, "recheck-tiny": 4e-4}
"""So that tests, and the stored curves, do not move with the suites' own choices."""


@cache
def tiny_splits(task="countdown:terse=true"):
    return load_problems(task)[0]


def tiny_setup(suite="countdown-tiny", **settings):
    """An embedded suite with small batches."""
    small = {"prompts": 4, "group_size": 8, "updates": 2, "limit": 8, "budget": "100steps"}
    name, resolved = resolve_suite(suite, small | STEADY | {"lr": RATES[suite]} | settings, {})
    return Setup.resolve(name, resolved, tiny_splits(resolved.task))


def downloaded_or_skip(model):
    try:
        return locate(model)
    except InputError as error:
        pytest.skip(str(error))


def tiny_policy(setup):
    network = Network(load_model(setup.model, torch.device("cpu")))
    return Policy.of(setup, network, Grader(setup.verifier(), 1))


def tiny_training(algorithm, rewards=None, curriculum=None, seed=0, **settings):
    """A real run on the embedded model. `algorithm` is what a user would type, or an instance."""
    setup = tiny_setup(**settings)
    typed = isinstance(algorithm, str)
    plugins = Entrant(algorithm if typed else "grpo", curriculum, rewards).build()
    return Training(setup, plugins if typed else replace(plugins, algorithm=algorithm), tiny_policy(setup), seed)


def run_here(setup, entrant, record=None):
    """A whole run in this process. Returns its record."""
    with TemporaryDirectory() as folder:
        job = Job(entrant, record or Record("row", 0, {}, {}), Store(Path(folder)))
        return execute(setup, job, Slot("cpu", 1), lambda share: None)


def weights(training):
    return torch.cat([weight.detach().flatten() for weight in training.engine.policy.scorer.module.parameters()])


class Desk:
    """The part of a harness that holds no model, for working examples by hand."""

    def __init__(self, progress=0.0, **settings):
        defaults = {"prompts": 2, "group_size": 4, "updates": 1, "max_tokens": 4, "temperature": 1.0, "lr": 1e-4}
        self.settings, self.progress, self.logged = Settings(**defaults | settings), progress, {}

    def plain_text(self, rollout):
        return rollout.text

    def log(self, name, value):
        self.logged.setdefault(name, []).append(value)


def plugin(text, base=Algorithm, seed=0, **desk):
    built = registry.create(base, text)
    built.attach(Desk(**desk), np.random.default_rng(seed))
    return built


def group_of(rewards, lengths=None, tokens=None, correct=None, max_tokens=4):
    """By default each response has one token, and is correct if its reward is positive."""
    tokens = tokens or [[0] * length for length in lengths or [1] * len(rewards)]
    correct = correct or [reward > 0 for reward in rewards]
    rollouts = [
        Rollout(
            PROBLEM,
            [Turn((1,), tuple(ids), (-1.0,) * len(ids), (0.5,) * len(ids), "stop")],
            "",
            Verdict(bool(right)),
            {"outcome": float(reward)},
        )
        for reward, ids, right in zip(rewards, tokens, correct, strict=True)
    ]
    return Group(PROBLEM, rollouts, max_tokens)


def batch_of(*groups, old=None, **tensors):
    """`old` maps score names to ragged lists, and `tensors` (reference, sampler, advantages) are ragged lists too."""
    batch = Batch.from_groups(groups, groups[0].max_tokens, lambda name, value: None)
    scores = {"logprobs": batch.sampler} | {name: _padded(rows, batch) for name, rows in (old or {}).items()}
    given = {name: _padded(rows, batch) for name, rows in tensors.items()}
    return replace(batch, tensors={"reference": scores["logprobs"], **batch.tensors, **given}, old=Scores(scores))


def token_gradients(algorithm, batch, ratios=None, **current):
    """The loss, and minus its gradient with respect to each token's log-prob, as a ragged list."""
    if "advantages" not in batch.tensors:
        batch = with_advantages(algorithm, batch)
    shift = 0 if ratios is None else torch.where(batch.mask, _padded(ratios, batch).log(), 0)
    logprobs = (batch.old.logprobs + shift).requires_grad_()
    scores = {**batch.old.tensors, "logprobs": logprobs} | {
        name: _padded(rows, batch) for name, rows in current.items()
    }
    loss = algorithm.loss(replace(batch, current=Scores(scores)))
    return float(loss.detach()), ragged(-torch.autograd.grad(loss, logprobs)[0], batch)


def ragged(tensor, batch):
    return [row[:length].tolist() for row, length in zip(tensor, batch.lengths, strict=True)]


def assert_close(actual, expected, tolerance=1e-4):
    """For numbers, tensors and ragged lists."""
    actual = actual.tolist() if isinstance(actual, torch.Tensor) else actual
    if isinstance(expected, list | tuple):
        assert len(actual) == len(expected), f"{actual} is not {expected}"
        for part, wanted in zip(actual, expected, strict=True):
            assert_close(part, wanted, tolerance)
    else:
        assert abs(actual - expected) <= tolerance, f"{actual} is not {expected}"


def _padded(rows, batch):
    return spread(torch.tensor([value for row in rows for value in row], dtype=torch.float32), batch.mask)
