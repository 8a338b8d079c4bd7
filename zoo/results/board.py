"""From run records to the leaderboard: the content of `leaderboard.json`."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from math import inf, isclose, isfinite, sqrt
from statistics import fmean
from typing import Any

from zoo.api import InputError
from zoo.api.errors import suggest
from zoo.results.command import commands
from zoo.results.comparisons import Comparisons, SeedScores, falls_behind_at
from zoo.results.estimators import rounded
from zoo.results.metrics import DEFAULT_METRIC, bounds, sign
from zoo.results.noise import Estimate, estimates
from zoo.results.proxies import proxy_figures
from zoo.results.records import BASE, Record
from zoo.results.sharpening import at_matched_entropy, beyond_the_curve, temperature_curve
from zoo.results.store import describe_differences

FORMAT = 1
"""Of `leaderboard.json`."""

Board = dict[str, Any]
Row = dict[str, Any]

_EXACT_STEP = 1e-6
"""Exact pass rates are sums of float32 probabilities, and no finer than this."""
_ROUNDING = 1e-5


@dataclass(frozen=True)
class View:
    """The question that a board answers."""

    baseline: str = BASE
    metric: str = DEFAULT_METRIC
    rows: tuple[str, ...] | None = None
    """Only these and the baseline are compared. All rows still say what they know of the noise."""
    labels: Mapping[str, str] = field(default_factory=dict)


def build_board(records: Sequence[Record], view: View | None = None) -> Board:
    """The rows are in order of the metric. docs/statistics.md describes the keys that compare them."""
    view = view or View()
    first, runs, metric = records[0], runs_by_row(records), view.metric
    finished = {name: own for name, seeds in runs.items() if (own := [run for run in seeds if not run.error])}
    shown = {name: seeds for name, seeds in runs.items() if view.rows is None or name in (*view.rows, view.baseline)}
    exact = any(record.exact for record in records)
    step = _EXACT_STEP if exact else 1 / (first.setup["evaluation_problems"]["count"] * first.setup["samples"])

    names = dict.fromkeys(name for seeds in finished.values() for run in seeds for name in run.metrics)
    values = {name: {row: _finite_values(seeds, name) for row, seeds in finished.items()} for name in names}
    trained_here = {name: own for name, own in finished.items() if name in (*shown, BASE) and not own[0].external}
    entropy, matched = at_matched_entropy(trained_here)
    untrained = {BASE, *(name for name, own in finished.items() if own[0].external)}
    noise = {name: estimates(own, step if bounds(name)[1] == 1 else 0, untrained) for name, own in values.items()}
    comparisons = Comparisons(
        [scores_of(own, metric) for own in shown.values()], noise.get(metric, {}), view.baseline, metric
    )

    ks = [k for seeds in finished.values() for k in seeds[0].ks]
    widest = next((k for k in ks if k > 1 and metric == f"pass@{k}"), max(ks, default=1))
    curve = temperature_curve(finished.get(BASE, ()), widest)
    margins = beyond_the_curve(trained_here, curve, widest, step) if len(curve) > 1 else {}
    matched_noise = estimates(matched, step)

    rows = []
    for name, seeds in shown.items():
        row = _row(seeds, view.labels.get(name, name))
        row["metrics"] = {
            key: _summary(own[name], noise[key].get(name), key) for key, own in values.items() if own.get(name)
        }
        row["rank"], row["worst_rank"] = comparisons.ranks(name) or (None, None)
        row["difference"] = comparisons.against_baseline(name)
        by_seed = ({run.seed: run.metrics for run in finished.get(each, ())} for each in (name, BASE))
        row["behind_base_at"] = None if row["failed"] else falls_behind_at(*by_seed)
        row["sharpening"] = None if row["failed"] else margins.get(name)
        row["matched_pass@1"] = _summary(matched[name], matched_noise.get(name), "pass@1") if name in matched else None
        rows.append(row)
    rows.sort(key=lambda row: (not row["rank"], -_merit(row, metric), row["name"] != BASE, row["name"]))
    ranked = [row["name"] for row in rows if row["rank"]]
    return {
        "format": FORMAT,
        "budget": first.setup["budget"],
        "labels": first.labels,
        "setup": first.setup,
        "exact": exact,
        "baseline": view.baseline,
        "metric": metric,
        "widest_k": widest,
        "matched_entropy": entropy,
        "temperature_curve": curve,
        "leader_against": {name: comparisons.between(ranked[0], name) for name in ranked[1:]},
        "notes": [*dict.fromkeys(note for record in records for note in record.notes), *_mixed_code(records)],
        "commands": commands(shown, view.baseline, metric),
        "rows": rows,
    }


def runs_by_row(records: Sequence[Record]) -> dict[str, list[Record]]:
    """Each row's runs, in order of seed. A run may be given twice, and a failed one gives way to a finished one."""
    runs: dict[str, dict[int, Record]] = {}
    for record in records:
        if differences := describe_differences(records[0].setup, record.setup):
            raise InputError(f"runs of different setups cannot be ranked together ({differences})")
        seeds = runs.setdefault(record.name, {})
        if any(other.tuned != record.tuned for other in seeds.values()):
            raise InputError(f"the runs of '{record.name}' were tuned to different values, so they are not one row")
        if any(other.fingerprint != record.fingerprint for other in seeds.values()):
            raise InputError(f"the runs of '{record.name}' were made by different versions of its plugins")
        if record.seed not in seeds or seeds[record.seed].error:
            seeds[record.seed] = record
        elif not (record.error or _same_result(seeds[record.seed], record)):
            raise InputError(
                f"there are two runs of '{record.name}', seed {record.seed}, with different figures; "
                "move one of their records out of runs/"
            )
    return {name: [seeds[seed] for seed in sorted(seeds)] for name, seeds in runs.items()}


def _same_result(first: Record, second: Record) -> bool:
    """Up to rounding. Every folder has the untrained model, whose samples a rounding on other hardware may redraw."""
    if first.name == BASE or first.external:
        draws = first.setup["evaluation_problems"]["count"] * first.setup["samples"]
        one, other = first.metrics["pass@1"] or 0, second.metrics["pass@1"] or 0
        noise = 0 if first.exact else sqrt((one * (1 - one) + other * (1 - other)) / draws)
        return abs(one - other) <= 3 * noise + _ROUNDING
    pairs = [(_finite(first, name), _finite(second, name)) for name in first.metrics.keys() & second.metrics.keys()]
    return all(a == b or (a is not None and b is not None and isclose(a, b, rel_tol=_ROUNDING)) for a, b in pairs)


def require_row(name: str | None, names: Iterable[str], flag: str = "--baseline") -> None:
    if name is not None and name not in (rows := {BASE, *names}):
        raise InputError(f"{flag} must name a row, and there is no '{name}'. {suggest(name, rows)}")


def scores_of(runs: Sequence[Record], metric: str = DEFAULT_METRIC) -> SeedScores:
    by_seed = {run.seed: score for run in runs if not run.error and (score := _finite(run, metric)) is not None}
    effort = max((run.trials, run.trial_seeds, run.tuned_for) for run in runs)
    return SeedScores(runs[0].name, by_seed, any(run.error for run in runs), effort, runs[0].external)


def _mixed_code(records: Sequence[Record]) -> list[str]:
    """Only a merge gives this: within a folder, a bench moves the outdated runs aside."""
    versions = Counter(name for name, _ in {pair for record in records for pair in record.setup_code.items()})
    return [
        f"WARNING: these runs had different code for the {name}, under one version number."
        for name, count in sorted(versions.items())
        if count > 1
    ]


def _row(runs: list[Record], label: str) -> Row:
    first, finished = runs[0], [run for run in runs if not run.error]
    most_tuned = max(runs, key=lambda run: (run.trials, run.trial_seeds))
    purposes = _total(run.breakdown for run in finished)
    return {
        "name": first.name,
        "label": label,
        "external": first.external,
        "seeds": len(runs),
        "failed": len(runs) - len(finished),
        "errors": {str(run.seed): run.error for run in runs if run.error},
        "spent": [run.spent[first.setup["budget"]["unit"]] for run in finished if not run.external],
        "flops": [run.spent["flops"] for run in finished if not run.external],
        "breakdown": {purpose: rounded(flops / len(finished)) for purpose, flops in purposes.items()},
        "counts": _total(run.counts for run in finished),
        "statuses": _total(run.statuses for run in finished),
        "batches": sum(len(run.batches) for run in finished),
        "unfilled_batches": sum(bool(batch.get("unfilled")) for run in finished for batch in run.batches),
        "idle_mechanisms": sorted(set.intersection(*(set(run.idle_mechanisms) for run in finished)))
        if finished
        else [],
        "mechanisms": _mean_mechanisms(finished),
        "approximate": any(plugin["approximate"] for plugin in first.plugins),
        "extra_information": first.extra_information,
        "multiples": first.multiples,
        "trials": most_tuned.trials,
        "trial_seeds": most_tuned.trial_seeds,
        "tuned_for": most_tuned.tuned_for,
        "tuned": most_tuned.tuned,
        "at_edge": most_tuned.at_edge,
        "sweep": next((run.sweep for run in runs if run.sweep), None),
        "settings": first.settings,
        "plugins": first.plugins,
        # Only runs of release 0.1 lack the setup's code, and their digests say nothing beside later ones.
        **({} if first.setup_code else {"first_release": True}),
        **proxy_figures(finished),
    }


def _finite(run: Record, metric: str) -> float | None:
    value = run.metrics.get(metric)
    return value if value is not None and isfinite(value) else None


def _finite_values(runs: Sequence[Record], metric: str) -> list[float]:
    return [value for run in runs if (value := _finite(run, metric)) is not None]


def _summary(values: list[float], estimate: Estimate | None, metric: str) -> dict[str, Any]:
    low, high = map(rounded, estimate.interval(bounds(metric))) if estimate else (None, None)
    return {"mean": rounded(fmean(values)), "low": low, "high": high, "values": values}


def _merit(row: Row, metric: str) -> float:
    return sign(metric) * row["metrics"][metric]["mean"] if metric in row["metrics"] else -inf


def _mean_mechanisms(runs: Sequence[Record]) -> dict[str, dict[str, float]]:
    plugins = dict.fromkeys(plugin for run in runs for plugin in run.mechanisms)
    totals = {plugin: _total(run.mechanisms.get(plugin, {}) for run in runs) for plugin in plugins}
    count = sum(bool(run.mechanisms) for run in runs)
    return {plugin: {name: rounded(total / count, 3) for name, total in own.items()} for plugin, own in totals.items()}


def _total(parts: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    total: Counter[str] = Counter()
    for part in parts:
        total.update(part)
    return dict(sorted(total.items()))
