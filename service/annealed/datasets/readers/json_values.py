"""The values of a JSON file, one at a time."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import IO, Any

from annealed.datasets.readers.refusals import limit_text, malformed, too_deep
from annealed.errors import TooLarge
from annealed.settings import MEBIBYTE, Settings
from annealed_engine.columns.names import quote

_LIST_PER_LINE = re.compile(r"\s*\[[^\n]*\] *\n\s*\[")
_SPACE = re.compile(r"\s*")


def _without_repeats(pairs: Sequence[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {quote(key)} is repeated in one object")
    return record


class Scanner:
    """Reads the items of one list, or values that follow each other, holding few at a time."""

    def __init__(self, file: IO[str], settings: Settings) -> None:
        file.seek(0)
        self._file = file
        self._settings = settings
        self._decoder = json.JSONDecoder(object_pairs_hook=_without_repeats)
        self._text = ""
        self._position = self._lines_passed = 0
        self.is_list = self._peek() == "[" and not _LIST_PER_LINE.match(self._text)

    def values(self) -> Iterator[Any]:
        if not self.is_list:
            while self._peek():
                yield self._value()
            return
        self._position += 1
        while self._peek() != "]":
            yield self._value()
            if self._peek() == ",":
                self._position += 1
            elif self._peek() != "]":
                raise malformed(
                    self._line(self._position), "expected a comma or a closing bracket."
                )
        self._position += 1
        if self._peek():
            raise malformed(self._line(self._position), "more follows the end of the list.")

    def _peek(self) -> str:
        while True:
            space = _SPACE.match(self._text, self._position)
            assert space is not None
            self._position = space.end()
            if self._position < len(self._text) or not self._read_more():
                return self._text[self._position : self._position + 1]

    def _value(self) -> Any:
        while True:
            try:
                value, self._position = self._decoder.raw_decode(self._text, self._position)
            except json.JSONDecodeError as error:
                line = self._line(error.pos)
                # A cut in a word or an escape is reported where that began, just before the end.
                is_cut_off = error.pos > len(self._text) - 16 or "Unterminated" in error.msg
                if not (is_cut_off and self._read_more()):
                    raise malformed(line, f"it is not JSON ({error.msg}).") from None
            except ValueError as error:
                raise malformed(self._line(self._position), f"{error}.") from None
            except RecursionError:
                where = f"The JSON at line {self._line(self._position)}"
                raise too_deep(where, self._settings) from None
            else:
                return value

    def _read_more(self) -> bool:
        held = len(self._text) - self._position
        if held > self._settings.max_document_bytes:
            raise TooLarge(
                "document_too_large",
                "One JSON value has too many bytes; a list of rows or JSON Lines may have more. "
                + limit_text(self._settings, "max_document_bytes"),
            )
        room = self._settings.max_document_bytes + 1 - held
        # A long value is parsed anew after each read, so reads grow to keep the total linear.
        if more := self._file.read(min(max(3 * held, MEBIBYTE), room)):
            self._lines_passed = self._line(self._position) - 1
            self._text, self._position = self._text[self._position :] + more, 0
        return bool(more)

    def _line(self, position: int) -> int:
        return self._lines_passed + self._text.count("\n", 0, position) + 1
