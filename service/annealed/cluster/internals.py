"""Every use of a part of Dask that its documents do not promise.

Any release may change these, so pyproject.toml bounds Dask's version from above. Before raising
the bound, read this module against the new source.
"""

import asyncio
from collections.abc import Callable
from typing import Any, NoReturn

from dask.utils import key_split
from distributed import Client, Scheduler, Worker
from distributed.scheduler import TaskState

SERVER_OPTIONS: dict[str, Any] = {
    # Dask opens an HTTP port regardless. A wildcard would make it probe for a route out.
    "dashboard_address": "127.0.0.1:0",
    # None is used, and that for spans would keep a record of every task for ever.
    "extensions": {},
}


class QueueingScheduler(Scheduler):
    def is_rootish(self, ts: TaskState) -> bool:
        """Hold every task until a worker is free, as Dask does only for large groups of tasks.

        Otherwise a job is assigned at once, and may wait behind a long one while others overtake.
        """
        return True


class ExitingWorker(Worker):
    """A worker that ends its process when it is closed. Dask's would wait for the running task."""

    exit_process: Callable[[str], NoReturn]

    async def close(self, *_: Any, reason: str = "closed", **__: Any) -> NoReturn:
        await asyncio.to_thread(self.exit_process, reason)
        raise AssertionError("the process has exited")


def close_http_port(server: Scheduler | Worker) -> None:
    server.http_server.stop()


def clear_task_names() -> None:
    """Empty Dask's cache of the names of the last 100,000 tasks."""
    key_split.cache_clear()


def is_running(client: Client | None) -> bool:
    return client is not None and client.status == "running"


def is_reconnecting(client: Client | None) -> bool:
    return client is not None and client.status == "connecting"


def count_free_workers(dask_scheduler: Scheduler) -> int:
    return sum(not worker.processing for worker in dask_scheduler.workers.values())


def list_started(keys: list[str], dask_scheduler: Scheduler) -> list[str]:
    """The keys of the tasks that are done, or have a worker to themselves."""
    tasks = [task for key in keys if (task := dask_scheduler.tasks.get(key))]
    return [
        str(task.key)
        for task in tasks
        if task.state == "memory"
        or (task.processing_on and len(task.processing_on.processing) == 1)
    ]
