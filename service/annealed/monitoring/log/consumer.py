"""The recorder's consumer that keeps the rows of the names that have a log."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import NamedTuple

import pyarrow as pa
from sqlalchemy import select, update
from sqlalchemy.orm import Session

from annealed.models.cache import LoadedModel
from annealed.models.names import Entry
from annealed.monitoring.log import log_files
from annealed.monitoring.log.formats import served_table
from annealed.monitoring.log.tables import LogRow
from annealed.monitoring.recorder import Consumer, Digester, Unwritten
from annealed.monitoring.served import ServedRows
from annealed.web.runtime import Runtime

_COLUMN_BYTES = 1024
"""What Arrow takes for a column, however few its rows."""


class ActiveLog(NamedTuple):
    id: str
    started_at: datetime


@dataclass(frozen=True)
class LoggedRows:
    log_id: str
    table: pa.Table

    @property
    def rows(self) -> int:
        return len(self.table)

    @property
    def nbytes(self) -> int:
        return int(self.table.get_total_buffer_size() + _COLUMN_BYTES * self.table.num_columns)


class LogConsumer(Consumer[LoggedRows]):
    name = "log"

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._logs = runtime.snapshots.register(_load_logs)

    def digester(self, entry: Entry) -> Digester[LoggedRows] | None:
        log = self._logs.value.get(entry.name)
        return None if log is None else partial(_digest, log)

    def write(self, unwritten: Mapping[Entry, Unwritten[LoggedRows]]) -> None:
        open_ids = {log.id for log in self._logs.value.values()}
        tables: dict[tuple[str, int], list[pa.Table]] = defaultdict(list)
        for entry, each in unwritten.items():
            for digest in each.digests:
                if digest.rows and digest.log_id in open_ids:
                    tables[digest.log_id, entry.version].append(digest.table)
        with ExitStack() as stack:
            adoptions = [
                stack.enter_context(log_files.writing(self._runtime, *key, own))
                for key, own in tables.items()
            ]
            with self._runtime.database.write() as session:
                for adopt in adoptions:
                    adopt(session)
                for entry, each in unwritten.items():
                    if each.dropped_rows:
                        log = update(LogRow).filter_by(name=entry.name)
                        total = LogRow.dropped_rows + each.dropped_rows
                        session.execute(log.values(dropped_rows=total))


def _load_logs(session: Session) -> dict[str, ActiveLog]:
    return {row.name: ActiveLog(row.id, row.started_at) for row in session.scalars(select(LogRow))}


def _digest(log: ActiveLog, model: LoadedModel, served: ServedRows) -> LoggedRows:
    # The buffer may hold rows from before the log was started, or erased and started again.
    table = log_files.between(served_table(model.classifier, served), log.started_at)
    return LoggedRows(log.id, table)
