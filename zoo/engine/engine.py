"""The models of one run: the policy, and the others that its plugins name."""

import copy
from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from zoo.engine.distributed import ranks
from zoo.engine.models.network import Network, whole
from zoo.engine.models.reward_model import RewardModel
from zoo.engine.text.choices import Chooser
from zoo.engine.training.learner import Learner
from zoo.engine.training.scoring import Scorer

POLICY = "policy"
_UPDATES = "(updates)"


@dataclass(frozen=True)
class ModelPlan:
    folder: Path | None = None
    """None is a copy of the policy."""
    scalar: bool = False
    lr: float | None = None
    """None freezes it."""
    chooses: bool = False
    """Whether it is asked in text, through its own tokenizer and at temperature 1."""


@dataclass(frozen=True)
class EngineSettings:
    temperature: float
    micro_batch_tokens: int
    weight_decay: float
    max_grad_norm: float
    lr: float
    models: Mapping[str, ModelPlan] = field(default_factory=dict)
    """Those beside the policy."""
    betas: tuple[float, float] = (0.9, 0.999)
    epsilon: float = 1e-8
    bits: int = 0
    """To which the policy's weights are rounded in every pass."""


class Engine:
    @ranks.on_every_rank
    def __init__(self, network: Network, settings: EngineSettings) -> None:
        self.device, self.temperature, self._settings = network.device, settings.temperature, settings
        self.scorers: dict[str, Scorer] = {}
        self.learners: dict[str, Learner] = {}
        self.classifiers: dict[str, RewardModel] = {}
        self.choosers = {
            name: Chooser(plan.folder) for name, plan in settings.models.items() if plan.folder and plan.chooses
        }
        self.copies = [POLICY, *(name for name, plan in settings.models.items() if plan.folder is None)]
        """The models whose weights can change, and so are stored."""
        self._add(POLICY, network, ModelPlan(lr=settings.lr))
        for name, plan in settings.models.items():
            if plan.folder is None:
                self._add(name, network.copy(frozen=plan.lr is None), plan)
            elif not plan.scalar:
                self._add(name, network.sibling(plan.folder), plan)
            elif ranks.leads():
                self.classifiers[name] = RewardModel(plan.folder, self.device)
        self.policy = self.learners[POLICY]
        self.flops = self.policy.scorer.flops

    def _add(self, name: str, network: Network, plan: ModelPlan) -> None:
        settings, head = self._settings, network.value_head() if plan.scalar else None
        temperature = 1.0 if plan.chooses else settings.temperature
        self.scorers[name] = Scorer(network, temperature, settings.micro_batch_tokens, head)
        if plan.lr is not None:
            self.learners[name] = Learner(
                self.scorers[name],
                plan.lr,
                settings.weight_decay,
                settings.max_grad_norm,
                settings.betas,
                settings.epsilon,
                settings.bits if name == POLICY else 0,
            )

    @ranks.on_every_rank
    @torch.no_grad()
    def copy_weights(self, source: str, target: str, share: float = 1.0) -> None:
        giver, taker = self.scorers[source], self.scorers[target]
        with self._unrounded(target):
            # The bodies, and then the scalar heads if both have one.
            for given, taken in zip(giver.module, taker.module, strict=False):
                if share == 1:
                    taken.load_state_dict(given.state_dict())
                    continue
                for weight, wanted in zip(taken.parameters(), given.parameters(), strict=True):
                    if weight.requires_grad:
                        weight.lerp_(wanted.to(weight.dtype), share)
        taker.network.version += 1
        taker.network.updates += 1

    @ranks.on_every_rank
    def weights(self, name: str = POLICY) -> dict[str, Any]:
        """Of a copy of the policy, those that the policy trains, in float32 on the leader's CPU."""
        trained = [key for key, weight in self.policy.scorer.network.model.named_parameters() if weight.requires_grad]
        own = dict(self.scorers[name].network.model.named_parameters())
        with self._unrounded(name):
            return {key: _copy_to_cpu(key, own[key].detach().float()) for key in trained}

    @torch.no_grad()
    def load_weights(self, weights: Mapping[str, Tensor], name: str = POLICY) -> None:
        """It does not count as an update."""
        network, shapes = self.scorers[name].network, {key: weight.to("meta") for key, weight in weights.items()}
        own = dict(network.model.named_parameters())
        if unfit := [key for key, weight in weights.items() if key not in own or own[key].shape != weight.shape]:
            raise ValueError(f"the model '{name}' has no weight '{unfit[0]}' of that shape")
        with ranks.repeated(self, "load_weights", shapes, name), self._unrounded(name):
            for key, weight in weights.items():
                own[key].copy_(_own_shard(weight))
            network.version += 1

    def _unrounded(self, name: str) -> AbstractContextManager[None]:
        return self.learners[name].unrounded() if name in self.learners else nullcontext()

    def synchronise(self) -> None:
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)

    @ranks.on_every_rank
    def state_dict(self) -> dict[str, Any]:
        """A copy on the CPU. It leaves out the base under adapters, which never changes."""
        weights = self.policy.scorer.module.named_parameters(remove_duplicate=False)
        base = {name for name, weight in weights if not weight.requires_grad}
        state = _mapped({name: part.state_dict() for name, part in self._parts().items()}, _copy_to_cpu, without=base)
        return state | {_UPDATES: {name: self.scorers[name].network.updates for name in self.copies}}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        module = self.policy.scorer.module
        buffers = {name for name, _ in module.named_buffers()}

        def where_sharded(change: Callable[[Tensor], Tensor]) -> dict[str, Any]:
            return _mapped(state, lambda key, tensor: change(tensor) if tensor.dim() and key not in buffers else tensor)

        # The followers are sent the shapes, and then only their own shards.
        with ranks.repeated(self, "load_state_dict", where_sharded(lambda tensor: tensor.to("meta"))):
            if ranks.world_size() > 1:
                state = where_sharded(_own_shard)
            for name, part in self._parts().items():
                part.load_state_dict(state[name], strict=all(w.requires_grad for w in module.parameters()))
                network = self.scorers[name].network
                network.version += 1
                # Format 1 may lack the counts, and then no stored turn has a provenance to compare them with.
                network.updates = state.get(_UPDATES, {}).get(name, 0)

    def _parts(self) -> dict[str, Any]:
        return {name: self.learners.get(name) or self.scorers[name].module for name in self.copies}


def _mapped(value: Any, change: Callable[[Any, Tensor], Any], key: Any = None, without: Collection[str] = ()) -> Any:
    if isinstance(value, dict):
        return {key: _mapped(item, change, key, without) for key, item in value.items() if key not in without}
    return change(key, value) if isinstance(value, Tensor) else copy.deepcopy(value)


def _own_shard(tensor: Tensor) -> Tensor:
    if ranks.world_size() == 1:
        return tensor
    from zoo.engine.distributed.sharding import scattered  # FSDP is slow to import.

    return scattered(tensor)


def _copy_to_cpu(_: Any, tensor: Tensor) -> Tensor | None:
    gathered = whole(tensor)
    return gathered.to("cpu", copy=True) if ranks.leads() else None
