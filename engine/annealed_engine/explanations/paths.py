"""Integrated gradients (Sundararajan, Taly and Yan, 2017), in closed form.

    m(x) - m(r) = sum_j (x_j - r_j) * g_j        g = integral of grad m(r + t (x - r)), t in [0, 1]

    m: the margin of one cell's score over a rival's    x: `end`    r: `start`    g: `slopes`

Nothing is sampled along the path, so the terms add up however narrow a unit or distant a row is.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import erf

from annealed_engine.numerics.arrays import Doubles, Floats, Indices, Matrix, as_dense
from annealed_engine.structures.kinds import Structure
from annealed_engine.structures.metric import Metric
from annealed_engine.structures.mlp import Mlp
from annealed_engine.structures.rbf import Rbf

_BLOCK_CELLS = 1 << 19
_BLOCK_ROWS = 128
_NEGLIGIBLE = 1e-8


@dataclass(frozen=True, eq=False)
class Contest:
    """For each row, the highest cell of one class, and the highest of all other classes."""

    cells: Indices
    rivals: Indices

    @classmethod
    def of(cls, scores: Floats, cell_classes: Indices, classes: Indices) -> "Contest":
        own = cell_classes == classes[:, None]
        cells = np.where(own, scores, -np.inf).argmax(axis=1)
        return cls(cells, np.where(own, -np.inf, scores).argmax(axis=1))

    def lead(self, by_cell: Floats) -> Any:
        """(cells, ...) to (rows, ...): the cell's entry less the rival's."""
        return by_cell[self.cells].astype(np.float64) - by_cell[self.rivals]


@dataclass(frozen=True, eq=False)
class Paths:
    """Straight lines through the encoded space, kept to the columns where they are not zero."""

    columns: Indices
    start: Doubles
    end: Doubles

    @classmethod
    def between(cls, start: Matrix, end: Matrix) -> "Paths":
        if isinstance(start, np.ndarray) or isinstance(end, np.ndarray):
            return cls(np.arange(end.shape[1]), _dense(start), _dense(end))
        columns = np.union1d(start.indices, end.indices)
        return cls(columns, _dense(start[:, columns]), _dense(end[:, columns]))

    def contributions(self, structure: Structure, contest: Contest) -> Doubles:
        """(rows, columns), adding up to the change in each row's margin."""
        if isinstance(structure, Mlp):
            slopes = self._mlp_slopes(structure, contest)
        elif isinstance(structure, Rbf):
            slopes = self._rbf_slopes(structure, contest)
        else:
            weights, columns = structure.as_linear()[0], self.columns
            slopes = weights[columns, contest.cells[:, None]].astype(np.float64)
            slopes -= weights[columns, contest.rivals[:, None]]
        return (self.end - self.start) * slopes

    def _mlp_slopes(self, mlp: Mlp, contest: Contest) -> Doubles:
        """A unit's input is linear along the path, so its mean slope is that of the chord."""
        weights = mlp.hidden_weights[self.columns].astype(np.float64)
        first, last = self.start @ weights + mlp.hidden_bias, self.end @ weights + mlp.hidden_bias
        if mlp.activation == "tanh":
            rise, tangent = np.tanh(last) - np.tanh(first), 1 - np.tanh(first) ** 2
        else:
            rise, tangent = np.maximum(last, 0) - np.maximum(first, 0), np.heaviside(first, 0)
        run = last - first
        chords = np.divide(rise, run, out=tangent, where=np.abs(run) > _NEGLIGIBLE)
        return np.asarray((chords * contest.lead(mlp.weights.T)) @ weights.T)

    def _rbf_slopes(self, rbf: Rbf, contest: Contest) -> Doubles:
        """A unit is exp(-(a t^2 + 2 b t + c)) along the path, a Gaussian in t."""
        factors: Any = rbf.metric.factors.astype(np.float64)
        whole = Metric(factors)
        kept: Any = whole if whole.form == "euclidean" else Metric(factors[..., self.columns])
        step = self.end - self.start
        by_step, by_start = kept.weigh(step), kept.weigh(self.start)
        by_centre = whole.weigh(rbf.centres)[:, self.columns]

        a = _dots(step, by_step) * rbf.precisions
        b = (_dots(step, by_start) - step @ by_centre.T) * rbf.precisions
        c = _dots(self.start, by_start) - 2 * self.start @ by_centre.T + whole.lengths(rbf.centres)
        mean, moment = _gaussian_integrals(a, b, c * rbf.precisions)

        pull = 2 * rbf.precisions * contest.lead(rbf.weights.T)
        towards_centres = (pull * mean) @ by_centre
        return np.asarray(
            towards_centres - _dots(pull, mean) * by_start - _dots(pull, moment) * by_step
        )


def block_rows(width: float) -> int:
    """How many rows to take at a time, if each has this many columns that are not zero."""
    return int(np.clip(_BLOCK_CELLS // max(width, 1), 1, _BLOCK_ROWS))


def _gaussian_integrals(a: Doubles, b: Doubles, c: Doubles) -> tuple[Doubles, Doubles]:
    """The integrals over [0, 1] of f and of t f, where f(t) = exp(-(a t^2 + 2 b t + c))."""

    def height(t: Doubles | float) -> Doubles:
        return np.exp(-np.maximum((a * t + 2 * b) * t + c, 0))

    is_flat = a < _NEGLIGIBLE
    curvature = np.where(is_flat, 1, a)
    peak, root = -b / curvature, np.sqrt(curvature)
    mean = height(peak) * np.sqrt(np.pi) / (2 * root) * (erf(root * (1 - peak)) + erf(root * peak))
    moment = peak * mean + (height(0) - height(1)) / (2 * curvature)
    return np.where(is_flat, height(0.5), mean), np.where(is_flat, height(0.5) / 2, moment)


def _dots(left: Doubles, right: Doubles) -> Doubles:
    """(rows, 1)."""
    return np.asarray(np.einsum("rc,rc->r", left, right)[:, None])


def _dense(matrix: Matrix) -> Doubles:
    return as_dense(matrix).astype(np.float64)
