"""Runs one job or subtask at a time, while a second thread keeps the lease and watches memory."""

import gc
import os
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

import structlog
from sqlalchemy.orm import Session

from annealed.cluster import machine
from annealed.cluster.helper import Helper
from annealed.errors import DiskFull, ServiceError, Unavailable, internal_error, translate
from annealed.jobs import lifecycle
from annealed.jobs.attempt import Attempt, Stopped, wait_out_outages
from annealed.jobs.kind import JobKind
from annealed.jobs.tables import JobRow
from annealed.resources import measure_anonymous_memory
from annealed.settings import MEBIBYTE
from annealed.store.backend import Backend

log = structlog.get_logger()
TICK_S = 0.1
"""How often memory and cancellation are checked, and so how late either may be noticed."""
STOP_GRACE_S = 1.0
"""How long a task has to notice that it was cancelled, before its process is replaced."""
LAST_CHECKPOINT_TIMEOUT_S = 1.0
"""How long a leaving worker waits for a checkpoint. It must fit within `LEAVE_TIMEOUT_S`."""
LEAVE_TIMEOUT_S = 4.0
"""A worker exits after this long even if the database has not taken its job back."""
OUTAGE_PAUSE_S = 2.0
"""Before a job is put back, so that an outage that no check sees does not retry it in a spin."""
MAX_IDLE_MEMORY_SHARE = 0.5
"""A worker that keeps more of its limit than this after a job is replaced."""

Change = Callable[[Session, JobRow], None]


class JobExecutor:
    def __init__(
        self, backend: Backend, slot: machine.WorkerSlot, kinds: Mapping[str, JobKind[Any]]
    ) -> None:
        self._kinds = kinds
        self.backend = backend
        self._slot = slot
        slot.vacate()
        self._helper = Helper(backend, slot, kinds)
        self._memory_limit = backend.settings.choose_worker_memory()
        self._inherited_bytes = measure_anonymous_memory()
        # Not in a thread: loading a library can deadlock with a job that lists those loaded.
        for kind in kinds.values():
            # A full disk cannot cache compiled code. That is for a job to report, if it lasts.
            with suppress(OSError):
                kind.warm_up()
        # Or the collection after each job would walk all that was loaded, for longer than the job.
        gc.collect()
        gc.freeze()
        self._idle_bytes = self._measure_own_memory()
        self._attempt: Attempt | None = None
        self._claiming = threading.Lock()
        # Apart, so that a database that hangs does not blind the watch on memory.
        for chore in (self._sync, self._watch):
            threading.Thread(target=_repeat, args=(chore,), daemon=True).start()

    def run_job(self, job_id: str, generation: int) -> None:
        self._helper.forget()
        with structlog.contextvars.bound_contextvars(job_id=job_id), self._slot.occupied():
            attempt = wait_out_outages(partial(self._claim, job_id, generation))
            if attempt is None:
                return
            log.info("job started", type=attempt.type, attempt=attempt.number, pid=os.getpid())
            try:
                if change := self._execute(attempt):
                    wait_out_outages(partial(attempt.end, change))
            finally:
                self._attempt = None
            self._shed_memory()

    def run_subtask(self, job_id: str, attempt: int, subtask: bytes) -> bytes | None:
        with structlog.contextvars.bound_contextvars(job_id=job_id), self._slot.occupied():
            return self._helper.run_subtask(job_id, attempt, subtask)

    def leave(self, reason: str, change: Change | None = None) -> NoReturn:
        """End the process. Unless `change` ends its job, that is left for another to resume."""
        threading.Timer(LEAVE_TIMEOUT_S, os._exit, (0,)).start()
        self._claiming.acquire()
        if attempt := self._attempt:
            if change is None:
                attempt.request_checkpoint(LAST_CHECKPOINT_TIMEOUT_S)
            with suppress(Unavailable, DiskFull):
                attempt.end(change or lifecycle.release)
        log.info("worker stopped", pid=os.getpid(), reason=reason)
        os._exit(0)

    def _claim(self, job_id: str, generation: int) -> Attempt | None:
        with self._claiming:
            with self.backend.database.write(is_durable=False) as session:
                job = lifecycle.claim(session, job_id, generation)
            self._attempt = (
                None if job is None else Attempt(self.backend, job, self._slot.count_threads)
            )
            return self._attempt

    def _execute(self, attempt: Attempt) -> Change | None:
        """Do the job's task. If that does not succeed, return what is to become of the job."""
        try:
            try:
                kind = self._kinds[attempt.type]
                kind.run(attempt, kind.request.model_validate(attempt.request))
            except Unavailable as outage:
                log.warning("job interrupted", reason=outage.code, exc_info=True)
                if outage.code == "storage_refused":
                    raise
                wait_out_outages(self.backend.storage.file_store.check, attempt.check_cancelled)
                time.sleep(OUTAGE_PAUSE_S)
                return partial(lifecycle.postpone, outage=outage)
        except Stopped:
            log.info("job stopped")
            return lifecycle.release
        except Exception as cause:
            error = self._out_of_memory() if isinstance(cause, MemoryError) else translate(cause)
            if error is None:
                log.exception("job failed")
                error = internal_error()
            else:
                log.info("job failed", code=error.code)
            return partial(lifecycle.fail, error=error)
        log.info("job succeeded")
        return None

    def _measure_own_memory(self) -> int:
        """The worker's growth. The pages that it began with are shared by every process."""
        return measure_anonymous_memory() - self._inherited_bytes

    def _shed_memory(self) -> None:
        """Exit if the job left much memory behind, which would count against the next."""
        gc.collect()
        if (
            self._measure_own_memory() - self._idle_bytes
            > self._memory_limit * MAX_IDLE_MEMORY_SHARE
        ):
            self.leave("memory was not returned")

    def _sync(self) -> None:
        if attempt := self._attempt:
            attempt.sync()
        self._helper.sync()

    def _watch(self) -> None:
        work = self._attempt or self._helper.subtask
        if work is None:
            return
        if self._measure_own_memory() > self._memory_limit:
            self.leave("out of memory", partial(lifecycle.fail, error=self._out_of_memory()))
        if work.stopped_at is not None and time.monotonic() - work.stopped_at > STOP_GRACE_S:
            self.leave("a task did not stop", lifecycle.release)

    def _out_of_memory(self) -> ServiceError:
        return ServiceError(
            "out_of_memory",
            f"The job needed more than a worker's {self._memory_limit // MEBIBYTE} MiB of memory. "
            "Ask for a smaller model, run fewer workers, or raise ANNEALED_WORKER_MEMORY_BYTES.",
        )


def _repeat(chore: Callable[[], None]) -> None:
    while True:
        time.sleep(TICK_S)
        try:
            chore()
        except Exception:
            log.exception("chore failed")
