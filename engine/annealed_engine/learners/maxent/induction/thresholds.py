"""Where a numeric column may be cut."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from annealed_engine.columns.dates import DAY_SECONDS
from annealed_engine.columns.schema import Column

_LARGEST_ROUNDED = 1e307
"""Rounding a larger number up could overflow."""


@dataclass(frozen=True)
class Cuts:
    """A column's thresholds. Bin `i` runs from `thresholds[i - 1]` to below `thresholds[i]`."""

    column: Column
    thresholds: list[float]
    sole_values: dict[int, float]
    """Of the bins that hold one value, repeated."""

    @staticmethod
    def of(column: Column, cells: NDArray[Any], most: int) -> "Cuts":
        distinct, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
        above = np.arange(1, len(distinct))
        if len(above) > most:
            # Quantiles of the rows alone would miss the tail of a column that is mostly zero.
            shares = np.cumsum(counts / counts.sum() + 1 / len(distinct)) / 2
            targets = np.linspace(0, 1, most + 2)[1:-1]
            above = np.unique(np.clip(shares.searchsorted(targets) + 1, 1, len(distinct) - 1))
        part = _midnight if column.type == "datetime" else roundest
        thresholds = list(map(part, distinct[above - 1].tolist(), distinct[above].tolist()))
        sole_values = {
            number: float(str(distinct[start]))
            for number, (start, stop) in enumerate(pairwise(above.tolist()), start=1)
            if stop == start + 1 and counts[start] > 1
        }
        return Cuts(column, thresholds, sole_values)


def roundest(low: float, high: float) -> float:
    """A number with as few digits as can be in (low, high], and near the middle."""
    middle, half_gap = low / 2 + high / 2, high / 2 - low / 2
    if half_gap > 0 and max(-low, high) < _LARGEST_ROUNDED:
        coarsest = -math.floor(math.log10(half_gap)) - 2
        for digits in range(max(coarsest, -307), coarsest + 4):
            for candidate in (round(middle, digits), round(high, digits)):
                if low + half_gap / 4 < candidate <= high:
                    return candidate + 0.0
    return high


def _midnight(low: float, high: float) -> float:
    midnight = high // DAY_SECONDS * DAY_SECONDS
    return midnight if midnight > low else high
