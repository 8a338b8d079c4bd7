"""Evaluation samples as plain text, just as the model read and wrote them."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from zoo.api import Group, InputError, Rollout
from zoo.engine.text.codec import Codec
from zoo.harness.identity.sharing import shared_text
from zoo.results.records import Sample

_HEADING = "Transcripts of "


def check_destination(path: Path) -> None:
    """Before any sampling, so that neither the evaluation nor another file is lost."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab+") as file:
            file.seek(0)
            opening = file.read(len(_HEADING))
    except OSError as error:
        raise InputError(f"transcripts cannot be written to {path}: {error.strerror}") from None
    if opening not in (b"", _HEADING.encode()):
        raise InputError(f"{path} exists and holds no transcripts, so it is left alone; name another file")


def write_transcripts(path: Path, title: str, groups: Sequence[Group], codec: Codec) -> None:
    lines = [_HEADING + _printable(title)]
    for group in groups:
        for number, rollout in enumerate(group.rollouts, 1):
            lines += ["", f"=== problem {_printable(group.problem.id)}, sample {number}: {summary_of(rollout)}"]
            for label, text in parts_of(rollout, codec):
                # Indented, so that no text can pass for a label.
                lines += [f"--- {label}", *(f"    {_printable(line)}".rstrip() for line in text.split("\n"))]
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")


def summary_of(rollout: Rollout) -> str:
    verdict = "correct" if rollout.correct else "wrong" if rollout.verdict.status == "ok" else rollout.verdict.status
    return f"{verdict}, ending: {rollout.ending}" if rollout.ending else verdict


def parts_of(rollout: Rollout, codec: Codec) -> Iterator[tuple[str, str]]:
    contexts: dict[int, tuple[int, ...]] = {}
    has_seats, label = any(turn.seat for turn in rollout.turns), ""
    for number, turn in enumerate(rollout.turns, 1):
        seat, read = f", seat {turn.seat}" * has_seats, contexts.get(turn.seat)
        if read and turn.context[: len(read)] == read:
            yield label + seat, codec.text(turn.context[len(read) :])
        else:
            yield f"{'new prompt' if read else 'prompt'}{seat}", codec.text(turn.context)
        invalid = " (invalid)" if turn.step and not turn.step.valid else ""
        yield f"reply {number}{seat}{invalid}", codec.text(turn.tokens)
        contexts[turn.seat] = turn.context + turn.tokens
        label = f"observation {number}{' (cut)' if turn.observation_cut else ''}"
    if rollout.steps and any(last := rollout.steps[-1].texts):
        yield "last observation (not read)", "\n".join(last)[:2000]
    if rollout.problem.answer:
        yield "gold answer", rollout.problem.answer


def _printable(text: str) -> str:
    return "".join(char if char.isprintable() or char == "\t" else ascii(char)[1:-1] for char in text)


_PROBLEMS = 4
_MOST_PARTS = 20
_MOST_CHARACTERS = 1500
"""Of one sample's texts together."""
_GAP = " […] "


def pick_samples(groups: Sequence[Group], codec: Codec) -> list[Sample]:
    """The first response to each of a few evenly spaced problems. No verdict plays a part in the choice."""
    places = sorted({part * len(groups) // _PROBLEMS for part in range(_PROBLEMS)})
    firsts = [(groups[place].problem.id, groups[place].rollouts[0]) for place in places]
    return [Sample(shared_text(problem), summary_of(first), _parts(first, codec)) for problem, first in firsts]


def _parts(rollout: Rollout, codec: Codec) -> list[tuple[str, str]]:
    """A tool's answer may quote a key or a path."""
    return _shortened([(label, shared_text(text)) for label, text in parts_of(rollout, codec)])


def _shortened(parts: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """The longest texts lose their middles, as the answer comes last."""
    if len(parts) > _MOST_PARTS:
        parts = [*parts[: _MOST_PARTS // 2], ("turns left out", ""), *parts[-(_MOST_PARTS // 2) :]]
    cap = _MOST_CHARACTERS
    while sum(min(len(text), cap) for _, text in parts) > _MOST_CHARACTERS:
        cap -= 1
    kept = (cap - len(_GAP)) // 2
    return [(label, text if len(text) <= cap else f"{text[:kept]}{_GAP}{text[-kept:]}") for label, text in parts]
