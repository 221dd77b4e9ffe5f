"""Datasets one after another, joined by column name."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from annealed.datasets import cases
from annealed.datasets.readers.base import Batch, RawTable, sparse_lists
from annealed.datasets.service import open_source
from annealed.datasets.tables import DatasetRow
from annealed.errors import Invalid
from annealed.store.backend import Backend
from annealed_engine.columns.bulk import as_text, declared_missing, read_quantities
from annealed_engine.columns.names import listing, match_names, quote
from annealed_engine.columns.numbers import missing_numbers
from annealed_engine.columns.options import CONVENTION_OPTIONS, ReadingOptions, for_column
from annealed_engine.columns.reading import DOUBTS, DURATION, Column, ColumnType
from annealed_engine.columns.schema import Absent
from annealed_engine.columns.table import Profile
from annealed_engine.columns.writing import write_dates
from annealed_engine.errors import Notice


def concatenate(
    backend: Backend, parts: Sequence[DatasetRow], absent: Absent, options: ReadingOptions
) -> RawTable:
    sources = [open_source(backend, part) for part in parts]
    if len({source.sparse_width > 0 for source in sources}) > 1:
        raise Invalid("columns_differ", "A sparse dataset can be joined only to other sparse ones.")
    names: list[str] = []
    matches: list[dict[str, str]] = []
    for source in sources:
        matches.append({own: name for name, own in match_names(names, source.fields).items()})
        names += [name for name in source.fields if name not in matches[-1]]
    # A later part may have added a column's exact name, which beats its loose match.
    exact = set(names)
    profiles = [
        {each.name if each.name in exact else match[each.name]: each for each in source.columns}
        for source, match in zip(sources, matches, strict=True)
    ]
    types = {}
    for part, columns in zip(parts, profiles, strict=True):
        if absent == "error" and (lacking := [name for name in names if name not in columns]):
            raise Invalid(
                "columns_differ",
                f"The dataset {quote(part.name)} ({part.id}) lacks {listing(lacking)}. "
                'To leave those cells empty, say "absent": "missing".',
            )
        declared = part.read_as.get("types", {})
        for index, name in enumerate(names):
            if name in columns and (kind := declared.get(columns[name].name)):
                types[index] = kind

    conventions: dict[str, Any] = {option: {} for option in CONVENTION_OPTIONS}
    respelled, readings, missing = set(), {}, {}
    for index, name in enumerate(names):
        having = [columns for columns in profiles if name in columns]
        own = [columns[name] for columns in having]
        # The words for a missing value that all parts declare, the whole declares too.
        if words := set.intersection(*(set(column.reading.missing) for column in own)):
            missing[name] = tuple(sorted(words))
        epochs = {column.reading.epoch for column in own}
        if len(epochs) == 1 and None not in epochs:
            # The dates are written out below, but callers will go on sending counts.
            readings[index] = {"epoch": epochs.pop()}
        for option, kind in CONVENTION_OPTIONS.items():
            given = getattr(options, option)
            own = _settled(own, kind, given, name)
            found = {c.convention for c in own if c.type == kind and _needs_convention(c)}
            if len(found) > 1 or any(column.reading.epoch for column in own):
                respelled.add(name)
                found = {"." if kind == "numeric" else None}
            if convention := found.pop() if found else for_column(given, name):
                conventions[option][name] = convention
        for columns, column in zip(having, own, strict=True):
            columns[name] = column
    if options.missing is None:
        conventions["missing"] = missing

    def batches() -> Iterator[Batch]:
        for source, columns in zip(sources, profiles, strict=True):
            for table in source.batches([column.name for column in columns.values()]):
                cells = [
                    _as_joined(table.cells[column.name], column, name in respelled)
                    if (column := columns.get(name))
                    else pa.nulls(len(table), pa.string())
                    for name in names
                ]
                block = table.sparse
                yield Batch(
                    cells, None if block is None else sparse_lists(block, table.sparse_start)
                )

    raw = RawTable(names, batches(), types=types, conventions=conventions, readings=readings)
    raw.notices += _overruled(options, [c for columns in profiles for c in columns.values()])
    if any(part.cases_key for part in parts):
        raw.cases = [cases.of_dataset(backend, part) for part in parts]
    return raw


def _needs_convention(column: Profile) -> bool:
    """Whether its cells could read otherwise under another. True fractions have a point."""
    return bool(
        column.allows or (column.type == "numeric" and column.distinct and not column.whole)
    )


def _settled(parts: list[Profile], kind: ColumnType, option: Any, name: str) -> list[Profile]:
    """One column of each part. Where its convention is open, the option's or another's holds."""
    given = for_column(option, name)
    shown = (each.convention for each in parts if each.type == kind and each.allows)
    if (convention := given or next(filter(None, shown), None)) is None:
        return parts

    def is_open(part: Profile) -> bool:
        if part.doubt:
            return part.doubt.code == DOUBTS[kind]
        is_asked = given in part.allows or (given and part.allows and isinstance(option, dict))
        return part.type == kind and bool(is_asked)

    def read(part: Profile) -> Profile:
        reading = Column(name, kind, part.reading).read_by(convention).reading
        reading = replace(reading, grouped=kind == "numeric")
        return replace(part, type=kind, reading=reading, allows=(convention,), doubt=None)

    return [read(part) if is_open(part) else part for part in parts]


def _overruled(options: ReadingOptions, columns: Sequence[Profile]) -> Iterator[Notice]:
    """Warn of the columns that keep another convention than asked. Refuse one that none takes."""
    for option, kind in CONVENTION_OPTIONS.items():
        if not isinstance(given := getattr(options, option), str):
            continue
        bound = [each for each in columns if each.type == kind and each.allows]
        if others := list(dict.fromkeys(each.name for each in bound if each.convention != given)):
            detail = (
                f"The option {option} does not change {listing(others)}, already settled another "
                "way. To read such a column anew, give the option by column."
            )
            if all(each.convention != given for each in bound):
                raise Invalid("option_does_not_apply", detail)
            yield Notice("convention_kept", detail)


def _as_joined(texts: pa.StringArray, column: Column, respell: bool) -> pa.StringArray:
    """A part's cells without its own missing words, and in plain spelling if the parts differ."""
    reading = column.reading
    if reading.missing:
        texts = pc.if_else(pa.array(declared_missing(texts, reading)), None, texts)
        if column.type == "numeric":
            as_numbers = replace(column, reading=replace(reading, missing=()))
            is_missing = np.isin(read_quantities(texts, as_numbers), missing_numbers(reading))
            texts = pc.if_else(pa.array(is_missing), None, texts)
    is_local = reading.decimal == "," or reading.grouped or reading.date_order or reading.epoch
    if not (respell and column.is_quantity and is_local):
        return texts
    values = read_quantities(texts, column)
    if column.type == "numeric":
        plain = as_text(pa.array(values, mask=~np.isfinite(values)))
        if reading.unit not in (None, "", "%", DURATION):
            plain = pc.binary_join_element_wise(plain, reading.unit, " ")
        return pc.coalesce(plain, texts)
    return pc.coalesce(write_dates(values, reading), texts)
