"""Excel and OpenDocument workbooks."""

import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from annealed.datasets.readers.base import (
    Batch,
    RawTable,
    Row,
    as_cells,
    column_names,
    filled,
    in_batches,
    rows_equal_to,
)
from annealed.datasets.readers.header import is_quantity
from annealed.datasets.readers.layout import HEAD_ROWS, find_layout
from annealed.datasets.readers.markup import UNSAVED, Markup, Override, ods_markup, xlsx_markup
from annealed.datasets.readers.refusals import check_unpacked, check_width, no_rows
from annealed.datasets.schemas import DatasetOptions
from annealed.errors import Invalid, TooLarge
from annealed.settings import Settings
from annealed_engine.columns.cells import cell_text
from annealed_engine.columns.names import listing, match_names, quote
from annealed_engine.errors import Notice

_SPARE_SLOTS, _SLOTS_PER_CELL = 2_000_000, 100
"""calamine takes 32 bytes for every slot up to a sheet's last cell, filled or not."""
_BYTES_PER_SLOT = 8
"""What a slot counts towards the limit on a document's bytes."""
_NOTES_SHARE = 0.1
"""A sheet of words is taken for notes if it is this much smaller than the largest."""
_DAMAGE = (CalamineError, zipfile.BadZipFile, zlib.error, KeyError, ValueError, RuntimeError)


@dataclass(frozen=True, eq=False)
class _Sheet:
    """A sheet's values, with the corrections that its markup and merged cells call for."""

    cells: CalamineSheet
    overrides: Sequence[Override]

    @classmethod
    def load(cls, workbook: CalamineWorkbook, name: str, markup: Markup) -> "_Sheet":
        with suppress(MergedCellsNotSupported):
            cells = workbook.get_sheet_by_name(name, load_merged_cells=True)
            merged = [
                Override(top, end, left) for (top, left), (end, _) in cells.merged_cell_ranges
            ]
            return cls(cells, markup.overrides + merged)
        return cls(workbook.get_sheet_by_name(name, load_merged_cells=False), markup.overrides)

    def head(self, skipped: int = 0) -> list[Row]:
        return [list(map(_text, row)) for row in islice(self.rows(), skipped + HEAD_ROWS)]

    def rows(self) -> Iterator[list[Any]]:
        """The rows from the top, without the empty columns on their left."""
        if self.cells.start is None:
            return
        left, width = self.cells.start[1], self.cells.width
        by_top = defaultdict(list)
        for override in self.overrides:
            if 0 <= override.column - left < width:
                by_top[override.top].append(override)
        current: dict[int, tuple[int, object]] = {}
        rows: Iterator[Any] = self.cells.iter_rows(preserve_errors=True)
        for number, cells in enumerate(rows):
            row = cells[-width:]
            for _, bottom, column, text in by_top.get(number, ()):
                row[column - left] = text or row[column - left]
                current[column - left] = bottom, row[column - left]
            for index, (bottom, value) in current.items():
                if number <= bottom:
                    row[index] = value
            yield row


def read_workbook(path: Path, options: DatasetOptions, settings: Settings) -> RawTable:
    try:
        sheets, hidden = _load_sheets(path, options.sheet, settings)
    except _DAMAGE as error:
        raise Invalid(
            "malformed_file",
            f"The file cannot be opened as an xlsx, xls or ods workbook ({error}). "
            "Remove any password, and take a CSV file out of its zip archive.",
        ) from None
    sheet, notes = _choose_sheet(sheets)
    check_width(sheet.cells.width, settings)
    layout = find_layout(sheet.head(options.skip_rows or 0), options)
    rows = islice(sheet.rows(), layout.first_data_row, None)
    table = layout.table(in_batches(_to_last_value(rows), _as_column))
    if any(override.text == UNSAVED for override in sheet.overrides):
        table.batches = _calculated(table.batches, table.header)
    table.read_as["sheet"] = name = sheet.cells.name
    for names, what in (notes, "taken for notes"), (hidden, "hidden"):
        if names:
            detail = f"Read the sheet {quote(name)}. These were {what}: {listing(names)}."
            table.notices.append(Notice("skipped_sheets", f"{detail} See the option sheet."))
    return table


def _load_sheets(
    path: Path, name: str | None, settings: Settings
) -> tuple[list[_Sheet], list[str]]:
    """The sheet of this name, or else the visible ones and the names of the hidden ones."""
    check_unpacked(_unpacked_size(path), settings, "max_document_bytes")
    # calamine loads all the sheets of an ods file as it opens it, but those of xlsx on request.
    markup = _checked(ods_markup(path), settings)
    with path.open("rb") as file:
        workbook = CalamineWorkbook.from_filelike(file)
    listed = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in listed]
    if name is None:
        wanted = [s.name for s in listed if s.visible == SheetVisibleEnum.Visible] or names
    elif not (wanted := list(match_names([name], names).values())):
        detail = f"There is no sheet {quote(name)}. The sheets are {listing(names)}."
        raise Invalid("unknown_sheet", detail)
    markup |= _checked(xlsx_markup(path, wanted), settings)
    sheets = [_Sheet.load(workbook, each, markup.get(each, Markup())) for each in wanted]
    return sheets, [each for each in names if each not in wanted and name is None]


def _unpacked_size(path: Path) -> int:
    if not zipfile.is_zipfile(path):
        return path.stat().st_size
    with zipfile.ZipFile(path) as archive:
        return sum(member.file_size for member in archive.infolist())


def _checked(sheets: dict[str, Markup], settings: Settings) -> dict[str, Markup]:
    """Refuse sheets whose cells are spread so far that loading would cost far more than they do."""
    slots = cells = 0
    for name, sheet in sheets.items():
        slots, cells = slots + sheet.height * sheet.width, cells + sheet.cells
        if slots > _SPARE_SLOTS + _SLOTS_PER_CELL * cells:
            raise TooLarge(
                "unpacked_too_large",
                f"The sheet {quote(name)} spreads {sheet.cells:,} cells over {sheet.height:,} rows "
                f"and {sheet.width:,} columns. Delete the stray cells far from its table.",
            )
    check_unpacked(slots * _BYTES_PER_SLOT, settings, "max_document_bytes")
    return sheets


def _choose_sheet(sheets: Iterable[_Sheet]) -> tuple[_Sheet, list[str]]:
    """The one sheet of data, and any small tables of words that were passed over for it."""
    heads = {sheet: sheet.head() for sheet in sheets if sheet.cells.height}
    tables = [sheet for sheet, head in heads.items() if sum(filled(row) > 1 for row in head) > 1]
    sizes = {sheet: sheet.cells.height * sheet.cells.width for sheet in tables or heads}
    if not sizes:
        raise no_rows()

    def is_notes(sheet: _Sheet) -> bool:
        rows_of_numbers = sum(any(map(is_quantity, row[:50])) for row in heads[sheet])
        is_small = sizes[sheet] < _NOTES_SHARE * max(sizes.values())
        return is_small and 2 * rows_of_numbers < min(sheet.cells.height, HEAD_ROWS)

    data = [sheet for sheet in sizes if not is_notes(sheet)]
    if len(data) > 1:
        raise Invalid(
            "ambiguous_sheet",
            f"The sheets {listing([sheet.cells.name for sheet in data])} each hold a table. "
            'Choose one with the option "sheet".',
        )
    return data[0], [sheet.cells.name for sheet in tables if sheet is not data[0]]


def _to_last_value(rows: Iterable[list[Any]]) -> Iterator[list[Any]]:
    """The rows without the blank ones at their end, such as formulas filled far down leave."""
    blanks = 0
    for row in rows:
        if row.count("") == len(row):
            blanks += 1
        else:
            yield from [*[[""] * len(row)] * blanks, row] if blanks else (row,)
            blanks = 0


def _calculated(batches: Iterable[Batch], header: Row) -> Iterator[Batch]:
    """The batches, unless a formula among their cells or names has no saved value."""
    for batch in batches:
        for name, cells in zip(column_names(header), batch.columns, strict=True):
            if name == UNSAVED or len(rows_equal_to([UNSAVED], [cells])):
                raise Invalid(
                    "unsupported_column",
                    f"Column {quote(name)} has formulas whose values were never saved. Open the "
                    "workbook in a spreadsheet program, and save it again.",
                )
        yield batch


def _as_column(cells: list[Any]) -> pa.Array:
    return as_cells([cell if type(cell) in (int, float) else _text(cell) or None for cell in cells])


def _text(cell: object) -> str:
    if isinstance(cell, CellError):
        return cell.value
    return cell_text(cell.total_seconds() if isinstance(cell, timedelta) else cell)
