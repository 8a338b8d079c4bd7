"""The static plots. A big board picks out a few rows, and draws the rest in grey."""

import io
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import ceil
from typing import Any

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from zoo.results.board import Board
from zoo.results.formats.curves import (
    Point,
    Runs,
    against_compute,
    against_k,
    highlighted,
    in_training,
    sweep_ticks,
    sweeps,
)
from zoo.results.formats.remarks import heading, labels_of
from zoo.results.formats.text import printable
from zoo.results.proxies import FALSE_ACCEPTS
from zoo.results.records import BASE

_GREY = "#c9ced4"
_VERDICT_COLOURS = {"better": "#116329", "worse": "#a40e26"}
_LONGEST_NAME = 48
_HACKING = {
    "reward": ("reward", "#0969da"),
    "accuracy": ("true accuracy", "#116329"),
    FALSE_ACCEPTS: ("false-accept rate", "#a40e26"),
}


def plotters(board: Board, runs: Runs) -> dict[str, Callable[[], Figure]]:
    """By name, those that this board has."""
    if not runs:
        return {}
    found: dict[str, Callable[[], Figure]] = {}
    if _compared(board):
        found["differences"] = partial(_differences, board)
    if sweeps(board):
        found["sweep"] = partial(_sweep, board)
    found["pass-at-k"] = partial(_pass_at_k, board, runs)
    if len(board["temperature_curve"]) > 1:
        found["sharpening"] = partial(_sharpening, board)
    found["pass-at-1"] = partial(_against_compute, board, runs, "pass@1", "pass@1")
    found["entropy"] = partial(_against_compute, board, runs, "entropy", "entropy (nats per token)")
    if any(FALSE_ACCEPTS in row for row in board["rows"]):
        found["reward-hacking"] = partial(_reward_hacking, board, runs)
    return found


def plot_names(board: Board, runs: Runs) -> list[str]:
    return [f"{name}.png" for name in plotters(board, runs)]


def draw_plots(board: Board, runs: Runs) -> dict[str, bytes]:
    """PNG images by file name."""
    images = {}
    for name, plotter in plotters(board, runs).items():
        drawn, image = io.BytesIO(), io.BytesIO()
        plotter().savefig(drawn, format="png", dpi=130, bbox_inches="tight")
        # A palette takes a third of the room, and a plot has few colours.
        Image.open(drawn).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE).save(image, "png")
        images[f"{name}.png"] = image.getvalue()
    return images


def _compared(board: Board) -> list[dict[str, Any]]:
    return [row for row in board["rows"] if (row["difference"] or {}).get("verdict")]


def _differences(board: Board) -> Figure:
    rows = _compared(board)[::-1]
    axes = Figure(figsize=(6.4, 0.9 + 0.2 * len(rows))).subplots()
    for place, row in enumerate(rows):
        difference = row["difference"]
        colour = _VERDICT_COLOURS.get(difference["verdict"], "#57606a")
        axes.plot([difference["low"], difference["high"]], [place, place], color=colour)
        axes.plot(difference["mean"], place, "o", color=colour, markersize=4)
    axes.axvline(0, color="black", linewidth=1)
    axes.set_yticks(range(len(rows)), [_short(row["label"]) for row in rows], fontsize=8, parse_math=False)
    axes.set_ylim(-0.7, len(rows) - 0.3)
    return _finished(axes, board, f"{board['metric']} minus that of {_short(labels_of(board)[board['baseline']])}", "")


def _sweep(board: Board) -> Figure:
    """A panel for each key. Values are evenly spaced, whatever their scale."""
    found, metric = sweeps(board), board["metric"]
    figure = Figure(figsize=(4.6 * len(found), 4.0), layout="constrained")
    for axes, (key, lines) in zip(
        figure.subplots(1, len(found), sharey=True, squeeze=False)[0], found.items(), strict=True
    ):
        ticks = sweep_ticks(lines)
        for name, line in lines.items():
            places, scores = [ticks.index(str(value)) for value, _ in line], [row["metrics"][metric] for _, row in line]
            (drawn,) = axes.plot(places, [own["mean"] for own in scores], "-o", markersize=4, label=_short(name))
            for place, own in zip(places, scores, strict=True):
                if own["low"] is not None:
                    axes.vlines(place, own["low"], own["high"], color=drawn.get_color(), alpha=0.5)
        axes.set_xticks(range(len(ticks)), map(_short, ticks), parse_math=False)
        axes.set_xlabel(_short(key), parse_math=False)
        axes.grid(alpha=0.3)
        for text in axes.legend(fontsize=8, frameon=False).get_texts():
            text.set_parse_math(False)
    figure.axes[0].set_ylabel(metric, parse_math=False)
    figure.suptitle(heading(board), fontsize=10, parse_math=False)
    return figure


def _reward_hacking(board: Board, runs: Runs) -> Figure:
    """A panel for each row with a proxy reward. A reward outside 0 to 1 has an axis of its own."""
    rows, limit = [row for row in board["rows"] if FALSE_ACCEPTS in row], board["budget"]["limit"]
    columns = min(3, len(rows))
    lines = ceil(len(rows) / columns)
    figure = Figure(figsize=(max(5.0, 3.4 * columns), 0.8 + 2.4 * lines), layout="constrained")
    curves = {name: in_training(runs, name, limit) for name in _HACKING}
    drawn = {}
    for place, row in enumerate(rows, 1):
        axes = figure.add_subplot(lines, columns, place, ylim=(-0.02, 1.02), xlim=(0, limit))
        axes.set_title(_short(row["label"]), fontsize=9, parse_math=False)
        axes.grid(alpha=0.3)
        for name, (label, colour) in _HACKING.items():
            points, own = curves[name].get(row["name"], []), axes
            if not all(0 <= value <= 1 for _, value in points):
                (own := axes.twinx()).tick_params(axis="y", colors=colour)
            (drawn[label],) = own.plot([x for x, _ in points], [y for _, y in points], color=colour)
    figure.legend(drawn.values(), drawn, loc="outside lower center", ncols=len(drawn), fontsize=9, frameon=False)
    figure.suptitle(
        f"{board['labels']['title']}: in training, by {board['budget']['unit']} spent", fontsize=10, parse_math=False
    )
    return figure


def training_curve(board: Board, runs: Runs, statistic: str) -> Figure:
    axes = Figure(figsize=(6.4, 4.2)).subplots()
    for name, points in in_training(runs, statistic, board["budget"]["limit"]).items():
        axes.plot(*zip(*points, strict=True), **_pen(board, name))
    return _finished(axes, board, f"{board['budget']['unit']} spent", f"{statistic} in training")


def _pass_at_k(board: Board, runs: Runs) -> Figure:
    axes, ks = _lines(board, against_k(runs)), next(iter(runs.values()))[0].ks
    axes.set_xscale("log", base=2)
    axes.set_xticks(ks, [str(k) for k in ks])
    return _finished(axes, board, "k", "exact pass@k" if board["exact"] else "pass@k")


def _against_compute(board: Board, runs: Runs, metric: str, label: str) -> Figure:
    axes = _lines(board, against_compute(runs, metric, board["budget"]["limit"]))
    return _finished(axes, board, f"{board['budget']['unit']} spent", label)


def _sharpening(board: Board) -> Figure:
    axes, widest = Figure(figsize=(6.4, 4.2)).subplots(), f"pass@{board['widest_k']}"
    curve = [point for point in board["temperature_curve"] if point["temperature"]]
    x, y = ([point[key] for point in curve] for key in ("pass@k", "pass@1"))
    axes.plot(x, y, "--.", color="black", label=f"{BASE}, by temperature")
    for point in curve:
        place = point["pass@k"], point["pass@1"]
        axes.annotate(f"{point['temperature']:g}", place, (-4, -10), textcoords="offset points", fontsize=8, ha="right")
    greedy = [point["pass@1"] for point in board["temperature_curve"] if not point["temperature"]]
    for accuracy in greedy:
        axes.axhline(accuracy, color="black", linestyle=":", linewidth=1, label=f"{BASE}, greedy")
    for row in board["rows"]:
        if row["name"] != BASE and {widest, "pass@1"} <= row["metrics"].keys():
            axes.plot(row["metrics"][widest]["mean"], row["metrics"]["pass@1"]["mean"], "o", **_pen(board, row["name"]))
    return _finished(axes, board, widest, "pass@1")


def _lines(board: Board, lines: Mapping[str, Sequence[Point]]) -> Axes:
    axes = Figure(figsize=(6.4, 4.2)).subplots()
    for name, points in lines.items():
        pen = _pen(board, name)
        x, mean, low, high = ([point[column] for point in points] for column in range(len(Point._fields)))
        is_grey = pen["color"] == _GREY
        axes.plot(x, mean, "--" if name == BASE else "-" if is_grey else "-o", markersize=4, **pen)
        if not is_grey:
            axes.fill_between(x, low, high, color=pen["color"], alpha=0.15, linewidth=0, zorder=2)
    return axes


def _pen(board: Board, name: str) -> dict[str, Any]:
    chosen, label = sorted(highlighted(board)), _short(labels_of(board)[name])
    if name == BASE:
        return {"color": "black", "label": label, "zorder": 4}
    if name in chosen:
        return {
            "color": colormaps["tab10"]([0, 1, 2, 3, 4, 5, 6, 9][chosen.index(name)]),
            "label": label,
            "zorder": 3,
        }
    return {"color": _GREY, "label": "other rows", "linewidth": 0.8, "zorder": 1}


def _short(name: str) -> str:
    return printable(name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…")


def _finished(axes: Axes, board: Board, x_label: str, y_label: str) -> Figure:
    axes.set_xlabel(x_label, parse_math=False)
    axes.set_ylabel(y_label, parse_math=False)
    axes.set_title(heading(board), fontsize=10, parse_math=False)
    axes.grid(alpha=0.3)
    lines = {str(line.get_label()): line for line in axes.get_lines() if not str(line.get_label()).startswith("_child")}
    if lines:
        legend = axes.legend(
            lines.values(), lines, loc="upper left", bbox_to_anchor=(1.01, 1), fontsize=8, frameon=False
        )
        for text in legend.get_texts():
            text.set_parse_math(False)
    return axes.figure.figure
