"""A dataset's Parquet file, which keeps each cell's text, since any column may become the target.

Its fields are named by position, so a user's column name is never more than a value. A sparse
block takes two more fields, which list each row's column numbers and values.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.sparse import csr_array

from annealed.datasets.tables import DatasetRow
from annealed.settings import MEBIBYTE
from annealed.store.backend import Backend
from annealed_engine.columns.table import Profile, Table

SPARSE_FIELDS = ("numbers", "values")
_LONG_BATCH_BYTES = 4 * MEBIBYTE


def field_name(position: int) -> str:
    return f"c{position}"


@dataclass(frozen=True, eq=False)
class StoredSource:
    """The engine's `TableSource` over a file, read one row group at a time."""

    open_file: Callable[[], BinaryIO]
    fields: Mapping[str, str]
    row_count: int
    columns: Sequence[Profile] = ()
    sparse_width: int = 0
    sparse_start: int = 1

    @classmethod
    def of(cls, backend: Backend, row: DatasetRow) -> "StoredSource":
        return cls(
            partial(backend.storage.open, row.file_key),
            {column["name"]: column["field"] for column in row.columns},
            row.row_count,
            row.profiles(),
            row.sparse_width,
            row.sparse_start,
        )

    def batches(
        self, names: Sequence[str], *, sparse: bool = True, rows: range | None = None
    ) -> Iterator[Table]:
        rows = range(self.row_count) if rows is None else rows
        sparse = sparse and self.sparse_width > 0
        fields = [self.fields[name] for name in dict.fromkeys(names)]
        fields += SPARSE_FIELDS if sparse else ()
        columns = {column.name: column for column in self.columns}
        with self.open_file() as file:
            parquet = pq.ParquetFile(file, metadata=self._footer, pre_buffer=False)
            end = 0
            for group in range(parquet.num_row_groups):
                start, end = end, end + parquet.metadata.row_group(group).num_rows
                first, last = max(start, rows.start), min(end, rows.stop)
                if first >= last:
                    continue
                part = parquet.read_row_group(group, fields, use_threads=False)
                part = part.slice(first - start, last - first)
                yield Table(
                    {name: _whole(part[self.fields[name]]) for name in names},
                    self._block(part) if sparse else None,
                    columns,
                    first_row=first,
                    sparse_start=self.sparse_start,
                    row_count=last - first,
                )

    def long_batches(self, names: Sequence[str]) -> Iterator[Table]:
        """Columns alone, with row groups joined until each column repays its fixed cost."""
        fields = [self.fields[name] for name in names]
        with self.open_file() as file:
            parquet = pq.ParquetFile(file, metadata=self._footer, pre_buffer=False)
            parts, size = [], 0
            for group in range(parquet.num_row_groups):
                parts.append(parquet.read_row_group(group, fields, use_threads=False))
                size += parts[-1].get_total_buffer_size()
                if size >= _LONG_BATCH_BYTES or group == parquet.num_row_groups - 1:
                    columns = map(_whole, pa.concat_tables(parts).columns)
                    parts, size = [], 0
                    yield Table(dict(zip(names, columns, strict=True)))

    @cached_property
    def _footer(self) -> pq.FileMetaData:
        with self.open_file() as file:
            return pq.read_metadata(file)

    def _block(self, part: pa.Table) -> csr_array:
        numbers, values = (_whole(part[field]) for field in SPARSE_FIELDS)
        offsets = numbers.offsets.to_numpy()
        positions = numbers.flatten().to_numpy() - np.int32(self.sparse_start)
        content = np.array(values.flatten()), positions, offsets - offsets[0]
        return csr_array(content, (len(part), self.sparse_width))


def _whole(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
