"""The rows at the foot of a table that are no data: totals and notes."""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, takewhile

from annealed.datasets.readers.base import Batch, RawTable, Row, rows_equal_to, shown, trimmed
from annealed.datasets.readers.header import is_quantity
from annealed_engine.columns.names import listing
from annealed_engine.errors import Notice

MOST_FOOT_ROWS = 50
_TOTAL = re.compile(r"(?i)(grand |sub-?)?(totals?|sum|summe|gesamt|totale|totaal|合計|合计):?")
_SUMMARY = re.compile(rf"{_TOTAL.pattern}|(.* )?totals?\b.*|(average|mean|count|min|max):?")
"""These may also be titles or grades, so they mark totals only in a row with gaps."""
_NOTE = re.compile(r"(?i)[*†‡©]|(note|source|quelle|fuente|fonte|nota)s? ?:")


@dataclass(frozen=True)
class Foot:
    """The test of totals and notes, which compares them with the table's first rows."""

    totals_row: bool | None
    most_words: int | None
    """In the first cell of a row of data; None if no row has a second cell."""

    @classmethod
    def of(cls, head: Sequence[Row], totals_row: bool | None) -> "Foot":
        firsts = (row[0] for row in head if any(row[1:]) and not _NOTE.match(row[0]))
        return cls(totals_row, max(map(_count_words, firsts), default=None))

    def is_note(self, row: Row) -> bool:
        """Whether it is a lone cell that is marked as a note, or far wordier than those above."""
        if self.totals_row is False or self.most_words is None:
            return False
        if any(row[1:]):
            return bool(_NOTE.fullmatch(row[0]))
        return _count_words(row[0]) > max(2 * self.most_words, 1) or bool(_NOTE.match(row[0]))

    def skip(self, batches: Iterable[Batch], table: RawTable) -> Iterator[Batch]:
        """The batches without the foot, which may begin in the last but one."""
        held: deque[Batch] = deque()
        for batch in batches:
            held.append(batch)
            if len(held) > 2:
                yield held.popleft()

        def is_foot(row: Row) -> bool:
            return self.is_note(row) or (self.totals_row is not False and _is_totals(row, held))

        foot = list(islice(takewhile(is_foot, _rows_upward(held)), MOST_FOOT_ROWS))
        if foot and self.totals_row is None:
            skipped = listing(list(map(shown, reversed(foot))), 3)
            detail = f"Skipped below the table: {skipped}. See the option totals_row."
            table.notices.append(Notice("skipped_rows", detail))
        if count := len(foot) or bool(self.totals_row):
            table.read_as["totals_row"] = True
        left = sum(len(batch.columns[0]) for batch in held) - count
        for columns, _ in held:
            if left > 0:
                yield Batch([column[:left] for column in columns])
            left -= len(columns[0])


def _count_words(cell: str) -> int:
    return 0 if is_quantity(cell) else len(cell.split())


def _rows_upward(batches: Sequence[Batch]) -> Iterator[Row]:
    for columns, _ in reversed(batches):
        for row in reversed(range(len(columns[0]))):
            yield [trimmed(column[row : row + 1])[0].as_py() for column in columns]


def _is_totals(row: Row, batches: Iterable[Batch]) -> bool:
    """Whether a word for a total, which no other row has, stands before numbers or formulas."""
    place, *others = [place for place, cell in enumerate(row) if cell] or [0]
    return (
        bool(others)
        and (_TOTAL if all(row) else _SUMMARY).fullmatch(row[place]) is not None
        and all(is_quantity(row[other]) or row[other][0] == "=" for other in others)
        and sum(len(rows_equal_to([row[place]], [b.columns[place]])) for b in batches) == 1
    )
