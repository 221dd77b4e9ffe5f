"""Excel and OpenDocument workbooks."""

import re
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from itertools import islice
from pathlib import Path
from types import NoneType
from typing import Any

import pyarrow as pa
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    MergedCellsNotLoaded,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from annealed.datasets.readers.base import RawTable, Row, check_width, in_batches, no_rows
from annealed.datasets.readers.header import is_quantity
from annealed.datasets.readers.layout import HEAD_ROWS, filled, find_layout
from annealed.datasets.readers.packing import check_unpacked
from annealed.datasets.schemas import DatasetOptions
from annealed.errors import Invalid
from annealed.settings import Settings
from annealed_engine.columns.bulk import as_arrow
from annealed_engine.columns.cells import cell_text
from annealed_engine.columns.names import listing, match_names, quote
from annealed_engine.errors import Notice

_LAST_CELL = re.compile(rb'<dimension ref="\w+:([A-Z]{1,3})(\d{1,8})"')
_BYTES_PER_CELL = 8
_NOTES_SHARE = 0.1


def read_workbook(path: Path, options: DatasetOptions, settings: Settings) -> RawTable:
    try:
        _check_size(path, settings)
        with path.open("rb") as file:
            workbook = CalamineWorkbook.from_filelike(file)
        sheet, passed_over = _choose_sheet(workbook, options.sheet)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise Invalid(
            "malformed_file",
            f"The file cannot be opened as an xlsx, xls or ods workbook ({error}). "
            "Remove any password, and take a CSV file out of its zip archive.",
        ) from None
    check_width(sheet.width, settings)
    layout = find_layout(_head(sheet, options.skip_rows or 0), options)
    rows = islice(_rows(sheet), layout.first_data_row, None)
    filled_rows = (row for row in rows if row.count("") < len(row))
    table = layout.table(in_batches(filled_rows, _as_column))
    table.read_as["sheet"] = sheet.name
    if passed_over:
        detail = f"Read the sheet {quote(sheet.name)}, and took {listing(passed_over)} for notes."
        table.notices.append(Notice("skipped_sheets", detail))
    return table


def _check_size(path: Path, settings: Settings) -> None:
    """A sheet is loaded whole, with a place for each cell up to its last, however far off."""
    if not zipfile.is_zipfile(path):
        check_unpacked(path.stat().st_size, settings, "max_document_bytes")
        return
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        check_unpacked(sum(member.file_size for member in members), settings, "max_document_bytes")
        for member in members:
            if member.filename.startswith("xl/worksheets/") and not member.flag_bits & 1:
                with archive.open(member) as content:
                    last = _LAST_CELL.search(content.read(4096))
                if last:
                    width = sum((c - 64) * 26**p for p, c in enumerate(reversed(last[1])))
                    size = width * int(last[2]) * _BYTES_PER_CELL
                    check_unpacked(size, settings, "max_document_bytes")


def _choose_sheet(workbook: CalamineWorkbook, name: str | None) -> tuple[CalamineSheet, list[str]]:
    """The one sheet of data, and any small tables of words that were passed over for it."""
    listed = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if name is not None:
        names = [sheet.name for sheet in listed]
        if not (match := match_names([name], names)):
            detail = f"There is no sheet {quote(name)}. The sheets are {listing(names)}."
            raise Invalid("unknown_sheet", detail)
        return _load(workbook, match[name]), []
    visible = [sheet for sheet in listed if sheet.visible == SheetVisibleEnum.Visible]
    sheets = [_load(workbook, sheet.name) for sheet in visible or listed]
    heads = {sheet: _head(sheet) for sheet in sheets if sheet.height}
    tables = [sheet for sheet, head in heads.items() if sum(filled(row) > 1 for row in head) > 1]
    if not (candidates := tables or list(heads)):
        raise no_rows()
    largest = max(sheet.height * sheet.width for sheet in candidates)

    def is_notes(sheet: CalamineSheet) -> bool:
        rows_of_numbers = sum(any(map(is_quantity, row[:50])) for row in heads[sheet])
        is_small = sheet.height * sheet.width < _NOTES_SHARE * largest
        return is_small and 2 * rows_of_numbers < min(sheet.height, HEAD_ROWS)

    data = [sheet for sheet in candidates if not is_notes(sheet)]
    if len(data) > 1:
        raise Invalid(
            "ambiguous_sheet",
            f"The sheets {listing([sheet.name for sheet in data])} each hold a table. "
            'Choose one with the option "sheet".',
        )
    return data[0], [sheet.name for sheet in tables if sheet is not data[0]]


def _load(workbook: CalamineWorkbook, name: str) -> CalamineSheet:
    try:
        return workbook.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:
        return workbook.get_sheet_by_name(name, load_merged_cells=False)


def _head(sheet: CalamineSheet, skipped: int = 0) -> list[Row]:
    return [list(map(_text, row)) for row in islice(_rows(sheet), skipped + HEAD_ROWS)]


def _rows(sheet: CalamineSheet) -> Iterator[list[Any]]:
    """The rows from the top. A cell merged with those below it holds its value in each."""
    if sheet.start is None:
        return
    merged_down: dict[int, list[tuple[int, int]]] = {}
    with suppress(MergedCellsNotLoaded, MergedCellsNotSupported):
        for (top, left), (bottom, _) in sheet.merged_cell_ranges:
            if 0 <= left - sheet.start[1] < sheet.width:
                merged_down.setdefault(top, []).append((left - sheet.start[1], bottom))
    carried: dict[int, tuple[int, object]] = {}
    width = sheet.width
    rows: Iterator[Any] = sheet.iter_rows(preserve_errors=True)
    for number, cells in enumerate(rows):
        row = cells[-width:]
        for place, (bottom, value) in carried.items():
            if number <= bottom:
                row[place] = value
        carried |= {place: (bottom, row[place]) for place, bottom in merged_down.get(number, ())}
        yield row


def _as_column(cells: list[Any]) -> pa.Array:
    values = [None if cell == "" else cell for cell in cells]
    is_numbers = {float, int, NoneType}.issuperset(map(type, values))
    return as_arrow(values if is_numbers else list(map(_text, cells)))


def _text(cell: object) -> str:
    if isinstance(cell, CellError):
        return cell.value
    return cell_text(cell.total_seconds() if isinstance(cell, timedelta) else cell)
