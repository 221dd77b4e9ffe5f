"""From cells of text to a stored, profiled table, a batch at a time."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import closing
from dataclasses import asdict, replace
from functools import partial
from itertools import chain
from typing import Any

import pyarrow as pa

from annealed.datasets.readers.base import WITH_FRACTIONS, Batch, RawTable, column_names
from annealed.datasets.readers.refusals import check_width, half_a_surrogate, no_rows
from annealed.datasets.stored import StoredSource, StoredWriter, field_name
from annealed.datasets.tables import DatasetRow, dump_profiles
from annealed.datasets.threads import THREADS, read_ahead
from annealed.datasets.tidying import FEW_ROWS, Strip, tidy
from annealed.errors import Invalid
from annealed.settings import Settings
from annealed.store.storage import Draft
from annealed_engine.columns.bulk import holds_fractions
from annealed_engine.columns.inference.survey import Survey
from annealed_engine.columns.names import quote
from annealed_engine.columns.options import ReadingOptions
from annealed_engine.columns.table import STRIP, Profile, Table
from annealed_engine.errors import Notice
from annealed_engine.numerics.blocks import slices

_LONGEST_NAME = 1000
"""In characters. A longer name of a column is probably data that was taken for a header."""


def ingest(raw: RawTable, options: ReadingOptions, draft: Draft, settings: Settings) -> DatasetRow:
    """Write the table to the draft as Parquet, and profile it while the draft is sealed.

    The row that is returned lacks its name, its origins and its cases.
    """
    check_width(len(raw.header), settings)
    names = column_names(raw.header)
    if not names:
        raise no_rows()
    if len(longest := max(names, key=len)) > _LONGEST_NAME:
        detail = f"The column name {quote(longest)} has over {_LONGEST_NAME:,} characters."
        raise Invalid("name_too_long", f'{detail} If it is data, give the option "header": false.')
    fields = {name: field_name(position) for position, name in enumerate(names)}
    types = {names[index]: kind for index, kind in raw.types.items()} | (options.types or {})
    options.check_names(names)
    settled = options.model_copy(update=raw.conventions | {"types": types})
    survey = Survey(settled, raw.read_as.get("delimiter"))
    with ThreadPoolExecutor(THREADS) as threads, ThreadPoolExecutor(1) as disk:
        with closing(StoredWriter(draft.path)) as writer:
            tidied = _tidied(raw.batches, names, threads, settings)
            numbers = _store(tidied, names, survey, writer, disk)
            writer.blank_rows = raw.blank_rows
        sealing = disk.submit(draft.seal)
        stored = StoredSource(lambda: draft.path.open("rb"), fields, survey.row_count)
        with stored.open_file() as file:
            parquet = stored.parquet(file)
            profiles = survey.profiles(
                lambda names, **selection: read_ahead(stored.read(parquet, names, **selection)),
                # Over short columns, threads would only contend for the interpreter.
                threads.map if survey.row_count > FEW_ROWS else map,
            )
        sealing.result()
    options.check_conventions(profiles)
    for index, known in raw.readings.items():
        reading = replace(profiles[index].reading, **known)
        profiles[index] = replace(profiles[index], reading=reading)
    kept, notices = _without_filler(profiles, raw.header, survey.row_count)
    if not kept:
        raise no_rows()
    read_as = raw.read_as | _readings(kept) | {"missing": settled.missing, "types": types}
    return DatasetRow(
        file_key=draft.key,
        row_count=survey.row_count,
        columns=dump_profiles(kept, fields),
        sparse_width=len(numbers),
        sparse_start=numbers.start,
        read_as={option: value for option, value in read_as.items() if value not in (None, {}, ())},
        warnings=list(map(asdict, raw.notices + notices + survey.notices)),
    )


def _tidied(
    batches: Iterable[Batch], names: Sequence[str], threads: Executor, settings: Settings
) -> Iterator[tuple[Batch, Iterator[Strip]]]:
    """Each batch with its strips, on which the threads have begun."""
    spans = slices(len(names), STRIP)
    first_row = 0
    for batch in batches:
        columns = [batch.columns[span] for span in spans]
        work = partial(tidy, first_row=first_row, settings=settings)
        yield batch, threads.map(work, columns, [names[span] for span in spans])
        first_row += len(batch.columns[0])


def _store(
    tidied: Iterable[tuple[Batch, Iterator[Strip]]],
    names: Sequence[str],
    survey: Survey,
    writer: StoredWriter,
    disk: Executor,
) -> range:
    """Write and survey every batch. Return the sparse column numbers, which start at 1 or 0."""
    lowest, highest = 1, -1
    try:
        for (raw, sparse), pending in read_ahead(tidied):
            strips = list(pending)
            fractional = {
                name
                for name, cells in zip(names, raw, strict=True)
                if not isinstance(cells, pa.StringArray)
                and (holds_fractions(cells) or cells.type == WITH_FRACTIONS)
            }
            cells = chain.from_iterable(strip.cells for strip in strips)
            table = Table(dict(zip(names, cells, strict=True)), row_count=len(raw[0]))
            writing = disk.submit(writer.write, len(table), strips, sparse)
            try:
                survey.add(table, fractional)
            finally:
                writing.result()  # The file must not be closed while it is written.
            if sparse is not None:
                numbers = sparse[0].flatten().to_numpy()
                lowest, highest = numbers.min(initial=lowest), numbers.max(initial=highest)
    except UnicodeEncodeError:
        raise half_a_surrogate() from None
    if not survey.row_count:
        raise no_rows()
    return range(int(lowest), int(highest) + 1)


def _without_filler(
    profiles: Sequence[Profile], header: Sequence[str], row_count: int
) -> tuple[list[Profile], list[Notice]]:
    """Drop the nameless columns that are empty, or are the index that opens a named table."""
    kept, notices = [], []
    is_named = 2 * sum(1 for name in header if name.strip()) >= len(header)
    for index, (profile, name) in enumerate(zip(profiles, header, strict=True)):
        # Not all, since the count of distinct values is an estimate in a long table.
        is_index = (
            profile.type == "numeric" and profile.whole and profile.distinct >= 0.99 * row_count
        )
        if name.strip():
            kept.append(profile)
        elif is_named and is_index and index == 0 and len(header) > 1:
            detail = "The first column has no name and numbers the rows, so it was left out."
            notices.append(Notice("index_column", detail))
        elif profile.distinct or (not is_named and any(p.distinct for p in profiles[index:])):
            kept.append(profile)
    return kept, notices


def _readings(profiles: Sequence[Profile]) -> dict[str, Any]:
    """The decimal mark and date order: one for the table if its columns agree, else by column."""
    marks = {
        p.name: p.reading.decimal
        for p in profiles
        if p.type == "numeric" and (p.reading.grouped or not p.whole)
    }
    orders = {p.name: p.reading.date_order for p in profiles if p.reading.date_order}

    def said(by_column: dict[str, Any]) -> Any:
        return next(iter(by_column.values())) if len(set(by_column.values())) == 1 else by_column

    return {"decimal": said(marks), "date_order": said(orders)}
