"""Parquet files.

A few bytes can stand for a long text in every row, or for millions of list items. So the footer
and the dictionaries decide how many rows are decoded at once.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import starmap
from pathlib import Path
from typing import TypeAlias

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from annealed.datasets.readers.base import Batch, RawTable, as_cells, widening
from annealed.datasets.readers.nested import flat_columns
from annealed.datasets.readers.records import record_batch, spooled
from annealed.datasets.readers.refusals import check_unpacked, check_width
from annealed.errors import Invalid
from annealed.settings import MEBIBYTE, Settings
from annealed_engine.columns.bulk import holds_numbers
from annealed_engine.columns.names import quote

_Columns: TypeAlias = list[tuple[str, pa.Array]]

_BATCH_CELLS, _MOST_ROWS = 1_000_000, 2**16
"""A batch becomes a stored row group, which is the least that a reader must fetch."""
_WIDE_ROWS, _MOST_CELLS = 8000, 6_000_000
"""A wide table's batch grows towards these rows, since each column has a fixed cost."""
_BATCH_BYTES = 16 * MEBIBYTE
"""Once decoded. A small file can repeat a long value in very many rows."""
_PROBED_ROWS = 1000
"""Read at a time, in search of a column's first value."""
_PREFIXED_ROWS = 32
"""How many are decoded at once where each text may repeat the one before it at no cost."""
_PANDAS_INDEX = "__index_level_0__"
_UNSUPPORTED = ("BSON", "GEOGRAPHY", "GEOMETRY", "INTERVAL", "VARIANT")
_VARIANT = re.compile(r"group field_id=\S+ (.*) \((Variant)\(\d+\)\) \{")
"""Arrow shows the type of a group of columns only as it prints the schema."""


def read_parquet(path: Path, folder: Path, settings: Settings) -> RawTable:
    with _refusing_damage(), _open(path) as file:
        metadata, schema = file.metadata, file.schema_arrow
    check_width(metadata.num_columns, settings)
    _check_types(metadata.schema)
    # pandas puts a nameless index last in Parquet, but first in any other file.
    names = schema.names
    indices = sorted(range(len(names)), key=lambda n: names[n] != _PANDAS_INDEX)

    def batches() -> Iterator[tuple[_Columns, int]]:
        unpacked = 0
        with _refusing_damage():
            for rows in _gathered(path, metadata, *_batch_rows(path, metadata, settings)):
                for columns, count in _flattened(rows.select(indices), settings):
                    unpacked += sum(_count_bytes(cells) for _, cells in columns)
                    check_unpacked(unpacked, settings)
                    yield columns, count

    if any(pa.types.is_nested(getattr(kind, "storage_type", kind)) for kind in schema.types):
        table = spooled(starmap(record_batch, batches()), folder, settings)
    else:
        cells = (Batch([cells for _, cells in columns]) for columns, _ in batches())
        table = RawTable([names[n] for n in indices], cells)
    # A frame's categorical columns stay so, even where their values look like numbers.
    declared = {field.name for field in schema if pa.types.is_dictionary(field.type)}
    table.types |= {n: "categorical" for n, name in enumerate(table.header) if name in declared}
    table.header = ["" if name == _PANDAS_INDEX else name for name in table.header]
    return table


def _open(path: Path, **options: object) -> pq.ParquetFile:
    return pq.ParquetFile(
        path,
        pre_buffer=False,
        buffer_size=2**16,
        coerce_int96_timestamp_unit="us",  # Nanoseconds would overflow past the year 2262.
        **options,
    )


def _check_types(schema: pq.ParquetSchema) -> None:
    columns = map(schema.column, range(len(schema)))
    kinds = [(column.path, str(column.logical_type).partition("(")[0]) for column in columns]
    for name, kind in kinds + _VARIANT.findall(str(schema)):
        if kind.upper() in _UNSUPPORTED:
            raise Invalid(
                "unsupported_column",
                f"Column {quote(name)} has the Parquet type {kind.upper()}, which cannot be read. "
                "Leave it out, or write it as numbers, text or a struct.",
            )


def _batch_rows(path: Path, metadata: pq.FileMetaData, settings: Settings) -> tuple[int, int]:
    """How many rows can safely be decoded at once, and how many should make a batch."""
    size, row_cells, step = 0, 1, _MOST_ROWS
    most_bytes = _BATCH_BYTES * widening(metadata.num_columns)
    columns = list(map(metadata.schema.column, range(metadata.num_columns)))
    texts = [column.path for column in columns if column.physical_type == "BYTE_ARRAY"]
    with _open(
        path, metadata=metadata, read_dictionary=texts, arrow_extensions_enabled=False
    ) as encoded:
        for number in range(metadata.num_row_groups):
            group = metadata.row_group(number)
            chunks, rows = list(map(group.column, range(len(columns)))), max(group.num_rows, 1)
            row_cells = max(row_cells, sum(chunk.num_values for chunk in chunks) // rows)
            check_width(row_cells, settings)
            decoded = group.total_byte_size
            check_unpacked(size := size + max(decoded, rows * row_cells), settings)
            for column, chunk in zip(columns, chunks, strict=True):
                longest = max(column.length, 0)
                if "DELTA_BYTE_ARRAY" in chunk.encodings:
                    step = min(step, _PREFIXED_ROWS)
                elif chunk.physical_type == "BYTE_ARRAY" and _is_indexed(chunk):
                    longest = _longest_entry(encoded, number, column.path)
                decoded += longest * chunk.num_values
            step = min(step, most_bytes * rows // max(decoded, 1))
    cells = min(max(_BATCH_CELLS, _WIDE_ROWS * row_cells), _MOST_CELLS)
    rows = min(cells // row_cells, _MOST_ROWS)
    return max(min(step, rows), 1), rows


def _is_indexed(chunk: pq.ColumnChunkMetaData) -> bool:
    encodings = " ".join(chunk.encodings)
    return "DICTIONARY" in encodings and "DELTA" not in encodings


def _longest_entry(encoded: pq.ParquetFile, group: int, column: str) -> int:
    """The bytes of the longest text in a column's dictionary, which comes with its first value."""
    for batch in encoded.iter_batches(_PROBED_ROWS, [group], [column], use_threads=False):
        cells = batch.column(0)
        while pa.types.is_nested(cells.type):
            cells = cells.field(0) if isinstance(cells, pa.StructArray) else cells.values
        if not isinstance(cells, pa.DictionaryArray):
            break
        if len(cells.dictionary):
            return int(pc.max(pc.binary_length(cells.dictionary)).as_py())
    return 0


def _gathered(
    path: Path, metadata: pq.FileMetaData, step: int, rows: int
) -> Iterator[pa.RecordBatch]:
    """The file, read `step` at a time, in batches of at most `rows` and of bounded bytes."""
    held, count, size = [], 0, 0
    with _open(path, metadata=metadata) as file:
        for batch in file.iter_batches(step, use_threads=False):
            held.append(batch)
            count, size = count + len(batch), size + batch.get_total_buffer_size()
            if count + step > rows or size >= _BATCH_BYTES:
                yield pa.concat_batches(held) if held[1:] else batch
                held, count, size = [], 0, 0
    if held:
        yield pa.concat_batches(held) if held[1:] else batch


def _flattened(rows: pa.RecordBatch, settings: Settings) -> Iterator[tuple[_Columns, int]]:
    """Columns of single values, and their length; in halves, where they would be too large."""
    columns, size, count = [], 0, len(rows)
    for outer, whole in zip(rows.schema.names, rows.columns, strict=True):
        for name, cells in flat_columns(outer, whole, settings):
            columns.append((name, cells))
            size += _count_bytes(cells)
            if isinstance(cells, pa.DictionaryArray):
                size += pc.sum(pc.binary_length(cells.dictionary).take(cells.indices)).as_py() or 0
            if size > 4 * _BATCH_BYTES and count > 1:
                columns.clear()
                yield from _flattened(rows[: count // 2], settings)
                yield from _flattened(rows[count // 2 :], settings)
                return
    yield [(name, as_cells(cells, name)) for name, cells in columns], count


def _count_bytes(cells: pa.Array) -> int:
    """`nbytes`, which takes longer to ask than a short column of numbers takes to read."""
    return int(len(cells) * cells.type.byte_width if holds_numbers(cells) else cells.nbytes)


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except (pa.ArrowException, OSError) as error:
        reason = str(error).rpartition("': ")[2]
        raise Invalid("malformed_file", f"The file cannot be read as Parquet: {reason}") from None
