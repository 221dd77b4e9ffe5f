"""The metrics of probabilities: how true they are, and how well they rank the rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from annealed_engine.metrics.confusion import ratio, totals
from annealed_engine.metrics.intervals import Interval, bounded, effective_rows, wilson
from annealed_engine.numerics.arrays import Doubles, Flags, Floats, Indices

CALIBRATION_BINS = 15
"""More would show finer miscalibration, but the noise in each would inflate the error."""
CURVE_POINTS = 50
CURVE_CLASSES = 10
LIFT_SHARE = 0.1
"""Lift is reported for the top decile, as is usual."""

_GAIN_SHARES = np.array([1, 2, 3, 4, *range(5, 101, 5)]) / 100
_SMALLEST_PROBABILITY = float(np.finfo(np.float64).eps)


@dataclass(frozen=True, eq=False)
class ThresholdCounts:
    """A falling threshold on a score, and the mass of the rows at or above each of its steps."""

    thresholds: Floats
    hits: Doubles
    taken: Doubles

    @classmethod
    def of(cls, scores: Floats, is_hit: Flags, mass: Doubles) -> "ThresholdCounts":
        order = np.argsort(scores)[::-1]
        scores, mass = scores[order], mass[order]
        ends = np.append(np.flatnonzero(scores[1:] != scores[:-1]), len(scores) - 1)
        return cls(scores[ends], np.cumsum(mass * is_hit[order])[ends], np.cumsum(mass)[ends])

    @property
    def precision(self) -> Doubles:
        return self.hits / self.taken

    @property
    def recall(self) -> Doubles:
        return self.hits / float(self.hits[-1])


@dataclass(frozen=True, eq=False)
class Forecasts:
    """The probabilities of the rows that have a known class and a weight."""

    labels: Indices
    probabilities: Floats
    mass: Doubles
    positive: int | None
    """Of two classes, the one whose ranking is reported. Otherwise all are averaged."""

    @classmethod
    def of(
        cls, labels: Indices, probabilities: Floats, mass: Doubles, positive: int | None
    ) -> "Forecasts":
        counted = (labels >= 0) & (mass > 0)
        if counted.all():
            return cls(labels, probabilities, mass, positive)
        return cls(labels[counted], probabilities[counted], mass[counted], positive)

    def figures(self) -> dict[str, Any]:
        return {
            "log_loss": self._mean(self.log_losses),
            "brier_score": self._brier_score(),
            "calibration_error": self._reliability[0],
            "auc": self.auc,
            "auc_interval": self.interval("auc", effective_rows(self.mass)),
            "average_precision": self.average_precision,
            "lift": self._over_classes("lift"),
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

    @property
    def auc(self) -> float | None:
        return self._over_classes("auc")

    @property
    def average_precision(self) -> float | None:
        return self._over_classes("average_precision")

    def interval(self, metric: Literal["auc", "average_precision"], rows: float) -> Interval:
        if not (rankings := self._reported):
            return None
        rows_per_mass = rows / self.mass.sum()
        variances = [getattr(each, f"{metric}_variance") / rows_per_mass for each in rankings]
        # A pair of rows in the wrong order counts against two classes, at most.
        variance = sum(variances) / len(rankings) ** 2 * min(len(rankings), 2)
        fewest = min(min(each.hit_mass, each.miss_mass) for each in rankings) * rows_per_mass
        return bounded(self._over_classes(metric), variance, fewest * len(rankings))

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
    def _ranked(self) -> dict[int, "_Ranking | None"]:
        """The classes that have rows and rivals, each with its ranking once that is asked for."""
        present = np.flatnonzero(self.support).tolist()
        return dict.fromkeys(present if len(present) > 1 else ())

    def _ranking(self, index: int) -> "_Ranking":
        ranking = self._ranked[index] = self._ranked[index] or _Ranking.of(
            self.probabilities[:, index], self.labels == index, self.mass
        )
        return ranking

    @property
    def _reported(self) -> list["_Ranking"]:
        return [self._ranking(index) for index in self._ranked if self.positive in (None, index)]

    def _over_classes(self, metric: str) -> float | None:
        values = [getattr(ranking, metric) for ranking in self._reported]
        return ratio(sum(values), len(values))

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
            "confidence": _rounded(promised[filled] / mass[filled]),
            "accuracy": _rounded(right[filled] / mass[filled]),
            "share": _rounded(mass[filled] / mass.sum()),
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
            "probability": _rounded(promised / mass),
            "frequency": _rounded(hits / mass),
            "low": _rounded(low),
            "high": _rounded(high),
            "share": _rounded(mass / mass.sum()),
        }


@dataclass(frozen=True, eq=False)
class _Ranking:
    """How well one class's probability puts its rows, the hits, above the misses.

    A variance is that of rows which each have a mass of 1.
    """

    counts: ThresholdCounts
    """Down to the last hit."""
    hit_mass: float
    miss_mass: float

    @classmethod
    def of(cls, scores: Floats, is_hit: Flags, mass: Doubles) -> "_Ranking":
        # Rows below the last hit need no sorting, and with many classes that is nearly all.
        top = np.flatnonzero(scores >= scores[is_hit].min())
        counts = ThresholdCounts.of(scores[top], is_hit[top], mass[top])
        return cls(counts, float(counts.hits[-1]), float(mass @ ~is_hit))

    @cached_property
    def auc(self) -> float:
        return max(1 - float(_steps(self.counts.recall) @ _midpoints(self._fallout)), 0.0)

    @property
    def auc_variance(self) -> float:
        """DeLong's: from how far each hit, and each miss, stands from the right place."""
        recall, fallout, auc = self.counts.recall, self._fallout, self.auc
        of_hits = _steps(recall) @ (1 - _midpoints(fallout) - auc) ** 2
        of_misses = _steps(fallout) @ (_midpoints(recall) - auc) ** 2
        of_misses += (1 - fallout[-1]) * (1 - auc) ** 2
        return float(of_hits / self.hit_mass + of_misses / self.miss_mass)

    @cached_property
    def average_precision(self) -> float:
        return min(float(_steps(self.counts.recall) @ self.counts.precision), 1.0)

    @property
    def average_precision_variance(self) -> float:
        """As of a share of the hits."""
        return self.average_precision * (1 - self.average_precision) / self.hit_mass

    @property
    def lift(self) -> float:
        return float(self._gain_at(np.array([LIFT_SHARE]))[0] / LIFT_SHARE)

    @property
    def gains(self) -> dict[str, list[float]]:
        gain = self._gain_at(_GAIN_SHARES)
        return {
            "share": _rounded(_GAIN_SHARES),
            "gain": _rounded(gain),
            "lift": _rounded(gain / _GAIN_SHARES),
        }

    @property
    def precision_recall(self) -> dict[str, list[float]]:
        counts = self.counts
        points = _evenly_along(counts.recall)
        return {
            "threshold": counts.thresholds[points].tolist(),
            "precision": _rounded(counts.precision[points]),
            "recall": _rounded(counts.recall[points]),
        }

    @cached_property
    def _fallout(self) -> Doubles:
        """The share of the misses that are at or above each threshold."""
        return (self.counts.taken - self.counts.hits) / self.miss_mass

    def _gain_at(self, shares: Doubles) -> Doubles:
        """The share of the hits in these top shares of the rows. Tied rows come in any order."""
        taken = np.append(0.0, self.counts.taken / (self.hit_mass + self.miss_mass))
        gain: Doubles = np.interp(shares, taken, np.append(0.0, self.counts.recall))
        return gain


def _steps(rising: Doubles) -> Doubles:
    steps: Doubles = rising - np.append(0.0, rising[:-1])
    return steps


def _midpoints(rising: Doubles) -> Doubles:
    return rising - _steps(rising) / 2


def accuracy_by_coverage(
    confidence: Floats, is_right: Flags, mass: Doubles, coverage: float
) -> dict[str, list[float]]:
    """What each `min_confidence` would give, from the answered rows and their share of all."""
    counted = mass > 0
    if not counted.any():
        return {"min_confidence": [], "coverage": [], "accuracy": []}
    counts = ThresholdCounts.of(confidence[counted], is_right[counted], mass[counted])
    share = counts.taken / float(counts.taken[-1])
    points = _evenly_along(share)
    return {
        "min_confidence": counts.thresholds[points].tolist(),
        "coverage": _rounded(share[points] * coverage),
        "accuracy": _rounded(counts.precision[points]),
    }


def _evenly_along(shares: Doubles) -> Indices:
    """The steps at which a share that rises to 1 first reaches each of `CURVE_POINTS` marks."""
    return np.unique(np.searchsorted(shares, np.arange(1, CURVE_POINTS + 1) / CURVE_POINTS))


def _rounded(values: Doubles) -> list[float]:
    rounded: list[float] = values.round(6).tolist()
    return rounded
