"""Rows that arrive as tensors: one for each feature, or one matrix for all."""

from collections.abc import Sequence

import numpy as np

from annealed.predictions.calls import Call, admit
from annealed.predictions.protocol import tensors
from annealed.predictions.protocol.schemas import RequestInput
from annealed.predictions.schemas import PredictionOptions
from annealed_engine.classifier.fitted import Classifier
from annealed_engine.columns.cells import Cells
from annealed_engine.columns.schema import Schema
from annealed_engine.columns.table import Table
from annealed_engine.columns.values import Values

_MANY_TEXTS = 256
"""Fewer are read sooner by a loop than by array code."""


def matrix_width(schema: Schema) -> int | None:
    """The width of one tensor for all features, if they are all numeric."""
    is_numeric = all(column.type == "numeric" for column in schema.columns)
    return len(schema.columns) + schema.sparse_width if is_numeric else None


def read_inputs(
    classifier: Classifier,
    call: Call,
    inputs: Sequence[RequestInput],
    binary: memoryview,
    options: PredictionOptions,
) -> Values:
    schema, first, absent = classifier.schema, inputs[0], options.absent
    contents = list(tensors.split_binary(inputs, binary))
    if len(inputs) == 1 and first.shape[1:] == [matrix_width(schema)]:
        texts = first.shape[1] if first.datatype == "BYTES" else 0
        admit(classifier, call, first.shape[0], texts, options)
        return _read_matrix(schema, first, tensors.read(first, contents[0]))
    names = _column_names(schema, inputs)
    needed = set(names if schema.sparse_width else schema.bind(names, absent).values())
    wanted = [each for each in zip(inputs, contents, strict=True) if each[0].name in needed]
    texts = sum(tensor.datatype in ("BYTES", "BOOL") for tensor, _ in wanted)
    admit(classifier, call, first.shape[0], texts, options)
    cells = {tensor.name: _read_column(tensor, content) for tensor, content in wanted}
    return schema.parse(Table(cells, row_count=first.shape[0]), absent=absent)


def _read_column(tensor: RequestInput, content: memoryview | None) -> Cells:
    if content is None or tensor.datatype != "BYTES":
        return tensors.read(tensor, content)
    rows = tensor.shape[0]
    if rows >= _MANY_TEXTS and (texts := tensors.read_short_texts(bytes(content), rows)):
        return texts
    # The engine reads a list cell by cell, but a long array of dates or numbers as a whole.
    return np.array(tensors.read(tensor, content), object)


def _column_names(schema: Schema, inputs: Sequence[RequestInput]) -> list[str]:
    names: dict[str, None] = {}
    for tensor in inputs:
        if tensor.shape[0] != inputs[0].shape[0] or tensor.shape[1:] not in ([], [1]):
            raise tensors.refusal(tensor, f"has the shape {tensor.shape}. {_accepted(schema)}")
        if tensor.name in names:
            raise tensors.refusal(tensor, "is given twice")
        names[tensor.name] = None
    return list(names)


def _accepted(schema: Schema) -> str:
    width = matrix_width(schema)
    whole = f", or one of [rows, {width}] for all" if width else ""
    return f"Send a tensor of [rows] or [rows, 1] for each feature, with equal rows{whole}"


def _read_matrix(schema: Schema, tensor: RequestInput, elements: tensors.Elements) -> Values:
    if tensor.datatype == "BOOL":
        raise tensors.refusal(tensor, "is BOOL, but the model takes numbers")
    if isinstance(elements, np.ndarray):
        return schema.parse_matrix(elements.reshape(tensor.shape))
    # Some are null or text, which the rules for single cells read or refuse.
    names = [*schema.names, *map(schema.sparse_name, range(schema.sparse_width))]
    rows = [elements[start : start + len(names)] for start in range(0, len(elements), len(names))]
    return schema.parse_rows(rows, columns=names)
