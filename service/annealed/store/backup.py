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

from annealed.errors import Conflict, Invalid, NotFound
from annealed.settings import Settings
from annealed.store import folders
from annealed.store.backend import Backend
from annealed.store.database import SQLITE_FILE, Revision, mark_changed
from annealed.store.migration import migrate, prepare
from annealed.store.storage import StoredFile
from annealed.store.tables import metadata

ROWS_PER_BATCH = 500
# The target keeps its own revision, and the rows of files follow the files that were copied.
TABLES = [
    table
    for table in metadata.sorted_tables
    if table.name not in (Revision.__tablename__, StoredFile.__tablename__)
]


@dataclass(frozen=True)
class Copied:
    rows: int
    files: int

    def __str__(self) -> str:
        return f"{self.rows:,} rows and {self.files:,} files"


def back_up(settings: Settings, folder: Path) -> Copied:
    if folder.exists():
        raise Conflict("backup_exists", f"{folder} exists. Name a new folder.")
    if settings.database_url is None and not (settings.data_dir / SQLITE_FILE).exists():
        raise NotFound("no_data", f"{settings.data_dir} holds no database. Pass --data-dir.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    # It gets its name last, so a backup that was cut short is never taken for a whole one.
    with tempfile.TemporaryDirectory(prefix=f".{folder.name}-", dir=folder.parent) as parent:
        unfinished = Path(parent, "backup")
        with _opened(settings) as source, _opened(_in_folder(settings, unfinished)) as target:
            migrate(target.database)
            if _read_revision(source) != _read_revision(target):
                detail = "The database belongs to another release. Back it up with that one."
                raise Conflict("other_release", detail)
            copied = _copy(source, target)
        unfinished.rename(folder)
    folders.sync(folder)
    return copied


def restore(settings: Settings, folder: Path) -> Copied:
    if not (folder / SQLITE_FILE).is_file():
        raise Invalid("not_a_backup", f"{folder} is not a backup: it has no {SQLITE_FILE}.")
    with ExitStack() as stack:
        stack.enter_context(folders.occupied(settings.data_dir))
        target = stack.enter_context(_opened(settings))
        prepare(target)
        with target.database.read() as session:
            _require_empty(session)
        # An older backup is upgraded in a copy: the backup itself is only read.
        scratch = stack.enter_context(target.storage.scratch())
        for part in folder.glob(f"{SQLITE_FILE}*"):
            shutil.copyfile(part, scratch / part.name)
        source = stack.enter_context(_opened(_in_folder(settings, scratch, folder / "files")))
        migrate(source.database)
        return _copy(source, target)


def _in_folder(settings: Settings, folder: Path, files: Path | None = None) -> Settings:
    storage_url = files and str(files)
    local = {"data_dir": folder.resolve(), "database_url": None, "storage_url": storage_url}
    return settings.model_copy(update=local)


def _opened(settings: Settings) -> closing[Backend]:
    return closing(Backend(settings))


def _read_revision(backend: Backend) -> str | None:
    with backend.database.read() as session:
        return MigrationContext.configure(session.connection()).get_current_revision()


def _require_empty(session: Session) -> None:
    for table in TABLES:
        if session.execute(table.select().limit(1)).first():
            detail = f"The database already holds {table.name}. Restore into an empty one."
            raise Conflict("database_not_empty", detail)


def _copy(source: Backend, target: Backend) -> Copied:
    """Stored files never change, but a running service may delete one that is yet to be copied.

    Then the copy starts again from a later moment, and keeps the files that it has.
    """
    copied: set[str] = set()
    vanished: set[str] = set()
    while True:
        with source.database.read() as reading:
            wanted = set(reading.scalars(select(StoredFile.key).where(StoredFile.state == "kept")))
            if lost := wanted & vanished:
                detail = f"{len(lost)} stored files are missing, such as {min(lost)}."
                raise NotFound("file_not_found", detail)
            for key in sorted(wanted - copied):
                (copied if _copy_file(source, target, key) else vanished).add(key)
            if wanted <= copied:
                with target.database.write() as writing:
                    _require_empty(writing)
                    rows = sum(_copy_rows(reading, writing, table) for table in TABLES)
                    writing.add_all(
                        StoredFile(key=key, state="kept" if key in wanted else "discarded")
                        for key in copied
                    )
                    mark_changed(writing)
                break
    target.storage.sweep()
    return Copied(rows, len(wanted))


def _copy_file(source: Backend, target: Backend, key: str) -> bool:
    """Say whether the file was still there."""
    with target.storage.staging([key]) as (path,):
        try:
            source.storage.place.download(key, path)
        except NotFound:
            return False
        target.storage.place.put(path, key)
    return True


def _copy_rows(reading: Session, writing: Session, table: Table) -> int:
    result = reading.execute(table.select(), execution_options={"yield_per": ROWS_PER_BATCH})
    count = 0
    for batch in result.mappings().partitions():
        writing.execute(table.insert(), [dict(row) for row in batch])
        count += len(batch)
    return count
