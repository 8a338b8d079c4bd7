"""One entrant's search: which trials to run next, given how the earlier ones went, and which of them to choose.

It tries the defaults and a few values of the declared options, then a ladder of learning rates with the best of those,
and spends what is left of the cap on the options again.
"""

from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any

from zoo.api import InputError
from zoo.harness.registry.entrants import Entrant
from zoo.harness.setup.compatibility import what_is_missing
from zoo.harness.setup.setup import Setup
from zoo.harness.tuning.ladder import best_rung, next_rung
from zoo.harness.tuning.space import RATE, option_points
from zoo.harness.tuning.stored import Choice, Outcome, changes, options_of
from zoo.log import log
from zoo.results.formats.remarks import show_values
from zoo.results.metrics import DEFAULT_METRIC, sign
from zoo.results.records import Record

Values = dict[str, float]
_FIRST_RUNGS = (0, 1, -1)


@dataclass(frozen=True)
class Trial(Entrant):
    title: str = ""

    @property
    def name(self) -> str:
        return f"{super().name}, trial with {self.title}"


@dataclass
class Search:
    entrant: Entrant
    cap: int
    metric: str
    rate: float | None
    """The entrant's own learning rate. None if its name fixes it."""
    points: list[Values]
    """Values for its options, the defaults first."""
    options: dict[str, Any]
    fingerprint: str
    """Taken before the trials, as a plugin's file may be edited while they run."""
    tried: list[tuple[Values, list[Record]]] = field(default_factory=list)
    """Each trial, with a run per seed."""
    is_broken: bool = False

    @classmethod
    def of(cls, entrant: Entrant, cap: int, setup: Setup, metric: str = DEFAULT_METRIC) -> "Search | None":
        plugins = entrant.build()
        if missing := what_is_missing(setup, plugins):
            raise InputError(f"{entrant.name}: {missing}")
        rate = (
            None
            if RATE in plugins.algorithm.model_fields_set
            else setup.settings(plugins.algorithm, plugins.settings).lr
        )
        points = option_points(entrant, cap, setup)
        if rate is None and len(points) < 2 and not points[0]:
            log.info(f"note: {entrant.name} has nothing left to tune, so it gets no trials")
            return None
        return cls(entrant, cap, metric, rate, points, options_of(plugins), plugins.fingerprint())

    def next_values(self) -> list[Values]:
        """Trials that can run side by side. There are none once the search has ended."""
        wanted = [values for values in self._wanted() if not self._has_tried(values)]
        return [] if self.is_broken else wanted[: self.cap - len(self.tried)]

    @property
    def runs(self) -> list[Record]:
        return [run for _, runs in self.tried for run in runs]

    def trial(self, values: Values) -> Trial:
        changed = changes(values, self._at(self.points[0], 0))
        return replace(Trial(**vars(self.entrant)), values=changed, title=show_values(values))

    def score(self, values: Values) -> float | None:
        """None for a failed trial."""
        runs = next(runs for own, runs in self.tried if own == values)
        return None if any(run.error for run in runs) else fmean(run.metrics.get(self.metric) or 0 for run in runs)

    def best(self) -> Values | None:
        point = self._best_point(self._early_points, 0)
        rung = best_rung(self._ladder(point)) if self.rate else 0
        if rung is None:
            return None
        values = self._at(self._best_point([point, *self._late_points], rung), rung)
        return None if self.score(values) is None else values

    def values_tried(self, key: str) -> list[float]:
        return sorted({values[key] for values, _ in self.tried if key in values})

    def choice(self) -> Choice | None:
        values = self.best()
        if values is None:
            return None
        spans = {key: self.values_tried(key) for key in values}
        return Choice(
            values=values,
            at_edge=[key for key, span in spans.items() if len(span) > 1 and values[key] in (span[0], span[-1])],
            trials=[Outcome(values=own, score=self.score(own)) for own, _ in self.tried],
            cap=self.cap,
            metric=self.metric,
            seeds=len(self.tried[0][1]),
            options=self.options,
            fingerprint=self.fingerprint,
        )

    @property
    def _early_points(self) -> list[Values]:
        """With a learning rate to search, these get half of what its first rungs leave of the cap."""
        return self.points[: 1 + max(self.cap - len(_FIRST_RUNGS), 0) // 2] if self.rate else self.points

    @property
    def _late_points(self) -> list[Values]:
        return self.points[len(self._early_points) :]

    def _wanted(self) -> list[Values]:
        early = [self._at(point, 0) for point in self._early_points]
        if not self.rate or (len(early) > 1 and not all(map(self._has_tried, early))):
            return early
        point = self._best_point(self._early_points, 0)
        ladder = self._ladder(point)
        if not ladder.keys() >= set(_FIRST_RUNGS):
            return [self._at(point, rung) for rung in _FIRST_RUNGS]
        further = min(ladder) - 1 if all(map(_lost_everything, self.runs)) else next_rung(ladder)
        if further is not None:
            return [self._at(point, further)]
        return [self._at(late, best_rung(ladder) or 0) for late in self._late_points]

    def _ladder(self, point: Values) -> dict[int, float | None]:
        rungs = {rung: self._at(point, rung) for rung in range(-self.cap, self.cap)}
        return {rung: self._merit(values) for rung, values in rungs.items() if self._has_tried(values)}

    def _best_point(self, points: list[Values], rung: int) -> Values:
        """The earliest of equals, so the defaults win a tie."""
        merits = [self._merit(self._at(point, rung)) for point in points]
        scored = [(merit, -place) for place, merit in enumerate(merits) if merit is not None]
        return points[-max(scored)[1]] if scored else points[0]

    def _merit(self, values: Values) -> float | None:
        score = self.score(values) if self._has_tried(values) else None
        return None if score is None else sign(self.metric) * score

    def _has_tried(self, values: Values) -> bool:
        return any(own == values for own, _ in self.tried)

    def _at(self, point: Values, rung: int) -> Values:
        return {RATE: self.rate * 2.0**rung, **point} if self.rate else point


def _lost_everything(run: Record) -> bool:
    """Trials that tie in this way were all too fast, unlike those of a model that never solved a problem."""
    began_with_some = bool(run.batches and run.batches[0].get("accuracy"))
    return bool(run.error) or (began_with_some and run.metrics.get("pass@1") == 0)
