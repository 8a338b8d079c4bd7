"""The leaderboard as tables of text, and as Markdown and CSV. Names and messages stay text in each."""

import re
from collections.abc import Sequence
from math import isclose
from statistics import fmean
from typing import Any

import pandas as pd
from tabulate import tabulate

from zoo.results.board import Board, Row
from zoo.results.formats.remarks import figure, findings, heading, overall
from zoo.results.formats.summary import summary
from zoo.results.formats.text import printable
from zoo.results.metrics import ATTEMPTS
from zoo.results.records import BASE

Table = list[dict[str, str]]
"""For each row, its cells by column heading."""

_METRICS = ("pass@1", "pass@8", "pass@64", "pass@256", "greedy", "entropy", "diversity", "length", "turns")
_EPISODE_METRICS = ("tool calls", "invalid actions", *ATTEMPTS)
_OFTEN_TRUNCATED = 0.1
_VERDICTS = {"tie": "not significant", None: "–"}
_BEYOND = {"beyond": "yes", "within": "no", "tie": "unclear", None: "–"}
_DIFFERENCE_COLUMNS = {
    "difference": "mean",
    "difference low": "low",
    "difference high": "high",
    "verdict": "verdict",
    "P(better)": "probability_of_improvement",
}


def markdown(board: Board, images: list[str]) -> str:
    lines, heads = cells(board), main_columns(board)
    others = ["name", *(head for head in lines[0] if head not in heads)]
    main, *further = (_pipe_table(part) for part in (picked(lines, heads), picked(lines, others), *shares(board)))
    purposes = list(dict.fromkeys(purpose for row in board["rows"] for purpose in row["breakdown"]))
    spending = [
        [_escape(row["label"]), *(f"{row['breakdown'].get(purpose, 0) / total:.1%}" for purpose in purposes)]
        for row in board["rows"]
        if (total := sum(row["breakdown"].values()))
    ]
    breakdown = tabulate(spending, ["name", *map(_escape, purposes)], "pipe", disable_numparse=True)
    parts = [
        f"# {_escape(heading(board))}",
        *map(_escape, summary(board)),
        main,
        "\n".join(f"- {_escape(line)}" for line in overall(board)),
        *(f"![{image.removesuffix('.png')}]({image})" for image in images),
        "## Further figures",
        *further,
        "\n".join(f"- {_escape(line)}" for line in findings(board)),
        *(["## Where the FLOPs went", breakdown] if spending else []),
        # An indented block, which no text in it can close.
        *(
            ["## To reproduce it", "\n".join(f"    {printable(line)}" for line in board["commands"])]
            if board["commands"]
            else []
        ),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def csv(board: Board) -> str:
    table = frame(board).rename(columns=_as_text)
    for head in table.select_dtypes(exclude=["number", "bool"]):
        table[head] = table[head].map(lambda cell: _as_text(cell) if isinstance(cell, str) else cell)
    return table.to_csv(index=False, lineterminator="\n")


def frame(board: Board) -> pd.DataFrame:
    lines = [
        {
            "rank": row["rank"],
            "worst rank": row["worst_rank"],
            **{key: row[key] for key in ("name", "label")},
            **{key: row[key] for key in ("seeds", "failed", "trials", "approximate")},
            **{head: (row["difference"] or {}).get(key) for head, key in _DIFFERENCE_COLUMNS.items()},
            "more seeds": (row["difference"] or {}).get("more_seeds"),
            "behind at k": row["behind_base_at"],
            "margin beyond base": (row["sharpening"] or {}).get("margin"),
            "matched pass@1": (row["matched_pass@1"] or {}).get("mean"),
            "extra information": " ".join(row["extra_information"]),
            **{
                name if part == "mean" else f"{name} {part}": own[part]
                for name, own in row["metrics"].items()
                for part in ("mean", "low", "high")
            },
            **{f"sweep {key}": value for key, value in (row["sweep"] or {}).get("values", {}).items()},
            "unit": board["budget"]["unit"],
            **{key: fmean(row[key]) if row[key] else None for key in ("spent", "flops")},
        }
        for row in board["rows"]
    ]
    return pd.DataFrame(lines).astype(dict.fromkeys(("rank", "worst rank", "more seeds", "behind at k"), "Int64"))


def _as_text(cell: str) -> str:
    """A spreadsheet runs a cell that opens like a formula."""
    return f"'{cell}" if re.match(r"\s*[=+\-@]|[\t\r]", cell) else cell


def main_columns(board: Board) -> list[str]:
    """The few that answer the board's question, the most needed first."""
    truncated = any(
        own["mean"] >= _OFTEN_TRUNCATED
        for row in board["rows"]
        for name, own in row["metrics"].items()
        if name.rpartition("/")[2] == "truncated"
    )
    wanted = ["rank", "name", board["metric"], "difference", "verdict", *(["truncated"] if truncated else [])]
    wanted += [*by_set(board), *ATTEMPTS, f"pass@{board['widest_k']}", "pass@1"]
    wanted += ["beyond base", "greedy", "entropy", "diversity"]
    present = cells(board)[0]
    return [head for head in dict.fromkeys(wanted) if head in present]


def by_set(board: Board) -> list[str]:
    """The board's metric on each evaluation set."""
    sets = board["setup"].get("evaluation_sets", {})
    return [f"{name}/{board['metric']}" for name in sets if len(sets) > 1]


def picked(lines: Table, heads: Sequence[str]) -> Table:
    return [{head: line[head] for head in heads} for line in lines]


def cells(board: Board, intervals: bool = True) -> Table:
    """All columns, as unescaped text. Without `intervals`, only the board's own metric has one."""
    rows, unit, metric = board["rows"], board["budget"]["unit"], board["metric"]
    votes = [name for row in rows for name in row["metrics"] if name.startswith("maj@")]
    wanted = dict.fromkeys(
        [*by_set(board), *_METRICS, f"pass@{board['widest_k']}", *votes[-1:], *_EPISODE_METRICS, "truncated"]
    )
    shown = [name for name in wanted if name != metric and any(name in row["metrics"] for row in rows)]
    compared, crossed, sharpened, matched = (
        any(row[key] for row in rows) for key in ("difference", "behind_base_at", "sharpening", "matched_pass@1")
    )
    return [
        {
            "rank": _rank(row),
            "name": _marked(row),
            "seeds": _seeds(row),
            "trials": "–" if row["name"] == BASE else _effort(row),
            metric: _estimate(row["metrics"].get(metric), metric),
            **(_comparison(row["difference"], metric, intervals) if compared else {}),
            **({"beyond base": _BEYOND[(row["sharpening"] or {}).get("verdict")]} if sharpened else {}),
            **({"matched pass@1": _estimate(row["matched_pass@1"], "pass@1")} if matched else {}),
            **({"behind at k": str(row["behind_base_at"] or "–")} if crossed else {}),
            **{name: _estimate(row["metrics"].get(name), name, interval=intervals) for name in shown},
            **{
                head: f"{fmean(row[key]):.3g}" if row[key] else "–"
                for head, key in ((unit, "spent"), ("flops", "flops"))
            },
        }
        for row in rows
    ]


def _rank(row: Row) -> str:
    best, worst = row["rank"], row["worst_rank"]
    return str(best or "–") if best == worst else f"{best}–{worst}"


def _effort(row: Row) -> str:
    return f"{row['trials']}×{row['trial_seeds']}" if row["trial_seeds"] > 1 else str(row["trials"])


def _comparison(difference: dict[str, Any] | None, metric: str, interval: bool) -> dict[str, str]:
    if difference is None:
        return {"difference": "–", "verdict": "baseline", "more seeds": "–", "P(better)": "–"}
    verdict, probability = difference["verdict"], difference["probability_of_improvement"]
    return {
        "difference": _estimate(difference, metric, "+", interval),
        "verdict": _VERDICTS.get(verdict, verdict),
        "more seeds": str(difference["more_seeds"] or "many") if verdict == "tie" else "–",
        "P(better)": "–" if probability is None else f"{probability:.2f}",
    }


def _marked(row: Row) -> str:
    marks = [*(["approximate"] if row["approximate"] else []), *(f"with {extra}" for extra in row["extra_information"])]
    marks += ["unknown compute"] * row["external"]
    return f"{row['label']} ({', '.join(marks)})" if marks else row["label"]


def shares(board: Board) -> list[Table]:
    """The further tables that this board has, in the form of `cells`."""
    openings = {"pass@1 by level": "level ", "pass@1 by domain": "domain ", "share of episodes": "ending "}
    openings |= {f"on {name}": f"{name}/" for name in board["setup"].get("evaluation_sets", {})}
    found = [_shares(board, title, opening) for title, opening in openings.items()]
    return [table for table in found if table]


def _shares(board: Board, title: str, opening: str) -> Table:
    """A table of the metrics whose names have this opening, or nothing if there are none."""
    names = dict.fromkeys(name for row in board["rows"] for name in row["metrics"] if name.startswith(opening))
    return [
        {
            title: row["label"],
            **{
                name.removeprefix(opening * opening.endswith("/")): _estimate(row["metrics"].get(name), name)
                for name in names
            },
        }
        for row in board["rows"]
        if names
    ]


def _pipe_table(lines: Table) -> str:
    escaped = [{_escape(head): _escape(text) for head, text in line.items()} for line in lines]
    return tabulate(escaped, "keys", "pipe", disable_numparse=True)


def _seeds(row: Row) -> str:
    return f"{row['seeds']}, {row['failed']} failed" if row["failed"] else str(row["seeds"])


def _estimate(estimate: dict[str, Any] | None, metric: str, sign: str = "", interval: bool = True) -> str:
    """An interval that a bound has cut short is given by its ends."""
    if estimate is None or estimate["mean"] is None:
        return "–"
    mean, low, high = estimate["mean"], estimate["low"], estimate["high"]
    if not interval or high is None or figure(low, metric) == figure(high, metric):
        return figure(mean, metric, sign)
    if isclose(high - mean, mean - low, rel_tol=0.01):
        return f"{figure(mean, metric, sign)} ±{figure(high - mean, metric)}"
    return f"{figure(mean, metric, sign)} [{figure(low, metric)}, {figure(high, metric)}]"


def _escape(text: str) -> str:
    escaped = re.sub(r"[\\`*\[\]|$~]|(?<![^\W_])_|_(?![^\W_])|^#|^[+-](?!\d)", r"\\\g<0>", printable(text))
    escaped = re.sub(r"^(\d+)([.)])(?!\d)", r"\1\\\2", escaped)
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
