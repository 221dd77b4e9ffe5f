"""Starting, showing and erasing a log."""

from contextlib import suppress

from sqlalchemy import select
from sqlalchemy.orm import Session

from annealed.errors import Unavailable
from annealed.models.history import require_name
from annealed.monitoring.log import log_files
from annealed.monitoring.log.schemas import Log, LogSettings
from annealed.monitoring.log.tables import LogFileRow, LogRow
from annealed.store.backend import Backend
from annealed.store.database import mark_changed, now


def configure(backend: Backend, name: str, settings: LogSettings) -> Log:
    """Start a name's log, or change its retention."""
    with backend.database.write() as session:
        require_name(session, name)
        if log := session.scalar(select(LogRow).filter_by(name=name)):
            log.kept_since = log.horizon()
        else:
            log = LogRow(name=name, started_at=(start := now()), kept_since=start)
            mark_changed(session)
        log.retention_days = settings.retention_days
        session.add(log)
        session.flush()
        return _present(session, log)


def show(backend: Backend, name: str) -> Log:
    with backend.database.read() as session:
        return _present(session, log_files.find_log(session, name))


def erase(backend: Backend, name: str) -> None:
    with backend.database.write() as session:
        log = log_files.find_log(session, name)
        log_files.discard(session, LogFileRow.log_id == log.id)
        session.delete(log)
        mark_changed(session)
    # If the storage is away, the sweeper removes the files when it is back.
    with suppress(Unavailable):
        backend.storage.sweep()
        backend.storage.remove_drafts(log_files.suffix_of(log.id))


def _present(session: Session, log: LogRow) -> Log:
    files = log_files.list_files(session, log.id)
    return Log(
        name=log.name,
        retention_days=log.retention_days,
        started_at=log.started_at,
        rows=sum(each.rows for each in files if each.version is not None),
        feedback=sum(each.rows for each in files if each.version is None),
        dropped_rows=log.dropped_rows,
        oldest_at=files[0].first_at if files else None,
        files=len(files),
        bytes=sum(each.bytes for each in files),
    )
