"""Where the bins of a training profile cut its numbers and dates, for many columns at once.

Cuts are given as (columns, `MOST_CUTS`), in any order, with repeats, and with NaN for none.
"""

import numpy as np
from numpy.typing import NDArray

from annealed_engine.classifier.ranges import LEAST_DATE_MARGIN
from annealed_engine.columns.dates import DAY_SECONDS
from annealed_engine.features.base import MIN_COMMON_ROWS
from annealed_engine.numerics.arrays import Doubles, Floats, Indices

_QUANTILES = 10
"""Deciles keep 95% of the distance between two normal curves."""
_MOST_HEAVY = 20
"""A number that one row in so many holds is heavy, and gets a bin to itself."""
MOST_CUTS = _QUANTILES + 1 + _MOST_HEAVY
GAP_KEY = np.iinfo(np.int32).max


def number_cuts(sample: Floats, low: Doubles, high: Doubles) -> Floats:
    """The range, the heavy values, and quantiles of the others. Rare values are rounded.

    `sample` is (columns, rows), and `low` and `high` are each column's extremes over all rows.
    """
    ordered = np.where(np.isfinite(sample), sample, np.nan).copy()
    ordered.sort()
    keys = (sort_keys(ordered) + column_offsets(len(sample))).ravel()

    def find(values: Floats) -> tuple[Indices, Indices]:
        """Where each of the columns' values starts in its order, and how many rows hold it."""
        sought = sort_keys(values) + column_offsets(len(sample))
        first = keys.searchsorted(sought)
        return first % sample.shape[1], keys.searchsorted(sought, "right") - first

    # A heavy value is too frequent to lie between two of these evenly spaced ones.
    present = np.count_nonzero(~np.isnan(ordered), axis=1, keepdims=True)
    spaced = np.take_along_axis(ordered, present * np.arange(_MOST_HEAVY) // _MOST_HEAVY, axis=1)
    starts, rows = find(spaced)
    is_heavy = (rows >= np.maximum(present / _MOST_HEAVY, MIN_COMMON_ROWS)) & (present > 0)
    rows *= is_heavy & (np.diff(starts, prepend=-1) > 0)

    others = present - rows.sum(axis=1, keepdims=True)
    parts, steps = (others // (4 * MIN_COMMON_ROWS)).clip(1, _QUANTILES), np.arange(1, _QUANTILES)
    ranks = others * np.minimum(steps, parts - 1) // parts
    is_passed = (starts - rows.cumsum(axis=1) + rows)[:, None] <= ranks[:, :, None]
    places = (ranks + np.vecdot(is_passed, rows[:, None])).clip(max=sample.shape[1] - 1)
    found = np.take_along_axis(ordered, places, axis=1)
    points = np.column_stack([low, np.where(steps < parts, found, high[:, None]), high])

    # A quantile is rounded by less than its distance from a neighbour, and the range outward.
    gaps, margin = np.diff(points), (high - low) / 50
    widths = np.column_stack([margin, np.minimum(gaps[:, :-1], gaps[:, 1:]), margin])
    widths = np.where(widths > 0, widths, np.where(points == 0, 1, np.abs(points) / 10))
    units = 10.0 ** np.floor(np.log10(widths))
    scaled = points / units
    whole = [np.floor(scaled[:, 0]), np.rint(scaled[:, 1:-1]), np.ceil(scaled[:, -1])]
    blurred = np.column_stack(whole) * units + 0.0  # -0 + 0 is 0
    blurred = np.where(find(points.astype(np.float32))[1] >= MIN_COMMON_ROWS, points, blurred)
    inner = blurred[:, 1:-1].clip(low[:, None], high[:, None])
    blurred[:, 1:-1] = np.where(steps < parts, inner, np.nan)
    with np.errstate(over="ignore"):
        return np.hstack([blurred, np.where(is_heavy, spaced, np.nan)], dtype=np.float32)


def date_cuts(low: Doubles, high: Doubles) -> Doubles:
    """Dates move on by nature, so only one before training's, or far beyond them, is strange."""
    month = 30 * DAY_SECONDS
    cuts = np.full((len(low), MOST_CUTS), np.nan)
    cuts[:, :2] = np.column_stack([low, high + LEAST_DATE_MARGIN]) // month * month
    return cuts


def sort_keys(numbers: Floats) -> NDArray[np.int32]:
    """Whole numbers in the same order, with gaps last."""
    keys: NDArray[np.int32] = np.abs(numbers).view(np.int32)
    keys *= 1 - 2 * (numbers < 0).view(np.int8)
    np.putmask(keys, np.isnan(numbers), GAP_KEY)
    return keys


def column_offsets(count: int) -> NDArray[np.int64]:
    """(columns, 1). Added to their keys, these put the columns one after another."""
    return np.arange(count, dtype=np.int64)[:, None] << 33
