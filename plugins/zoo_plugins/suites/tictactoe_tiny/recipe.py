"""Rebuild the suite's model: `python -m zoo_plugins.suites.tictactoe_tiny.recipe [FOLDER]`."""

import random
import sys
from pathlib import Path

from zoo_plugins.environments.tictactoe import CELLS, FREE, MINE, THEIRS, free_cells, is_lost, is_over, played, shown
from zoo_plugins.suites.pretraining.episodes import encode_episodes
from zoo_plugins.suites.pretraining.tiny_llama import Example, Recipe, pretrain
from zoo_plugins.suites.tictactoe_tiny import MODEL
from zoo_plugins.tasks.tictactoe import TicTacToe

RECIPE = Recipe(
    words=(*CELLS, "?", *(f"{mark}{cell}" for mark in (MINE, THEIRS, FREE) for cell in CELLS)),
    width=64,
    layers=2,
    context=32,
    steps=600,
    batch_size=128,
    lr=6e-3,
    muon=True,
    embedding_pace=0.3,
)


def careless_move(board: str, rng: random.Random) -> int:
    """It completes a line of its own if it can, and otherwise moves at random: it never blocks on purpose."""
    return rng.choice([cell for cell in free_cells(board) if is_lost(played(board, cell))] or free_cells(board))


def rebuild(folder: Path, recipe: Recipe = RECIPE) -> None:
    splits = TicTacToe(terse=True).load()
    held_out = {problem.id for problem in (*splits.validation, *splits.test)}

    def draw(rng: random.Random) -> Example:
        board, seen = rng.choice(splits.train).id, []
        while not is_over(board):
            cell = careless_move(board, rng)
            if board not in held_out:
                seen.append((shown(board, terse=True), CELLS[cell]))
            board = played(board, cell)
        return rng.choice(seen)

    pretrain(recipe, draw, folder, encode=encode_episodes)


if __name__ == "__main__":
    rebuild(Path(sys.argv[1]) if len(sys.argv) > 1 else MODEL)
