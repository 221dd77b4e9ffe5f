"""The columns that a model reads, and the parsing of tables and requests by them."""

import math
import struct
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, compress, cycle, starmap, zip_longest
from operator import itemgetter
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from annealed_engine.arrays import Doubles, Sparse
from annealed_engine.columns.cells import Levels, flatten, is_number, read_quantity
from annealed_engine.columns.names import (
    SPARSE_PREFIX,
    listing,
    match_names,
    quote,
    sparse_number,
    suggestion,
)
from annealed_engine.columns.parsing import Complaints, Problems, parse_codes, parse_quantities
from annealed_engine.columns.reading import Column, ColumnType, Reading
from annealed_engine.columns.sparse import block_of_rows, block_of_table, check_names
from annealed_engine.columns.table import Table, TableSource
from annealed_engine.columns.values import Strings, Values, copy_columns
from annealed_engine.errors import InvalidData

__all__ = ["Absent", "Column", "ColumnType", "Problems", "Reading", "Schema"]

Absent: TypeAlias = Literal["error", "missing"]
_Getter: TypeAlias = Callable[[Any], tuple[Any, ...]]

_OBJECTS = frozenset({dict})
_DEEPEST_ROW = 200
_STRICT = Complaints(of_request=True)


@dataclass(frozen=True)
class Schema:
    columns: tuple[Column, ...]
    sparse_width: int = 0
    sparse_start: int = 1

    def __post_init__(self) -> None:
        if len(set(self.names)) < len(self.columns) or self.sparse_width < 0:
            raise ValueError("column names repeat, or the sparse width is negative")

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @cached_property
    def quantities(self) -> tuple[Column, ...]:
        """The numeric and datetime columns, in their order in `Values.numbers`."""
        return tuple(column for column in self.columns if column.is_quantity)

    @cached_property
    def words(self) -> tuple[Column, ...]:
        """The categorical and text columns."""
        return tuple(column for column in self.columns if not column.is_quantity)

    @cached_property
    def positions(self) -> dict[str, int]:
        return {column.name: position for position, column in enumerate(self.quantities)}

    def sparse_name(self, position: int) -> str:
        return f"{SPARSE_PREFIX}{position + self.sparse_start}"

    def sparse_position(self, name: str) -> int | None:
        number = sparse_number(name)
        if number is None or not 0 <= number - self.sparse_start < self.sparse_width:
            return None
        return number - self.sparse_start

    def check_fits(self, source: TableSource, place: str) -> None:
        """Refuse a table that lacks a column, where there is no way to take that as missing."""
        offered = [column.name for column in source.columns]
        if len(match_names(self.names, offered)) < len(self.names):
            raise self._lack_in(offered, place)
        if self.sparse_width and not source.sparse_width:
            check_names(self, offered, "error")

    def _lack_in(self, offered: Collection[str], place: str, advice: str = "") -> InvalidData:
        bound = match_names(self.names, offered)
        lacking = [name for name in self.names if name not in bound]
        return InvalidData(
            "missing_feature",
            f"{place} lacks {listing(lacking)}, which the model needs. "
            f"{suggestion(lacking[0], offered)}{advice}",
        )

    def bind(
        self, offered: Collection[str], absent: Absent = "error", place: str = "The table"
    ) -> dict[str, str]:
        """The offered name under which each of the columns is found."""
        bound = match_names(self.names, offered)
        if len(bound) < len(self.names) and absent == "error":
            advice = ' In a request, send null for a missing value, or say "absent": "missing".'
            raise self._lack_in(offered, place, advice)
        return bound

    def batches(
        self, source: TableSource, absent: Absent = "error", keep: Sequence[str] = ()
    ) -> Iterator[Table]:
        """The rows of a source with what `parse` needs, and the cells of the columns to `keep`."""
        own = {column.name: column for column in source.columns}
        bound = self.bind(own, absent)
        names = [*bound.values(), *keep]
        if self.sparse_width:
            names += [name for name in own if self.sparse_position(name) is not None]
        numbers = {
            bound[column.name]
            for column in self.quantities
            if column.name in bound and column.as_found_in(own[bound[column.name]]).reads_plainly
        }
        return source.batches(names, sparse=self.sparse_width > 0, numbers=numbers - set(keep))

    def parse(
        self,
        table: Table,
        *,
        absent: Absent = "error",
        problems: Problems | None = None,
        levels: Mapping[str, Levels] | None = None,
        out: Doubles | None = None,
    ) -> Values:
        """Parse a table. Given `problems`, bad cells are noted there and read as missing.

        Batches parsed with the same `levels` share their codes. The numbers go to `out`.
        """
        bound = self.bind(table.cells, absent)
        complaints = Complaints(problems, table.first_row)

        def find(column: Column) -> tuple[Any, Column]:
            if (name := bound.get(column.name)) is None:
                return [None] * len(table), column
            return table.cells[name], column.as_found_in(table.columns.get(name))

        numbers = np.empty((len(table), len(self.quantities))) if out is None else out
        places = {bound[name]: place for name, place in self.positions.items() if name in bound}
        unread = dict(enumerate(self.quantities))
        for matrix in table.numbers:
            pairs = [
                (own, places[name]) for name, own in matrix.positions.items() if name in places
            ]
            copy_columns(matrix.numbers, numbers, pairs)
            for _, place in pairs:
                del unread[place]
        by_column = np.empty((len(unread), len(table)))
        for values, column in zip(by_column, unread.values(), strict=True):
            values[:] = parse_quantities(*find(column), complaints)
        copy_columns(by_column.T, numbers, list(enumerate(unread)))
        strings = {}
        for column in self.words:
            known = Levels(column) if levels is None else levels[column.name]
            codes = parse_codes(*find(column), known, complaints)
            strings[column.name] = Strings(codes, known.levels)
        block = block_of_table(self, table, absent, complaints) if self.sparse_width else None
        return Values(numbers, self.positions, strings, block)

    def parse_rows(
        self,
        rows: Sequence[Any],
        *,
        columns: Sequence[str] | None = None,
        absent: Absent = "error",
        problems: Problems | None = None,
    ) -> Values:
        """Parse a request's rows: objects, or lists in the order of `columns`."""
        complaints = _STRICT if problems is None else Complaints(problems, of_request=True)
        _check_rows(rows, columns)
        if columns is None:
            arranged, getters = rows, self._by_name
        else:
            arranged, getters = self._arrange_lists(rows, tuple(columns), absent)
        try:
            quantities, words = [list(map(get, arranged)) if get else () for get in getters]
        except KeyError:
            arranged = self._rename(rows, absent)
            quantities, words = [list(map(get, arranged)) if get else () for get in getters]
        strings = {}
        for column, cells in zip_longest(self.words, zip(*words, strict=True)):
            known = Levels(column)
            codes = parse_codes(cells or (), column, known, complaints)
            strings[column.name] = Strings(codes, known.levels)
        block: Sparse | None = None
        if self.sparse_width:
            block = block_of_rows(self, rows, columns, absent, complaints)
        numbers = self._numbers(quantities, complaints).reshape(len(rows), len(self.quantities))
        return Values(numbers, self.positions, strings, block)

    def parse_matrix(self, matrix: NDArray[Any]) -> Values:
        """Parse (rows, columns) of numbers in the order of `names`, then the sparse columns."""
        width = len(self.columns)
        is_plain = self._all_as_sent and not self.words and not self.sparse_width
        if is_plain and matrix.dtype.kind in "fiu" and not np.isinf(matrix).any():
            is_float = matrix.dtype in (np.float32, np.float64)
            return Values(matrix if is_float else matrix.astype(np.float64), self.positions)
        block = Sparse(matrix[:, width:].astype(np.float64)) if self.sparse_width else None
        cells = dict(zip(self.names, matrix.T, strict=False))
        return self.parse(Table(cells, block, sparse_start=self.sparse_start))

    def _numbers(self, rows: Sequence[tuple[Any, ...]], complaints: Complaints) -> Doubles:
        if self._all_as_sent and (numbers := self._pack(rows)) is not None:
            return numbers
        cells = list(chain.from_iterable(rows))
        values = [
            cell if as_sent and is_number(cell) else read_quantity(cell, column)
            for cell, (column, as_sent) in zip(cells, cycle(self._as_sent))
        ]
        numbers = np.array(values, np.float64)
        if math.inf in values or -math.inf in values:
            for position in np.flatnonzero(np.isinf(numbers)).tolist():
                row, place = divmod(position, len(self.quantities))
                complaints.add(row, self.quantities[place], cells[position])
                numbers[position] = np.nan
        return numbers

    def _pack(self, rows: Sequence[tuple[Any, ...]]) -> Doubles | None:
        """The rows, if they hold nothing but finite numbers and nulls.

        `struct` is twice as fast as NumPy at this, and refuses text. It does take a boolean for 0
        or 1, so types are checked in the rows where those occur.
        """
        if not rows:
            return np.zeros(0)
        packed = self._bytes(rows)
        if packed is None:
            packed = self._bytes([math.nan if c is None else c for c in row] for row in rows)
        if packed is None:
            return None
        numbers = np.frombuffer(packed)
        if len(rows) == 1:
            suspects = rows
            is_infinite = not math.isfinite(sum(filter(None, rows[0])))
        else:
            zero_or_one = ((numbers == 0) | (numbers == 1)).reshape(len(rows), len(self.quantities))
            suspects = list(compress(rows, zero_or_one.any(axis=1).tolist()))
            is_infinite = bool(np.isinf(numbers).any())
        return None if is_infinite or bool in set(map(type, chain(*suspects))) else numbers

    def _bytes(self, rows: Iterable[Sequence[Any]]) -> bytearray | None:
        try:
            return bytearray().join(starmap(self._packer.pack, rows))
        except struct.error:
            return None

    @cached_property
    def _packer(self) -> struct.Struct:
        return struct.Struct(f"{len(self.quantities)}d")

    @cached_property
    def _as_sent(self) -> list[tuple[Column, bool]]:
        """Each quantity, and whether a JSON number sent for it needs no reading."""
        return [(column, column.takes_numbers) for column in self.quantities]

    @cached_property
    def _all_as_sent(self) -> bool:
        return all(as_sent for _, as_sent in self._as_sent)

    @cached_property
    def _by_name(self) -> list[_Getter | None]:
        return self._getters({name: name for name in self.names})

    def _getters(self, keys: Mapping[str, str | int]) -> list[_Getter | None]:
        groups = self.quantities, self.words
        return [_getter([keys[column.name] for column in group]) for group in groups]

    def _arrange_lists(
        self, rows: Sequence[Any], columns: tuple[str, ...], absent: Absent
    ) -> tuple[Sequence[Any], list[_Getter | None]]:
        if columns == self.names:
            return rows, self._in_order
        places = {name: place for place, name in enumerate(columns)}
        if len(places) < len(columns):
            repeated = next(name for place, name in enumerate(columns) if places[name] != place)
            raise InvalidData("invalid_rows", f'"columns" names {quote(repeated)} twice.')
        bound = self.bind(places, absent, '"columns"')
        if len(bound) < len(self.names):
            rows = [[*row, None] for row in rows]
        keys = {name: places[bound[name]] if name in bound else -1 for name in self.names}
        return rows, self._getters(keys)

    @cached_property
    def _in_order(self) -> list[_Getter | None]:
        return self._getters({name: place for place, name in enumerate(self.names)})

    def _rename(self, rows: Sequence[Any], absent: Absent) -> list[dict[str, Any]]:
        """The rows with every column present under the model's own spelling of its name."""
        bindings: dict[tuple[str, ...], dict[str, str]] = {}
        renamed = []
        for position, row in enumerate(rows):
            with suppress(KeyError, RecursionError):
                row = flatten(row, _DEEPEST_ROW) | row
            row = row | {n: None for n in self._nested if n not in row and _is_cut_short(n, row)}
            if (keys := tuple(row)) not in bindings:
                bindings[keys] = self.bind(keys, absent, _STRICT.place(position))
            bound = bindings[keys]
            renamed.append({name: row.get(bound.get(name)) for name in self.names})
        return renamed

    @cached_property
    def _nested(self) -> list[str]:
        return [name for name in self.names if "." in name]

    def __reduce__(self) -> tuple[Any, ...]:
        # The cached getters cannot be pickled, and need not be.
        return Schema, (self.columns, self.sparse_width, self.sparse_start)


def _getter(keys: Sequence[str | int]) -> _Getter | None:
    if len(keys) == 1:
        key = keys[0]
        return lambda row: (row[key],)
    return itemgetter(*keys) if keys else None


def _is_cut_short(name: str, row: Mapping[str, Any]) -> bool:
    """Whether a nested value such as `tags.2` lies beyond a null or the end of a list."""
    holders = (name[:place] for place, character in enumerate(name) if character == ".")
    return any(isinstance(row.get(holder, ""), list | None) for holder in holders)


def _check_rows(rows: Sequence[Any], columns: Sequence[str] | None) -> None:
    if columns is None and _OBJECTS.issuperset(map(type, rows)):
        return
    for position, row in enumerate(rows):
        if columns is None:
            if isinstance(row, dict):
                continue
            fault = 'must be an object of values by column name, or a list if "columns" is given'
        elif not isinstance(row, list | tuple):
            fault = 'must be a list, since "columns" is given'
        elif len(row) != len(columns):
            fault = f'has {len(row)} values, but "columns" names {len(columns)}'
        else:
            continue
        raise InvalidData("invalid_rows", f"{_STRICT.place(position)} {fault}.")
