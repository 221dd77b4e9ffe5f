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
from annealed_engine.columns.bulk import as_text, declared_missing, read_quantities
from annealed_engine.columns.dates import write_date
from annealed_engine.columns.names import listing, match_names, quote
from annealed_engine.columns.numbers import missing_numbers
from annealed_engine.columns.reading import DURATION, Column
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

    # A part that leaves its convention in doubt is read by that of another.
    profiles = [{column.name: column for column in source.columns} for source in sources]
    settled = {
        name: columns[own]
        for columns, match in zip(profiles, matches, strict=True)
        for name, own in match.items()
        if columns[own].allows
    }

    def batches() -> Iterator[Batch]:
        for source, match, columns in zip(sources, matches, profiles, strict=True):
            for name, own in match.items():
                if columns[own].doubt:
                    columns[own] = settled.get(name, columns[own])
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
        texts = pc.if_else(pa.array(declared_missing(texts, reading)), None, texts)
        if column.type == "numeric":
            as_numbers = replace(column, reading=replace(reading, missing=()))
            is_missing = np.isin(read_quantities(texts, as_numbers), missing_numbers(reading))
            texts = pc.if_else(pa.array(is_missing), None, texts)
    is_local = reading.decimal == "," or reading.grouped or reading.date_order or reading.epoch
    if not column.is_quantity or not is_local:
        return texts
    values = read_quantities(texts, column)
    known = pa.array(values, mask=~np.isfinite(values))
    if column.type == "numeric":
        plain = as_text(known)
        if reading.unit not in (None, "", "%", DURATION):
            plain = pc.binary_join_element_wise(plain, reading.unit, " ")
        return pc.coalesce(plain, texts)
    zone = "" if reading.unit == "" else "Z"
    dates = [None if each is None else write_date(each)[:-1] + zone for each in known.to_pylist()]
    return pc.coalesce(pa.array(dates, pa.string()), texts)


def _sparse_lists(table: Table) -> tuple[pa.ListArray, pa.ListArray] | None:
    if (block := table.sparse) is None:
        return None
    offsets = block.indptr.astype(np.int32)
    numbers = (block.indices + table.sparse_start).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, numbers), pa.ListArray.from_arrays(offsets, block.data)
