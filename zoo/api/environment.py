"""Multi-turn episodes: the policy replies, an environment answers, and so on until one of them is done.

Each seat has a context of its own, and most episodes have one seat. Until a `Step.prompt` replaces it, a context only
grows at the end. For a model with no chat template they are

    [BOS] prompt reply₁ observation₁ reply₂ observation₂ … replyₙ

- BOS is there if the tokenizer adds one, and the prompt is what `reset` returns, in the suite's template.
- A reply is the sampled ids. It ends with the stop token, which stays in the context, or else with the token that
  completed one of `stop_strings`, and then no stop token follows.
- An observation is its text, encoded on its own. No separator, role or stop token is added before or after it.
  Control tokens (the tokenizer's special and added tokens) cannot be written this way, so a word-level model needs
  markers such as `<result>` as ordinary words of its vocabulary.
- The last step's observation is never read.

With a chat template, the text that the template puts between a reply and the next message, and before the next reply,
goes round the observation. Earlier turns are never rendered again.
"""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

from zoo.api.nouns import Message, Problem, Step, Verdict
from zoo.api.responses import answer_part

if TYPE_CHECKING:
    from numpy.random import Generator


@dataclass(frozen=True)
class Host:
    """What the harness gives an episode."""

    rng: Generator
    """The episode's generator: use no other randomness. Each member of a group and each fork gets a new one.

    During `reset` it is seeded from the problem's id alone, so all episodes of a problem start alike.
    """
    verify: Callable[[str], Verdict]
    """The suite's verifier, on a text, for this episode's problem."""
    max_turns: int
    """The turn cap in force: the environment's own, or a lower one that the request set."""
    takes_tools: bool = False
    """Whether the model's chat template shows `Environment.tools`. If not, describe them in the prompt."""
    written_call: str | None = None
    """The reply in which the chat template makes `SAMPLE_CALL`, if it writes calls. Check that you can read it."""
    answer_part: Callable[[str], str] = answer_part
    """The latest reply without its reasoning. It knows whether the prompt had opened a reasoning block."""
    context_length: Callable[[], int] = int
    """The tokens in the context of the seat that has just replied, with that reply."""

    SAMPLE_CALL: ClassVar[tuple[str, Mapping[str, str]]] = ("a_probing_tool", {"city": "Le Mans", "unit": "mile"})
    """A tool's name and arguments."""

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


class Environment(ABC):
    """One episode of one problem. Making one must be cheap: what is costly, such as an index, belongs to the task.

    The harness sets `host`, calls `reset`, then `state_key` before and `step` after each reply, then `outcome`.
    """

    host: Host
    max_turns: int = 8
    """The turn cap, over all seats. It is read before `reset`."""
    seats: int = 1
    """How many seats the policy takes. Outside self-play they are a team, with one verdict and one rollout."""
    stop_strings: Sequence[str] = ()
    """A reply ends with the token that completes one of these. That token is kept, so text may follow the string."""
    tools: Sequence[Mapping[str, Any]] = ()
    """JSON schemas for the chat template's `tools`, read after `reset`. Leave it empty unless `host.takes_tools`."""
    blocking: bool = False
    """Set it if `step` waits for something, such as a process. It then runs in a thread, beside other episodes."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    def reset(self) -> str | Sequence[Message]:
        """Start the episode and return its prompt. Build on `problem.prompt`, to which a method may add a hint."""
        return self.problem.prompt

    @abstractmethod
    def step(self, reply: str) -> Step:
        """Act on the policy's reply. A tool's failure is an observation; an exception fails the run.

        A reply that the reply cap or the context cap cut short is passed too, and the episode then ends.
        """

    def state_key(self) -> str | None:
        """Equal for equal states of one problem. None stands for the last observation, or "" before the first."""
        return None

    def outcome(self, reply: str) -> Verdict | str:
        """The episode's verdict, or a text for the suite's verifier. It gets the last reply, whatever the ending."""
        return reply

    def clone(self) -> Self:
        """An independent copy, for a fork. Override it if the episode holds something large or shared."""
        return copy.deepcopy(self, {id(self.problem): self.problem})


Wrapper = Callable[[Problem, Environment | None], Environment]
"""Makes a training episode from a problem and the task's own environment, which is None on a single-turn task.

One that keeps the inner environment hands its `host` on before each call. The built-in plugins have an example
in `environments/retry.py`.
"""
