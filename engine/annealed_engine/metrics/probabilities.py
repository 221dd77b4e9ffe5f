"""The metrics of probabilities: how true they are, and how well they rank the rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from annealed_engine.metrics.confusion import ratio, totals
from annealed_engine.metrics.intervals import Interval, bounded, effective_rows, wilson
from annealed_engine.metrics.ranking import Ranking, rounded
from annealed_engine.numerics.arrays import Doubles, Floats, Indices

CALIBRATION_BINS = 15
"""More would show finer miscalibration, but the noise in each would inflate the error."""
CURVE_CLASSES = 10
"""Only so many classes, the rarest, get curves."""
_SMALLEST_PROBABILITY = float(np.finfo(np.float64).eps)


@dataclass(frozen=True, eq=False)
class ProbabilityMetrics:
    """The metrics of some rows' probabilities. Each row has a known class and a weight."""

    labels: Indices
    probabilities: Floats
    mass: Doubles
    positive: int | None
    """Of two classes, the one whose ranking is reported. Otherwise all are averaged."""

    @classmethod
    def of(
        cls, labels: Indices, probabilities: Floats, mass: Doubles, positive: int | None
    ) -> "ProbabilityMetrics":
        counted = (labels >= 0) & (mass > 0)
        if counted.all():
            return cls(labels, probabilities, mass, positive)
        return cls(labels[counted], probabilities[counted], mass[counted], positive)

    def figures(self) -> dict[str, Any]:
        """The metrics that are single numbers."""
        return {
            "log_loss": self._mean(self.log_losses),
            "brier_score": self._brier_score(),
            "calibration_error": self._reliability[0],
            "auc": self.over_classes("auc"),
            "auc_interval": self.interval("auc", effective_rows(self.mass)),
            "average_precision": self.over_classes("average_precision"),
            "lift": self.over_classes("lift"),
        }

    def curves(self, classes: Sequence[str]) -> dict[str, Any]:
        rarest = sorted(self._ranked, key=lambda index: self.support[index])
        reported = [index for index in rarest if self.positive in (None, index)]
        return {
            "reliability": self._reliability[1],
            "calibration": self._calibration(),
            "precision_recall": [
                {"label": classes[index], **self._ranking(index).precision_recall}
                for index in rarest[:CURVE_CLASSES]
            ],
            "gains": [
                {"label": classes[index], **self._ranking(index).gains}
                for index in reported[:CURVE_CLASSES]
            ],
        }

    def of_class(self, index: int) -> dict[str, float | None]:
        if index not in self._ranked:
            return {"auc": None, "average_precision": None}
        ranking = self._ranking(index)
        return {"auc": ranking.auc, "average_precision": ranking.average_precision}

    def over_classes(self, metric: str) -> float | None:
        """A metric of `Ranking`: that of the positive class, or else its mean over the classes."""
        values = [getattr(ranking, metric) for ranking in self._reported]
        return ratio(sum(values), len(values))

    def interval(self, metric: str, rows: float) -> Interval:
        if not (rankings := self._reported):
            return None
        rows_per_mass = rows / self.mass.sum()
        variances = [getattr(each, f"{metric}_variance") / rows_per_mass for each in rankings]
        # A pair of rows in the wrong order counts against two classes, at most.
        variance = sum(variances) / len(rankings) ** 2 * min(len(rankings), 2)
        fewest = min(min(each.hit_mass, each.miss_mass) for each in rankings) * rows_per_mass
        return bounded(self.over_classes(metric), variance, fewest * len(rankings))

    @cached_property
    def support(self) -> Doubles:
        return totals(self.labels, self.mass, self.probabilities.shape[1])

    @cached_property
    def log_losses(self) -> Doubles:
        return -np.log(np.maximum(self._of_truth, _SMALLEST_PROBABILITY))

    @cached_property
    def _of_truth(self) -> Doubles:
        return self.probabilities[np.arange(len(self.labels)), self.labels].astype(np.float64)

    @cached_property
    def _ranked(self) -> dict[int, "Ranking | None"]:
        """The classes that have rows and rivals, each with its ranking once that is asked for."""
        present = np.flatnonzero(self.support).tolist()
        return dict.fromkeys(present if len(present) > 1 else ())

    def _ranking(self, index: int) -> "Ranking":
        if (ranking := self._ranked[index]) is None:
            ranking = Ranking.of(self.probabilities[:, index], self.labels == index, self.mass)
            self._ranked[index] = ranking
        return ranking

    @property
    def _reported(self) -> list["Ranking"]:
        return [self._ranking(index) for index in self._ranked if self.positive in (None, index)]

    def _mean(self, per_row: Doubles) -> float | None:
        return ratio(float(self.mass @ per_row), self.mass.sum())

    def _brier_score(self) -> float | None:
        squares = np.einsum("ij,ij->i", self.probabilities, self.probabilities, dtype=np.float64)
        distances = np.maximum(squares - 2 * self._of_truth + 1, 0)
        # With two classes the custom is to count only one, since the other mirrors it.
        return self._mean(distances / 2 if len(self.support) == 2 else distances)

    @cached_property
    def _reliability(self) -> tuple[float | None, dict[str, list[float]]]:
        """How often the likeliest class is right, in equal bins of its probability."""
        likeliest = self.probabilities.argmax(axis=1)
        confidence = self.probabilities[np.arange(len(likeliest)), likeliest]
        bins = np.minimum((confidence * CALIBRATION_BINS).astype(np.intp), CALIBRATION_BINS - 1)
        mass = totals(bins, self.mass, CALIBRATION_BINS)
        promised = totals(bins, self.mass * confidence, CALIBRATION_BINS)
        right = totals(bins, self.mass * (likeliest == self.labels), CALIBRATION_BINS)
        filled = mass > 0
        return ratio(np.abs(promised - right).sum(), mass.sum()), {
            "confidence": rounded(promised[filled] / mass[filled]),
            "accuracy": rounded(right[filled] / mass[filled]),
            "share": rounded(mass[filled] / mass.sum()),
        }

    def _calibration(self) -> dict[str, list[float]] | None:
        """How often the positive class occurs, in tenths of the rows by its probability."""
        if self.positive is None or not len(self.labels):
            return None
        scores = self.probabilities[:, self.positive]
        bins = np.searchsorted(np.quantile(scores, np.arange(1, 10) / 10), scores)
        filled = np.unique(bins)
        mass, squares, promised, hits = (
            np.bincount(bins, self.mass * each)[filled]
            for each in (1, self.mass, scores, self.labels == self.positive)
        )
        low, high = np.array(list(map(wilson, hits / mass, mass**2 / squares))).T
        return {
            "probability": rounded(promised / mass),
            "frequency": rounded(hits / mass),
            "low": rounded(low),
            "high": rounded(high),
            "share": rounded(mass / mass.sum()),
        }
