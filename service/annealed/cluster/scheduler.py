"""The scheduler's process."""

import asyncio

import structlog
from distributed import Scheduler

from annealed.cluster import connection, internals
from annealed.settings import Settings

log = structlog.get_logger()


def make_scheduler(settings: Settings, host: str, port: int) -> Scheduler:
    options = connection.choose_server_options(settings)
    return internals.QueueingScheduler(host=host, port=port, **options)


def run_scheduler(settings: Settings, host: str, port: int) -> None:
    """Serve until killed. The scheduler holds nothing that the database does not."""
    connection.configure(settings)

    async def serve() -> None:
        async with make_scheduler(settings, host, port) as scheduler:
            internals.close_http_port(scheduler)
            log.info("scheduler started", host=host, port=port)
            await scheduler.finished()

    asyncio.run(serve())
