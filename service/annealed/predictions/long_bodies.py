"""A long JSON body of named rows, decoded and parsed a chunk at a time.

Decoded at once, it becomes ten times its size in objects, and most of the time goes to finding them
memory. Where the rows start, end and may be cut is only guessed. But if every chunk and the rest of
the body are each JSON, then so is the whole, with the same meaning. Otherwise it is read whole.
"""

import re
import secrets
from collections.abc import Iterator
from typing import Any, NamedTuple

import orjson

from annealed_engine.columns.buffer import ValuesBuffer
from annealed_engine.columns.schema import Absent, Schema
from annealed_engine.columns.values import Values
from annealed_engine.errors import EngineError

CHUNK_BYTES = 512 * 1024
"""Its objects stay in the processor's cache, and it has rows enough to repay a parse."""
_START = re.compile(rb'"rows"\s*:\s*\[\s*(?=\{)')
_CUT = re.compile(rb"(\})\s*,\s*(?=\{)")
_END = re.compile(rb".*\}(?=\s*\])", re.DOTALL)


class LongBody(NamedTuple):
    """A body, and where its rows seem to start and end."""

    body: bytes
    start: int
    end: int
    fields: dict[str, Any]
    """All but the rows."""

    @staticmethod
    def find(body: bytes) -> "LongBody | None":
        if not (start := _START.search(body)) or not (end := _END.match(body, start.end())):
            return None
        # If this is found as the only row, the guess was the body's own `rows`, and its last.
        mark = secrets.randbits(63)
        try:
            fields = orjson.loads(b"%s %d %s" % (body[: start.end()], mark, body[end.end() :]))
        except orjson.JSONDecodeError:
            return None
        if not isinstance(fields, dict) or fields.pop("rows", None) != [mark]:
            return None
        return LongBody(body, start.end(), end.end(), fields)

    def parse(self, schema: Schema, absent: Absent, max_rows: int) -> Values | None:
        """The rows, or `None` if there is a fault or a doubt that only the whole can settle."""
        buffer, count = None, 0
        for chunk in self._chunks():
            try:
                rows = orjson.loads(b"[%s]" % chunk)
                if (count := count + len(rows)) > max_rows:
                    return None
                values = schema.parse_rows(rows, absent=absent, strict=True)
            except (orjson.JSONDecodeError, EngineError):
                return None
            buffer = buffer or ValuesBuffer(values)
            buffer.add(values)
        return None if buffer is None else buffer.gather()

    def _chunks(self) -> Iterator[bytes]:
        start = self.start
        while cut := _CUT.search(self.body, start + CHUNK_BYTES, self.end):
            yield self.body[start : cut.end(1)]
            start = cut.end()
        yield self.body[start : self.end]
