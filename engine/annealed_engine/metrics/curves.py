"""The metrics of probabilities: how true they are, and how well they rank the rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from annealed_engine.metrics.confusion import ratio, totals
from annealed_engine.numerics.arrays import Doubles, Flags, Floats, Indices

CALIBRATION_BINS = 15
CURVE_POINTS = 50
CURVE_CLASSES = 10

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

    def summary(self, classes: Sequence[str]) -> dict[str, Any]:
        calibration_error, reliability = self._reliability()
        rarest = sorted(self._rankings, key=lambda index: self._support[index])[:CURVE_CLASSES]
        return {
            "log_loss": self._mean(-np.log(np.maximum(self._of_truth, _SMALLEST_PROBABILITY))),
            "brier_score": self._brier_score(),
            "calibration_error": calibration_error,
            "auc": self._over_classes("auc"),
            "average_precision": self.average_precision,
            "positive_class": None if self.positive is None else classes[self.positive],
            "reliability": reliability,
            "precision_recall": [
                {"label": classes[index], **self._rankings[index].curve} for index in rarest
            ],
        }

    def of_class(self, index: int) -> dict[str, float | None]:
        ranking = self._rankings.get(index)
        if ranking is None:
            return {"auc": None, "average_precision": None}
        return {"auc": ranking.auc, "average_precision": ranking.average_precision}

    @property
    def average_precision(self) -> float | None:
        return self._over_classes("average_precision")

    @cached_property
    def _support(self) -> Doubles:
        return totals(self.labels, self.mass, self.probabilities.shape[1])

    @cached_property
    def _of_truth(self) -> Doubles:
        return self.probabilities[np.arange(len(self.labels)), self.labels].astype(np.float64)

    @cached_property
    def _rankings(self) -> dict[int, "_Ranking"]:
        present = np.flatnonzero(self._support).tolist()
        if len(present) < 2:
            return {}
        return {
            index: _Ranking.of(self.probabilities[:, index], self.labels == index, self.mass)
            for index in present
        }

    def _over_classes(self, metric: str) -> float | None:
        values = [
            getattr(ranking, metric)
            for index, ranking in self._rankings.items()
            if self.positive in (None, index)
        ]
        return ratio(sum(values), len(values))

    def _mean(self, per_row: Doubles) -> float | None:
        return ratio(float(self.mass @ per_row), self.mass.sum())

    def _brier_score(self) -> float | None:
        squares = np.einsum("ij,ij->i", self.probabilities, self.probabilities, dtype=np.float64)
        distances = np.maximum(squares - 2 * self._of_truth + 1, 0)
        # With two classes the custom is to count only one, since the other mirrors it.
        return self._mean(distances / 2 if len(self._support) == 2 else distances)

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


@dataclass(frozen=True)
class _Ranking:
    """How well one class's probability puts its rows above the others."""

    auc: float
    average_precision: float
    curve: dict[str, list[float]]

    @classmethod
    def of(cls, scores: Floats, is_hit: Flags, mass: Doubles) -> "_Ranking":
        # Rows below the last hit need no sorting, and with many classes that is nearly all.
        top = np.flatnonzero(scores >= scores[is_hit].min())
        counts = ThresholdCounts.of(scores[top], is_hit[top], mass[top])
        precision, recall = counts.precision, counts.recall
        gained = recall - np.append(0.0, recall[:-1])
        misses = counts.taken - counts.hits
        outranking = (misses + np.append(0.0, misses[:-1])) / 2
        points = _evenly_along(recall)
        return cls(
            auc=max(1 - float(gained @ outranking / (mass @ ~is_hit)), 0.0),
            average_precision=min(float(gained @ precision), 1.0),
            curve={
                "threshold": counts.thresholds[points].tolist(),
                "precision": _rounded(precision[points]),
                "recall": _rounded(recall[points]),
            },
        )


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
