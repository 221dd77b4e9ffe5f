"""Radial basis functions: s_j = b_j + sum_k V_kj exp(-a_k d(x, w_k)).

w: `centres`    d: `metric`    a: `precisions`    V: `weights`    b: `bias`
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from scipy.special import erf

from annealed_engine.numerics.arrays import Doubles, Floats, Matrix
from annealed_engine.numerics.graph import Node
from annealed_engine.numerics.precision import Bits, round_to
from annealed_engine.numerics.softmax import LOWEST_EXPONENT
from annealed_engine.structures.background import Background, paths_from
from annealed_engine.structures.base import Explainer, OutputClasses
from annealed_engine.structures.centred import Centred
from annealed_engine.structures.metric import Metric
from annealed_engine.structures.paths import Contest, Paths

_FLAT = 1e-8
"""A curvature below this counts as none, since dividing by it would magnify rounding."""
_SHORTEST_RUN = np.float32(1e-20)
"""Added to a divisor, so that 0 / 0 is 0."""


@dataclass(frozen=True, eq=False)
class Rbf(Centred):
    """A network of Gaussian units."""

    method = "integrated_gradients"

    precisions: Floats
    """(units,), positive. The larger, the narrower the unit."""
    weights: Floats
    """(units, outputs)."""
    bias: Floats
    output_classes: OutputClasses
    kind: Literal["rbf"] = "rbf"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (
            self.weights.ndim == 2
            and self.precisions.shape == (len(self.weights),) == (self.units,)
            and self.bias.shape == self.output_classes.shape == self.weights.shape[1:]
        ):
            raise ValueError("the radial basis network's arrays do not match in shape")
        if (self.precisions <= 0).any():
            raise ValueError("a radial unit's precision must be positive")

    @property
    def parameter_count(self) -> int:
        arrays = self.centres, self.metric.factors, self.precisions, self.weights, self.bias
        return sum(array.size for array in arrays)

    def _activate(self, distances: Floats) -> Floats:
        exponents: Floats = distances * -self.precisions
        np.maximum(exponents, LOWEST_EXPONENT, out=exponents)
        return np.exp(exponents, out=exponents)

    def scores(self, matrix: Matrix) -> Floats:
        return self._activate(self.distances(matrix)) @ self.weights + self.bias

    def contributions(self, paths: Paths, contest: Contest) -> Matrix:
        """Exact path integrals: along a path a unit is exp(-(a t^2 + 2 b t + c)), a Gaussian."""
        factors: Any = self.metric.factors.astype(np.float64)
        whole = Metric(factors)
        kept: Any = whole if whole.form == "euclidean" else Metric(factors[..., paths.columns])
        step = paths.end - paths.start
        by_step, by_start = kept.weigh(step), kept.weigh(paths.start)
        by_centre = whole.weigh(self.centres)[:, paths.columns]

        a = _dots(step, by_step) * self.precisions
        b = (_dots(step, by_start) - step @ by_centre.T) * self.precisions
        c = _dots(paths.start, by_start) - 2 * paths.start @ by_centre.T
        c += whole.lengths(self.centres)
        mean, moment = _gaussian_integrals(a, b, c * self.precisions)

        pull = 2 * self.precisions * contest.lead(self.weights.T.astype(np.float64))
        slopes: Doubles = (pull * mean) @ by_centre - _dots(pull, mean) * by_start
        slopes -= _dots(pull, moment) * by_step
        return paths.by_owner(step * slopes)

    def rounded(self, bits: Bits) -> Self:
        return replace(super().rounded(bits), weights=round_to(self.weights, bits))

    def explainer(self, background: Background | None, owners: Matrix) -> Explainer:
        """Chords, since the exact integrals need float64, dense rows and `erf` for each unit."""
        paths_to = paths_from(background, owners)
        return lambda matrix, contest: self._by_chords(paths_to(matrix), contest)

    def _by_chords(self, paths: Paths, contest: Contest) -> Matrix:
        """Each unit's chord against its distance, whose change is (x - r)'M (x + r - 2 w)."""
        first, last = self.distances(paths.start), self.distances(paths.end)
        pulls = self._activate(last) - self._activate(first)
        pulls /= last - first + _SHORTEST_RUN
        pulls *= contest.lead(self.weights.T)
        total, metric = pulls.sum(axis=1, keepdims=True), self.metric
        if metric.form == "full":
            sums = metric.project(paths.end) + metric.project(paths.start)
            outwards = paths.low_rank(total * sums, metric.factors.T)
        else:
            outwards = paths.quadratic(total, self._diagonal)
        return outwards + paths.low_rank(pulls, self._inwards)

    @cached_property
    def _diagonal(self) -> Floats:
        """(width,): that of M, if it has nothing else."""
        return self.metric.weigh(np.ones(self.width, np.float32))

    @cached_property
    def _inwards(self) -> Floats:
        """(width, units): -2 M w."""
        return np.ascontiguousarray(-2 * self.metric.weigh(self.centres).T)

    def graph(self, row: Node) -> Node:
        factors = self.metric.factors
        projected = row @ factors.T if self.metric.form == "full" else row * factors
        distances = self.products_graph(row) * -2
        distances += (projected * projected).reduce("add")
        distances += self.metric.lengths(self.centres)
        units = (distances.combine("max", 0) * -self.precisions).exp()
        return units @ self.weights + self.bias


def _gaussian_integrals(a: Doubles, b: Doubles, c: Doubles) -> tuple[Doubles, Doubles]:
    """The integrals over [0, 1] of f and of t f, where f(t) = exp(-(a t^2 + 2 b t + c))."""

    def height(t: Doubles | float) -> Doubles:
        return np.exp(-np.maximum((a * t + 2 * b) * t + c, 0))

    is_flat = a < _FLAT
    curvature = np.where(is_flat, 1, a)
    peak, root = -b / curvature, np.sqrt(curvature)
    mean = height(peak) * np.sqrt(np.pi) / (2 * root) * (erf(root * (1 - peak)) + erf(root * peak))
    moment = peak * mean + (height(0) - height(1)) / (2 * curvature)
    return np.where(is_flat, height(0.5), mean), np.where(is_flat, height(0.5) / 2, moment)


def _dots(left: Doubles, right: Doubles) -> Doubles:
    """The dot product of each pair of rows: (rows, 1)."""
    return np.asarray(np.einsum("rc,rc->r", left, right)[:, None])
