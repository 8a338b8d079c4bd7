"""The published boards, and what the README quotes from them."""

import json
import re
import runpy
import shlex
import shutil
from argparse import ArgumentParser
from functools import cache
from pathlib import Path

import pytest

from support import downloaded_or_skip
from zoo.cli.bench import configure
from zoo.cli.flags import keywords
from zoo.interface import benching
from zoo.results.formats import tables
from zoo.results.report import Wishes, board_of, records_of
from zoo.results.store import Store
from zoo_plugins.suites.sums_135m import Sums135m

ROOT = Path(__file__).parents[2]
BOARDS = sorted(path.parent for path in ROOT.glob("leaderboards/*/leaderboard.json") if path.parent.name != "local")


def figures(board):
    return json.loads((board / "leaderboard.json").read_text(encoding="utf-8"))


def first_table(text):
    lines = text[text.index("\n|") :].strip().partition("\n\n")[0].splitlines()
    header, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    return [dict(zip(header, row, strict=True)) for row in rows]


def test_the_readme_quotes_the_published_board():
    published = {row["name"]: row["metrics"] for row in figures(ROOT / "leaderboards/countdown-tiny")["rows"]}
    quoted = first_table((ROOT / "README.md").read_text(encoding="utf-8"))
    assert {row[""] for row in quoted} == {"grpo", "dapo", "rover", "base"}
    for row in quoted:
        metrics = published[row.pop("")]
        metrics["effective solutions"] = metrics["diversity"]
        for column, cell in row.items():
            mean, _, half = cell.partition(" ±")
            own, digits = metrics[column], len(mean.partition(".")[2])
            assert (float(mean), float(half or 0)) == (
                round(own["mean"], digits),
                round(own["high"] - own["mean"], digits),
            )


@pytest.mark.parametrize("board", BOARDS, ids=lambda board: board.name)
def test_every_row_had_equal_tuning_three_seeds_and_the_same_code(board):
    rows = figures(board)["rows"]
    efforts = {(row["trials"], row["trial_seeds"]) for row in rows if row["name"] != "base"}
    assert len(efforts) == 1 and all(row["seeds"] >= 3 for row in rows)
    assert (efforts == {(0, 0)}) == (board.name == "countdown-4x")  # The index says so.
    assert "different versions" not in (board / "leaderboard.md").read_text(encoding="utf-8")


@pytest.mark.slow
@pytest.mark.parametrize("board", BOARDS, ids=lambda board: board.name)
def test_a_boards_commands_ask_for_exactly_the_runs_that_it_holds(board, tmp_path, monkeypatch):
    if board.name == Sums135m.name:
        downloaded_or_skip(Sums135m().settings()["model"])  # A setup holds the digest of the weights.
    monkeypatch.setattr(benching, "_dry_run", lambda plan, _: plan())
    configure(parser := ArgumentParser())
    copy, wanted = shutil.copytree(board, tmp_path / "copy"), []
    for _, command, *flags in map(shlex.split, figures(board)["commands"]):
        if command == "bench":
            plan = benching.bench(**keywords(parser.parse_args([*flags, "--dry-run", f"--out={copy}"])))
            wanted += [job.record for job in plan.jobs]
    stored = Store(board).records()
    assert {(*run.key, run.fingerprint) for run in wanted} == {(*run.key, run.fingerprint) for run in stored}
    assert all(run.setup == stored[0].setup for run in wanted)


def test_the_index_page_is_current_and_has_every_row():
    page = (ROOT / "leaderboards/index.html").read_text(encoding="utf-8")
    assert page == runpy.run_path(str(ROOT / "benchmarks/board_index.py"))["render"](), "run `make catalogue`"
    for board in BOARDS:
        for row in figures(board)["rows"]:
            assert row["name"] == "base" or f">{board.name}</a></td><td>{row['name']}" in page


def test_the_index_explains_exactly_the_rows_that_do_not_always_beat_base():
    index = (ROOT / "leaderboards/README.md").read_text(encoding="utf-8").partition("## Rows that do not beat")[2]
    explained = {(row["Board"], name.strip("` ")) for row in first_table(index) for name in row["Row"].split(",")}
    assert explained == {
        (board.name, re.split(r" / |\+", row["name"])[-1])
        for board in BOARDS
        for row in figures(board)["rows"]
        if row["name"] != "base" and row["difference"]["probability_of_improvement"] < 1
    }


def findings():
    index = (ROOT / "leaderboards/README.md").read_text(encoding="utf-8")
    found = re.findall(r"^\| Claim \|.*?\n\n", index, re.MULTILINE | re.DOTALL)
    return [row for table in found for row in first_table(f"\n{table}")]


@pytest.mark.slow
def test_each_finding_has_the_difference_that_its_records_give():
    records, quoted = cache(lambda folder: records_of([folder])), findings()
    assert len(quoted) > 20
    for finding in quoted:
        folder, (name, baseline) = ROOT / "leaderboards" / finding["Board"], re.findall("`(.+?)`", finding["Rows"])
        metric, difference = re.split(" (?=[+\N{MINUS SIGN}])", finding["Difference"])
        board, _ = board_of(records(folder), folder, Wishes(baseline, metric, (name,)))
        found = {row["name"]: cells for row, cells in zip(board["rows"], tables.cells(board), strict=True)}
        assert found[name]["difference"] == difference.replace("\N{MINUS SIGN}", "-"), finding
