"""Bytes to lines of text."""

import codecs
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import filterfalse
from typing import IO

import chardet

from annealed.datasets.readers.base import malformed
from annealed.errors import Invalid
from annealed.settings import MEBIBYTE, Settings
from annealed_engine.columns.names import quote

_WESTERN = "cp1252"
_ENCODINGS = (
    *("utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-8-sig"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257"),
    *("koi8-r", "cp874", "cp932", "euc_jp", "cp949", "gb18030", "big5"),
    *("mac-roman", "cp850", "cp866"),
)
_CONFIDENT = 0.06
"""Below this, chardet often mistakes one Latin code page for another."""
_SAMPLE_BYTES = 2**16
_CELL = re.compile(rb"[^\n\r\t,;\x22]+")
_SIGNS = re.escape("£€¥°±µ²³½®™©–—‘’“”…\xa0".encode(_WESTERN))
_LONE_SIGN = re.compile(rb"(?<![\x80-\xff])[%b](?![\x80-\xff])" % _SIGNS)
_MAC_OR_DOS_LETTER = re.compile(
    rb"[\x81-\x84\x86-\x90\x9f\xa4]"
    rb"|(?!(?i:\b[cdjlmnst])\x92)[A-Za-z][%b](?!(?:s|t|d|m|re|ve|ll)\b)[a-z]" % _SIGNS
)
"""What Windows-1252 makes of their accents: JosŽ and Garc’a, but not it’s or l’eau."""


class _Text(io.TextIOWrapper):
    """Without byte-order marks, of which files that were joined end to end each bring one."""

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
    sample, is_ascii = _telling_cells(file)
    found = chardet.detect(
        sample,
        include_encodings=_ENCODINGS,
        no_match_encoding=None,
        empty_input_encoding="utf-8" if is_ascii else _WESTERN,
    )
    if found["encoding"] is None:
        raise Invalid(
            "unsupported_format",
            "The file is not text, a workbook or Parquet. If it is text, give the option encoding.",
        )
    guess = codecs.lookup(found["encoding"]).name
    if not sample or guess.startswith("utf"):
        return guess
    differing = (c for c in sample.splitlines() if _read(c, guess) != _read(c, _WESTERN))
    cell = next(differing, None)
    if found["confidence"] < _CONFIDENT:
        if cell is not None:
            raise _in_doubt(cell, guess)
        if odd := next(filter(_MAC_OR_DOS_LETTER.search, sample.splitlines()), None):
            raise _in_doubt(odd, "mac-roman")
    # Code pages share letters such as é, and the sample leaves out signs, which they do not share.
    return _WESTERN if cell is None else guess


def _read(cell: bytes, encoding: str) -> str:
    return cell.decode(encoding, "replace")


def _in_doubt(cell: bytes, other: str) -> Invalid:
    return Invalid(
        "ambiguous_encoding",
        "The file is not Unicode, and its words do not settle its code page: one cell is "
        f"{quote(_read(cell, _WESTERN))} in {_WESTERN}, but {quote(_read(cell, other))} in "
        f"{other}. Give the option encoding, or save the file as UTF-8.",
    )


def _telling_cells(file: IO[bytes]) -> tuple[bytes, bool]:
    """The first cells with letters beyond ASCII, and whether the file has no such byte at all.

    chardet reads only so much, overlooks a few words among many numbers, and takes a lone £ for a
    letter of some other script.
    """
    cells: dict[bytes, None] = {}
    seen = 0
    while seen < _SAMPLE_BYTES and (block := file.read(_SAMPLE_BYTES) + file.readline(MEBIBYTE)):
        if b"\0" in block and file.tell() == len(block):  # UTF-16, UTF-32, or no text
            file.seek(0)
            return block, False
        for cell in () if block.isascii() else filterfalse(bytes.isascii, _CELL.findall(block)):
            seen += len(cell)
            if _MAC_OR_DOS_LETTER.search(cell) or not _LONE_SIGN.sub(b"", cell).isascii():
                cells[cell] = None
    file.seek(0)
    return b"".join(cell + b"\n" for cell in cells), not seen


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
