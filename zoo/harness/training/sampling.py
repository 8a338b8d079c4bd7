"""Sampling for training, with the weights and the named models that each request calls for."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np

from zoo.api import Group, Request, Settings, Task
from zoo.engine.engine import POLICY, Engine
from zoo.harness.rollouts.policy import Policy
from zoo.harness.training.ledger import Ledger
from zoo.harness.training.posing import Posing
from zoo.harness.training.sampler_weights import SamplerWeights


@dataclass
class Sampling:
    settings: Settings
    task: Task | None
    rng: np.random.Generator
    engine: Engine
    weights: SamplerWeights
    ledger: Ledger
    posing: Posing

    def groups(self, policy: Policy, requests: Sequence[Request], purpose: str, lagged: bool = True) -> list[Group]:
        """Sampled, verified and charged. Unless it is `lagged`, the policy samples with the trainer's weights."""
        alike: dict[object, list[int]] = {}
        for place, request in enumerate(requests):
            alike.setdefault((id(request.offsets), request.support, request.top), []).append(place)
        found: dict[int, Group] = {}
        for places in alike.values():
            found |= zip(places, self._alike(policy, [requests[place] for place in places], lagged), strict=True)
        groups = [found[place] for place in range(len(requests))]
        self.ledger.charge_sampling(requests, groups, policy.flops, purpose)
        return groups

    def _alike(self, policy: Policy, requests: Sequence[Request], lagged: bool) -> list[Group]:
        settings, first = self.settings, requests[0]
        name = first.support.model if first.support else POLICY
        guide = None if name == POLICY else self.engine.scorers[name]
        is_trained = policy.network is self.engine.policy.scorer.network
        if first.offsets and not is_trained:
            raise ValueError("offsets are for the policy's own sampler")
        defaults = settings.group_size, settings.max_tokens, settings.temperature
        with self.weights.in_place(first.offsets) if lagged and is_trained else nullcontext():
            sampled = policy.sample(requests, self.rng, *defaults, self.task, guide=guide.network if guide else None)
        if guide:
            turns = ([turn for rollout in group.rollouts for turn in rollout.turns] for group in sampled.groups)
            self.ledger.meter.charge(name.replace("_", " "), sum(map(guide.flops.forward, turns)))
        if sampled.simulator_flops:
            self.ledger.meter.charge("simulator", sampled.simulator_flops)
        return self.posing.verify(policy, sampled)
