"""A column's type, and the conventions by which its cells are read.

Every reader of numbers and dates, whether of one cell or of a million, answers with floats in
which `NaN` is a missing value and an infinity is a cell that could not be read.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, TypeAlias

ColumnType: TypeAlias = Literal["numeric", "categorical", "text", "datetime"]
DecimalMark: TypeAlias = Literal[".", ","]
DateOrder: TypeAlias = Literal["dmy", "mdy", "ymd"]

UNREADABLE = math.inf

NO_CATEGORY = frozenset({"", "?", "nan", "NaN", "NAN", "#N/A"})
"""Missing outside text columns. Letter case counts, since Nan is a name."""
NO_QUANTITY = frozenset({"", "?", "nan", "#n/a", "na", "n/a", "null"})
"""Missing among numbers and dates, in lower case. Elsewhere NA may be Namibia."""


@dataclass(frozen=True)
class Reading:
    """What settles the cells that do not speak for themselves."""

    decimal: DecimalMark = "."
    grouped: bool = False
    """Whether the other mark separates thousands."""
    date_order: DateOrder | None = None
    missing: tuple[str, ...] = ()
    """Further words for a missing value, as the user declared them."""
    stray: tuple[str, ...] = ()
    """The few words that were found among the numbers or dates, and are taken as missing."""

    @cached_property
    def missing_words(self) -> frozenset[str]:
        return frozenset(word.strip().lower() for word in self.missing + self.stray)

    def lacks_quantity(self, text: str) -> bool:
        word = text.lower()
        return word in NO_QUANTITY or word in self.missing_words


@dataclass(frozen=True)
class Column:
    name: str
    type: ColumnType
    reading: Reading = Reading()

    @property
    def is_quantity(self) -> bool:
        """Whether its values are floats, as those of numbers and dates are."""
        return self.type in ("numeric", "datetime")

    @property
    def takes_numbers(self) -> bool:
        """Whether a cell that is a number already needs no reading."""
        return self.type == "numeric" and not self.reading.missing

    @property
    def reads_plainly(self) -> bool:
        """Whether text such as 1.234 is worth what any program would take it for."""
        return self.takes_numbers and self.reading.decimal == "."

    def as_found_in(self, own: "Column | None") -> "Column":
        """A model's column, read by the conventions of a table's `own` column of that name.

        The table knows best how it spells numbers and dates. Its stray words are not adopted:
        to the model they are unreadable.
        """
        if own is None or own.reading == self.reading:
            return self
        reading = replace(
            own.reading if own.is_quantity else self.reading,
            date_order=own.reading.date_order or self.reading.date_order,
            missing=self.reading.missing + own.reading.missing,
            stray=self.reading.stray,
        )
        return Column(self.name, self.type, reading)
