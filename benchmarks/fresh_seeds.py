"""Run ten rows of a published board, drawn at random, with three fresh seeds: `fresh_seeds.py BOARD`.

It prints how far they agree with the published ones. The runs go on in leaderboards/local.
"""

import random
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

import zoo
from zoo.cli import main
from zoo.results.records import BASE
from zoo.results.store import Store

BOARDS = Path(__file__).parents[1] / "leaderboards"
ROWS, SEEDS = 10, 3


def copy_runs(source: Store, names: list[str], seeds: range, folder: Path) -> None:
    for record in source.records():
        if record.name in names and record.seed in seeds:
            Store(folder).save(record)


def figures(source: Store, names: list[str], seeds: range) -> pd.DataFrame:
    """Of a board that holds these runs alone."""
    with TemporaryDirectory() as folder:
        copy_runs(source, names, seeds, Path(folder))
        rows = zoo.load(folder).board["rows"]
    return pd.DataFrame(
        {
            "pass@1": row["metrics"]["pass@1"]["mean"],
            "verdict": (row["difference"] or {}).get("verdict"),
            "best": row["rank"],
            "worst": row["worst_rank"],
        }
        for row in rows
    ).set_axis([row["name"] for row in rows])


def agreement(source: Store, names: list[str], seeds: range, fresh: range) -> str:
    old, new = (figures(source, [BASE, *names], own) for own in (seeds, fresh))
    both = old.join(new.add_suffix(" again"))
    opposed = both[["verdict", "verdict again"]].apply(lambda pair: set(pair) == {"better", "worse"}, axis=1)
    apart = (both["best"] > both["worst again"]) | (both["worst"] < both["best again"])
    trained = both.drop(BASE)
    return (
        f"{both.round(3).to_string()}\n"
        f"{opposed.sum()} opposite verdicts, and {apart.sum()} ranges of ranks that do not meet.\n"
        f"Rank correlation: {trained['pass@1'].corr(trained['pass@1 again'], method='spearman'):.2f}"
    )


def compare(board: str) -> None:
    published, local = Store(BOARDS / board), Store(BOARDS / "local" / f"{board}-fresh")
    flags = {record.name: record.flags for record in published.records() if record.name != BASE}
    first = 1 + max(record.seed for record in published.records())
    drawn = random.Random(0).sample(sorted(flags), ROWS)
    copy_runs(published, [BASE, *drawn], range(first), local.folder)
    for name in drawn:
        if main(["bench", *flags[name], f"--seeds={first + SEEDS}", f"--out={local.folder}", *sys.argv[2:]]):
            sys.exit(f"{name} did not finish")
    print(agreement(local, drawn, range(first), range(first, first + SEEDS)))


if __name__ == "__main__":
    compare(sys.argv[1])
