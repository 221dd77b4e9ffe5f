"""Measures predictions for held-out rows, so that candidates can be compared.

The held-out rows fall into parts. A loss is kept as one jackknife pseudo-value per part,

    v_g = G * loss(all rows) - (G - 1) * loss(all but part g)

so that any metric, a sum over rows or not, has a standard error, paired between candidates, and
can be averaged over some of the parts alone.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from annealed_engine.classifier.calibration import Calibration, fit_calibration
from annealed_engine.metrics.confusion import Confusion
from annealed_engine.metrics.probabilities import ProbabilityMetrics
from annealed_engine.numerics.arrays import Doubles, Flags, Floats, Indices
from annealed_engine.settings import CriterionName

PARTS = 20
"""Enough for a steady standard error, and few enough to work out a metric once for each."""
_INNER_FOLDS = 5
"""Each fifth of the held-out rows is predicted by the choices of the other four."""
_LEAST_PROBABILITY = 1e-15
"""Keeps logarithms finite."""


@dataclass(frozen=True, eq=False)
class Estimate:
    """A loss, with its jackknife pseudo-value for each part of the rows."""

    value: float
    by_part: Doubles

    @property
    def standard_error(self) -> float:
        return standard_error_of(self.by_part)


@dataclass(frozen=True, eq=False)
class Losses:
    """What an evaluator measures of one candidate."""

    criterion: Estimate
    brier: Estimate
    error: float
    log_loss: float


@dataclass(frozen=True, eq=False)
class Evaluator:
    """Measures predictions for the held-out rows of every fold, which lie end to end."""

    criterion: CriterionName
    labels: Indices
    weights: Floats
    parts: Indices
    """Each row's part of the jackknife."""
    costs: Floats
    """With the class weights in them."""
    positive: int | None = None

    def __call__(self, decisions: Indices, probabilities: Floats) -> Losses:
        labels = self.labels
        of_truth = probabilities[np.arange(len(labels)), labels]
        means = {
            "error": self._mean(decisions != labels),
            "cost": self._mean(self.costs[labels, decisions]),
            "log_loss": self._mean(-np.log(np.maximum(of_truth, _LEAST_PROBABILITY))),
        }
        brier = self._mean(np.einsum("rc,rc->r", probabilities, probabilities) - 2 * of_truth + 1)
        criterion = means.get(self.criterion) or self._shortfall(decisions, probabilities)
        return Losses(criterion, brier, means["error"].value, means["log_loss"].value)

    @property
    def part_count(self) -> int:
        return int(self.parts.max()) + 1

    @cached_property
    def baseline(self) -> Losses:
        """The losses of giving every row the class shares."""
        shares, rows = class_shares(self.labels, self.weights, len(self.costs)), len(self.labels)
        return self(np.full(rows, shares.argmax()), np.broadcast_to(shares, (rows, len(shares))))

    def beats_baseline(self, losses: Losses) -> bool:
        """Whether these losses are lower than the baseline's, by over two standard errors."""
        gains = self.baseline.brier.by_part - losses.brier.by_part
        is_clear = (
            self.baseline.brier.value - losses.brier.value > 2 * standard_error_of(gains) + 1e-6
        )
        return is_clear and losses.log_loss < self.baseline.log_loss

    def calibrate(self, scores: Floats, bias_directions: Doubles) -> Calibration:
        return fit_calibration(scores, self.labels, self.weights, bias_directions)

    def inner_folds(self) -> Iterator[tuple[Flags, Flags]]:
        """Nested validation: some parts to predict, and the others, on which choices are made."""
        parts = np.arange(self.part_count)
        for fold in range(min(_INNER_FOLDS, len(parts))):
            inside = parts % _INNER_FOLDS == fold
            yield inside, ~inside if len(parts) > 1 else inside

    def _mean(self, by_row: NDArray[Any]) -> Estimate:
        losses = np.bincount(self.parts, by_row * self.weights.astype(np.float64))
        masses = np.bincount(self.parts, self.weights)

        def loss(parts: Flags) -> float:
            return float(losses[parts].sum() / masses[parts].sum())

        return self._jackknife(loss)

    def _shortfall(self, decisions: Indices, probabilities: Floats) -> Estimate:
        """How far below 1 a criterion is that is no sum over rows."""

        def loss(parts: Flags) -> float:
            rows = parts[self.parts]
            labels, mass = self.labels[rows], self.weights[rows].astype(np.float64)
            if self.criterion == "macro_f1":
                confusion = Confusion.of(labels, decisions[rows], mass, len(self.costs))
                return 1 - (confusion.macro_f1 or 0)
            scored = ProbabilityMetrics.of(labels, probabilities[rows], mass, self.positive)
            return 1 - (scored.over_classes(self.criterion) or 0)

        return self._jackknife(loss)

    def _jackknife(self, loss: Callable[[Flags], float]) -> Estimate:
        """The estimate of a loss, which is a function of the parts that count."""
        count = self.part_count
        whole = loss(np.ones(count, dtype=bool))
        if count == 1:
            return Estimate(whole, np.array([whole]))
        without = np.array([loss(others) for others in ~np.eye(count, dtype=bool)])
        return Estimate(whole, count * whole - (count - 1) * without)


def class_shares(labels: Indices, weights: Floats | None, class_count: int) -> Floats:
    totals = np.bincount(labels, weights, class_count)
    shares: Floats = np.maximum(totals / totals.sum(), _LEAST_PROBABILITY).astype(np.float32)
    return shares


def standard_error_of(by_part: Doubles) -> float:
    return float(by_part.std() / np.sqrt(max(len(by_part) - 1, 1)))
