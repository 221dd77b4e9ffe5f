"""The rows of a table that are no data: totals and notes at its foot, and subtotals within."""

import math
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from statistics import median_high

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from annealed.datasets.readers.base import Batch, RawTable, Row, filled, rows_equal_to, shown
from annealed.datasets.readers.header import is_quantity
from annealed_engine.columns.bulk import as_text, holds_numbers, read_quantities
from annealed_engine.columns.cells import cell_text, read_quantity
from annealed_engine.columns.names import listing
from annealed_engine.columns.reading import Column, is_placeholder
from annealed_engine.columns.shapes import text_buffers
from annealed_engine.errors import Notice
from annealed_engine.numerics.arrays import Doubles, Flags

MOST_FOOT_ROWS = 50
"""The most notes and totals that are skipped below a table, which bounds what a mistake loses."""
_TOTAL = re.compile(r"(?i)(grand |sub-?)?(totals?|sum|summe|gesamt|totale|totaal|合計|合计):?")
_SUMMARY = re.compile(
    rf"{_TOTAL.pattern}|(\w+ )?totals?( \w+| \(.*\))?"
    r"|average|avg|mean|median|std?\.? ?dev|count|min(imum)?|max(imum)?"
)
"""These may also be titles or grades, so they mark totals only in a row with gaps."""
_NAMES_A_TOTAL = r"(?i)tota[al]|\bsum(me)?\b|gesamt|ergebnis|[合小][計计]"
_LABEL_COLUMNS = 5
"""The word for a total is looked for in so many first columns."""
_LONGEST_GROUP = 10_000
"""Rows above a subtotal that are summed to confirm it, which bounds the work for each."""
_NOTE = re.compile(r"(?i)[*†‡©`]|(note|source|quelle|fuente|fonte|nota)s? ?(:|$)")


@dataclass(frozen=True)
class Foot:
    """The test of totals and notes, which compares them with the table's first rows."""

    totals_row: bool | None
    head: Sequence[Row]

    @cached_property
    def _full_rows(self) -> list[Row]:
        """The rows that fill as many cells as is usual, and at least two."""
        usual = median_high([filled(row) for row in self.head if filled(row) > 1] or [2])
        return [row for row in self.head if filled(row) >= usual]

    @cached_property
    def _fewest_cells(self) -> int:
        return min(map(filled, self._full_rows), default=0)

    @cached_property
    def _label_columns(self) -> set[int]:
        """The first few columns in which the first rows have words."""
        cells = (pair for row in self.head for pair in enumerate(row[:_LABEL_COLUMNS]))
        return {index for index, cell in cells if _count_words(cell)}

    def _has_gaps(self, row: Row) -> bool:
        return filled(row) < self._fewest_cells

    def is_note(self, row: Row) -> bool:
        """Whether it is marked as a note, or is a lone cell far wordier than those above it."""
        if self.totals_row is False or not any(row) or not self._has_gaps(row):
            return False
        index, cell = next((index, cell) for index, cell in enumerate(row) if cell)
        # A note's own commas spread it over the first few cells.
        is_spread = 2 * filled(row) <= len(row) and all(map(_count_words, row[: filled(row)]))
        if filled(row) > 1 and (cell.endswith(":") or not is_spread):
            return cell.endswith(":")
        above = (_count_words(other[index]) for other in self._full_rows if index < len(other))
        # Squared, so that two words stand out among codes, but no sentence does among sentences.
        return _count_words(cell) > max([1, *above]) ** 2 or bool(_NOTE.match(cell))

    def _is_totals(self, row: Row, above: Sequence[pa.Array]) -> bool:
        """Whether it holds numbers and formulas, which are sums or follow a word for a total."""
        row = ["" if is_placeholder(cell) else cell for cell in row]
        words = [n for n, cell in enumerate(row) if _count_words(cell) and cell[0] not in "=-"]
        if self.totals_row is False or filled(row) == len(words):
            return False
        has_gaps = self._has_gaps(row)
        if len(words) == 1 and (_SUMMARY if has_gaps else _TOTAL).fullmatch(row[words[0]]):
            return not len(rows_equal_to([row[words[0]]], [above[words[0]]]))
        return has_gaps and any(map(_is_sum, row, above))

    def subtotals(self, columns: Sequence[pa.Array]) -> Iterator[int]:
        """The rows with gaps, whose one word is for a total, that sum the rows just above them."""
        indices = [index for index in self._label_columns if index < len(columns)]
        if self.totals_row is False or not indices:
            return
        rows = np.flatnonzero(sum(map(_are_filled, columns)) < self._fewest_cells)
        labels = (as_text(columns[index].take(rows)) for index in indices)
        named = [pc.match_substring_regex(each, _NAMES_A_TOTAL).fill_null(False) for each in labels]
        if not len(rows := rows[np.any(named, axis=0)]):
            return
        upward = reversed(range(len(columns[0])))
        last_full = next((n for n in upward if not self._has_gaps(_row_at(columns, n))), 0)
        # Those below the last full row are left to the foot.
        for end in rows[rows < last_full].tolist():
            row = _row_at(columns, end)
            above = (column[max(end - _LONGEST_GROUP, 0) : end] for column in columns)
            has_one_word = sum(_count_words(cell) > 0 for cell in row) == 1
            if has_one_word and any(map(_is_running_sum, row, above)):
                yield end

    def skip(self, batches: Iterable[Batch], table: RawTable) -> Iterator[Batch]:
        """The batches without the foot, which may begin in the last but one."""
        held: deque[Batch] = deque()
        rows = 0
        for batch in batches:
            held.append(batch)
            rows += len(batch.columns[0])
            while len(held) > (1 if len(batch.columns[0]) >= MOST_FOOT_ROWS else 2):
                yield held.popleft()
        foot = list(islice(self._rows_upward(held), MOST_FOOT_ROWS))
        if foot and self.totals_row is None:
            skipped = listing(list(map(shown, reversed(foot))), 3)
            detail = f"Skipped below the table: {skipped}. See the option totals_row."
            table.notices.append(Notice("skipped_rows", detail))
        if count := len(foot) or bool(self.totals_row):
            table.read_as["totals_row"] = True
            table.blank_rows = [index for index in table.blank_rows if index < rows - count]
        left = sum(len(batch.columns[0]) for batch in held) - count
        for columns, _ in held:
            if left > 0:
                yield Batch([column[:left] for column in columns])
            left -= len(columns[0])

    def _rows_upward(self, batches: Sequence[Batch]) -> Iterator[Row]:
        """The rows of the foot, from the last."""
        for columns, _ in reversed(batches):
            for end in reversed(range(len(columns[0]))):
                row = _row_at(columns, end)
                if not (self.is_note(row) or self._is_totals(row, [c[:end] for c in columns])):
                    return
                yield row


def _row_at(columns: Sequence[pa.Array], index: int) -> Row:
    return [cell_text(column[index].as_py()) for column in columns]


def _are_filled(cells: pa.Array) -> Flags:
    if holds_numbers(cells):
        return np.asarray(cells.is_valid())
    starts, _ = text_buffers(as_text(cells))
    return starts[1:] > starts[:-1]


def _count_words(cell: str) -> int:
    return 0 if is_quantity(cell) else len(cell.split())


def _is_sum(cell: str, above: pa.Array) -> bool:
    """Whether it is the sum of the cells above, which must be too many for that to be chance."""
    total, terms = _total_and_terms(cell, above)
    return len(set(terms.tolist())) > 2 and total > terms.max() and math.isclose(total, terms.sum())


def _is_running_sum(cell: str, above: pa.Array) -> bool:
    """Whether it is the sum of some of the cells just above."""
    total, terms = _total_and_terms(cell, above)
    return bool(np.isclose(total, terms[::-1].cumsum(), rtol=1e-9).any())


def _total_and_terms(cell: str, above: pa.Array) -> tuple[float, Doubles]:
    column = Column("", "numeric")
    total = read_quantity(cell, column)
    values = read_quantities(above if math.isfinite(total) else above[:0], column)
    return total, values[np.isfinite(values) & (values != 0)]
