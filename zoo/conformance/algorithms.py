"""What must hold for every algorithm. It is run for real, then probed on a batch of its own."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from itertools import product

import torch
from torch import Tensor

from zoo.api import Algorithm, InputError, Verdict
from zoo.api.batch import Batch, Scores, spread
from zoo.conformance import description, repeating
from zoo.conformance.checks import Checklist, Inconclusive, require
from zoo.conformance.memory import memory_of, restore
from zoo.conformance.runs import REVISIONS, SHORT_ANSWERS, Run, small_setup, suite_for
from zoo.harness.registry.entrants import Entrant
from zoo.harness.setup.compatibility import what_is_missing
from zoo.harness.training.updates import loss_over, turns, with_advantages

CHECKS = Checklist([*description.CHECKS, *repeating.CHECKS])

_SETTINGS = {"prompts": 4, "updates": 2, "lr": 3e-4, "budget": "8steps"}
_GROUP_SIZES, _LAGS = (8, 32), (0, 1)
_CURRENT = "current "
_EXTRA_COLUMNS = 5
_COPIES = 9
"""They make mini-batches of 143 and 144 rows, which is more than the usual chunk holds."""


class AlgorithmTrial(repeating.RunTrial[Algorithm]):
    base = Algorithm
    checkpoint_after = 2
    engine_passes: list[int]
    """How many micro-batches the engine made of a mini-batch, with much room and with little."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        plugins = Entrant(text).build()
        usual = suite_for(plugins.reads(), SHORT_ANSWERS)
        for suite, lag, size in product((usual, REVISIONS), _LAGS, _GROUP_SIZES):
            self.setup = small_setup(suite, group_size=size, sampler_lag=lag, **_SETTINGS)
            if not what_is_missing(self.setup, plugins):
                return
        missing = what_is_missing(small_setup(usual, **_SETTINGS), plugins)
        raise InputError(f"{text} cannot be checked on {usual}: {missing}")

    def start(self) -> Run:
        return Run(self.setup, Entrant(self.text).build())

    @cached_property
    def batch(self) -> Batch:
        """A further batch of the repeated run, whose old policy is one step behind."""
        training = self.repeated.training
        algorithm, engine = training.plugins.algorithm, training.engine
        while not (groups := algorithm.collect() or algorithm.collect()):
            if not training.step():  # A method may begin with a survey.
                raise Inconclusive("it collected no groups to probe it with")
        batch = training.loop.credit(groups)
        # Any step will do to put the batch off-policy; this one pushes a third of its rows up and the rest down.
        sign = torch.where(torch.arange(len(batch)) % 3 == 0, -1.0, 1.0)[:, None]
        engine.policy.update(turns(batch), (), loss_over(batch, lambda own: (sign * own.current.logprobs).sum()))
        current = engine.policy.scorer.score(training.loop.updater.spans(batch), algorithm.reads())
        current |= {"critic": current["logprobs"].exp()} if "critic" in algorithm.reads() else {}
        for name, tensor in current.items():
            batch.keep(_CURRENT + name, spread(tensor, batch.mask))
        self._memories = [memory_of(plugin) for plugin in training.plugins.all()]
        return batch

    def rewound(self) -> Algorithm:
        """With its state and generator as they were when the batch was made."""
        _, plugins = self.batch, self.repeated.training.plugins
        for plugin, memory in zip(plugins.all(), self._memories, strict=True):
            restore(plugin, memory)
        return plugins.algorithm

    def gradient(self, batch: Batch) -> Tensor:
        """Of the sum of the mini-batch losses, with respect to each current score. It is laid out as `batch`."""
        algorithm = self.rewound()
        leaves = {
            name.removeprefix(_CURRENT): tensor.clone().requires_grad_()
            for name, tensor in batch.tensors.items()
            if name.startswith(_CURRENT)
        }
        batch = with_advantages(algorithm, replace(batch))
        batch.keep("row", torch.arange(len(batch)))
        total = torch.stack([leaf.nan_to_num().sum() for leaf in leaves.values()]).sum() * 0
        for part in filter(len, algorithm.minibatches(batch)):
            part = replace(part, current=Scores({name: leaf[part["row"]] for name, leaf in leaves.items()}))
            total = total + algorithm.loss(part) + (algorithm.critic_loss(part) if "critic" in leaves else 0)
        require(total.isfinite(), f"the loss is {float(total.detach())}")
        gradients = torch.stack([own for own in torch.autograd.grad(total, [*leaves.values()]) if own.dim() == 2], -1)
        require(gradients.isfinite().all(), "the gradient is not finite")
        return gradients

    @cached_property
    def baseline(self) -> Tensor:
        return self.gradient(self.batch)

    @cached_property
    def drift(self) -> float:
        """How far the gradient moves when nothing has changed."""
        expected = self.baseline
        return _change(self.gradient(self.batch), expected)

    def require_same(self, actual: Tensor, expected: Tensor, when: str, *, relaid: bool = False) -> None:
        """A batch that is `relaid` may give each token another of the plugin's random draws."""
        if not (change := _change(actual, expected)):
            return
        plugins = zip(self.repeated.training.plugins.all(), self._memories, strict=True)
        if relaid and any(plugin.rng.bit_generator.state != memory["rng"] for plugin, memory in plugins):
            raise Inconclusive("its draws from `self.rng` fall on other tokens, so the two cannot be compared")
        if self.drift:
            raise Inconclusive("its gradient changes even when the batch does not")
        require(False, f"the gradient changed by {change:.2%} when {when}")


@CHECKS.add("it asks for no held-out problem", **repeating.HELD_OUT_ADVICE)
def held_out(trial: AlgorithmTrial) -> None:
    trial.unbroken.require_none_held_out()


@CHECKS.add(
    "it gives a finite gradient",
    cause="The loss does not depend on `batch.current`, is detached from it, or has advantages that are all 0.",
    remedy="Build the loss from `batch.ratio` or `batch.current.logprobs`, without `.detach()` or `.item()`.",
)
def gradient(trial: AlgorithmTrial) -> None:
    require(trial.baseline.any(), "the gradient is 0 at every token")


@CHECKS.add(
    "the same batch and state give the same gradient",
    cause="`advantages`, `minibatches` or `loss` has randomness other than `self.rng`, or memory outside `self.state`.",
    remedy="Draw from `self.rng`, and keep what it remembers in `self.state`.",
)
def repeat(trial: AlgorithmTrial) -> None:
    require(not trial.drift, f"the gradient changed by {trial.drift:.2%} when it was computed again")


@CHECKS.add(
    "it ignores padding",
    cause="A sum, mean or maximum runs over entries outside `batch.mask`, which may hold anything.",
    remedy="Use `token_mean`, `row_mean` and `row_sum` of zoo.api.maths, or `torch.where(batch.mask, values, 0)`.",
)
def padding(trial: AlgorithmTrial) -> None:
    require(not trial.baseline[~trial.batch.mask].any(), "entries outside the mask got a gradient")
    expected = trial.gradient(_widened(trial.batch, 0))
    for junk in (1e4, -1e4):
        found = trial.gradient(batch := _widened(trial.batch, junk))
        require(not found[~batch.mask].any(), "entries outside the mask got a gradient")
        trial.require_same(found, expected, f"the padding was filled with {junk:g}")


@CHECKS.add(
    "the tensors' width changes nothing",
    cause="It divides by the width, as `.mean()` and `.shape[1]` do, or counts columns from the right. The width is "
    "that of the longest response that happens to be in the batch.",
    remedy="Divide by `batch.mask.sum()`, `batch.lengths` or `batch.max_tokens`.",
)
def width(trial: AlgorithmTrial) -> None:
    expected, found = trial.baseline, trial.gradient(_widened(trial.batch, 0))[:, :-_EXTRA_COLUMNS]
    trial.require_same(found, expected, f"{_EXTRA_COLUMNS} columns of padding were added", relaid=True)


@CHECKS.add(
    "the order of the rows changes nothing",
    cause="It goes by position: it reshapes by a group size, weighs rows by number, or cuts them into micro-batches.",
    remedy="Find a row's group with `batch.group` or `batch.groups()`, and take each mean over the whole mini-batch.",
)
def row_order(trial: AlgorithmTrial) -> None:
    order = _shuffled(len(trial.batch))
    expected = trial.baseline[order]
    trial.require_same(trial.gradient(trial.batch.select(order)), expected, "the rows were shuffled", relaid=True)


@CHECKS.add(
    "it assumes no micro-batch size or row count",
    cause="It cuts the rows into chunks of a fixed size and averages each, expects a number of rows, or divides by a "
    "number of accumulation steps.",
    remedy="Compute one loss over all the rows that `loss` is given. The engine does the micro-batching.",
)
def micro_batch(trial: AlgorithmTrial) -> None:
    _engine_micro_batches(trial)
    batch, size = trial.batch, len(trial.batch)
    # One row short, so that no chunk size divides both mini-batches.
    places = torch.arange(_COPIES * size - 1)
    large = batch.select(places % size)
    large.keep("group", large.group + places // size * (int(batch.group.max()) + 1))
    order = _shuffled(len(large))
    plain, shuffled = trial.gradient(large), trial.gradient(large.select(order))
    # Summed over a row's copies, since a method that picks the top few may pick any of equals.
    expected = torch.zeros_like(trial.baseline).index_add(0, places % size, plain)
    found = torch.zeros_like(expected).index_add(0, order % size, shuffled)
    trial.require_same(found, expected, f"a batch of {len(large)} rows was shuffled", relaid=True)
    # A mean keeps its size and a sum grows. Only what is averaged twice shrinks.
    before, after = float(trial.baseline.abs().sum()), float(plain.abs().sum())
    require(after >= before / 4, f"with {_COPIES} times the rows, the gradient fell from {before:.3g} to {after:.3g}")


@CHECKS.add(
    "equal rewards leave it finite",
    cause="It divides by a standard deviation, or by a count of right or wrong responses, that is 0.",
    remedy="Add an epsilon or use `.clamp(min=1)`, as `group_standardised` does.",
)
def equal_rewards(trial: AlgorithmTrial) -> None:
    for reward in (0.0, 0.1, 1.0):
        batch = replace(trial.batch, rollouts=copy.deepcopy(trial.batch.rollouts))
        for rollout in batch.rollouts:
            rollout.rewards, rollout.verdict = {"outcome": reward}, Verdict(reward > 0)
        batch.keep("rewards", torch.full((len(batch),), reward))
        if "correctness" in batch.tensors:
            batch.keep("correctness", batch.rewards > 0)
        trial.gradient(batch)


@CHECKS.add(
    "masked groups leave it finite and get no gradient",
    cause="It divides by a count of tokens that is 0, or ignores the mask. An add-on may mask whole rows.",
    remedy="Divide by `count.clamp(min=1)`, as the means of zoo.api.maths do.",
)
def masked_groups(trial: AlgorithmTrial) -> None:
    for groups in (1, torch.inf):
        batch = replace(trial.batch)
        batch.keep("mask", batch.mask & (batch.group >= groups)[:, None])
        require(not trial.gradient(batch)[~batch.mask].any(), "entries outside the mask got a gradient")


def _engine_micro_batches(trial: AlgorithmTrial) -> None:
    """The weights' gradient is the same in one pass and in many."""
    batch, learner = trial.batch, trial.repeated.training.engine.policy
    scorer, gradients, passes = learner.scorer, [], []
    for size in (4096, 20):
        algorithm, scorer.limit.tokens = trial.rewound(), size
        if not (part := max(algorithm.minibatches(batch), key=len, default=None)):
            raise Inconclusive("it made no mini-batch")
        spans = trial.repeated.training.loop.updater.spans(part)
        passes.append(len(scorer.layout(spans)))
        learner.backward(spans, algorithm.reads(), loss_over(part, algorithm.loss))
        gradients.append(torch.cat([own.grad.flatten() for own in scorer.module.parameters() if own.grad is not None]))
        scorer.module.zero_grad()
    scorer.limit.tokens = 4096
    trial.engine_passes = passes
    trial.require_same(gradients[1], gradients[0], f"the engine took {passes[1]} passes instead of {passes[0]}")


def _widened(batch: Batch, junk: float) -> Batch:
    """With further columns of padding, and `junk` in all padding."""
    mask = torch.nn.functional.pad(batch.mask, (0, _EXTRA_COLUMNS))

    def widen(tensor: Tensor) -> Tensor:
        wide = torch.cat([tensor, tensor[:, :1].expand(-1, _EXTRA_COLUMNS, *tensor.shape[2:])], 1)
        wide[~mask] = junk if tensor.is_floating_point() else 7 if junk and tensor.dtype != torch.bool else 0
        return wide

    def changed(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return {name: widen(own) if own.shape[:2] == batch.mask.shape else own for name, own in tensors.items()}

    return replace(batch, tensors=changed(batch.tensors), old=Scores(changed(batch.old.tensors)))


def _shuffled(rows: int) -> Tensor:
    return torch.randperm(rows, generator=torch.Generator().manual_seed(0))


def _change(actual: Tensor, expected: Tensor) -> float:
    """As a share of what was expected, and 0 where it is only rounding."""
    distance, size = float((actual - expected).norm()), float(expected.norm())
    return 0.0 if distance <= 1e-4 * size + 1e-9 else distance / max(size, 1e-9)
