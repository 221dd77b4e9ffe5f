"""Conditions on numeric columns, scored from histograms of a rule's rows.

A coarse histogram of every column says which few deserve a fine one.
"""

from collections.abc import Iterator, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array

from annealed_engine.columns.schema import Column
from annealed_engine.columns.values import Values
from annealed_engine.features.conditions import Condition
from annealed_engine.learners.maxent.induction.gains import Found, Gain, largest
from annealed_engine.learners.maxent.induction.thresholds import Cuts
from annealed_engine.numerics.arrays import Floats, Indices
from annealed_engine.numerics.blocks import BLOCK_VALUES, split_evenly

_THRESHOLDS = (32, 256)
"""The bounds on how many a column may have. More cut finer, but lengthen every search."""
_ROWS_PER_THRESHOLD = 64
"""Within those bounds. Finer cuts would differ by too few rows to choose between."""
_COARSE_EDGES = np.array([0.02, 0.1, 0.27, 0.5, 0.73, 0.9, 0.98])
"""Shares of a column's bins; they crowd towards the tails, where a rare class may lie."""
_COARSE_SLOTS = len(_COARSE_EDGES) + 2
_FEWEST_FINE_COLUMNS = 8
"""Searched at every threshold, since the coarse bins may rank the best column too low."""
_VALUES_AT_ONCE = 8 * BLOCK_VALUES
"""Put into a histogram by one sparse product, which bounds the memory of its indices."""


class NumberBins:
    """Each row's coarse and fine bin in each numeric column."""

    def __init__(self, columns: Sequence[Column], values: Values) -> None:
        most = int(np.clip(len(values) // _ROWS_PER_THRESHOLD, *_THRESHOLDS))
        self._cuts = [Cuts.of(each, values.column(each.name), most) for each in columns]
        # Every column gets as many slots as any has bins, and then one for missing values.
        self._slots = max((len(each.thresholds) for each in self._cuts), default=0) + 2
        self._fine = np.empty((len(columns), len(values)), np.uint16)
        coarse = np.empty(self._fine.shape, np.uint8)
        self._is_offered = np.zeros((len(columns), 3, self._slots), bool)
        """Whether a column has each slot's `>=`, `<`, and `==` or `missing`."""
        for place, cuts in enumerate(self._cuts):
            cells, count = values.column(cuts.column.name), len(cuts.thresholds)
            bins = np.array(cuts.thresholds, cells.dtype).searchsorted(cells, "right")
            self._fine[place] = np.where(np.isnan(cells), self._slots - 1, bins)
            merged = _COARSE_EDGES.searchsorted(np.arange(self._slots) / max(count, 1))
            merged[-1] = _COARSE_SLOTS - 1
            coarse[place] = merged.take(self._fine[place])
            self._is_offered[place, :2, :count] = True
            self._is_offered[place, 2, [*cuts.sole_values, -1]] = True
        self._coarse = np.ascontiguousarray(coarse.T)
        self._ones = np.ones(min(coarse.size, _VALUES_AT_ONCE + len(columns)), np.float32)

    def best(self, rows: Indices, statistics: Floats, gain: Gain, count: int) -> Iterator[Found]:
        """The best condition on each of up to `count` columns."""
        places = self._promising(rows, statistics, gain, max(count // 2, _FEWEST_FINE_COLUMNS))
        if not places:
            return
        bins = np.stack([self._fine[place].take(rows) for place in places], axis=1)
        gains = _gains(self._histogram(bins, self._slots, statistics), gain)
        gains = (gains * self._is_offered[places]).reshape(len(places), -1)
        choices, highest = gains.argmax(axis=1), gains.max(axis=1)
        for line in largest(highest, count):
            side, slot = divmod(int(choices[line]), self._slots)
            yield highest[line], _condition(self._cuts[places[line]], side, slot)

    def _promising(self, rows: Indices, statistics: Floats, gain: Gain, count: int) -> list[int]:
        if len(self._cuts) <= 2 * count:
            return list(range(len(self._cuts)))
        sums = self._histogram(self._coarse.take(rows, axis=0), _COARSE_SLOTS, statistics)
        return largest(_gains(sums, gain).max(axis=(1, 2)), count)

    def _histogram(self, bins: NDArray[Any], slots: int, statistics: Floats) -> Floats:
        """From each row's bins, (rows, columns), to (columns, slots, statistics)."""
        columns = bins.shape[1]
        firsts = np.arange(columns, dtype=np.int32) * slots

        def add_up(span: slice) -> Floats:
            places = (bins[span] + firsts).reshape(-1)
            starts = np.arange(0, len(places) + 1, columns, dtype=np.int32)
            shape = columns * slots, len(starts) - 1
            sums: Floats = (
                csc_array((self._ones[: len(places)], places, starts), shape) @ statistics[span]
            )
            return sums

        spans = split_evenly(len(bins), bins.size // _VALUES_AT_ONCE + 1)
        return reduce(np.add, map(add_up, spans)).reshape(columns, slots, -1)


def _gains(histogram: Floats, gain: Gain) -> Floats:
    """(columns, 3, slots): of the rows above each slot, of those up to it, and of those in it."""
    below = histogram.cumsum(axis=1)
    below[:, -1] = below[:, -2]  # A missing value is on neither side.
    return np.stack([gain(below[:, -1:] - below), gain(below), gain(histogram)], axis=1)


def _condition(cuts: Cuts, side: int, slot: int) -> Condition:
    make = partial(Condition, cuts.column.name, cuts.column.type)
    if side < 2:
        return make("<" if side else ">=", (cuts.thresholds[slot],))
    return make("==", (cuts.sole_values[slot],)) if slot in cuts.sole_values else make("missing")
