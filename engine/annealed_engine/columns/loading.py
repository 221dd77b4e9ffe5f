"""A whole source as typed values."""

import numpy as np
from scipy.sparse import vstack

from annealed_engine.columns.cells import Levels, cell_text
from annealed_engine.columns.parsing import distinct_cells
from annealed_engine.columns.schema import Schema
from annealed_engine.columns.table import TableSource
from annealed_engine.columns.values import Values
from annealed_engine.numerics.arrays import Allocate, Indices


def read_values(source: TableSource, schema: Schema, allocate: Allocate = np.zeros) -> Values:
    """Parse every row, a batch at a time and reading only the schema's columns."""
    numbers = allocate((source.row_count, len(schema.quantities)), np.float64)
    levels = {column.name: Levels(column) for column in schema.words}
    codes = {name: allocate((source.row_count,), np.int32) for name in levels}
    blocks = []
    for table in schema.batches(source):
        rows = slice(table.first_row, table.first_row + len(table))
        batch = schema.parse(table, levels=levels, out=numbers[rows])
        for name, column in batch.strings.items():
            codes[name][rows] = column.codes
        if batch.sparse is not None:
            blocks.append(batch.sparse)
    strings = {name: known.strings(codes[name]) for name, known in levels.items()}
    sparse = vstack(blocks, format="csr") if len(blocks) > 1 else next(iter(blocks), None)
    return Values(numbers, schema.positions, strings, sparse)


def read_spellings(source: TableSource, name: str) -> tuple[list[str], Indices]:
    """A column's distinct cells as they are written, and each row's position among them."""
    positions: dict[str, int] = {}
    codes = [np.zeros(0, np.int32)]
    for table in source.batches([name], sparse=False):
        cells, spread = distinct_cells(table.cells[name])
        lookup = [positions.setdefault(cell_text(cell), len(positions)) for cell in cells]
        codes.append(np.array(lookup, np.int32)[spread])
    return list(positions), np.concatenate(codes)
