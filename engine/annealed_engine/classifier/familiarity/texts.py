"""How far a text lies from every class: by its words, and by its embedding.

    cover = max over classes of  sum_w idf_w * n_wc / (n_wc + 2)  /  sum_w idf_w

w runs over the text's distinct words, known or not, and n_wc counts the rows of class c with w.
A sparse row is read in the same way, with its entries for words.
"""

from array import array
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from annealed_engine.classifier.familiarity.detector import Detector, Signal
from annealed_engine.classifier.histograms import TEXT_CHARACTERS
from annealed_engine.columns.values import MISSING, Strings, Values, checksum
from annealed_engine.features.embeddings import embed_column
from annealed_engine.features.encoding import Encoding
from annealed_engine.features.terms import distinct_words
from annealed_engine.numerics.arrays import Doubles, Floats, Indices, Sparse

_HALF_KNOWN_ROWS = 2
"""The 2 above. Between one and three, it made little difference on held-out intents."""
_MOST_WORDS, _MOST_COUNTS = 10_000, 50_000
"""These keep the words of a column within 250 kB."""
_MEANING_WEIGHT = 2.0
"""The weight of the embedding against the words' 1. Together they caught more than either."""


@dataclass(frozen=True, eq=False)
class Words(Detector):
    """How many rows of each class hold each word."""

    name: str | None
    """The text column, or `None` for the sparse block."""
    rows: int
    keys: Indices
    """Ascending checksums of words, or positions in the sparse block."""
    lengths: Indices
    """How many of `classes` and `counts` belong to each key."""
    classes: Indices
    counts: Indices
    half_known: float
    """The count at which a class half knows a word."""
    kind: Literal["words"] = "words"

    def __post_init__(self) -> None:
        if self.lengths.shape != self.keys.shape or (self.lengths < 1).any():
            raise ValueError("every word needs a class")
        if not self.classes.shape == self.counts.shape == (self.lengths.sum(),):
            raise ValueError("every class of a word needs a count")
        is_count = (self.counts >= 1) & (self.counts <= self.rows)
        if min(self.rows, self.half_known) <= 0 or not is_count.all():
            raise ValueError("a word's count must be one of rows")

    @classmethod
    def fit(cls, name: str | None, values: Values, labels: Indices, share: float) -> "Words":
        """The counts in these rows, which in a fold are only a `share` of the model's."""
        rows, found = _read_keys(name, values)
        keys, places, holders = np.unique(found, return_inverse=True, return_counts=True)
        shape = len(keys), labels.max() + 1
        counts = Sparse((np.ones(len(rows), np.int32), (places, labels[rows])), shape=shape)
        # A word of a single row teaches little, and may be a person's name.
        kept = np.argsort(-holders, kind="stable")[: min(np.sum(holders > 1), _MOST_WORDS)]
        kept = np.sort(kept[np.diff(counts.indptr)[kept].cumsum() <= _MOST_COUNTS])
        counts = counts[kept]
        entries = np.diff(counts.indptr), counts.indices, counts.data
        return cls(name, len(values), keys[kept], *entries, _HALF_KNOWN_ROWS * share)

    @property
    def signals(self) -> list[Signal]:
        return [Signal(f"text {self.name}", 0.05, is_text=self.name is not None)]

    def distances(self, values: Values, encoding: Encoding) -> Doubles:
        rows, found = _read_keys(self.name, values)
        keys, idf, known = self._tables
        places = keys.searchsorted(found)
        places[keys[places] != found] = len(self.keys)
        totals = np.bincount(rows, idf[places], len(values))
        starts = rows.searchsorted(np.arange(len(values) + 1))
        held = Sparse((idf[places], places, starts), shape=(len(values), len(keys)))
        covered = (held @ known).toarray().max(axis=1)
        return np.asarray(1 - covered / np.where(totals > 0, totals, np.nan))[:, None]

    @cached_property
    def _tables(self) -> tuple[Indices, Doubles, Sparse]:
        """The keys, their idf, and how well each class knows each. A last key stands for others."""
        size = len(self.keys) + 1
        words = np.arange(size - 1).repeat(self.lengths)
        idf = 1 + np.log(self.rows / np.bincount(words, self.counts, size).clip(1, self.rows))
        present, classes = np.unique(self.classes, return_inverse=True)
        shares = self.counts / (self.counts + self.half_known)
        known = Sparse((shares, (words, classes)), shape=(size, len(present) + 1))
        return np.append(self.keys, np.iinfo(np.int64).max), idf, known


def _read_keys(name: str | None, values: Values) -> tuple[Indices, Indices]:
    """The row, in ascending order, and the key of each distinct word or sparse entry."""
    if name is None:
        rows, positions = values.sparse_block.nonzero()
        return rows, positions
    texts = _checksums(values.strings[name])
    rows = np.arange(len(texts)).repeat([len(each) // 4 for each in texts])
    return rows, np.frombuffer(b"".join(texts), np.int32)


def _checksums(column: Strings) -> list[bytes]:
    """Each row's words as checksums, which stay with the column since every fold asks again."""
    known: dict[int, bytes] = column.derived.setdefault(Words, {MISSING: b""})
    codes = column.codes.tolist()
    for code in set(codes).difference(known):
        words = distinct_words(column.levels[code][:TEXT_CHARACTERS])
        known[code] = array("i", [checksum(word, keeps_case=True) for word in words]).tobytes()
    return [known[code] for code in codes]


@dataclass(frozen=True, eq=False)
class Centres(Detector):
    """A few k-means centres of each class's embeddings, of unit length."""

    name: str
    centres: Floats
    kind: Literal["centres"] = "centres"

    @property
    def signals(self) -> list[Signal]:
        return [Signal(f"text {self.name}", 0.005, _MEANING_WEIGHT, is_text=True)]

    def distances(self, values: Values, encoding: Encoding) -> Doubles:
        column, encoder = values.strings[self.name], encoding.sentence_encoders[self.name]
        cosines = (embed_column(column, encoder) @ self.centres.T).max(axis=1)
        return np.where(column.codes == MISSING, np.nan, 1 - cosines.astype(np.float64))[:, None]
