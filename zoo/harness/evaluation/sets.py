"""Evaluate on all of a setup's sets, each with its own verifier and decoding, and take their mean."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from statistics import fmean

from zoo.harness.evaluation.evaluator import Evaluation, Evaluator
from zoo.harness.rollouts.grading import Grader, workers_for
from zoo.harness.rollouts.policy import Policy
from zoo.harness.setup.setup import Setup


@dataclass(frozen=True)
class Evaluators:
    by_set: Mapping[str, Evaluator]

    def evaluate(self, temperature: float | None = None) -> Evaluation:
        parts = {name: evaluator.evaluate(temperature) for name, evaluator in self.by_set.items()}
        first, *others = parts.values()
        if not others:
            return first
        shared = [key for key in first.metrics if all(key in other.metrics for other in others) and not _is_a_part(key)]
        means = {key: _mean([part.metrics[key] for part in parts.values()]) for key in shared}
        return Evaluation(
            means | {f"{name}/{key}": value for name, part in parts.items() for key, value in part.metrics.items()},
            [{"set": name, **problem} for name, part in parts.items() for problem in part.problems],
            dict(sum((Counter(part.statuses) for part in parts.values()), Counter())),
            all(part.exact for part in parts.values()),
            [group for part in parts.values() for group in part.sampled],
        )


@contextmanager
def open_evaluators(setup: Setup, policy: Policy, seed: int, workers: int) -> Iterator[Evaluators]:
    with ExitStack() as graders:
        by_set = {}
        for name, own in setup.evaluated.items():
            judged = policy
            if (own.verifier_spec, own.template) != (setup.verifier_spec, setup.template):
                grader = graders.enter_context(Grader(own.verifier(), workers_for(workers)))
                judged = Policy(policy.network, own.codec(), grader, policy.sampler, simulator=policy.simulator)
            by_set[name] = Evaluator(judged, own.suite, own.evaluation_problems, seed, own.evaluation_task)
        yield Evaluators(by_set)


def _is_a_part(metric: str) -> bool:
    """One set's levels and domains are not another's."""
    return metric.startswith(("level ", "domain "))


def _mean(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
