"""Cells to values a column at a time, and what becomes of those that cannot be read."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from types import NoneType
from typing import TypeAlias

import numpy as np

from annealed_engine.columns.cells import Cells, Levels, is_numbers, read_quantity
from annealed_engine.columns.dates import layout_of
from annealed_engine.columns.names import quote
from annealed_engine.columns.numbers import spell
from annealed_engine.columns.reading import OFFSET, Column
from annealed_engine.columns.values import MISSING, Strings
from annealed_engine.errors import InvalidData
from annealed_engine.numerics.arrays import Doubles, Flags, Indices

BadRows: TypeAlias = dict[int, str]
"""What is wrong with each bad row, by its position among the rows that were parsed."""

_FEWEST_BULK_CELLS = 64
"""Fewer are read one by one, since converting them or finding repeats has a fixed cost."""


@dataclass(frozen=True)
class CellErrors:
    """Reports unreadable cells: in `bad_rows` if that is given, or else by raising at the first."""

    bad_rows: BadRows | None = None
    first_row: int = 0
    of_request: bool = False

    def name_row(self, row: int) -> str:
        number = f"Row {self.first_row + row + 1}"
        return f"{number} (rows[{row}])" if self.of_request else number

    def add(self, row: int, column: Column, cell: object) -> None:
        detail = f"{self.name_row(row)}, column {quote(column.name)}: {_fault(column, cell)}"
        if self.bad_rows is None:
            raise InvalidData("invalid_value", detail)
        self.bad_rows.setdefault(row, detail)


def _fault(column: Column, cell: object) -> str:
    if isinstance(cell, list | dict):
        return "expected a single value, not a list or an object."
    text = cell.strip() if isinstance(cell, str) else ""
    if column.type == "datetime":
        layout = layout_of(text)
        if layout and layout.needs_order and column.reading.date_order is None:
            return f"the order of day and month in {quote(cell)} is unclear. Write YYYY-MM-DD."
        return f"{quote(cell)} is not a date or time such as 2026-03-31 or 2026-03-31T14:30:00Z."
    if column.type != "numeric":
        return f"{quote(cell)} is not text, a number or a boolean."
    if (unit := column.reading.unit) and (found := spell(text)) and found.unit not in ("", unit):
        return f"{quote(cell)} is in {found.unit}, but the model was trained on another unit."
    return f"{quote(cell)} is not a finite number."


def _one_by_one(cells: Cells) -> bool:
    return isinstance(cells, list | tuple) or (
        isinstance(cells, np.ndarray)
        and cells.dtype.kind in "OU"
        and len(cells) < _FEWEST_BULK_CELLS
    )


def cell_at(cells: Cells, row: int) -> object:
    cell = cells[row]
    return cell.item() if isinstance(cell, np.generic) else getattr(cell, "as_py", lambda: cell)()


def read_column(cells: Cells, column: Column) -> Doubles:
    """The values of a numeric or datetime column, infinite where a cell is unreadable."""
    if is_numbers(cells) and column.takes_numbers:
        return np.asarray(cells, np.float64)
    if not _one_by_one(cells):
        from annealed_engine.columns.bulk import read_quantities

        with suppress(TypeError):
            return read_quantities(cells, column)
    return np.array([read_quantity(cell, column) for cell in cells], np.float64)


def parse_quantities(
    cells: Cells,
    column: Column,
    errors: CellErrors,
    other_units: dict[str, Flags] | None = None,
) -> Doubles:
    """Read a column and report its bad cells.

    A cell with a unit where training had none, or a time whose offset is unlike training's, is
    read as it stands and noted in `other_units`.
    """
    values = read_column(cells, column)
    unreadable = np.isinf(values)
    if not unreadable.any():
        return values
    if other_units is not None and column.reading.unit in ("", OFFSET):
        values = read_column(cells, column.read_by(unit=None))
        other_units[column.name], unreadable = unreadable & np.isfinite(values), np.isinf(values)
    for row in np.flatnonzero(unreadable).tolist():
        errors.add(row, column, cell_at(cells, row))
    return np.where(unreadable, np.nan, values)


def distinct_cells(cells: Cells) -> tuple[Sequence[object], Indices | slice]:
    """Cells to read in place of all of them, and how to spread the results over the rows."""
    if len(cells) >= _FEWEST_BULK_CELLS and _one_by_one(cells):
        indices: defaultdict[object, int] = defaultdict(count().__next__)
        with suppress(TypeError):
            spread = np.fromiter(map(indices.__getitem__, cells), np.intp, len(cells))
            # Other values may be equal and yet be read differently, as 1 and true are.
            if {str, NoneType}.issuperset(map(type, indices)):
                return list(indices), spread
    if _one_by_one(cells):
        return cells, slice(None)
    from annealed_engine.columns.bulk import as_arrow, as_text
    from annealed_engine.columns.shapes import distinct

    try:
        return distinct(as_text(as_arrow(cells)))
    except TypeError:
        return cells, slice(None)


def parse_codes(cells: Cells, column: Column, levels: Levels, errors: CellErrors) -> Strings:
    cells, spread = distinct_cells(cells)
    codes = []
    for cell in cells:
        try:
            codes.append(levels.code(cell, column.reading))
        except TypeError:
            errors.add(len(codes), column, cell)
            codes.append(MISSING)
    return levels.strings(np.array(codes, np.int32)[spread])
