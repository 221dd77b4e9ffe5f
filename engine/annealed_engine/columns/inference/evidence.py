"""The first pass over a column: how its cells are spelled, which decides how to read them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from annealed_engine.columns.bulk import declared_missing, holds_numbers, read_quantities
from annealed_engine.columns.cells import Cells
from annealed_engine.columns.conventions import read_each_way, ruled_out
from annealed_engine.columns.dates import DAY_SECONDS, LONGEST_QUANTITY, SAME_DIGITS, layout_of
from annealed_engine.columns.numbers import SPAN_OF_TIME, spell
from annealed_engine.columns.plain import DIGITS_OF_A_CODE
from annealed_engine.columns.reading import Column, Convention, DecimalMark, Reading, is_placeholder
from annealed_engine.columns.shapes import ShapeCount, count_shapes, text_buffers
from annealed_engine.columns.table import STRIP

Kind: TypeAlias = Literal["missing", "number", "code", "date", "word"]
Trait: TypeAlias = Literal[
    "bare",  # 15, with no unit
    "limit",  # <0.5, 65+
    "grouped",  # 1,234.5
    "padded",  # 038.11
    "odd_sign",  # 1-, (2)
    "listed",  # 1,2
    "long_list",  # 1,2,4
    "lettered",  # V45, 2A
    "clock",  # 14:30
    "duration",  # 125:30, 1:23.4
    "ordered",  # 03/04/2026
    "short_year",  # 4 Mar 26
]

_CODE = re.compile(rf"0[01]+|[01]{{{DIGITS_OF_A_CODE},}}|\+[01]{{9,}}")
"""Digits that are no quantity: with a leading zero, too many for a float, or a phone number."""
_TRAITS: dict[Trait, str] = {
    "grouped": r".*(\.\d{3},|,\d{3}\.|(\.\d{3}){2}|(,\d{3}){2}).*",
    "padded": r"0\d[\d.]*",
    "odd_sign": r"\d+-|\(\d+\)",
    "listed": r"1,11?",
    "long_list": r"11?(,11?){2,}",
    "lettered": r"[A-Z]{1,2}\d[\d.]*|\d+[AC-JLN-Z]",  # 5K, 5M and 5B are amounts
    "clock": r"\d\d?:\d\d(:\d\d(\.\d+)?)?",
}
_PLAIN = re.compile(r"\d+(?:\.(\d+))?")
_MOST_WORDS = 1000
"""A column with more kinds of word holds no numbers or dates, and is not examined further."""
_JOINED_CELLS = 2**15
"""Short columns have their shapes counted together, up to so many cells, which fit the cache."""
_FRACTIONS_SHOWN = 64
"""Enough that not all look like `1.234`, whose point might part thousands."""
_LAST_OPTION = 12
"""Of a list of ticked boxes. Larger numbers after a comma are likelier to be cents."""
_NO_REAL_YEAR = 1600
"""Two-digit years are read into this century, to tell them from years written in full."""
_SHORT_YEARS = Column("", "datetime", Reading(first_year=_NO_REAL_YEAR))


class _Form(NamedTuple):
    kind: Kind
    traits: tuple[Trait, ...] = ()
    unit: str | None = None
    rules_out: DecimalMark | None = None
    doubtful: DecimalMark | None = None
    """The mark in `1,234` or `1.234`, which may part decimals or thousands."""


@lru_cache(maxsize=16_384)
def _form_of(shape: str) -> _Form:
    shape = shape.strip()
    if is_placeholder(shape):
        return _Form("missing")
    traits = [trait for trait, pattern in _TRAITS.items() if re.fullmatch(pattern, shape)]
    if _CODE.fullmatch(shape):
        return _Form("code", tuple(traits))
    if spelling := spell(shape):
        by_point, by_comma, unit, is_limit = spelling
        traits += ["limit"] if is_limit else ["bare"] if not unit and (by_point or by_comma) else []
        form = _Form("word" if is_limit else "number", tuple(traits), unit or None)
        if by_point is None or by_comma is None:
            return form._replace(rules_out="." if by_point is None else ",")
        return (
            form if by_point == by_comma else form._replace(doubtful="," if "," in shape else ".")
        )
    if layout := layout_of(shape):
        traits += ["ordered"] if layout.needs_order else []
        traits += ["short_year"] if layout.width("year") == 2 else []
        return _Form("date", tuple(traits), layout.zone)
    return (
        _Form("date", ("duration",))
        if SPAN_OF_TIME.fullmatch(shape)
        else _Form("word", tuple(traits))
    )


def kind_of(cell: str) -> Kind:
    """What one cell is spelled like, whatever its digits."""
    return _form_of(cell.translate(SAME_DIGITS)).kind if len(cell) <= LONGEST_QUANTITY else "word"


@lru_cache(maxsize=16_384)
def _size_of(shape: str) -> tuple[int, int] | None:
    """The length of a plain number, and its count of decimals."""
    plain = _PLAIN.fullmatch(shape)
    return plain and (len(shape), len(plain[1] or ""))


def add_cells(columns: Iterable[tuple["Evidence", Cells]]) -> None:
    """Give each column's evidence its next cells."""
    waiting = [(own, texts) for own, cells in columns if (texts := own.sift(cells))]
    longest = max((len(texts) for _, texts in waiting), default=1)
    step = min(1 + _JOINED_CELLS // longest, STRIP)
    for start in range(0, len(waiting), step):
        evidence, texts = zip(*waiting[start : start + step], strict=True)
        for own, cells, shapes in zip(evidence, texts, count_shapes(texts), strict=True):
            own.add_shapes(cells, shapes)


class Evidence:
    """What the spellings of one column's cells have shown so far."""

    def __init__(self, missing: tuple[str, ...] = ()) -> None:
        self.reading = Reading(missing=missing)
        self.counts: Counter[Kind] = Counter()
        self.traits: Counter[Trait] = Counter()
        self.words: set[str] = set()
        """The shapes of cells that are neither numbers nor dates."""
        self.wordy = False
        """Whether there are so many of those that the column can only be words."""
        self.units: dict[Kind, set[str]] = defaultdict(set)
        self.against: dict[Convention, str] = {}
        """A cell for each convention that is ruled out."""
        self.doubtful: dict[str, str] = {}
        """A cell with two readings for each decimal mark, and for `date`."""
        self.sizes: Counter[tuple[int, int]] = Counter()
        """How many plain numbers have each length and count of decimals."""
        self.has_idle_zero = False
        """Whether some fraction ends in 0, which no program that holds it as a number writes."""
        self.has_fractions = False
        """Whether the source held some cells as numbers, whose point needs no reading."""
        self.lists_ascend = True
        """Whether cells such as `1,4` could all be ticked boxes, and `list_ends` their last."""
        self.list_ends: set[int] = set()
        self.short_years: dict[Convention, set[int]] = defaultdict(set)

    def sift(self, cells: Cells) -> pa.StringArray | None:
        """Count the cells that need no closer look, and return those whose shapes must be seen."""
        if isinstance(cells, pa.FloatArray):
            # Singles are read as their text is, and a few fractions show how all are written.
            values = cells.to_numpy(zero_copy_only=False)
            shown = np.flatnonzero(values > np.floor(values))[:_FRACTIONS_SHOWN]
            self._add_numbers(int(np.count_nonzero(~np.isnan(values))) - len(shown))
            cells = pa.array(values[shown]).cast(pa.string())
        if isinstance(cells, np.ndarray):
            gaps = np.count_nonzero(np.isnan(cells)) if cells.dtype.kind == "f" else 0
            self._add_numbers(len(cells) - int(gaps))
        elif holds_numbers(cells) or self._is_more_of_the_same(cells):
            self._add_numbers(len(cells) - cells.null_count)
        elif not self.wordy:
            is_declared = self.reading.missing
            return cells.filter(~declared_missing(cells, self.reading)) if is_declared else cells
        return None

    def _add_numbers(self, count: int) -> None:
        self.counts["number"] += count
        self.traits["bare"] += count

    def _is_more_of_the_same(self, texts: pa.StringArray) -> bool:
        """Whether a column of decimals goes on with cells that could not change its reading.

        Bytes are far cheaper to check than shapes. A cell such as 1-2 passes here, and is found
        to be a stray when the column is parsed.
        """
        is_plain = self.counts["number"] and self.counts.keys() <= {"number", "missing"}
        if not is_plain or self.reading.missing or self.against.keys() != {","}:
            return False
        _, content = text_buffers(texts)
        return bool(len(content) and content.min() >= ord("-") and content.max() <= ord("9"))

    def add_shapes(self, texts: pa.StringArray, shapes: Iterable[ShapeCount]) -> None:
        traits: Counter[Trait] = Counter()
        for shape, count, first_row, ends_in_zero in shapes:
            form = _form_of(shape) if len(shape) <= LONGEST_QUANTITY else _Form("word")
            self.counts[form.kind] += count
            for trait in form.traits:
                traits[trait] += count
            if form.unit is not None:
                self.units["date" if form.kind == "date" else "number"].add(form.unit)
            if form.rules_out and form.rules_out not in self.against:
                self.against[form.rules_out] = texts[first_row].as_py()
            if form.doubtful and form.doubtful not in self.doubtful:
                self.doubtful[form.doubtful] = texts[first_row].as_py()
            if form.kind == "word" and "limit" not in form.traits:
                self.words.add(shape[:LONGEST_QUANTITY])
                if len(self.words) > _MOST_WORDS:
                    self.wordy, self.words = True, set()
                    return
            elif size := _size_of(shape):
                self.sizes[size] += count
                self.has_idle_zero |= ends_in_zero and size[1] > 0
            elif "," in shape and "listed" not in form.traits:
                self.lists_ascend = False
        self.traits.update(traits)
        if traits["listed"] and self.lists_ascend:
            self._add_lists(pc.unique(texts.filter(pc.match_substring_regex(texts, r"^\d,\d\d?$"))))
        if traits.keys() & {"ordered", "short_year", "clock"}:
            self._add_dates(pc.unique(texts), traits)

    def _add_lists(self, texts: pa.StringArray) -> None:
        for first, last in (map(int, text.split(",")) for text in texts.to_pylist()):
            self.lists_ascend &= first < last <= _LAST_OPTION
            self.list_ends.add(last)

    def _add_dates(self, texts: pa.StringArray, traits: Counter[Trait]) -> None:
        ways = read_each_way(texts, _SHORT_YEARS)
        self.against = ruled_out(texts, ways) | self.against
        for order, seconds in ways.items():
            years = seconds[np.isfinite(seconds)].astype("M8[s]").astype("M8[Y]").astype(int) + 1970
            years = np.unique(years) - _NO_REAL_YEAR
            self.short_years[order].update(years[(years >= 0) & (years < 100)].tolist())
        is_date = np.isfinite(ways["dmy"])
        if traits["clock"] and (ways["dmy"][is_date] > DAY_SECONDS).any():
            self.traits["duration"] += traits["clock"]
            self.traits["clock"] -= traits["clock"]
        if not self.against.keys() & {"dmy", "mdy"} and "date" not in self.doubtful:
            doubtful = is_date & np.isinf(read_quantities(texts, _SHORT_YEARS))
            if doubtful.any():
                self.doubtful["date"] = texts[int(doubtful.argmax())].as_py()
