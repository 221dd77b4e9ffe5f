"""Bytes to lines of text."""

import codecs
import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import IO

import chardet

from annealed.datasets.readers.base import malformed
from annealed.errors import Invalid
from annealed.settings import MEBIBYTE, Settings

_ENCODINGS = (
    *("utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be", "utf-8-sig"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257"),
    *("koi8-r", "cp874", "cp932", "euc_jp", "cp949", "gb18030", "big5"),
    *("mac-roman", "cp850", "cp866"),
)
_TIE = 0.006
"""Guesses this close in confidence are a tie. Digits keep all of a table's scores below 0.1."""


class _Text(io.TextIOWrapper):
    """Text without byte-order marks, of which files joined end to end each bring one."""

    def read(self, size: int | None = -1, /) -> str:
        return super().read(size).replace("\ufeff", "")

    def readline(self, size: int = -1, /) -> str:  # type: ignore[override]
        return super().readline(size).replace("\ufeff", "")


@contextmanager
def open_text(file: IO[bytes], encoding: str | None = None) -> Iterator[io.TextIOWrapper]:
    """The file as text, with every line end as a line feed."""
    with _Text(file, encoding or _detect_encoding(file)) as text:
        try:
            yield text
        except UnicodeError as error:
            unread = len(error.object) - error.start if isinstance(error, UnicodeDecodeError) else 0
            line = _line_at(file, file.tell() - unread)
            raise malformed(line, f"it is not {text.encoding}. Give the option encoding.") from None


def _detect_encoding(file: IO[bytes]) -> str:
    start = file.read(chardet.DEFAULT_MAX_BYTES)
    file.seek(0)
    with suppress(UnicodeDecodeError):
        if "\0" not in codecs.getincrementaldecoder("utf-8")().decode(start):
            return "utf-8"
    guesses = chardet.detect_all(
        start, ignore_threshold=True, include_encodings=_ENCODINGS, no_match_encoding=None
    )
    least = guesses[0]["confidence"] - _TIE
    best = [g["encoding"] for g in guesses if g["encoding"] and g["confidence"] >= least]
    if not best:
        raise Invalid(
            "unsupported_format",
            "The file is not text, a workbook or Parquet. If it is text, give the option encoding.",
        )
    if len({start.decode(encoding, "ignore") for encoding in best}) > 1:
        raise Invalid(
            "ambiguous_encoding",
            "The file is not Unicode, and its words do not settle its code page. Save it as UTF-8, "
            'or give the option encoding: "cp1252" if it is from Windows in a Western language.',
        )
    return codecs.lookup(best[0]).name


def _line_at(file: IO[bytes], position: int) -> int:
    file.seek(0)
    sizes = (min(MEBIBYTE, position - start) for start in range(0, position, MEBIBYTE))
    return 1 + sum(file.read(size).count(b"\n") for size in sizes)


def longest_line(settings: Settings) -> int:
    return 4 * settings.max_cell_length + 64 * settings.max_columns


def lines_of(file: IO[str], settings: Settings, passed: int = 0) -> Iterator[str]:
    """The lines after those already `passed`, none so long that holding it would be a burden."""
    longest = longest_line(settings)
    for number, line in enumerate(iter(partial(file.readline, longest), ""), passed + 1):
        if len(line) == longest:
            raise Invalid(
                "line_too_long",
                f"The file's line {number} has over {longest:,} characters, which is too many for "
                "the limits on cell length (ANNEALED_MAX_CELL_LENGTH) and on columns "
                "(ANNEALED_MAX_COLUMNS).",
            )
        yield line
