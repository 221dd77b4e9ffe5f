"""Paths along which a margin is shared out, as in integrated gradients (Sundararajan et al., 2017).

    m(x) - m(r) = sum_j (x_j - r_j) * g_j        g = integral of grad m(r + t (x - r)), t in [0, 1]

    m: the margin of one output's score over a rival's    x: `end`    r: `start`

Structures integrate in closed form, so the terms add up however narrow a unit or distant a row is.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from annealed_engine.numerics.arrays import (
    Doubles,
    Floats,
    Indices,
    Matrix,
    Sparse,
    as_dense,
    take_columns,
)

_BLOCK_VALUES, _BLOCK_ROWS = 2**19, 128
"""Paths are dense over the columns that any of their rows holds, so few rows go together."""
NEGLIGIBLE = 1e-8
"""A run or a curvature below this counts as none, since dividing by it would magnify rounding."""
LISTED = 100
"""The most entries in one list of an explanation."""


@dataclass(frozen=True, eq=False)
class Contest:
    """For each row, the highest output of one class, and the highest of a rival class."""

    outputs: Indices
    rivals: Indices

    @classmethod
    def of(
        cls, scores: Floats, output_classes: Indices, classes: Indices, rivals: Indices
    ) -> "Contest":
        def highest(wanted: Indices) -> Indices:
            own = np.where(output_classes == wanted[:, None], scores, -np.inf)
            return np.asarray(own.argmax(axis=1))

        return cls(highest(classes), highest(rivals))

    def margins(self, scores: Floats) -> Doubles:
        """By how much each row's output outscores its rival, from scores of (rows, outputs)."""
        rows = np.arange(len(scores))
        return scores[rows, self.outputs].astype(np.float64) - scores[rows, self.rivals]

    def lead(self, by_output: NDArray[Any]) -> NDArray[Any]:
        """Each row's entry for its output less its rival's: (outputs, ...) to (rows, ...)."""
        return np.asarray(
            by_output.take(self.outputs, axis=0) - by_output.take(self.rivals, axis=0)
        )


@dataclass(frozen=True, eq=False)
class Paths:
    """Straight lines through the encoded space, kept to the columns where they are not zero."""

    columns: Indices
    start: Doubles
    end: Doubles
    width: int

    @classmethod
    def between(cls, start: Matrix, end: Matrix) -> "Paths":
        width = end.shape[1]
        if isinstance(start, np.ndarray) or isinstance(end, np.ndarray):
            columns = np.arange(width)
        else:
            columns = np.union1d(start.indices, end.indices)
            start, end = take_columns(start, columns), take_columns(end, columns)
        return cls(columns, as_dense(start).astype(float), as_dense(end).astype(float), width)

    def linear(self, weights: Floats, contest: Contest) -> Doubles:
        """The contributions where scores are linear, with weights (width, outputs)."""
        slopes: Doubles = weights[self.columns, contest.outputs[:, None]].astype(np.float64)
        slopes -= weights[self.columns, contest.rivals[:, None]]
        return (self.end - self.start) * slopes

    def matrix(self, points: Doubles) -> Matrix:
        """Points given in `columns`, as encoded rows."""
        if len(self.columns) == self.width:
            return points.astype(np.float32)
        kept = Sparse(points.astype(np.float32))
        entries = kept.data, self.columns[kept.indices], kept.indptr
        return Sparse(entries, shape=(len(points), self.width))


def block_rows(width: float) -> int:
    """How many rows to take at a time, if each has this many columns that are not zero."""
    return int(np.clip(_BLOCK_VALUES // max(width, 1), 1, _BLOCK_ROWS))


def largest(amounts: Doubles, most: int) -> tuple[Indices, float]:
    """Where the amounts of greatest size are, zeros aside, and the sum of the rest."""
    present = np.flatnonzero(amounts)
    order = present[np.argsort(-np.abs(amounts[present]), kind="stable")]
    return order[:most], float(amounts[order[most:]].sum())
