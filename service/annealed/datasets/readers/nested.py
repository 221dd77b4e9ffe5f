"""Arrow's nested columns as flat ones, named as those of JSON are: `box.width`, `readings.0`."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from annealed.datasets.readers.base import as_cells
from annealed.datasets.readers.refusals import check_width, too_deep
from annealed.settings import Settings
from annealed_engine.columns.bulk import as_text
from annealed_engine.columns.names import quote


def flat_columns(
    name: str, cells: pa.Array, settings: Settings, depth: int = 1
) -> Iterator[tuple[str, pa.Array]]:
    """The columns of single values within this one, each made only when it is asked for."""
    if isinstance(cells, pa.ExtensionArray) and pa.types.is_nested(cells.storage.type):
        cells = cells.storage
    if not pa.types.is_nested(cells.type):
        yield name, _without_views(cells)
        return
    if depth >= settings.max_json_depth:
        raise too_deep(f"Column {quote(name)}", settings)
    for key, part in _parts(name, cells, settings):
        yield from flat_columns(f"{name}.{key}", part, settings, depth + 1)


def _parts(name: str, cells: pa.Array, settings: Settings) -> Iterator[tuple[object, pa.Array]]:
    """A column for each field of a struct, key of a map or position in a list."""
    if pa.types.is_struct(cells.type):
        yield from zip(cells.type.names, cells.flatten(), strict=True)
        return
    is_map = pa.types.is_map(cells.type)
    if is_map:
        cells = cells.cast(pa.list_(pa.struct([cells.type.key_field, cells.type.item_field])))
    lengths = pc.list_value_length(cells).fill_null(0).to_numpy()
    check_width(longest := int(lengths.max(initial=0)), settings)
    values, rows = cells.flatten(), np.repeat(np.arange(len(cells)), lengths)
    if is_map:
        keys, values = values.flatten()
        encoded = as_text(as_cells(keys, name)).fill_null("").dictionary_encode()
        names, codes = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
        check_width(len(names), settings)
    else:
        names, codes = range(longest), np.arange(len(rows)) - (lengths.cumsum() - lengths)[rows]
    values = _without_views(values)
    by_key = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum())
    for key, entries in zip(names, by_key, strict=False):
        indices = np.full(len(cells), -1)
        indices[rows[entries]] = entries  # A repeated key has its last value, as Parquet says.
        yield key, values.take(pa.array(indices, mask=indices < 0))


def _without_views(cells: pa.Array) -> pa.Array:
    """Plain text in place of Polars's views, which few of Arrow's functions take."""
    return cells.cast(pa.large_string()) if pa.types.is_string_view(cells.type) else cells
