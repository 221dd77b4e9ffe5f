"""Work that the server does in the background."""

import time
from collections.abc import Iterator
from typing import Any

from httpx_sse import EventSource

from annealed.client.errors import AnnealedError, JobFailed
from annealed.client.records import FINAL_STATUSES, Job, JobEvent, JobStatus
from annealed.client.transport import Resource, is_transient, route
from annealed.client.values import json_settings

_BRIEF_JOB_S = 0.5
"""A job that ends so soon is awaited in one call, with no stream of events and no bar."""
_RECONNECT_PAUSE_S = 0.5
"""Between tries to resume a stream, so that a server that is down is not called in a spin."""
_LONGEST_OUTAGE_S = 60
"""How long to keep trying. Jobs survive a restart of the server, so their followers should."""


class Jobs(Resource):
    def submit(self, **request: Any) -> Job:
        """Start training, with the fields of `POST /v1/jobs`, and return at once."""
        answer = self._transport.create(route("jobs"), json=json_settings(request))
        return Job.model_validate(answer)

    def get(self, job: Job | str) -> Job:
        return Job.model_validate(self._transport.get(route("jobs", job)))

    def list(self, *, status: JobStatus | None = None) -> Iterator[Job]:
        return self._transport.records(Job, route("jobs"), status=status)

    def cancel(self, job: Job | str) -> Job:
        path = route("jobs", job, "cancel")
        return Job.model_validate(self._transport.call("POST", path, repeatable=True))

    def delete(self, job: Job | str) -> None:
        """Forget a job that has ended. What it made stays."""
        self._transport.call("DELETE", route("jobs", job))

    def events(self, job: Job | str) -> Iterator[JobEvent]:
        """Every event of the job, once, until it ends. A broken stream resumes where it broke."""
        yield from self._follow(self.get(job))

    def wait(self, job: Job | str, *, progress: bool = False) -> Job:
        """The job once it has succeeded. Raises `JobFailed` if it ends in any other way."""
        brief_s = min(_BRIEF_JOB_S, self._transport.timeout / 2)
        job = Job.model_validate(self._transport.get(route("jobs", job), wait=brief_s))
        if job.status not in FINAL_STATUSES:
            events = self._follow(job)
            if progress:
                from annealed.client.progress import with_progress_bar

                events = with_progress_bar(events)
            for _ in events:
                pass
            job = self.get(job)
        if job.status != "succeeded":
            raise JobFailed(job)
        return job

    def _follow(self, job: Job) -> Iterator[JobEvent]:
        path = route("jobs", job, "events")
        headers: dict[str, str] = {}
        outage_began = None
        while True:
            try:
                with self._transport.stream("GET", path, headers=headers) as response:
                    outage_began = None
                    for sent in EventSource(response).iter_sse():
                        if not sent.data:
                            continue
                        headers["Last-Event-ID"] = sent.id
                        event = JobEvent(id=sent.id, type=sent.event, data=sent.json())
                        yield event
                        if event.type == "status" and event.data["status"] in FINAL_STATUSES:
                            return
            except AnnealedError as error:
                outage_began = outage_began or time.monotonic()
                if not is_transient(error) or time.monotonic() - outage_began > _LONGEST_OUTAGE_S:
                    raise
            time.sleep(_RECONNECT_PAUSE_S)
