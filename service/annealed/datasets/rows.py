"""Stored rows as the API shows them."""

import math
from typing import Any

import pyarrow as pa

from annealed.datasets.stored import StoredSource
from annealed_engine.columns.bulk import read_quantities
from annealed_engine.columns.cells import EXACT_INTEGERS, read_category
from annealed_engine.columns.dates import write_date
from annealed_engine.columns.names import SPARSE_PREFIX
from annealed_engine.columns.reading import Column


def read_rows(source: StoredSource, span: range) -> list[dict[str, Any]]:
    """Rows as the JSON values that would mean the same in a request."""
    names = list(source.fields)
    rows = []
    for table in source.batches(names, rows=span):
        columns = [_json_values(table.cells[column.name], column) for column in source.columns]
        for position, values in enumerate(zip(*columns, strict=True)):
            row = dict(zip(names, values, strict=True))
            if (block := table.sparse) is not None:
                entries = slice(*block.indptr[position : position + 2])
                numbers = block.indices[entries] + table.sparse_start
                # By way of text, a float32 keeps its own shortest digits.
                sizes = map(_number, map(float, map(str, block.data[entries])))
                row |= zip((f"{SPARSE_PREFIX}{number}" for number in numbers), sizes, strict=True)
            rows.append(row)
    return rows


def _json_values(texts: pa.StringArray, column: Column) -> list[Any]:
    if column.is_quantity:
        write = _number if column.type == "numeric" else write_date
        values = read_quantities(texts, column).tolist()
        return [write(value) if math.isfinite(value) else None for value in values]

    def word(text: str | None) -> str | None:
        if text is None or column.reading.is_missing(text, column.type):
            return None
        is_boolean = column.type == "categorical" and text.lower() in ("true", "false")
        return read_category(text, column.reading) if is_boolean else text

    return list(map(word, texts.to_pylist()))


def _number(value: float) -> float:
    return int(value) if value.is_integer() and abs(value) < EXACT_INTEGERS else value
