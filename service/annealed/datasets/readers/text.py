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
_NOT_WESTERN = re.compile(
    # Characters that Western text seldom has, and runs of any beyond ASCII.
    rb"[\x81-\x84\x86-\x90\x9a\x9d\x9f\xa4\xd0\xdd\xde\xf0\xfd\xfe]|[\x80-\xff]{3}"
    # Letters out of their place: ñ before no vowel, ì within a word, è at its start, and øá.
    rb"|\xf1(?![aeiou\xe1\xe9\xed\xf3\xfa])|\xec[a-z]|(?<!\w)\xe8[a-z]|\xf8[\xe1\xed]"
    # Signs within a word, other than the apostrophe of it’s or l’eau.
    rb"|[A-Za-z][\xa1\xa2\xb9\xbf]|[\xa3\xb3][a-z\xf3]"
    rb"|(?!(?i:\b[cdjlmnst])\x92)[A-Za-z][%b](?!(?:s|t|d|m|re|ve|ll)\b)[a-z]" % _SIGNS
)
"""What Windows-1252 makes of other code pages: JosŽ, Garc’a, Wroc³aw or Muðla."""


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
    if found["confidence"] >= _CONFIDENT and _read(sample, guess) != _read(sample, _WESTERN):
        return guess
    if odd := next(filter(_NOT_WESTERN.search, sample.splitlines()), None):
        raise Invalid(
            "ambiguous_encoding",
            "The file is not Unicode, and its words do not settle its code page: in Windows-1252 "
            f"one cell would be {quote(_read(odd, _WESTERN))}. Give the option encoding, or save "
            "the file as UTF-8.",
        )
    return _WESTERN


def _read(cell: bytes, encoding: str) -> str:
    return cell.decode(encoding, "replace")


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
            if _NOT_WESTERN.search(cell) or not _LONE_SIGN.sub(b"", cell).isascii():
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
