"""How a delimited text parts and quotes its cells, judged by its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from annealed.datasets.readers.base import Row
from annealed.datasets.readers.header import could_name, is_quantity
from annealed.datasets.schemas import DatasetOptions
from annealed.errors import Invalid
from annealed_engine.columns.inference.evidence import kind_of

# In order of preference: a comma or a space is the likeliest to stand inside a value.
_DELIMITERS = "\t;|, "
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\W*', re.IGNORECASE)


@dataclass(frozen=True)
class Dialect:
    """The delimiter and the rules of quoting."""

    delimiter: str
    quote: str
    backslashes: bool = False
    """Whether a backslash escapes a quote or another backslash."""
    padded: bool = False
    """Whether spaces may follow a closing quote."""

    def reader(self, lines: Iterable[str], *, strict: bool = True) -> Any:
        quote = self.quote
        if self.delimiter == " ":
            lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
        if self.backslashes:
            # The csv module's own escapes would also take the backslash out of \N and C:\data.
            escape = re.compile(rf"\\([\\{quote}])")
            lines = map(partial(escape.sub, lambda m: m[1].replace(quote, 2 * quote)), lines)
        if self.padded:
            cell = rf"({quote}[^{quote}]*{quote})(?: +(?={re.escape(self.delimiter)}|$))?"
            lines = map(partial(re.compile(cell).sub, r"\1"), lines)
        return csv.reader(
            lines,
            delimiter=self.delimiter,
            quotechar=quote or None,
            quoting=csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE,
            skipinitialspace=True,
            strict=strict,
        )

    def lines_read(self, lines: Sequence[str]) -> int:
        """The number of lines before the first fault in the quoting."""
        reader, count = self.reader(lines), 0
        try:
            for _ in reader:
                count = reader.line_num
        except csv.Error:
            pass
        return count


def find_dialect(lines: Sequence[str], options: DatasetOptions) -> Dialect:
    """The dialect under which most rows have one width, and then most cells are numbers."""
    hint = _EXCEL_HINT.fullmatch(lines[0]) if lines else None
    given = options.delimiter or (hint and hint[1])
    lines = [line for line in lines if not line.startswith("#")] or lines
    scores = {}
    for delimiter in given or _DELIMITERS:
        quote = _find_quote(lines, delimiter) if options.quote is None else options.quote
        dialect = _with_quirks(Dialect(delimiter, quote), lines, options)
        if given:
            return dialect
        if score := _score(dialect, lines):
            scores[dialect] = score
    # Spaces follow the commas of many a file, and part the words of many a title.
    others = {dialect: score for dialect, score in scores.items() if dialect.delimiter != " "}
    most_numeric = max((numeric for _, numeric in scores.values()), default=0)
    if any(regular >= 0.5 and numeric > most_numeric - 0.3 for regular, numeric in others.values()):
        scores = others
    if scores:
        return max(scores, key=scores.__getitem__)
    single_column = Dialect(",", '"' if options.quote is None else options.quote)
    return _with_quirks(single_column, lines, options)


def _with_quirks(plain: Dialect, lines: Sequence[str], options: DatasetOptions) -> Dialect:
    """Depart from the standard quoting only where that gets further through the lines."""
    if not plain.quote:
        if options.backslashes:
            raise Invalid("invalid_options", "The option backslashes needs a quote to escape.")
        return plain
    escapes = (False, True) if options.backslashes is None else (options.backslashes,)
    variants = [replace(plain, backslashes=b, padded=p) for p in (False, True) for b in escapes]
    if variants[0].lines_read(lines) == len(lines):
        return variants[0]
    return max(variants, key=lambda variant: variant.lines_read(lines))


def _score(dialect: Dialect, lines: Sequence[str]) -> tuple[float, float] | None:
    """The share of rows that have the usual width, and of their cells that are numbers."""
    if not any(dialect.delimiter in line for line in lines):
        return None
    try:
        rows = [row for row in dialect.reader(lines, strict=False) if "".join(row).strip()]
    except csv.Error:
        return None
    if leaves_out_row_names(dialect, lines, rows):
        rows[0] = ["", *rows[0]]
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if not widths:
        return None
    ((width, count),) = widths.most_common(1)
    cells = [cell for row in rows[-10:] if len(row) == width for cell in row[:50]]
    regular, numeric = count / len(rows), sum(map(is_quantity, cells)) / max(len(cells), 1)
    if dialect.delimiter == " " and (
        regular < 0.5 or (regular < 1 and numeric < 0.3) or kind_of(lines[-1]) == "date"
    ):
        return None
    # Below a title the rows of a table stand together. Scattered, they are values of one column.
    split = [index for index, row in enumerate(rows) if len(row) > 1]
    is_block = len(split) > max(1, 0.8 * (split[-1] - split[0])) and regular >= 0.3
    return (regular, numeric) if len(rows[0]) > 1 or is_block else None


def leaves_out_row_names(dialect: Dialect, lines: Sequence[str], rows: Sequence[Row]) -> bool:
    """Whether the header is one name short because each row opens with its own, as R writes it.

    A header that lacks any other name would shift the columns, so in doubt the answer is no.
    """
    if len(rows := [row for row in rows if row]) < 2 or len(lines) < 2:
        return False
    header, first, *_ = rows
    names = [row[0] for row in rows[1:] if len(row) == len(header) + 1]
    if len(set(names)) < len(rows) - 1 or not any(row[-1] for row in rows[1:]):
        return False
    is_spaced, is_numbered = dialect.delimiter in " \t", all(map(str.isdecimal, names))
    is_named = could_name(header[0], first[0]) and first[0] != first[1]
    if lines[1].startswith('"'):
        has_bare_cells = lines[1].count('"') < 2 * len(first)
        return is_spaced or not is_named or (is_numbered and has_bare_cells)
    if is_numbered:
        # A subset of a frame keeps its rows' numbers, so they rise, but with gaps.
        is_usual = len(names[0]) == 1 and names == sorted(names, key=lambda n: (len(n), n))
    else:
        is_usual = not is_quantity(first[0]) and all(map(is_quantity, first[1:]))  # a matrix
    return is_spaced and is_usual and not is_named and len(header) > 1


def _find_quote(lines: Sequence[str], delimiter: str) -> str:
    text = "".join(lines)
    edge = re.escape(delimiter)

    def count_quoted(quote: str) -> int:
        cell = rf"(?:^|(?<={edge})) ?{quote}[^{quote}\n]*{quote}(?={edge}|$)"
        return len(re.findall(cell, text, re.MULTILINE))

    single = count_quoted("'") if "'" in text else 0
    is_common = 4 * single >= text.count("'") and 10 * single >= max(len(lines), 1)
    if is_common and single > count_quoted('"'):
        return "'"
    # Tab-separated text is often not quoted at all, and then a value may open with a quote.
    if delimiter == "\t" and len({line.count("\t") for line in lines if line.strip()}) == 1:
        try:
            is_quoted = len(list(Dialect("\t", '"').reader(lines))) == len(lines)
        except csv.Error:
            is_quoted = False
        return '"' if is_quoted else ""
    return '"'
