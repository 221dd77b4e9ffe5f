"""The rows of a request, parsed without first being turned into columns."""

import math
import struct
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain, compress, cycle, zip_longest
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np

from annealed_engine.columns.binding import Absent, ColumnSet
from annealed_engine.columns.cells import Levels, flatten, is_number, read_quantity
from annealed_engine.columns.conventions import reread
from annealed_engine.columns.names import quote
from annealed_engine.columns.parsing import Complaints, Problems, parse_codes
from annealed_engine.columns.reading import Column
from annealed_engine.columns.sparse import block_of_rows
from annealed_engine.columns.values import Values
from annealed_engine.errors import InvalidData
from annealed_engine.numerics.arrays import Doubles, Flags, Sparse

_Getter: TypeAlias = Callable[[Any], tuple[Any, ...]]

_OBJECTS = frozenset({dict})
_DEEPEST_ROW = 200
_RAISING = Complaints(of_request=True)


class RowParser:
    """Keeps what one schema's requests share: getters by name and by place, and a packer."""

    def __init__(self, schema: ColumnSet) -> None:
        self._schema = schema

    def parse(
        self,
        rows: Sequence[Any],
        columns: Sequence[str] | None,
        absent: Absent,
        problems: Problems | None,
        *,
        strict: bool,
    ) -> Values:
        complaints = _RAISING if problems is None else Complaints(problems, of_request=True)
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
        for column, cells in zip_longest(self._schema.words, zip(*words, strict=True)):
            strings[column.name] = parse_codes(cells or (), column, Levels(column), complaints)
        block: Sparse | None = None
        if self._schema.sparse_width:
            block = block_of_rows(self._schema, rows, columns, absent, complaints)
        other_units: dict[str, Flags] = {}
        if (numbers := self._numbers(quantities)) is None:
            if strict:
                raise InvalidData(
                    "invalid_value", "A cell does not follow the model's conventions."
                )
            by_column = list(zip(*quantities, strict=True))
            values, other_units = reread(by_column, [c for c, _ in self._as_sent], complaints)
            numbers = np.column_stack(values)
        numbers = numbers.reshape(len(rows), len(self._schema.quantities))
        return Values(numbers, self._schema.positions, strings, block, other_units)

    def _numbers(self, rows: Sequence[tuple[Any, ...]]) -> Doubles | None:
        """The rows end to end, if the model's own conventions read every cell."""
        if self._all_as_sent and (numbers := self._pack(rows)) is not None:
            return numbers
        values = [
            cell if as_sent and is_number(cell) else read_quantity(cell, column)
            for cell, (column, as_sent) in zip(chain.from_iterable(rows), cycle(self._as_sent))
        ]
        return None if math.inf in values or -math.inf in values else np.array(values, np.float64)

    def _pack(self, rows: Sequence[tuple[Any, ...]]) -> Doubles | None:
        """The rows, if they hold nothing but finite numbers and nulls.

        `struct` is twice as fast as NumPy at this, and refuses text. It does take a boolean for 0
        or 1, so types are checked in the rows where those occur.
        """
        if not rows:
            return np.zeros(0)
        if (packed := self._bytes(rows)) is None:
            return None
        numbers = np.frombuffer(packed)
        if len(rows) == 1:
            suspects = rows
            is_infinite = not math.isfinite(sum(filter(None, rows[0])))
        else:
            zero_or_one = ((numbers == 0) | (numbers == 1)).reshape(
                len(rows), len(self._schema.quantities)
            )
            suspects = list(compress(rows, zero_or_one.any(axis=1).tolist()))
            is_infinite = bool(np.isinf(numbers).any())
        return None if is_infinite or bool in set(map(type, chain(*suspects))) else numbers

    def _bytes(self, rows: Sequence[tuple[Any, ...]]) -> bytearray | None:
        pack, packed = self._packer.pack, bytearray()
        for row in rows:
            try:
                packed += pack(*row)
            except struct.error:
                try:
                    packed += pack(*[math.nan if cell is None else cell for cell in row])
                except struct.error:
                    return None
        return packed

    @cached_property
    def _packer(self) -> struct.Struct:
        return struct.Struct(f"{len(self._schema.quantities)}d")

    @cached_property
    def _as_sent(self) -> list[tuple[Column, bool]]:
        """Each quantity, and whether a JSON number sent for it needs no reading."""
        return [(column.strictly, column.takes_numbers) for column in self._schema.quantities]

    @cached_property
    def _all_as_sent(self) -> bool:
        return all(as_sent for _, as_sent in self._as_sent)

    @cached_property
    def _by_name(self) -> list[_Getter | None]:
        return self._getters({name: name for name in self._schema.names})

    def _getters(self, keys: Mapping[str, str | int]) -> list[_Getter | None]:
        groups = self._schema.quantities, self._schema.words
        return [_getter([keys[column.name] for column in group]) for group in groups]

    def _arrange_lists(
        self, rows: Sequence[Any], columns: tuple[str, ...], absent: Absent
    ) -> tuple[Sequence[Any], list[_Getter | None]]:
        if columns == self._schema.names:
            return rows, self._in_order
        places = {name: place for place, name in enumerate(columns)}
        if len(places) < len(columns):
            repeated = next(name for place, name in enumerate(columns) if places[name] != place)
            raise InvalidData("invalid_rows", f'"columns" names {quote(repeated)} twice.')
        bound = self._schema.bind(places, absent, '"columns"')
        if len(bound) < len(self._schema.names):
            rows = [[*row, None] for row in rows]
        keys = {name: places[bound[name]] if name in bound else -1 for name in self._schema.names}
        return rows, self._getters(keys)

    @cached_property
    def _in_order(self) -> list[_Getter | None]:
        return self._getters({name: place for place, name in enumerate(self._schema.names)})

    def _rename(self, rows: Sequence[Any], absent: Absent) -> list[dict[str, Any]]:
        """The rows with every column present under the model's own spelling of its name."""
        bindings: dict[tuple[str, ...], dict[str, str]] = {}
        renamed = []
        for position, row in enumerate(rows):
            with suppress(KeyError, RecursionError):
                row = flatten(row, _DEEPEST_ROW) | row
            row = row | {n: None for n in self._nested if n not in row and _is_cut_short(n, row)}
            if (keys := tuple(row)) not in bindings:
                bindings[keys] = self._schema.bind(keys, absent, _RAISING.place(position))
            bound = bindings[keys]
            renamed.append({name: row.get(bound.get(name)) for name in self._schema.names})
        return renamed

    @cached_property
    def _nested(self) -> list[str]:
        return [name for name in self._schema.names if "." in name]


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
        raise InvalidData("invalid_rows", f"{_RAISING.place(position)} {fault}.")
