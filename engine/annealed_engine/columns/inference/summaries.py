"""The second pass over a column: counts, range and frequent values, in bounded memory."""

import math
import re
import zlib
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from annealed_engine.columns.bulk import as_arrow, as_text, declared_missing, read_quantities
from annealed_engine.columns.cells import Cells, cell_text, is_numbers, read_category
from annealed_engine.columns.reading import NO_CATEGORY
from annealed_engine.columns.shapes import text_buffers
from annealed_engine.columns.table import QUANTILES, Profile
from annealed_engine.columns.values import fold, loosen
from annealed_engine.numerics.arrays import Doubles

MOST_STRAYS = 200
"""Distinct unreadable cells. A column with more is not one of numbers or dates with gaps."""
_FREQUENT_SHOWN, _LONGEST_SHOWN = 10, 200
"""A profile's commonest values, and their characters: these keep a dataset's description small."""
_FEW_VALUES = 30
"""Up to so many distinct numbers are each counted, since they may be classes or codes."""
_FEWEST_TRACKED = 200
"""Values counted in a column of words: far more than are shown, as the leaders may change."""
_MOST_WAITING = 32
"""Batches of hashes held back, so that one merge serves many."""
_MOST_SAMPLED = 50_000
"""Numbers kept for a column's quantiles: enough to place each within about 0.5% of the rows."""
_HASHED_BYTES = 64
"""Of each cell, by array code. Longer cells also get a checksum, one at a time."""
_LOW_BYTES = np.array([256**count - 1 for count in range(9)], np.uint64)
_CELLS_SAMPLED = 300
"""From each batch, to count the words that tell prose from categories."""
# In scripts written without spaces, two characters make about a word.
_UNSPACED = r"\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]{{1,2}}|[^\s,;|、。{_UNSPACED}]+")


class DistinctCount:
    """Keeps the smallest hashes: all of them while they fit, and then their spacing tells."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._kept = np.zeros(0, np.uint64)
        self._waiting: list[NDArray[np.uint64]] = []

    def add(self, keys: NDArray[np.uint64]) -> None:
        """The keys differ from each other, though not from earlier ones."""
        hashes = _scrambled(keys)
        if len(self._kept) == self._capacity:
            hashes = hashes[hashes < self._kept[-1]]
        self._waiting.append(hashes)
        if sum(map(len, self._waiting)) > self._capacity or len(self._waiting) > _MOST_WAITING:
            self._merge()

    def count(self, at_most: int) -> int:
        if not len(self._kept) and len(self._waiting) == 1:
            return len(self._waiting[0])
        self._merge()
        if len(self._kept) < self._capacity:
            return len(self._kept)
        return min(at_most, round((self._capacity - 1) * 2.0**64 / float(self._kept[-1])))

    def _merge(self) -> None:
        merged = np.concatenate([self._kept, *self._waiting])
        merged.sort()
        self._kept, self._waiting = merged[_run_starts(merged)[: self._capacity]], []


def _scrambled(keys: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """A one-to-one map that spreads any keys evenly."""
    hashes = keys * np.uint64(0x9E3779B97F4A7C15)
    hashes ^= hashes >> np.uint64(32)
    hashes *= np.uint64(0xD6E8FEB86659FD93)
    return hashes


def _fingerprints(texts: pa.StringArray) -> NDArray[np.uint64]:
    """Arrow offers no hash, so each cell's start is mixed in eight bytes at a time."""
    offsets, content = text_buffers(texts)
    starts, lengths = offsets[:-1].astype(np.intp), np.diff(offsets)
    padded = np.concatenate([content, np.zeros(_HASHED_BYTES, np.uint8)])
    words: NDArray[np.uint64] = np.ndarray(len(padded) - 7, "<u8", padded, strides=(1,))
    keys = lengths.astype(np.uint64)
    for place in range(0, min(int(lengths.max()), _HASHED_BYTES), 8):
        word = words[starts + place] & _LOW_BYTES.take(lengths - place, mode="clip")
        keys = np.where(lengths > place, _scrambled(keys) ^ word, keys)
    long = np.flatnonzero(lengths > _HASHED_BYTES)
    contents = texts.take(long).cast(pa.binary()).to_numpy(zero_copy_only=False)
    keys[long] = _scrambled(keys[long]) ^ np.fromiter(map(zlib.crc32, contents), np.uint64)
    return keys


def _run_starts(ordered: NDArray[Any]) -> NDArray[np.intp]:
    is_first = np.ones(len(ordered), np.bool_)
    np.not_equal(ordered[1:], ordered[:-1], out=is_first[1:])
    return is_first.nonzero()[0]


class QuantitySummary:
    def __init__(self, column: Profile, row_count: int, capacity: int) -> None:
        self.column = column
        self.strays: Counter[str] = Counter()
        self.first_stray_row = 0
        self._rows = self._present = 0
        self._distinct = DistinctCount(capacity)
        self._stride = -(-max(row_count, 1) // min(capacity, _MOST_SAMPLED))
        self._sample: list[Doubles] = []
        self._minimum, self._maximum = np.inf, -np.inf
        self._whole = self._consecutive = True
        self._tally: Counter[float] | None = Counter() if column.type == "numeric" else None
        """Few numbers may be classes or codes, whose counts are worth showing."""

    def add(self, cells: Cells) -> None:
        is_small = is_numbers(cells) and cells.dtype.kind != "f" and cells.itemsize <= 2
        # Small integers sort twice as fast in 32 bits as in a double.
        values = (
            cells.astype(np.int32)
            if is_small and self.column.takes_numbers
            else read_quantities(cells, self.column)
        )
        ordered = np.sort(values)
        if len(ordered) and not (math.isfinite(ordered[0]) and math.isfinite(ordered[-1])):
            self._add_strays(cells, np.flatnonzero(np.isinf(values)))
            ordered = ordered[np.isfinite(ordered)]
        self._rows += len(cells)
        if not len(ordered):
            return
        starts = _run_starts(ordered)
        found = ordered[starts] + 0.0  # -0 + 0 is 0
        lowest, highest = float(found[0]), float(found[-1])
        self._consecutive = (
            self._consecutive
            and highest - lowest == len(found) - 1 == len(values) - 1
            and (not self._present or lowest == self._maximum + 1)
            and bool((np.diff(values) == 1).all())
        )
        self._whole = self._whole and lowest.is_integer() and bool((found == np.rint(found)).all())
        self._minimum, self._maximum = min(self._minimum, lowest), max(self._maximum, highest)
        self._distinct.add(found.view(np.uint64))
        self._count_few(found, starts, len(ordered))
        first = -self._present % self._stride
        self._sample.append(ordered if self._stride == 1 else ordered[first :: self._stride].copy())
        self._present += len(ordered)

    def _count_few(self, found: Doubles, starts: NDArray[np.intp], total: int) -> None:
        if self._tally is not None and len(found) <= _FEW_VALUES:
            counts = np.diff(starts, append=total)
            self._tally.update(dict(zip(found.tolist(), counts.tolist(), strict=True)))
        if max(len(found), len(self._tally or ())) > _FEW_VALUES:
            self._tally = None

    def _add_strays(self, cells: Cells, rows: NDArray[np.intp]) -> None:
        if len(rows) and len(self.strays) <= MOST_STRAYS:
            if not self.strays:
                self.first_stray_row = self._rows + int(rows[0])
            self.strays.update(map(str.strip, as_text(as_arrow(cells.take(rows))).to_pylist()))

    def profile(self) -> Profile:
        reading = self.column.reading
        if self.strays:
            reading = replace(reading, stray=tuple(sorted(self.strays)))
        if not self._present:
            return replace(self.column, reading=reading, missing=self._rows)
        ordered = np.sort(np.concatenate(self._sample)) if self._sample[1:] else self._sample[0]
        top = self._tally.most_common(_FREQUENT_SHOWN) if self._tally else ()
        return replace(
            self.column,
            reading=reading,
            missing=self._rows - self._present,
            distinct=self._distinct.count(self._present),
            minimum=self._minimum,
            maximum=self._maximum,
            quantiles=tuple(_quantile(ordered, share) for share in QUANTILES),
            frequent=tuple((cell_text(value), count) for value, count in top),
            whole=self._whole,
            consecutive=self._consecutive and self._present == self._rows > 1,
        )


def _quantile(ordered: Doubles, share: float) -> float:
    place, weight = divmod(share * (len(ordered) - 1), 1)
    below, above = ordered.item(int(place)), ordered.item(int(place) + (weight > 0))
    # Halves first, so that the largest floats do not overflow between neighbours.
    return 2 * (below / 2 + weight * (above / 2 - below / 2))


class WordSummary:
    def __init__(self, column: Profile, capacity: int) -> None:
        self.column = column
        self._rows = self._blank = self._placeholders = 0
        self._distinct = DistinctCount(capacity)
        self._tracked = max(capacity // 64, _FEWEST_TRACKED)
        self._frequent: Counter[str] = Counter()
        self._complete = True
        self._words = self._sampled = 0

    def add(self, cells: Cells) -> None:
        tally = pc.value_counts(pc.utf8_trim_whitespace(as_text(as_arrow(cells))))
        texts, counts = tally.field(0), tally.field(1).to_numpy()
        absent = np.asarray(pc.fill_null(pc.equal(texts, ""), True))
        if self.column.reading.missing:
            absent = absent | declared_missing(texts, self.column.reading)
        placeholder = pc.is_in(texts, pa.array(NO_CATEGORY)).to_numpy(zero_copy_only=False)
        self._rows += len(cells)
        self._blank += int(counts[absent].sum())
        self._placeholders += int(counts[placeholder & ~absent].sum())
        kept = ~(absent | placeholder)
        texts, counts = texts.filter(kept), counts[kept]
        if len(texts):
            self._distinct.add(_fingerprints(texts))
            self._count_frequent(texts, counts)
            if self._sampled < 10 * _CELLS_SAMPLED:
                sample = texts.take(np.arange(0, len(texts), 1 + len(texts) // _CELLS_SAMPLED))
                self._sampled += len(sample)
                self._words += sum(len(_WORD.findall(text[:200])) for text in sample.to_pylist())

    def _count_frequent(self, texts: pa.StringArray, counts: NDArray[np.int64]) -> None:
        self._complete &= len(texts) <= self._tracked
        top = np.argsort(-counts, kind="stable")[: None if self._complete else _FEWEST_TRACKED]
        for text, count in zip(texts.take(top).to_pylist(), counts[top].tolist(), strict=True):
            self._complete &= len(text) <= _LONGEST_SHOWN
            self._frequent[text[:_LONGEST_SHOWN]] += count
        if len(self._frequent) > self._tracked:
            self._complete = False
            self._frequent = Counter(dict(self._frequent.most_common(self._tracked)))

    def profile(self) -> Profile:
        column, reading = self.column, self.column.reading
        present = self._rows - self._blank - self._placeholders
        spellings: dict[str, str] = {}
        merged: Counter[str] = Counter()
        for text, count in self._frequent.most_common():
            category = read_category(text, reading)
            merged[spellings.setdefault(fold(category), category)] += count
        present -= merged.pop("", 0)  # such as -999.0, where -999 is declared missing
        distinct = len(merged) if self._complete else self._distinct.count(present)
        is_loosest = len(merged) == len(self._frequent) and all(loosen(s) == s for s in spellings)
        is_open = not column.declared and not column.doubt
        is_text = column.type == "text" or (is_open and self._is_prose(distinct, present))
        return replace(
            column,
            type="text" if is_text else "categorical",
            missing=self._blank if is_text else self._rows - present,
            distinct=distinct,
            frequent=tuple(merged.most_common(_FREQUENT_SHOWN)),
            respelled=not (self._complete and is_loosest),
        )

    def _is_prose(self, distinct: int, present: int) -> bool:
        """The longer the values, the less variety it takes for their words to matter more.

        Doubt goes to text: categories read as text lose little, while text read as categories
        says nothing about any new row.
        """
        words = self._words / max(self._sampled, 1)
        variety = distinct / max(present, 1)
        return (
            (words >= 4 and distinct > 12)
            or (words >= 3 and variety > 0.5)
            or (words >= 1.8 and distinct > 20 and variety > 0.3)
        )
