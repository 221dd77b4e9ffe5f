"""95% intervals. All take the rows to be independent."""

import math
from typing import TypeAlias, TypeVar

from annealed_engine.numerics.arrays import Doubles

Interval: TypeAlias = list[float] | None
Shares = TypeVar("Shares", float, Doubles)
Z_95 = 1.959964
"""The deviations on either side of a normal mean that hold 95%."""


def effective_rows(mass: Doubles) -> float:
    """The number of equal rows whose mean varies as much as that of rows with these weights."""
    total = float(mass.sum())
    return total**2 / float(mass @ mass) if total > 0 else 0.0


def mean_and_variance(values: Doubles, mass: Doubles, rows: float) -> tuple[float, float]:
    """The weighted mean, and its variance as an estimate from so many `rows`."""
    mean = float(mass @ values / mass.sum())
    return mean, float(mass @ (values - mean) ** 2 / mass.sum()) / rows


def wilson(share: float | None, rows: float) -> Interval:
    """Wilson's interval (1927) for a share of so many rows."""
    if share is None or not rows:
        return None
    low, high = wilson_bounds(share, rows, Z_95)
    return [min(max(low, 0.0), share), max(min(high, 1.0), share)]


def wilson_bounds(share: Shares, rows: Shares, deviations: float) -> tuple[Shares, Shares]:
    """The ends of Wilson's interval at so many standard deviations, for one share or an array."""
    pull = deviations**2 / rows
    centre = (share + pull / 2) / (1 + pull)
    # Rounding can put a share a little above 1.
    radius = (abs(pull * share * (1 - share)) + pull**2 / 4) ** 0.5 / (1 + pull)
    return centre - radius, centre + radius


def bounded(value: float | None, variance: float, rows: float) -> Interval:
    """Wilson's interval for a figure from 0 to 1, at the number of rows that gives this variance.

    A figure that did not vary may only have lacked the chance, so it is taken as a share of `rows`.
    """
    if value is None:
        return None
    varies = 0 < value < 1 and variance > 1e-18
    return wilson(value, value * (1 - value) / variance if varies else rows)


def skewed(mean: float, variance: float) -> Interval:
    """The interval of a mean of positive values with a long tail: symmetric in its logarithm."""
    if mean <= 0 or variance <= 0:
        return None
    # The cap only keeps the factor from overflowing.
    factor = math.exp(min(Z_95 * math.sqrt(variance) / mean, 50))
    return [mean / factor, mean * factor]
