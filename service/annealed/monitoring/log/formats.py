"""The two kinds of table that a log stores.

Both have `at`, in microseconds since 1970, and `case`. Feedback adds its `label`, as text. Served
rows are kept as the model parsed them, so that no later reading can change what they meant:

    id, decision, probabilities    what the caller named the row, and the answer
    quantities                     its numbers and dates, as one row of doubles
    w0, w1, ...                    the level of each categorical or text column
    numbers, values                its sparse block, if the model has one

Their metadata holds a `Header`, with which they can be read after the version is deleted.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import TypeAdapter

from annealed.datasets import cases
from annealed.datasets.readers.base import sparse_lists
from annealed.monitoring.served import ServedRows
from annealed.store.database import now
from annealed_engine.classifier.fitted import Classifier
from annealed_engine.columns.options import LabelOptions
from annealed_engine.columns.schema import Schema
from annealed_engine.columns.values import MISSING, Strings

SPARSE_FIELDS = ("numbers", "values")
_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
_HEADER_KEY = b"header"


@dataclass(frozen=True)
class Header:
    """How a version read its rows and its labels."""

    schema: Schema
    target: str
    classes: tuple[str, ...]
    labels: LabelOptions

    @staticmethod
    def read(stored: pa.Schema) -> "Header":
        return _HEADER.validate_json(stored.metadata[_HEADER_KEY])


_HEADER = TypeAdapter(Header)
_headers: WeakKeyDictionary[Classifier, bytes] = WeakKeyDictionary()


def to_microseconds(time: datetime) -> int:
    return (time - _EPOCH) // _MICROSECOND


def from_microseconds(count: int) -> datetime:
    return _EPOCH + count * _MICROSECOND


def word_field(position: int) -> str:
    return f"w{position}"


def feedback_table(ids: Sequence[str], labels: Sequence[str]) -> pa.Table:
    at = np.full(len(ids), to_microseconds(now()))
    return pa.table({"at": at, "case": cases.of_ids(ids), "label": pa.array(labels, pa.string())})


def served_table(classifier: Classifier, served: ServedRows) -> pa.Table:
    schema, values = classifier.schema, served.values
    fields = {
        "at": (served.at * 1e6).astype(np.int64),
        "case": cases.of_ids(served.ids),
        "id": pa.array(served.ids, pa.string()),
        "decision": served.decisions.astype(np.int32),
        "probabilities": _pack(served.probabilities, np.float32),
    }
    if schema.quantities:
        fields["quantities"] = _pack(values.numbers, np.float64)
    for position, column in enumerate(schema.words):
        fields[word_field(position)] = _levels(values.strings[column.name])
    if values.sparse is not None:
        block = values.sparse.astype(np.float32)
        fields |= zip(SPARSE_FIELDS, sparse_lists(block, schema.sparse_start), strict=True)
    return pa.table(fields, metadata={_HEADER_KEY: _dump_header(classifier)})


def unpack(column: pa.ChunkedArray, dtype: type[np.floating[Any]]) -> NDArray[Any]:
    """The matrix of a column such as `probabilities`."""
    rows = column.combine_chunks()
    width = rows.type.byte_width // np.dtype(dtype).itemsize
    return np.frombuffer(rows.buffers()[1], dtype).reshape(-1, width)[rows.offset :][: len(rows)]


def _pack(matrix: NDArray[Any], dtype: type[np.floating[Any]]) -> pa.Array:
    matrix = np.ascontiguousarray(matrix, dtype)
    kind = pa.binary(matrix[0].nbytes)
    return pa.Array.from_buffers(kind, len(matrix), [None, pa.py_buffer(matrix)])


def _levels(column: Strings) -> pa.StringArray:
    codes = pa.array(column.codes, mask=column.codes == MISSING)
    return pa.array(column.levels, pa.string()).take(codes)


def _dump_header(classifier: Classifier) -> bytes:
    if classifier not in _headers:
        settings = classifier.settings
        header = Header(classifier.schema, settings.target, classifier.classes, settings.labels)
        _headers[classifier] = _HEADER.dump_json(header, exclude_defaults=True)
    return _headers[classifier]
