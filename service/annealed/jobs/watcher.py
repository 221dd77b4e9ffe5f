"""Waiting for jobs. One poller serves every waiter, so none holds a thread or a connection."""

import asyncio
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

from sqlalchemy import bindparam, select

from annealed.errors import ServiceError
from annealed.jobs.states import UNFINISHED
from annealed.jobs.tables import JobRow
from annealed.web.runtime import Runtime

POLL_INTERVAL_S = 0.1
"""How late a waiter may hear of an event. One look serves them all, and none is made without."""
_EVENT_COUNTS = select(JobRow.id, JobRow.event_count).where(
    JobRow.id.in_(bindparam("ids")), JobRow.status.in_(UNFINISHED)
)


class Alarm:
    """A sleep that may be cut short, also by a `ring` that came before it."""

    def __init__(self) -> None:
        self._rung = asyncio.Event()

    def ring(self) -> None:
        self._rung.set()

    async def sleep(self, seconds: float | None) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._rung.wait()
        self._rung.clear()


@dataclass(frozen=True, eq=False)
class _Waiter:
    job_id: str
    after_event: int | None
    alarm: Alarm


class Watcher:
    """Polls the jobs that callers are waiting for, and wakes those callers."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._waiters: set[_Waiter] = set()
        self._alarm = Alarm()
        runtime.in_background(self._poll)
        runtime.in_background(self._release_at_shutdown)

    async def wait(self, job_id: str, seconds: float, after_event: int | None = None) -> None:
        """Return when the job ends or passes `after_event`, time is up, or the server stops."""
        if self._runtime.stopping.is_set():
            return
        waiter = _Waiter(job_id, after_event, Alarm())
        if not self._waiters:
            self.look_now()
        self._waiters.add(waiter)
        try:
            await waiter.alarm.sleep(seconds)
        finally:
            self._waiters.remove(waiter)

    def look_now(self) -> None:
        self._alarm.ring()

    async def _release_at_shutdown(self) -> None:
        """Let all waiters go: an open response would hold up the server's shutdown."""
        await self._runtime.stopping.wait()
        for waiter in self._waiters:
            waiter.alarm.ring()

    async def _poll(self) -> None:
        while True:
            await self._alarm.sleep(POLL_INTERVAL_S if self._waiters else None)
            if waiters := list(self._waiters):
                with suppress(ServiceError):
                    await self._wake(waiters)

    async def _wake(self, waiters: Collection[_Waiter]) -> None:
        counts = await asyncio.to_thread(self._count_events, {each.job_id for each in waiters})
        for waiter in waiters:
            count = counts.get(waiter.job_id)
            if count is None or (waiter.after_event is not None and count > waiter.after_event):
                waiter.alarm.ring()

    def _count_events(self, job_ids: Collection[str]) -> dict[str, int]:
        """The number of events of each job that has not ended."""
        with self._runtime.database.read() as session:
            return dict(session.execute(_EVENT_COUNTS, {"ids": list(job_ids)}).all())
