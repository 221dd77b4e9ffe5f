"""A frame's columns as binary tensors, which neither side has to spell out cell by cell."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from annealed.client.frames import widened
from annealed.client.records import Json
from annealed.client.transport import JSON_LENGTH, Body
from annealed.client.values import dump_json

Column: TypeAlias = NDArray[Any] | pa.LargeBinaryArray
"""Numbers with NaN where one is missing, or texts that each follow their length."""

_DATATYPES = {"f": "FP", "i": "INT", "u": "UINT"}
_NOTHING = pa.scalar(b"", pa.large_binary())


@dataclass(frozen=True)
class Tensors:
    columns: dict[str, Column]

    @classmethod
    def of(cls, table: pa.Table) -> Self:
        return cls(dict(zip(table.column_names, map(_as_column, table.columns), strict=True)))

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __getitem__(self, rows: slice) -> Self:
        return type(self)({name: cells[rows] for name, cells in self.columns.items()})

    def chunks(self, most_rows: int, most_bytes: int) -> Iterator[Self]:
        size = sum(cells.nbytes for cells in self.columns.values())
        step = min(most_rows, max(len(self) * most_bytes // size, 1))
        return (self[start : start + step] for start in range(0, len(self), step))

    def body(self, options: Json) -> Body:
        inputs, contents = [], []
        for name, cells in self.columns.items():
            datatype, content = _datatype_and_content(cells)
            tensor = {"name": name, "shape": [len(cells)], "datatype": datatype}
            inputs.append(tensor | {"parameters": {"binary_data_size": len(content)}})
            contents.append(content)
        head = dump_json({"inputs": inputs, "binary_data_output": True, **options})
        body = Body(head, *contents, media_type="application/octet-stream")
        body.headers[JSON_LENGTH] = str(len(head))
        return body


def _as_column(cells: pa.ChunkedArray) -> Column:
    cells = widened(cells)
    if pa.types.is_integer(cells.type) and cells.null_count:
        with suppress(pa.ArrowInvalid):  # Those that a float would round go as text.
            cells = cells.cast(pa.float64())
    elif pa.types.is_decimal(cells.type) and cells.type.scale > 0:
        cells = cells.cast(pa.string()).cast(pa.float64())  # As text, 2.125 might be thousands.
    elif getattr(cells.type, "tz", None):
        naive = cells.cast(pa.timestamp(cells.type.unit)).cast(pa.string())
        cells = pc.binary_join_element_wise(naive, "Z", "")
    if cells.type == pa.float64() or (pa.types.is_integer(cells.type) and not cells.null_count):
        numbers: NDArray[Any] = cells.to_numpy()
        return np.ascontiguousarray(numbers, numbers.dtype.newbyteorder("<"))
    texts = cells.cast(pa.large_string()).fill_null("").combine_chunks().cast(pa.large_binary())
    lengths = pa.py_buffer(pc.binary_length(texts).to_numpy().astype("<u4"))
    prefixes = pa.Array.from_buffers(pa.binary(4), len(texts), [None, lengths])
    return pc.binary_join_element_wise(prefixes.cast(pa.large_binary()), texts, _NOTHING)


def _datatype_and_content(cells: Column) -> tuple[str, memoryview]:
    if isinstance(cells, np.ndarray):
        return f"{_DATATYPES[cells.dtype.kind]}{8 * cells.itemsize}", cells.data.cast("B")
    _, offsets, content = cells.buffers()
    start, stop = np.frombuffer(offsets, np.int64)[[cells.offset, cells.offset + len(cells)]]
    return "BYTES", memoryview(content)[start:stop]
