"""What plugins see of a named model: the implementation of `zoo.api.ModelHandle`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from math import exp

import torch
from torch import Tensor

from zoo.api import Attempt, Group, Problem, Request, Turn
from zoo.api.batch import Batch
from zoo.engine.engine import POLICY, Engine
from zoo.engine.models.flops import TRAINING_PASSES
from zoo.engine.sampling.sampler import TorchSampler
from zoo.engine.training.learner import MAIN, Learner
from zoo.engine.training.packing import Continuation, Span
from zoo.engine.training.scoring import Scorer
from zoo.harness.loop import Loop
from zoo.harness.rollouts.policy import Policy
from zoo.harness.training.journal import ROLLOUTS


@dataclass
class Handle:
    _name: str
    _loop: Loop
    _engine: Engine
    _sample: Callable[[Sequence[Request], str, Policy], list[Group]]
    _sampling_tokens: int

    @property
    def vocabulary_size(self) -> int:
        return self._scorer(scalar=False).network.vocabulary

    def rollout(self, requests: Sequence[Request]) -> list[Group]:
        return self._sample(requests, self._purpose(ROLLOUTS), self._as_policy)

    def logprobs(
        self, spans: Sequence[tuple[Sequence[int], Sequence[int]]], purpose: str = "scoring"
    ) -> list[list[float]]:
        return self._per_token(spans, "logprobs", purpose)

    def entropies(self, spans: Sequence[tuple[Sequence[int], Sequence[int]]]) -> list[list[float]]:
        return self._per_token(spans, "entropy", "scoring")

    def listed(self, turns: Sequence[Turn]) -> Tensor:
        return self._scores(turns, "listed", "scoring")

    def embed(self, problems: Sequence[Problem]) -> Tensor:
        # The state before a token is read, so any one token will do.
        spans = [Continuation(prompt, (0,)) for prompt in self._loop.policy.codec.prompts(problems)]
        return self._scores(spans, "hidden", "embeddings")

    def choose(self, prompts: Sequence[str], replies: Sequence[str]) -> list[list[float]]:
        if self._name not in self._engine.choosers:
            raise LookupError(f"the model '{self._name}' must be declared with the head 'choice'")
        spans = self._engine.choosers[self._name].spans(prompts, replies, self._name)
        flat = iter(self._scores(spans, "logprobs", "").tolist())
        chances = (exp(sum(islice(flat, len(span.tokens)))) for span in spans)
        return [list(islice(chances, len(replies))) for _ in prompts]

    def score(self, attempts: Sequence[Attempt]) -> list[float]:
        if self._name in self._engine.classifiers:
            scores, flops = self._engine.classifiers[self._name].score(attempts)
            self._charge(flops)
            return scores
        scorer = self._scorer(scalar=True)
        return scorer.score(self._read(attempts, passes=1))["critic"].tolist() if attempts else []

    def values(self, spans: Sequence[tuple[Sequence[int], Sequence[int]]]) -> list[list[float]]:
        return self._per_token(spans, "critic", "scoring")

    def fit(self, attempts: Sequence[Attempt], targets: Sequence[float]) -> None:
        learner = self._learner()
        pairs = [pair for pair in zip(attempts, targets, strict=True) if not self._loop.guard.refuses(pair[0].problem)]
        if pairs:
            spans = self._read([attempt for attempt, _ in pairs], TRAINING_PASSES)
            wanted = torch.tensor([target for _, target in pairs])
            self._loop.updater.follow_schedule()
            learner.update(spans, (), lambda scores: (scores["critic"] - wanted).square().mean())

    def update(self, groups: Sequence[Group], loss: Callable[[Batch], Tensor], purpose: str = MAIN) -> None:
        charged_as = self._purpose("training" if purpose == MAIN else purpose)
        self._loop.updater.extra_update(self._learner(), self._loop.guard.trainable(groups), loss, purpose, charged_as)

    def copy_from(self, name: str, share: float = 1.0) -> None:
        self._require_copies(self._name, name)
        if share != 1:
            self._learner()
        self._engine.copy_weights(name, self._name, share)

    def weights(self) -> dict[str, Tensor]:
        self._require_copies(self._name)
        return self._engine.weights(self._name)

    def load_weights(self, weights: Mapping[str, Tensor]) -> None:
        self._require_copies(self._name)
        if spoilt := [name for name, weight in weights.items() if not weight.isfinite().all()]:
            raise FloatingPointError(f"a plugin made the weight '{spoilt[0]}' non-finite")
        self._charge(0)  # Under a time budget, they may have been made too late.
        self._engine.load_weights(weights, self._name)
        self._engine.scorers[self._name].network.updates += 1
        if self._loop.ledger.is_committed:  # The weights have changed, so what made them stays spent.
            self._loop.ledger.meter.commit()

    def embeddings(self, tokens: Tensor) -> Tensor:
        return self._scorer(scalar=False).network.embeddings(tokens)

    def set_lr_multiple(self, multiple: float) -> None:
        self._learner().lr_multiple = multiple

    def reset_optimizer(self) -> None:
        self._learner().reset_optimizer()

    @cached_property
    def _as_policy(self) -> Policy:
        """Other models sample with torch, as a process can hold only one vLLM engine."""
        policy = self._loop.policy
        if self._name == POLICY:
            return policy
        network = self._scorer(scalar=False).network
        sampler = TorchSampler(network, policy.codec, self._sampling_tokens)
        return Policy(network, policy.codec, policy.grader, sampler, self._name, policy.simulator)

    def _per_token(
        self, spans: Sequence[tuple[Sequence[int], Sequence[int]]], read: str, purpose: str
    ) -> list[list[float]]:
        if not all(len(context) for context, _ in spans):
            raise ValueError("tokens can be scored only after a context of at least one token")
        room = self._loop.policy.codec.room_after
        fitted = [Continuation(tuple(ids), tuple(tokens[: max(room(ids, len(tokens)), 0)])) for ids, tokens in spans]
        flat = iter(self._scores([span for span in fitted if span.tokens], read, purpose).tolist())
        return [[next(flat) for _ in span.tokens] for span in fitted]

    def _scores(self, spans: Sequence[Span], read: str, purpose: str) -> Tensor:
        scorer = self._scorer(scalar=read == "critic")
        self._charge(scorer.flops.forward(spans), purpose)
        return scorer.score(spans, {read})[read] if spans else torch.zeros(0)

    def _require_copies(self, *names: str) -> None:
        if others := [name for name in names if name not in self._engine.copies]:
            raise LookupError(f"weights move only between copies of the policy, and '{others[0]}' is none")

    def _scorer(self, scalar: bool) -> Scorer:
        scorer = self._engine.scorers.get(self._name)
        if scorer is None or scorer.is_scalar != scalar:
            raise LookupError(f"the model '{self._name}' has {'no' if scalar else 'a'} scalar head")
        return scorer

    def _learner(self) -> Learner:
        if self._name not in self._engine.learners:
            raise LookupError(f"the model '{self._name}' is frozen: declare it with an lr_multiple")
        return self._engine.learners[self._name]

    def _read(self, attempts: Sequence[Attempt], passes: int) -> list[Continuation]:
        codec, flops = self._loop.policy.codec, self._scorer(scalar=True).flops
        prompts = codec.prompts([attempt.problem for attempt in attempts])
        texts = codec.encode([attempt.text for attempt in attempts])
        # The head gives the value before each token, so any one token will do.
        spans = [Continuation(prompt + text, (0,)) for prompt, text in zip(prompts, texts, strict=True)]
        self._charge(passes * sum(flops.forward([span]) for span in spans))
        return spans

    def _charge(self, flops: int, purpose: str = "") -> None:
        self._loop.ledger.meter.charge(self._purpose(purpose), flops)

    def _purpose(self, of_the_policy: str) -> str:
        return of_the_policy if self._name == POLICY else self._name.replace("_", " ")
