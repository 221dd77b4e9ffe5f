"""A free worker running another job's trials, for as long as no job of its own is waiting."""

import pickle
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial

import structlog
from sqlalchemy import select

from annealed.cluster.machine import Seat
from annealed.errors import DiskFull, Unavailable
from annealed.jobs.arrays import allocate_in
from annealed.jobs.run import Stopped, is_wanted
from annealed.jobs.tables import JobRow
from annealed.jobs.training import open_study
from annealed.store.backend import Backend
from annealed_engine.learners.base import Context
from annealed_engine.selection.study import Study

log = structlog.get_logger()
GIVE_WAY_AFTER_S = 0.3
"""Long enough for an idle worker, or one whose trial is nearly done, to take the job instead."""


@dataclass
class _Engagement:
    backend: Backend
    job_id: str
    attempt: int

    @cached_property
    def study(self) -> Study:
        with self.backend.database.read() as session:
            request = session.get_one(JobRow, self.job_id).request
        allocate = partial(allocate_in, self.backend.settings.data_dir)
        return open_study(self.backend, request, allocate)


@dataclass
class Trial:
    stopped_at: float | None = None

    def pulse(self) -> None:
        if self.stopped_at is not None:
            raise Stopped


class Helper:
    def __init__(self, backend: Backend, seat: Seat) -> None:
        self._backend = backend
        self._seat = seat
        self._engagement: _Engagement | None = None
        self._queue_head: tuple[str | None, float] = None, 0.0
        self.trial: Trial | None = None

    def run_trial(self, job_id: str, attempt: int, message: bytes) -> bytes | None:
        """The pickled result, or `None` to leave the trial to the job's own worker."""
        engagement = self._engagement
        if engagement is None or (engagement.job_id, engagement.attempt) != (job_id, attempt):
            log.info("helping a job")
            engagement = self._engagement = _Engagement(self._backend, job_id, attempt)
        self.trial = trial = Trial()
        try:
            task, side_by_side = pickle.loads(message)
            context = Context(threads=self._seat.count_threads(side_by_side), pulse=trial.pulse)
            return pickle.dumps(engagement.study.run(task, context))
        except (Stopped, Exception) as error:
            log.debug("trial handed back", reason=type(error).__name__)
            return None
        finally:
            self.trial = None

    def forget(self) -> None:
        """Free the rows of the job that was being helped."""
        self._engagement = None

    def keep_up(self) -> None:
        """From another thread: stop a trial whose job has ended, or which keeps a job waiting."""
        engagement, trial = self._engagement, self.trial
        if engagement is None:
            return
        with suppress(Unavailable, DiskFull):
            with self._backend.database.read() as session:
                is_over = not is_wanted(session, engagement.job_id, engagement.attempt)
                queued = select(JobRow.id).where(JobRow.status == "queued").order_by(JobRow.id)
                head = session.scalar(queued.limit(1))
            now = time.monotonic()
            if head != self._queue_head[0]:
                self._queue_head = head, now
            is_in_the_way = head is not None and now - self._queue_head[1] > GIVE_WAY_AFTER_S
            if trial is not None and (is_over or is_in_the_way):
                trial.stopped_at = trial.stopped_at or now
            if is_over and self._engagement is engagement:
                self.forget()
