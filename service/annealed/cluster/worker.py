"""A worker's process. It never shuts down in part: it hands its job back and exits."""

import asyncio
import itertools
import os
import signal
import time
from collections.abc import Mapping
from typing import Any

import structlog
from sqlalchemy import inspect

from annealed.cluster import connection, internals
from annealed.cluster.executor import JobExecutor
from annealed.cluster.machine import WorkerSlot
from annealed.jobs.attempt import wait_out_outages
from annealed.jobs.kind import JobKind
from annealed.jobs.tables import JobRow
from annealed.settings import Settings
from annealed.store import backend
from annealed.store.database import Database

log = structlog.get_logger()

WARN_INTERVAL_S = 30
"""Often enough to be seen in a log, without filling it."""


class JobWorker(internals.ExitingWorker):
    job_executor: JobExecutor


def _await_tables(database: Database) -> None:
    """Wait for the tables: on the wrong database, a worker would take jobs and run none."""

    def has_tables() -> bool:
        with database.read() as session:
            return inspect(session.connection()).has_table(JobRow.__tablename__)

    for tries in itertools.count():
        if wait_out_outages(has_tables):
            return
        if tries % WARN_INTERVAL_S == 0:
            log.warning("waiting for the database to be migrated; check ANNEALED_DATABASE_URL")
        time.sleep(1)


def run_worker(settings: Settings, slot: WorkerSlot, kinds: Mapping[str, JobKind[Any]]) -> None:
    os.nice(settings.worker_niceness)
    connection.configure(settings)
    executor = JobExecutor(backend.connect(settings), slot, kinds)
    executor.backend.storage.sweep_scratch()
    _await_tables(executor.backend.database)

    async def serve(folder: str) -> None:
        host = await connection.await_scheduler(settings)
        worker = JobWorker(
            settings.scheduler,
            host=host,
            nthreads=1,
            # Dask counts mapped files as memory; the executor watches private memory instead.
            memory_limit=0,
            local_directory=folder,
            death_timeout=connection.CONNECT_TIMEOUT_S,
            **connection.choose_server_options(settings),
        )
        worker.job_executor, worker.exit_process = executor, executor.leave
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(
            signal.SIGTERM, lambda: loop.run_in_executor(None, executor.leave, "SIGTERM")
        )
        await worker
        internals.close_http_port(worker)
        log.info("worker started", pid=os.getpid())
        await worker.finished()  # type: ignore[no-untyped-call]

    with executor.backend.storage.scratch() as folder:
        asyncio.run(serve(str(folder)))
