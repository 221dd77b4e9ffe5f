"""An HTTP process's Dask client."""

import asyncio
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from typing import TypeAlias

import structlog
from distributed import Client, Future, fire_and_forget

from annealed.cluster import connection, internals, tasks
from annealed.settings import Settings
from annealed.store.database import microseconds_of

log = structlog.get_logger()
CLOSE_TIMEOUT_S = 1
"""Short, so that a scheduler that is gone does not hold up a shutdown or a reconnection."""
RECONNECT_TIMEOUT_S = 11
"""Just past the 10 s for which the client tries to reconnect by itself."""

JobTask: TypeAlias = tuple[str, int]
"""A job's id and generation."""


class Dispatcher:
    """Keeps one Dask task submitted for each job that should run."""

    def __init__(self, settings: Settings, on_task_end: Callable[[], None]) -> None:
        self._settings = settings
        connection.configure(settings)
        self._on_task_end = on_task_end
        self._client: Client | None = None
        self._futures: dict[JobTask, Future[None]] = {}

    @property
    def is_connected(self) -> bool:
        return internals.is_running(self._client)

    async def connect(self) -> None:
        # After a break the client tries to reconnect by itself. If that attempt raises, as when it
        # meets the dying scheduler's socket, the client says "connecting" for ever.
        with suppress(TimeoutError):
            async with asyncio.timeout(RECONNECT_TIMEOUT_S):
                while internals.is_reconnecting(self._client):
                    await asyncio.sleep(connection.POLL_INTERVAL_S)
        while not self.is_connected:
            await self.close()
            await connection.await_scheduler(self._settings)
            self._client = Client(
                self._settings.scheduler,
                security=connection.credentials(self._settings),
                asynchronous=True,
                set_as_default=False,
            )
            try:
                await self._client
            except Exception:
                log.warning("the scheduler refused the connection", exc_info=True)
                await asyncio.sleep(connection.RECONNECT_PAUSE_S)

    def list_ended(self) -> set[JobTask]:
        """Tasks that returned or raised. Those cut off with the connection may still be running."""
        ended = ("finished", "error")
        return {task for task, future in self._futures.items() if future.status in ended}

    def keep_submitted(self, wanted: Collection[JobTask]) -> None:
        """Submit the tasks that are new, and forget those that are no longer wanted."""
        if not self.is_connected:
            return
        live = {task: future for task, future in self._futures.items() if not future.cancelled()}
        self._futures = {task: live.get(task) or self._submit(*task) for task in wanted}

    async def close(self) -> None:
        client, self._client = self._client, None
        self._futures.clear()
        if client is not None:
            with suppress(Exception):
                await asyncio.wait_for(client.close(), CLOSE_TIMEOUT_S)

    def _submit(self, job_id: str, generation: int) -> "Future[None]":
        assert self._client is not None
        future: Future[None] = self._client.submit(
            tasks.run_job,
            job_id,
            generation,
            key=f"job-{job_id}-{generation}",
            priority=-microseconds_of(job_id),
        )
        # Otherwise the scheduler would drop the task with this process, even while it runs.
        fire_and_forget(future)
        future.add_done_callback(partial(self._report_end, asyncio.get_running_loop()))
        return future

    def _report_end(self, loop: asyncio.AbstractEventLoop, _: "Future[None]") -> None:
        """Tell the loop that a task ended. Dask's thread may call this after the loop closed."""
        with suppress(RuntimeError):
            loop.call_soon_threadsafe(self._on_task_end)
