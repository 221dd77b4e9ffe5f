"""Numeric columns, scaled before they are cast to float32.

    z = clip((x - centre) * factor, -limit, limit)

Under rank scaling x is first replaced by its quantile. A missing
value becomes the centre, and sets a flag if its column had missing values in training.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from annealed_engine.columns.names import quote
from annealed_engine.columns.values import Values
from annealed_engine.errors import CannotExport
from annealed_engine.features.base import MIN_COMMON_ROWS, EncodedColumn, Part
from annealed_engine.features.inputs import Inputs
from annealed_engine.features.ranks import Ranks, fit_ranks
from annealed_engine.numerics.arrays import Doubles, Floats, Indices, extreme
from annealed_engine.numerics.blocks import BLOCK_VALUES
from annealed_engine.numerics.graph import Node
from annealed_engine.options import Scaling

# Squared distances from a row this far out still fit float32.
SCALED_LIMIT = 1e4
UNSCALED_LIMIT = 1e12
"""Where unscaled numbers are clipped, so that their squares stay well within float32."""
SWAMPED_LIMIT = 20.0
"""Where scaled numbers are clipped once a scale ignores outliers, lest those rule the fit."""
_SINGLE_RANGE = 1e20
"""Centres and factors beyond this, or its inverse, come too near the ends of float32."""
_SINGLE_OFFSET = 8
"""Rounding a centre this many deviations from zero moves z by at most 5e-7."""
_FURTHEST_OFFSET = 2.0**15
"""This many deviations from zero, neighbouring floats are a 256th of a deviation apart."""
_SWAMPED_RATIO = 64
"""A deviation this many times that of the middle rows is put down to outliers."""
_CORE_SAMPLE = 1_000
"""Rows enough for a median and the outer deciles, which take a sort of every column."""
_CORE_DEVIATIONS = 2.563
"""The distance between a normal distribution's first and last deciles."""


@dataclass(frozen=True, eq=False)
class Numbers(Part):
    """One column per name, then one missing flag per entry of `flagged`."""

    names: tuple[str, ...]
    centre: Doubles
    factor: Doubles
    """Zero for a column that was constant in training, which can then sway nothing."""
    flagged: Indices
    limit: float
    ranks: Ranks | None = None
    kind: Literal["numbers"] = "numbers"
    scarce: Indices | None = None
    """The columns with too few values to average. If `None`, any flagged one may be such."""

    def __post_init__(self) -> None:
        if not self.centre.shape == self.factor.shape == (len(self.names),):
            raise ValueError("every numeric column needs one centre and one factor")

    @property
    def width(self) -> int:
        return len(self.names) + len(self.flagged)

    @property
    def number_count(self) -> int:
        return self.width

    @property
    def fill(self) -> float:
        return len(self.names)

    @cached_property
    def columns(self) -> tuple[EncodedColumn, ...]:
        flagged = [self.names[position] for position in self.flagged]
        return (
            *(EncodedColumn((name,), name) for name in self.names),
            *(EncodedColumn((name,), f"{name} is missing") for name in flagged),
        )

    @property
    def rising(self) -> dict[int, str]:
        return dict(enumerate(self.names))

    def encode(self, values: Values) -> Floats:
        numbers = _select(values, self.names)
        ranked = numbers if self.ranks is None else self.ranks.apply(numbers)
        centre, factor = self._single if ranked.dtype == np.float32 else (self.centre, self.factor)
        with np.errstate(over="ignore", invalid="ignore"):
            scaled = np.subtract(ranked, centre, order="C")
            scaled *= factor
            # One quick pass shows that, as is usual, nothing is missing or past the limit.
            if not np.vdot(scaled, scaled) <= self.limit**2:
                scaled.clip(-self.limit, self.limit, out=scaled)
                scaled[np.isnan(scaled)] = 0
        if len(self.flagged):
            missing = np.isnan(numbers[:, self.flagged])
            return np.concatenate([scaled, missing], axis=1, dtype=np.float32)
        encoded: Floats = scaled.astype(np.float32, copy=False)
        return encoded

    def graph(self, inputs: Inputs) -> Iterator[Node]:
        return self.scale_graph(inputs.numbers(self.names))

    def scale_graph(self, numbers: Node) -> Iterator[Node]:
        """`graph`, for numbers that need not be inputs."""
        if numbers.dtype == np.float32:
            self._check_single()
        ranked = numbers if self.ranks is None else self.ranks.graph(numbers)
        scaled = ((ranked - self.centre) * self.factor).clip(-self.limit, self.limit)
        yield scaled.unless(numbers.is_nan(), 0)
        if len(self.flagged):
            yield numbers.take(self.flagged).is_nan()

    def _check_single(self) -> None:
        """Refuse a column whose values float32 cannot hold, or cannot tell apart."""
        middle, factor = self.centre, self.factor
        if self.ranks is not None:
            knots = self.ranks.knots
            middle, reach = np.median(knots, axis=1), np.ptp(knots / 2, axis=1)
            factor = np.divide(1, reach, out=np.zeros_like(reach), where=reach > 0)
        is_beyond = (factor > 0) & ((factor > _SINGLE_RANGE) | (factor < 1 / _SINGLE_RANGE))
        is_beyond |= np.abs(middle) > _SINGLE_RANGE
        if len(unfit := np.flatnonzero(is_beyond | (np.abs(middle * factor) > _FURTHEST_OFFSET))):
            raise CannotExport(
                f"A float has too few digits for the column {quote(self.names[unfit[0]])}, whose "
                f"values lie around {middle[unfit[0]]:.6g}. Subtract or divide by a constant "
                "before training, or export in double precision."
            )

    @cached_property
    def _single(self) -> tuple[Floats, Floats] | tuple[Doubles, Doubles]:
        """The centre and factor for float32 rows: in float32 too, if that loses next to nothing."""
        factors = self.factor[self.factor > 0]
        sizes = np.concatenate([np.abs(self.centre), factors, 1 / factors])
        offsets = np.abs(self.centre * self.factor)
        if (sizes > _SINGLE_RANGE).any() or (offsets > _SINGLE_OFFSET).any():
            return self.centre, self.factor
        return self.centre.astype(np.float32), self.factor.astype(np.float32)

    def decode(self, block: Floats) -> dict[str, list[Any]]:
        scaled = block[:, : len(self.names)].astype(np.float64)
        numbers = self.centre + np.divide(
            scaled, self.factor, out=np.zeros_like(scaled), where=self.factor > 0
        )
        if self.ranks is not None:
            numbers = self.ranks.invert(numbers)
        decoded = numbers.astype(object)
        absent_rows, flags = np.nonzero(block[:, len(self.names) :] > 0.5)
        decoded[absent_rows, self.flagged[flags]] = None
        return dict(zip(self.names, decoded.T.tolist(), strict=True))

    def is_common(self, place: int) -> bool:
        return True

    def decode_common(self, block: Floats) -> dict[str, list[Any]]:
        """`decode`, rounded to a tenth of a deviation or finer, since a median is a row's."""
        count = len(self.names)
        spreads = np.divide(1, self.factor, out=np.zeros(count), where=self.factor > 0)
        if self.ranks is not None:
            # Beyond the deciles, a quantile may stand for the one extreme row.
            deciles = np.array([[0.1], [0.9]]).repeat(count, axis=1)
            spreads = np.ptp(self.ranks.invert(deciles), axis=0) / _CORE_DEVIATIONS
            inner = block[:, :count].clip(*(deciles - self.centre) * self.factor)
            block = np.hstack([inner, block[:, count:]])
        scarce = set((self.flagged if self.scarce is None else self.scarce).tolist())
        decoded = zip(self.decode(block).items(), spreads.tolist(), strict=True)
        return {
            name: [_rounded(number, spread) for number in numbers]
            for position, ((name, numbers), spread) in enumerate(decoded)
            if position not in scarce
        }


def _rounded(number: float | None, spread: float) -> float | None:
    if number is None or not 0 < spread < math.inf:
        return number
    return round(number, 1 - math.floor(math.log10(spread)))


def fit_numbers(
    names: Sequence[str], values: Values, scaling: Scaling, *, robust: bool = False
) -> Numbers:
    """The columns' scaling. If `robust`, it is by the median, and a long tail counts little."""
    names = tuple(names)
    ranks = fit_ranks(names, values) if scaling == "rank" else None
    count, centre, spread = _moments(names, values, ranks)
    limit = UNSCALED_LIMIT if scaling == "none" else SCALED_LIMIT
    if scaling == "standard":
        # One mistyped cell can swell a deviation until every other row rounds to the centre.
        median, core_spread = _core(names, values)
        swamped = (core_spread > 0) & (core_spread < spread / _SWAMPED_RATIO)
        centre[swamped], spread[swamped] = median[swamped], core_spread[swamped]
        limit = SWAMPED_LIMIT if swamped.any() and not robust else limit
        if robust:
            centre = np.where(np.isnan(median), centre, median)
            spread = np.where(core_spread > 0, np.fmax(core_spread, spread / 4), spread)
    varies = spread > 0
    if scaling == "none":
        centre, factor = np.zeros(len(names)), np.ones(len(names))
    else:
        if scaling == "shared" and varies.any():
            spread = np.full(len(names), np.hypot.reduce(spread) / np.sqrt(varies.sum()))
        factor = np.divide(1, spread, out=np.zeros(len(names)), where=varies)
    flagged, scarce = np.flatnonzero(count < len(values)), np.flatnonzero(count < MIN_COMMON_ROWS)
    return Numbers(names, centre, factor, flagged, limit, ranks, scarce=scarce)


def _select(values: Values, names: tuple[str, ...]) -> Any:
    # `positions` lists the columns in order, and usually they are just those wanted.
    if tuple(values.positions) == names:
        return values.numbers
    return values.numbers[:, [values.positions[name] for name in names]]


def _core(names: tuple[str, ...], values: Values) -> tuple[Doubles, Doubles]:
    """Each column's median, and the deviation that its middle eight tenths suggest."""
    sample = _select(values.sample(_CORE_SAMPLE), names)
    ordered = np.sort(sample, axis=0).astype(np.float64, copy=False)
    last = np.count_nonzero(~np.isnan(ordered), axis=0) - 1
    places = np.multiply.outer([0.1, 0.5, 0.9], last).round().astype(np.intp)
    low, median, high = np.take_along_axis(ordered, places, axis=0)
    return median, high / _CORE_DEVIATIONS - low / _CORE_DEVIATIONS


def _moments(
    names: tuple[str, ...], values: Values, ranks: Ranks | None
) -> tuple[Doubles, Doubles, Doubles]:
    """Each column's count, mean and standard deviation, over the values that are present."""

    def blocks() -> Iterable[Doubles]:
        for rows in values.slices(BLOCK_VALUES // len(names) + 1):
            numbers = _select(values.take(rows), names).astype(np.float64, copy=False)
            yield numbers if ranks is None else ranks.apply(numbers)

    low, high = np.full((2, len(names)), np.nan)
    for block in blocks() if ranks is None else [ranks.quantiles.T]:
        low = np.fmin(low, extreme(np.fmin, block))
        high = np.fmax(high, extreme(np.fmax, block))
    # Summing within the range neither overflows at 1e300 nor loses the digits of 1.7e9.
    middle, radius = np.nan_to_num(low / 2 + high / 2), np.nan_to_num(high / 2 - low / 2)
    # A range this near the smallest float counts as none, lest its inverse overflow.
    radius[radius < np.finfo(np.float64).tiny ** 0.9] = 0
    count, total, squares = np.zeros((3, len(names)))
    for block in blocks():
        relative = (block - middle) / np.where(radius > 0, radius, 1)
        missing = np.isnan(relative)
        relative[missing] = 0
        count += len(block) - missing.sum(axis=0)
        total += relative.sum(axis=0)
        squares += np.einsum("rc,rc->c", relative, relative)
    mean = total / np.maximum(count, 1)
    variance = np.maximum(squares / np.maximum(count, 1) - mean**2, 0)
    return count, middle + mean * radius, np.sqrt(variance) * radius
