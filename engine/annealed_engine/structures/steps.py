"""Steps from the average training row to given rows, along which reasons are found.

    m(x) - m(r) = sum_j (x_j - r_j) * g_j        m: a margin    r: the background    g: its slopes

Unlike `paths`, this works in float32 and keeps sparse rows sparse, so that it costs a small
multiple of scoring.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from annealed_engine.numerics.arrays import Floats, Indices, Matrix, Sparse
from annealed_engine.numerics.precision import half_precision
from annealed_engine.structures.paths import Contest

_LEAST_SPARSE_MEAN = 0.05
"""A smaller mean counts as zero, or every step from the average row would be dense."""
_GATHERED_VALUES = 2**16
"""So many at a time stay in cache."""
_SHORTEST_RUN = np.float32(1e-20)


@dataclass(frozen=True, eq=False)
class Background:
    """The means, over the training rows, of what a structure reads."""

    means: Floats
    """(1, inputs)."""
    columns: Indices | None = None
    """Of sparse rows, the inputs that have a mean."""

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

    def as_rows(self, count: int, width: int) -> Matrix:
        """One row if dense, which broadcasts; and `count` alike if sparse."""
        if self.columns is None:
            return self.means
        starts = np.arange(count + 1) * len(self.columns)
        entries = np.tile(self.means[0], count), np.tile(self.columns, count), starts
        return Sparse(entries, shape=(count, width))


@dataclass(frozen=True, eq=False)
class Steps:
    """Encoded rows, beside the background. Without one, that is the origin."""

    end: Matrix
    background: Background | None

    @property
    def start(self) -> Matrix:
        """(1, width)."""
        width = self.end.shape[1]
        if self.background is not None:
            return self.background.as_rows(1, width)
        return (np.zeros if isinstance(self.end, np.ndarray) else Sparse)((1, width), dtype="f4")

    @cached_property
    def change(self) -> Matrix:
        if self.background is None:
            return self.end
        return self.end - self.background.as_rows(*self.end.shape)

    def under(self, weights: Floats, contest: Contest) -> Matrix:
        """The effects where scores are linear, with weights (width, cells)."""
        if isinstance(change := self.change, np.ndarray):
            return change * contest.difference(weights.T)
        cells, rivals = contest.cells[self._rows], contest.rivals[self._rows]
        return self._times(weights[change.indices, cells] - weights[change.indices, rivals])

    def along(self, factors: Floats, weights: Floats) -> Matrix:
        """The effects where the slopes are `factors`, (rows, units), times `weights` transposed."""
        if isinstance(change := self.change, np.ndarray):
            return change * (factors @ weights.T)
        slopes, size = np.empty_like(change.data), _GATHERED_VALUES // factors.shape[1] + 1
        for first in range(0, len(slopes), size):
            some = slice(first, first + size)
            pair = factors[self._rows[some]], weights[change.indices[some]]
            slopes[some] = np.einsum("eu,eu->e", *pair)
        return self._times(slopes)

    @cached_property
    def _rows(self) -> Indices:
        """The row of each entry of a sparse `change`."""
        change: Sparse = self.change
        return np.repeat(np.arange(change.shape[0]), np.diff(change.indptr))

    def _times(self, slopes: Floats) -> Sparse:
        change: Sparse = self.change
        return Sparse((change.data * slopes, change.indices, change.indptr), shape=change.shape)


def chord_slopes(rise: Floats, run: Floats) -> Floats:
    """`rise / run` in place; zero where neither moves, since such a unit passes nothing on."""
    run += _SHORTEST_RUN
    rise /= run
    return rise
