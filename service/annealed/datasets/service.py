"""Finding, showing and deleting datasets. Making them is the work of `tasks`."""

from bisect import bisect
from dataclasses import replace
from functools import partial
from itertools import accumulate
from operator import attrgetter
from typing import Any

from sqlalchemy import Select, func, select, true
from sqlalchemy.orm import Bundle, Session

from annealed.datasets.embeddings import discard_embeddings
from annealed.datasets.readers.refusals import limit_text
from annealed.datasets.schemas import Dataset, DatasetColumn, FrequentValue, SparseColumns
from annealed.datasets.stored import StoredSource
from annealed.datasets.tables import DatasetRow
from annealed.errors import Invalid, NotFound
from annealed.jobs.service import refuse_if_pinned
from annealed.settings import Settings
from annealed.store import idempotency, storage
from annealed.store.backend import Backend
from annealed.store.pagination import Page, Paging, paginate
from annealed_engine.columns.dates import write_date
from annealed_engine.columns.inference.choice import left_out_as
from annealed_engine.columns.labels import find_column
from annealed_engine.columns.names import quote
from annealed_engine.columns.schema import Schema
from annealed_engine.columns.table import QUANTILES, Profile, TableSource
from annealed_engine.errors import Notice

MAX_LISTED_COLUMNS = 10_000
"""In one page of datasets, which is then a few megabytes."""


def find(session: Session, dataset_id: str) -> DatasetRow:
    row = session.get(DatasetRow, dataset_id) if dataset_id.isalnum() else None
    if row is None:
        raise NotFound("dataset_not_found", f"There is no dataset {quote(dataset_id)}.")
    return row


def open_source(backend: Backend, row: DatasetRow) -> StoredSource:
    """The dataset for the engine. Its file is opened only while batches are read."""
    return StoredSource(
        partial(backend.storage.open, row.file_key),
        {column["name"]: column["field"] for column in row.columns},
        row.row_count,
        row.profiles(),
        row.sparse_width,
        row.sparse_start,
    )


def open_by_id(backend: Backend, dataset_id: str) -> StoredSource:
    with backend.database.read() as session:
        return open_source(backend, find(session, dataset_id))


def check_class_count(source: TableSource, target: str, settings: Settings) -> None:
    column = find_column(source, target)
    if column.distinct > settings.max_classes:
        raise Invalid(
            "too_many_classes",
            f"The target {quote(column.name)} has {column.distinct:,} different values, too many "
            "to be classes: is it continuous, or an identifier? "
            + limit_text(settings, "max_classes"),
        )


def show(backend: Backend, dataset_id: str) -> Dataset:
    with backend.database.read() as session:
        return present(find(session, dataset_id))


def list_page(backend: Backend, paging: Paging, search: str | None = None) -> Page[Dataset]:
    """A page, which ends early if its datasets are wide."""
    width = func.json_array_length(DatasetRow.columns).label("width")
    named = DatasetRow.name.icontains(search, autoescape=True) if search else true()
    widths: Select[Any] = select(Bundle("dataset", DatasetRow.id, width)).where(named)
    with backend.database.read() as session:
        found = paginate(session, widths, DatasetRow.id, paging, attrgetter("width")).items
        fitting = bisect(list(accumulate(found)), MAX_LISTED_COLUMNS)
        shortened = replace(paging, limit=max(fitting, 1))
        return paginate(session, select(DatasetRow).where(named), DatasetRow.id, shortened, present)


def delete(backend: Backend, dataset_id: str) -> None:
    with backend.database.write() as session:
        row = find(session, dataset_id)
        refuse_if_pinned(session, row.id)
        storage.discard(session, *filter(None, (row.file_key, row.cases_key)))
        discard_embeddings(session, row.id)
        idempotency.forget(session, row.id)
        session.delete(row)


def present(row: DatasetRow) -> Dataset:
    sparse = None
    if row.sparse_width:
        name = Schema((), row.sparse_width, row.sparse_start).sparse_name
        sparse = SparseColumns(
            count=row.sparse_width, first=name(0), last=name(row.sparse_width - 1)
        )
    return Dataset(
        id=row.id,
        name=row.name,
        row_count=row.row_count,
        read_as=row.read_as,
        warnings=[Notice(**warning) for warning in row.warnings],
        columns=[_present_column(profile, row.row_count) for profile in row.profiles()],
        sparse=sparse,
        created_at=row.created_at,
    )


def _present_column(profile: Profile, row_count: int) -> DatasetColumn:
    def shown(value: float) -> float | str:
        return write_date(value) if profile.type == "datetime" else value

    frequent = [FrequentValue(value=value, count=count) for value, count in profile.frequent]
    quantiles = dict(zip(map(str, QUANTILES), map(shown, profile.quantiles), strict=False))
    return DatasetColumn(
        name=profile.name,
        type=profile.type,
        missing=profile.missing,
        distinct=profile.distinct,
        min=None if profile.minimum is None else shown(profile.minimum),
        max=None if profile.maximum is None else shown(profile.maximum),
        quantiles=quantiles or None,
        frequent=frequent or None,
        left_out=left_out_as(profile, row_count),
    )
