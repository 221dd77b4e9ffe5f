"""Temperature scaling, fitted on held-out rows (Guo et al., 2017).

    P = softmax(sharpness * s + bias)        s_j: the score of class j

The bias undoes the tilt that costs or class weights give the scores. Without them it stays zero,
so that calibration never reorders the classes.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from annealed_engine.numerics.arrays import Floats, Indices
from annealed_engine.numerics.lbfgs import Vector, minimize
from annealed_engine.numerics.softmax import softmax_in_place

_MOST_SCORES = 1_000_000
# Gaussian priors keep the fit finite when the held-out rows are few or all right.
_LOG_SHARPNESS_VARIANCE = 1.0
_BIAS_VARIANCE = 16.0
_LOG_SHARPNESS_RANGE = 12.0


@dataclass(frozen=True, eq=False)
class Calibration:
    """The factor on the class scores, and the bias of each, that make them log probabilities."""

    sharpness: float
    bias: Floats

    @classmethod
    def identity(cls, class_count: int) -> "Calibration":
        return cls(1.0, np.zeros(class_count, dtype=np.float32))


@dataclass(frozen=True, eq=False)
class ScoredRows:
    """Held-out rows as one model scored them."""

    scores: Floats
    """(rows, classes); minus infinity for a class that the model never gives."""
    labels: Indices
    weights: Floats


def fit_calibration(
    folds: Sequence[ScoredRows], class_count: int, *, fit_bias: bool
) -> Calibration:
    stride = sum(len(fold.labels) for fold in folds) * class_count // _MOST_SCORES + 1
    likelihoods = [_Likelihood(fold, stride, class_count) for fold in folds]
    rows = sum(len(each.weights) for each in likelihoods)
    total_weight = sum(float(each.weights.sum()) for each in likelihoods)
    if not total_weight:
        return Calibration.identity(class_count)
    variances = np.array([_LOG_SHARPNESS_VARIANCE, *[_BIAS_VARIANCE] * class_count])

    def unpack(point: Vector) -> Calibration:
        log_sharpness = np.clip(point[0], -_LOG_SHARPNESS_RANGE, _LOG_SHARPNESS_RANGE)
        return Calibration(float(np.exp(log_sharpness)), point[1:].astype(np.float32))

    def objective(point: Vector) -> tuple[float, Vector]:
        gradient = point / variances / rows
        value = float(point @ gradient) / 2
        for likelihood in likelihoods:
            loss, slope = likelihood(unpack(point))
            value += loss / total_weight
            gradient += slope / total_weight
        gradient[1:] *= fit_bias
        return value, gradient

    start = np.zeros(1 + class_count)
    return unpack(minimize(objective, start, max_iterations=50, tolerance=1e-5).point)


class _Likelihood:
    """The summed negative log likelihood of one fold, over scores laid out (classes, rows)."""

    def __init__(self, fold: ScoredRows, stride: int, class_count: int) -> None:
        self._classes = np.flatnonzero((fold.scores[:1] != -np.inf).any(axis=0))
        usable = np.flatnonzero(np.isin(fold.labels, self._classes))[::stride]
        scores = fold.scores[usable].T[self._classes]
        self.weights = fold.weights[usable]
        self._scores = np.ascontiguousarray(scores - scores.max(axis=0))
        self._truth = np.searchsorted(self._classes, fold.labels[usable]), np.arange(len(usable))
        self._class_count = class_count

    def __call__(self, calibration: Calibration) -> tuple[float, Vector]:
        """The value, and its gradient in the log of the sharpness and in the bias."""
        shares = self._scores * calibration.sharpness + calibration.bias[self._classes, None]
        of_truth = shares[self._truth]
        losses = softmax_in_place(shares, axis=0) - of_truth
        shares[self._truth] -= 1
        by_sharpness = calibration.sharpness * np.einsum("cr,cr->r", shares, self._scores)
        by_bias = np.bincount(self._classes, shares @ self.weights, self._class_count)
        return float(losses @ self.weights), np.append(by_sharpness @ self.weights, by_bias)
