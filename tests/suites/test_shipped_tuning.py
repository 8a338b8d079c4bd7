"""A newcomer's row can join a published board only while the suite still has that board's setup and tuning."""

import json
from pathlib import Path

import pytest

BOARDS = Path(__file__).parents[2] / "leaderboards"


@pytest.mark.slow
@pytest.mark.parametrize(
    "suite",
    [
        "countdown-tiny",
        "countdown-stale",
        "chain-tiny",
        "pose-tiny",
        "frozenlake-tiny",
        "lookup-tiny",
        "tictactoe-tiny",
        "recheck-tiny",
    ],
)
def test_a_bench_takes_the_values_of_the_published_row(zoo, tmp_path, suite):
    board = json.loads((BOARDS / suite / "leaderboard.json").read_text(encoding="utf-8"))
    (row,) = (row for row in board["rows"] if row["name"] == "grpo")
    status, _, error = zoo("bench", "--suite", suite, "--algos", "grpo", "--out", tmp_path, "--dry-run")
    assert status == 0 and f"grpo: tuned to lr={row['tuned']['lr']:g} by" in error and "from the suite's" in error
