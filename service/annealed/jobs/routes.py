import asyncio
from typing import Annotated, Any

from fastapi import APIRouter, Header, Response
from fastapi.responses import StreamingResponse

from annealed.errors import Busy, Conflict, Invalid
from annealed.jobs import service
from annealed.jobs.events import stream_events
from annealed.jobs.queue import QueueDep
from annealed.jobs.schemas import Job
from annealed.jobs.states import Status
from annealed.jobs.submission import Wait, await_job
from annealed.store.backend import with_backend
from annealed.store.pagination import Page
from annealed.web.dependencies import PagingDep, RuntimeDep
from annealed.web.json_route import JsonRoute
from annealed.web.problems import responses
from annealed_engine.columns.names import listing

router = APIRouter(prefix="/v1/jobs", tags=["jobs"], route_class=JsonRoute)


class EventStream(StreamingResponse):
    media_type = "text/event-stream"


_EVENT_FIELDS = {name: {"type": "string"} for name in ("id", "event", "data")}
_EVENT = {"type": "object", "properties": _EVENT_FIELDS}
_EVENTS: dict[int | str, dict[str, Any]] = {
    200: {"content": {EventStream.media_type: {"schema": _EVENT}}}
}


@router.get("", response_model=Page[Job], responses=responses(Busy))
async def list_jobs(
    runtime: RuntimeDep,
    queue: QueueDep,
    paging: PagingDep,
    status: Status | None = None,
    type: str | None = None,
) -> Response:
    """Jobs, newest first."""
    if type is not None and type not in queue.job_types:
        raise Invalid("invalid_request", f"type: give one of {listing(list(queue.job_types))}.")
    page = await runtime.quick_pool.respond(with_backend, service.list_jobs, paging, status, type)
    await runtime.snapshots.refresh()
    return page


@router.get("/{job_id}")
async def get_job(queue: QueueDep, job_id: str, wait: Wait = 0) -> Job:
    return await await_job(queue, await asyncio.to_thread(service.get, queue.runtime, job_id), wait)


@router.get("/{job_id}/events", response_class=EventStream, status_code=200, responses=_EVENTS)
async def follow_job(
    queue: QueueDep,
    job_id: str,
    last_event_id: Annotated[int, Header(alias="Last-Event-ID", ge=0, lt=2**53)] = 0,
) -> EventStream:
    """Server-sent `status`, `progress` and `checkpoint` events, until the job ends."""
    await asyncio.to_thread(service.get, queue.runtime, job_id)
    unbuffered = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    return EventStream(stream_events(queue, job_id, last_event_id), headers=unbuffered)


@router.post("/{job_id}/cancel", responses=responses(Conflict))
async def cancel_job(queue: QueueDep, job_id: str) -> Job:
    """Cancel a queued job at once. A running job is `cancelling` until its worker has stopped."""
    job = await asyncio.to_thread(service.cancel, queue.runtime, job_id)
    queue.watcher.look_now()
    return job


@router.delete("/{job_id}", status_code=204, responses=responses(Conflict))
def delete_job(runtime: RuntimeDep, job_id: str) -> None:
    """Delete a job that has ended, with its events. What it made stays."""
    service.remove(runtime, job_id)
