"""How well a score ranks the rows, from what a falling threshold on it takes in."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from annealed_engine.classifier.predictions import LabelledPredictions
from annealed_engine.metrics.confusion import ratio
from annealed_engine.numerics.arrays import Doubles, Flags, Floats, Indices

CURVE_POINTS = 50
"""The most points of a curve, so that the metrics' size does not grow with the rows."""
LIFT_SHARE = 0.1
"""Lift is reported for the top decile, as is usual."""
_GAIN_SHARES = np.array([1, 2, 3, 4, *range(5, 101, 5)]) / 100
"""Finest at the top, since a campaign often reaches only a few percent of the rows."""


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
class Ranking:
    """How well one class's probability puts its rows, the hits, above the misses.

    A variance is that of rows which each have a mass of 1.
    """

    counts: ThresholdCounts
    """The thresholds down to the last hit."""
    hit_mass: float
    miss_mass: float

    @classmethod
    def of(cls, scores: Floats, is_hit: Flags, mass: Doubles) -> "Ranking":
        # Rows below the last hit need no sorting, and with many classes that is nearly all.
        top = np.flatnonzero(scores >= scores[is_hit].min())
        counts = ThresholdCounts.of(scores[top], is_hit[top], mass[top])
        return cls(counts, float(counts.hits[-1]), float(mass @ ~is_hit))

    @cached_property
    def auc(self) -> float:
        return max(1 - float(_steps(self.counts.recall) @ _midpoints(self._fallout)), 0.0)

    @property
    def auc_variance(self) -> float:
        """DeLong's variance, from how far each hit and each miss stands from its right place."""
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
        """The variance that it would have as a share of the hits."""
        return self.average_precision * (1 - self.average_precision) / self.hit_mass

    @property
    def lift(self) -> float:
        return float(self._gain_at(np.array([LIFT_SHARE]))[0] / LIFT_SHARE)

    @property
    def gains(self) -> dict[str, list[float]]:
        gain = self._gain_at(_GAIN_SHARES)
        return {
            "share": rounded(_GAIN_SHARES),
            "gain": rounded(gain),
            "lift": rounded(gain / _GAIN_SHARES),
        }

    @property
    def precision_recall(self) -> dict[str, list[float]]:
        counts = self.counts
        points = _evenly_along(counts.recall)
        return {
            "threshold": counts.thresholds[points].tolist(),
            "precision": rounded(counts.precision[points]),
            "recall": rounded(counts.recall[points]),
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
        "coverage": rounded(share[points] * coverage),
        "accuracy": rounded(counts.precision[points]),
    }


def count_at_thresholds(
    held_out: LabelledPredictions, positive: int, asked: Sequence[float], own: float
) -> list[dict[str, float | None]]:
    """A two-class model's counts at each threshold `asked`, with no row abstained on.

    If none is asked, they are the model's `own`, each hundredth, and one for each hundredth of the
    rows, since a rare class has all its thresholds near 0.
    """
    scores = held_out.probabilities[:, positive]
    counts = ThresholdCounts.of(scores, held_out.labels == positive, held_out.mass)
    hits, taken = np.append(0.0, counts.hits), np.append(0.0, counts.taken)
    if not asked:
        marks = np.arange(101) / 100
        by_rows = counts.thresholds[np.searchsorted(counts.taken / taken[-1], marks)]
        asked = sorted({own, *marks.tolist(), *(float(f"{each:.4g}") for each in by_rows)})
    steps = np.searchsorted(-counts.thresholds, -np.array(asked, np.float32), side="right")
    positives, total = float(hits[-1]), float(taken[-1])
    return [
        {
            "threshold": threshold,
            "true_positives": found,
            "false_positives": called - found,
            "false_negatives": positives - found,
            "true_negatives": max(total - called - (positives - found), 0.0),
            "precision": ratio(found, called),
            "recall": ratio(found, positives),
            "rate": called / total,
        }
        for threshold, found, called in zip(
            asked, hits[steps].tolist(), taken[steps].tolist(), strict=True
        )
    ]


def _evenly_along(shares: Doubles) -> Indices:
    """The steps at which a share that rises to 1 first reaches each of `CURVE_POINTS` marks."""
    return np.unique(np.searchsorted(shares, np.arange(1, CURVE_POINTS + 1) / CURVE_POINTS))


def rounded(values: Doubles) -> list[float]:
    numbers: list[float] = values.round(6).tolist()
    return numbers
