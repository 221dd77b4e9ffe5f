"""Processes for the work that would stall the event loop: uploads and large bodies.

The supervisor keeps them alive, and gives each a channel from its HTTP process. A call has a
connection of its own, handed over that channel. So a process that dies fails only the call that it
was making, and the next waits in the channel for its replacement.
"""

import asyncio
import os
import pickle
import socket
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import partial
from typing import Any, NamedTuple, ParamSpec, TypeVar

import structlog

from annealed.errors import Busy, ServiceError, Unavailable, internal_error, translate
from annealed.settings import MEBIBYTE, Settings
from annealed.store import backend

P = ParamSpec("P")
T = TypeVar("T")
log = structlog.get_logger()
READ_BYTES = 16 * MEBIBYTE


class _Outcome(NamedTuple):
    value: Any = None
    error: ServiceError | None = None


class Pool:
    def __init__(self, channels: Sequence[socket.socket], max_waiting: int) -> None:
        self._max_waiting = max_waiting
        # The process used last is used next: its caches are warm.
        self._idle: asyncio.LifoQueue[socket.socket] = asyncio.LifoQueue()
        for channel in channels:
            self._idle.put_nowait(channel)
        self._calls: set[asyncio.Task[Any]] = set()
        self._waiting = 0

    async def run(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Call a module-level function in another process, where `current_backend` works."""
        if self._idle.empty() and self._waiting >= self._max_waiting:
            raise Busy("server_busy", "Too many requests are waiting. Try again shortly.")
        self._waiting += 1
        try:
            channel = await self._idle.get()
        finally:
            self._waiting -= 1

        # The process stays busy if the caller leaves, so it is not handed on before it is done.
        call = asyncio.create_task(_call(channel, partial(function, *args, **kwargs)))
        self._calls.add(call)
        call.add_done_callback(self._calls.discard)
        call.add_done_callback(lambda _: self._idle.put_nowait(channel))
        outcome = await asyncio.shield(call)
        if outcome.error is not None:
            raise outcome.error
        value: T = outcome.value
        return value


async def _call(channel: socket.socket, work: Callable[[], object]) -> _Outcome:
    ours, theirs = socket.socketpair()
    with theirs:
        reader, writer = await asyncio.open_connection(sock=ours, limit=READ_BYTES)
        socket.send_fds(channel, [b"."], [theirs.fileno()])
    with closing(writer):
        writer.write(pickle.dumps(work))
        try:
            outcome: _Outcome = pickle.loads(await reader.read())
        except (ConnectionError, EOFError, pickle.UnpicklingError):
            detail = "The process that handled the request died, perhaps for lack of memory."
            return _Outcome(error=Unavailable("process_died", detail))
        return outcome


def answer_calls(settings: Settings, channel: socket.socket) -> None:
    """The life of a pool's process."""
    os.nice(settings.worker_niceness // 2)
    backend.connect(settings)
    while True:
        _, (descriptor,), *_ = socket.recv_fds(channel, 1, 1)
        # The HTTP process may die at any point of a call.
        with suppress(ConnectionError), socket.socket(fileno=descriptor) as connection:
            connection.sendall(_answer(connection))


def _answer(connection: socket.socket) -> bytes:
    try:
        with connection.makefile("rb") as request:
            return pickle.dumps(_Outcome(pickle.load(request)()))
    except Exception as error:
        refusal = translate(error)
        if refusal is None:
            log.exception("pool call failed")
        return pickle.dumps(_Outcome(error=refusal or internal_error()))
