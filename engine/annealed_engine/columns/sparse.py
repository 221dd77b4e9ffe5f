"""A model's sparse block, from a table's own block or from columns such as `feature12`.

A column that is left out is zero, and one that the model never saw is ignored.
"""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from annealed_engine.columns.binding import Absent, ColumnSet
from annealed_engine.columns.cells import is_number, read_quantity
from annealed_engine.columns.conventions import as_found_in
from annealed_engine.columns.names import listing, sparse_number
from annealed_engine.columns.parsing import CellErrors, parse_quantities
from annealed_engine.columns.reading import Column
from annealed_engine.columns.table import Table
from annealed_engine.errors import InvalidData
from annealed_engine.numerics.arrays import Sparse

_NUMERIC = Column("", "numeric")


def block_of_table(schema: ColumnSet, table: Table, absent: Absent, errors: CellErrors) -> Sparse:
    if table.sparse is not None:
        block = table.sparse
        shift = table.sparse_start - schema.sparse_start
        if not shift and block.shape[1] == schema.sparse_width and np.isfinite(block.data).all():
            return block.astype(np.float32, copy=False)
        entries = block.tocoo()
        return _block(schema, len(table), entries.row, entries.col + shift, entries.data, errors)
    check_names(schema, table.cells, absent)
    parts = [(np.zeros(0, np.intp), np.zeros(0, np.intp), np.zeros(0))]
    for name, cells in table.cells.items():
        if (position := schema.sparse_position(name)) is not None:
            (column,) = as_found_in([Column(name, "numeric")], [table.columns.get(name)])
            values = parse_quantities(cells, column.read_by(strict=False), errors)
            rows = np.flatnonzero(values)
            parts.append((rows, np.full(len(rows), position), values[rows]))
    rows, positions, values = map(np.concatenate, zip(*parts, strict=True))
    return _block(schema, len(table), rows, positions, values, errors)


def block_of_rows(
    schema: ColumnSet,
    rows: Sequence[Any],
    columns: Sequence[str] | None,
    absent: Absent,
    errors: CellErrors,
) -> Sparse:
    names = {name for row in rows for name in row} if columns is None else columns
    check_names(schema, names, absent)
    known = {name: schema.sparse_position(name) for name in names}
    numbers, positions, values = [], [], []
    for number, row in enumerate(rows):
        for name, cell in row.items() if columns is None else zip(columns, row, strict=True):
            if known[name] is not None and (cell != 0 or cell is False):
                value = cell if is_number(cell) else read_quantity(cell, _NUMERIC)
                if abs(value) == np.inf:
                    errors.add(number, Column(name, "numeric"), cell)
                numbers.append(number)
                positions.append(known[name])
                values.append(value)
    arrays = np.array(numbers, np.intp), np.array(positions, np.intp), np.array(values, np.float64)
    return _block(schema, len(rows), *arrays, errors)


def check_names(schema: ColumnSet, names: Collection[str], absent: Absent) -> None:
    is_unrelated = names and not schema.columns and all(sparse_number(n) is None for n in names)
    if is_unrelated and absent == "error":
        first, last = schema.sparse_name(0), schema.sparse_name(schema.sparse_width - 1)
        raise InvalidData(
            "missing_feature",
            f"The model reads the columns {first} to {last}, but got only {listing(names)}.",
        )


def _block(
    schema: ColumnSet, count: int, rows: Any, positions: Any, values: Any, errors: CellErrors
) -> Sparse:
    inside = (positions >= 0) & (positions < schema.sparse_width)
    too_large = inside & (np.abs(values) > np.finfo(np.float32).max)
    for entry in np.flatnonzero(too_large):
        column = Column(schema.sparse_name(int(positions[entry])), "numeric")
        errors.add(int(rows[entry]), column, float(values[entry]))
    kept = inside & ~too_large & ~np.isnan(values)
    indices = rows[kept].astype(np.int32), positions[kept].astype(np.int32)
    return csr_array((values[kept].astype(np.float32), indices), (count, schema.sparse_width))
