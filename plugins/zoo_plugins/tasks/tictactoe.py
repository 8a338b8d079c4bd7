"""Tic-tac-toe positions with 2 to 4 marks that the player to move has not lost."""

import random
from itertools import zip_longest

from zoo.api import About, Problem, Splits, Task, option
from zoo_plugins.environments.tictactoe import (
    CELLS,
    FREE,
    AgainstSolver,
    SelfPlay,
    best_moves,
    free_cells,
    played,
    shown,
    value,
)

_TEST_CLASSES, _VALIDATION_CLASSES = 32, 20
_TURNED, _MIRRORED = (6, 3, 0, 7, 4, 1, 8, 5, 2), (2, 1, 0, 5, 4, 3, 8, 7, 6)


class TicTacToe(Task):
    name = "tictactoe"
    about = About("Get the game's value from a position of tic-tac-toe, against an exact solver. It has self-play.")

    terse: bool = option(False, "Name cells in single words, for the embedded model, instead of drawing the board.")

    def load(self) -> Splits:
        classes: dict[str, list[Problem]] = {}
        boards = {FREE * 9}
        for marks in range(1, 5):
            boards = {played(board, cell) for board in boards for cell in free_cells(board)}
            for board in sorted(boards):
                if marks > 1 and value(board) >= 0:
                    classes.setdefault(min(symmetries(board)), []).append(self._problem(board))
        shuffled = random.Random(0).sample(list(classes.values()), len(classes))
        held_out = _TEST_CLASSES + _VALIDATION_CLASSES
        # Classes take turns, so that the first few problems already cover them all.
        train, validation, test = (
            [problem for layer in zip_longest(*part) for problem in layer if problem]
            for part in (shuffled[held_out:], shuffled[_TEST_CLASSES:held_out], shuffled[:_TEST_CLASSES])
        )
        note = "Starts are held out, with their rotations and reflections. Training games may pass through them."
        return Splits(train, validation, test, source=self, notes=[note], shuffled=True, order_matters=True)

    def environment(self, problem: Problem) -> AgainstSolver:
        return AgainstSolver(problem, self.terse)

    def self_play(self, problem: Problem) -> SelfPlay:
        return SelfPlay(problem, self.terse)

    def _problem(self, board: str) -> Problem:
        return Problem(
            id=board,
            prompt=shown(board, self.terse),
            answer=CELLS[best_moves(board)[0]],
            level=board.count(FREE),
            data={"board": board},
        )


def symmetries(board: str) -> list[str]:
    found = []
    for _ in range(4):
        board = "".join(board[cell] for cell in _TURNED)
        found += [board, "".join(board[cell] for cell in _MIRRORED)]
    return found
