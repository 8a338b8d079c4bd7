"""The published boards, and what the README quotes from them."""

import json
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BOARDS = sorted(path.parent for path in ROOT.glob("leaderboards/*/leaderboard.json") if path.parent.name != "local")


def table_page(board):
    return (board / "leaderboard.md").read_text(encoding="utf-8")


def first_table(text):
    lines = text[text.index("\n|") :].strip().partition("\n\n")[0].splitlines()
    header, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    return [dict(zip(header, row, strict=True)) for row in rows]


def test_the_readme_quotes_the_published_board():
    published = {row["name"]: row for row in first_table(table_page(ROOT / "leaderboards/countdown-tiny"))}
    quoted = first_table((ROOT / "README.md").read_text(encoding="utf-8"))
    assert {row[""] for row in quoted} == {"grpo", "dapo", "rover", "base"}
    for row in quoted:
        source = published[row.pop("")]
        source["effective solutions"] = source["diversity"]
        assert row == {column: source[column].removesuffix(" ±0.000").removesuffix(" ±0.0") for column in row}


@pytest.mark.parametrize("board", BOARDS, ids=lambda board: board.name)
def test_every_row_had_equal_tuning_three_seeds_and_the_same_code(board):
    rows = json.loads((board / "leaderboard.json").read_text(encoding="utf-8"))["rows"]
    assert {(row["trials"], row["trial_seeds"]) for row in rows if row["name"] != "base"} == {(3, 1)}
    assert all(int(row["seeds"]) >= 3 for row in first_table(table_page(board)))
    assert "different versions" not in table_page(board)


def test_the_index_explains_exactly_the_rows_that_do_not_always_beat_base():
    index = (ROOT / "leaderboards/README.md").read_text(encoding="utf-8").partition("## Rows that do not beat")[2]
    explained = {(row["Board"], name.strip("` ")) for row in first_table(index) for name in row["Row"].split(",")}
    assert explained == {
        (board.name, re.split(r" / |\+", row["name"].partition(" (")[0])[-1])
        for board in BOARDS
        for row in first_table(table_page(board))
        if row["P(better)"] not in ("1.00", "–")
    }
