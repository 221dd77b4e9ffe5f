"""A column's type, and the conventions by which its cells are read.

Every reader of numbers and dates, whether of one cell or of a million, answers with floats in
which `NaN` is a missing value and an infinity is a cell that could not be read.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias

from annealed_engine.columns.values import group_by, loosen

ColumnType: TypeAlias = Literal["numeric", "categorical", "text", "datetime"]
DecimalMark: TypeAlias = Literal[".", ","]
DateOrder: TypeAlias = Literal["dmy", "mdy", "ymd"]
Convention: TypeAlias = DecimalMark | DateOrder
Epoch: TypeAlias = Literal["serial", "s", "ms", "us", "ns"]

CONVENTIONS: dict[str, tuple[Convention, ...]] = {
    "numeric": (".", ","),
    "datetime": ("dmy", "mdy", "ymd"),
}
DOUBTS = {"numeric": "ambiguous_number", "datetime": "ambiguous_date"}
UNREADABLE = math.inf
DURATION, OFFSET = ":", "offset"
"""The units of numbers such as `1:02:15`, and of times such as `14:00-08:00`."""

NO_CATEGORY = frozenset({"", "?", "nan", "NaN", "NAN", "#N/A"})
"""Missing outside text columns. Letter case counts, since Nan is a name."""
NO_QUANTITY = frozenset({"", "?", "nan", "#n/a", "na", "n/a", "null"})
"""Missing among numbers and dates, in lower case. Elsewhere NA may be Namibia."""


@dataclass(frozen=True)
class Reading:
    """What settles the cells that do not speak for themselves."""

    decimal: DecimalMark = "."
    grouped: bool = False
    """Whether the other mark was seen to separate thousands."""
    date_order: DateOrder | None = None
    missing: tuple[str, ...] = ()
    """Further words for a missing value, as the user declared them."""
    stray: tuple[str, ...] = ()
    """The few words that were found among the numbers or dates, and are taken as missing."""
    stand_ins: tuple[tuple[str, float], ...] = ()
    """The numbers that some of those, in lower case, are read as instead."""
    unit: str | None = None
    """The only unit that a cell may carry: empty for none, and `None` for any."""
    first_year: int = 1969
    """The first of the hundred years that a year of two digits can mean."""
    epoch: Epoch | None = None
    """What a date that is a bare number counts: a spreadsheet's days, or time since 1970."""
    keeps_case: bool = False
    keeps_zeros: bool = False
    """Whether `3.1` and `3.10` are different categories."""
    spellings: tuple[str, ...] | None = None
    """Training's categories that are not in their loosest spelling, or that share it."""
    strict: bool = False
    """Whether a cell that follows another convention is unreadable, though it is clear alone."""

    @cached_property
    def missing_words(self) -> frozenset[str]:
        return frozenset(word.strip().lower() for word in self.missing + self.stray)

    @cached_property
    def claims(self) -> dict[str, list[str]]:
        """The `spellings`, by their loosest one."""
        return group_by(loosen, self.spellings or ())

    @cached_property
    def read_before(self) -> dict[str, str]:
        """What some cells were read as, since requests send the same few again and again."""
        return {}

    def is_missing(self, text: str, kind: ColumnType) -> bool:
        """The one test of whether trimmed text is a missing value in a column of this type."""
        if not text or (self.missing_words and text.lower() in self.missing_words):
            return True
        if kind == "categorical":
            return text in NO_CATEGORY
        return kind != "text" and is_placeholder(text)


def is_placeholder(text: str) -> bool:
    """Whether trimmed text is missing among numbers and dates, whatever else their reading adds."""
    return text.lower() in NO_QUANTITY


@dataclass(frozen=True)
class Column:
    name: str
    type: ColumnType
    reading: Reading = Reading()

    @property
    def is_quantity(self) -> bool:
        """Whether its values are floats, as those of numbers and dates are."""
        return self.type in CONVENTIONS

    @property
    def takes_numbers(self) -> bool:
        """Whether a cell that is a number already needs no reading."""
        return self.type == "numeric" and not self.reading.missing

    @property
    def reads_plainly(self) -> bool:
        """Whether text such as 1.234 is worth what any program would take it for."""
        return self.takes_numbers and self.reading.decimal == "."

    @cached_property
    def takes_numerals(self) -> bool:
        """Whether text that `float` can read is worth just that."""
        return self.reads_plainly and not self.reading.stray

    @property
    def convention(self) -> Convention | None:
        return self.reading.decimal if self.type == "numeric" else self.reading.date_order

    @cached_property
    def strictly(self) -> "Column":
        return self.read_by(strict=True)

    def read_by(self, convention: Convention | None = None, **changes: Any) -> "Column":
        """The column under another convention, or with other `changes` to its reading."""
        if convention is not None:
            changes["decimal" if self.type == "numeric" else "date_order"] = convention
        return Column(self.name, self.type, replace(self.reading, **changes))
