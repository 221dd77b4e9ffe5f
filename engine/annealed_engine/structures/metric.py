"""The one distance: d(x, w) = |A (x - w)|^2, with M = A'A.

x: a row    w: a centre    A: `factors`
"""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from annealed_engine.numerics.arrays import Floats, Matrix

MetricForm: TypeAlias = Literal["euclidean", "diagonal", "full"]


@dataclass(frozen=True, eq=False)
class Metric:
    """A learnt distance between encoded rows."""

    factors: Floats
    """A: (1,) for a multiple of the identity, (width,) for a diagonal, or (rank, width)."""

    def __post_init__(self) -> None:
        if self.factors.ndim not in (1, 2):
            raise ValueError("a metric's factors are a vector or a matrix")

    @property
    def form(self) -> MetricForm:
        if self.factors.ndim == 2:
            return "full"
        return "euclidean" if len(self.factors) == 1 else "diagonal"

    def fits(self, width: int) -> bool:
        return self.form == "euclidean" or self.factors.shape[-1] == width

    def project(self, matrix: Matrix) -> Matrix:
        """A x for each row. Sparse rows stay sparse unless the metric is full."""
        return matrix @ self.factors.T if self.form == "full" else matrix * self.factors

    def weigh(self, points: Floats) -> Floats:
        """M w for each of (points, width)."""
        if self.form == "full":
            return (points @ self.factors.T) @ self.factors
        return points * np.square(self.factors)

    def lengths(self, matrix: Matrix) -> Floats:
        """|A x|^2 for each row."""
        return squared_lengths(self.project(matrix))

    def distances(self, matrix: Matrix, centres: Floats) -> Floats:
        """d for each row and centre: (rows, centres)."""
        rows, points = self.project(matrix), self.project(centres)
        distances: Floats = rows @ (-2 * points.T)
        distances += squared_lengths(rows)[:, None]
        distances += squared_lengths(points)
        return distances.clip(0, np.inf, out=distances)


def squared_lengths(matrix: Matrix) -> Floats:
    lengths: Floats = (
        np.einsum("ij,ij->i", matrix, matrix)
        if isinstance(matrix, np.ndarray)
        else matrix.multiply(matrix).sum(axis=1)
    )
    return lengths
