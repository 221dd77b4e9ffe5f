"""CSV and its relatives.

Python's `csv` defines how a file is split, and names the line of any fault. Arrow is many times
faster but lets bad quoting pass, so it gets only those blocks whose quotes are beyond doubt.
"""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, islice
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from annealed.datasets.readers.base import Batch, RawTable, Row, grouped, in_batches, widening
from annealed.datasets.readers.dialects import Dialect, find_dialect, leaves_out_row_names
from annealed.datasets.readers.foot import MOST_FOOT_ROWS
from annealed.datasets.readers.header import is_surely_header
from annealed.datasets.readers.layout import HEAD_ROWS, find_layout
from annealed.datasets.readers.refusals import cell_too_long, check_width, malformed
from annealed.datasets.readers.text import lines_of, longest_line
from annealed.datasets.schemas import DatasetOptions
from annealed.settings import MEBIBYTE, Settings

BLOCK_CHARACTERS = 4 * MEBIBYTE
"""Parsed at a time: enough to repay each column's fixed cost, in little memory."""
_CHUNK_CHARACTERS = 2**16
"""Decoded at a time. Larger copies would each take fresh memory, which is slow to touch."""
_MOST_LINES_IN_A_CELL = 1000
"""How far a block is extended to close a quote, before the slower parser takes over."""
_HEAD_CHARACTERS, _SNIFFED_CHARACTERS = MEBIBYTE // 2, 100_000
"""About as much as the layout and the dialect are judged on, lest long lines make that slow."""
_ROW_COUNT = re.compile(r"\(\d+ rows?( affected)?\)")
"""What psql and sqlcmd print below a result."""


class Delimited:
    """A text whose dialect and layout have been worked out."""

    def __init__(self, file: IO[str], options: DatasetOptions, settings: Settings) -> None:
        self.file, self.settings = file, settings
        csv.field_size_limit(settings.max_cell_length)
        file.seek(0)
        skipped = options.skip_rows or 0
        head = _take(lines_of(file, settings), skipped + HEAD_ROWS, _HEAD_CHARACTERS, skipped + 10)
        try:
            dialect = find_dialect(_take(head[skipped:], 100, _SNIFFED_CHARACTERS, 5), options)
            rows = list(dialect.reader(head, strict=False))
        except csv.Error:
            raise cell_too_long("the first lines", settings) from None
        check_width(max(map(len, rows), default=0), settings)
        # The commas of a title such as "Orders, March" have spaces after them, unlike a header's.
        is_prose = len(rows) > 1 and ", " in head[0] and ", " not in head[1]
        if is_prose and dialect.delimiter == "," and is_surely_header(rows[1], rows[2:]):
            rows[0] = [head[0]]
        has_header = options.header is not False
        if has_header and leaves_out_row_names(dialect, head[skipped:], rows[skipped:]):
            rows[skipped] = ["", *rows[skipped]]
            options = options.model_copy(update={"header": True})
        self.dialect, self.layout = dialect, find_layout(rows, options)

    def batches(self) -> Iterator[Batch]:
        """The rows of data, a block at a time. An empty line is a row only in one column."""
        passed = self._pass_header()
        while content := self._read_block():
            breaks = int(np.count_nonzero(np.frombuffer(content, np.uint8) == ord("\n")))
            count = breaks + (not content.endswith(b"\n"))
            if columns := self._split_if_regular(content):
                yield Batch(columns)
                passed += count
            else:
                rest = lines_of(self.file, self.settings, passed + count)
                own = lines_of(io.StringIO(content.decode()), self.settings, passed)
                reader = self.dialect.reader(chain(own, rest))
                yield from in_batches(self._checked(reader, passed, until=count))
                passed += reader.line_num

    def _pass_header(self) -> int:
        """Go to the first row of data, and return the number of lines above it."""
        self.file.seek(0)
        reader = self.dialect.reader(lines_of(self.file, self.settings), strict=False)
        for _ in islice(reader, self.layout.first_data_row):
            pass
        return int(reader.line_num)

    def _read_block(self) -> bytearray:
        """Whole lines in UTF-8, up to one that ends outside quotes if there is one nearby."""
        block, quotes = bytearray(), 0
        left = BLOCK_CHARACTERS * widening(len(self.layout.header))
        while left and (text := self.file.read(min(left, _CHUNK_CHARACTERS))):
            block += text.encode()
            left, quotes = left - len(text), quotes + self._count_quotes(text)
        if left:
            # Empty lines at the end are no rows, even in a table of one column.
            block = block.rstrip(b"\n")
            return block and block + b"\n"
        lines = iter(partial(self.file.readline, longest_line(self.settings)), "")
        for line in islice(lines, _MOST_LINES_IN_A_CELL):
            block += line.encode()
            quotes += self._count_quotes(line)
            if quotes % 2 == 0 or not line.endswith("\n"):
                break
        return block

    def _count_quotes(self, text: str) -> int:
        quote = self.dialect.quote
        return text.count(quote) if quote and quote in text else 0

    def _split_if_regular(self, content: bytearray) -> list[pa.StringArray] | None:
        delimiter, quote = self.dialect.delimiter, self.dialect.quote
        if delimiter == " " or not delimiter.isascii() or not content.endswith(b"\n"):
            return None
        if self.dialect.backslashes and b"\\" in content:
            return None
        is_quoted = bool(quote) and quote.encode() in content
        if is_quoted and not _quotes_enclose_cells(content, self.dialect):
            return None
        names = list(map(str, range(len(self.layout.header))))
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(content),
                pyarrow.csv.ReadOptions(
                    use_threads=False, block_size=len(content) + 1, column_names=names
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=delimiter,
                    quote_char=is_quoted and quote,
                    newlines_in_values=is_quoted,
                    ignore_empty_lines=len(names) > 1,
                ),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False, column_types=dict.fromkeys(names, pa.string())
                ),
            )
        except pa.ArrowInvalid:
            return None
        return table.combine_chunks().to_batches()[0].columns if len(table) else None

    def _checked(self, reader: Any, passed: int, until: int) -> Iterator[Row]:
        header = self.layout.header
        width = len(header)
        named = max((index for index, name in enumerate(header, 1) if name), default=width)
        line = reader.line_num
        try:
            while line < until and (row := next(reader, None)) is not None:
                if len(row) == width:
                    yield row
                elif not row and width == 1:
                    yield [""]
                elif (text := "".join(row).strip(" \t\x1a")) and not _ROW_COUNT.fullmatch(text):
                    if len(row) < named or "".join(row[width:]).strip():
                        yield from self._footnotes(row, reader, passed + line + 1)
                    else:
                        yield (row + [""] * width)[:width]
                line = reader.line_num
        except csv.Error as error:
            line += passed + 1
            if "field limit" in str(error):
                raise cell_too_long(f"line {line}, or a quote left open,", self.settings) from None
            raise malformed(
                line,
                "a quoted value does not end where its cell does. Double any quote inside it. "
                'If a backslash escapes quotes here, give the option "backslashes": true, or if '
                'they are plain characters, "quote": "".',
            ) from None

    def _footnotes(self, row: Row, reader: Iterator[Row], line: int) -> list[Row]:
        """The first cells of a row of the wrong width and of all below it, which must be notes."""
        width, delimiter = len(self.layout.header), self.dialect.delimiter
        rest = [row, *islice(reader, MOST_FOOT_ROWS)]
        notes = list(filter(any, rest))
        if len(rest) <= MOST_FOOT_ROWS and all(self.layout.foot.is_note(n[:1]) for n in notes):
            return [[note[0], *[""] * (width - 1)] for note in notes]
        first = "the header" if self.layout.has_header else "the first row"
        raise malformed(
            line,
            f"{first} has {width} cells, but this row has {len(row)}. Each column needs a name, "
            f"and a value that holds the delimiter {delimiter!r} needs quotes.",
        )


def read_delimited(file: IO[str], options: DatasetOptions, settings: Settings) -> RawTable:
    text = Delimited(file, options, settings)
    table = text.layout.table(text.batches())
    table.read_as |= {"delimiter": text.dialect.delimiter, "quote": text.dialect.quote}
    if text.dialect.backslashes:
        table.read_as["backslashes"] = True
    return table


def _quotes_enclose_cells(content: bytearray, dialect: Dialect) -> bool:
    """Whether each quote opens a cell, closes one, or is one of a pair inside. Lines are whole."""
    text = np.frombuffer(content, np.uint8)
    quotes = np.flatnonzero(text == ord(dialect.quote))
    outside = np.concatenate([text[quotes[::2] - 1], text[quotes[1::2] + 1]])
    edges = list(f"{dialect.delimiter}{dialect.quote}\n".encode())
    return len(quotes) % 2 == 0 and bool(np.isin(outside, edges, kind="table").all())


def _take(lines: Iterable[str], count: int, characters: int, at_least: int) -> list[str]:
    """The first `count` lines, or fewer if `at_least` of them pass so many characters."""
    groups = grouped(
        islice(lines, count), len, lambda taken, size: size > characters and len(taken) >= at_least
    )
    return next(groups, [])
