"""The long-lived parts of one HTTP process."""

import asyncio
import socket
from collections.abc import (
    AsyncIterator,
    Awaitable,
    Callable,
    Coroutine,
    Iterable,
    Mapping,
    Sequence,
    Sized,
)
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, Concatenate, TypeAlias

import structlog
from prometheus_client.core import Metric

from annealed.errors import DiskFull, Unavailable
from annealed.settings import PoolName, Settings
from annealed.store import idempotency
from annealed.store.backend import Backend, P, T
from annealed.web import snapshots
from annealed.web.pool import Pool
from annealed.web.probe import Probe

log = structlog.get_logger()
THREADS = 32
"""These mostly wait, for SQL or S3, so their number need not follow the cores."""
SWEEP_INTERVAL_S = 1
"""So that deleted data soon leaves the storage. A look that finds nothing writes nothing."""
FORGET_INTERVAL_S = 3600
"""Short beside the day for which an idempotency key is remembered."""

Channels: TypeAlias = Mapping[PoolName, Sequence[socket.socket]]


class Runtime(Backend):
    """A backend, with the pools, snapshots and background work of an HTTP process."""

    def __init__(self, settings: Settings, channels: Channels) -> None:
        super().__init__(settings)
        max_waiting = settings.max_waiting_requests
        self.upload_pool = Pool(channels.get("uploads", ()), max_waiting, settings)
        self.quick_pool = Pool(channels.get("quick", ()), settings.max_queued_jobs, settings)
        """For short calls, which should not wait for an upload: checking a job, reading a page."""
        self.prediction_pool = Pool(channels.get("predictions", ()), max_waiting, settings)
        self.snapshots = snapshots.Snapshots(self.database)
        self.database_probe = Probe("database", self.database.check)
        self.storage_probe = Probe("storage", self.storage.file_store.check)
        self.open_requests: Sized = ()
        """Those that the server has begun to read and has not yet answered."""
        self.stopping = asyncio.Event()
        """Set when the server begins to wait for open responses to end."""
        self.collectors: list[Callable[[], Iterable[Metric]]] = []
        """Add to what `/metrics` reports. One that meets an outage is left out."""
        self.private_collectors: list[Callable[[], Iterable[Metric]]] = []
        """The same, for the keys that may see rows."""
        self._background: list[Callable[[], Coroutine[Any, Any, None]]] = []
        self.every(snapshots.POLL_INTERVAL_S, self.snapshots.refresh)
        self.every(SWEEP_INTERVAL_S, lambda: asyncio.to_thread(self.storage.sweep))
        self.every(FORGET_INTERVAL_S, lambda: asyncio.to_thread(self._forget_expired_keys))

    async def change(
        self, write: Callable[Concatenate[Backend, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Make a write in a thread, and return once this process's snapshots show it."""
        result = await asyncio.to_thread(write, self, *args, **kwargs)
        await self.snapshots.refresh()
        return result

    def every(self, seconds: float, chore: Callable[[], Awaitable[object]]) -> None:
        """Repeat a chore while the process serves. Call this while the application is built."""
        self.in_background(partial(_repeat, seconds, chore))

    def in_background(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Run `work` while the process serves. Call this while the application is built."""
        self._background.append(work)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(THREADS))
        # Without the keys' snapshot no request could be checked, so none is taken before it.
        await self.snapshots.refresh()
        while not self.snapshots.is_current:
            await asyncio.sleep(snapshots.POLL_INTERVAL_S)
            await self.snapshots.refresh()
        tasks = [asyncio.create_task(work()) for work in self._background]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            self.close()

    def _forget_expired_keys(self) -> None:
        with self.database.write() as session:
            idempotency.forget_expired(session)


async def _repeat(seconds: float, chore: Callable[[], Awaitable[object]]) -> None:
    while True:
        try:
            await chore()
        except (Unavailable, DiskFull) as error:
            log.debug("chore_postponed", reason=error.code)
        except Exception:
            log.exception("chore_failed")
        await asyncio.sleep(seconds)
