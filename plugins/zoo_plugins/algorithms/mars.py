"""MARS, later called MARSHAL: self-play with a return for each turn, centred within each seat."""

from typing import Literal

import torch
from torch import Tensor

from zoo.api import About, option
from zoo.api.bases import Clipped
from zoo.api.batch import Batch
from zoo.api.maths import Aggregation, at_last_token, returns, token_mean, whiten
from zoo_plugins.algorithms.common.games import PlaysItself, role_of
from zoo_plugins.algorithms.common.turn_credit import numbered
from zoo_plugins.algorithms.common.turn_tensors import at_tokens, turn_lengths, turn_rewards


class Mars(PlaysItself, Clipped):
    name = "mars"
    about = About(
        "One policy plays every seat, and each turn's return is compared with those of that seat's turns.",
        family="games and teams",
        rule="r = payoff + 0.05·[valid] − 10·[invalid]; A = Σ later r − its mean over the turns of that game and seat",
        paper="arXiv 2510.15414",
        evidence="authors' code",
        departures=(
            "A game is a domain of the task, and its payoffs are its own. The authors pay the other seat nothing for "
            "an invalid move.",
            "There is no length term, which the authors' code starts at 2,048 tokens.",
        ),
        unsure=("The paper's form is recalled. form=code is the one that was checked.",),
    )

    aggregation: Aggregation = "seq-mean-token-mean"
    kl: float = 0.2
    dual_clip: float | None = 1.4
    form: Literal["paper", "code"] = option("paper", "The code also centres and whitens rewards, and whitens A.")
    valid_bonus: float = option(0.05, "For a reply that the game could read.", ge=0)
    invalid_penalty: float = option(10.0, "For one that it could not.", ge=0)

    def advantages(self, batch: Batch) -> Tensor:
        rewards, taken = turn_rewards(batch), turn_lengths(batch) > 0
        for paid, row in zip(rewards, batch.rollouts, strict=True):
            paid[: len(row.turns)] += torch.tensor(
                [self.valid_bonus if step.valid else -self.invalid_penalty for step in row.steps]
            )
        roles = numbered(map(role_of, batch.rollouts))
        if self.form == "paper":
            return at_tokens(_centred(returns(rewards, taken), taken, roles), batch)
        centred, placed = _centred(rewards, taken, roles), torch.zeros(batch.mask.shape)
        for turn, column in enumerate(centred.T):
            placed += at_last_token(column, batch.mask & (batch.turn == turn))
        summed = returns(whiten(placed, batch.mask, sample=True), batch.mask)
        seats = numbered(seat for _, seat in map(role_of, batch.rollouts))
        for seat in seats.unique():
            own = batch.mask & (seats == seat)[:, None]
            summed -= own * summed[own].unique().mean().nan_to_num()
        return whiten(summed, batch.mask, sample=True)


def _centred(table: Tensor, taken: Tensor, roles: Tensor) -> Tensor:
    means = torch.stack([token_mean(table, taken & (roles == role)[:, None]) for role in range(int(roles.max()) + 1)])
    return torch.where(taken, table - means[roles, None], 0)
