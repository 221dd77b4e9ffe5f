"""LIBSVM's sparse rows: a label, then `number:value` for each value that is not zero."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from annealed.datasets.readers.base import Batch, RawTable, grouped
from annealed.datasets.readers.refusals import limit_text, malformed
from annealed.errors import Invalid
from annealed.settings import MEBIBYTE, Settings

_ENTRY = r"[0-9]{1,15}:[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_ROW = rf"^[^\s:]+(?:\s+{_ENTRY})*$"
_OPENING = re.compile(rf"[-+]?[\w.]+(?:\s+{_ENTRY}(?:\s|$)|$)")
_BATCH_CHARACTERS = 4 * MEBIBYTE
"""Bounds the memory of parsing, which holds several copies of a batch's text."""


def _without_comment(line: str) -> str:
    return line.partition("#")[0].strip()


def is_libsvm(head: Sequence[str]) -> bool:
    rows = [row for row in map(_without_comment, head[:20]) if row]
    with_entries = next((index for index, row in enumerate(rows) if ":" in row), None)
    if with_entries is None or not all(map(_OPENING.match, rows[: with_entries + 1])):
        return False
    # A column of times, such as "Monday 10:30", has a header above it; a label is no header.
    return with_entries == 0 or re.fullmatch(r"[-+]?[0-9.]+", rows[0]) is not None


def read_libsvm(lines: Iterable[str], settings: Settings) -> RawTable:
    rows = (pair for pair in enumerate(map(_without_comment, lines), 1) if pair[1])
    groups = grouped(rows, lambda pair: len(pair[1]), lambda _, size: size > _BATCH_CHARACTERS)
    return RawTable(["label"], (_parse(dict(group), settings) for group in groups))


def _parse(rows: dict[int, str], settings: Settings) -> Batch:
    """Parse rows that are given by their line numbers."""
    lines, texts = np.array(list(rows)), pa.array(rows.values(), pa.string())
    if (bad := pc.index(pc.match_substring_regex(texts, _ROW), False).as_py()) >= 0:
        raise malformed(lines[bad], "expected a label, then pairs such as 12:0.5.")
    words = pc.ascii_split_whitespace(texts)
    entries = pc.list_slice(words, 1)
    halves = pc.split_pattern(entries.flatten(), ":")
    numbers = pc.list_element(halves, 0).cast(pa.int64()).to_numpy()
    values = pc.list_element(halves, 1).cast(pa.float32()).to_numpy()
    line_of = lines[pc.list_parent_indices(entries).to_numpy()]
    if (beyond := numbers > settings.max_sparse_columns).any():
        raise Invalid(
            "too_many_columns",
            f"In line {line_of[beyond][0]} is the column number {numbers[beyond][0]:,}. "
            + limit_text(settings, "max_sparse_columns"),
        )
    if (infinite := np.isinf(values)).any():
        raise malformed(line_of[infinite][0], "a value is too large.")
    keys = line_of << 31 | numbers
    order = np.argsort(keys, kind="stable")
    if (repeated := np.diff(keys[order]) == 0).any():
        raise malformed(line_of[1:][repeated][0], "a column number is repeated.")
    sparse = (
        pa.ListArray.from_arrays(entries.offsets, numbers[order].astype(np.int32)),
        pa.ListArray.from_arrays(entries.offsets, values[order]),
    )
    return Batch([pc.list_element(words, 0)], sparse)
