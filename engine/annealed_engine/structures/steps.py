"""Steps from the average training row to given rows, along which reasons are found.

    m(x) - m(r) = sum_j (x_j - r_j) * g_j        m: a margin    r: the background    g: its slopes

Unlike `paths`, this works in float32 and keeps sparse rows sparse, so that it costs a small
multiple of scoring.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from annealed_engine.numerics.arrays import Floats, Indices, Matrix, Sparse
from annealed_engine.numerics.blocks import slices
from annealed_engine.numerics.precision import half_precision
from annealed_engine.structures.paths import Contest

_LEAST_SPARSE_MEAN = 0.03
"""A smaller mean counts as zero, or every word would have to be weighed in every row."""
_GATHERED_VALUES = 2**16
"""Weights that are gathered at a time, so as to stay in cache."""
_SHORTEST_RUN = np.float32(1e-20)
"""Added to a divisor, so that 0 / 0 is 0."""


@dataclass(frozen=True, eq=False)
class Background:
    """The means, over the training rows, of what a structure reads."""

    means: Floats
    """(1, inputs)."""
    columns: Indices | None = None
    """If rows are sparse, the inputs that have a mean."""

    def __post_init__(self) -> None:
        count = self.means.size if self.columns is None else self.columns.size
        if self.means.shape != (1, count) or not np.isfinite(self.means).all():
            raise ValueError("a background needs one finite mean for each input")

    @classmethod
    def of(cls, matrix: Matrix) -> "Background":
        means = half_precision(np.asarray(matrix.mean(axis=0, dtype=np.float64)).reshape(1, -1))
        if isinstance(matrix, np.ndarray):
            return cls(means)
        columns = np.flatnonzero(np.abs(means) >= _LEAST_SPARSE_MEAN)
        return cls(means[:, columns], columns)


class Frame:
    """Where steps start, and which of the user's columns own their effects."""

    def __init__(self, background: Background | None, owners: Matrix) -> None:
        self.background, self.owners = background, owners
        """`owners` is (width, the user's columns): each one's share of an encoded column."""
        self.means: Floats = np.zeros((1, 0), np.float32)
        self.columns: Indices = np.zeros(0, np.intp)
        """If rows are sparse, the encoded columns that `means` belong to."""
        if background is not None and background.columns is not None:
            self.means, self.columns = background.means, background.columns
        entries = self.means[0], self.columns, [0, len(self.columns)]
        self.sparse_start = Sparse(entries, shape=(1, owners.shape[0]))
        self.owners_of_means = owners[self.columns]


@dataclass(frozen=True, eq=False)
class Steps:
    """The steps from a frame's start to encoded rows. Effects are (rows, the user's columns).

    A sparse step is never formed: its two ends are weighed apart.
    """

    end: Matrix
    frame: Frame

    @property
    def start(self) -> Matrix:
        """(1, width): the background or, without one, the origin."""
        if not isinstance(self.end, np.ndarray):
            return self.frame.sparse_start
        background = self.frame.background
        return np.zeros_like(self.end[:1]) if background is None else background.means

    def linear(self, weights: Floats, contest: Contest) -> Matrix:
        """The effects where scores are linear, with weights (width, outputs)."""
        if isinstance(end := self.end, np.ndarray):
            return ((end - self.start) * contest.lead(weights.T)) @ self.frame.owners
        flat, firsts = weights.reshape(-1), end.indices * np.intp(weights.shape[1])
        slopes = flat.take(firsts + self._by_entry(contest.outputs))
        slopes -= flat.take(firsts + self._by_entry(contest.rivals))
        return self._net(slopes, contest.lead(weights[self.frame.columns].T))

    def low_rank(self, factors: Floats, weights: Floats) -> Matrix:
        """The effects where the slopes are `factors`, (rows, units), times `weights` transposed."""
        if isinstance(end := self.end, np.ndarray):
            return ((end - self.start) * (factors @ weights.T)) @ self.frame.owners
        slopes, rows = np.empty_like(end.data), self._by_entry(np.arange(len(factors)))
        for some in slices(len(slopes), _GATHERED_VALUES // factors.shape[1] + 1):
            pair = factors.take(rows[some], axis=0), weights[end.indices[some]]
            slopes[some] = np.einsum("eu,eu->e", *pair)
        return self._net(slopes, factors @ weights[self.frame.columns].T)

    def quadratic(self, factors: Floats, weights: Floats) -> Matrix:
        """The effects where the margin is `factors`, (rows, 1), times sum_j weights_j x_j^2."""
        if isinstance(end := self.end, np.ndarray):
            changes = np.square(end) - np.square(self.start)
            return (changes * weights * factors) @ self.frame.owners
        weights = np.broadcast_to(weights, end.shape[1])
        slopes = end.data * weights[end.indices] * self._by_entry(factors[:, 0])
        return self._net(slopes, self.frame.means * weights[self.frame.columns] * factors)

    def _by_entry(self, by_row: NDArray[Any]) -> NDArray[Any]:
        end: Sparse = self.end
        return by_row.repeat(end.indptr[1:] - end.indptr[:-1])

    def _net(self, of_entries: Floats, of_means: Floats) -> Matrix:
        """The entries of sparse rows times their slopes, less the means times theirs."""
        end: Sparse = self.end
        frame, entries = self.frame, (end.data * of_entries, end.indices, end.indptr)
        effects = Sparse(entries, shape=end.shape) @ frame.owners
        if not len(frame.columns):
            return effects
        return effects - sparse_like(effects, of_means * frame.means) @ frame.owners_of_means


def sparse_like(other: Matrix, values: Floats) -> Matrix:
    """`values`, sparse if `other` is, so that a product with very many owners stays sparse."""
    return values if isinstance(other, np.ndarray) else Sparse(values)


def chord_slopes(rise: Floats, run: Floats) -> Floats:
    """`rise / run` in place; zero where neither moves, since such a unit passes nothing on."""
    run += _SHORTEST_RUN
    rise /= run
    return rise
