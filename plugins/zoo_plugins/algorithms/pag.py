"""Policy as Generative Verifier: one model answers and checks by turns, and each turn is credited alone."""

import torch
from torch import Tensor

from zoo.api import About, Read, Rollout, Settings, option
from zoo.api.batch import Batch
from zoo.api.maths import at_last_token, gae, whiten
from zoo_plugins.algorithms.ppo import Ppo

_TURNS = 3
_CHECK = 1


class Pag(Ppo):
    name = "pag"
    about = About(
        "PPO on attempt, check and revision, each with its own reward, and with advantages standardised by role.",
        family="self-correction",
        rule="r = y₁, [the check matches y₁], y₂ + α·(y₂ − y₁); A = GAE within each turn, standardised by role",
        paper="arXiv 2506.10406",
        evidence="paper text",
        departures=(
            "The critic is that of ppo. Whatever the run's reward adds to the outcome goes to the last turn.",
            "A check that gives no judgement earns 0, and ends the episode.",
        ),
        unsure=("α is that of a third party's scripts.",),
        logs={"sound_checks": "Share of checks that match the verifier.", "critic_loss": "The critic's loss."},
    )
    mechanisms = ("sound_checks",)

    progress_bonus: float = option(1.0, "α: the weight of y₂ − y₁.", ge=0)

    def reads(self) -> set[Read]:
        return super().reads() | {"environment", "correctness"}

    def check(self, settings: Settings) -> None:
        if (settings.task, settings.max_turns) != ("self-correct", _TURNS):
            raise ValueError("it needs a check between two attempts: use --task self-correct:task=YOURS:check=true")

    def turn_rewards(self, episode: Rollout) -> list[float]:
        first, *later = episode.steps
        rewards = [float(bool(first.correct))]
        if later:
            rewards.append(float(later[0].action == ("right" if first.correct else "wrong")))
            self.harness.log("sound_checks", rewards[_CHECK])
        if later[1:]:
            rewards.append((revised := float(bool(later[1].correct))) + self.progress_bonus * (revised - rewards[0]))
        rewards[-1] += episode.reward - episode.correct
        return rewards

    def advantages(self, batch: Batch) -> Tensor:
        paid = torch.tensor([[*self.turn_rewards(row), 0.0, 0.0][:_TURNS] for row in batch.rollouts])
        advantages, penalties = torch.zeros(batch.mask.shape), self.kl_penalties(batch)
        for turn in range(_TURNS):
            own = batch.mask & (batch.turn == turn)
            rewards = at_last_token(paid[:, turn], own) - penalties
            advantages += gae(rewards, batch.old.values, own, self.gamma, self.lam)
        batch.keep("value_targets", advantages + batch.old.values)
        checks = batch.turn == _CHECK
        return sum((whiten(advantages, batch.mask & role, sample=True) for role in (checks, ~checks)), torch.zeros(1))
