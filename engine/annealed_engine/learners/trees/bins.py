"""Encoded columns cut into bins, whose edges are the thresholds that a tree may ask about."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from annealed_engine.numerics.arrays import Allocate, Floats, Indices, Matrix, Sparse, as_dense
from annealed_engine.numerics.blocks import slices

MOST_BINS = 128
"""For one column. More would cut finer, but enlarge the histogram of every leaf."""
_SAMPLE_ROWS = 50_000
"""Rows sorted to place the edges: some hundreds for each bin."""
_MOST_SPARSE_COLUMNS = 1_000
"""Only the fullest are used, since each is binned densely, for every row."""
_BLOCK_ROWS = 2**16
"""Binned at a time, so that a column stays in the cache while it meets every edge."""
_GATHERED_COLUMNS = 16
"""Copied out of the rows together: so many float32 values fill a cache line."""
_OFF_CENTRE = np.float32(0.4871)
"""An edge halfway between 2 and 4 would leave rounding to decide which way a later 3 goes."""


@dataclass(frozen=True, eq=False)
class Bins:
    """The edges of each column's bins."""

    columns: Indices
    """The encoded columns that vary."""
    edges: Floats
    """(columns, most bins - 1), filled up with infinity."""
    variety: Floats
    """(columns,): the share of rows outside the fullest bin."""

    @classmethod
    def of(cls, matrix: Matrix) -> "Bins":
        rows = matrix.shape[0]
        sample = matrix[:: rows // _SAMPLE_ROWS + 1]
        columns = np.arange(matrix.shape[1]) if isinstance(sample, np.ndarray) else _fullest(sample)
        # The search over a leaf's bins should cost less than the pass over its rows.
        most = int(np.clip(np.sqrt(rows) * 0.75, 24, MOST_BINS))
        edges = np.full((len(columns), most - 1), np.inf, np.float32)
        variety = np.zeros(len(columns), np.float32)
        for place, numbers in enumerate(_each_column(sample, columns)):
            ordered = np.sort(numbers)
            own = _edges(ordered, most)
            edges[place, : len(own)] = own
            sizes = np.diff([0, *ordered.searchsorted(own, "right"), len(ordered)])
            variety[place] = 1 - sizes.max() / len(ordered)
        varies = variety > 0
        return cls(columns[varies], edges[varies], variety[varies])

    @property
    def counts(self) -> Indices:
        counts: Indices = np.isfinite(self.edges).sum(axis=1) + 1
        return counts

    def apply(self, matrices: Sequence[Matrix], allocate: Allocate = np.zeros) -> NDArray[np.uint8]:
        """Each value's bin: (columns, rows of all the matrices)."""
        binned = allocate((len(self.columns), sum(each.shape[0] for each in matrices)), np.uint8)
        done = 0
        for block in (x[rows] for x in matrices for rows in slices(x.shape[0], _BLOCK_ROWS)):
            columns = binned[:, done : done + block.shape[0]]
            done += block.shape[0]
            for own, edges, numbers in zip(
                columns, self.edges, _each_column(block, self.columns), strict=True
            ):
                # Comparing with each edge in turn is vectorised, which a binary search is not.
                for edge in edges[np.isfinite(edges)]:
                    own += (numbers > edge).view(np.uint8)
        return binned


def _each_column(matrix: Matrix, columns: Indices) -> Iterator[Floats]:
    by_column = matrix if isinstance(matrix, np.ndarray) else matrix[:, columns].tocsc()
    places = columns if isinstance(matrix, np.ndarray) else np.arange(len(columns))
    for run in slices(len(columns), _GATHERED_COLUMNS):
        yield from np.ascontiguousarray(as_dense(by_column[:, places[run]]).T)


def _fullest(matrix: Sparse) -> Indices:
    present, counts = np.unique(matrix.indices, return_counts=True)
    return np.sort(present[np.argsort(-counts, kind="stable")[:_MOST_SPARSE_COLUMNS]])


def _edges(ordered: Floats, most: int) -> Floats:
    distinct = ordered[np.append(True, ordered[1:] != ordered[:-1])]
    below = distinct[:-1]
    if len(distinct) > most:
        # A quarter go by the distinct values, or a column that is mostly zero would have few.
        by_rows, by_values = most - most // 4, most // 4
        below = np.union1d(
            ordered[np.arange(1, by_rows) * len(ordered) // by_rows],
            distinct[np.arange(1, by_values) * len(distinct) // by_values],
        )
        below = below[below < distinct[-1]]
    above = distinct[distinct.searchsorted(below) + 1]
    edges = below + (above - below) * _OFF_CENTRE
    return np.asarray(np.where(edges < above, edges, below))
