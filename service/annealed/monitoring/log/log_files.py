"""A log's Parquet files, which never change: writing them, and reading a consistent set."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from sqlalchemy import ColumnElement, delete, select
from sqlalchemy.orm import Session

from annealed.datasets.readers.base import grouped
from annealed.errors import NotFound
from annealed.monitoring.log.formats import Header, from_microseconds, to_microseconds
from annealed.monitoring.log.tables import LogFileRow, LogRow
from annealed.settings import MEBIBYTE
from annealed.store import storage
from annealed.store.backend import Backend
from annealed.web.window import Window
from annealed_engine.columns.names import quote
from annealed_engine.errors import Notice
from annealed_engine.numerics.blocks import slices

_GROUP_BYTES = 8 * MEBIBYTE
"""Of a row group once it is read, which is all of a file that is in memory at a time."""


def find_log(session: Session, name: str) -> LogRow:
    log = session.scalar(select(LogRow).filter_by(name=name))
    if log is None:
        raise no_log(name)
    return log


def no_log(name: str) -> NotFound:
    detail = f"{quote(name)} keeps no log. PUT /v1/models/{name}/log starts one."
    return NotFound("log_not_found", detail)


def list_files(session: Session, log_id: str) -> Sequence[LogFileRow]:
    """A log's files, oldest first."""
    query = select(LogFileRow).filter_by(log_id=log_id)
    return session.scalars(query.order_by(LogFileRow.first_at, LogFileRow.file_key)).all()


def suffix_of(log_id: str) -> str:
    """How the keys of a log's files end, by which an erasure finds the unfinished ones."""
    return f".{log_id}.parquet"


def discard(session: Session, which: ColumnElement[bool]) -> None:
    for key in session.scalars(
        delete(LogFileRow).where(which).returning(LogFileRow.file_key)
    ).all():
        storage.discard(session, key)


def between(table: pa.Table, since: datetime, until: datetime | None = None) -> pa.Table:
    """The rows whose time is `since` or later, and before `until`."""
    is_kept = pc.greater_equal(table["at"], to_microseconds(since))
    if until is not None:
        is_kept = pc.and_(is_kept, pc.less(table["at"], to_microseconds(until)))
    return table if pc.all(is_kept).as_py() else table.filter(is_kept)


@contextmanager
def writing(
    backend: Backend, log_id: str, version: int | None, tables: Iterable[pa.Table]
) -> Iterator[Callable[[Session], bool]]:
    """Write tables that hold at least one row between them, and yield what adopts their file."""
    groups = _in_groups(tables)
    first, rows, times = next(groups), 0, []
    words = [field.name for field in first.schema if field.type == pa.string()]
    with backend.storage.draft("logs", suffix_of(log_id)) as draft:
        with draft.path.open("wb") as sink:
            with pq.ParquetWriter(
                sink,
                first.schema,
                compression="zstd",
                use_dictionary=[name for name in words if name != "id"],
                write_statistics=False,
            ) as writer:
                for group in chain([first], groups):
                    writer.write_table(group, row_group_size=len(group))
                    rows += len(group)
                    times += pc.min_max(group["at"]).as_py().values()
            size = sink.tell()  # An erasure may have taken the path.
        draft.seal()
        row = LogFileRow(
            file_key=draft.key,
            log_id=log_id,
            version=version,
            rows=rows,
            bytes=size,
            first_at=from_microseconds(min(times)),
            last_at=from_microseconds(max(times)),
        )

        def adopt(session: Session) -> bool:
            """Add the file to its log, or return false if the log has been erased meanwhile."""
            if session.get(LogRow, log_id) is None:
                return False
            draft.adopt(session)
            session.add(row)
            return True

        yield adopt


def _in_groups(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    parts = (
        table[rows]
        for table in filter(len, tables)
        for rows in slices(len(table), max(len(table) * _GROUP_BYTES // table.nbytes, 1))
    )
    groups = grouped(parts, lambda part: part.nbytes, lambda _, size: 2 * size >= _GROUP_BYTES)
    return map(pa.concat_tables, groups)


@dataclass(frozen=True)
class LogFile:
    """A local copy of a file, as far as its rows lie in a span of time."""

    path: Path
    version: int | None
    since: datetime
    until: datetime | None = None

    def read_header(self) -> Header:
        return Header.read(pq.read_schema(self.path))

    def read(self, fields: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """The rows, a row group at a time, and always with the field `at`."""
        columns = None if fields is None else ["at", *fields]
        with pq.ParquetFile(self.path) as file:
            for group in range(file.num_row_groups):
                table = file.read_row_group(group, columns, use_threads=False)
                yield between(table, self.since, self.until)


def fetch(backend: Backend, row: LogFileRow, path: Path) -> bool:
    """Copy a file, unless it has been merged away, lost or cut short."""
    try:
        backend.storage.file_store.download(row.file_key, path)
    except NotFound:
        return False
    return path.stat().st_size == row.bytes


class Contents(NamedTuple):
    """A log's files, oldest first, and a warning if the storage has lost any."""

    files: list[LogFile]
    warnings: list[Notice]


@contextmanager
def reading(backend: Backend, name: str, window: Window) -> Iterator[Contents]:
    """The rows that were served in a period, and all feedback, as of one moment.

    The files are copied, since compaction would remove some of them during a long read. If it
    takes one even before that, the listing is repeated and only the new files are fetched. A file
    leaves the listing before it leaves the storage, so one that is listed again is lost.
    """
    with backend.storage.scratch() as folder:
        fetched: dict[str, bool] = {}
        while True:
            with backend.database.read() as session:
                log = find_log(session, name)
                rows = list_files(session, log.id)
            wanted = _choose_files(rows, log.horizon(), window, folder)
            # The smallest are the soonest to be merged.
            new = {
                key: fetch(backend, row, wanted[key].path)
                for row in sorted(rows, key=lambda each: each.bytes)
                if (key := row.file_key) in wanted and key not in fetched
            }
            fetched |= new
            if all(new.values()):
                break
        files = [file for key, file in wanted.items() if fetched[key]]
        lost = [row for row in rows if row.file_key in wanted and not fetched[row.file_key]]
        if {row.version is None for row in lost} - {file.version is None for file in files}:
            # All the rows or all the feedback are lost, and an empty answer would hide that.
            raise NotFound("file_not_found", _describe_loss(lost))
        yield Contents(files, [Notice("log_files_lost", _describe_loss(lost))] if lost else [])


def _describe_loss(lost: Sequence[LogFileRow]) -> str:
    labels = sum(row.rows for row in lost if row.version is None)
    others = f" and {len(lost) - 1:,} more" if len(lost) > 1 else ""
    return (
        f"{sum(row.rows for row in lost) - labels:,} rows and {labels:,} labels of the log cannot "
        f"be read, since the storage lacks all or part of {lost[0].file_key}{others}."
    )


def _choose_files(
    rows: Sequence[LogFileRow], horizon: datetime, window: Window, folder: Path
) -> dict[str, LogFile]:
    chosen, served = {}, (max(window.since or horizon, horizon), window.until)
    for row in rows:
        since, until = (horizon, None) if row.version is None else served
        if row.last_at >= since and (until is None or row.first_at < until):
            chosen[row.file_key] = LogFile(
                folder / Path(row.file_key).name, row.version, since, until
            )
    return chosen
