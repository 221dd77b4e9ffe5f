"""Rows to predict, cut into requests."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self, TypeAlias

from annealed.client.errors import BadArgument
from annealed.client.records import Json
from annealed.client.tables import Frame, Rows, json_rows, rows_body
from annealed.client.transport import Body

if TYPE_CHECKING:
    from annealed.client.tensors import Tensors

_CHUNK_BYTES = 32 * 2**20
"""Half of what a server takes by default."""
Chunk: TypeAlias = "JsonRows | Tensors"
"""The rows of one request, which can be sliced if it proves too large."""


@dataclass(frozen=True)
class JsonRows:
    rows: list[bytes]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: slice) -> Self:
        return type(self)(self.rows[rows])

    def body(self, options: Json) -> Body:
        return rows_body(self.rows, options)


def chunks(rows: Rows, most_rows: int) -> Iterator[Chunk]:
    if most_rows < 1:
        raise BadArgument(f"chunk_rows must be at least 1, not {most_rows}.")
    if isinstance(rows, Frame) and getattr(rows, "ndim", 2) == 2:
        from annealed.client import frames, tensors

        table = frames.to_arrow(rows)
        if frames.is_flat(table):
            return tensors.Tensors.of(table).chunks(most_rows, _CHUNK_BYTES)
        rows = frames.as_rows(table)
    return _json_chunks(json_rows(rows), most_rows)


def _json_chunks(rows: Iterable[bytes], most_rows: int) -> Iterator[JsonRows]:
    chunk, size = [], 0
    for row in rows:
        chunk.append(row)
        size += len(row)
        if len(chunk) == most_rows or size >= _CHUNK_BYTES:
            yield JsonRows(chunk)
            chunk, size = [], 0
    if chunk:
        yield JsonRows(chunk)
