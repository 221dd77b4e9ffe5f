"""Telling a file's format by its content, whatever it is called."""

import gzip
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from annealed.datasets.readers.arff import is_arff, read_arff
from annealed.datasets.readers.base import RawTable
from annealed.datasets.readers.delimited import read_delimited
from annealed.datasets.readers.libsvm import is_libsvm, read_libsvm
from annealed.datasets.readers.lvq import is_lvq, read_lvq
from annealed.datasets.readers.parquet import read_parquet
from annealed.datasets.readers.records import read_json
from annealed.datasets.readers.refusals import check_unpacked
from annealed.datasets.readers.text import describe_guess, lines_of, open_text
from annealed.datasets.readers.workbook import read_workbook
from annealed.datasets.schemas import DatasetOptions, Format
from annealed.errors import Invalid
from annealed.settings import MEBIBYTE, Settings
from annealed_engine.columns.options import ReadingOptions

_GZIP = b"\x1f\x8b"
_SIGNATURES: dict[bytes, Format] = {
    b"PK\x03\x04": "workbook",
    b"\xd0\xcf\x11\xe0": "workbook",
    b"PAR1\x15": "parquet",
}
_LAYOUT = {"skip_rows", "header", "units_row", "totals_row"}
_OPTIONS: dict[Format, set[str]] = {
    "csv": {"encoding", "delimiter", "quote", "backslashes", *_LAYOUT},
    "workbook": {"sheet", *_LAYOUT},
    "parquet": set(),
    "json": {"encoding", "header"},
    "arff": {"encoding"},
    "libsvm": {"encoding"},
    "lvq": {"encoding"},
}
_JSON = re.compile(r'\s*(?:(?://|```).*\n\s*)?(\{\s*["}]|\[\s*([{\[\]"]|[-0-9.]+\s*,|$))')
_MARKUP = re.compile(r"\s*(<\?xml|<!doctype|<html|<table|%PDF-)", re.IGNORECASE)


@contextmanager
def open_table(
    path: Path, folder: Path, options: DatasetOptions, settings: Settings
) -> Iterator[RawTable]:
    """Read the file at `path`, keeping what must be unpacked or set aside in `folder`."""
    if _start(path).startswith(_GZIP):
        _unpack(path, path := folder / "unpacked", settings)
    signed = (name for mark, name in _SIGNATURES.items() if _start(path).startswith(mark))
    format = options.format or next(signed, None)
    if format in ("workbook", "parquet"):
        _check_options(format, options)
        if format == "parquet":
            table = read_parquet(path, folder, settings)
        else:
            table = read_workbook(path, options, settings)
        table.read_as["format"] = format
        yield table
        return
    with path.open("rb") as source, open_text(source, options.encoding) as file:
        format = format or _text_format(file)
        _check_options(format, options)
        file.seek(0)
        table = _read_text(format, file, folder, options, settings)
        table.read_as |= {"format": format, "encoding": file.encoding}
        if options.encoding is None and not file.encoding.startswith("utf"):
            with path.open("rb") as again:  # the table is still reading `source`
                table.notices.append(describe_guess(again, file.encoding))
        yield table


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(8)


def _unpack(packed: Path, target: Path, settings: Settings) -> None:
    try:
        with gzip.open(packed) as source, target.open("wb") as unpacked:
            while block := source.read(MEBIBYTE):
                unpacked.write(block)
                check_unpacked(unpacked.tell(), settings)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise Invalid("malformed_file", f"The gzip file is damaged or cut short: {error}") from None


def _text_format(file: IO[str]) -> Format:
    file.seek(0)
    start = file.read(MEBIBYTE // 4)
    if _JSON.match(start):
        return "json"
    if _MARKUP.match(start):
        raise Invalid(
            "unsupported_format",
            "The file is HTML, XML or PDF. Save the table as CSV, xlsx, ods, Parquet or JSON.",
        )
    head = start.split("\n", 2000)[:2000]
    if is_arff(head):
        return "arff"
    return "libsvm" if is_libsvm(head) else "lvq" if is_lvq(head[:100]) else "csv"


def _read_text(
    format: Format, file: IO[str], folder: Path, options: DatasetOptions, settings: Settings
) -> RawTable:
    if format == "csv":
        return read_delimited(file, options, settings)
    if format == "json":
        return read_json(file, folder, options, settings)
    readers = {"arff": read_arff, "libsvm": read_libsvm, "lvq": read_lvq}
    return readers[format](lines_of(file, settings), settings)


def _check_options(format: Format, options: DatasetOptions) -> None:
    given = options.model_dump(exclude_none=True).keys() - ReadingOptions.model_fields.keys()
    if extra := sorted(given - _OPTIONS[format] - {"format"}):
        raise Invalid(
            "invalid_options",
            f"The file's format is {format}, to which these options do not apply: "
            f"{', '.join(extra)}. If the format is wrong, give the option format.",
        )
