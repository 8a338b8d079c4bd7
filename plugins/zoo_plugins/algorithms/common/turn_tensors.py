"""Between tensors with a column per token and tensors with a column per turn."""

import torch
from torch import Tensor

from zoo.api.batch import Batch
from zoo.api.maths import token_mean


def turn_sums(values: Tensor, batch: Batch) -> Tensor:
    """[rows, turns]: the sum over each turn's tokens, and 0 where a row has no such turn."""
    table = values.new_zeros(len(batch), max(len(row.turns) for row in batch.rollouts))
    return table.scatter_add(1, _columns(batch), torch.where(batch.mask, values, 0))


def turn_lengths(batch: Batch) -> Tensor:
    return turn_sums(batch.mask.float(), batch)


def turn_means(values: Tensor, batch: Batch) -> Tensor:
    return turn_sums(values, batch) / turn_lengths(batch).clamp(min=1)


def turn_rewards(batch: Batch) -> Tensor:
    """[rows, turns]: a term with a value per token counts where it falls, and any other at the last turn."""
    return turn_sums(batch.token_rewards, batch)


def mean_over_turns(values: Tensor, batch: Batch) -> Tensor:
    """Of a [rows, turns] tensor, over the turns that there are."""
    return token_mean(values, turn_lengths(batch) > 0)


def at_tokens(table: Tensor, batch: Batch) -> Tensor:
    """From [rows, turns]: each turn's value at each of its tokens."""
    return torch.where(batch.mask, table.gather(1, _columns(batch)), 0)


def first_tokens(batch: Batch) -> Tensor:
    """[rows, tokens]: true where a turn begins."""
    return batch.mask & (batch.turn.diff(prepend=torch.full((len(batch), 1), -1)) != 0)


def _columns(batch: Batch) -> Tensor:
    return torch.where(batch.mask, batch.turn, 0)
