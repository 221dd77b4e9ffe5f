"""What training saw of each column, so that a row unlike any of its own gets a warning.

The bounds are rounded outward to powers of two, so that no warning gives a training value away.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from annealed_engine.columns.names import quote
from annealed_engine.columns.schema import Schema
from annealed_engine.columns.values import MISSING, Values
from annealed_engine.errors import Notice
from annealed_engine.numerics.arrays import Doubles, Flags, Indices, extreme

FindingCode: TypeAlias = Literal[
    "unknown_value", "unexpected_missing", "out_of_range", "unexpected_unit"
]
_FINDINGS: dict[FindingCode, str] = {
    "unknown_value": "holds a value that the model does not know, and which adds no evidence,",
    "unexpected_missing": "lacks a value, as it never did in training,",
    "out_of_range": "holds a value far outside the range of training, perhaps in another unit,",
    "unexpected_unit": "differs from training in having a unit or a time's offset,",
}
LEAST_DATE_MARGIN = 2.0**29
"""Some 17 years, in seconds: the rows to be predicted always lie after those of training."""
_CLEAR_OF_ZERO = 20
"""Numbers within this factor of each other do not approach zero, so a far smaller one is odd."""
_FEW_ROWS = 16
"""Up to so many rows, searching a list costs less than a call to NumPy."""


class Finding(NamedTuple):
    """Something strange in one column."""

    code: FindingCode
    column: str

    def notice(self, place: str) -> Notice:
        detail = f"Column {quote(self.column)} {_FINDINGS[self.code]} in {place}."
        return Notice(self.code, detail)


@dataclass(frozen=True, eq=False)
class Ranges:
    """The bounds of the numbers and dates, and which columns had gaps."""

    low: Doubles
    high: Doubles
    """The bounds of each number and date, beyond its training range by at least that width."""
    with_gaps: tuple[str, ...]
    """The columns that had a missing value."""

    @classmethod
    def of(cls, schema: Schema, values: Values) -> "Ranges":
        lowest = extreme(np.fmin, values.numbers).astype(np.float64)
        highest = extreme(np.fmax, values.numbers).astype(np.float64)
        is_date = np.array([column.type == "datetime" for column in schema.quantities], bool)
        with np.errstate(all="ignore"):
            width = np.where(highest > lowest, highest - lowest, np.fmax(np.abs(highest), 1))
            step = np.fmax(2 ** np.ceil(np.log2(width)), is_date * LEAST_DATE_MARGIN)
            low, high = (np.floor(lowest / step) - 1) * step, (np.ceil(highest / step) + 1) * step
            is_clear = ~is_date & (lowest > 0) & (highest <= _CLEAR_OF_ZERO * lowest)
            low = np.where(is_clear, np.fmax(low, 2 ** np.floor(np.log2(lowest / 8))), low)
        has_gap = np.isnan(extreme(np.maximum, values.numbers))
        gaps = [c.name for c, found in zip(schema.quantities, has_gap, strict=True) if found]
        gaps += [c.name for c in schema.words if values.strings[c.name].codes.min() == MISSING]
        return cls(low, high, tuple(gaps))

    def among(self, whole: Schema, part: Schema) -> "Ranges":
        """The ranges of some of the columns."""
        places = [whole.positions[name] for name in part.positions]
        gaps = tuple(name for name in part.names if name in self._with_gaps)
        return Ranges(self.low[places], self.high[places], gaps)

    def check(self, schema: Schema, values: Values) -> Iterator[tuple[Finding, Indices]]:
        """Each possible finding, with its rows."""
        for name, flags in values.other_units.items():
            yield Finding("unexpected_unit", name), np.flatnonzero(flags)
        if not len(values):
            return
        numbers = values.numbers
        if numbers.shape[1] > len(self.low):  # Training's own rows hold columns that no rule used.
            numbers = numbers[:, [values.positions[name] for name in schema.positions]]
        if len(self.low):
            # A missing value carries through to the extremes, and fails both comparisons.
            lowest = highest = numbers
            if len(numbers) > 1:
                lowest, highest = extreme(np.minimum, numbers), extreme(np.maximum, numbers)
            is_usual: Flags = (lowest >= self.low) & (highest <= self.high)
            if np.count_nonzero(is_usual) < len(self.low):
                yield from self._check_quantities(schema, numbers, np.flatnonzero(~is_usual))
        for each in schema.words:
            name, codes = each.name, values.strings[each.name].codes
            has_gap = MISSING in (codes.tolist() if len(codes) <= _FEW_ROWS else codes)
            if has_gap and name not in self._with_gaps:
                yield Finding("unexpected_missing", name), np.flatnonzero(codes == MISSING)

    def _check_quantities(
        self, schema: Schema, numbers: NDArray[Any], places: Indices
    ) -> Iterator[tuple[Finding, Indices]]:
        for place in places.tolist():
            name, column = schema.quantities[place].name, numbers[:, place]
            if name not in self._with_gaps:
                yield Finding("unexpected_missing", name), np.flatnonzero(np.isnan(column))
            elif len(column) == 1 and column[0] != column[0]:
                continue
            is_far = (column < self.low[place]) | (column > self.high[place])
            yield Finding("out_of_range", name), np.flatnonzero(is_far)

    @cached_property
    def _with_gaps(self) -> frozenset[str]:
        return frozenset(self.with_gaps)
