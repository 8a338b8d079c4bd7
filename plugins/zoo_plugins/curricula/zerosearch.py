"""ZeroSearch: answer the policy's searches in training with a simulator, and with more noise as it goes on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from zoo.api import About, Ask, Environment, Feedback, Problem, Read, Request, Step, option
from zoo_plugins.curricula.uniform import Uniform
from zoo_plugins.environments.around import Around

_WORDING = (
    "You are a search engine. Write five {quality} passages, of about 30 words each, for the query below. The user is "
    "trying to answer the question '{question}', whose answer is '{answer}'.\n\nQuery: {query}"
)
_KEPT_RESULTS = 256


class ZeroSearch(Uniform):
    name = "zerosearch"
    about = About(
        "Makes a rising share of the searches in training return noise. Evaluation searches for real.",
        family="schedules",
        rule="P(noisy result) = p₀ + (4^u − 1)/3·(p₁ − p₀), u = the share of the budget spent",
        paper="arXiv 2505.04588",
        evidence="authors' code",
        departures=(
            "By default the task's own search answers, and a noisy call gets what another problem's call found. With "
            "simulate=true the suite's simulator writes both kinds of result, as in the paper, and is charged.",
            "Every tool call that runs counts as a search. The authors' reward is answer-f1.",
        ),
        logs={"noise": "The chance of a noisy result."},
    )
    mechanisms = ("noise",)

    start: float = option(0.0, "p₀: the chance of noise at first.", ge=0, le=1)
    end: float = option(0.5, "p₁: and at the end.", ge=0, le=1)
    simulate: bool = option(False, "Have the simulator, which is shown the gold answer, write the results.")
    max_tokens: int = option(256, "Of a simulated result.", ge=1)

    def reads(self) -> set[Read]:
        return {"environment", "simulator", "correctness"} if self.simulate else {"environment"}

    def noise(self) -> float:
        return self.start + (4**self.harness.progress - 1) / 3 * (self.end - self.start)

    def propose(self, count: int) -> list[Request]:
        self.harness.log("noise", self.noise())
        engine = _Engine(self, self.noise(), tuple(self.state.get("results", ())))
        return [replace(request, wrapper=engine) for request in super().propose(count)]

    def observe(self, feedback: Feedback) -> None:
        results = self.state.get("results", [])
        known = {result for _, result in results}  # A result that was lent as noise keeps its first owner.
        episodes = (episode for group in feedback.groups for episode in group.rollouts[:1])
        found = [(own.problem.id, step.observation) for own in episodes for step in own.steps if _searched(step)]
        self.state["results"] = [*results, *(own for own in found if own[1] not in known)][-_KEPT_RESULTS:]


@dataclass(frozen=True)
class _Engine:
    """A `Request.wrapper`."""

    curriculum: ZeroSearch
    noise: float
    results: Sequence[tuple[str, str | tuple[str, ...]]]
    """Of earlier searches, each with its problem's id."""

    def __call__(self, problem: Problem, inner: Environment | None) -> Environment:
        if inner is None:
            raise ValueError(f"problem {problem.id} has no environment")
        return _Searching(inner, self)


class _Searching(Around):
    def __init__(self, inner: Environment, engine: _Engine) -> None:
        super().__init__(inner)
        self._engine = engine

    def step(self, reply: str) -> Step:
        if not _searched(step := super().step(reply)):
            return step
        engine, rng = self._engine, self.host.rng
        noisy = rng.random() < engine.noise
        unseen = replace(step, rewards={name: paid for name, paid in step.rewards.items() if name != "gold_in_result"})
        if engine.curriculum.simulate:
            return replace(unseen, ask=self._simulated(unseen, "noisy" if noisy else "useful"))
        others = [result for owner, result in engine.results if owner != self.problem.id] if noisy else []
        return replace(unseen, observation=others[rng.integers(len(others))]) if others else step

    def _simulated(self, step: Step, quality: str) -> Ask:
        curriculum, problem = self._engine.curriculum, self.problem
        texts = {"quality": quality, "question": problem.question, "answer": problem.answer, "query": step.action or ""}
        # A result in tags opens with the tag that its step closes.
        opening = step.closing.replace("</", "<")
        return Ask(
            curriculum.harness.worded("search", _WORDING, **texts),
            curriculum.max_tokens,
            then=lambda passages: replace(step, observation=f"{opening} {passages}"),
        )


def _searched(step: Step) -> bool:
    return step.tool_calls > step.failed_calls
