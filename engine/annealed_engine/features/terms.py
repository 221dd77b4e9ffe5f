"""Texts to counts of terms: words, pairs of neighbouring words, and fragments of words.

A word's fragments depend on the word alone, so each distinct word is cut up once. Its term numbers
are kept as bytes, which a text joins without making a Python object for any of them.
"""

import re
import unicodedata
from array import array
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import pairwise, repeat
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from annealed_engine.columns.values import Strings, fold
from annealed_engine.numerics.arrays import Flags, Floats, Indices, Sparse

FRAGMENT = "\t"
"""Starts a term that is part of a word; in such a term, a space is the word's edge."""
_FRAGMENT_SIZES = (2, 3, 4, 5)
_LONGEST_WORD = 48
"""A longer run is a link or an encoding, and is cut so that its fragments stay few."""
_MAX_CANDIDATES = 2_000_000
"""Distinct terms counted in training, which bounds its memory."""
_CACHED_WORDS = 30_000
_CACHED_VOCABULARIES = 12
_BLOCK_BYTES = 2**20

_ASCII_WORDS = re.compile(rf"[a-z0-9_]{{1,{_LONGEST_WORD}}}|\S")
# Chinese and Japanese mark no words, and one character says about as much as a word does.
_IDEOGRAPHS = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
# Thai, Lao, Myanmar and Khmer mark none either, so there the fragments stand in for words.
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]")


@cache
def _any_words() -> re.Pattern[str]:
    # `\w` leaves out combining marks, which are the vowels of Hindi, Thai and many other scripts.
    characters = map(chr, range(0x300, 0x10000))
    marks = "".join(each for each in characters if unicodedata.category(each)[0] == "M")
    letter = rf"[^\W{_IDEOGRAPHS}]"
    return re.compile(rf"{letter}(?:{letter}|[{marks}]){{0,{_LONGEST_WORD - 1}}}|\S")


def split_words(text: str) -> list[str]:
    """Runs of letters and digits, and every other visible character by itself, folded."""
    if text.isascii():
        return _ASCII_WORDS.findall(text.lower())
    return _any_words().findall(fold(text))


def _fragments(word: str) -> list[str]:
    if len(word) == 1:
        return []
    mark, edged = ("", word) if _UNSPACED.search(word) else (FRAGMENT, f" {word} ")
    return [
        mark + edged[start : start + size]
        for size in _FRAGMENT_SIZES
        for start in range(len(edged) - size + 1)
    ]


@dataclass(frozen=True, eq=False)
class Counts:
    """How often each term occurs in each text, as the three arrays of a sparse matrix."""

    counts: Floats
    terms: Indices
    starts: Indices

    def as_matrix(self, width: int) -> Sparse:
        shape = (len(self.starts) - 1, width)
        return csr_array((self.counts, self.terms, self.starts), shape=shape)


class Counter:
    """Counts the terms that it has numbers for, and numbers new ones until it has `capacity`."""

    def __init__(self, terms: Iterable[str] = (), capacity: int = 0) -> None:
        self.numbers = {term: number for number, term in enumerate(terms)}
        self._capacity = capacity
        self._by_word: dict[str, bytes] = {}

    def count(self, texts: Iterable[str]) -> Counts:
        blocks = [_tally(block, len(self.numbers)) for block in self._blocks(texts)]
        if len(blocks) == 1:
            return blocks[0]
        starts = np.concatenate([[0], *(np.diff(block.starts) for block in blocks)]).cumsum()
        return Counts(
            np.concatenate([block.counts for block in blocks]),
            np.concatenate([block.terms for block in blocks]),
            starts.astype(np.int32) if starts[-1] < 2**31 else starts,
        )

    def _blocks(self, texts: Iterable[str]) -> Iterator[list[bytes]]:
        block: list[bytes] = []
        size = 0
        for text in texts:
            if size > _BLOCK_BYTES:
                yield block
                block, size = [], 0
            words, known = split_words(text), self._by_word.get
            # A word with no numbered term is kept too, as no bytes.
            found = [self._cut(w) if (terms := known(w)) is None else terms for w in words]
            found.append(self._number(map(" ".join, pairwise(words))))
            block.append(b"".join(found))
            size += len(block[-1])
        yield block

    def _cut(self, word: str) -> bytes:
        if len(self._by_word) >= max(_CACHED_WORDS, self._capacity):
            self._by_word.clear()
        found = self._by_word[word] = self._number([word, *_fragments(word)])
        return found

    def _number(self, terms: Iterable[str]) -> bytes:
        numbers = self.numbers
        if len(numbers) < self._capacity:
            found = [numbers.setdefault(term, len(numbers)) for term in terms]
        else:
            found = [number for number in map(numbers.get, terms) if number is not None]
        return array("i", found).tobytes()


def _tally(texts: list[bytes], width: int) -> Counts:
    """Sorting all (text, term) keys at once brings each text's repeats together."""
    width = max(width, 1)
    key_type = np.int32 if (len(texts) + 1) * width < 2**31 else np.int64
    offsets: Any = np.arange(0, (len(texts) + 1) * width, width, dtype=key_type)
    # The last offset stands as one more key, which closes the final run.
    keys: Indices = offsets.repeat([*(len(text) // 4 for text in texts), 1])
    keys[:-1] += np.frombuffer(b"".join(texts), np.int32)
    keys.sort()
    is_first = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=is_first[1:])
    firsts = is_first.nonzero()[0]
    distinct = keys[firsts[:-1]]
    return Counts(
        (firsts[1:] - firsts[:-1]).astype(np.float32),
        (distinct % width).astype(np.int32, copy=False),
        distinct.searchsorted(offsets).astype(np.int32),
    )


@dataclass(frozen=True, eq=False)
class Corpus:
    """Every text of a training column, counted once for all the folds that share it."""

    terms: Sequence[str]
    _numbers: dict[str, int]
    _counts: Sparse
    _row_of_code: Indices
    _vocabularies: deque[tuple[tuple[str, ...], Indices]] = field(
        default_factory=lambda: deque(maxlen=_CACHED_VOCABULARIES)
    )

    @staticmethod
    def of(column: Strings, check_time: Callable[[float], None] = lambda _: None) -> "Corpus":
        def texts(codes: list[int]) -> Iterator[str]:
            for done, code in enumerate(codes, start=1):
                yield column.levels[code]
                check_time(done / len(codes))
            yield ""

        if Corpus not in column.derived:
            # Shuffled, so that if the counter fills up, a sorted file's last class has its share.
            order = np.random.default_rng(0).permutation(len(column.levels))
            counter = Counter(capacity=_MAX_CANDIDATES)
            counts = counter.count(texts(order.tolist()))
            column.derived[Corpus] = Corpus(
                list(counter.numbers),
                counter.numbers,
                counts.as_matrix(len(counter.numbers)),
                np.append(order.argsort(), len(order)),
            )
        corpus: Corpus = column.derived[Corpus]
        return corpus

    @cached_property
    def is_single_word(self) -> Flags:
        return np.array([term[0] != FRAGMENT and " " not in term for term in self.terms], bool)

    def vocabulary(self, numbers: Indices) -> tuple[str, ...]:
        terms = tuple(map(self.terms.__getitem__, numbers.tolist()))
        self._vocabularies.append((terms, numbers))
        return terms

    def numbers_of(self, terms: tuple[str, ...]) -> Indices:
        """Each term's number, or -1. Every trial asks again for the vocabulary of its fold."""
        for vocabulary, numbers in tuple(self._vocabularies):
            if vocabulary is terms:
                return numbers
        return np.fromiter(map(self._numbers.get, terms, repeat(-1)), int, len(terms))

    def counts(self, codes: Indices) -> Sparse:
        """(rows, terms). The code of a missing text, -1, finds the empty text at the end."""
        return self._counts[self._row_of_code[codes]]
