"""Temperature scaling, fitted on held-out rows (Guo et al., 2017).

    P = softmax(sharpness * s + bias)        s_j: the score of class j

The bias undoes a known tilt of the scores, and is a sum of given directions. Without any it stays
zero, so that calibration does not reorder the classes.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from annealed_engine.numerics.arrays import Doubles, Floats, Indices
from annealed_engine.numerics.lbfgs import Vector, minimize
from annealed_engine.numerics.softmax import exponentiate, softmax_in_place

_MOST_SCORES = 1_000_000
"""Rows beyond these are thinned: a factor and a bias for each class need no more."""
# Gaussian priors keep the fit finite when the held-out rows are few or all right.
_LOG_SHARPNESS_VARIANCE = 1.0
_BIAS_VARIANCE = 16.0
"""Wider than that of the sharpness, since undoing a tilt may take several units of log odds."""
_LOG_SHARPNESS_RANGE = 12.0
"""Keeps the exponential finite when a step of the search overshoots."""


@dataclass(frozen=True, eq=False)
class Calibration:
    """The factor on the class scores, and the bias of each, that make them log probabilities."""

    sharpness: float
    bias: Floats

    @classmethod
    def identity(cls, class_count: int) -> "Calibration":
        return cls(1.0, np.zeros(class_count, dtype=np.float32))

    def apply(self, scores: Floats) -> Floats:
        """The probabilities. A row's are the same to the last bit, whatever rows come with it."""
        # Laid out (classes, rows), since NumPy reduces a short last axis slowly.
        shares = np.multiply(scores.T, self.sharpness, order="C")
        if self._has_bias:
            shares += self.bias[:, None]
        exponentiate(shares, axis=0)
        # `reduce` adds the classes in turn, but those of a lone row in pairs.
        shares /= np.add.accumulate(shares)[-1] if len(scores) == 1 else np.add.reduce(shares)
        return np.ascontiguousarray(shares.T)

    @cached_property
    def _has_bias(self) -> bool:
        return bool(self.bias.any())


def fit_calibration(
    scores: Floats, labels: Indices, weights: Floats, directions: Doubles
) -> Calibration:
    """The calibration of greatest posterior probability, given held-out rows' scores.

    A class that the model never gives scores minus infinity. The bias is a sum of multiples of
    `directions`, which is (directions, classes).
    """
    own = scores[np.arange(len(labels)), labels]
    usable = np.flatnonzero(own != -np.inf)[:: scores.size // _MOST_SCORES + 1]
    weights, truth = weights[usable], (labels[usable], np.arange(len(usable)))
    if not (total_weight := float(weights.sum())):
        return Calibration.identity(scores.shape[1])
    by_class = np.ascontiguousarray(scores[usable].T)
    by_class -= by_class.max(axis=0)
    finite = np.where(by_class == -np.inf, 0, by_class)
    variances = np.array([_LOG_SHARPNESS_VARIANCE, *[_BIAS_VARIANCE] * len(directions)])

    def unpack(point: Vector) -> Calibration:
        log_sharpness = np.clip(point[0], -_LOG_SHARPNESS_RANGE, _LOG_SHARPNESS_RANGE)
        return Calibration(
            float(np.exp(log_sharpness)), (point[1:] @ directions).astype(np.float32)
        )

    def objective(point: Vector) -> tuple[float, Vector]:
        calibration, of_prior = unpack(point), point / variances / len(usable)
        shares = by_class * calibration.sharpness + calibration.bias[:, None]
        of_truth = shares[truth]
        losses = softmax_in_place(shares, axis=0) - of_truth
        shares[truth] -= 1
        by_sharpness = calibration.sharpness * np.einsum("cr,cr->r", shares, finite)
        of_rows = np.append(by_sharpness @ weights, directions @ (shares @ weights))
        value = float(point @ of_prior) / 2 + float(losses @ weights) / total_weight
        return value, of_prior + of_rows / total_weight

    start = np.zeros(1 + len(directions))
    return unpack(minimize(objective, start, max_iterations=50, tolerance=1e-5).point)
