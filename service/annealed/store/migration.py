"""Brings the database and the storage to the state that this release needs."""

import time
from collections.abc import Callable

import structlog
from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory

from annealed.errors import Conflict, Denied, Unavailable
from annealed.store.backend import Backend
from annealed.store.database import Database

log = structlog.get_logger()
START_TIMEOUT_S = 60
"""Time for a database that starts with the service to come up, before the start fails."""
RETRY_INTERVAL_S = 1
"""Each failed try is logged, and a second adds little to a start."""


def alembic_config() -> Config:
    config = Config()
    config.set_main_option("script_location", "annealed_migrations:")
    return config


def migrate(database: Database) -> None:
    """Upgrade in one write transaction, so processes that start together take turns."""
    config = alembic_config()
    known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
    with database.write() as session:
        config.attributes["connection"] = session.connection()
        current = MigrationContext.configure(session.connection()).get_current_revision()
        if current is not None and current not in known:
            detail = f"The database is at revision {current}, which needs a newer annealed."
            raise Conflict("database_too_new", detail)
        command.upgrade(config, "head")


def prepare(backend: Backend) -> None:
    """Migrate and prepare the storage, waiting a while for servers that are starting too."""
    _retry(lambda: migrate(backend.database))
    _retry(backend.database.check)
    _retry(backend.storage.file_store.prepare)


def _retry(step: Callable[[], None]) -> None:
    deadline = time.monotonic() + START_TIMEOUT_S
    while True:
        try:
            return step()
        except Denied:
            raise
        except Unavailable as error:
            cause = str(error.__cause__).partition("\n")[0]
            if time.monotonic() > deadline:
                detail = f"Gave up after {START_TIMEOUT_S} s ({error.code}): {cause}"
                raise Unavailable(error.code, detail) from error
            log.warning("waiting to start", reason=error.code, cause=cause)
        time.sleep(RETRY_INTERVAL_S)
