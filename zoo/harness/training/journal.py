"""What has happened since the last batch was written to a run's history."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import get_args

from zoo.api import Ending, Group, Rollout

ROLLOUTS = "rollouts"
"""The purpose of sampling that is meant to be trained on."""
RIGHT_REWARD = "reward when right"


def episode_statistics(rollouts: Sequence[Rollout]) -> dict[str, float]:
    """Means per episode. Plain completions give none."""
    if not (episodes := [rollout for rollout in rollouts if rollout.ending]):
        return {}
    steps = [step for episode in episodes for step in episode.steps]
    totals = {
        "turns": len(steps),
        "tool calls": sum(step.tool_calls for step in steps),
        "failed tool calls": sum(step.failed_calls for step in steps),
        "invalid actions": sum(not step.valid for step in steps),
        "cut observations": sum(turn.observation_cut for episode in episodes for turn in episode.turns),
        "solved in one turn": sum(episode.correct and len(episode.turns) == 1 for episode in episodes),
        **{f"ending {ending}": sum(episode.ending == ending for episode in episodes) for ending in get_args(Ending)},
    }
    if any(step.correct is not None for step in steps):
        changes = Counter((_first_attempt(episode), episode.correct) for episode in episodes)
        totals["first attempt"] = changes[True, True] + changes[True, False]
        totals["wrong to right"], totals["right to wrong"] = changes[False, True], changes[True, False]
    return {name: total / len(episodes) for name, total in totals.items()}


def _first_attempt(episode: Rollout) -> bool:
    return next((step.correct for step in episode.steps if step.correct is not None), False)


class Journal:
    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self.statistics: defaultdict[str, list[float]] = defaultdict(list)
        self.counts: Counter[str] = Counter()
        self.explored: list[Group] = []
        self.trained: list[Group] = []
        self.departures: list[tuple[list[Rollout], list[str]]] = []
        """Each group sampled for another purpose than training, with the settings that its request changed."""
        self.truths: dict[Rollout, bool | None] = {}
        """Whether each response to a posed problem is really right, if the task can tell."""
        self.rounds = 0

    def log(self, name: str, value: float) -> None:
        self.statistics[name].append(float(value))

    def means(self) -> dict[str, float]:
        return {name: fmean(values) for name, values in self.statistics.items() if values}

    def describe(self, groups: Sequence[Group]) -> None:
        """Statistics of the policy's own responses, before any filter drops a group."""
        self.explored += groups
        for group in groups:
            if not (rollouts := [rollout for rollout in group.rollouts if rollout.origin == "policy"]):
                continue
            rate = self._true_pass_rate(group)
            self.counts.update({"groups": 1, "groups all wrong": int(rate == 0), "groups all right": int(rate == 1)})
            if rate is not None:
                self.log("accuracy", rate)
            self.log("reward", fmean(rollout.reward for rollout in rollouts))
            self.log("length", fmean(len(rollout.prefix) + rollout.length for rollout in rollouts))
            self.log("truncated", fmean(rollout.truncated for rollout in rollouts))
            for name, value in episode_statistics(rollouts).items():
                self.log(name, value)
            self.log("zero_variance", len({rollout.reward for rollout in group.rollouts}) == 1)
            for term in rollouts[0].rewards if len(rollouts[0].rewards) > 1 else ():
                self.log(f"reward {term}", fmean(rollout.rewards[term] for rollout in rollouts))
            measured = (turn.entropies for rollout in rollouts for turn in rollout.turns if turn.entropies)
            self.statistics["entropy"] += [value for entropies in measured for value in entropies]

    def compare_with_the_truth(self, earlier: float | None) -> None:
        """A wrong response is accepted if it earns what right ones earn on average, unless that is nothing.

        `earlier` is that average in the last batch that had a right response.
        """
        rollouts = [rollout for group in self.explored for rollout in group.rollouts if rollout.origin == "policy"]
        right, wrong = (
            [rollout.reward for rollout in rollouts if self.truths.get(rollout, rollout.correct) is truth]
            for truth in (True, False)
        )
        if right:
            self.log(RIGHT_REWARD, fmean(right))
        if (level := fmean(right) if right else earlier) is not None:
            self.statistics["false_accepts"] += [reward != 0 and reward >= level - 1e-9 for reward in wrong]

    def _true_pass_rate(self, group: Group) -> float | None:
        truths = [self.truths[rollout] for rollout in group.rollouts if rollout in self.truths]
        if not truths:
            return group.pass_rate
        return None if None in truths else fmean(map(bool, truths))
