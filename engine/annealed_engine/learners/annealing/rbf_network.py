"""A radial basis network as a function of its centres, metric, widths and output weights.

    phi_k = exp(-r_k^2 d(x, w_k))        s = V' phi + b        K_kl = exp(-d(w_k, w_l))
    penalty = ridge / 2 * (trace V'KV + springs)

    w: centres    d = |A (x - w)|^2: the metric    r: sharpness    V: weights    b: bias

V'KV is the norm that a support vector machine penalises, so with many units the network behaves
like one. The springs hold each centre near the mean of the rows that it is nearest to, each r near
1, and A and V small. Descent works on R V, with R'R close to K, which is far better conditioned.
"""

from dataclasses import replace
from itertools import cycle

import numpy as np
from scipy.linalg.lapack import dtrtri

from annealed_engine.learners.annealing.metric_learning import (
    metric_gradient,
    metric_scale,
    row_lengths,
)
from annealed_engine.learners.annealing.network import (
    Arrays,
    Network,
    PullBack,
    Sweep,
    project_rows,
    root_mean_square,
    squared_norm,
    sum_rows,
)
from annealed_engine.numerics.arrays import Floats, Matrix
from annealed_engine.numerics.softmax import LOWEST_EXPONENT
from annealed_engine.structures.metric import Metric
from annealed_engine.structures.rbf import Rbf

_CENTRE_SPRING, _METRIC_SPRING, _SHARPNESS_SPRING, _WEIGHT_SPRING = 30.0, 300.0, 1_000.0, 0.01
"""Multiples of the ridge. Stiffer springs overfit less, but let the units adapt less too."""
_DAMPING = 0.08
"""Added to the diagonal of K, which is singular where centres coincide."""
_FAINTEST_EXPONENT = LOWEST_EXPONENT / 2
"""Activations are multiplied by small gradients, so they need more room above the denormals."""


class RbfNetwork(Network[Rbf]):
    """A radial network's scores and penalty, with their gradients.

    V'KV costs the square of the units. With several `turns`, the units take turns: a sweep scales
    up the share of a few, and so is right on average, as a batch of rows is.
    """

    def __init__(
        self, rbf: Rbf, anchors: Floats, *, ridge: float, deviation: float, turns: int = 1
    ) -> None:
        self._turns = cycle(slice(first, None, turns) for first in range(turns))
        self._rbf, self._anchors, self._ridge = rbf, anchors, ridge
        self._centre_spring = _CENTRE_SPRING / (deviation**2 * max(rbf.width, 1))
        columns_per_factor = rbf.width if rbf.metric.form == "euclidean" else 1
        self._metric_spring = _METRIC_SPRING * deviation**2 * columns_per_factor
        # Rounding can leave K short of positive definite, so this one is made in float64.
        exact = _overlaps(rbf.centres.astype(np.float64), rbf.metric, slice(None))
        root = np.linalg.cholesky(exact + _DAMPING * np.eye(rbf.units)).T
        self._unmix = dtrtri(root)[0].astype(np.float32)
        mixed, sharpness = (root @ rbf.weights).astype(np.float32), np.sqrt(rbf.precisions)
        self.values_per_row = 2 * rbf.units + len(rbf.bias)
        self.start = rbf.centres, rbf.metric.factors, sharpness, mixed, rbf.bias
        self.scales = (
            deviation / 2,
            metric_scale(rbf.metric),
            np.float32(0.2) * sharpness,
            4 + root_mean_square(mixed),
            1.0,
        )

    def sweep(self, parameters: Arrays) -> Sweep:
        centres, factors, sharpness, mixed, bias = parameters
        metric, precisions, weights = Metric(factors), np.square(sharpness), self._unmix @ mixed
        weighed = metric.weigh(centres)
        centre_lengths = np.einsum("kd,kd->k", weighed, centres)
        slopes = 2 * precisions[:, None] * weighed
        offsets = -np.stack([precisions, precisions * centre_lengths], axis=1)

        def score(matrix: Matrix) -> tuple[Floats, PullBack]:
            lengths = np.ones((2, matrix.shape[0]), centres.dtype)
            lengths[0], to_factors = row_lengths(metric, matrix)
            activations = project_rows(slopes, matrix)
            activations += offsets @ lengths
            np.exp(activations.clip(_FAINTEST_EXPONENT, 0, out=activations), out=activations)
            scores = weights.T @ activations
            scores += bias[:, None]

            def pull_back(gradient: Floats) -> Arrays:
                gradient = _flush_to_zero(gradient)
                by_exponents = weights @ gradient
                by_exponents *= activations
                return (
                    by_exponents @ matrix,
                    by_exponents @ lengths.T,
                    to_factors(-precisions @ by_exponents),
                    activations @ gradient.T,
                    sum_rows(gradient),
                )

            return scores, pull_back

        def finish(terms: Arrays) -> tuple[float, Arrays]:
            moments, (by_length, mass), ridge = terms[0], terms[1].T, self._ridge
            norm, apart, smoothed = _kernel_norm(centres, metric, weights, next(self._turns))
            inward = precisions[:, None] * (moments - mass[:, None] * centres) - ridge * apart
            by_precisions = 2 * np.einsum("kd,kd->k", moments, weighed)
            by_precisions -= by_length + mass * centre_lengths
            by_factors = metric_gradient(metric, precisions[:, None] * moments + inward, centres)
            springs = (
                (2 * metric.weigh(inward), self._centre_spring, centres - self._anchors),
                (terms[2] + by_factors, self._metric_spring, factors),
                (2 * sharpness * by_precisions, _SHARPNESS_SPRING, sharpness - 1),
                (terms[3] + ridge * smoothed, _WEIGHT_SPRING, weights),
            )
            tension = sum(spring * squared_norm(stretch) for _, spring, stretch in springs)
            *rest, by_weights = (own + ridge * spring * stretch for own, spring, stretch in springs)
            return ridge / 2 * (norm + tension), (*rest, self._unmix.T @ by_weights, terms[4])

        return Sweep(score, finish)

    def structure(self, parameters: Arrays) -> Rbf:
        centres, factors, sharpness, mixed, bias = parameters
        return replace(
            self._rbf,
            centres=centres,
            metric=Metric(factors),
            # A sharpness can pass through zero, but a precision must be positive.
            precisions=np.maximum(np.square(sharpness), 1e-6),
            weights=self._unmix @ mixed,
            bias=bias,
        )


def _flush_to_zero(gradient: Floats) -> Floats:
    """Round the tiniest values to zero: times a faint activation they would be denormal."""
    gradient += 1e-12
    gradient -= 1e-12
    return gradient


def _overlaps(centres: Floats, metric: Metric, units: slice) -> Floats:
    """The rows of K for these units."""
    exponents = metric.distances(centres[units], centres)
    exponents *= -1
    return np.exp(exponents.clip(_FAINTEST_EXPONENT, 0, out=exponents), out=exponents)


def _kernel_norm(
    centres: Floats, metric: Metric, weights: Floats, units: slice
) -> tuple[float, Floats, Floats]:
    """trace V'KV, and the makings of its gradient: sum_l K_kl (V_k . V_l) (w_k - w_l), and KV.

    Only the `units` k are counted, each as often as the slice's step.
    """
    overlaps = _overlaps(centres, metric, units)
    apart, smoothed = np.zeros_like(centres), np.zeros_like(weights)
    smoothed[units] = units.step * (overlaps @ weights)
    overlaps *= (units.step * weights[units]) @ weights.T
    apart[units] = sum_rows(overlaps)[:, None] * centres[units] - overlaps @ centres
    return float(np.vdot(smoothed, weights)), apart, smoothed
