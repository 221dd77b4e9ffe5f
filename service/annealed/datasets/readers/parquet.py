"""Parquet files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from annealed.datasets.readers.base import Batch, RawTable, as_cells, check_width
from annealed.datasets.readers.packing import check_unpacked
from annealed.datasets.readers.records import read_records
from annealed.errors import Invalid
from annealed.settings import MEBIBYTE, Settings

_BATCH_CELLS = 1_000_000
_FEWEST_ROWS = 1000
_BATCH_BYTES = 32 * MEBIBYTE
_PANDAS_INDEX = "__index_level_0__"


def read_parquet(path: Path, folder: Path, settings: Settings) -> RawTable:
    try:
        metadata = pq.read_metadata(path)
        schema = metadata.schema.to_arrow_schema()
    except (pa.ArrowException, OSError) as error:
        raise _damaged(error) from None
    check_width(len(schema), settings)
    size = sum(metadata.row_group(n).total_byte_size for n in range(metadata.num_row_groups))
    check_unpacked(max(size, metadata.num_rows * len(schema)), settings)
    by_bytes = _BATCH_BYTES * metadata.num_rows // max(size, 1)
    by_cells = max(_BATCH_CELLS // max(len(schema), 1), _FEWEST_ROWS)
    batch_rows = max(min(by_cells, by_bytes, 2**16), 64)

    def batches() -> Iterator[pa.RecordBatch]:
        unpacked = 0
        try:
            with pq.ParquetFile(path, pre_buffer=False, buffer_size=2**16) as file:
                for batch in file.iter_batches(batch_rows, use_threads=False):
                    check_unpacked(unpacked := unpacked + batch.nbytes, settings)
                    yield batch
        except (pa.ArrowException, OSError) as error:
            raise _damaged(error) from None

    def records() -> Iterator[dict[str, Any]]:
        for batch in batches():
            yield from batch.to_pylist()

    if any(pa.types.is_nested(field.type) for field in schema):
        return _with_categories(read_records(records(), folder, settings), schema)
    # pandas puts a nameless index last in Parquet, but first in any other file.
    places = sorted(range(len(schema)), key=lambda n: schema.field(n).name != _PANDAS_INDEX)
    names = [schema.field(place).name for place in places]
    header = ["" if name == _PANDAS_INDEX else name for name in names]
    cells = (Batch(list(map(as_cells, batch.select(places).columns, names))) for batch in batches())
    return _with_categories(RawTable(header, cells), schema)


def _with_categories(table: RawTable, schema: pa.Schema) -> RawTable:
    """A frame's categorical columns stay so, even where their values look like numbers."""
    declared = {field.name for field in schema if pa.types.is_dictionary(field.type)}
    table.types |= {n: "categorical" for n, name in enumerate(table.header) if name in declared}
    return table


def _damaged(error: Exception) -> Invalid:
    reason = str(error).rpartition("': ")[2]
    return Invalid("malformed_file", f"The file cannot be read as Parquet: {reason}")
