"""Episodes made by hand, for working examples."""

from support import PROBLEM, batch_of, plugin, ragged
from zoo.api import Group, Rollout, Step, Turn, Verdict
from zoo.harness.training.updates import with_advantages

VALID, INVALID = Step(), Step(valid=False)


def episode(reward, steps, states=None, problem=PROBLEM, text=""):
    """Each turn has one token."""
    turns = [
        Turn((1,), (0,), (-1.0,), (0.5,), "stop", step=step, state=state, text=text)
        for step, state in zip(steps, states or [""] * len(steps), strict=True)
    ]
    return Rollout(problem, turns, "", Verdict(reward > 0), {"outcome": float(reward)}, ending="done", max_turns=8)


def walk(reward, states):
    return episode(reward, [VALID] * len(states), states)


def episodes(*groups):
    return batch_of(*(Group(PROBLEM, list(group), 4) for group in groups))


def credit(text, batch):
    return ragged(with_advantages(plugin(text), batch).advantages, batch)
