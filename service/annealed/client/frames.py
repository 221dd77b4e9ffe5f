"""Frames as Arrow tables whose cells mean the same in an upload and in a prediction.

Neither pandas nor Polars is imported, and this module only once a frame is given.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from annealed.client.errors import BadArgument
from annealed.client.records import Json
from annealed.client.values import as_text

_ROWS_AT_ONCE = 1000
"""Turned into Python's objects together, so that a large frame is never held as those."""
_SENT_AS_THEY_ARE = (
    pa.types.is_floating,
    pa.types.is_null,
    pa.types.is_boolean,
    pa.types.is_integer,
    pa.types.is_decimal,
    pa.types.is_string,
    pa.types.is_large_string,
    pa.types.is_date,
    pa.types.is_timestamp,
    pa.types.is_nested,
)


def to_arrow(frame: Any) -> pa.Table:
    if hasattr(frame, "reset_index") and frame.ndim == 2:
        columns = list(_pandas_columns(frame))
    else:
        try:
            table = pa.table(frame)
        except pa.ArrowException as error:
            raise BadArgument(f"A {type(frame).__name__} is not a table: {error}") from error
        columns = list(zip(table.column_names, table.columns, strict=True))
    for name, count in Counter(name for name, _ in columns).items():
        if count > 1:
            raise BadArgument(f"The frame has {count} columns named {name!r}.")
    return pa.table({name: _portable(cells) for name, cells in columns})


def is_flat(table: pa.Table) -> bool:
    """Whether the table has cells, and each is a single value."""
    return 0 not in table.shape and not any(map(pa.types.is_nested, table.schema.types))


def as_rows(table: pa.Table) -> Iterator[Json]:
    names = table.column_names
    for batch in table.to_batches(max_chunksize=_ROWS_AT_ONCE):
        columns = (widened(each).to_pylist(maps_as_pydicts="lossy") for each in batch.columns)
        for row in zip(*columns, strict=True):
            yield dict(zip(names, row, strict=True))


def widened(cells: pa.ChunkedArray | pa.Array) -> pa.ChunkedArray | pa.Array:
    """The cells with each float32 as its shortest digits, as in an upload: 0.1, not 0.1000001."""
    steps = [_retyped(cells.type, floats) for floats in (pa.float32(), pa.string(), pa.float64())]
    for step in steps if steps[-1] != cells.type else ():
        cells = cells.cast(step, safe=False)
    return cells


def _retyped(kind: pa.DataType, floats: pa.DataType) -> pa.DataType:
    """The type with `floats` for short ones, and without the nanoseconds that Python lacks."""
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_retyped(field.type, floats)) for field in kind])
    if pa.types.is_map(kind):
        return pa.map_(kind.key_type, _retyped(kind.item_type, floats))
    if isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        items = _retyped(kind.value_type, floats)
        return kind if items == kind.value_type else pa.large_list(items)
    if getattr(kind, "unit", None) == "ns":
        if pa.types.is_timestamp(kind):
            return pa.timestamp("us", kind.tz)
        return pa.time64("us") if pa.types.is_time(kind) else pa.duration("us")
    return floats if kind in (pa.float16(), pa.float32()) else kind


def _pandas_columns(frame: Any) -> Iterator[tuple[str, pa.Array]]:
    for name, column in frame.items():
        yield str(name), _pandas_cells(column)
    for level, name in enumerate(frame.index.names):
        if name is not None and name not in frame.columns:
            yield str(name), _pandas_cells(frame.index.get_level_values(level).to_series())


def _pandas_cells(column: Any) -> pa.Array:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiu":
        return pa.array(column.to_numpy(), from_pandas=True)
    if hasattr(column, "sparse"):
        column = column.sparse.to_dense()
    # Arrow refuses a column of mixed types, and only pandas can spell its periods and intervals.
    with suppress(pa.ArrowException, OverflowError):
        cells = pa.array(column, from_pandas=True)
        if not isinstance(getattr(cells.type, "value_type", cells.type), pa.BaseExtensionType):
            return cells
    texts = _texts(column)
    return texts.dictionary_encode() if column.dtype.name == "category" else texts


def _portable(cells: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    if pa.types.is_dictionary(cells.type):
        # Parquet remembers that a column is categorical only if its values are text.
        chunks = getattr(cells, "chunks", [cells])
        texts = [_texts(chunk.dictionary.to_pylist()).take(chunk.indices) for chunk in chunks]
        return pa.chunked_array(texts, pa.string()).dictionary_encode()
    if pa.types.is_float16(cells.type):
        return cells.cast(pa.float32())
    if pa.types.is_string_view(cells.type):
        return cells.cast(pa.large_string())
    has_offset = getattr(cells.type, "tz", None) not in (None, "UTC")
    if not has_offset and any(is_type(cells.type) for is_type in _SENT_AS_THEY_ARE):
        return cells
    return _texts(widened(cells).to_pylist())


def _texts(values: Iterable[Any]) -> pa.Array:
    return pa.array(map(as_text, values), pa.string())
