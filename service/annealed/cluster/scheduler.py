"""The scheduler's process."""

import asyncio

import structlog
from distributed import Scheduler
from distributed.scheduler import TaskState

from annealed.cluster import connection
from annealed.settings import Settings

log = structlog.get_logger()


class QueueingScheduler(Scheduler):
    def is_rootish(self, ts: TaskState) -> bool:
        """Hold every task until a worker is free, as Dask does only for large groups of tasks.

        Otherwise a job is assigned at once, and may wait behind a long one while others overtake.
        """
        return True


def make_scheduler(settings: Settings, host: str, port: int) -> Scheduler:
    return QueueingScheduler(host=host, port=port, **connection.choose_server_options(settings))


def run_scheduler(settings: Settings, host: str, port: int) -> None:
    """Serve until killed. The scheduler holds nothing that the database does not."""
    connection.configure(settings)

    async def serve() -> None:
        async with make_scheduler(settings, host, port) as scheduler:
            scheduler.http_server.stop()
            log.info("scheduler started", host=host, port=port)
            await scheduler.finished()

    asyncio.run(serve())
