"""A free worker running another job's subtasks, for as long as no job of its own is waiting."""

import pickle
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import structlog
from sqlalchemy import select

from annealed.cluster.machine import WorkerSlot
from annealed.errors import DiskFull, Unavailable
from annealed.jobs.arrays import allocate_in
from annealed.jobs.attempt import Stoppable, Stopped, is_wanted
from annealed.jobs.kind import JobKind, SubtaskRunner
from annealed.jobs.tables import JobRow
from annealed.store.backend import Backend
from annealed_engine.learners.base import Context

log = structlog.get_logger()
GIVE_WAY_AFTER_S = 0.3
"""Long enough for an idle worker, or one whose subtask is nearly done, to take the job instead."""


@dataclass
class _HelpedJob:
    """The job whose subtasks a worker runs, with its rows once they are read."""

    backend: Backend
    kinds: Mapping[str, JobKind[Any]]
    job_id: str
    attempt: int

    @cached_property
    def runner(self) -> SubtaskRunner:
        with self.backend.database.read() as session:
            job = session.get_one(JobRow, self.job_id)
        kind = self.kinds[job.type]
        assert kind.open_subtasks is not None
        allocate = partial(allocate_in, self.backend.settings.data_dir)
        return kind.open_subtasks(self.backend, kind.request.model_validate(job.request), allocate)


class Helper:
    """The part of a worker that runs borrowed subtasks, and keeps their job's rows in between."""

    def __init__(
        self, backend: Backend, slot: WorkerSlot, kinds: Mapping[str, JobKind[Any]]
    ) -> None:
        self._kinds = kinds
        self._backend = backend
        self._slot = slot
        self._helped: _HelpedJob | None = None
        self._queue_head: tuple[str | None, float] = None, 0.0
        self.subtask: Stoppable | None = None

    def run_subtask(self, job_id: str, attempt: int, message: bytes) -> bytes | None:
        """The pickled result, or `None` to leave the subtask to the job's own worker.

        A message with no subtask only has the runner made, which reads the rows.
        """
        helped = self._helped
        if helped is None or (helped.job_id, helped.attempt) != (job_id, attempt):
            log.info("helping a job")
            helped = self._helped = _HelpedJob(self._backend, self._kinds, job_id, attempt)
        self.subtask = subtask = Stoppable()
        try:
            work, side_by_side = pickle.loads(message)
            context = Context(
                threads=self._slot.count_threads(side_by_side),
                check_cancelled=subtask.check_cancelled,
            )
            run = helped.runner
            return None if work is None else pickle.dumps(run(work, context))
        except (Stopped, Exception) as error:
            log.debug("subtask handed back", reason=type(error).__name__)
            return None
        finally:
            self.subtask = None

    def forget(self) -> None:
        """Free the rows of the job that was being helped."""
        self._helped = None

    def sync(self) -> None:
        """From another thread: stop a subtask whose job has ended, or which keeps a job waiting."""
        helped, subtask = self._helped, self.subtask
        if helped is None:
            return
        with suppress(Unavailable, DiskFull):
            with self._backend.database.read() as session:
                is_over = not is_wanted(session, helped.job_id, helped.attempt)
                queued = select(JobRow.id).where(JobRow.status == "queued").order_by(JobRow.id)
                head = session.scalar(queued.limit(1))
            now = time.monotonic()
            if head != self._queue_head[0]:
                self._queue_head = head, now
            is_in_the_way = head is not None and now - self._queue_head[1] > GIVE_WAY_AFTER_S
            if subtask is not None and (is_over or is_in_the_way):
                subtask.stopped_at = subtask.stopped_at or now
            if is_over and self._helped is helped:
                self.forget()
