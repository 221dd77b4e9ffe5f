"""How far a row of a table lies from the training rows: in its cells, and in their combination.

Each column's bin is predicted from that of one other, along the tree of greatest mutual information
(Chow and Liu, 1968). With m the column's own shares and n the counts of training rows,

    p(bin | parent's bin) = (n(parent's bin, bin) + m(bin)) / (n(parent's bin) + 1)

A row's signals are its most surprising cell, max -log p, and how badly its cells go together,
sum log(m / p). Bins are coarse, so numbers also get a Mahalanobis distance.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist
from typing import Literal

import numpy as np

from annealed_engine.classifier.familiarity.bins import Binning, read_number
from annealed_engine.classifier.familiarity.detector import Detector, Signal
from annealed_engine.columns.values import Values
from annealed_engine.features.encoding import Encoding
from annealed_engine.numerics.arrays import Doubles, Floats, Indices
from annealed_engine.numerics.precision import half_precision

_EMPTY_BIN_ROWS = 0.05
"""What an empty bin counts as: well below a row, so that never is stranger than once."""
_TREE_ROWS = 2_000
"""Rows enough to find the strong pairs, at a cost that grows with the square of the bins."""
_NORMAL_SCORES = np.linspace(-3, 3, 13)
"""Each number stores its quantiles at these deviations of a normal distribution."""
_NORMAL_SHARES = np.array([NormalDist().cdf(score) for score in _NORMAL_SCORES])
_RIDGE = 0.01
"""Added to each variance, so that columns which follow from each other may still differ."""


@dataclass(frozen=True, eq=False)
class DependenceTree(Detector):
    """Counts of each column's bins, by the bins of its parent."""

    columns: tuple[Binning, ...]
    parents: Indices
    """Each column's parent. The root is its own."""
    counts: Indices
    """A table of (parent's bins, bins) for each column, end to end."""
    kind: Literal["tree"] = "tree"

    def __post_init__(self) -> None:
        parents, count = self.parents, len(self.columns)
        if parents.shape != (count,) or ((parents < 0) | (parents >= count)).any():
            raise ValueError("every column needs a parent")
        if self.counts.shape != (self._sizes @ self._sizes[parents],) or (self.counts < 0).any():
            raise ValueError("every pair of bins needs a count")

    @classmethod
    def fit(cls, columns: Sequence[Binning], values: Values) -> "DependenceTree":
        bins = np.array([each.bins(values) for each in columns])
        sizes = np.array([each.size for each in columns])
        parents = _spanning_tree(_information(bins[:, :: len(values) // _TREE_ROWS + 1], sizes))
        places = _places(bins, sizes, parents).ravel()
        return cls(tuple(columns), parents, np.bincount(places, minlength=sizes @ sizes[parents]))

    @property
    def signals(self) -> list[Signal]:
        return [Signal("cell", least_spread=1), Signal("combination", least_spread=1)]

    def distances(self, values: Values, encoding: Encoding) -> Doubles:
        bins = np.array([each.bins(values) for each in self.columns])
        surprises, mismatches = self._nats.take(_places(bins, self._sizes, self.parents), axis=1)
        for own, column in zip(surprises, self.columns, strict=True):
            own += column.outside(values)
        return np.column_stack([surprises.max(axis=0), mismatches.sum(axis=0)])

    @cached_property
    def _sizes(self) -> Indices:
        return np.array([each.size for each in self.columns])

    @cached_property
    def _nats(self) -> Doubles:
        """(2, counts): -log p, and log(m / p)."""
        sizes, found = self._sizes, []
        tables = np.split(self.counts, (sizes * sizes[self.parents]).cumsum()[:-1])
        for place, (flat, size) in enumerate(zip(tables, sizes, strict=True)):
            table = flat.reshape(-1, size)
            own = (table.sum(axis=0) + _EMPTY_BIN_ROWS) / (table.sum() + _EMPTY_BIN_ROWS * size)
            given = (table + own) / (table.sum(axis=1, keepdims=True) + 1)
            if self.parents[place] == place:
                given[:] = own
            found.append(np.log([1 / given, own / given]).reshape(2, -1))
        return np.hstack(found)


def _places(bins: Indices, sizes: Indices, parents: Indices) -> Indices:
    """(columns, rows): where each row falls in `counts`."""
    areas = sizes * sizes[parents]
    return np.asarray((areas.cumsum() - areas)[:, None] + bins[parents] * sizes[:, None] + bins)


def _information(bins: Indices, sizes: Indices) -> Doubles:
    """The nats that each pair of columns share over all rows, less what chance would give."""
    starts, rows = sizes.cumsum() - sizes, bins.shape[1]
    indicators = np.zeros((rows, sizes.sum()), np.float32)
    indicators[np.arange(rows), bins + starts[:, None]] = 1
    both = indicators.T @ indicators
    each = both.diagonal().clip(1)
    nats = both * np.log(both.clip(1) * rows / np.outer(each, each))
    freedom = np.add.reduceat(both.diagonal() > 0, starts) - 1
    shared = np.add.reduceat(np.add.reduceat(nats, starts), starts, axis=1)
    return np.asarray(shared - np.outer(freedom, freedom) / 2)


def _spanning_tree(gains: Doubles) -> Indices:
    """Each node's parent in the spanning tree of greatest gain, by Prim's method."""
    parents, is_open = np.zeros(len(gains), np.intp), np.arange(len(gains)) > 0
    nodes = np.arange(len(gains))
    while is_open.any():
        best = gains[parents, nodes]
        joined = np.where(is_open, best, -np.inf).argmax()
        is_open[joined] = False
        parents[is_open & (gains[joined] > best)] = joined
    return parents


@dataclass(frozen=True, eq=False)
class Ellipsoid(Detector):
    """The covariance of the numbers, once each is made normal. A gap counts as the mean."""

    sources: tuple[str | int, ...]
    knots: Floats
    """(columns, normal scores): each column's quantiles."""
    means: Floats
    whitening: Floats
    kind: Literal["ellipsoid"] = "ellipsoid"

    def __post_init__(self) -> None:
        count = len(self.sources)
        shapes = self.knots.shape, self.means.shape, self.whitening.shape
        if shapes != ((count, len(_NORMAL_SCORES)), (count,), (count, count)):
            raise ValueError("every number needs its quantiles, a mean and covariances")

    @classmethod
    def fit(cls, sources: Sequence[str | int], values: Values) -> "Ellipsoid":
        ordered = np.sort([read_number(values, each) for each in sources])
        known = np.sum(~np.isnan(ordered), axis=1, keepdims=True)
        knots = np.take_along_axis(ordered, (known * _NORMAL_SHARES).astype(int), axis=1)
        zeros = np.zeros((len(sources), len(sources)), np.float32)
        uncentred = cls(tuple(sources), np.nan_to_num(knots), zeros[0], zeros)
        scores = uncentred._normal_scores(values)
        means = np.nansum(scores, axis=0) / known[:, 0].clip(1)
        centred = np.nan_to_num(scores - means)
        variances, axes = np.linalg.eigh(centred.T @ centred / len(values))
        whitening = half_precision(axes / np.sqrt(variances + _RIDGE))
        return replace(uncentred, means=means.astype(np.float32), whitening=whitening)

    @property
    def signals(self) -> list[Signal]:
        return [Signal("numbers", least_spread=1)]

    def distances(self, values: Values, encoding: Encoding) -> Doubles:
        centred = np.nan_to_num(self._normal_scores(values) - self.means)
        return np.asarray(np.linalg.norm(centred @ self.whitening, axis=1, keepdims=True))

    def _normal_scores(self, values: Values) -> Doubles:
        pairs = zip(self.sources, self._curves, strict=True)
        return np.column_stack([np.interp(read_number(values, x), *curve) for x, curve in pairs])

    @cached_property
    def _curves(self) -> list[tuple[Floats, Doubles]]:
        """Each number's distinct knots and their scores. Tied knots share the mean of theirs."""
        tied = (np.unique(knots, return_inverse=True) for knots in self.knots)
        return [(at, np.bincount(own, _NORMAL_SCORES) / np.bincount(own)) for at, own in tied]
