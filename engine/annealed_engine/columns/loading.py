"""A whole source as typed values."""

import numpy as np
from scipy.sparse import vstack

from annealed_engine.columns.cells import Levels
from annealed_engine.columns.schema import Schema
from annealed_engine.columns.table import TableSource
from annealed_engine.columns.values import Strings, Values
from annealed_engine.numerics.arrays import Allocate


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
    strings = {name: Strings(codes[name], known.levels) for name, known in levels.items()}
    sparse = vstack(blocks, format="csr") if len(blocks) > 1 else next(iter(blocks), None)
    return Values(numbers, schema.positions, strings, sparse)
