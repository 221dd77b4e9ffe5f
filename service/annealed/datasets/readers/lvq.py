"""LVQ_PAK data: the dimension on a line of its own, then each vector followed by its label."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from annealed.datasets.readers.base import (
    RawTable,
    Row,
    check_width,
    in_batches,
    malformed,
    no_rows,
)
from annealed.datasets.readers.header import is_quantity
from annealed.settings import Settings

_MISSING = "x"


def _content(lines: Iterable[str]) -> Iterator[tuple[int, list[str]]]:
    """Only at the start of a line does # open a comment: it is also a label."""
    for number, line in enumerate(lines, 1):
        if not line.startswith("#") and (words := line.split()):
            yield number, words


def _dimension(words: Sequence[str]) -> int:
    return int(words[0]) if len(words) == 1 and words[0].isdecimal() and len(words[0]) < 9 else 0


def is_lvq(head: Sequence[str]) -> bool:
    rows = [words for _, words in _content(head)]
    if len(rows) < 2 or not (dimension := _dimension(rows[0])):
        return False
    is_vector = all(word == _MISSING or is_quantity(word) for word in rows[1][:dimension])
    return is_vector and max(dimension, 2) <= len(rows[1]) <= dimension + 1


def read_lvq(lines: Iterable[str], settings: Settings) -> RawTable:
    content = _content(lines)
    opening, first = next(content, None), next(content, None)
    if opening is None or first is None:
        raise no_rows()
    if not (dimension := _dimension(opening[1])):
        raise malformed(opening[0], "expected the dimension of the vectors.")
    check_width(dimension + 1, settings)

    def rows() -> Iterator[Row]:
        for number, words in chain([first], content):
            if len(words) not in (dimension, dimension + 1) or (
                len(words) == dimension and words[-1] != _MISSING and not is_quantity(words[-1])
            ):
                raise malformed(number, f"expected {dimension} numbers and at most one label.")
            if _MISSING in (vector := words[:dimension]):
                vector = ["" if word == _MISSING else word for word in vector]
            yield [*vector, "".join(words[dimension:])]

    return RawTable([""] * dimension + ["label"], in_batches(rows()))
