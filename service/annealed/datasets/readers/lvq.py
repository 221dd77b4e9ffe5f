"""LVQ_PAK data: the dimension on a line of its own, then each vector followed by its label."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from annealed.datasets.readers.base import Batch, RawTable, grouped, is_full_batch
from annealed.datasets.readers.header import is_quantity
from annealed.datasets.readers.refusals import check_width, malformed, no_rows
from annealed.settings import Settings
from annealed_engine.columns.shapes import null_unless

_MISSING = "x"


def _content(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """The numbered lines of data. # opens a comment only at the start, as it is also a label."""
    for number, line in enumerate(lines, 1):
        if not line.startswith("#") and (trimmed := line.strip()):
            yield number, trimmed


def _dimension(words: Sequence[str]) -> int:
    return int(words[0]) if len(words) == 1 and words[0].isdecimal() and len(words[0]) < 9 else 0


def is_lvq(head: Sequence[str]) -> bool:
    rows = [line.split() for _, line in _content(head)]
    if len(rows) < 2 or not (dimension := _dimension(rows[0])):
        return False
    is_vector = all(word == _MISSING or is_quantity(word) for word in rows[1][:dimension])
    return is_vector and max(dimension, 2) <= len(rows[1]) <= dimension + 1


def read_lvq(lines: Iterable[str], settings: Settings) -> RawTable:
    content = _content(lines)
    opening, first = next(content, None), next(content, None)
    if opening is None or first is None:
        raise no_rows()
    if not (dimension := _dimension(opening[1].split())):
        raise malformed(opening[0], "expected the dimension of the vectors.")
    check_width(dimension + 1, settings)
    groups = grouped(
        chain([first], content),
        lambda numbered: len(numbered[1]),
        lambda group, characters: is_full_batch(len(group), dimension + 1, characters),
    )
    return RawTable([""] * dimension + ["label"], (_split(group, dimension) for group in groups))


def _split(lines: Sequence[tuple[int, str]], dimension: int) -> Batch:
    rows = pc.utf8_split_whitespace(pa.array([line for _, line in lines], pa.string()))
    words, ends = rows.values, rows.offsets.to_numpy()
    starts, lengths = ends[:-1], np.diff(ends)
    for row in np.flatnonzero(is_unlabelled := lengths != dimension + 1).tolist():
        last = words[ends[row + 1] - 1].as_py()
        if lengths[row] != dimension or not (last == _MISSING or is_quantity(last)):
            raise malformed(lines[row][0], f"expected {dimension} numbers and at most one label.")
    labels = words.take(pa.array(starts + dimension, mask=is_unlabelled))
    numbers = null_unless(~pc.equal(words, _MISSING).to_numpy(zero_copy_only=False), words)
    return Batch([*(numbers.take(starts + index) for index in range(dimension)), labels])
