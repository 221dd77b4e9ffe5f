"""A job's events as a stream of server-sent events."""

import asyncio
from collections.abc import AsyncIterator

import orjson

from annealed.errors import NotFound, Unavailable
from annealed.jobs import service
from annealed.jobs.queue import JobQueue
from annealed.jobs.tables import EventRow

KEEP_ALIVE_S = 15
"""Well within the minute after which proxies commonly close a silent connection."""
KEEP_ALIVE = b": waiting\n\n"


async def stream_events(queue: JobQueue, job_id: str, after: int) -> AsyncIterator[bytes]:
    runtime = queue.runtime
    while True:
        try:
            events, are_last = await asyncio.to_thread(service.read_events, runtime, job_id, after)
        except Unavailable:
            events, are_last = [], False
        except NotFound:  # it has ended, and been deleted
            return
        if are_last:
            # The caller's next request may well be for the model that the job made.
            await runtime.snapshots.refresh()
        if events:
            after = events[-1].number
            yield b"".join(map(_encode, events))
        if are_last or runtime.stopping.is_set():
            return
        if not events:
            yield KEEP_ALIVE
        await queue.watcher.wait(job_id, KEEP_ALIVE_S, after_event=after)


def _encode(event: EventRow) -> bytes:
    head = f"id: {event.number}\nevent: {event.type}\ndata: "
    return head.encode() + orjson.dumps(event.data) + b"\n\n"
