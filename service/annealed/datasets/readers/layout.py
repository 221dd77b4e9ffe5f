"""Where the table lies in a grid of cells, be it a delimited file or a sheet.

People put titles above a table, units below its header and totals at its foot. Whatever is
skipped on that account is reported, and an option brings it back.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from annealed.datasets.readers.base import Batch, RawTable, Row, no_rows
from annealed.datasets.readers.header import (
    Verdict,
    is_quantity,
    judge,
    reads_like_names,
    rows_below_header,
)
from annealed.datasets.schemas import DatasetOptions
from annealed.errors import Invalid
from annealed_engine.columns.bulk import as_text
from annealed_engine.columns.cells import cell_text
from annealed_engine.columns.names import listing, quote
from annealed_engine.errors import Notice

HEAD_ROWS = 200
_MOST_TITLE_ROWS = 50
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|summe|gesamt|totale|totaal|合計|合计):?", re.I)


@dataclass(frozen=True)
class Layout:
    skip_rows: int
    has_header: bool
    units_rows: int
    header: Row
    """The names, or as many empty ones as there are columns."""
    notices: tuple[Notice, ...]

    @property
    def first_data_row(self) -> int:
        return self.skip_rows + self.has_header + self.units_rows

    def table(self, batches: Iterable[Batch], options: DatasetOptions) -> RawTable:
        read_as = {"skip_rows": self.skip_rows, "header": self.has_header}
        table = RawTable(self.header, (), read_as, list(self.notices))
        if self.units_rows:
            table.read_as["units_row"] = True
        table.batches = _without_totals(_data_rows(batches, table), table, options.totals_row)
        return table


def filled(row: Row) -> int:
    return sum(1 for cell in row if cell.strip())


def find_layout(head: Sequence[Row], options: DatasetOptions) -> Layout:
    """Judge by the first rows, blank ones included."""
    rows = [list(map(str.strip, row)) for row in head]
    start = _find_start(rows) if options.skip_rows is None else options.skip_rows
    start = next((index for index in range(start, len(rows)) if any(rows[index])), len(rows))
    if start == len(rows):
        raise no_rows()
    first, below = rows[start], rows[start + 1 :]
    notices: list[Notice] = []
    has_header = _has_header(first, below) if options.header is None else options.header
    units_rows = rows_below_header(below) if has_header and options.units_row is not False else 0
    if options.units_row:
        units_rows = max(units_rows, 1)
    elif units_rows == 1 and options.skip_rows is None and _variety(below[0]) > _variety(first):
        # The upper row only groups the names that stand in the lower one.
        start, first, below, units_rows = start + 1, below[0], below[1:], 0
    header = first if has_header else [""] * len(first)
    if has_header and _leaves_out_row_numbers(header, below):
        header = ["", *header]
    titles = [_shown(row) for row in rows[:start] if any(row) and not row[0].startswith("sep=")]
    if titles and options.skip_rows is None:
        detail = (
            f"Skipped above the table: {listing(titles, 3)}. The option skip_rows changes that."
        )
        notices.append(Notice("skipped_rows", detail))
    if units_rows and options.units_row is None:
        skipped = listing(list(map(_shown, below[:units_rows])))
        detail = f"Skipped below the header: {skipped}. See the option units_row."
        notices.append(Notice("skipped_rows", detail))
    return Layout(start, has_header, units_rows, header, tuple(notices))


def _shown(row: Row) -> str:
    return ", ".join(filter(None, row))


def _variety(row: Row) -> int:
    return len(set(row) - {""})


def _find_start(rows: Sequence[Row]) -> int:
    """The header, if one stands below a title; or else the first row that is no comment."""
    lengths = Counter(len(row) for row in rows if any(row) and not row[0].startswith("#"))
    usual = max(lengths, key=lengths.__getitem__, default=0)
    widths = [
        0 if row and row[0].startswith(("#", "sep=")) and len(row) != usual else filled(row)
        for row in rows[:_MOST_TITLE_ROWS]
    ]

    @cache
    def verdict(index: int) -> Verdict:
        return judge(rows[index], rows[index + 1 :])

    start = first = next((index for index, width in enumerate(widths) if width), 0)
    for index in range(first + 1, len(widths)):
        width, above = widths[index], max(widths[:index])
        follows_gap = not widths[index - 1]
        # Details such as "Exported, 2026-03-31" can be as wide as a narrow table.
        could_open = width > above or (width == above and follows_gap and index < 10)
        if not could_open or rows[index] == rows[start]:
            continue
        if 2 * widths[start] > usual and verdict(start) == "surely":
            break
        set_apart = (
            start == first and width > above and (follows_gap or above <= max(1, width // 2))
        )
        if verdict(index) == "surely" or (verdict(index) in ("likely", "presumably") and set_apart):
            start = index
        elif set_apart and len(rows[start]) == 1 and width > 2:
            return index  # below a title, but with no header
    return start


def _has_header(row: Row, below: Sequence[Row]) -> bool:
    if not any(map(any, below)):
        return not any(map(is_quantity, row))
    verdict = judge(row, below)
    if verdict == "unclear" or (verdict == "presumably" and not reads_like_names(row, below)):
        raise Invalid(
            "ambiguous_header",
            f"The first row, {quote(_shown(row))}, may be names or data. "
            'Give the option "header": true or false.',
        )
    return verdict != "no"


def _leaves_out_row_numbers(header: Row, below: Sequence[Row]) -> bool:
    """R writes row numbers, but no name for them."""
    rows = [row for row in below if any(row)]
    return (
        len(rows) >= 3
        and len(header) > 1
        and all(
            len(row) == len(header) + 1 and row[0] == str(number) and row[-1]
            for number, row in enumerate(rows, 1)
        )
    )


def _trimmed(cells: pa.Array) -> pa.StringArray:
    return pc.utf8_trim_whitespace(as_text(cells)).fill_null("")


def _rows_equal_to(wanted: Row, columns: Sequence[pa.Array]) -> np.ndarray:
    rows = np.arange(len(columns[0]))
    for name, column in zip(wanted, columns, strict=True):
        cells = _trimmed(column if len(rows) == len(column) else column.take(rows))
        rows = rows[pc.equal(cells, name).to_numpy(zero_copy_only=False)]
        if not len(rows):
            break
    return rows


def _data_rows(batches: Iterable[Batch], table: RawTable) -> Iterator[Batch]:
    """Without blank rows, or the header again where files were joined end to end."""
    unwanted: dict[str, Row] = {"Rows with no value in any column": [""] * len(table.header)}
    if filled(table.header) > 1:
        unwanted["Rows that repeat the header"] = table.header
    counts: Counter[str] = Counter()
    for columns, _ in batches:
        kept = np.ones(len(columns[0]), np.bool_)
        for what, cells in unwanted.items():
            rows = _rows_equal_to(cells, columns)
            kept[rows] = False
            counts[what] += len(rows)
        if kept.any():
            yield Batch(columns if kept.all() else [column.filter(kept) for column in columns])
    for what, count in (+counts).items():
        table.notices.append(Notice("skipped_rows", f"{what} were skipped: {count:,}."))


def _without_totals(
    batches: Iterable[Batch], table: RawTable, totals_row: bool | None
) -> Iterator[Batch]:
    last = None
    for batch in batches:
        if last is not None:
            yield last
        last = batch
    if last is None:
        return
    row = [cell_text(column[-1].as_py()) for column in last.columns]
    if totals_row is None and (totals_row := _is_totals(row, last.columns)):
        detail = f"Skipped below the table: {quote(_shown(row))}. See the option totals_row."
        table.notices.append(Notice("skipped_rows", detail))
    if totals_row:
        table.read_as["totals_row"] = True
    if not totals_row:
        yield last
    elif len(last.columns[0]) > 1:
        yield Batch([column[:-1] for column in last.columns])


def _is_totals(row: Row, columns: Sequence[pa.Array]) -> bool:
    place, *others = (place for place, cell in enumerate(row) if cell)
    return (
        _TOTAL.fullmatch(row[place]) is not None
        and bool(others)
        and all(is_quantity(row[other]) for other in others)
        and pc.sum(pc.equal(_trimmed(columns[place]), row[place])).as_py() == 1
    )
