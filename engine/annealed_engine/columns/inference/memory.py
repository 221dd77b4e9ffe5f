"""A table held in memory, profiled as an upload is."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from annealed_engine.columns.bulk import as_arrow, holds_fractions, holds_numbers
from annealed_engine.columns.cells import Cells, is_numbers
from annealed_engine.columns.inference.survey import Survey
from annealed_engine.columns.names import quote
from annealed_engine.columns.options import ReadingOptions
from annealed_engine.columns.reading import ColumnType
from annealed_engine.columns.table import Profile, Table, TableSource
from annealed_engine.errors import InvalidData

_BATCH_CELLS, _FEWEST_BATCH_ROWS = 1 << 21, 4096
"""Cells bound the copy that parsing makes; rows repay each column's fixed cost in a wide table."""


@dataclass(frozen=True, eq=False)
class _InMemory:
    table: Table
    columns: Sequence[Profile]
    row_count: int
    sparse_width: int
    sparse_start: int = 1

    def batches(
        self, names: Sequence[str], *, sparse: bool = True, numbers: Collection[str] = ()
    ) -> Iterator[Table]:
        block = self.table.sparse if sparse else None
        # Parsing copies its batch, but cutting a sparse block would copy that instead.
        size = self.row_count if block is not None else _BATCH_CELLS // max(len(names), 1)
        size = max(size, _FEWEST_BATCH_ROWS)
        columns = {column.name: column for column in self.columns}
        for start in range(0, max(self.row_count, 1), size):
            yield Table(
                {name: self.table.cells[name][start : start + size] for name in names},
                block,
                columns,
                first_row=start,
                row_count=min(size, self.row_count - start),
            )


def as_source(
    cells: Mapping[str, Cells],
    sparse: Any = None,
    *,
    types: Mapping[str, ColumnType] | None = None,
) -> TableSource:
    """Profile columns held in memory, and any sparse block beside them."""
    block = None if sparse is None else csr_array(sparse)
    lengths = {len(column) for column in cells.values()}
    if len(lengths | (set() if block is None else {block.shape[0]})) > 1:
        raise InvalidData("ragged_table", "The columns differ in length.")
    table = Table({name: _as_array(name, column) for name, column in cells.items()}, block)
    survey = Survey(ReadingOptions(types=dict(types or {})))
    survey.add(table, {name for name, column in cells.items() if holds_fractions(column)})
    profiles = survey.profiles(lambda *_, **__: [table])
    return _InMemory(table, profiles, len(table), 0 if block is None else block.shape[1])


def _as_array(name: str, cells: Cells) -> Cells:
    try:
        array = cells if is_numbers(cells) else as_arrow(cells)
    except TypeError as error:
        raise InvalidData("invalid_value", f"In column {quote(name)}, {error}.") from None
    if (is_numbers(array) or holds_numbers(array)) and np.isinf(array).any():
        raise InvalidData("invalid_value", f"Column {quote(name)} holds an infinite number.")
    return array
