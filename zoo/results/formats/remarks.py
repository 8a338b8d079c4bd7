"""What a reader must know to read a leaderboard rightly, in sentences."""

from collections.abc import Container, Mapping
from typing import Any

from zoo.results.board import Board, Row
from zoo.results.records import BASE

HELD_OUT = "held out"
"""The count of requests and groups that were left out, as they showed a held-out problem."""
FINISHED = "finished early"
"""The count of runs that a plugin ended before their budget was spent."""
OUTSIDE = "outside tokens"
"""The count of tokens that a model behind an endpoint read and wrote."""
_SLIGHT = 0.01
"""A mechanism below this, as a share or in units of advantage, hardly acts."""
_MOSTLY = 0.8
_DECIMALS = {"diversity": 1, "length": 1, "turns": 2, "tool calls": 2, "invalid actions": 2}
_POSED = {"valid_posings": "posings were valid", "label_accuracy": "own labels were true"}
_SETTINGS = {"max_tokens": "length cap", "temperature": "temperature", "group_size": "group size"}


def departure(setting: str, value: float) -> str:
    """The name of the count of training groups that were sampled with this in place of the run's setting."""
    return f"asked {setting}={value:.3g}" if isinstance(value, float) else f"asked {setting}={value}"


def heading(board: Board) -> str:
    labels, budget, setup = board["labels"], board["budget"], board["setup"]
    problems = f"{setup['evaluation_problems']['count']} {setup['eval_split']} problems"
    return f"{labels['title']}: {budget['limit']:g} {budget['unit']} per run, {problems}"


def show_values(values: Mapping[str, float]) -> str:
    return ", ".join(f"{key}={value:g}" for key, value in values.items()) or "the defaults"


def labels_of(board: Board) -> dict[str, str]:
    return {row["name"]: row["label"] for row in board["rows"]}


def figure(value: float, metric: str, sign: str = "") -> str:
    return f"{value:{sign}z.{_DECIMALS.get(metric.rpartition('/')[2], 3)}f}"


def overall(board: Board, columns: Container[str] | None = None) -> list[str]:
    return [*how_to_read(board, columns), *board["notes"], *mixed_versions(board)]


def findings(board: Board, routine: bool = True) -> list[str]:
    """A line for each row of which there is something to say. The `routine` facts are those that every row has."""
    found = {
        row["label"]: [*_surprises(row, board["budget"]["limit"]), *(_routine(row) if routine else ())]
        for row in board["rows"]
    }
    return [f"{name}: {'; '.join(parts)}." for name, parts in found.items() if parts]


def hardly_acts(row: Row) -> list[str]:
    """The plugins whose mechanisms are all slight. Ratio clipping is left aside, as nearly all objectives share it."""
    own = {
        plugin: [size for name, size in sizes.items() if name != "clip_fraction"]
        for plugin, sizes in row["mechanisms"].items()
    }
    return [plugin for plugin, sizes in own.items() if sizes and max(sizes) < _SLIGHT]


def how_to_read(board: Board, columns: Container[str] | None = None) -> list[str]:
    """`columns` are those of a table that leaves some out."""
    rows, unit = board["rows"], board["budget"]["unit"]
    baseline = labels_of(board).get(board["baseline"], board["baseline"])

    def about(column: str, sentence: str, present: object = True) -> list[str]:
        return [sentence] if present and (columns is None or column in columns) else []

    exact, seeded = board["exact"], any(row["seeds"] - row["failed"] > 1 for row in rows)
    diversity = (
        "effective number of correct solutions" if exact else "number of distinct correct responses per solved problem"
    )
    judged = any((row["difference"] or {}).get("verdict") for row in rows)
    efforts = {
        (row["trials"], row["trial_seeds"], row["tuned_for"])
        for row in rows
        if row["name"] != BASE and not row["external"]
    }
    untuned = bool(efforts) and not any(trials for trials, _, _ in efforts)
    return [
        *_evaluation(board["setup"], exact),
        *about("diversity", f"Diversity is the {diversity}."),
        "Figures and ranks have 95% confidence intervals over seeds."
        if seeded
        else "One seed gives no interval and no verdict, so any difference may be noise.",
        *about(
            "verdict",
            f"Verdicts compare {board['metric']} with {baseline}, with a 5% risk of any false one on the whole board.",
            judged,
        ),
        *about("P(better)", f"P(better) is how often a row's run beats a run of {baseline}.", judged),
        *about("more seeds", "More seeds are those that would probably settle an open verdict.", judged),
        *about(
            "beyond base",
            f"Beyond {BASE}: no temperature of {BASE} matches the row in both pass@1 and pass@{board['widest_k']}.",
            any(row["sharpening"] for row in rows),
        ),
        *about(
            "matched pass@1",
            f"Matched pass@1 is where entropy first fell to {board['matched_entropy'] or 0:.3f} in training.",
            board["matched_entropy"],
        ),
        *about(
            "behind at k",
            f"From the k shown, mean pass@k is behind that of {BASE}.",
            any(row["behind_base_at"] for row in rows),
        ),
        *(["No row was tuned: each has the suite's learning rate or the one in its name."] if untuned else []),
        *(["Rows had unequal tuning, and only equally tuned ones are told apart."] if len(efforts) > 1 else []),
        *about(
            "turns",
            "Length (sampled tokens), turns, tool calls and invalid actions are means per episode.",
            any("turns" in row["metrics"] for row in rows),
        ),
        *about(
            "wrong to right",
            "Wrong to right and right to wrong are shares of all episodes, from the first attempt to the verdict.",
            any("wrong to right" in row["metrics"] for row in rows),
        ),
        *_sampler(board["setup"]),
        *_sampler_gap(board["setup"]),
        *([f"Equal {unit} are not equal compute."] if unit in ("tokens", "steps") else []),
    ]


def _evaluation(setup: Mapping[str, Any], exact: bool) -> list[str]:
    if sets := setup.get("evaluation_sets"):
        described = [
            f"{name}: {own['problems']['count']} problems, {own['samples']} samples, "
            f"temperature {own['temperature']:g}, top-p {own['top_p']:g}, "
            f"up to {own['max_tokens']} tokens, verifier {own['verifier']['name']}."
            for name, own in sets.items()
        ]
        return [*(["Figures are means over the evaluation sets, which weigh the same."] * (len(sets) > 1)), *described]
    names = {"eval_temperature": "temperature", "eval_top_p": "top-p", "eval_max_tokens": "max new tokens"}
    own = [f"{word} {setup[key]:g}" for key, word in names.items() if key in setup]
    return [
        "pass@k is exact." if exact else f"pass@k is estimated from {setup['samples']} samples per problem.",
        *([f"Evaluation has its own {', '.join(own)}."] if own else []),
    ]


def _sampler(setup: Mapping[str, Any]) -> list[str]:
    lag, refresh, bits = (setup.get(f"sampler_{name}") for name in ("lag", "refresh", "bits"))
    trainer = "the trainer's are too" if setup.get("aligned_trainer") else "the trainer's are not"
    return [
        *([f"The sampler lags by {lag} batch{'es' * (lag > 1)}, of {setup['updates']} updates each."] if lag else []),
        *([f"The sampler takes new weights every {refresh} batches."] if refresh else []),
        *([f"The sampler's weights are rounded to {bits} bits, and {trainer}."] if bits else []),
        *([f"Training uses at most {setup['train_limit']} problems."] if "train_limit" in setup else []),
    ]


def _sampler_gap(setup: Mapping[str, Any]) -> list[str]:
    if cap := setup.get("importance_cap"):
        return [f"The gap between sampler and trainer is corrected by importance weights, capped at {cap:g}."]
    if setup.get("backend", "torch") != "torch":
        return ["The gap between the sampler's probabilities and the trainer's is not corrected."]
    return []


def mixed_versions(board: Board) -> list[str]:
    versions: dict[tuple[str, bool], set[str]] = {}
    for row in board["rows"]:
        for plugin in row["plugins"]:
            comparable = f"{plugin['kind']} '{plugin['name']}'", "first_release" in row
            versions.setdefault(comparable, set()).add(plugin["code"])
    mixed = dict.fromkeys(name for (name, _), codes in versions.items() if len(codes) > 1)
    return [
        f"WARNING: the rows that use the {name} ran different versions of its code. Name them all in one bench."
        for name in mixed
    ]


def _departures(counts: Mapping[str, int]) -> list[str]:
    found = []
    for setting, label in _SETTINGS.items():
        values = [float(name.partition("=")[2]) for name in counts if name.startswith(f"asked {setting}=")]
        if values:
            found.append(f"{label} ({' to '.join(f'{value:g}' for value in sorted({min(values), max(values)}))})")
    return found


def _routine(row: Row) -> list[str]:
    found = [f"tuned to {show_values(row['tuned'])}"] if row["trials"] else []
    if _has_groups(row["counts"]) and not _has_little_signal(row["counts"]):
        found.append(_groups(row["counts"]))
    if sizes := {name: size for own in row["mechanisms"].values() for name, size in own.items()}:
        found.append("mechanisms: " + ", ".join(f"{name} {size:.2g}" for name, size in sizes.items()))
    return found


def _has_groups(counts: Mapping[str, int]) -> bool:
    """A lone response is always all wrong or all right, which says nothing."""
    return counts.get("groups", 0) > counts.get(departure("group_size", 1), 0)


def _has_little_signal(counts: Mapping[str, int]) -> bool:
    uniform = counts.get("groups all wrong", 0) + counts.get("groups all right", 0)
    return _has_groups(counts) and uniform > _MOSTLY * counts["groups"]


def _groups(counts: Mapping[str, int]) -> str:
    wrong, right = counts.get("groups all wrong", 0), counts.get("groups all right", 0)
    return f"{wrong} of {counts['groups']} training groups were all wrong and {right} all right"


def _in_effect(row: Row, idle: str) -> str:
    """An add-on's base is the algorithm after it."""
    kind, _, name = idle.partition(" ")
    algorithms = [plugin["name"] for plugin in row["plugins"] if plugin["kind"] == "algorithm"]
    if kind == "algorithm" and name in algorithms[:-1]:
        return f"{name} hardly acts, so this is in effect its base, {algorithms[algorithms.index(name) + 1]}"
    sizes = [f"{own} {size:.2g}" for own, size in row["mechanisms"][idle].items() if own != "clip_fraction"]
    return f"the mechanism of {name} hardly acts ({', '.join(sizes)})"


def _surprises(row: Row, limit: float) -> list[str]:
    counts, found = row["counts"], [f"seed {seed} FAILED ({error})" for seed, error in row["errors"].items()]
    if row["at_edge"]:
        found.append(f"best at the edge of the range tried: {', '.join(row['at_edge'])}")
    if (row["difference"] or {}).get("withheld") == "unequal tuning":
        found.append("no verdict, as the baseline had other tuning")
    if _has_little_signal(counts):
        found.append(_groups(counts))
    if row["unfilled_batches"]:
        found.append(f"{row['unfilled_batches']} of {row['batches']} batches could not be filled")
    if row["name"] != BASE and row["spent"]:
        if not counts.get("updates"):
            found.append("it spent its budget without filling a batch, so it made no update")
        if min(row["spent"]) < 0.95 * limit:
            cause = "the method ends there" if counts.get(FINISHED) else "no further batch fitted"
            found.append(f"a run spent only {min(row['spent']) / limit:.0%} of the budget, as {cause}")
    for status in ("timeout", "error"):
        training, evaluation = counts.get(f"verdicts {status}", 0), row["statuses"].get(status, 0)
        if training or evaluation:
            found.append(f"verifier {status}s: {training} in training and {evaluation} in the last evaluation")
    if row["idle_mechanisms"]:
        found.append(f"never fired: {', '.join(row['idle_mechanisms'])}")
    found += [_in_effect(row, plugin) for plugin in hardly_acts(row)]
    if row["multiples"]:
        found.append("uses " + ", ".join(f"{name} ×{factor:.3g}" for name, factor in row["multiples"].items()))
    if asked := _departures(counts):
        found.append(f"its plugins set their own {', '.join(asked)}")
    if counts.get(HELD_OUT):
        found.append(f"{counts[HELD_OUT]} of its requests showed a held-out problem and were left out")
    if OUTSIDE in counts:
        tokens = counts[OUTSIDE] / (row["seeds"] - row["failed"])
        found.append(f"NOT EQUAL COMPUTE: an outside model took {tokens:,.0f} uncharged tokens per run")
    if ends := row.get("false_accepts"):
        found.append(f"its reward passed {ends[0]:.0%} of wrong responses at first, and {ends[1]:.0%} at the end")
    if shares := row.get("posings"):
        found.append(", and ".join(f"{share:.0%} of its {_POSED[name]}" for name, share in shares.items()))
    if row["extra_information"]:
        found.append(f"it had more information than the others: the {' and the '.join(row['extra_information'])}")
    if row["approximate"]:
        found.append("approximate, as its rule rests on no more than an abstract")
    return found
