"""Paths along which a margin is shared out, as in integrated gradients (Sundararajan et al., 2017).

    m(x) - m(r) = sum_j (x_j - r_j) * g_j        g = integral of grad m(r + t (x - r)), t in [0, 1]

    m: the margin of one output's score over a rival's    x: `end`    r: `start`

Structures integrate in closed form, so the terms add up however narrow a unit or distant a row is.
A structure states its slopes g once, through the methods of `Paths`, and that serves two callers.
`/explain` and importance ask in float64, by encoded column. Reasons must cost a small multiple of
scoring, so they ask in float32, by the user's columns, and keep sparse rows sparse.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from annealed_engine.numerics.arrays import (
    Doubles,
    Floats,
    Indices,
    Matrix,
    Sparse,
    as_dense,
    take_columns,
)
from annealed_engine.numerics.blocks import slices

_BLOCK_VALUES, _BLOCK_ROWS = 2**19, 128
"""Paths are dense over the columns that any of their rows holds, so few rows go together."""
_GATHERED_VALUES = 2**16
"""Weights that are gathered at a time, so as to stay in cache."""
LISTED = 100
"""The most entries in one list of an explanation."""


@dataclass(frozen=True, eq=False)
class Contest:
    """For each row, the highest output of one class, and the highest of a rival class."""

    outputs: Indices
    rivals: Indices

    def margins(self, scores: Floats) -> Doubles:
        """By how much each row's output outscores its rival, from scores of (rows, outputs)."""
        rows = np.arange(len(scores))
        return scores[rows, self.outputs].astype(np.float64) - scores[rows, self.rivals]

    def lead(self, by_output: NDArray[Any], dtype: DTypeLike | None = None) -> NDArray[Any]:
        """Each row's entry for its output less its rival's: (outputs, ...) to (rows, ...)."""
        if len(by_output) > len(self.outputs):  # `take` would first copy a transposed array whole.
            own, rivals = by_output[self.outputs], by_output[self.rivals]
        else:
            own, rivals = by_output.take(self.outputs, axis=0), by_output.take(self.rivals, axis=0)
        leads: NDArray[Any] = np.subtract(own, rivals, dtype=dtype)
        return leads


@dataclass(eq=False)
class Paths:
    """Straight lines through the encoded space, kept to the columns where they are not zero."""

    columns: Indices
    start: NDArray[Any]
    """(rows, columns), or one row if all start there."""
    end: NDArray[Any]
    width: int
    owners: Matrix | None
    """(width, the user's columns): each one's share of an encoded column. Contributions are by
    these owners if there are any, and otherwise by `columns`."""

    @staticmethod
    def between(start: Matrix, end: Matrix, owners: Matrix | None = None) -> "Paths":
        """Dense paths in float64."""
        width = end.shape[1]
        if isinstance(start, np.ndarray) or isinstance(end, np.ndarray):
            columns = np.arange(width)
        else:
            columns = np.union1d(start.indices, end.indices)
            start, end = take_columns(start, columns), take_columns(end, columns)
        first, last = (as_dense(each).astype(float) for each in (start, end))
        return Paths(columns, first, last, width, owners)

    def dense(self) -> "Paths":
        """The same paths, with arrays for `start` and `end`."""
        return self

    def products(self, weights: Floats) -> tuple[NDArray[Any], NDArray[Any]]:
        """The starts and the ends, each times `weights`, (width, units)."""
        kept = self._kept(weights)
        return self.start @ kept, self.end @ kept

    def linear(self, weights: Floats, contest: Contest) -> Matrix:
        """The contributions where scores are linear, with weights (width, outputs)."""
        slopes = contest.lead(self._kept(weights).T, self.end.dtype)
        return self.by_owner((self.end - self.start) * slopes)

    def low_rank(self, factors: NDArray[Any], weights: Floats) -> Matrix:
        """The contributions where the slopes are `factors`, (rows, units), times `weights.T`."""
        return self.by_owner((self.end - self.start) * (factors @ self._kept(weights).T))

    def quadratic(self, factors: NDArray[Any], weights: Floats) -> Matrix:
        """The contributions where the margin is `factors`, (rows, 1), times sum_j w_j x_j^2."""
        changes = np.square(self.end) - np.square(self.start)
        return self.by_owner(changes * self._kept(weights) * factors)

    def by_owner(self, amounts: NDArray[Any]) -> Matrix:
        """The contributions, from an amount for each row and each of `columns`."""
        return amounts if self.owners is None else self.matrix(amounts) @ self.owners

    def matrix(self, points: NDArray[Any]) -> Matrix:
        """Points given in `columns`, as encoded rows."""
        if len(self.columns) == self.width:
            return points.astype(np.float32, copy=False)
        kept = Sparse(points.astype(np.float32))
        entries = kept.data, self.columns[kept.indices], kept.indptr
        return Sparse(entries, shape=(len(points), self.width))

    def _kept(self, weights: Floats) -> Floats:
        return weights if len(self.columns) == self.width else weights[self.columns]


@dataclass(eq=False)
class SparsePaths(Paths):
    """Paths from one sparse row to others, over all columns. Their two ends are weighed apart."""

    start: Sparse
    end: Sparse
    start_owners: Matrix
    """The rows of `owners` for the entries of `start`."""

    def dense(self) -> Paths:
        return Paths.between(self.start, self.end, self.owners)

    def linear(self, weights: Floats, contest: Contest) -> Matrix:
        flat, firsts = weights.reshape(-1), self.end.indices * np.intp(weights.shape[1])
        slopes = flat.take(firsts + self._by_entry(contest.outputs))
        slopes -= flat.take(firsts + self._by_entry(contest.rivals))
        return self._net(slopes, contest.lead(weights[self.start.indices].T))

    def low_rank(self, factors: NDArray[Any], weights: Floats) -> Matrix:
        slopes, rows = np.empty_like(self.end.data), self._by_entry(np.arange(len(factors)))
        for some in slices(len(slopes), _GATHERED_VALUES // factors.shape[1] + 1):
            pair = factors.take(rows[some], axis=0), weights[self.end.indices[some]]
            slopes[some] = np.einsum("eu,eu->e", *pair)
        return self._net(slopes, factors @ weights[self.start.indices].T)

    def quadratic(self, factors: NDArray[Any], weights: Floats) -> Matrix:
        start, end = self.start, self.end
        slopes = end.data * weights[end.indices] * self._by_entry(factors[:, 0])
        return self._net(slopes, start.data * weights[start.indices] * factors)

    def _by_entry(self, by_row: NDArray[Any]) -> NDArray[Any]:
        return by_row.repeat(self.end.indptr[1:] - self.end.indptr[:-1])

    def _net(self, of_ends: Floats, of_start: Floats) -> Matrix:
        """The entries of the ends times their slopes, less those of the start times theirs."""
        start, end = self.start, self.end
        total = Sparse((end.data * of_ends, end.indices, end.indptr), shape=end.shape) @ self.owners
        if not len(start.data):
            return total
        return total - sparse_like(total, of_start * start.data) @ self.start_owners


def sparse_like(other: Matrix, values: Floats) -> Matrix:
    """`values`, sparse if `other` is, so that a product with very many owners stays sparse."""
    return values if isinstance(other, np.ndarray) else Sparse(values)


def block_rows(width: float) -> int:
    """How many rows to take at a time, if each has this many columns that are not zero."""
    return int(np.clip(_BLOCK_VALUES // max(width, 1), 1, _BLOCK_ROWS))


def largest(amounts: Doubles, most: int) -> tuple[Indices, float]:
    """Where the amounts of greatest size are, zeros aside, and the sum of the rest."""
    present = np.flatnonzero(amounts)
    order = present[np.argsort(-np.abs(amounts[present]), kind="stable")]
    return order[:most], float(amounts[order[most:]].sum())
