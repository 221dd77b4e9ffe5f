"""Where the table lies in a grid of cells, be it a delimited file or a sheet.

People put titles above a table, units below its header, and totals and notes at its foot. What is
skipped on that account is reported, and an option brings it back.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from annealed.datasets.readers.base import Batch, RawTable, Row, filled, rows_equal_to, shown
from annealed.datasets.readers.foot import Foot
from annealed.datasets.readers.header import (
    Verdict,
    is_quantity,
    judge,
    name_score,
    reads_like_names,
    rows_below_header,
    words_over_quantities,
)
from annealed.datasets.readers.refusals import no_rows
from annealed.datasets.schemas import DatasetOptions
from annealed.errors import Invalid
from annealed_engine.columns.names import listing, quote
from annealed_engine.errors import Notice

HEAD_ROWS = 200
"""The first rows, by which the layout is judged."""
_MOST_TITLE_ROWS = 50
"""How far down a header is sought. One that lies lower needs the option `skip_rows`."""


@dataclass(frozen=True)
class Layout:
    """Which rows of a grid are titles, names, units and foot."""

    skip_rows: int
    has_header: bool
    units_rows: int
    header: Row
    """The names, or as many empty ones as there are columns."""
    foot: Foot
    notices: tuple[Notice, ...]

    @property
    def first_data_row(self) -> int:
        return self.skip_rows + self.has_header + self.units_rows

    def table(self, batches: Iterable[Batch]) -> RawTable:
        read_as = {"skip_rows": self.skip_rows, "header": self.has_header}
        table = RawTable(self.header, (), read_as, list(self.notices))
        if self.units_rows:
            table.read_as["units_row"] = True
        table.batches = self.foot.skip(_data_rows(batches, table, self.foot), table)
        return table


def find_layout(head: Sequence[Row], options: DatasetOptions) -> Layout:
    """The layout that the first rows show. `head` includes the blank ones."""
    rows = [list(map(str.strip, row)) for row in head]
    start = (
        _below_notes(rows, _find_start(rows)) if options.skip_rows is None else options.skip_rows
    )
    start = next((index for index in range(start, len(rows)) if any(rows[index])), len(rows))
    if start == len(rows):
        raise no_rows()
    first, below = rows[start], rows[start + 1 :]
    notices: list[Notice] = []
    has_header = _has_header(first, below) if options.header is None else options.header
    units_rows = rows_below_header(below) if has_header and options.units_row is not False else 0
    if options.units_row:
        units_rows = max(units_rows, 1)
    header = first if has_header else [""] * len(first)
    titles = [shown(row) for row in rows[:start] if any(row) and not row[0].startswith("sep=")]
    if titles and options.skip_rows is None:
        detail = (
            f"Skipped above the table: {listing(titles, 3)}. The option skip_rows changes that."
        )
        notices.append(Notice("skipped_rows", detail))
    if units_rows and options.units_row is None:
        skipped = listing(list(map(shown, below[:units_rows])))
        detail = f"Skipped below the header: {skipped}. See the option units_row."
        notices.append(Notice("skipped_rows", detail))
    return Layout(
        start, has_header, units_rows, header, Foot(options.totals_row, below), tuple(notices)
    )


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


def _below_notes(rows: Sequence[Row], start: int) -> int:
    """The best header from `start` down to the data. Notes as wide as the table can precede it."""
    for index in range(start + 1, min(len(rows) - 1, _MOST_TITLE_ROWS)):
        row = rows[index]
        if any(cell.endswith(":") for cell in row[::2]):  # such as "Exported:, 2026-03-31"
            continue
        if (words := words_over_quantities(row, rows[index + 1 :])) is None:
            break
        gain = name_score(row, rows[index + 1 :]) - name_score(rows[start], rows[index + 1 :])
        # Of two rows that score alike the lower is the header, unless it is as terse as units are.
        is_better = gain > 0 or (gain == 0 and all(len(c) > 2 and c[0].isalpha() for c in row if c))
        if is_better and (words > 1 or gain > 1) and judge(row, rows[index + 1 :]) == "surely":
            start = index
    return start


def _has_header(row: Row, below: Sequence[Row]) -> bool:
    if not any(map(any, below)):
        return not any(map(is_quantity, row))
    verdict = judge(row, below)
    if verdict == "unclear" or (verdict == "presumably" and not reads_like_names(row, below)):
        raise Invalid(
            "ambiguous_header",
            f"The first row, {quote(shown(row))}, may be names or data. "
            'Give the option "header": true or false.',
        )
    return verdict != "no"


def _data_rows(batches: Iterable[Batch], table: RawTable, foot: Foot) -> Iterator[Batch]:
    """The batches without blank rows, subtotals, or the header again where files were joined."""
    blank, passed = "Rows with no value in any column", 0
    subtotals = "Subtotals (see the option totals_row)"
    unwanted: dict[str, Row] = {blank: [""] * len(table.header)}
    if filled(table.header) > 1:
        unwanted["Rows that repeat the header"] = table.header
    counts: Counter[str] = Counter()
    for columns, _ in batches:
        kept = np.ones(len(columns[0]), np.bool_)
        found = {what: rows_equal_to(cells, columns) for what, cells in unwanted.items()}
        found[subtotals] = np.fromiter(foot.subtotals(columns), int)
        for what, rows in found.items():
            kept[rows] = False
            counts[what] += len(rows)
        gaps = np.union1d(found[blank], found[subtotals])
        table.blank_rows += (passed + kept.cumsum()[gaps]).tolist()
        passed += int(kept.sum())
        if kept.any():
            yield Batch(columns if kept.all() else [column.filter(kept) for column in columns])
    for what, count in (+counts).items():
        table.notices.append(Notice("skipped_rows", f"{what} were skipped: {count:,}."))
