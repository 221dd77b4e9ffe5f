"""HTTP connections that are closed when their client stalls.

Uvicorn times only the silence between two requests. It would wait for ever for a first request, for
the end of a head or a body, and for an answer to be read.
"""

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEAD_BYTES = 64 * 1024


class Connection(HttpToolsProtocol):
    """One client's connection.

    A whole head counts as progress and a part of one does not, so none can be trickled.
    """

    _head_bytes = 0
    _unsent_bytes = 0
    _stalled_s = 0

    def data_received(self, data: bytes) -> None:
        self._head_bytes += len(data)
        super().data_received(data)
        if self._head_bytes > MAX_HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The request's head has over {MAX_HEAD_BYTES:,} bytes.")

    def on_headers_complete(self) -> None:
        # What was read may run on into the body, so a head that came at once is measured itself.
        if self._head_bytes > MAX_HEAD_BYTES:
            fields = sum(len(name) + len(value) for name, value in self.headers)
            if len(self.url) + fields > MAX_HEAD_BYTES:
                raise ValueError("the head is too long")  # which uvicorn answers with a 400
        self._head_bytes = self._stalled_s = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = self._stalled_s = 0
        super().on_body(body)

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
