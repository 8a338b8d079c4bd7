"""For the methods whose training rows are single turns, and not the episodes that they sampled."""

from collections.abc import Sequence
from dataclasses import replace

from zoo.api import Algorithm, Group, Harness, Read, Request, Rollout, Turn

_GROUPS = "groups of turns"


def only_turns(episode: Rollout, start: int, stop: int | None = None) -> Rollout:
    """A row of these turns alone, with the episode's verdict and rewards. The earlier ones are its context."""
    turns = episode.turns[start:stop]
    text, rewards = "\n".join(turn.text for turn in turns), dict(episode.rewards)
    return replace(
        episode, turns=turns, text=text, rewards=rewards, token_rewards=None, notes={}, parent=episode, inherited=0
    )


def replies_at(
    harness: Harness, states: Sequence[tuple[Rollout, Turn]], samples: int, purpose: str = "rollouts"
) -> list[Group]:
    """A group of fresh replies in the place of each turn. No environment sees them."""
    requests = [Request(episode.problem, group_size=samples, context=turn.context) for episode, turn in states]
    return harness.rollout(requests, purpose) if requests else []


class TurnTree(Algorithm):
    """Grows a tree of episodes a few turns at a time, and trains on its groups of siblings.

    A curriculum, and the run's statistics, see the episodes that were played to their end.
    """

    def reads(self) -> set[Read]:
        return super().reads() | {"environment"}

    def stride(self, depth: int) -> int | None:
        """How many turns the nodes at this depth hold. None is all that remain."""
        return 1

    def continued(self, siblings: Sequence[Rollout]) -> Sequence[Rollout]:
        """Of a group's rewarded rows, those to go on from."""
        return siblings

    def back_up(self, row: Rollout, children: Group) -> None:
        """Called from the leaves to the root."""

    def roll_out(self, requests: Sequence[Request]) -> list[Group]:
        harness, depth, taken = self.harness, 0, 0
        ended = [Group(asked.problem, [], asked.max_tokens or harness.settings.max_tokens) for asked in requests]
        trees: list[list[Group]] = [[] for _ in requests]
        links: list[tuple[Rollout, Group]] = []
        frontier: list[tuple[int, Rollout | None]] = [(place, None) for place in range(len(requests))]
        while frontier:
            until = taken + (self.stride(depth) or harness.settings.max_turns)
            sampled = harness.rollout([_going_on(requests[place], row, until) for place, row in frontier])
            groups = [replace(own, rollouts=[only_turns(row, taken) for row in own.rollouts]) for own in sampled]
            harness.reward(groups)
            parents, frontier = frontier, []
            for (place, parent), siblings in zip(parents, groups, strict=True):
                trees[place].append(siblings)
                links += [(parent, siblings)] if parent else []
                for row in self.continued(siblings.rollouts):
                    assert row.parent is not None
                    if _can_go_on(row.parent, requests[place]):
                        frontier.append((place, row))
                    else:
                        ended[place].rollouts.append(row.parent)
            depth, taken = depth + 1, until
        for row, children in reversed(links):
            self.back_up(row, children)
        for group, tree in zip(ended, trees, strict=True):
            group.rollouts[0].notes[_GROUPS] = tree
            harness.log("sibling_groups", len(tree))
        return ended

    def collect(self) -> list[Group]:
        rows = (row for group in super().collect() for row in group.rollouts)
        return [siblings for row in rows for siblings in row.notes.pop(_GROUPS, ())]


def _going_on(request: Request, row: Rollout | None, until: int) -> Request:
    fork = (row.parent, len(row.parent.turns)) if row and row.parent else None
    return replace(request, forkable=True, fork=fork, max_turns=min(until, request.max_turns or until))


def _can_go_on(episode: Rollout, request: Request) -> bool:
    cap = min(episode.max_turns, request.max_turns or episode.max_turns)
    return episode.ending == "turn cap" and len(episode.turns) < cap
