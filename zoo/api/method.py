"""What algorithms, curricula and rewards have in common: they take part in training."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from pydantic import PrivateAttr

from zoo.api.harness import Harness, Settings
from zoo.api.models import Model
from zoo.api.plugin import Plugin

if TYPE_CHECKING:
    from numpy.random import Generator

Read = Literal[
    "correctness",
    "difficulty",
    "entropy",
    "mean_logprob",
    "squared_probs",
    "divergence",
    "listed",
    "hidden",
    "penultimate_hidden",
    "reference",
    "critic",
    "teacher",
    "sampler_logits",
    "solutions",
    "domains",
    "validation",
    "generator",
    "environment",
    "self_play",
    "simulator",
    "pauses",
    "weights",
    "roles",
    "executor",
    "unlabelled",
    "judge",
    "rubrics",
    "validation_prompts",
]
"""What a method can declare in `reads`.

| Read | Gives |
|---|---|
| `correctness` | Whether rollouts are right, wherever it is read. A label-free reward rules it out. |
| `difficulty` | The task's levels, or correctness where it has none |
| `entropy`, `mean_logprob`, `squared_probs`, `divergence`, `listed`, `hidden`, `penultimate_hidden` | Those `Scores` |
| `reference` | `Batch.reference`, from a frozen copy of the starting policy |
| `critic` | `Scores.values`, from a copy with a scalar head that `Algorithm.critic_loss` trains |
| `teacher` | `Batch.teacher`, from the suite's teacher |
| `sampler_logits` | A turn's `entropies`, `mean_logprobs` and `top_` fields, a `Support`, or a temperature per token |
| `solutions` | `Problem.solution`. Problems carry their worked solutions only if some plugin reads them. |
| `domains` | Problems of two or more domains |
| `validation` | `Harness.validate` |
| `generator` | `Harness.generate` |
| `environment` | A multi-turn task. A plugin that brings its own, as `Request.wrapper`, does not read this. |
| `self_play` | `Request.self_play`. It needs a game for several players. |
| `simulator` | The suite's simulator, for `Step.ask` in an environment of the plugin's making |
| `pauses` | `Request.pause_after`. It needs a single-turn task, and a curriculum that does not filter groups. |
| `weights` | `ModelHandle.weights`, `load_weights` and `Request.offsets`. It rules out LoRA. |
| `roles` | `Harness.role`, `posed` and `labelled`. They need a single-turn task. |
| `executor` | The true answers of posed problems, from `Task.parse` |
| `unlabelled` | With `roles`: posed problems are trained on with no label, so no plugin may read correctness |
| `judge` | The suite's judge, as the model `judge` |
| `rubrics` | The criteria in `Problem.data["rubric"]` |
| `validation_prompts` | `Harness.validation_prompts` |
"""


class Method(Plugin):
    mechanisms: ClassVar[tuple[str, ...]] = ()
    """Logged statistics that show the method at work. One that stays zero for a whole run is flagged."""

    _harness: Any = PrivateAttr(None)
    _rng: Any = PrivateAttr(None)
    _state: dict[str, Any] = PrivateAttr(default_factory=dict)

    @property
    def harness(self) -> Harness:
        return self._harness

    @property
    def rng(self) -> Generator:
        """The plugin's own stream, seeded from the run's seed. Use no other randomness."""
        return self._rng

    @property
    def state(self) -> dict[str, Any]:
        """All that the plugin remembers between batches: plain values, tensors and the nouns of this API."""
        return self._state

    def attach(self, harness: Harness, rng: Generator) -> None:
        """Called by the harness before any hook but `reads` and `check`."""
        self._harness, self._rng = harness, rng

    def reads(self) -> set[Read]:
        """What the method needs. Only this is computed and charged, and a run that lacks it is refused.

        Once it is attached, an algorithm may leave out what the batch in hand does not need.
        """
        return set()

    def check(self, settings: Settings) -> None:
        """Raise `ValueError` if the method cannot work under these settings. It is called before any training."""

    def models(self) -> Mapping[str, Model]:
        """The further models that it will ask `Harness.model` for, by name. Their contents identify the run."""
        return {}

    def weight_copies(self) -> int:
        """The most copies of the policy's weights that it keeps in `state`, for estimates of memory and disk."""
        return 0
