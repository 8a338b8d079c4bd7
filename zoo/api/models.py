"""Named models: a plugin declares one in `Method.models`, and uses it through `Harness.model`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Protocol

from zoo.api.nouns import Attempt, Group, Problem, Request, Turn

if TYPE_CHECKING:
    from torch import Tensor

    from zoo.api.batch import Batch


@dataclass(frozen=True)
class Model:
    """A model beside the policy. The reads `reference`, `critic`, `teacher` and `judge` each declare one."""

    source: str | None = None
    """A Hugging Face id or a folder, which stays frozen. None is a copy of the starting policy."""
    head: Literal["tokens", "scalar", "choice"] = "tokens"
    """A language model with the policy's tokenizer, one that scores a text, or any language model to `choose`.

    A `source` with a scalar head is a sequence classifier. A copy's scalar head starts at 0.
    """
    lr_multiple: float | None = None
    """Its learning rate over the algorithm's, or over the suite's if another kind declares it. None freezes it."""

    def __post_init__(self) -> None:
        if self.source is not None and self.lr_multiple is not None:
            raise ValueError(f"only a copy of the policy can be trained, and not '{self.source}'")
        if self.source is None and self.head == "choice":
            raise ValueError("a model that chooses needs a source")


class ModelHandle(Protocol):
    """Every pass is charged: the policy's under its `purpose`, and another model's under that model's name."""

    @property
    def vocabulary_size(self) -> int:
        """The number of logits at a position."""

    def rollout(self, requests: Sequence[Request]) -> list[Group]:
        """As `Harness.rollout`. Another model's rollouts have the origin `model`."""

    def logprobs(
        self, spans: Sequence[tuple[Sequence[int], Sequence[int]]], purpose: str = "scoring"
    ) -> list[list[float]]:
        """As `Harness.logprobs`."""

    def entropies(self, spans: Sequence[tuple[Sequence[int], Sequence[int]]]) -> list[list[float]]:
        """As `logprobs`, but the entropy at each position."""

    def listed(self, turns: Sequence[Turn]) -> Tensor:
        """[the tokens of all turns, ids]: the log-probs of each position's `Turn.listed`."""

    def embed(self, problems: Sequence[Problem]) -> Tensor:
        """[problems, width]: the last hidden state of each prompt."""

    def choose(self, prompts: Sequence[str], replies: Sequence[str]) -> list[list[float]]:
        """With the head `choice`: for each user message, the probability that its reply begins with each of these.

        A control token in a message is plain text. What messages share at their start is charged once.
        """

    def score(self, attempts: Sequence[Attempt]) -> list[float]:
        """A scalar head's value of each prompt and text. With an empty text, it is the prompt's value."""

    def values(self, spans: Sequence[tuple[Sequence[int], Sequence[int]]]) -> list[list[float]]:
        """As `logprobs`, but a scalar head's value of the state before each token."""

    def fit(self, attempts: Sequence[Attempt], targets: Sequence[float]) -> None:
        """One optimiser step on the squared error of `score`. Call it in `observe`."""

    def update(self, groups: Sequence[Group], loss: Callable[[Batch], Tensor], purpose: str = "main") -> None:
        """One optimiser step on the loss. Each purpose has its own optimiser state. Call it in `observe`.

        The batch holds current log-probs and entropy, or a scalar head's values, and no old scores or advantages.
        """

    def copy_from(self, name: str, share: float = 1.0) -> None:
        """Move the weights this share of the way to those of the named copy of the policy, or of `policy` itself.

        A share other than 1 needs a trainable model, as a frozen one may hold rounded weights. With LoRA it mixes
        the adapters' factors.
        """

    def weights(self) -> dict[str, Tensor]:
        """A copy on the CPU, by the names that transformers gives them. Needs the read `weights`."""

    def load_weights(self, weights: Mapping[str, Tensor]) -> None:
        """Replace those of these names. The optimiser keeps its moments. Call it in `observe`."""

    def embeddings(self, tokens: Tensor) -> Tensor:
        """The input embedding of each token, in a new last dimension."""

    def set_lr_multiple(self, multiple: float) -> None:
        """Scale its learning rate from now on. No checkpoint holds this, so set it for each batch."""

    def reset_optimizer(self) -> None:
        """Forget the main optimiser's moments."""
