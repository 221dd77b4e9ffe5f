"""How good decisions and probabilities are, as JSON whose size does not grow with the rows.

The definitions are scikit-learn's, computed here because its checks of the input cost more than
the arithmetic on a small table. Three kinds of row need a rule:

- A row without a label is counted and left out.
- A row whose class the model does not know is wrong whatever was decided; such rows make one
  further class, labelled `None`. They have no probability, so those metrics leave them out.
- A row on which the model abstained is left out of the metrics of decisions.
"""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from annealed_engine.columns.labels import UNKNOWN_CLASS, UNLABELLED
from annealed_engine.columns.segments import Segmentation
from annealed_engine.metrics.confusion import Confusion, ratio
from annealed_engine.metrics.headline import HeadlineSpec, measure_headline
from annealed_engine.metrics.intervals import effective_rows, wilson
from annealed_engine.metrics.probabilities import ProbabilityMetrics
from annealed_engine.metrics.ranking import accuracy_by_coverage
from annealed_engine.numerics.arrays import Doubles, Flags, Floats, Indices


def measure(
    labels: Indices,
    decisions: Indices,
    probabilities: Floats,
    classes: Sequence[str],
    *,
    costs: Floats | None = None,
    weights: Floats | None = None,
    positive: int | None = None,
    spec: HeadlineSpec | None = None,
    segments: Sequence[Segmentation] = (),
    before: dict[str, Any] | None = None,
) -> dict[str, Any]:
    """Every metric; one that these rows leave undefined is `None`.

    `labels` index `classes`, or are `UNLABELLED` or `UNKNOWN_CLASS`. `decisions` index them too,
    and are negative where the model abstained. `costs` is (true, predicted). The metrics of
    ranking are those of the class `positive`, or else the mean over the classes. `before` are the
    metrics of the same rows under other decisions, which lend those of the probabilities.
    """
    spec = spec or HeadlineSpec("error" if costs is None else "mean_cost", costs)
    mass = np.ones(len(labels)) if weights is None else weights.astype(np.float64)
    rows = _Rows(labels, decisions, probabilities, mass, classes, costs, positive, spec, before)
    return {
        **rows.figures(),
        "positive_class": None if positive is None else classes[positive],
        **rows.tables(),
        "segments": [found for each in segments for found in rows.by_segment(each)],
    }


@dataclass(frozen=True, eq=False)
class _Rows:
    """Labels and predictions, with the terms on which they are measured."""

    labels: Indices
    decisions: Indices
    probabilities: Floats
    mass: Doubles
    classes: Sequence[str]
    costs: Floats | None
    positive: int | None
    spec: HeadlineSpec
    before: dict[str, Any] | None

    def figures(self) -> dict[str, Any]:
        labelled, confusion, mass = self.labels != UNLABELLED, self._confusion, self._answered_mass
        return {
            **(self.before or {}),
            "headline": self._headline(),
            "rows": int(labelled.sum()),
            "unlabelled_rows": int((~labelled).sum()),
            "unknown_class_rows": int((self.labels == UNKNOWN_CLASS).sum()),
            "abstained_rows": int((labelled & ~self._answered).sum()),
            "coverage": self._coverage,
            "error": confusion.error,
            "error_interval": wilson(confusion.error, effective_rows(mass)),
            "baseline_error": confusion.baseline_error,
            "balanced_accuracy": confusion.balanced_accuracy,
            "macro_f1": confusion.macro_f1,
            "mean_cost": confusion.mean_cost(self.costs),
            **self._of_positive_class(),
            **({} if self.before else self._scored.figures()),
        }

    def tables(self) -> dict[str, Any]:
        answered, names = np.flatnonzero(self._answered), self._names
        decisions = self.decisions[answered]
        per_class = enumerate(zip(names, self._confusion.per_class(), strict=True))
        return {
            **({} if self.before else self._scored.curves(self.classes)),
            "accuracy_by_coverage": accuracy_by_coverage(
                self.probabilities[answered, decisions],
                decisions == self.labels[answered],
                self._answered_mass,
                self._coverage or 0.0,
            ),
            **self._confusion.tables(names),
            "per_class": [
                {"label": name, **self._ranking_of(index), **decided}
                for index, (name, decided) in per_class
            ],
        }

    def by_segment(self, segmentation: Segmentation) -> Iterator[dict[str, Any]]:
        """The figures of each segment that has a labelled row."""
        # The narrowest type, which NumPy sorts by radix.
        codes = segmentation.codes.astype(np.min_scalar_type(len(segmentation.segments)))
        insides = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])
        known = (self.before or {}).get("segments", ())
        before = (each for each in known if each["column"] == segmentation.column)
        for segment, inside in zip(segmentation.segments, insides, strict=False):
            if ((labels := self.labels.take(inside)) == UNLABELLED).all():
                continue
            rows = replace(
                self,
                labels=labels,
                decisions=self.decisions.take(inside),
                probabilities=self.probabilities.take(inside, axis=0),
                mass=self.mass.take(inside),
                before=next(before, None),
            )
            yield {"column": segmentation.column, **asdict(segment), **rows.figures()}

    def _headline(self) -> dict[str, Any] | None:
        known: dict[str, Any] | None = (self.before or {}).get("headline")
        if known and known["metric"] == self.spec.metric and not self.spec.by_decisions:
            return known
        return measure_headline(
            self.spec, self.classes, self._confusion, self._answered_mass, self._scored
        )

    def _ranking_of(self, index: int) -> dict[str, Any]:
        return self.before["per_class"][index] if self.before else self._scored.of_class(index)

    def _of_positive_class(self) -> dict[str, Any]:
        """Shares of the answered rows, each with its interval. All are `None` without one."""
        cells = self._confusion
        is_positive, is_flagged = cells.true == self.positive, cells.predicted == self.positive
        mass, anything = cells.mass, np.full(len(cells.mass), True)
        figures: dict[str, Any] = {}
        for name, part, whole in (
            ("prevalence", is_positive, anything),
            ("positive_rate", is_flagged, anything),
            ("precision", is_positive, is_flagged),
            ("recall", is_flagged, is_positive),
        ):
            share = ratio(mass[part & whole].sum(), mass[whole].sum())
            figures[name] = share = None if self.positive is None else share
            rows = ratio(mass[whole].sum() ** 2, cells.squares[whole].sum())
            figures[f"{name}_interval"] = wilson(share, rows or 0.0)
        return figures

    @cached_property
    def _answered(self) -> Flags:
        answered: Flags = (self.labels != UNLABELLED) & (self.decisions >= 0)
        return answered

    @cached_property
    def _answered_mass(self) -> Doubles:
        return self.mass[self._answered]

    @cached_property
    def _coverage(self) -> float | None:
        return ratio(self._answered_mass.sum(), self.mass[self.labels != UNLABELLED].sum())

    @cached_property
    def _names(self) -> list[str | None]:
        return [*self.classes, None] if (self.labels == UNKNOWN_CLASS).any() else [*self.classes]

    @cached_property
    def _confusion(self) -> Confusion:
        labels, decisions = self.labels[self._answered], self.decisions[self._answered]
        truth = np.where(labels >= 0, labels, len(self.classes))
        return Confusion.of(truth, decisions, self._answered_mass, len(self._names))

    @cached_property
    def _scored(self) -> ProbabilityMetrics:
        return ProbabilityMetrics.of(self.labels, self.probabilities, self.mass, self.positive)
