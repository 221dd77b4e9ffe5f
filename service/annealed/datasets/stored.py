"""A dataset's Parquet file.

Any column may become the target or be given another type, so each cell's text can be had back.
But numbers are wanted far more often than their text, so in each row group the columns of plain
numbers lie side by side in matrices, with one row of bytes to a row of the table.

    c0, c1, ...       the text of each column, null where a number in a matrix gives it back
    strip0, ...       the matrix of each strip of columns
    numbers, values   each row's column numbers and values in the sparse block, if there is one

The footer lists the columns and the number type of each matrix, and where the upload had blank
rows. Fields are named by position, so a user's column name is never more than a value.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray
from scipy.sparse import csr_array

from annealed.datasets.tidying import Strip
from annealed_engine.columns.plain import PlainNumbers
from annealed_engine.columns.table import STRIP, Profile, Table
from annealed_engine.columns.values import Values

_SPARSE_FIELDS = ("numbers", "values")
_FOOTER_KEY, _BLANKS_KEY = b"matrices", b"blank_rows"


class _Matrix(NamedTuple):
    field: str
    dtype: str
    columns: list[str]
    """By their fields."""


def field_name(position: int) -> str:
    return f"c{position}"


class StoredWriter:
    """Writes a dataset's file, one row group at a time."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._parquet: pq.ParquetWriter | None = None
        self._matrices: list[list[tuple[Any, ...]]] = []
        self.blank_rows: Sequence[int] = ()

    def write(
        self, rows: int, strips: Sequence[Strip], sparse: tuple[pa.ListArray, pa.ListArray] | None
    ) -> None:
        """Add a row group."""
        no_text, no_matrix = pa.nulls(rows, pa.string()), pa.nulls(rows, pa.large_binary())
        fields, matrices = {}, []
        for number, strip in enumerate(strips):
            names = [field_name(number * STRIP + index) for index in range(len(strip.texts))]
            for name, texts in zip(names, strip.texts, strict=True):
                fields[name] = no_text if texts is None else texts
            fields[name := f"strip{number}"] = no_matrix
            if strip.indices:
                fields[name] = _as_bytes(strip.matrix)
                matrices.append((name, strip.matrix.dtype.str, [names[n] for n in strip.indices]))
        self._matrices.append(matrices)
        table = pa.table(fields | dict(zip(_SPARSE_FIELDS, sparse or (), strict=False)))
        self._parquet = self._parquet or self._open(table.schema, matrices)
        self._parquet.write_table(table, row_group_size=rows)

    def _open(self, schema: pa.Schema, matrices: Sequence[tuple[Any, ...]]) -> pq.ParquetWriter:
        # Numbers would shrink little, as matrices or as digits, and be slower to read.
        numeric = {name for field, _, columns in matrices for name in (field, *columns)}
        compressed = [name for name in schema.names if name not in numeric]
        compressed += [f"{name}.list.element" for name in _SPARSE_FIELDS]
        return pq.ParquetWriter(
            self._path,
            schema,
            compression=dict.fromkeys(compressed, "lz4"),
            use_dictionary=False,
            write_statistics=False,
            store_schema=False,
        )

    def close(self) -> None:
        if self._parquet is not None:
            footer = {_FOOTER_KEY: self._matrices, _BLANKS_KEY: self.blank_rows}
            self._parquet.add_key_value_metadata({k: orjson.dumps(v) for k, v in footer.items()})
            self._parquet.close()


def _as_bytes(matrix: NDArray[Any]) -> pa.LargeBinaryArray:
    offsets = np.arange(len(matrix) + 1, dtype=np.int64) * matrix[0].nbytes
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(matrix)]
    return pa.Array.from_buffers(pa.large_binary(), len(matrix), buffers)


def _from_bytes(rows: pa.BinaryArray, matrix: _Matrix) -> NDArray[Any]:
    width = len(matrix.columns)
    return np.frombuffer(rows.buffers()[2], matrix.dtype, len(rows) * width).reshape(-1, width)


@dataclass(frozen=True, eq=False)
class StoredSource:
    """The engine's `TableSource` over a file, read one row group at a time."""

    open_file: Callable[[], BinaryIO]
    fields: Mapping[str, str]
    row_count: int
    columns: Sequence[Profile] = ()
    sparse_width: int = 0
    sparse_start: int = 1

    def batches(self, names: Sequence[str], **selection: Any) -> Iterator[Table]:
        with self.open_file() as file:
            yield from self.read(self.parquet(file), names, **selection)

    def parquet(self, file: BinaryIO) -> pq.ParquetFile:
        return pq.ParquetFile(file, metadata=self._footer, pre_buffer=False)

    def read(
        self,
        parquet: pq.ParquetFile,
        names: Sequence[str],
        *,
        sparse: bool = True,
        numbers: Collection[str] = (),
        rows: range | None = None,
    ) -> Iterator[Table]:
        """Like `batches`, for a caller that keeps the file open: a wide one is slow to open."""
        rows = range(self.row_count) if rows is None else rows
        sparse = sparse and self.sparse_width > 0
        wanted = {self.fields[name]: name for name in names}
        columns = {column.name: column for column in self.columns}
        for group, (start, end) in enumerate(pairwise([0, *self.group_ends])):
            first, last = max(start, rows.start), min(end, rows.stop)
            if first >= last:
                continue
            read = partial(parquet.read_row_group, group, use_threads=False)
            span = slice(first - start, last - start)
            cells, blocks = _read_cells(read, span, self._matrices[group], wanted, numbers)
            yield Table(
                cells,
                self._block(read(_SPARSE_FIELDS)[span]) if sparse else None,
                columns,
                first_row=first,
                sparse_start=self.sparse_start,
                row_count=last - first,
                numbers=blocks,
            )

    @cached_property
    def group_ends(self) -> list[int]:
        """Where each row group ends. The file may hold rows beyond the dataset's last."""
        groups = map(self._footer.row_group, range(self._footer.num_row_groups))
        return [min(end, self.row_count) for end in accumulate(each.num_rows for each in groups)]

    @cached_property
    def blank_rows(self) -> list[int]:
        """For each blank row of the upload, how many stored rows come before it."""
        indices = orjson.loads(self._footer.metadata.get(_BLANKS_KEY, b"[]"))
        return [index for index in indices if index <= self.row_count]

    @cached_property
    def _footer(self) -> pq.FileMetaData:
        with self.open_file() as file:
            return pq.read_metadata(file)

    @cached_property
    def _matrices(self) -> list[list[_Matrix]]:
        groups = orjson.loads(self._footer.metadata[_FOOTER_KEY])
        return [list(map(_Matrix._make, group)) for group in groups]

    def _block(self, part: pa.Table) -> csr_array:
        numbers, values = map(_whole, part.columns)
        offsets = numbers.offsets.to_numpy()
        positions = numbers.flatten().to_numpy() - np.int32(self.sparse_start)
        content = np.array(values.flatten()), positions, offsets - offsets[0]
        return csr_array(content, (len(part), self.sparse_width))


def _read_cells(
    read: Callable[[Sequence[str]], pa.Table],
    span: slice,
    matrices: Sequence[_Matrix],
    wanted: Mapping[str, str],
    numbers: Collection[str],
) -> tuple[dict[str, Any], list[Values]]:
    """The cells of the `wanted` fields under their names, and the matrices that hold `numbers`."""
    cells, blocks, respelled = {}, [], {}
    for matrix in matrices:
        if wanted.keys().isdisjoint(matrix.columns):
            continue
        values = _from_bytes(_whole(read([matrix.field])[0]), matrix)[span]
        indices = {}
        for index, field in enumerate(matrix.columns):
            if (name := wanted.get(field)) is None:
                continue
            if name in numbers:
                cells[name], indices[name] = values[:, index], index
            else:
                respelled[name] = values[:, index]
        blocks.append(Values(values, indices))
    if fields := [field for field, name in wanted.items() if name not in cells]:
        for field, column in zip(fields, read(fields)[span].columns, strict=True):
            name, texts = wanted[field], _whole(column)
            is_plain = name in respelled
            cells[name] = PlainNumbers(respelled[name], texts).as_written() if is_plain else texts
    return cells, blocks


def _whole(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
