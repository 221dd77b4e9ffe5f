"""The parsing of tables and requests by a model's columns."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from annealed_engine.columns.binding import Absent, ColumnSet
from annealed_engine.columns.cells import Levels
from annealed_engine.columns.conventions import as_found_in, reread
from annealed_engine.columns.parsing import (
    BadRows,
    CellErrors,
    parse_codes,
    read_column,
)
from annealed_engine.columns.reading import Column, ColumnType, Reading
from annealed_engine.columns.rows import RowParser
from annealed_engine.columns.sparse import block_of_table, check_names
from annealed_engine.columns.table import Profile, Table, TableSource
from annealed_engine.columns.values import Values, copy_columns
from annealed_engine.numerics.arrays import Doubles, Flags, Sparse

__all__ = ["Absent", "BadRows", "Column", "ColumnType", "Reading", "Schema"]


@dataclass(frozen=True)
class Schema(ColumnSet):
    def check_fits(self, source: TableSource, where: str) -> None:
        """Refuse a table that lacks a column, where there is no way to take that as missing."""
        offered = [column.name for column in source.columns]
        self.bind(offered, where=where, advice="")
        if self.sparse_width and not source.sparse_width:
            check_names(self, offered, "error")

    def batches(self, source: TableSource, absent: Absent = "error") -> Iterator[Table]:
        """The rows of a source, with what `parse` needs."""
        own = {column.name: column for column in source.columns}
        bound = self.bind(own, absent)
        names = list(bound.values())
        if self.sparse_width:
            names += [name for name in own if self.sparse_position(name) is not None]
        numbers = {
            bound[column.name]
            for column in self._as_found_in(own, bound)
            if column.name in bound and column.reads_plainly
        }
        return source.batches(names, sparse=self.sparse_width > 0, numbers=numbers)

    def _as_found_in(self, own: Mapping[str, Profile], bound: Mapping[str, str]) -> list[Column]:
        """The quantities and then the words, each with its reading in a table of `own` columns."""
        columns = self.quantities + self.words
        return as_found_in(columns, [own.get(bound.get(column.name, "")) for column in columns])

    def parse(
        self,
        table: Table,
        *,
        absent: Absent = "error",
        bad_rows: BadRows | None = None,
        levels: Mapping[str, Levels] | None = None,
        out: Doubles | None = None,
    ) -> Values:
        """Parse a table. Given `bad_rows`, bad cells are noted there and read as missing.

        Batches parsed with the same `levels` share their codes. The numbers go to `out`.
        """
        bound = self.bind(table.cells, absent)
        errors = CellErrors(bad_rows, table.first_row)
        columns = self._as_found_in(table.columns, bound)
        absent_cells = [None] * len(table) if len(bound) < len(columns) else None
        cells = [table.cells[bound[c.name]] if c.name in bound else absent_cells for c in columns]
        count = len(self.quantities)
        numbers = np.empty((len(table), len(self.quantities))) if out is None else out
        indices = {bound[name]: index for name, index in self.positions.items() if name in bound}
        unread = dict(enumerate(columns[:count]))
        for matrix in table.numbers:
            pairs = [
                (own, indices[name]) for name, own in matrix.positions.items() if name in indices
            ]
            copy_columns(matrix.numbers, numbers, pairs)
            for _, index in pairs:
                del unread[index]
        by_column = np.empty((len(unread), len(table)))
        for values, (index, column) in zip(by_column, unread.items(), strict=True):
            values[:] = read_column(cells[index], column)
        other_units: dict[str, Flags] = {}
        if np.isinf(by_column).any():
            unsettled = [cells[index] for index in unread]
            by_column[:], other_units = reread(unsettled, list(unread.values()), errors)
        copy_columns(by_column.T, numbers, list(enumerate(unread)))
        strings = {
            each.name: parse_codes(own, each, levels[each.name] if levels else Levels(each), errors)
            for own, each in zip(cells[count:], columns[count:], strict=True)
        }
        block = block_of_table(self, table, absent, errors) if self.sparse_width else None
        return Values(numbers, self.positions, strings, block, other_units)

    def parse_rows(
        self,
        rows: Sequence[Any],
        *,
        columns: Sequence[str] | None = None,
        absent: Absent = "error",
        bad_rows: BadRows | None = None,
        strict: bool = False,
    ) -> Values:
        """Parse a request's rows: objects, or lists in the order of `columns`.

        If `strict`, no row sways another: a cell that the model's conventions fail on is refused.
        """
        return self._row_parser.parse(rows, columns, absent, bad_rows, strict=strict)

    def parse_matrix(self, matrix: NDArray[Any]) -> Values:
        """Parse (rows, columns) of numbers in the order of `names`, then the sparse columns."""
        width = len(self.columns)
        if self._takes_matrices and matrix.dtype.kind in "fiu" and not np.isinf(matrix).any():
            is_float = matrix.dtype in (np.float32, np.float64)
            return Values(matrix if is_float else matrix.astype(np.float64), self.positions)
        block = Sparse(matrix[:, width:].astype(np.float64)) if self.sparse_width else None
        cells = dict(zip(self.names, matrix.T, strict=False))
        return self.parse(Table(cells, block, sparse_start=self.sparse_start))

    @cached_property
    def _takes_matrices(self) -> bool:
        return not self.sparse_width and all(column.takes_numbers for column in self.columns)

    @cached_property
    def _row_parser(self) -> RowParser:
        return RowParser(self)

    def __reduce__(self) -> tuple[Any, ...]:
        # The row parser's getters cannot be pickled, and need not be.
        return Schema, (self.columns, self.sparse_width, self.sparse_start)
