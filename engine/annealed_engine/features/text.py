"""Text as sublinear TF-IDF over words, pairs of words and fragments of words.

    x_t = (1 + log count_t) · idf_t        idf_t = (1 + log((1 + rows) / (1 + rows holding t)))^k

Words and fragments are each scaled to unit length, so that the many do not drown the few.
The power k is 1 for short texts and rises with their length, since those hold more common terms.
Long texts have no fragments, their pairs count less, and k follows how much rare terms tell.
"""

import unicodedata
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import repeat
from typing import Any, Literal, NoReturn

import numpy as np

from annealed_engine.columns.names import quote
from annealed_engine.columns.values import Strings, Values
from annealed_engine.errors import CannotExport
from annealed_engine.features.base import MIN_COMMON_ROWS, EncodedColumn, Part
from annealed_engine.features.inputs import Inputs
from annealed_engine.features.terms import (
    COUNTER_CACHE_BYTES,
    FRAGMENT,
    Corpus,
    TermCounter,
    is_pair,
)
from annealed_engine.numerics.arrays import Doubles, Flags, Floats, Indices, Matrix, Sparse

DEFAULT_MAX_TERMS = 200_000
"""The most terms of one column. Each costs its spelling and a weight for each class."""
_SHORT_AND_LONG = (300, 1_500)
"""Distinct terms in a text of about 20 words, and in one of about 150."""
_LONG_PAIR_WEIGHT = 0.5
"""A long text has more pairs than words, and each says less."""
_TELLING_AGREEMENT = 0.3
"""The `_agreement` of rare terms in texts labelled by topic. From here up, k is 2."""
_NOVEL_SHARE = 0.05
"""If more texts than this share no word with another, the column holds names or codes."""
_SHOWN_WORDS = 8
"""The words that stand for a prototype's text: about as many as one would read."""
_BLOCK_ROWS = 1024
"""Texts that are scaled together, so that the working arrays stay small."""
_WORD, _PUNCTUATION, _FRAGMENT = range(3)
_SHARED_LENGTHS = np.array([[1.0, 1, 0], [1, 1, 0], [0, 0, 1]])
"""By role: words and punctuation are scaled together, and fragments apart."""


@dataclass(frozen=True, eq=False)
class TextTerms(Part):
    """One text column's TF-IDF values, a column for each term."""

    name: str
    terms: tuple[str, ...]
    """Words and their pairs, then punctuation, then fragments."""
    idf: Floats
    words_end: int
    fragments_start: int
    needs_word: bool
    """Whether fragments count only beside a known word. In names or codes they count alone."""
    fill: float = field()
    kind: Literal["text"] = "text"
    common_idf: float | None = None
    """The highest `idf` of a common term, if that was recorded."""
    is_long: bool = False
    row_microseconds = 8
    cache_bytes = COUNTER_CACHE_BYTES
    has_unit_length = True

    def __post_init__(self) -> None:
        if self.idf.shape != (self.width,) or not np.all((self.idf >= 1) & (self.idf < 1_000)):
            raise ValueError("each term needs an inverse frequency between 1 and 1,000")
        if len(set(self.terms)) != self.width:
            raise ValueError("a term is listed twice")
        if not 0 <= self.words_end <= self.fragments_start <= self.width:
            raise ValueError("words and fragments must lie among the terms")

    @property
    def width(self) -> int:
        return len(self.terms)

    @property
    def sole_source(self) -> str:
        return self.name

    def column_keys(self) -> Iterable[Hashable]:
        return zip(repeat(self.name), self.terms)

    def column(self, place: int) -> EncodedColumn:
        term = self.terms[place]
        if term.startswith(FRAGMENT):
            pattern = f"*{term[1:]}*".removeprefix("* ").removesuffix(" *")
            return EncodedColumn((self.name,), f'{self.name} has a word like "{pattern}"')
        return EncodedColumn((self.name,), f'{self.name} has "{term}"')

    @cached_property
    def _counter(self) -> TermCounter:
        return TermCounter(self.terms, is_long=self.is_long)

    def encode(self, values: Values) -> Matrix:
        block, _ = self._weigh(values.strings[self.name])
        return block

    def unknown(self, values: Values) -> Iterator[tuple[str, Indices]]:
        column = values.strings[self.name]
        _, is_known = self._weigh(column)
        if not is_known.all() and len(rows := np.flatnonzero(~is_known & (column.codes >= 0))):
            yield self.name, rows

    def graph(self, inputs: Inputs) -> NoReturn:
        raise CannotExport(
            f"The model reads {quote(self.name)} as text. That takes Unicode's normalisation and "
            "cutting words into fragments, which no standard ONNX operator does and a C header has "
            "no room for. Use the native file, or train with algorithm.export, which leaves text "
            "out."
        )

    def decode(self, block: Floats) -> dict[str, list[Any]]:
        """Each point as its heaviest single words."""
        is_single = [" " not in term for term in self.terms[: self.words_end]]
        words = block[:, : self.words_end] * is_single
        heaviest = np.argsort(-words, axis=1, kind="stable")[:, :_SHOWN_WORDS]
        shown = (terms[row[terms] > 0] for row, terms in zip(words, heaviest, strict=True))
        return {self.name: [", ".join(self.terms[term] for term in terms) for terms in shown]}

    def is_common(self, place: int) -> bool:
        return bool(self._common[place])

    def decode_common(self, block: Floats) -> dict[str, list[Any]]:
        return self.decode(block * self._common)

    @cached_property
    def _common(self) -> Flags:
        if self.common_idf is not None:
            return self.idf <= np.float32(self.common_idf)
        # Each step down in inverse frequency is at least one more row.
        return np.isin(self.idf, np.unique(self.idf)[: 1 - MIN_COMMON_ROWS])

    def _weigh(self, column: Strings) -> tuple[Sparse, Flags]:
        """The rows' TF-IDF values, and which rows hold anything known."""
        if Corpus in column.derived:
            return self._scale(self._look_up(column))
        # A prediction asks twice, for the values and for the warnings.
        codes, result = column.derived.get(self, (None, None))
        if codes is not column.codes:
            texts = ("" if code < 0 else column.levels[code] for code in column.codes.tolist())
            result = self._scale(self._counter.count(texts))
            column.derived[self] = column.codes, result
        weighed: tuple[Sparse, Flags] = result
        return weighed

    def _look_up(self, column: Strings) -> Sparse:
        corpus = Corpus.of(column)
        numbers = corpus.numbers_of(self.terms)
        own = np.flatnonzero(numbers >= 0).astype(np.int32)
        counts = corpus.counts(column.codes)[:, numbers[own]]
        entries = counts.data, own[counts.indices], counts.indptr
        return Sparse(entries, shape=(len(column.codes), self.width))

    @cached_property
    def _roles(self) -> Indices:
        sizes = np.diff([0, self.words_end, self.fragments_start, self.width])
        return np.array([_WORD, _PUNCTUATION, _FRAGMENT], np.int8).repeat(sizes)

    @cached_property
    def _weights(self) -> Floats:
        if not self.is_long:
            return self.idf
        pairs = np.fromiter(map(is_pair, self.terms), bool, self.width)
        return np.where(pairs, self.idf * _LONG_PAIR_WEIGHT, self.idf)

    def _scale(self, found: Sparse) -> tuple[Sparse, Flags]:
        is_known = np.empty(found.shape[0], bool)
        for first in range(0, len(is_known), _BLOCK_ROWS):
            starts = found.indptr[first : first + _BLOCK_ROWS + 1]
            data, terms = found.data[starts[0] : starts[-1]], found.indices[starts[0] : starts[-1]]
            np.log(data, out=data)
            data += 1
            data *= self._weights.take(terms)
            slot_count = 3 * (len(starts) - 1)
            slots = np.arange(0, slot_count, 3).repeat(starts[1:] - starts[:-1])
            slots += self._roles.take(terms)
            squares = np.bincount(slots, data * data, slot_count).reshape(-1, 3)
            known = (squares[:, _WORD] if self.needs_word else squares.sum(axis=1)) > 0
            scales = known[:, None] / np.sqrt(squares @ _SHARED_LENGTHS + 1e-30)
            data *= scales.astype(np.float32).take(slots)
            is_known[first : first + _BLOCK_ROWS] = known
        return found, is_known


def fit_text(
    name: str, strings: Strings, max_terms: int = DEFAULT_MAX_TERMS, labels: Indices | None = None
) -> TextTerms:
    """Keep the terms that most rows hold or, with room for few, those that say most of `labels`."""
    corpus = Corpus.of(strings)
    counts = corpus.counts(strings.codes)
    frequencies = count_rows_holding(counts)
    # A term of a single row teaches little, and may be a person's name.
    kept = np.flatnonzero(frequencies > 1)
    if not len(kept):
        # Learners need a column, so there is one for a term that no text holds.
        return TextTerms(name, (FRAGMENT,), np.ones(1, np.float32), 0, 0, needs_word=False, fill=0)
    kept = kept[np.argsort(-frequencies[kept], kind="stable")[: max(max_terms, DEFAULT_MAX_TERMS)]]
    if labels is not None and len(kept) > max_terms:
        kept = kept[np.argsort(-_information(counts[:, kept], labels), kind="stable")]
    kept = kept[:max_terms]
    roles = np.array([_role(corpus.terms[term]) for term in kept.tolist()], int)
    kept, sizes = kept[roles.argsort(kind="stable")], np.bincount(roles, minlength=3)

    words = kept[: sizes[_WORD]]
    is_shared_word = np.zeros(len(frequencies), np.float32)
    is_shared_word[words] = 1
    is_written = np.diff(counts.indptr) > 0
    novel = np.count_nonzero(is_written & (counts @ is_shared_word == 0))
    rows, written = len(strings.codes), max(int(np.count_nonzero(is_written)), 1)
    if corpus.is_long and labels is not None:
        agreement = _agreement(counts[:, frequencies == 2], labels)
        power = np.interp(agreement, (0, _TELLING_AGREEMENT), (1, 2))
    else:
        power = np.interp(counts.nnz / written, _SHORT_AND_LONG, (1, 2))
    idf = ((1 + np.log((1 + rows) / (1 + frequencies[kept]))) ** power).astype(np.float32)
    return TextTerms(
        name,
        corpus.vocabulary(kept),
        idf=idf,
        words_end=len(words),
        fragments_start=len(kept) - int(sizes[_FRAGMENT]),
        needs_word=bool(novel <= _NOVEL_SHARE * written),
        fill=float(frequencies[kept].sum() / max(rows, 1)),
        common_idf=float(idf[frequencies[kept] >= MIN_COMMON_ROWS].max(initial=0)),
        is_long=corpus.is_long,
    )


def _agreement(counts: Sparse, labels: Indices) -> float:
    """Cohen's kappa between the labels of the two rows that hold each term."""
    first, second = labels[counts.tocsc().indices].reshape(-1, 2).T
    chance = np.square(np.bincount(labels) / len(labels)).sum()
    return float((np.sum(first == second) / max(len(first), 1) - chance) / max(1 - chance, 1e-9))


def _information(counts: Sparse, labels: Indices) -> Doubles:
    """How much likelier each term's rows' labels are under their own class shares, in nats."""
    rows = len(labels)
    members = Sparse((np.ones(rows, np.float32), (labels, np.arange(rows))))
    holders = Sparse((np.ones(counts.nnz, np.float32), counts.indices, counts.indptr), counts.shape)
    held = members @ holders
    classes, terms = held.tocoo().coords
    expected = held.sum(axis=0)[terms] * (np.bincount(labels) / rows)[classes]
    nats = np.bincount(terms, held.data * np.log(held.data / expected), counts.shape[1])
    return np.asarray(nats, np.float64)


def count_rows_holding(matrix: Sparse) -> Indices:
    # Unlike `bincount`, this makes no wider copy of the indices.
    frequencies = np.zeros(matrix.shape[1], np.int64)
    np.add.at(frequencies, matrix.indices, 1)
    return frequencies


def _role(term: str) -> int:
    if term.startswith(FRAGMENT):
        return _FRAGMENT
    if term[0].isalnum() or any(unicodedata.category(each)[0] not in "PZ" for each in term):
        return _WORD
    return _PUNCTUATION
