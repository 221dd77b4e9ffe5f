"""What every call that starts a job shares: 202, `wait`, `Idempotency-Key` and the queue limit."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any

import orjson
import structlog
from fastapi import Depends, Query, Request, Response

from annealed.errors import Busy, Unavailable
from annealed.jobs import service
from annealed.jobs.kind import JobKind
from annealed.jobs.queue import JobQueue, QueueDep
from annealed.jobs.schemas import Job
from annealed.jobs.states import UNFINISHED
from annealed.store.idempotency import Idempotency
from annealed.web.dependencies import IdempotencyKey, KeyId
from annealed.web.problems import responses

log = structlog.get_logger()
MAX_WAIT_S = 300
"""Bounds how long a caller holds a connection for one answer. It can ask again."""

Wait = Annotated[
    float,
    Query(
        ge=0,
        le=MAX_WAIT_S,
        allow_inf_nan=False,
        description="Hold the answer until the job ends, for at most this many seconds.",
    ),
]
STARTS_JOB: dict[str, Any] = {"status_code": 202, "responses": responses(Busy)}
"""Arguments for the decorator of a route that starts a job."""


async def await_job(queue: JobQueue, job: Job, seconds: float) -> Job:
    if seconds and job.status in UNFINISHED:
        await queue.watcher.wait(job.id, seconds)
        # The job stands whether or not the database answers now, and the caller needs its id.
        with suppress(Unavailable):
            job = await asyncio.to_thread(service.get, queue.runtime, job.id)
    if job.status == "succeeded":
        # The caller's next request may well be for the model that the job made.
        await queue.runtime.snapshots.refresh()
    return job


@dataclass(frozen=True)
class Submission:
    """One call that starts a job."""

    queue: JobQueue
    request: Request
    response: Response
    key: str | None
    wait: float
    key_id: str | None

    async def start(
        self, kind: JobKind[Any], prepare: Callable[[], Awaitable[service.NewJob]]
    ) -> Job:
        """Queue the job that `prepare` returns, unless the call repeats or the queue is full."""
        # Neither the spacing of the body nor the order of its keys makes it another request.
        body = orjson.dumps(await self.request.json(), option=orjson.OPT_SORT_KEYS)
        call = Idempotency.of("jobs", self.key, self.request.scope["path"].encode(), body)
        async with self.queue.submitting:
            job = await asyncio.to_thread(service.recall_or_admit, self.queue.runtime, call)
        if job is None:
            new = await prepare()
            async with self.queue.submitting:
                job = await asyncio.to_thread(
                    service.submit, self.queue.runtime, kind.name, new, call, self.key_id
                )
            self.queue.submitted.ring()
            log.info("job submitted", job_id=job.id, type=job.type)
        self.response.headers["Location"] = f"/v1/jobs/{job.id}"
        return await await_job(self.queue, job, self.wait)


async def _submission(
    request: Request,
    response: Response,
    queue: QueueDep,
    key_id: KeyId,
    wait: Wait = 0,
    idempotency_key: IdempotencyKey = None,
) -> Submission:
    return Submission(queue, request, response, idempotency_key, wait, key_id)


SubmissionDep = Annotated[Submission, Depends(_submission)]
