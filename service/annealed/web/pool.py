"""Processes for the work that would stall the event loop: uploads and large bodies."""

import asyncio
import multiprocessing
import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from functools import partial
from typing import ParamSpec, TypeVar

import psutil
import structlog

from annealed.errors import Busy, Unavailable, translate
from annealed.logs import configure_logging
from annealed.processes.children import begin_child, start_fork_server
from annealed.settings import Settings
from annealed.store import backend

P = ParamSpec("P")
T = TypeVar("T")
PRELOAD = [
    "annealed.datasets.tasks",
    "annealed.jobs.training",
    "annealed.models.contents",
    "annealed.predictions.protocol.inference",
    "annealed.predictions.rows",
    "annealed.predictions.service",
    "annealed_engine.explanations",
    "annealed.datasets.bodies",
    "annealed.datasets.stored",
    "annealed_engine.columns.bulk",
]


def preload(settings: Settings) -> None:
    """Import what the pools run, in the background and without slowing the API's own start."""
    start_fork_server([__name__, *PRELOAD, *backend.list_drivers(settings)])
    for child in psutil.Process().children():
        child.nice(min(child.nice() + settings.worker_niceness // 2, 19))


def _prepare(settings: Settings) -> None:
    begin_child()
    configure_logging(settings.log_level)
    backend.connect(settings)


def _call(work: Callable[[], T]) -> T:
    try:
        return work()
    except Exception as error:
        if translate(error) is None:
            # A traceback does not survive the way back to the HTTP process.
            structlog.get_logger().exception("pool call failed")
        raise


class Pool:
    """Each process has an executor of its own, so that one that dies fails only its own request."""

    def __init__(self, settings: Settings, max_waiting: int) -> None:
        self._settings = settings
        self._max_waiting = max_waiting
        self._context = multiprocessing.get_context("forkserver")
        # The process used last is used next: its caches are warm.
        self._idle: asyncio.LifoQueue[ProcessPoolExecutor] = asyncio.LifoQueue()
        self._calls: set[asyncio.Task[object]] = set()
        self._waiting = 0

    async def start(self) -> None:
        first = await asyncio.to_thread(self._start_process)
        # The others are forked when first needed, which now takes milliseconds.
        for _ in range(self._settings.pool_processes - 1):
            self._idle.put_nowait(self._new_executor())
        self._idle.put_nowait(first)

    async def run(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Call a module-level function in another process, where `current_backend` works."""
        if self._idle.empty() and self._waiting >= self._max_waiting:
            raise Busy("server_busy", "Too many requests are waiting. Try again shortly.")
        self._waiting += 1
        try:
            executor = await self._idle.get()
        finally:
            self._waiting -= 1

        work = partial(function, *args, **kwargs)

        async def call() -> T:
            nonlocal executor
            try:
                try:
                    future = executor.submit(_call, work)
                except BrokenProcessPool:
                    executor = await asyncio.to_thread(self._start_process)
                    future = executor.submit(_call, work)
                return await asyncio.wrap_future(future)
            except BrokenProcessPool as error:
                detail = "The process that handled the request died, perhaps for lack of memory."
                raise Unavailable("process_died", detail) from error
            finally:
                self._idle.put_nowait(executor)

        # The process stays busy if the caller leaves, so it is not handed on before it is done.
        task = asyncio.create_task(call())
        self._calls.add(task)
        task.add_done_callback(self._calls.discard)
        return await asyncio.shield(task)

    def close(self) -> None:
        for process in multiprocessing.active_children():
            process.kill()
        while not self._idle.empty():
            self._idle.get_nowait().shutdown()

    def _start_process(self) -> ProcessPoolExecutor:
        executor = self._new_executor()
        with suppress(BrokenProcessPool):
            executor.submit(os.getpid).result()
        return executor

    def _new_executor(self) -> ProcessPoolExecutor:
        return ProcessPoolExecutor(1, self._context, _prepare, (self._settings,))
