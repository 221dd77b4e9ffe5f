"""What the API does with jobs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from prometheus_client.core import GaugeMetricFamily, Metric
from sqlalchemy import exists, func, select
from sqlalchemy.orm import Bundle, Session

from annealed.errors import Busy, Conflict, NotFound
from annealed.jobs import lifecycle
from annealed.jobs.durations import read_durations
from annealed.jobs.schemas import Job
from annealed.jobs.states import UNFINISHED, Status
from annealed.jobs.tables import EventRow, JobRow, PinRow
from annealed.store.backend import Backend
from annealed.store.database import Base
from annealed.store.idempotency import Idempotency, forget
from annealed.store.pagination import Page, Paging, paginate

EVENTS_PER_READ = 500
"""Bounds one query and one write to a stream, for a caller who is far behind."""
_SHOWN: Bundle[Any] = Bundle("job", *(getattr(JobRow, field) for field in Job.model_fields))
"""A list is read without making a `JobRow` of each item."""
_QUEUE_LENGTH = select(func.count()).where(JobRow.status == "queued")

Pin: TypeAlias = tuple[type[Base], str]


@dataclass(frozen=True)
class NewJob:
    """A checked request, ready to be queued."""

    request: dict[str, Any]
    pins: Sequence[Pin] = ()
    """The table and id of each dataset and model that the job needs."""
    reserve: Callable[[Session, JobRow], None] | None = None
    """Settles what depends on other jobs, in the transaction that stores this one."""


def recall_or_admit(backend: Backend, call: Idempotency) -> Job | None:
    """Before a request is examined: answer a repeated call, and refuse if the queue is full."""
    with backend.database.read() as session:
        return _recall_or_admit(backend, session, call)


def submit(
    backend: Backend, job_type: str, new: NewJob, call: Idempotency, key_id: str | None = None
) -> Job:
    with backend.database.write() as session:
        if earlier := _recall_or_admit(backend, session, call):
            return earlier
        for table, resource_id in new.pins:
            if not session.scalar(select(exists().where(table.__table__.c.id == resource_id))):
                kind = table.__tablename__.removesuffix("s")
                raise NotFound(f"{kind}_not_found", f"The {kind} {resource_id} has been deleted.")
        job = JobRow(type=job_type, request=new.request, key_id=key_id)
        session.add(job)
        session.flush()
        pinned = {resource_id for _, resource_id in new.pins}
        session.add_all(PinRow(job_id=job.id, resource_id=resource_id) for resource_id in pinned)
        if new.reserve is not None:
            new.reserve(session, job)
        lifecycle.announce(session, job)
        call.remember(session, job.id)
        return Job.model_validate(job)


def _recall_or_admit(backend: Backend, session: Session, call: Idempotency) -> Job | None:
    if job_id := call.recall(session):
        return Job.model_validate(_find(session, job_id))
    limit = backend.settings.max_queued_jobs
    if session.scalars(_QUEUE_LENGTH).one() >= limit:
        raise Busy("queue_full", f"The queue is full at {limit} jobs. Try again later.")
    return None


def get(backend: Backend, job_id: str) -> Job:
    with backend.database.read() as session:
        return Job.model_validate(_find(session, job_id))


def list_jobs(
    backend: Backend, paging: Paging, status: Status | None, job_type: str | None
) -> Page[Job]:
    query = select(_SHOWN)
    if status is not None:
        query = query.where(JobRow.status == status)
    if job_type is not None:
        query = query.where(JobRow.type == job_type)
    with backend.database.read() as session:
        return paginate(session, query, JobRow.id, paging, Job.model_validate)


def cancel(backend: Backend, job_id: str) -> Job:
    with backend.database.write() as session:
        job = _find(session, job_id)
        if job.status == "queued":
            lifecycle.move(session, job, "cancelled")
        elif job.status == "running":
            lifecycle.move(session, job, "cancelling")
        elif job.status in ("succeeded", "failed"):
            raise Conflict("job_finished", f"The job {job_id} has already {job.status}.")
        return Job.model_validate(job)


def remove(backend: Backend, job_id: str) -> None:
    with backend.database.write() as session:
        job = _find(session, job_id)
        if job.status in UNFINISHED:
            detail = f"The job {job_id} is {job.status}. Wait for it to end, or cancel it."
            raise Conflict("job_unfinished", detail)
        forget(session, job.id)
        session.delete(job)


def read_events(backend: Backend, job_id: str, after: int) -> tuple[Sequence[EventRow], bool]:
    """The next events, and whether they are the last that there will be."""
    with backend.database.read() as session:
        job = _find(session, job_id)
        query = select(EventRow).where(EventRow.job_id == job_id, EventRow.number > after)
        events = session.scalars(query.order_by(EventRow.number).limit(EVENTS_PER_READ)).all()
        return events, job.status not in UNFINISHED and after + len(events) >= job.event_count


def refuse_if_pinned(session: Session, resource_id: str) -> None:
    """Refuse to delete what a job needs. Call this in the transaction that deletes it."""
    pins = select(PinRow.job_id).where(PinRow.resource_id == resource_id)
    if job_id := session.scalar(pins.limit(1)):
        detail = f"The job {job_id} needs {resource_id}. Wait for it to end, or cancel it."
        raise Conflict("in_use", detail)


def collect_metrics(backend: Backend) -> tuple[Metric, Metric]:
    """For Prometheus. Jobs run anywhere, so their figures come from the database."""
    query = select(JobRow.status, func.count()).where(JobRow.status.in_(UNFINISHED))
    with backend.database.read() as session:
        counts = dict(session.execute(query.group_by(JobRow.status)).all())
        durations = read_durations(session)
    unfinished = GaugeMetricFamily("annealed_jobs", "Unfinished jobs.", labels=["status"])
    for status in UNFINISHED:
        unfinished.add_metric([status], counts.get(status, 0))
    return unfinished, durations


def _find(session: Session, job_id: str) -> JobRow:
    job = session.get(JobRow, job_id) if job_id.isalnum() else None
    if job is None:
        raise NotFound("job_not_found", f"There is no job {job_id!r}.")
    return job
