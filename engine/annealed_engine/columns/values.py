"""Typed values: what parsing makes of cells, and what encoding starts from."""

import re
import unicodedata
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from annealed_engine.numerics.arrays import Allocate, Flags, Indices, Sparse
from annealed_engine.numerics.blocks import slices

MISSING = -1
_NUMERAL = re.compile(r"(?:\+|(-))?0*([0-9]+)(?:[.,]([0-9]*?)0*)?")
_LONGEST_NUMERAL = 40
"""Longer digits are left as they are, which bounds the pattern's backtracking."""
_BOOLEANS = {"true": "1", "false": "0"}


def fold(text: str) -> str:
    """The key under which spellings of one category or column name meet."""
    if text.isascii():
        return text.lower().strip()
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold()).strip()


def checksum(text: str, keeps_case: bool) -> int:
    """31 bits by which a model knows a category or a word again, without holding its spelling."""
    return zlib.crc32((text if keeps_case else fold(text)).encode(errors="surrogatepass")) >> 1


def loosen(text: str) -> str:
    """The loosest spelling of a category, in which `03` is `3` and `True` is `1`."""
    text = fold(text)
    if len(text) <= _LONGEST_NUMERAL and (match := _NUMERAL.fullmatch(text)):
        return f"{match[1] or ''}{match[2]}.{match[3] or ''}".rstrip(".")
    return _BOOLEANS.get(text, text)


def group_by(key: Callable[[str], str], texts: Iterable[str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for text in texts:
        groups.setdefault(key(text), []).append(text)
    return groups


def odd_spellings(levels: Iterable[str], *, keeps_case: bool) -> tuple[str, ...]:
    """The categories that are not in their loosest spelling, or that share it with another."""
    same = str if keeps_case else fold
    groups = group_by(loosen, {same(level): level for level in sorted(levels)}.values()).items()
    return tuple(each for loose, own in groups for each in own if own[1:] or same(each) != loose)


def copy_columns(
    source: NDArray[Any], target: NDArray[Any], pairs: Sequence[tuple[int, int]]
) -> None:
    """Copy each pair's column of `source` to that of `target`. Neighbours go as one slice."""
    start = 0
    for stop, (origin, index) in enumerate(pairs, 1):
        if stop == len(pairs) or pairs[stop] != (origin + 1, index + 1):
            first_origin, first_place = pairs[start]
            target[:, first_place : index + 1] = source[:, first_origin : origin + 1]
            start = stop


@dataclass(frozen=True, eq=False)
class Strings:
    """A categorical or text column: row `i` holds `levels[codes[i]]`, or nothing if `MISSING`.

    The levels of a categorical column differ under `fold`, unless it `keeps_case`. A level need
    not occur in any row, since subsets of the rows share the levels and what is `derived` of them.
    """

    codes: Indices
    levels: Sequence[str]
    derived: dict[object, Any] = field(default_factory=dict)
    keeps_case: bool = False

    def take(self, rows: Indices | slice) -> "Strings":
        return Strings(self.codes[rows], self.levels, self.derived, self.keeps_case)

    def tally(self) -> tuple[Indices, Indices]:
        """The codes of the levels that some row holds, ascending, and how many rows hold each."""
        counts = np.bincount(self.codes - MISSING)[1:]
        (codes,) = counts.nonzero()
        return codes, counts[codes]


@dataclass(frozen=True, eq=False)
class Values:
    """Rows of a table, parsed.

    `numbers` is (rows, columns), with NaN where a value is missing. It holds the numeric columns
    and the datetime columns, as seconds since 1970 in UTC; `positions` finds one by name.
    """

    numbers: NDArray[np.floating[Any]]
    positions: Mapping[str, int]
    strings: Mapping[str, Strings] = field(default_factory=dict)
    sparse: Sparse | None = None
    other_units: Mapping[str, Flags] = field(default_factory=dict)
    """By column, the rows that have a unit or offset which training lacked, or lack its offset."""

    def __len__(self) -> int:
        return len(self.numbers)

    def column(self, name: str) -> NDArray[np.floating[Any]]:
        return self.numbers[:, self.positions[name]]

    @property
    def sparse_block(self) -> Sparse:
        """`sparse`, for a caller that knows there is one."""
        assert self.sparse is not None, "a schema with a sparse block parses one"
        return self.sparse

    def slices(self, size: int) -> list[slice]:
        return slices(len(self), size)

    def sample(self, most_rows: int) -> "Values":
        """Evenly spaced rows, without a copy of the numbers."""
        return self.take(slice(None, None, len(self) // most_rows + 1))

    def take(self, rows: Indices | slice, allocate: Allocate = np.zeros) -> "Values":
        if isinstance(rows, slice):
            numbers = self.numbers[rows]
        else:
            numbers = allocate((len(rows), self.numbers.shape[1]), self.numbers.dtype)
            # Only the default mode buffers the whole result before copying it to `out`.
            np.take(self.numbers, rows, axis=0, out=numbers, mode="clip")
        return Values(
            numbers,
            self.positions,
            {name: column.take(rows) for name, column in self.strings.items()},
            None if self.sparse is None else self.sparse[rows],
            {name: flags[rows] for name, flags in self.other_units.items()},
        )
