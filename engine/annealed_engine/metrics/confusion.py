"""The metrics of decisions, all of which follow from the confusion matrix.

Throughout the metrics, the `mass` of a row is its weight, and that of several is the sum.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from annealed_engine.metrics.intervals import Interval, bounded
from annealed_engine.numerics.arrays import Doubles, Floats, Indices

MATRIX_CLASSES, LISTED_CONFUSIONS = 100, 20
"""The most that are shown, so that the metrics' size does not grow with the classes squared."""


@dataclass(frozen=True, eq=False)
class Confusion:
    """The cells of the confusion matrix that are not empty, which are few with many classes."""

    true: Indices
    predicted: Indices
    mass: Doubles
    squares: Doubles
    """The sums of the squared masses of their rows."""
    class_count: int

    @classmethod
    def of(cls, truth: Indices, decisions: Indices, mass: Doubles, class_count: int) -> "Confusion":
        places = truth.astype(np.int64) * class_count + decisions
        # Counting into every cell saves a sort, unless the cells outnumber the rows.
        cells = np.arange(min(class_count**2, len(places) + 1))
        if len(cells) > len(places):
            cells, places = np.unique(places, return_inverse=True)
        filled = np.flatnonzero(np.bincount(places))
        sums, squares = (totals(places, each, len(cells))[filled] for each in (mass, mass**2))
        true, predicted = np.divmod(cells[filled], class_count)
        return cls(true, predicted, sums, squares, class_count)

    @property
    def support(self) -> Doubles:
        return totals(self.true, self.mass, self.class_count)

    @property
    def called(self) -> Doubles:
        """The mass of the rows that were given each label."""
        return totals(self.predicted, self.mass, self.class_count)

    @property
    def hits(self) -> Doubles:
        return totals(self.true, self.mass * (self.true == self.predicted), self.class_count)

    @property
    def error(self) -> float | None:
        return ratio(self.mass[self.true != self.predicted].sum(), self.mass.sum())

    @property
    def baseline_error(self) -> float | None:
        support = self.support
        return ratio(support.sum() - support.max(), support.sum())

    @property
    def balanced_accuracy(self) -> float | None:
        return _mean_ratio(self.hits, self.support)

    @property
    def macro_f1(self) -> float | None:
        return _mean_ratio(2 * self.hits, self.support + self.called)

    def interval(self, metric: str, rows: float) -> Interval:
        """The interval of `balanced_accuracy` or `macro_f1`, by the delta method.

        Both are a mean over the classes of 2 * hits / size.
        """
        support, true, predicted = self.support, self.true, self.predicted
        other = predicted if metric == "macro_f1" else true
        sizes = support + totals(other, self.mass, self.class_count)
        present = np.count_nonzero(sizes)
        sizes = np.where(sizes > 0, sizes, np.inf)
        pull = 2 * self.hits / sizes**2
        slopes = (2 * (true == predicted) / sizes[true] - pull[true] - pull[other]) / present
        variance = float(self.mass @ slopes**2 * self.mass.sum()) / rows
        return bounded(getattr(self, metric), variance, rows * _harmonic_share(support))

    def mean_cost(self, costs: Floats | None) -> float | None:
        if costs is None:
            return self.error
        with_unknown = np.vstack([costs, np.ones(len(costs))])
        return ratio(self.mass @ with_unknown[self.true, self.predicted], self.mass.sum())

    def per_class(self) -> list[dict[str, Any]]:
        columns = self.hits.tolist(), self.support.tolist(), self.called.tolist()
        return [
            {
                "precision": ratio(hits, called),
                "recall": ratio(hits, support),
                "f1": ratio(2 * hits, support + called),
                "support": _amount(support),
                "predicted": _amount(called),
            }
            for hits, support, called in zip(*columns, strict=True)
        ]

    def tables(self, names: Sequence[str | None]) -> dict[str, Any]:
        """The matrix, over the most confused classes if there are many, and the worst cells."""
        trouble = self.support + self.called - 2 * self.hits
        shown = np.sort(np.argsort(-trouble, kind="stable")[:MATRIX_CLASSES])
        places = np.full(self.class_count, len(shown))
        places[shown] = np.arange(len(shown))
        # The cells of classes that are not shown land in a last row and column, which are cut off.
        matrix = np.zeros((len(shown) + 1, len(shown) + 1))
        matrix[places[self.true], places[self.predicted]] = self.mass
        if (matrix == matrix.round()).all():
            matrix = matrix.astype(np.int64)

        wrong = np.flatnonzero((self.true != self.predicted) & (self.mass > 0))
        worst = wrong[np.argsort(-self.mass[wrong], kind="stable")[:LISTED_CONFUSIONS]]
        return {
            "confusion_matrix": {
                "labels": [names[index] for index in shown],
                "counts": matrix[:-1, :-1].tolist(),
                "complete": len(shown) == self.class_count,
            },
            "top_confusions": [
                {
                    "true": names[self.true[cell]],
                    "predicted": names[self.predicted[cell]],
                    "count": _amount(float(self.mass[cell])),
                }
                for cell in worst
            ],
        }


def totals(groups: Indices, mass: Doubles, group_count: int) -> Doubles:
    return np.bincount(groups, mass, group_count).astype(np.float64, copy=False)


def ratio(part: float | np.floating[Any], whole: float | np.floating[Any]) -> float | None:
    return float(part / whole) if whole > 0 else None


def _harmonic_share(support: Doubles) -> float:
    """What share of its rows a mean over the classes is worth: all, if they are equally large."""
    shares = support[support > 0] / support.sum()
    return float(len(shares) ** 2 / (1 / shares).sum())


def _mean_ratio(parts: Doubles, wholes: Doubles) -> float | None:
    present = wholes > 0
    return ratio((parts[present] / wholes[present]).sum(), int(present.sum()))


def _amount(mass: float) -> float:
    """The mass, as an integer if it is whole, as that of unweighted rows is."""
    return int(mass) if mass.is_integer() else mass
