"""Transactions on SQLite or PostgreSQL, and what all tables share.

Write transactions run one at a time on both databases, so what one reads stays true until it
commits and no caller needs row locks. In return none may span file I/O or a wait.
"""

import re
import secrets
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from typing import Any, ClassVar

import orjson
from sqlalchemy import (
    JSON,
    URL,
    BigInteger,
    DateTime,
    Dialect,
    Double,
    Engine,
    MetaData,
    TypeDecorator,
    create_engine,
    event,
    exc,
    false,
    make_url,
    select,
    update,
)
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

from annealed.errors import Denied, Invalid, ServiceError, Unavailable, disk_full
from annealed.settings import Settings

SQLITE_FILE = "annealed.db"
LOCK_TIMEOUT_S = 15
"""How long a writer waits for its turn. Half of it is how long one may hold the lock idly."""
POSTGRES_WRITE_LOCK = int.from_bytes(b"annealed")
POSTGRES_CONNECTION = {
    "connect_timeout": 3,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "tcp_user_timeout": 10_000,
}
"""A server that vanishes is noticed in about ten seconds, where TCP alone takes many minutes."""
SQLITE_DENIALS = (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT)
POSTGRES_DENIALS = {
    "42501": "Grant its role CREATE on the schema, and the use of the tables.",
    "3F000": "Grant its role USAGE and CREATE on the schema.",
    "25006": "Point ANNEALED_DATABASE_URL at a server that takes writes.",
}
"""What to do, by SQLSTATE: no privilege, no schema in sight, and a read-only server."""
# A failed login has no SQLSTATE. These are the words of PostgreSQL, libpq and PgBouncer.
POSTGRES_LOGIN_DENIAL = re.compile(
    r"\w+ authentication failed|no password supplied|no pg_hba\.conf entry|no such (database|user)"
    r'|(database|role) "[^"]*" (does not exist|is not permitted to log in)'
    r"|permission denied for database"
)
# The second limit takes the write lock away from a process that froze while holding it.
POSTGRES_BEGIN_WRITE = f"""
    SELECT set_config('lock_timeout', '{LOCK_TIMEOUT_S}s', true),
           set_config('idle_in_transaction_session_timeout', '{LOCK_TIMEOUT_S // 2}s', true),
           pg_advisory_xact_lock({POSTGRES_WRITE_LOCK})
"""


def now() -> datetime:
    return datetime.now(UTC)


def new_id() -> str:
    """32 hexadecimal digits that sort by the time at which they were made."""
    return f"{time.time_ns() // 1000:014x}{secrets.token_hex(9)}"


def is_id(text: str) -> bool:
    return re.fullmatch("[0-9a-f]{32}", text) is not None


def microseconds_of(row_id: str) -> int:
    """When `new_id` made this id."""
    return int(row_id[:14], 16)


class UtcDateTime(TypeDecorator[datetime]):
    """A time in UTC. SQLite forgets a time's zone, and PostgreSQL answers in the session's."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        if value is None:
            return None
        return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_N_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        }
    )
    type_annotation_map: ClassVar = {
        datetime: UtcDateTime,
        int: BigInteger,
        float: Double,
        dict[str, Any]: JSON(none_as_null=True),
        list[dict[str, Any]]: JSON(none_as_null=True),
        list[str]: JSON(none_as_null=True),
    }


class Revision(Base):
    """One row, raised by each write that changes what the HTTP processes keep in memory."""

    __tablename__ = "revision"

    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    number: Mapped[int]


_RAISE_REVISION = update(Revision).values(number=Revision.number + 1)


def mark_changed(session: Session) -> None:
    """Have every process reload its snapshots once this transaction commits."""
    session.connection().execute(_RAISE_REVISION)


class Database:
    """The service's database, which hands out read and write transactions."""

    def __init__(self, settings: Settings) -> None:
        url = _choose_url(settings)
        self.is_sqlite = url.get_backend_name() == "sqlite"
        self.engine = _create_engine(url, is_sqlite=self.is_sqlite)
        self._reader = (
            self.engine
            if self.is_sqlite
            else self.engine.execution_options(isolation_level="REPEATABLE READ")
        )
        # Threads queue here in turn, where SQLite would have them sleep and try again.
        self._writing = threading.Lock()

    @contextmanager
    def read(self) -> Iterator[Session]:
        """One consistent view. Rows that it loaded stay readable afterwards."""
        with _translated(), Session(self._reader, expire_on_commit=False) as session:
            if self.is_sqlite:
                session.connection().exec_driver_sql("BEGIN")
            yield session

    @contextmanager
    def write(self, *, is_durable: bool = True) -> Iterator[Session]:
        """Commit on leaving the block, or roll back if it raises.

        A write need not be durable if it may as well be lost with the whole machine's power. That
        spares SQLite a sync. PostgreSQL always syncs, since those who wrote would outlive it.
        """
        if not self._writing.acquire(timeout=LOCK_TIMEOUT_S):
            raise _unavailable()
        try:
            with _translated(), Session(self.engine, expire_on_commit=False) as session:
                execute = session.connection().exec_driver_sql
                if self.is_sqlite:
                    execute(f"PRAGMA synchronous = {'FULL' if is_durable else 'NORMAL'}")
                execute("BEGIN IMMEDIATE" if self.is_sqlite else POSTGRES_BEGIN_WRITE)
                yield session
                session.commit()
        finally:
            self._writing.release()

    def check(self) -> None:
        """Raise `Unavailable` unless the database answers and, if a server, would take a write."""
        # On SQLite even an update of no rows would queue for the one write lock.
        statement = select(Revision.id) if self.is_sqlite else _RAISE_REVISION.where(false())
        with self.read() as session:
            session.connection().execute(statement)

    def close(self) -> None:
        self.engine.dispose()


def _choose_url(settings: Settings) -> URL:
    if settings.database_url is None:
        return URL.create("sqlite", database=str(settings.data_dir / SQLITE_FILE))
    try:
        url = make_url(settings.database_url.get_secret_value())
    except (exc.ArgumentError, ValueError):
        url = URL.create("unreadable")
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return url
    raise Invalid(
        "invalid_setting",
        "ANNEALED_DATABASE_URL must be postgresql://USER:PASSWORD@HOST/NAME or sqlite:///PATH.",
    )


def _create_engine(url: URL, *, is_sqlite: bool) -> Engine:
    create = partial(
        create_engine,
        url,
        hide_parameters=True,
        json_serializer=_dump_json,
        json_deserializer=orjson.loads,
    )
    if is_sqlite:
        # With no isolation level, Python's driver leaves BEGIN to us.
        engine = create(connect_args={"timeout": LOCK_TIMEOUT_S, "isolation_level": None})
        event.listen(engine, "connect", _configure_sqlite)
        return engine
    options = {name: value for name, value in POSTGRES_CONNECTION.items() if name not in url.query}
    return create(
        # Behind PgBouncer the next transaction may get a session without the prepared statement.
        connect_args={**options, "prepare_threshold": None},
        pool_pre_ping=True,
        # Under a stricter default, a writer would see the rows as they were before it got the lock.
        isolation_level="READ COMMITTED",
    )


def _dump_json(value: object) -> str:
    try:
        return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY).decode()
    except orjson.JSONEncodeError as error:  # a plain TypeError, which psycopg passes on as it is
        raise _unstorable() from error


def _configure_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    for pragma in ("journal_mode = WAL", "foreign_keys = ON"):
        connection.execute(f"PRAGMA {pragma}")
    # SQLite's own knows only ASCII, and a search for "été" would miss "Été".
    connection.create_function("lower", 1, lambda text: text and text.lower(), deterministic=True)


def _unavailable() -> ServiceError:
    return Unavailable("database_unavailable", "The database cannot be reached. Try again shortly.")


def _describe_denial(cause: BaseException | None) -> str | None:
    """Why the database denies the service, if it does. None of these messages quotes a row."""
    message = str(cause).partition("\n")[0]
    if getattr(cause, "sqlite_errorcode", 0) & 0xFF in SQLITE_DENIALS:
        return f"{message}. Check the file {SQLITE_FILE}, its owner and its mode."
    if sqlstate := getattr(cause, "sqlstate", None):
        advice = POSTGRES_DENIALS.get(sqlstate)
        return advice and f"{message}. {advice}"
    login = POSTGRES_LOGIN_DENIAL.search(str(cause))
    return login and f"{login[0]}. Check ANNEALED_DATABASE_URL."


def _unstorable() -> ServiceError:
    return Invalid(
        "invalid_value",
        "The request holds a value that cannot be stored: a NUL character, half of a surrogate "
        "pair, or a number beyond 64 bits.",
    )


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except (exc.DataError, UnicodeEncodeError, OverflowError) as error:
        raise _unstorable() from error
    except exc.TimeoutError as error:
        raise _unavailable() from error
    except exc.StatementError as error:
        cause = error.orig
        if isinstance(cause, UnicodeEncodeError | OverflowError | Invalid):
            raise _unstorable() from error
        if (
            getattr(cause, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL
            or getattr(cause, "sqlstate", None) == "53100"
        ):
            raise disk_full() from error
        if reason := _describe_denial(cause):
            detail = f"The database refuses the service: {reason}"
            raise Denied("database_refused", detail) from error
        # SQLite calls a mistake in the SQL operational too, and waiting would not mend that.
        is_mistake = getattr(cause, "sqlite_errorcode", None) == sqlite3.SQLITE_ERROR
        is_lost = isinstance(error, exc.DBAPIError) and error.connection_invalidated
        if is_lost or (isinstance(error, exc.OperationalError) and not is_mistake):
            raise _unavailable() from error
        raise
