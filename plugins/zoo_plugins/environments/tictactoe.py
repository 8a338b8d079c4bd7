"""Tic-tac-toe from a given position: against an exact solver, or with the policy in both seats."""

import re
from functools import cache

from zoo.api import Environment, Problem, Step, Verdict
from zoo_plugins.answers import marks

CELLS = tuple(f"{column}{row}" for row in "123" for column in "abc")
MINE, THEIRS, FREE = "X", "O", "_"
"""A board is nine of these, row by row, as the player to move sees it."""
LINES = ((0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6))

_CELL = re.compile(r"\b[abc][123]\b")
_SWAPPED = str.maketrans(MINE + THEIRS, THEIRS + MINE)


def played(board: str, cell: int) -> str:
    """The board after a move, as the other player sees it."""
    return (board[:cell] + MINE + board[cell + 1 :]).translate(_SWAPPED)


def free_cells(board: str) -> list[int]:
    return [cell for cell, mark in enumerate(board) if mark == FREE]


@cache
def is_lost(board: str) -> bool:
    return any(all(board[cell] == THEIRS for cell in line) for line in LINES)


def is_over(board: str) -> bool:
    return is_lost(board) or FREE not in board


@cache
def value(board: str) -> int:
    """For the player to move, if both play perfectly: 1, 0 or -1."""
    return -is_lost(board) if is_over(board) else max(-value(played(board, cell)) for cell in free_cells(board))


@cache
def best_moves(board: str) -> list[int]:
    return [cell for cell in free_cells(board) if -value(played(board, cell)) == value(board)]


def shown(board: str, terse: bool) -> str:
    if terse:
        return " ".join([*(f"{mark}{cell}" for mark, cell in zip(board, CELLS, strict=True)), "?"])
    rows = "\n".join(f"{row + 1} {' '.join(board[3 * row : 3 * row + 3])}" for row in range(3))
    free = [CELLS[cell] for cell in free_cells(board)]
    return (
        f"You are {MINE} in a game of tic-tac-toe, and it is your move. Three in a line win.\n\n  a b c\n{rows}\n\n"
        f"The free cells are {', '.join(free)}. Name one, like this: <answer>{free[0]}</answer>"
    )


class _Game(Environment):
    """Each turn opens a new context with the board alone. A reply that names no single free cell loses."""

    def __init__(self, problem: Problem, terse: bool) -> None:
        super().__init__(problem)
        self.stop_strings, self._terse = CELLS if terse else ("</answer>",), terse
        self.board: str = problem.data["board"]

    def state_key(self) -> str:
        return self.board

    def _move(self, reply: str) -> int | None:
        text = self.host.answer_part(reply)
        tagged = marks.tagged(text)
        named = [CELLS.index(name) for name in set(_CELL.findall((text if tagged is None else tagged).lower()))]
        return named[0] if len(named) == 1 and self.board[named[0]] == FREE else None


class AgainstSolver(_Game):
    """The solver picks at random among its best moves, so the most that the policy can get is the position's value.

    An episode is correct if it gets that. A move has the turn reward `best_move`, 1 or 0.
    """

    max_turns = 4
    result = -1

    def step(self, reply: str) -> Step:
        if (cell := self._move(reply)) is None:
            return Step(done=True, valid=False, rewards={"best_move": 0.0})
        rewards = {"best_move": float(cell in best_moves(self.board))}
        if is_over(board := played(self.board, cell)):
            self.result = -value(board)
            return Step(done=True, action=CELLS[cell], rewards=rewards)
        options = best_moves(board)
        self.board = played(board, options[self.host.rng.integers(len(options))])
        if is_over(self.board):
            self.result = value(self.board)
            return Step(done=True, action=CELLS[cell], rewards=rewards)
        return Step(prompt=shown(self.board, self._terse), action=CELLS[cell], rewards=rewards)

    def outcome(self, reply: str) -> Verdict:
        return Verdict(self.result == value(self.problem.data["board"]))


class SelfPlay(_Game):
    """The winner earns 1 and the loser -1."""

    max_turns, seats = 7, 2
    seat = 0

    def step(self, reply: str) -> Step:
        mover, other = self.seat, 1 - self.seat
        if (cell := self._move(reply)) is None:
            return Step(done=True, valid=False, payoffs={mover: -1.0, other: 1.0})
        self.board, self.seat = played(self.board, cell), other
        if is_over(self.board):
            won = float(is_lost(self.board))
            return Step(done=True, action=CELLS[cell], payoffs={mover: won, other: -won})
        return Step(seat=other, prompt=shown(self.board, self._terse), action=CELLS[cell])
