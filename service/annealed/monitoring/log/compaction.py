"""Erases what has expired, and merges a log's files so that they stay few.

Both are one step: some files are replaced by one, which holds those of their rows that are still
to be kept. It commits only if all of them are still there, so any process may try at any time.
"""

import asyncio
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from datetime import timedelta
from itertools import accumulate, chain

from sqlalchemy import func, select, update

from annealed.errors import ServiceError
from annealed.monitoring.log import log_files
from annealed.monitoring.log.tables import LogFileRow, LogRow
from annealed.settings import MEBIBYTE
from annealed.store.backend import Backend, with_backend
from annealed.store.database import now
from annealed.web.runtime import Runtime

INTERVAL_S = 5
"""Each process adds a file every few seconds, so a look finds about one merge to do."""
FULL_BYTES = 32 * MEBIBYTE
"""Such a file is not merged again. It takes about a second to rewrite when its rows expire."""
SMALL_BYTES = MEBIBYTE // 4
"""Below this, a merge costs less in bytes than in transactions."""
FEWEST_MERGED, MOST_MERGED = 4, 500
"""Fewer would not repay a merge's transactions, and more would outlast the lease."""
LONGEST_GRACE = timedelta(hours=1)
"""Expired rows are never read, but may stay in a file this long, or a tenth of the retention."""
_LEASE = timedelta(seconds=30)
"""How long other processes leave a log to the one that compacts it, which may have died."""


async def compact_all(runtime: Runtime) -> None:
    """Have the pool compact each log that is due. Every HTTP process calls this."""
    for log_id in await asyncio.to_thread(_find_due, runtime):
        # One log's fault must not keep another's rows. The pool reports any that is not passing.
        with suppress(ServiceError):
            await runtime.upload_pool.run(with_backend, compact, log_id)


def _find_due(backend: Backend) -> list[str]:
    with backend.database.read() as session:
        logs = filter(_is_free, session.scalars(select(LogRow)).all())
        return [log.id for log in logs if any(plan(log, log_files.list_files(session, log.id)))]


def _is_free(log: LogRow) -> bool:
    return log.compacting_until is None or log.compacting_until < now()


def compact(backend: Backend, log_id: str) -> None:
    with backend.database.write() as session:
        log = session.get(LogRow, log_id)
        if log is None or not _is_free(log):
            return
        log.compacting_until = now() + _LEASE
        has_expired = LogFileRow.last_at < log.horizon()
        log_files.discard(session, (LogFileRow.log_id == log_id) & has_expired)
        groups = list(plan(log, log_files.list_files(session, log_id)))
    try:
        for group in groups:
            replace(backend, log, group)
    finally:
        with backend.database.write() as session:
            session.execute(update(LogRow).filter_by(id=log_id).values(compacting_until=None))


def plan(log: LogRow, files: Sequence[LogFileRow]) -> Iterator[list[LogFileRow]]:
    """The groups of files that are each to be replaced by one."""
    horizon = log.horizon()
    overdue = horizon - min(log.retention / 10, LONGEST_GRACE)
    mergeable: dict[int | None, list[LogFileRow]] = defaultdict(list)
    for file in files:
        if file.first_at < overdue or file.last_at < horizon:
            yield [file]
        elif file.bytes < FULL_BYTES:
            mergeable[file.version].append(file)
    for own in mergeable.values():
        yield from _choose_merges(sorted(own, key=lambda file: file.bytes))


def _choose_merges(by_size: list[LogFileRow]) -> Iterator[list[LogFileRow]]:
    """Groups of the smallest files. A file waits until the smaller ones add up to its size.

    So each merge doubles the file that a row is in, and the files left over double in size too:
    a row is rewritten, and files are kept, in numbers that grow as the logarithm of the bytes.
    """
    while len(by_size) >= FEWEST_MERGED:
        sizes = [file.bytes for file in by_size[:MOST_MERGED]]
        before = [0, *accumulate(sizes)]
        ready = (
            index
            for index, size in enumerate(sizes)
            if before[index] < FULL_BYTES and size <= max(before[index], SMALL_BYTES)
        )
        count = max(ready, default=0) + 1
        if count < FEWEST_MERGED and before[count] < FULL_BYTES:
            return
        yield sorted(by_size[:count], key=lambda file: file.first_at)
        by_size = by_size[count:]


def replace(backend: Backend, log: LogRow, group: Sequence[LogFileRow]) -> None:
    """Replace files by one. One that cannot be fetched stays until it expires, as it may return."""
    horizon, keys, live = log.horizon(), [], []
    with backend.storage.scratch() as folder, ExitStack() as stack:
        for number, file in enumerate(group):
            if file.last_at < horizon:
                keys.append(file.file_key)
            elif log_files.fetch(backend, file, path := folder / str(number)):
                keys.append(file.file_key)
                live.append(log_files.LogFile(path, file.version, horizon))
        if len(keys) < min(len(group), 2):  # there is nothing left to merge
            return
        adopt = None
        if live:
            tables = chain.from_iterable(file.read() for file in live)
            adopt = stack.enter_context(log_files.writing(backend, log.id, live[0].version, tables))
        with backend.database.write() as session:
            is_replaced = LogFileRow.file_key.in_(keys)
            if session.scalar(select(func.count()).where(is_replaced)) == len(keys):
                log_files.discard(session, is_replaced)
                if adopt is not None:
                    adopt(session)
