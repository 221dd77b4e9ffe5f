"""Rank scaling: each column's value becomes its quantile, interpolated between a few knots."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from annealed_engine.columns.values import Values
from annealed_engine.numerics.arrays import Doubles
from annealed_engine.numerics.graph import Node, constant

_KNOTS = 17
"""Sixteen equal shares of the rows. Each column stores this many pairs of numbers."""
_KNOT_SAMPLE = 50_000
"""Rows sorted to place the knots: enough for each to lie within about 0.5% of the rows."""


@dataclass(frozen=True, eq=False)
class Ranks:
    """A map from `knots[i]` to `quantiles[i]` for each column, linear between and flat beyond.

    A tied value repeats its knot, with the middle of the quantiles that it covers.
    """

    knots: Doubles
    quantiles: Doubles

    @cached_property
    def apply(self) -> "_Polylines":
        """The function from numbers to their quantiles."""
        return _Polylines(self.knots, self.quantiles)

    def invert(self, quantiles: Doubles) -> Doubles:
        return _Polylines(self.quantiles, self.knots)(quantiles)

    def graph(self, numbers: Node) -> Node:
        """Interpolation without a search: each stretch between knots adds what has been covered."""
        low, high = self.knots[:, :-1], self.knots[:, 1:]
        rises = np.diff(self.quantiles)
        slopes = np.divide(rises, high - low, np.zeros_like(low), where=high > low)
        start = constant(low.astype(numbers.dtype))
        covered = numbers.repeat(low.shape[1]).clip(start, high) - start
        return (covered * slopes).reduce("add", numbers.width) + self.quantiles[:, 0]


class _Polylines:
    """`np.interp` for all columns at once, since a call for each is slow on a wide table."""

    def __init__(self, sources: Doubles, targets: Doubles) -> None:
        self._corners = np.ascontiguousarray(sources.T)
        self._sources, self._targets = sources.ravel(), targets.ravel()
        self._firsts = np.arange(0, sources.size, sources.shape[1])
        rise, run = (np.diff(each, append=each[:, -1:]) for each in (targets, sources))
        with np.errstate(all="ignore"):
            self._slopes = np.nan_to_num(rise / run, posinf=0).ravel()

    def __call__(self, points: Doubles) -> Doubles:
        heights = np.clip(points, self._corners[0], self._corners[-1], order="C")
        passed = np.add.reduce((heights >= self._corners[1:, None]).view(np.uint8), dtype=np.uint8)
        segments = passed + self._firsts
        heights -= self._sources.take(segments)
        heights *= self._slopes.take(segments)
        heights += self._targets.take(segments)
        return heights


def fit_ranks(names: tuple[str, ...], values: Values) -> Ranks:
    sample = values.sample(_KNOT_SAMPLE)
    knots, quantiles = np.zeros((2, len(names), _KNOTS))
    for position, name in enumerate(names):
        column = sample.column(name)
        distinct, shares = balanced_shares(column[~np.isnan(column)])
        if not len(distinct):
            continue
        covered = np.cumsum(shares)
        chosen = np.searchsorted(covered, np.linspace(0, 1, _KNOTS)).clip(max=len(distinct) - 1)
        knots[position] = distinct[chosen]
        quantiles[position] = (covered - shares / 2)[chosen]
    return Ranks(knots, quantiles)


def balanced_shares(numbers: NDArray[Any]) -> tuple[NDArray[Any], Doubles]:
    """The distinct numbers, and a share for each: half by its rows, and half the same for all.

    Quantiles by rows alone would all be zero in a column that is mostly zero.
    """
    distinct, counts = np.unique(numbers, return_counts=True)
    return distinct, (counts / len(numbers) + 1 / max(len(distinct), 1)) / 2
