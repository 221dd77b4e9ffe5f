"""Processes for the work that would stall the event loop: uploads, large bodies and large answers.

The supervisor keeps them alive, and gives each a channel from its HTTP process. A call has a
connection of its own, handed over that channel. So a process that dies fails only the call that it
was making, and the next waits in the channel for its replacement.

That also lets the HTTP process end a call that takes too much memory, or whose client has gone. It
watches from outside, because native code can hold a process's interpreter for as long as it likes.
"""

import asyncio
import gc
import os
import pickle
import signal
import socket
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from typing import cast

import psutil
import pydantic_core
import structlog
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import Receive

from annealed.errors import Busy, ServiceError, TooLarge, Unavailable, internal_error, translate
from annealed.logs import request_id
from annealed.resources import measure_anonymous_memory, measure_total_memory
from annealed.settings import MEBIBYTE, Settings
from annealed.store.backend import P, T, connect

log = structlog.get_logger()
WATCH_INTERVAL_S = 0.02
"""A process can fill some tens of megabytes in this time, by which it may pass its limit."""
GRACE_S = 1
"""How long an abandoned call may go on. A short one is cheaper to finish than to replace."""
INTERRUPT = signal.SIGUSR1

client_messages: ContextVar[Receive] = ContextVar("client_messages")
"""The ASGI `receive` of the current request, which tells when its client has gone."""
_growth: dict["_Call", int] = {}
"""The bytes that each running call has taken, in all the pools of this HTTP process."""


class Pool:
    """Some of those processes, and the calls that wait for them."""

    def __init__(
        self, channels: Sequence[socket.socket], max_waiting: int, settings: Settings
    ) -> None:
        self._max_waiting = max_waiting
        self._max_memory_bytes = _choose_memory_limit(settings)
        # The process used last is used next: its caches are warm.
        self._idle: asyncio.LifoQueue[socket.socket] = asyncio.LifoQueue()
        for channel in channels:
            self._idle.put_nowait(channel)
        self._threads = ThreadPoolExecutor(max(len(channels), 1), "pool")
        self._waiting = 0

    async def run(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Call a module-level function in another process, where `current_backend` works.

        The call lasts no longer than the current request, whose body must have been read.
        """
        departure = asyncio.create_task(_await_departure())
        try:
            channel = await self._take_idle(departure)
            try:
                outcome = await self._call(channel, partial(function, *args, **kwargs), departure)
            finally:
                self._idle.put_nowait(channel)
        finally:
            departure.cancel()
        if isinstance(outcome, ServiceError):
            raise outcome
        return cast(T, outcome)

    async def respond(
        self, function: Callable[P, object], *args: P.args, **kwargs: P.kwargs
    ) -> Response:
        """Like `run`, with the result as a JSON response, so that the loop never builds it."""
        body = await self.run(_as_json, partial(function, *args, **kwargs))
        return Response(body, media_type="application/json")

    async def _take_idle(self, departure: asyncio.Task[None]) -> socket.socket:
        if not self._idle.empty():
            return self._idle.get_nowait()
        if self._waiting >= self._max_waiting:
            raise Busy("server_busy", "Too many requests are waiting. Try again shortly.")
        self._waiting += 1
        turn = asyncio.create_task(self._idle.get())
        try:
            await asyncio.wait([turn, departure], return_when=asyncio.FIRST_COMPLETED)
        finally:
            self._waiting -= 1
            has_left = turn.cancel()
        if has_left:
            raise ClientDisconnect
        return turn.result()

    async def _call(
        self, channel: socket.socket, work: Callable[[], object], departure: asyncio.Task[None]
    ) -> object:
        call = _Call(channel)
        outcome = asyncio.get_running_loop().run_in_executor(
            self._threads, call.exchange, (request_id.get(), work)
        )
        wanted_at = time.monotonic()
        try:
            while not (await asyncio.wait([outcome], timeout=WATCH_INTERVAL_S))[0]:
                self._check_memory(call)
                if not departure.done():
                    wanted_at = time.monotonic()
                elif time.monotonic() - wanted_at > 2 * GRACE_S:
                    raise ClientDisconnect
                elif time.monotonic() - wanted_at > GRACE_S:
                    call.interrupt()
            if call.is_interrupted:
                raise ClientDisconnect
            return outcome.result()
        except BaseException:
            call.kill()
            raise
        finally:
            _growth.pop(call, None)
            call.hang_up()

    def _check_memory(self, call: "_Call") -> None:
        """End this call if the calls pass their shared limit, and it is the largest of them."""
        taken = _growth[call] = max(call.measure_growth(), 0)
        if taken > self._max_memory_bytes:
            raise _out_of_memory(self._max_memory_bytes)
        if sum(_growth.values()) > self._max_memory_bytes and taken == max(_growth.values()):
            raise Busy("server_busy", "Other requests hold too much memory. Try again shortly.")


class _Call:
    """The HTTP process's end of one call, and its hold on the process that took it."""

    def __init__(self, channel: socket.socket) -> None:
        self._connection, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(channel, [b"."], [theirs.fileno()])
        self._stream = self._connection.makefile("rwb")
        self._process: psutil.Process | None = None
        self._bytes_before = 0
        self.is_interrupted = False

    def exchange(self, request: object) -> object:
        """Send the work and wait for its outcome. A thread does this, and copies no large bytes."""
        try:
            with self._stream as stream:
                pid, self._bytes_before = pickle.load(stream)
                self._process = psutil.Process(pid)
                pickle.dump(request, stream)
                stream.flush()
                return pickle.load(stream)
        except (ConnectionError, EOFError, pickle.UnpicklingError, psutil.NoSuchProcess):
            detail = "The process that handled the request died, perhaps for lack of memory."
            return Unavailable("process_died", detail)

    def measure_growth(self) -> int:
        with suppress(psutil.NoSuchProcess):
            if self._process:
                return measure_anonymous_memory(self._process) - self._bytes_before
        return 0

    def interrupt(self) -> None:
        """Ask the process to remove its unfinished files and exit."""
        with suppress(psutil.NoSuchProcess):
            if self._process and not self.is_interrupted:
                self.is_interrupted = True
                self._process.send_signal(INTERRUPT)

    def kill(self) -> None:
        with suppress(psutil.NoSuchProcess):
            if self._process:
                self._process.kill()

    def hang_up(self) -> None:
        with self._connection, suppress(OSError):
            self._connection.shutdown(socket.SHUT_RDWR)


async def _await_departure() -> None:
    # Work that serves no request has no client to lose.
    receive = client_messages.get(None) or asyncio.Future
    while (await receive())["type"] != "http.disconnect":
        pass


def _choose_memory_limit(settings: Settings) -> int:
    return settings.request_memory_bytes or measure_total_memory() // 2


def _out_of_memory(limit: int) -> TooLarge:
    return TooLarge(
        "out_of_memory",
        f"The request needs more than the {limit // MEBIBYTE:,} MiB of memory that one request "
        "may take (ANNEALED_REQUEST_MEMORY_BYTES). Send less at a time, or raise the limit.",
    )


def _as_json(work: Callable[[], object]) -> bytes:
    return pydantic_core.to_json(work(), inf_nan_mode="null")


def answer_calls(settings: Settings, channel: socket.socket) -> None:
    """The life of a pool's process."""
    os.nice(settings.worker_niceness // 2)  # It yields to the event loop, and training to it.
    # At the usual 700 objects, collecting garbage takes a tenth of a wide table's upload.
    gc.set_threshold(20_000)
    signal.signal(INTERRUPT, lambda *_: sys.exit())
    connect(settings)
    process = psutil.Process()
    while True:
        _, (descriptor,), *_ = socket.recv_fds(channel, 1, 1)
        # The HTTP process may hang up or die at any point of a call.
        with (
            suppress(ConnectionError, EOFError, pickle.UnpicklingError),
            socket.socket(fileno=descriptor) as connection,
            connection.makefile("rwb") as stream,
        ):
            pickle.dump((process.pid, measure_anonymous_memory(process)), stream)
            stream.flush()
            pickle.dump(_answer(settings, *pickle.load(stream)), stream)
            stream.flush()
            # Until it hangs up it may yet kill this process, which must not cost the next call.
            connection.recv(1)


def _answer(settings: Settings, identifier: str | None, work: Callable[[], object]) -> object:
    """The outcome of the work: its result, or else a `ServiceError`."""
    request_id.set(identifier)
    try:
        return work()
    except MemoryError:
        return _out_of_memory(_choose_memory_limit(settings))
    except Exception as error:
        refusal = translate(error)
        if refusal is None:
            log.exception("pool call failed")
            return internal_error()
        # Dask teaches pickle to take an error's causes along, and one may hold the whole request.
        refusal.__cause__ = refusal.__context__ = None
        return refusal.with_traceback(None)
