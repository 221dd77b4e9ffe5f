"""The first pass over a column: how its cells are spelled, which decides how to read them."""

import re
from collections import Counter
from functools import lru_cache
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from annealed_engine.columns.bulk import holds_numbers, read_quantities
from annealed_engine.columns.dates import LONGEST_QUANTITY, SAME_DIGITS, layout_of
from annealed_engine.columns.numbers import spell
from annealed_engine.columns.reading import NO_QUANTITY, Column, DateOrder, DecimalMark, Reading
from annealed_engine.columns.shapes import shapes_of, text_buffers

Kind: TypeAlias = Literal["missing", "number", "code", "date", "word"]

DIGITS_OF_A_CODE = 16
_CODE = re.compile(rf"0[01]+|[01]{{{DIGITS_OF_A_CODE},}}|\+[01]{{9,}}")
"""Digits that are no quantity: with a leading zero, too many for a float, or a phone number."""
_MOST_WORDS = 1000


class _Form(NamedTuple):
    kind: Kind
    proves: DecimalMark | None = None
    """The only decimal mark under which it is a number."""
    doubtful: DecimalMark | None = None
    """The mark in `1,234` or `1.234`, which may part decimals or thousands."""
    groups: bool = False
    unit: str = ""
    needs_order: bool = False


_WORD = _Form("word")


@lru_cache(maxsize=16_384)
def _form_of(shape: str) -> _Form:
    shape = shape.strip()
    if shape.lower() in NO_QUANTITY:
        return _Form("missing")
    if _CODE.fullmatch(shape):
        return _Form("code")
    if spelling := spell(shape):
        by_point, by_comma, unit = spelling
        if by_point is None or by_comma is None:
            mark: DecimalMark = "," if by_point is None else "."
            return _Form("number", mark, groups=("." if mark == "," else ",") in shape, unit=unit)
        if by_point != by_comma:
            return _Form("number", doubtful="," if "," in shape else ".", unit=unit)
        return _Form("number", unit=unit)
    if layout := layout_of(shape):
        return _Form("date", needs_order=layout.needs_order)
    return _WORD


def kind_of(cell: str) -> Kind:
    """What one cell is spelled like, whatever its digits."""
    return _form_of(cell.translate(SAME_DIGITS)).kind if len(cell) <= LONGEST_QUANTITY else "word"


class Evidence:
    def __init__(self, missing: tuple[str, ...] = ()) -> None:
        self.missing = missing
        self.counts: Counter[Kind] = Counter()
        self.words: set[str] = set()
        """The shapes of cells that are neither numbers nor dates."""
        self.wordy = False
        """Whether there are so many of those that the column can only be words."""
        self.marks: set[DecimalMark] = set()
        self.doubtful: dict[DecimalMark, str] = {}
        """A cell for each mark that was seen in a doubtful place."""
        self.groups = False
        self.units: set[str] = set()
        self.orders: dict[DateOrder, str] = {}
        """A cell for each order that some date allows alone."""
        self.doubtful_date: str | None = None

    def add(self, cells: pa.Array | NDArray[Any]) -> None:
        if isinstance(cells, np.ndarray):
            self.counts["number"] += len(cells) - int(np.count_nonzero(cells != cells))
        elif holds_numbers(cells) or self._is_more_of_the_same(cells):
            self.counts["number"] += len(cells) - cells.null_count
        elif not self.wordy and len(cells):
            if self.missing:
                declared = pa.array(Reading(missing=self.missing).missing_words, pa.string())
                cells = cells.filter(pc.invert(pc.is_in(pc.utf8_lower(cells), declared)))
            self._add_texts(cells)

    def _is_more_of_the_same(self, texts: pa.StringArray) -> bool:
        """Whether a column of decimals goes on with cells that could not change its reading.

        Bytes are far cheaper to check than shapes. A cell such as 1-2 passes here, and is found
        to be a stray when the column is parsed.
        """
        is_plain = self.counts["number"] and self.counts.keys() <= {"number", "missing"}
        if not is_plain or self.missing or self.marks != {"."}:
            return False
        _, content = text_buffers(texts)
        return bool(len(content) and content.min() >= ord("-") and content.max() <= ord("9"))

    def _add_texts(self, texts: pa.StringArray) -> None:
        shapes = shapes_of(texts)
        tally = pc.value_counts(shapes)
        forms: dict[_Form, str] = {}
        for shape, count in zip(
            tally.field(0).to_pylist(), tally.field(1).to_pylist(), strict=True
        ):
            form = _form_of(shape) if len(shape) <= LONGEST_QUANTITY else _WORD
            self.counts[form.kind] += count
            forms[form] = shape
            if form.kind == "word":
                self.words.add(shape[:LONGEST_QUANTITY])
                if len(self.words) > _MOST_WORDS:
                    self.wordy, self.words = True, set()
                    return
        for form, shape in forms.items():
            self.units.add(form.unit)
            self.groups |= form.groups
            if form.proves:
                self.marks.add(form.proves)
            elif form.doubtful and form.doubtful not in self.doubtful:
                self.doubtful[form.doubtful] = texts[pc.index(shapes, shape).as_py()].as_py()
        if any(form.needs_order for form in forms):
            self._add_dates(pc.unique(texts))

    def _add_dates(self, texts: pa.StringArray) -> None:
        def read(order: DateOrder | None) -> np.ndarray:
            return read_quantities(texts, Column("", "datetime", Reading(date_order=order)))

        day_first, month_first = np.isfinite(read("dmy")), np.isfinite(read("mdy"))
        neither = ~day_first & ~month_first
        proofs: dict[DateOrder, np.ndarray] = {
            "dmy": day_first & ~month_first,
            "mdy": month_first & ~day_first,
        }
        if neither.sum() > len(texts) / 10:
            proofs["ymd"] = neither & np.isfinite(read("ymd"))
        for order, proof in proofs.items():
            if proof.any():
                self.orders.setdefault(order, texts[int(proof.argmax())].as_py())
        if not self.orders and self.doubtful_date is None:
            doubtful = day_first & np.isinf(read(None))
            if doubtful.any():
                self.doubtful_date = texts[int(doubtful.argmax())].as_py()
