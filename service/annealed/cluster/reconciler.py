"""Keeps Dask running what the database says is unfinished.

Every HTTP process runs this same loop, with no leader. Dask runs a key once however many clients
submit it, and each correction is a compare-and-swap, so the loops need not know of each other.
"""

import asyncio
import time
from typing import NamedTuple

import structlog
from sqlalchemy import select

from annealed.cluster.dispatcher import Dispatcher
from annealed.errors import DiskFull, Unavailable
from annealed.jobs import lifecycle
from annealed.jobs.states import ON_A_WORKER, Status
from annealed.jobs.tables import JobRow
from annealed.jobs.watcher import Alarm, Watcher
from annealed.store.backend import Backend

log = structlog.get_logger()
POLL_INTERVAL_S = 0.25
"""How late a change may be seen if no alarm tells of it. Each look queries the database."""
MAX_UNCLAIMED_TASKS = 3
"""A job whose task ends this often without a claim is meeting workers of another database."""
UNCLAIMED_PAUSE_S = 2
"""Keeps such jobs from being offered again, and warned of, as fast as they come back."""
QUEUE_WINDOW = 256
"""Dask is given only the head of the queue, so a pass costs the same however long that is."""


class JobState(NamedTuple):
    """What the reconciler sees of a job. If it stays the same for a lease, the worker is lost."""

    id: str
    status: Status
    generation: int
    attempt: int
    heartbeat: int


_JOB_STATES = select(*(getattr(JobRow, field) for field in JobState._fields)).order_by(JobRow.id)
_UNFINISHED = (
    _JOB_STATES.where(JobRow.status.in_(ON_A_WORKER)),
    _JOB_STATES.where(JobRow.status == "queued").limit(QUEUE_WINDOW),
)


class Reconciler:
    def __init__(self, backend: Backend, watcher: Watcher, submitted: Alarm) -> None:
        self._backend = backend
        self._watcher = watcher
        self._alarm = submitted
        self._unchanged_since: dict[JobState, float] = {}

    async def run(self) -> None:
        dispatcher = Dispatcher(self._backend.settings, self._watcher.look_now)
        try:
            while True:
                try:
                    if not dispatcher.is_connected:
                        self._unchanged_since.clear()
                        await dispatcher.connect()
                    await self._reconcile(dispatcher)
                except (Unavailable, DiskFull):
                    # Workers could not renew their leases either.
                    self._unchanged_since.clear()
                except Exception:
                    log.exception("reconciling failed")
                await self._alarm.sleep(POLL_INTERVAL_S)
        finally:
            await dispatcher.close()

    async def _reconcile(self, dispatcher: Dispatcher) -> None:
        # In this order: a job that is unfinished after its task has ended was lost.
        ended = dispatcher.list_ended()
        jobs = await asyncio.to_thread(self._read_unfinished)
        seen_at = time.monotonic()
        self._unchanged_since = {
            job: self._unchanged_since.get(job, seen_at)
            for job in jobs
            if job.status in ON_A_WORKER
        }
        expiry = seen_at - self._backend.settings.lease_s
        for job in jobs:
            is_expired = self._unchanged_since.get(job, seen_at) < expiry
            if is_expired or (job.id, job.generation) in ended:
                await asyncio.to_thread(self._retake, job)
                self._alarm.ring()
        dispatcher.keep_submitted([(job.id, job.generation) for job in jobs])
        if any(
            job.generation - job.attempt > MAX_UNCLAIMED_TASKS
            for job in jobs
            if job.status == "queued"
        ):
            log.warning("workers return jobs unclaimed; do they use this database?")
            await asyncio.sleep(UNCLAIMED_PAUSE_S)

    def _read_unfinished(self) -> list[JobState]:
        with self._backend.database.read() as session:
            return [JobState(*row) for query in _UNFINISHED for row in session.execute(query)]

    def _retake(self, seen: JobState) -> None:
        with self._backend.database.write() as session:
            job = session.get(JobRow, seen.id)
            if job is None or tuple(getattr(job, field) for field in JobState._fields) != seen:
                return
            job.generation += 1
            if job.status in ON_A_WORKER:
                log.warning("job lost its worker", job_id=job.id, attempt=job.attempt)
                lifecycle.requeue(session, job)
