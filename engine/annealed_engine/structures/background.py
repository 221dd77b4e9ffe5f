"""The average training row, from which reasons are measured."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from annealed_engine.numerics.arrays import Floats, Indices, Matrix, Sparse
from annealed_engine.numerics.precision import half_precision
from annealed_engine.structures.paths import Paths, SparsePaths

_LEAST_SPARSE_MEAN = 0.03
"""A smaller mean counts as zero, or every word would have to be weighed in every row."""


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


def paths_from(background: Background | None, owners: Matrix) -> Callable[[Matrix], Paths]:
    """A function from encoded rows to their paths from the background, or else from the origin."""
    width = owners.shape[0]
    columns, means = np.arange(width, dtype=np.int32), np.zeros((1, width), np.float32)
    if background is not None:
        means[:, columns if background.columns is None else background.columns] = background.means
    start = Sparse(means)
    start_owners = owners[start.indices]

    def paths_to(end: Matrix) -> Paths:
        if isinstance(end, np.ndarray):
            return Paths(columns, means, end, width, owners)
        return SparsePaths(columns, start, end, width, owners, start_owners)

    return paths_to
