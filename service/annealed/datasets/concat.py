"""Datasets one after another, joined by column name."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from annealed.datasets.readers.base import Batch, RawTable
from annealed.datasets.stored import StoredSource
from annealed.datasets.tables import DatasetRow
from annealed.errors import Invalid
from annealed.store.backend import Backend
from annealed_engine.columns.bulk import as_text, read_quantities
from annealed_engine.columns.dates import write_date
from annealed_engine.columns.names import listing, match_names, quote
from annealed_engine.columns.numbers import missing_numbers
from annealed_engine.columns.reading import Column
from annealed_engine.columns.schema import Absent
from annealed_engine.columns.table import Table


def concatenate(backend: Backend, parts: Sequence[DatasetRow], absent: Absent) -> RawTable:
    sources = [StoredSource.of(backend, part) for part in parts]
    if len({source.sparse_width > 0 for source in sources}) > 1:
        raise Invalid("columns_differ", "A sparse dataset can be joined only to other sparse ones.")
    names: list[str] = []
    for source in sources:
        known = set(match_names(names, source.fields).values())
        names += [name for name in source.fields if name not in known]
    matches = [match_names(names, source.fields) for source in sources]
    for part, match in zip(parts, matches, strict=True):
        if absent == "error" and (lacking := [name for name in names if name not in match]):
            raise Invalid(
                "columns_differ",
                f"The dataset {quote(part.name)} ({part.id}) lacks {listing(lacking)}. "
                'To leave those cells empty, say "absent": "missing".',
            )

    def batches() -> Iterator[Batch]:
        for source, match in zip(sources, matches, strict=True):
            columns = {column.name: column for column in source.columns}
            for table in source.batches(list(match.values())):
                cells = [
                    _in_plain_spelling(table.cells[match[name]], columns[match[name]])
                    if name in match
                    else pa.nulls(len(table), pa.string())
                    for name in names
                ]
                yield Batch(cells, _sparse_lists(table))

    types = {
        place: declared
        for part, match in zip(parts, matches, strict=True)
        for place, name in enumerate(names)
        if (declared := part.read_as.get("types", {}).get(match.get(name)))
    }
    return RawTable(names, batches(), types=types)


def merged_missing(parts: Sequence[DatasetRow], names: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """The words for a missing value that all parts declare, which the whole then declares too."""
    shared: dict[str, set[str]] = {}
    for part in parts:
        words = {column["name"]: set(column["reading"]["missing"]) for column in part.columns}
        for name, own in match_names(names, words).items():
            shared[name] = shared.get(name, words[own]) & words[own]
    return {name: tuple(sorted(words)) for name, words in shared.items() if words}


def _in_plain_spelling(texts: pa.StringArray, column: Column) -> pa.StringArray:
    """Rewrite what only this part's own reading explains, since the others may read otherwise."""
    reading = column.reading
    if reading.missing:
        declared = pa.array([word.strip().lower() for word in reading.missing])
        texts = pc.if_else(pc.is_in(pc.utf8_lower(texts), declared), None, texts)
        if column.type == "numeric":
            as_numbers = replace(column, reading=replace(reading, missing=()))
            is_missing = np.isin(read_quantities(texts, as_numbers), missing_numbers(reading))
            texts = pc.if_else(pa.array(is_missing), None, texts)
    if not column.is_quantity or not (
        reading.decimal == "," or reading.grouped or reading.date_order
    ):
        return texts
    values = read_quantities(texts, column)
    known = pa.array(values, mask=~np.isfinite(values))
    if column.type == "numeric":
        return pc.coalesce(as_text(known), texts)
    dates = [None if value is None else write_date(value) for value in known.to_pylist()]
    return pc.coalesce(pa.array(dates, pa.string()), texts)


def _sparse_lists(table: Table) -> tuple[pa.ListArray, pa.ListArray] | None:
    if (block := table.sparse) is None:
        return None
    offsets = block.indptr.astype(np.int32)
    numbers = (block.indices + table.sparse_start).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, numbers), pa.ListArray.from_arrays(offsets, block.data)
