"""Bytes to lines of text."""

import codecs
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import filterfalse
from typing import IO

import chardet

from annealed.datasets.readers.refusals import malformed
from annealed.errors import Invalid
from annealed.settings import MEBIBYTE, Settings
from annealed_engine.columns.names import listing
from annealed_engine.errors import Notice

_ENCODINGS = (
    *("utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be", "utf-8-sig"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257"),
    *("koi8-r", "cp874", "cp932", "euc_jp", "cp949", "gb18030", "big5"),
    *("mac-roman", "cp850", "cp866"),
)
_WESTERN = "cp1252"
_TIE, _CLEAR_LEAD = 0.01, 0.025
"""A guess's lead in confidence over Windows-1252, by far the commonest code page: a tie goes to
Windows-1252, a clear lead to the guess, and anything between them is refused."""
_CELL = re.compile(rb'[^\r\n\t,;"]+')
_CELLS_SHOWN = 5
"""Enough words to check a code page by, in a message of one or two lines."""


class _Text(io.TextIOWrapper):
    """Text without byte-order marks, of which files joined end to end each bring one."""

    def read(self, size: int | None = -1, /) -> str:
        while text := super().read(size):
            if text := text.replace("\ufeff", ""):
                break
        return text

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
    sample = file.read(chardet.DEFAULT_MAX_BYTES)
    file.seek(0)
    if b"\0" not in sample:  # UTF-16 and UTF-32 are told by their zeros
        block = _first_block_beyond_ascii(file)
        with suppress(UnicodeDecodeError):
            is_cut = len(block) > MEBIBYTE
            codecs.getincrementaldecoder("utf-8")().decode(block, final=not is_cut)
            return "utf-8"
        sample = _cells_beyond_ascii(block)
    guesses = chardet.detect_all(
        sample, ignore_threshold=True, include_encodings=_ENCODINGS, no_match_encoding=None
    )
    scores = {codecs.lookup(g["encoding"]).name: g["confidence"] for g in guesses if g["encoding"]}
    if not scores:
        raise Invalid(
            "unsupported_format",
            "The file is not text, a workbook or Parquet. If it is text, give the option encoding.",
        )
    best = next(iter(scores))
    if best.startswith("utf"):
        return best
    lead = scores[best] - scores.get(_WESTERN, 0)
    western, guessed = (sample.decode(encoding, "replace") for encoding in (_WESTERN, best))
    if western == guessed or (lead < _TIE and "\ufffd" not in western):
        return _WESTERN
    if lead < _CLEAR_LEAD:
        raise Invalid(
            "ambiguous_encoding",
            f"The file is not Unicode, and its words do not settle its code page: {_show(western)} "
            f"in {_WESTERN}, or {_show(guessed)} in {best}. Give the option encoding, or save the "
            "file as UTF-8.",
        )
    return best


def _first_block_beyond_ascii(file: IO[bytes]) -> bytes:
    blocks = iter(lambda: file.read(chardet.DEFAULT_MAX_BYTES) + file.readline(MEBIBYTE), b"")
    block = next(filterfalse(bytes.isascii, blocks), b"")
    file.seek(0)
    return block


def _cells_beyond_ascii(block: bytes) -> bytes:
    """The distinct cells that tell the code page. Among plain ones, chardet overlooks them."""
    cells = dict.fromkeys(filterfalse(bytes.isascii, _CELL.findall(block)))
    return b"".join(cell + b"\n" for cell in cells)


def _show(cells: str) -> str:
    return listing(cells.splitlines()[:_CELLS_SHOWN])


def describe_guess(file: IO[bytes], encoding: str) -> Notice:
    """The warning that a code page was guessed, with words by which the user can check it."""
    words = _cells_beyond_ascii(_first_block_beyond_ascii(file)).decode(encoding, "replace")
    return Notice(
        "assumed_encoding",
        f"The file is not Unicode, and was read as {encoding}: {_show(words)}. If those "
        "words are wrong, give the option encoding.",
    )


def _line_at(file: IO[bytes], position: int) -> int:
    file.seek(0)
    sizes = (min(MEBIBYTE, position - start) for start in range(0, position, MEBIBYTE))
    return 1 + sum(file.read(size).count(b"\n") for size in sizes)


def longest_line(settings: Settings) -> int:
    """Room for a few of the longest cells, and a short one in every column."""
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
