"""Backup and restore, from and to any database and storage.

A backup is a data folder, `annealed.db` and `files`, with the rows of one moment and every file
that they refer to. So both directions are one operation: copying a backend into an empty one.
"""

import shutil
import tempfile
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from alembic.runtime.migration import MigrationContext
from sqlalchemy import Table, select
from sqlalchemy.orm import Session

from annealed.errors import Conflict, Invalid, NotFound, Unavailable
from annealed.settings import Settings
from annealed.store import folders
from annealed.store.backend import Backend
from annealed.store.database import SQLITE_FILE, Revision, mark_changed
from annealed.store.migration import migrate, prepare
from annealed.store.storage import StoredFile
from annealed.store.tables import metadata

MISSING_LIST = "missing.txt"
ROWS_PER_BATCH = 500
"""Few, since one row may hold a megabyte of JSON."""
# The target keeps its own revision, and the rows of files follow the files that were copied.
TABLES = [
    table
    for table in metadata.sorted_tables
    if table.name not in (Revision.__tablename__, StoredFile.__tablename__)
]


@dataclass(frozen=True)
class CopySummary:
    """What a backup or a restore did."""

    rows: int
    files: int
    missing: list[str]
    """A line for each file that could not be read: its key, what it belongs to, and why."""

    def __str__(self) -> str:
        return f"{self.rows:,} rows and {self.files:,} files"


def back_up(settings: Settings, folder: Path) -> CopySummary:
    if folder.exists():
        raise Conflict("backup_exists", f"{folder} exists. Name a new folder.")
    if settings.database_url is None and not (settings.data_dir / SQLITE_FILE).exists():
        raise NotFound("no_data", f"{settings.data_dir} holds no database. Pass --data-dir.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    # It gets its name last, so a backup that was cut short is never taken for a whole one.
    with tempfile.TemporaryDirectory(prefix=f".{folder.name}-", dir=folder.parent) as parent:
        unfinished = Path(parent, "backup")
        with closing(Backend(settings)) as source, _open_folder(settings, unfinished) as target:
            migrate(target.database)
            if _read_revision(source) != _read_revision(target):
                detail = "The database belongs to another release. Back it up with that one."
                raise Conflict("other_release", detail)
            copied = _copy(source, target)
        if copied.missing:
            (unfinished / MISSING_LIST).write_text("".join(f"{line}\n" for line in copied.missing))
            folders.sync(unfinished / MISSING_LIST)
        unfinished.rename(folder)
    folders.sync(folder)
    return copied


def restore(settings: Settings, folder: Path) -> CopySummary:
    if not (folder / SQLITE_FILE).is_file():
        raise Invalid("not_a_backup", f"{folder} is not a backup: it has no {SQLITE_FILE}.")
    with ExitStack() as stack:
        stack.enter_context(folders.locked_data_dir(settings.data_dir))
        target = stack.enter_context(closing(Backend(settings)))
        prepare(target)
        with target.database.read() as session:
            _require_empty(session)
        # An older backup is upgraded in a copy: the backup itself is only read.
        scratch = stack.enter_context(target.storage.scratch())
        for part in folder.glob(f"{SQLITE_FILE}*"):
            shutil.copyfile(part, scratch / part.name)
        source = stack.enter_context(_open_folder(settings, scratch, folder / "files"))
        migrate(source.database)
        return _copy(source, target)


def _open_folder(settings: Settings, folder: Path, files: Path | None = None) -> closing[Backend]:
    storage_url = files and str(files)
    local = {"data_dir": folder.resolve(), "database_url": None, "storage_url": storage_url}
    return closing(Backend(settings.model_copy(update=local)))


def _read_revision(backend: Backend) -> str | None:
    with backend.database.read() as session:
        return MigrationContext.configure(session.connection()).get_current_revision()


def _require_empty(session: Session) -> None:
    for table in TABLES:
        if session.execute(table.select().limit(1)).first():
            detail = f"The database already holds {table.name}. Restore into an empty one."
            raise Conflict("database_not_empty", detail)


def _copy(source: Backend, target: Backend) -> CopySummary:
    """Copy every row and file into an empty backend.

    Stored files never change, but a running service may delete one that is yet to be copied.
    Then the copy starts again from a later moment, and keeps the files that it has. A file that is
    still wanted and fails a second time is missing. The rows that refer to it are copied anyway.
    """
    copied: set[str] = set()
    failed_once: set[str] = set()
    missing: dict[str, str] = {}
    while True:
        with source.database.read() as reading:
            wanted = set(reading.scalars(select(StoredFile.key).where(StoredFile.state == "kept")))
            for key in sorted(wanted.difference(copied, missing)):
                if (fault := _copy_file(source, target, key)) is None:
                    copied.add(key)
                elif key in failed_once:
                    missing[key] = fault
                else:
                    failed_once.add(key)
            if not wanted.difference(copied, missing):
                lines = [
                    f"{key} ({_find_owner(reading, key)}): {missing[key]}"
                    for key in sorted(wanted - copied)
                ]
                with target.database.write() as writing:
                    _require_empty(writing)
                    rows = sum(_copy_rows(reading, writing, table) for table in TABLES)
                    writing.add_all(
                        StoredFile(key=key, state="kept" if key in wanted else "discarded")
                        for key in copied | wanted
                    )
                    mark_changed(writing)
                break
    target.storage.sweep()
    return CopySummary(rows, len(wanted & copied), lines)


def _copy_file(source: Backend, target: Backend, key: str) -> str | None:
    """Copy one file, or return the code of the error with which it could not be read."""
    with target.storage.staging([key]) as (path,):
        try:
            source.storage.file_store.download(key, path)
        except (NotFound, Unavailable) as fault:
            # A store that has lost a file's content answers 500 for it. If all is away, give up.
            source.storage.file_store.check_reachable()
            path.unlink(missing_ok=True)
            return fault.code
        target.storage.file_store.put(path, key)
    return None


def _find_owner(session: Session, key: str) -> str:
    """The table and id of the row that refers to a file."""
    for table in TABLES:
        for column in table.columns:
            if column.name.endswith("_key"):
                query = select(*table.primary_key).where(column == key)
                if (row_id := session.scalar(query)) is not None:
                    return f"{table.name} {row_id}"
    return "unused"


def _copy_rows(reading: Session, writing: Session, table: Table) -> int:
    result = reading.execute(table.select(), execution_options={"yield_per": ROWS_PER_BATCH})
    count = 0
    for batch in result.mappings().partitions():
        writing.execute(table.insert(), [dict(row) for row in batch])
        count += len(batch)
    return count
