"""What a plugin may ask of the harness. A plugin never holds a model, so all work passes the budget meter."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from zoo.api.models import ModelHandle
from zoo.api.nouns import Group, Problem, Request, Rollout

if TYPE_CHECKING:
    from numpy.random import Generator


@dataclass(frozen=True)
class Settings:
    """The suite's training settings, after any multiples that the algorithm declares."""

    prompts: int
    group_size: int
    updates: int
    max_tokens: int
    temperature: float
    lr: float
    max_turns: int = 1
    """The turn cap of the task's environments (the highest, if they differ), and 1 on a single-turn task."""
    verifier: str = ""
    """Its name."""
    gap: bool = False
    """Whether the sampler's log-probs can differ from the old policy's, and the harness leaves that uncorrected."""
    task: str = ""
    """Its name, if it has environments or makes problems."""
    seats: int = 1
    """How many the policy takes in the task's environments."""


class Harness(Protocol):
    """When a request overruns the budget, the harness ends the run from inside the call.

    Training groups come down one chain, so that any algorithm, curriculum and reward combine:
    `Algorithm.collect` → `draw` → `Curriculum.gather` → `explore` → `Algorithm.roll_out` → `rollout`.
    A `purpose` names a charge in the budget breakdown.

    No validation or test problem is sampled or trained on, however a plugin came by it. `draw` and `propose` leave it
    out. `explore`, `rollout` and `demonstration` put rollouts of the origin `withheld` in its place, which cost nothing
    and reach no batch.
    """

    @property
    def settings(self) -> Settings: ...

    @property
    def problems(self) -> Sequence[Problem]:
        """The training problems."""

    @property
    def validation_prompts(self) -> Sequence[Problem]:
        """The validation problems, with their prompts alone. Needs the read of this name."""

    @property
    def progress(self) -> float:
        """The share of the budget that finished batches have spent. Schedules read this, not a step count."""

    @property
    def used(self) -> float:
        """`progress` plus what this batch has spent so far, for holding probes to a share of the budget.

        Under a budget of steps, each batch's worth of responses sampled for this batch counts as a step.
        """

    def draw(self, count: int) -> list[Group]:
        """Rewarded groups on problems of the curriculum's choosing. Its filter may leave fewer than `count`."""

    def propose(self, count: int) -> list[Request]:
        """The curriculum's next problems, with nothing sampled. Held-out ones are left out, so there may be fewer."""

    def explore(self, requests: Sequence[Request]) -> list[Group]:
        """Rewarded groups, sampled in the algorithm's way. A paused one waits for `reward`."""

    def rollout(self, requests: Sequence[Request], purpose: str = "rollouts") -> list[Group]:
        """Sample and verify one group per request, just as it asks. No reward is applied, so this is also a probe."""

    def reward(self, groups: Sequence[Group]) -> None:
        """Apply the run's rewards to groups that did not come through `explore`, or were still paused then."""

    def validate(self, problems: int, samples: int) -> float:
        """The share of correct samples on the first `problems` validation problems. Needs the read `validation`."""

    def generate(self, level: int, domain: str | None, rng: Generator) -> Problem:
        """A fresh problem, at no level above the training problems'. Needs the read `generator`."""

    def compose(self, problems: Sequence[Problem]) -> Problem | None:
        """The task's way to chain problems into one, or None if it has none for these."""

    def hinted(self, problem: Problem, hint: str) -> Problem:
        """The problem with a hint in its prompt, in the suite's wording."""

    def worded(self, name: str, wording: str, /, **texts: str) -> str:
        """The wording with the texts in its `{slots}`. An entry `name` in the suite's `wordings` replaces it."""

    def role(self, name: str, wording: str, /, **texts: str) -> Problem:
        """A `worded` prompt for other work than solving, with no template round it. Needs the read `roles`."""

    def posed(self, rollout: Rollout, text: str) -> Problem | None:
        """The problem that this text from the rollout poses, or None if it is invalid. It has no label.

        Responses to it have an extracted answer, and are never correct. A held-out problem gives None too, and makes
        the rollout `withheld`. The harness logs the share of valid posings.
        """

    def labelled(self, problem: Problem, answer: str | None = None) -> Problem:
        """A posed problem with this label, whose true accuracy the harness logs.

        With None it gets its true answer, which needs the read `executor`.
        """

    def context(self, problem: Problem) -> tuple[int, ...]:
        """The ids of its prompt. A turn is scored and trained under its own `context`, whatever it was sampled from."""

    def demonstration(self, problem: Problem, text: str | None = None) -> Rollout:
        """The text, or else the worked solution, as a correct response with log-probs of 0.

        The solution needs the read `solutions`. A multi-turn task has no demonstrations.
        """

    def logprobs(self, spans: Sequence[tuple[Sequence[int], Sequence[int]]], purpose: str) -> list[list[float]]:
        """For each (context, tokens), the policy's log-prob of each token, at the run's temperature.

        `Turn.context` is the context before any turn. It is charged as one forward pass, in which context that several
        spans share is read once. Tokens for which the model's context has no room are left out.
        """

    def encode(self, text: str) -> tuple[int, ...]: ...

    def decode(self, ids: Sequence[int]) -> str: ...

    def plain_text(self, rollout: Rollout) -> str:
        """Its text without special tokens, as other trainers decode it."""

    def answer_keys(self, answers: Sequence[str]) -> dict[str, str | None]:
        """The verifier's key of each extracted answer. Those without one have to be compared by `same_answers`."""

    def same_answers(self, pairs: Sequence[tuple[str, str]]) -> list[bool]:
        """Whether the verifier holds each pair of extracted answers equivalent."""

    def model(self, name: str = "policy") -> ModelHandle:
        """The policy, or a model that a plugin's `models` or the algorithm's `reads` declares."""

    def charge(self, flops: int, purpose: str) -> None:
        """Pay for arithmetic of the plugin's own, such as a fit to past weights."""

    def outside(self, tokens: int) -> None:
        """Report the tokens of a model that the harness cannot charge for. The row is marked as not equal compute."""

    def finish(self) -> None:
        """End the run after this batch. The policy is evaluated as it is, and the rest of the budget is unspent."""

    def log(self, name: str, value: float) -> None:
        """Store a statistic of this batch. Several values under one name are averaged."""
