"""One attempt at a job, as its task sees it.

Every write checks that the attempt is still the job's latest, so a worker that froze and lost
the job can change nothing when it wakes.
"""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from functools import partial
from typing import Any, TypeVar

import structlog
from sqlalchemy import select
from sqlalchemy.orm import Session

from annealed.errors import DiskFull, ServiceError, Unavailable
from annealed.jobs import lifecycle
from annealed.jobs.arrays import allocate_in
from annealed.jobs.progress import Progress
from annealed.jobs.states import ON_A_WORKER
from annealed.jobs.tables import JobRow
from annealed.store.backend import Backend
from annealed_engine.errors import Notice

T = TypeVar("T")
log = structlog.get_logger()
OUTAGES = ("database_unavailable", "database_refused", "storage_unavailable", "disk_full")
RETRY_INTERVAL_S = 0.5
"""Between tries in an outage. Short, since a cancellation is noticed only between them."""
RENEWALS_PER_LEASE = 6
"""So that a few slow or failed writes in a row do not lose the job."""
MAX_CHECKPOINT_SHARE = 0.05
"""Checkpoints that are slow to save are spaced out, to take at most this share of the time."""


class Stopped(BaseException):
    """The job was cancelled or retaken. No `except Exception` on the way up may swallow this."""


class Stoppable:
    """Work that another thread stops by setting `stopped_at`, a time of the monotonic clock."""

    stopped_at: float | None = None

    def check_cancelled(self) -> None:
        """Raise `Stopped` if the work is no longer wanted. It costs nothing: call it often."""
        if self.stopped_at is not None:
            raise Stopped


def is_wanted(session: Session, job_id: str, attempt: int) -> bool:
    state = select(JobRow.status, JobRow.attempt).where(JobRow.id == job_id)
    return session.execute(state).first() == ("running", attempt)


def wait_out_outages(
    action: Callable[[], T], check_cancelled: Callable[[], None] = lambda: None
) -> T:
    """Repeat `action` until an outage or a full disk ends, which beats starting the job again."""
    has_waited = False
    while True:
        try:
            return action()
        except ServiceError as error:
            if error.code not in OUTAGES:
                raise
            if not has_waited:
                log.warning("waiting for an outage to end", reason=error.code, exc_info=True)
        has_waited = True
        check_cancelled()
        time.sleep(RETRY_INTERVAL_S)


class Attempt(Stoppable):
    """One worker's turn at a job: its progress, checkpoints, lease and end."""

    def __init__(self, backend: Backend, job: JobRow, count_threads: Callable[..., int]) -> None:
        self.backend = backend
        self.count_threads = count_threads
        """The worker's share of its machine's cores, for one of so many tasks side by side."""
        self.job_id = job.id
        self.type = job.type
        self.number = job.attempt
        self.request = job.request
        self.allocate = partial(allocate_in, backend.settings.data_dir)
        self._checkpoint_key = job.checkpoint_key
        self._checkpoint_due = time.monotonic() + backend.settings.checkpoint_interval_s
        self._checkpointed = threading.Event()
        self._renewed_at = time.monotonic()
        self._progress = Progress()

    def report(self, step: dict[str, Any]) -> None:
        """Offer a progress event with a `phase`, and with `progress` from 0 to 1 if it is known."""
        self.check_cancelled()
        self._progress.offer(step)

    def succeed(
        self, commit: Callable[[Session], dict[str, Any]], notices: Iterable[Notice] = ()
    ) -> None:
        """End the job with the result of `commit`, which runs in the same transaction."""
        warnings = [asdict(notice) for notice in dict.fromkeys(notices)]

        def finish() -> None:
            with self._writing() as (session, job):
                if job.status == "cancelling":
                    raise Stopped
                job.result = commit(session)
                job.warnings = warnings
                job.progress = 1.0
                lifecycle.move(session, job, "succeeded")

        wait_out_outages(finish)

    def read_checkpoint(self) -> bytes | None:
        key = self._checkpoint_key
        return None if key is None else self.backend.storage.read(key)

    def offer_checkpoint(self, make: Callable[[], bytes]) -> None:
        """Save a checkpoint if one is due. The job goes on even if that fails."""
        started_at = time.monotonic()
        if started_at < self._checkpoint_due:
            return
        try:
            with (
                self.backend.storage.sealed_drafts({("checkpoints", ".bin"): make()}) as (draft,),
                self._writing() as (session, job),
            ):
                draft.adopt(session)
                lifecycle.record_checkpoint(session, job, draft.key)
        except (Unavailable, DiskFull) as error:
            log.warning("checkpoint skipped", reason=error.code)
        spacing = (time.monotonic() - started_at) / MAX_CHECKPOINT_SHARE
        interval = max(self.backend.settings.checkpoint_interval_s, spacing)
        self._checkpoint_due = time.monotonic() + interval
        self._checkpointed.set()

    def request_checkpoint(self, timeout: float) -> None:
        """From another thread: have the next offer saved, and wait a little for it."""
        self._checkpointed.clear()
        self._checkpoint_due = 0
        self._checkpointed.wait(timeout)

    def sync(self) -> None:
        """From another thread: store events, renew the lease, and notice a cancellation."""
        renewal = self._renewed_at + self.backend.settings.lease_s / RENEWALS_PER_LEASE
        with suppress(Unavailable, DiskFull, Stopped):
            with self.backend.database.read() as session:
                if not is_wanted(session, self.job_id, self.number):
                    self.stopped_at = self.stopped_at or time.monotonic()
                    return
            if self._progress.has_news or time.monotonic() >= renewal:
                with self._writing(is_durable=False) as (_, job):
                    job.heartbeat += 1
                self._renewed_at = time.monotonic()

    def end(self, change: Callable[[Session, JobRow], None]) -> None:
        """End this attempt by a change of `lifecycle`, unless it has ended already."""
        with suppress(Stopped), self._writing() as (session, job):
            change(session, job)

    @contextmanager
    def _writing(self, *, is_durable: bool = True) -> Iterator[tuple[Session, JobRow]]:
        with self.backend.database.write(is_durable=is_durable) as session:
            job = session.get(JobRow, self.job_id)
            if job is None or job.attempt != self.number or job.status not in ON_A_WORKER:
                raise Stopped
            for step in self._progress.take():
                job.progress = max(job.progress, min(float(step.get("progress", 0)), 1.0))
                lifecycle.add_event(session, job, "progress", {**step, "progress": job.progress})
            yield session, job
