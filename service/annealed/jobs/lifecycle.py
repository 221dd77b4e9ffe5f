"""Every change to a job's state. Each runs inside its caller's write transaction."""

from typing import Any

from sqlalchemy import delete
from sqlalchemy.orm import Session

from annealed.errors import ServiceError
from annealed.jobs.durations import count_duration
from annealed.jobs.schemas import Job
from annealed.jobs.states import TRANSITIONS, UNFINISHED, Status
from annealed.jobs.tables import EventRow, JobRow, PinRow
from annealed.store import storage
from annealed.store.database import now

MAX_CRASHES = 3
"""One or two may be bad luck. A job that kills a third worker would go on killing them."""
MAX_OUTAGES = 10
"""A job that meets an outage this often with no checkpoint between is likely its cause."""


def add_event(session: Session, job: JobRow, kind: str, data: dict[str, Any]) -> None:
    job.event_count += 1
    session.add(EventRow(job_id=job.id, number=job.event_count, type=kind, data=data))


def announce(session: Session, job: JobRow) -> None:
    shown = Job.model_validate(job).model_dump(mode="json", exclude={"request"})
    add_event(session, job, "status", shown)


def move(session: Session, job: JobRow, status: Status) -> None:
    assert status in TRANSITIONS[job.status], f"a job cannot go from {job.status} to {status}"
    # The job's changes are written once, at the end.
    with session.no_autoflush:
        job.status = status
        if status not in UNFINISHED:
            job.finished_at = now()
            session.connection().execute(delete(PinRow).where(PinRow.job_id == job.id))
            _replace_checkpoint(session, job, None)
            count_duration(session, job)
        announce(session, job)


def claim(session: Session, job_id: str, generation: int) -> JobRow | None:
    """Begin a new attempt, unless the task is out of date or the job should not run again."""
    job = session.get(JobRow, job_id)
    if job is None or job.generation != generation or job.status not in UNFINISHED:
        return None
    if job.status == "cancelling":
        move(session, job, "cancelled")
        return None
    # Dask reruns a killed task without telling anyone, so only a claim can count crashes.
    job.crashes = job.crashes + 1 if job.is_at_risk else 0
    if job.crashes >= MAX_CRASHES:
        detail = (
            f"The job's worker died or froze {job.crashes} times in a row without making "
            "progress. The usual cause is a lack of memory."
        )
        fail(session, job, ServiceError("worker_lost", detail))
        return None
    job.attempt += 1
    job.is_at_risk = True
    job.started_at = job.started_at or now()
    move(session, job, "running")
    return job


def requeue(session: Session, job: JobRow) -> None:
    """Take the job from its worker, whose writes are refused from now on."""
    move(session, job, "cancelled" if job.status == "cancelling" else "queued")


def release(session: Session, job: JobRow) -> None:
    """Hand the job back, through no fault of its own."""
    job.is_at_risk = False
    requeue(session, job)


def postpone(session: Session, job: JobRow, outage: ServiceError) -> None:
    """Hand the job back after an outage, unless it meets one every time."""
    job.outages += 1
    if job.outages < MAX_OUTAGES:
        release(session, job)
    else:
        fail(session, job, outage)


def fail(session: Session, job: JobRow, error: ServiceError) -> None:
    if job.status == "cancelling":
        move(session, job, "cancelled")
        return
    job.error = {"code": error.code, "detail": error.detail}
    move(session, job, "failed")


def record_checkpoint(session: Session, job: JobRow, key: str) -> None:
    _replace_checkpoint(session, job, key)
    job.is_at_risk = False
    job.outages = 0
    add_event(session, job, "checkpoint", {"attempt": job.attempt, "progress": job.progress})


def _replace_checkpoint(session: Session, job: JobRow, key: str | None) -> None:
    if job.checkpoint_key is not None:
        storage.discard(session, job.checkpoint_key)
    job.checkpoint_key = key
