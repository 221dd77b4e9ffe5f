"""The rows of a request, parsed without first being turned into columns."""

import math
import struct
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain, compress, cycle, repeat, starmap, zip_longest
from operator import itemgetter
from types import NoneType
from typing import Any, TypeAlias

import numpy as np

from annealed_engine.columns.binding import Absent, ColumnSet
from annealed_engine.columns.cells import (
    Levels,
    cell_text,
    flatten,
    is_number,
    read_level,
    read_quantity,
)
from annealed_engine.columns.conventions import reread
from annealed_engine.columns.names import quote
from annealed_engine.columns.parsing import BadRows, CellErrors, parse_codes
from annealed_engine.columns.reading import Column
from annealed_engine.columns.sparse import block_of_rows
from annealed_engine.columns.values import MISSING, Strings, Values
from annealed_engine.errors import InvalidData
from annealed_engine.numerics.arrays import Doubles, Flags, Sparse

_Getter: TypeAlias = Callable[[Any], tuple[Any, ...]]
_AsSent: TypeAlias = tuple[Column, bool]
"""A quantity, and whether a JSON number sent for it needs no reading."""

_OBJECTS, _NUMBERS_AND_NULL = frozenset({dict}), frozenset({int, float, NoneType})
_BOOLEANS = frozenset({bool, np.bool_})
_FEW_ROWS, _MANY_ROWS = 4, 32
"""From so many rows, a few calls to NumPy repay their cost; and so does one for each column."""
_FIRST_CODE, _NO_CODE = (np.broadcast_to(np.int32(code), 1) for code in (0, MISSING))
_DEEPEST_ROW = 200
"""Levels of nesting: as many as any uploaded table may have."""
_RAISING = CellErrors(of_request=True)


class RowParser:
    """Parses the requests to one schema, with getters and a packer that are made once."""

    def __init__(self, schema: ColumnSet) -> None:
        self._schema = schema
        self._by_name = self._getters({name: name for name in schema.names})
        self._in_order = self._getters({name: index for index, name in enumerate(schema.names)})
        self._nested = [name for name in schema.names if "." in name]
        self._all_as_sent = all(column.takes_numbers for column in schema.quantities)
        self._packer = struct.Struct(f"{len(schema.quantities)}d")

    def parse(
        self,
        rows: Sequence[Any],
        columns: Sequence[str] | None,
        absent: Absent,
        bad_rows: BadRows | None,
        *,
        strict: bool,
    ) -> Values:
        errors = _RAISING if bad_rows is None else CellErrors(bad_rows, of_request=True)
        _check_rows(rows, columns)
        if columns is None:
            arranged, getters = rows, self._by_name
            if len(rows) >= _MANY_ROWS:
                # A decoder gives every row the same key objects, which are then found by identity.
                own = {key: key for key in rows[0]}
                getters = self._getters({name: own.get(name, name) for name in self._schema.names})
        else:
            arranged, getters = self._arrange_lists(rows, tuple(columns), absent)
        try:
            quantities, words = [list(map(get, arranged)) if get else () for get in getters]
        except KeyError:
            arranged = self._rename(rows, absent)
            quantities, words = [list(map(get, arranged)) if get else () for get in getters]
        strings = self._strings(words, errors)
        block: Sparse | None = None
        if self._schema.sparse_width:
            block = block_of_rows(self._schema, rows, columns, absent, errors)
        other_units: dict[str, Flags] = {}
        if (numbers := self._numbers(quantities)) is None:
            if strict:
                raise InvalidData(
                    "invalid_value", "A cell does not follow the model's conventions."
                )
            by_column = list(zip(*quantities, strict=True))
            values, other_units = reread(by_column, [c for c, _ in self._as_sent], errors)
            numbers = np.column_stack(values)
        numbers = numbers.reshape(len(rows), len(self._schema.quantities))
        return Values(numbers, self._schema.positions, strings, block, other_units)

    def _strings(self, rows: Sequence[tuple[Any, ...]], errors: CellErrors) -> dict[str, Strings]:
        columns = self._schema.words
        if len(rows) == 1:
            pairs = zip(columns, rows[0], strict=True)
            with suppress(TypeError):
                return {column.name: _lone_string(cell, column) for column, cell in pairs}
        return {
            column.name: parse_codes(cells or (), column, Levels(column), errors)
            for column, cells in zip_longest(columns, zip(*rows, strict=True))
        }

    def _numbers(self, rows: Sequence[tuple[Any, ...]]) -> Doubles | None:
        """The rows' quantities, if the model's own conventions read every cell."""
        if self._all_as_sent and (numbers := self._pack(rows)) is not None:
            return numbers
        if len(rows) < _MANY_ROWS:
            values = _read_cells(chain.from_iterable(rows), cycle(self._as_sent))
            return None if math.inf in values or -math.inf in values else np.array(values)
        numbers = np.column_stack(list(map(_read_column, zip(*rows, strict=True), self._as_sent)))
        return None if np.isinf(numbers).any() else numbers

    def _pack(self, rows: Sequence[tuple[Any, ...]]) -> Doubles | None:
        """The rows end to end, if they hold nothing but finite numbers.

        `struct` is twice as fast as NumPy at this, and refuses text and nulls. It does take a
        boolean for 0 or 1, so types are checked in the rows where those occur.
        """
        try:
            numbers = np.frombuffer(bytearray().join(starmap(self._packer.pack, rows)))
        except struct.error:
            return None
        if len(rows) < _FEW_ROWS:
            suspects, is_infinite = rows, not math.isfinite(sum(numbers.tolist()))
        else:
            zero_or_one = ((numbers == 0) | (numbers == 1)).reshape(len(rows), -1)
            suspects = list(compress(rows, zero_or_one.any(axis=1).tolist()))
            is_infinite = bool(np.isinf(numbers).any())
        has_boolean = not _BOOLEANS.isdisjoint(map(type, chain(*suspects)))
        return None if is_infinite or has_boolean else numbers

    @cached_property
    def _as_sent(self) -> list[_AsSent]:
        return [(column.strictly, column.takes_numbers) for column in self._schema.quantities]

    def _getters(self, keys: Mapping[str, str | int]) -> list[_Getter | None]:
        groups = self._schema.quantities, self._schema.words
        return [_getter([keys[column.name] for column in group]) for group in groups]

    def _arrange_lists(
        self, rows: Sequence[Any], columns: tuple[str, ...], absent: Absent
    ) -> tuple[Sequence[Any], list[_Getter | None]]:
        if columns == self._schema.names:
            return rows, self._in_order
        indices = {name: index for index, name in enumerate(columns)}
        if len(indices) < len(columns):
            repeated = next(name for index, name in enumerate(columns) if indices[name] != index)
            raise InvalidData("invalid_rows", f'"columns" names {quote(repeated)} twice.')
        bound = self._schema.bind(indices, absent, '"columns"')
        if len(bound) < len(self._schema.names):
            rows = [[*row, None] for row in rows]
        keys = {name: indices[bound[name]] if name in bound else -1 for name in self._schema.names}
        return rows, self._getters(keys)

    def _rename(self, rows: Sequence[Any], absent: Absent) -> list[dict[str, Any]]:
        """The rows with every column present under the model's own spelling of its name."""
        bindings: dict[tuple[str, ...], dict[str, str]] = {}
        renamed = []
        for position, row in enumerate(rows):
            with suppress(KeyError, RecursionError):
                row = flatten(row, _DEEPEST_ROW) | row
            row = row | {n: None for n in self._nested if n not in row and _is_cut_short(n, row)}
            if (keys := tuple(row)) not in bindings:
                bindings[keys] = self._schema.bind(keys, absent, _RAISING.name_row(position))
            bound = bindings[keys]
            renamed.append({name: row.get(bound.get(name)) for name in self._schema.names})
        return renamed


def _lone_string(cell: object, column: Column) -> Strings:
    """What `parse_codes` gives for one cell, in a third of the time."""
    level = read_level(cell_text(cell), column.reading, is_text=column.type == "text")
    codes, levels = (_FIRST_CODE, [level]) if level else (_NO_CODE, [])
    return Strings(codes, levels, {}, column.reading.keeps_case)


def _read_cells(cells: Iterable[Any], readings: Iterable[_AsSent]) -> list[float]:
    return [
        float(cell) if as_sent and is_number(cell) else read_quantity(cell, column)
        for cell, (column, as_sent) in zip(cells, readings, strict=False)
    ]


def _read_column(cells: Sequence[Any], reading: _AsSent) -> Doubles:
    _, as_sent = reading
    if as_sent and _NUMBERS_AND_NULL.issuperset(map(type, cells)):
        with suppress(OverflowError):
            return np.fromiter(cells, np.float64, len(cells))  # which reads None as NaN
    return np.array(_read_cells(cells, repeat(reading)))


def _getter(keys: Sequence[str | int]) -> _Getter | None:
    if len(keys) == 1:
        key = keys[0]
        return lambda row: (row[key],)
    return itemgetter(*keys) if keys else None


def _is_cut_short(name: str, row: Mapping[str, Any]) -> bool:
    """Whether a nested value such as `tags.2` lies beyond a null or the end of a list."""
    holders = (name[:index] for index, character in enumerate(name) if character == ".")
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
        raise InvalidData("invalid_rows", f"{_RAISING.name_row(position)} {fault}.")
