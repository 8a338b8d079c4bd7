"""ArCHer: an off-policy critic of whole turns, and REINFORCE on fresh replies at stored states."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import ceil

import torch
from torch import Tensor

from zoo.api import About, Algorithm, Group, Model, Read, Rollout, Settings, Turn, option
from zoo.api.batch import Batch
from zoo.api.maths import row_sum
from zoo_plugins.algorithms.common.turn_rows import only_turns, replies_at
from zoo_plugins.algorithms.common.turn_tensors import turn_rewards

_CRITICS = {"critic_1": "slow_critic_1", "critic_2": "slow_critic_2"}
_ANY = (0,)
"""A head gives the value before each token, so any one token will do to read the value after a text."""

Transition = tuple[Rollout, float, tuple[int, ...] | None]
"""A row of one turn, its reward, and the context of the next turn if there is one."""


class Archer(Algorithm):
    name = "archer"
    about = About(
        "Fits twin critics of whole turns to a replay buffer, and trains the policy on replies that only they judge.",
        family="multi-turn",
        rule="Q(s, a) → r + γ·V̄(s′), V(s) → Q̄(s, a′), a′ ~ π; L = −(min Q(s, a′) − min V(s))·Σℓ(a′)",
        paper="arXiv 2402.19446",
        evidence="authors' code",
        departures=(
            "Each twin is a copy of the policy with one head, which gives V before a reply and Q after it. The "
            "authors put four heads on one text encoder. The twins differ by the turns that they are fitted to.",
            "A batch has 4 critic steps where the authors take 50, and the actor takes the suite's updates. Each step "
            "has as many turns as an update of the suite has episodes. All of it is charged.",
            "The actor rests for a tenth of the budget, not for 20 iterations. There is no token-level baseline.",
            "The critics are fitted after the actor's updates, not before. Their rate is that of most of the "
            "authors' tasks.",
        ),
        logs={"critic_loss": "The critics' loss.", "actor_rows": "Fresh replies that the policy is trained on."},
    )
    mechanisms = ("actor_rows",)

    gamma: float = option(0.95, "Discount per turn.", ge=0, le=1)
    tau: float = option(0.1, "How far a slow critic moves to its critic after each step.", gt=0, le=1)
    capacity: int = option(100_000, "Turns in the buffer.", ge=1)
    critic_steps: int = option(4, "Per batch, for each twin.", ge=1)
    critic_lr: float = option(2.0, "The critics' learning rate, as a multiple of the policy's.", gt=0)
    rest: float = option(0.1, "The share of the budget in which only the critics learn.", ge=0, lt=1)

    def reads(self) -> set[Read]:
        return {"environment"}

    def check(self, settings: Settings) -> None:
        """A group of one will do."""

    def models(self) -> Mapping[str, Model]:
        # A slow critic takes no steps, but a frozen model may hold rounded weights.
        fitted, slow = Model(head="scalar", lr_multiple=self.critic_lr), Model(head="scalar", lr_multiple=0)
        return dict.fromkeys(_CRITICS, fitted) | dict.fromkeys(_CRITICS.values(), slow)

    def collect(self) -> list[Group]:
        settings, episodes = self.harness.settings, super().collect()
        self.store(episodes)
        resting = self.harness.progress < self.rest or not episodes
        replies = [] if resting else self._fresh_replies(self._drawn(settings.prompts * settings.group_size))
        rows = [group.rollouts[0] for group in replies]
        twins = [self._values(critic, rows) for critic in _CRITICS]
        for row, *estimates in zip(rows, *twins, strict=True):
            row.notes["advantage"] = advantage(estimates)
        self.harness.log("actor_rows", len(rows))
        return episodes + replies

    def store(self, groups: Sequence[Group]) -> None:
        if not groups:
            return
        batch, buffer = Batch.from_groups(groups, 1, self.harness.log), self.state.setdefault("buffer", [])
        for episode, rewards in zip(batch.rollouts, turn_rewards(batch).tolist(), strict=True):
            following = [*(turn.context for turn in episode.turns[1:]), None]
            for turn, context in enumerate(following):
                buffer.append((replace(only_turns(episode, turn, turn + 1), parent=None), rewards[turn], context))
        del buffer[: -self.capacity]

    def advantages(self, batch: Batch) -> Tensor:
        return torch.tensor([row.notes.get("advantage", 0.0) for row in batch.rollouts])

    def minibatches(self, batch: Batch) -> Sequence[Batch]:
        return super().minibatches(batch.select(torch.tensor(["advantage" in row.notes for row in batch.rollouts])))

    def loss(self, batch: Batch) -> Tensor:
        return -row_sum(batch.advantages * batch.current.logprobs, batch.mask).mean()

    def observe(self, batch: Batch) -> None:
        settings = self.harness.settings
        for _ in range(self.critic_steps):
            for critic, slow in _CRITICS.items():
                self._fit(critic, slow, self._drawn(ceil(settings.prompts * settings.group_size / settings.updates)))
                self.harness.model(slow).copy_from(critic, self.tau)

    def _fit(self, critic: str, slow: str, transitions: Sequence[Transition]) -> None:
        fresh = [group.rollouts[0] for group in self._fresh_replies(transitions, "critic's replies")]
        state_targets = torch.tensor([after for _, after in self._values(slow, fresh)])
        ahead = iter(self.harness.model(slow).values([(context, _ANY) for *_, context in transitions if context]))
        targets = torch.tensor([paid + (self.gamma * next(ahead)[0] if on else 0.0) for _, paid, on in transitions])

        def loss(batch: Batch) -> Tensor:
            before, after = batch.current.values[batch.mask].view(-1, 2).T
            errors = (before - state_targets).square().mean() + (after - targets).square().mean()
            batch.log("critic_loss", float(errors.detach()))
            return errors

        rows = [replace(row, turns=_before_and_after(row)) for row, *_ in transitions]
        self.harness.model(critic).update([Group(row.problem, [row], 1) for row in rows], loss)

    def _drawn(self, count: int) -> list[Transition]:
        buffer = self.state["buffer"]
        return [buffer[place] for place in self.rng.integers(len(buffer), size=count)]

    def _fresh_replies(self, transitions: Sequence[Transition], purpose: str = "rollouts") -> list[Group]:
        return replies_at(self.harness, [(row, row.turns[0]) for row, *_ in transitions], 1, purpose)

    def _values(self, critic: str, rows: Sequence[Rollout]) -> list[tuple[float, float]]:
        """V and Q of each row's one turn."""
        spans = [(row.turns[0].context, row.turns[0].tokens + _ANY) for row in rows]
        return [(values[0], values[-1]) for values in self.harness.model(critic).values(spans)]


def advantage(estimates: Sequence[tuple[float, float]]) -> float:
    """From each twin's V and Q."""
    return min(after for _, after in estimates) - min(before for before, _ in estimates)


def _before_and_after(row: Rollout) -> list[Turn]:
    (turn,) = row.turns
    return [Turn(context, _ANY, (0.0,), (0.0,), "stop") for context in (turn.context, turn.context + turn.tokens)]
