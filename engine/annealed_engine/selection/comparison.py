"""Scores candidates on held-out rows, and chooses among them.

The held-out rows fall into parts. A loss is kept as one jackknife pseudo-value per part,

    v_g = G * loss(all rows) - (G - 1) * loss(all but part g)

so that any metric, a sum over rows or not, has a standard error, paired between candidates, and
can be averaged over some of the parts alone.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from annealed_engine.classifier.calibration import Calibration, fit_calibration
from annealed_engine.metrics.summary import macro_f1, ranking_metric
from annealed_engine.numerics.arrays import Doubles, Flags, Floats, Indices
from annealed_engine.settings import CriterionName

PARTS = 20
"""Enough for a steady standard error, and few enough to work out a metric once for each."""
_INNER_FOLDS = 5
"""Each fifth of the held-out rows is predicted by the choices of the other four."""
_ADDED_UP = 0.985
"""A committee's loss with its folds added up is about this share of theirs."""
_FLAWLESS = 0.002
"""With no error and this Brier score, there is nothing left for a committee to add."""
_SAME_SIZE = 1.05
"""Files within a few percent differ only in how their settings happen to be spelt."""
_LEAST_PROBABILITY = 1e-15
"""Keeps logarithms finite."""


@dataclass(frozen=True, eq=False)
class Estimate:
    """A loss, with its jackknife pseudo-value for each part of the rows."""

    value: float
    by_part: Doubles

    @property
    def standard_error(self) -> float:
        return _standard_error(self.by_part)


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
        if self.criterion == "macro_f1":
            criterion = self._shortfall(macro_f1, decisions)
        elif self.criterion in ("auc", "average_precision"):
            ranking = partial(ranking_metric, self.criterion, positive=self.positive)
            criterion = self._shortfall(ranking, probabilities)
        else:
            criterion = means[self.criterion]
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
            self.baseline.brier.value - losses.brier.value > 2 * _standard_error(gains) + 1e-6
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

    def _shortfall(self, metric: Callable[..., float | None], answers: NDArray[Any]) -> Estimate:
        """How far below 1 a metric is that is no sum over rows."""

        def loss(parts: Flags) -> float:
            rows = parts[self.parts]
            return 1 - (metric(self.labels[rows], answers[rows], self.weights[rows]) or 0)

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


class Contender(Protocol):
    """What `choose` needs to know of a candidate."""

    @property
    def losses(self) -> Losses: ...

    @property
    def bytes(self) -> int: ...

    @property
    def is_favoured(self) -> bool:
        """Whether it does better than held-out rows show, like a committee's folds added up."""


C = TypeVar("C", bound=Contender)


def choose(
    contenders: Sequence[C], parts: Flags | slice = slice(None), *, by_size: bool = True
) -> C:
    """The best or, `by_size`, the smallest of those that tie with it; judged on `parts` alone.

    An error rate on few rows ties almost anything. So ties by the criterion are compared by the
    Brier score, which is far steadier, before size decides.
    """
    tied = list(contenders)
    is_favouring = all(each.losses.error or each.losses.brier.value > _FLAWLESS for each in tied)
    for name in ("criterion", "brier"):
        by_part = {
            each: getattr(each.losses, name).by_part[parts]
            * (_ADDED_UP if is_favouring and each.is_favoured else 1)
            for each in tied
        }
        tied = _ties(tied, by_part.__getitem__)
    if is_favouring:
        tied = [each for each in tied if each.is_favoured] or tied
    small_enough = _SAME_SIZE * min(each.bytes for each in tied) if by_size else np.inf
    smallest = [each for each in tied if each.bytes <= small_enough]
    return min(smallest, key=lambda each: each.losses.brier.by_part[parts].mean())


def _ties(contenders: Sequence[C], loss: Callable[[C], Doubles]) -> list[C]:
    """Those within one paired standard error of the best."""
    best = min(map(loss, contenders), key=np.mean)
    return [
        each
        for each in contenders
        if (gap := loss(each) - best).mean() <= _standard_error(gap) + 1e-12
    ]


def _standard_error(by_part: Doubles) -> float:
    return float(by_part.std() / np.sqrt(max(len(by_part) - 1, 1)))
