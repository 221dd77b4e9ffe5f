"""HTTP connections that are closed when their client stalls, and that decline to change protocol.

Uvicorn times only the silence between two requests. It would wait for ever for a first request, for
the end of a head or a body, and for an answer to be read.

It also loses the body of a request that offers an `Upgrade`, as Java's HTTP client does by default,
and it sends an answer's head apart from its body, which wakes the client twice. A handler that
calls its scope's `cork` has its whole answer sent in one write.
"""

import asyncio
from collections.abc import Callable
from typing import Any, cast

from httptools import HttpParserUpgrade, HttpRequestParser
from starlette.types import Scope
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEAD_BYTES = 64 * 1024
"""Bounds what a connection can make the server hold before any route has seen the request."""


class _Parser(HttpRequestParser):
    """A parser that hands on what follows the head of a request for another protocol."""

    def __init__(self, protocol: Any, on_upgrade: Callable[[memoryview], None]) -> None:
        super().__init__(protocol)
        self.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn does
        self._on_upgrade = on_upgrade

    def feed_data(self, data: Any) -> None:
        try:
            super().feed_data(data)
        except HttpParserUpgrade as upgrade:
            self._on_upgrade(memoryview(data)[upgrade.args[0] :])


class _CorkedTransport:
    """A transport that, from `cork` until `uncork`, saves what is written for one write."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._held: list[bytes] = []
        self.write: Callable[[bytes], None] = transport.write
        self.is_closing = transport.is_closing

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def cork(self) -> None:
        self.write = self._held.append

    def uncork(self) -> None:
        held, self._held, self.write = self._held, [], self._transport.write
        if held:
            self._transport.writelines(held)

    def close(self) -> None:
        self.uncork()
        self._transport.close()


class Connection(HttpToolsProtocol):
    """One client's connection.

    A whole head counts as progress and a part of one does not, so none can be trickled.
    """

    _head_bytes = 0
    _unsent_bytes = 0
    _stalled_s = 0
    _is_offered_upgrade = False

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._unread: list[Any] = []
        self.parser = _Parser(self, self._decline_upgrade)

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._corked = _CorkedTransport(transport)
        self.transport = cast(asyncio.Transport, self._corked)

    def data_received(self, data: bytes) -> None:
        self._head_bytes += len(data)
        super().data_received(data)
        while self._unread and not self.transport.is_closing():
            super().data_received(self._unread.pop())
        if self._head_bytes > MAX_HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The request's head has over {MAX_HEAD_BYTES:,} bytes.")

    def on_headers_complete(self) -> None:
        # What was read may run on into the body, so a head that came at once is measured itself.
        if self._head_bytes > MAX_HEAD_BYTES:
            fields = sum(len(name) + len(value) for name, value in self.headers)
            if len(self.url) + fields > MAX_HEAD_BYTES:
                raise ValueError("the head is too long")  # which uvicorn answers with a 400
        self._head_bytes = self._stalled_s = 0
        self._is_offered_upgrade = self.parser.should_upgrade() and b"upgrade" in dict(self.headers)
        if not self._is_offered_upgrade:
            cast(Scope, self.scope)["cork"] = self._corked.cork
            super().on_headers_complete()

    def on_message_complete(self) -> None:
        if not self._is_offered_upgrade:
            super().on_message_complete()

    def _decline_upgrade(self, rest: memoryview) -> None:
        """Have the request read again, without its offer."""
        if self._is_offered_upgrade:
            version = self.parser.get_http_version().encode()
            start = b"%s %s HTTP/%s" % (self.parser.get_method(), self.url, version)
            fields = [b": ".join(field) for field in self.headers if field[0] != b"upgrade"]
            self._unread += rest, b"\r\n".join([start, *fields, b"", b""])
            self.parser = _Parser(self, self._decline_upgrade)

    def on_body(self, body: bytes) -> None:
        self._head_bytes = self._stalled_s = 0
        super().on_body(body)

    def on_response_complete(self) -> None:
        if self.transport.is_closing():
            return
        self._corked.uncork()
        self._stalled_s = 0
        if self.pipeline:
            super().on_response_complete()
        else:
            # Uvicorn would also set a timer for the silence, which `count_second` notices anyway.
            self.flow.resume_reading()

    def count_second(self, timeout_s: int) -> None:
        """Call this once a second. It closes the connection after `timeout_s` without progress."""
        unsent_bytes = self.transport.get_write_buffer_size()
        if unsent_bytes != self._unsent_bytes or (not unsent_bytes and self._is_our_turn()):
            self._unsent_bytes, self._stalled_s = unsent_bytes, 0
        elif self._stalled_s < timeout_s:
            self._stalled_s += 1
        else:
            self.transport.abort()

    def _is_our_turn(self) -> bool:
        cycle = self.cycle
        if cycle is None or cycle.response_complete:
            return False
        return not cycle.more_body or cycle.waiting_for_100_continue or self.flow.read_paused
