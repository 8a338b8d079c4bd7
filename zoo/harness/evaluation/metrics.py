"""The names of an evaluation's metrics, as far as they are known before it runs."""

from zoo.harness.evaluation.evaluator import by_kind, ks_for, lists_answers
from zoo.harness.rollouts.episodes import has_environments, start
from zoo.harness.rollouts.grading import Grader
from zoo.harness.setup.setup import Setup
from zoo.results.metrics import ATTEMPTS


def metric_names(setup: Setup) -> set[str]:
    by_set = {name: _of_one_set(own) for name, own in setup.evaluated.items()}
    shared = set.intersection(*by_set.values())
    return shared if len(by_set) == 1 else shared | {f"{name}/{key}" for name, own in by_set.items() for key in own}


def _of_one_set(setup: Setup) -> set[str]:
    suite, problems, episodic = setup.suite, setup.evaluation_problems, has_environments(setup.evaluation_task)
    exact = not episodic and lists_answers(suite, setup.codec(), setup.verifier(), problems)
    names = {f"pass@{k}" for k in ks_for(suite.samples, exact)} | {f"maj@{k}" for k in ks_for(suite.samples)[1:]}
    names |= {"greedy", "entropy", "diversity", "length", "truncated", *by_kind(problems, [0.0] * len(problems))}
    if episodic:
        names |= {"turns", "tool calls", "failed tool calls", "invalid actions", *ATTEMPTS * _has_attempts(setup)}
    return names


def _has_attempts(setup: Setup) -> bool:
    """Only a step can tell, so it takes one with an empty reply."""
    task, problem = setup.evaluation_task, setup.evaluation_problems[0]
    if task is None or (environment := task.environment(problem)) is None:
        return False
    with Grader(setup.verifier(), 1) as grader:
        start(environment, problem, setup.codec(), grader)
        step = environment.step("")
        environment.outcome("")
    return step.correct is not None
