"""Texts to counts of terms: words, pairs of neighbouring words, and fragments of words.

Each distinct run of characters between spaces is cut up once. Its numbers are kept as bytes, which
a text joins without making a Python object for any of them. Pairs are found among those numbers.
"""

import re
import sys
import unicodedata
from array import array
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import count, repeat
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import vstack

from annealed_engine.columns.values import Strings, fold
from annealed_engine.numerics.arrays import Flags, Indices, Sparse

FRAGMENT = "\t"
"""Starts a term that is part of a word; in such a term, a space is the word's edge."""
_FRAGMENT_SIZES = (2, 3, 4, 5)
"""The lengths of fragments, by which misspelt and inflected words share known ones' weights."""
_LONG_TEXT = 500
"""Characters in a column's median text. From here up, fragments would take five sixths of the
time and save a few hundredths of the errors."""
_LONGEST_WORD = 48
"""A longer run is a link or an encoding, and is cut so that its fragments stay few."""
_MAX_CANDIDATES = 2_000_000
"""Distinct terms counted in training, which bounds its memory."""
_MEMO_BYTES, _ENTRY_BYTES = 6 * 2**20, 200
"""The terms of some 30,000 ordinary words, which trades memory for cutting them again."""
_SLOT_BYTES = 90
"""What an entry takes beside its word and the numbers of its terms."""
COUNTER_CACHE_BYTES = 3 * _MEMO_BYTES
_NO_WORD = bytes(4)
_CACHED_VOCABULARIES = 12
"""The vocabularies that a corpus remembers, since every trial asks again for its fold's."""
_BLOCK_BYTES = 2**20
"""The term numbers that are sorted at a time, which bounds the working memory."""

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
        if text.isalnum() and len(text) <= _LONGEST_WORD:
            return [text.lower()]
        return _ASCII_WORDS.findall(text.lower())
    return _any_words().findall(fold(text))


def distinct_words(text: str) -> list[str]:
    """Each word once. In a script that marks no words, fragments stand in for them."""
    words = split_words(text)
    if _UNSPACED.search(text):
        words = [each for word in words for each in _fragments(word, is_long=True) or [word]]
    return list(dict.fromkeys(words))


def is_pair(term: str) -> bool:
    return " " in term and term[0] != FRAGMENT


def _fragments(word: str, is_long: bool) -> list[str]:
    if len(word) == 1:
        return []
    mark, edged = ("", word) if _UNSPACED.search(word) else (FRAGMENT, f" {word} ")
    if is_long and mark:
        return []
    return [
        mark + edged[start : start + size]
        for size in _FRAGMENT_SIZES
        for start in range(len(edged) - size + 1)
    ]


class _Block(NamedTuple):
    """Some texts, each as the bytes of 32-bit numbers."""

    terms: list[bytes]
    words: list[bytes]
    """In order, and ending in a zero, which also stands for any word that is in no pair."""

    def pair_keys(self) -> Indices:
        words = np.frombuffer(b"".join(self.words), np.int32).astype(np.int64)
        return words[:-1] << 32 | words[1:]


class _Memo(dict[str, bytes]):
    """A function's results for short strings, all forgotten when they take too much memory."""

    def __init__(self, function: Callable[[str], bytes], max_bytes: int) -> None:
        self._function, self._max_bytes, self._bytes = function, max_bytes, 0

    def __missing__(self, key: str) -> bytes:
        value = self._function(key)
        if len(key) <= _LONGEST_WORD:
            if self._bytes >= self._max_bytes:
                self.clear()
                self._bytes = 0
            self[key] = value
            self._bytes += _SLOT_BYTES + sys.getsizeof(key) + len(value)
        return value


class TermCounter:
    """Counts the terms that it has numbers for, and numbers new ones until it has `capacity`."""

    def __init__(self, terms: Sequence[str] = (), capacity: int = 0, is_long: bool = False) -> None:
        self.numbers = {term: number for number, term in enumerate(terms)}
        self._capacity, self._is_long = capacity, is_long
        self._word_numbers = words = {"": 0}
        pairs = list(filter(is_pair, terms))
        halves = [
            words.setdefault(word, len(words)) for pair in pairs for word in pair.split(" ", 1)
        ]
        first, second = np.array(halves, np.int64).reshape(-1, 2).T
        self._index_pairs(first << 32 | second, pairs)
        most = max(_MEMO_BYTES, _ENTRY_BYTES * capacity)
        self._terms_in, self._words_in = _Memo(self._cut, most), _Memo(self._list_words, most)
        self._terms_of_word = _Memo(self._cut_word, most)

    def count(self, texts: Iterable[str]) -> Sparse:
        """(texts, terms): how often each term occurs in each text."""
        blocks: Iterable[_Block] = self._blocks(texts)
        if self._capacity:
            self._number_pairs(blocks := list(blocks))
        tallies = [self._tally(block) for block in blocks]
        return tallies[0] if len(tallies) == 1 else vstack(tallies, format="csr")

    def _blocks(self, texts: Iterable[str]) -> Iterator[_Block]:
        block, size = _Block([], []), 0
        for text in texts:
            if size > _BLOCK_BYTES:
                yield block
                block, size = _Block([], []), 0
            runs = text.split()
            block.terms.append(b"".join(map(self._terms_in.__getitem__, runs)))
            block.words.append(b"".join(map(self._words_in.__getitem__, runs)) + _NO_WORD)
            size += len(block.terms[-1]) + len(block.words[-1])
        yield block

    def _cut(self, run: str) -> bytes:
        return b"".join(map(self._terms_of_word.__getitem__, split_words(run)))

    def _cut_word(self, word: str) -> bytes:
        numbers, terms = self.numbers, [word, *_fragments(word, self._is_long)]
        if len(numbers) < self._capacity:
            found = [numbers.setdefault(term, len(numbers)) for term in terms]
        else:
            found = [number for number in map(numbers.get, terms) if number is not None]
        return array("i", found).tobytes()

    def _list_words(self, run: str) -> bytes:
        known, words = self._word_numbers, split_words(run)
        if len(known) < self._capacity:
            return array("i", [known.setdefault(word, len(known)) for word in words]).tobytes()
        return array("i", map(known.get, words, repeat(0))).tobytes()

    def _number_pairs(self, blocks: list[_Block]) -> None:
        """Number the commonest pairs. Most occur once, and are not worth spelling out."""
        keys, counts = np.unique_counts(np.concatenate([each.pair_keys() for each in blocks]))
        repeated = np.flatnonzero((counts > 1) & (keys >> 32 > 0) & (keys.astype(np.int32) > 0))
        commonest = np.argsort(-counts[repeated], kind="stable")[: self._capacity // 4]
        keys, words = keys[repeated[commonest]], np.array(list(self._word_numbers), object)
        pairs = (words[keys >> 32] + " " + words[keys.astype(np.int32)]).tolist()
        self.numbers.update(zip(pairs, count(len(self.numbers))))
        self._index_pairs(keys, pairs)

    def _index_pairs(self, keys: Indices, pairs: list[str]) -> None:
        order = keys.argsort()
        # The last key is beyond any that is looked for.
        self._pair_keys = np.append(keys[order], np.iinfo(np.int64).max)
        self._pair_numbers = np.fromiter(map(self.numbers.__getitem__, pairs), np.int32)[order]

    def _tally(self, block: _Block) -> Sparse:
        """The block's counts, by one sort of all (text, term) keys, which groups the repeats."""
        width, texts = max(len(self.numbers), 1), len(block.terms)
        key_type = np.int32 if (texts + 1) * width < 2**31 else np.int64
        offsets: Any = np.arange(0, (texts + 1) * width, width, dtype=key_type)
        singles = offsets[:-1].repeat([len(text) // 4 for text in block.terms])
        singles += np.frombuffer(b"".join(block.terms), np.int32)
        places = self._pair_keys.searchsorted(sought := block.pair_keys())
        (found,) = (self._pair_keys[places] == sought).nonzero()
        pairs = offsets[:-1].repeat([len(text) // 4 for text in block.words])[found]
        pairs += self._pair_numbers[places[found]]
        # The last offset stands as one more key, which closes the final run.
        keys: Indices = np.concatenate([singles, pairs, offsets[-1:]])
        keys.sort()
        is_first = np.ones(len(keys), bool)
        np.not_equal(keys[1:], keys[:-1], out=is_first[1:])
        firsts = is_first.nonzero()[0]
        distinct = keys[firsts[:-1]]
        entries = (
            (firsts[1:] - firsts[:-1]).astype(np.float32),
            (distinct % width).astype(np.int32, copy=False),
            distinct.searchsorted(offsets).astype(np.int32),
        )
        return Sparse(entries, shape=(texts, len(self.numbers)))


@dataclass(frozen=True, eq=False)
class Corpus:
    """Every text of a training column, counted once for all the folds that share it."""

    terms: Sequence[str]
    is_long: bool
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
            is_long = bool(np.median([*map(len, column.levels)] or 0) >= _LONG_TEXT)
            counter = TermCounter(capacity=_MAX_CANDIDATES, is_long=is_long)
            counts = counter.count(texts(order.tolist()))
            numbers, row_of_code = counter.numbers, np.append(order.argsort(), len(order))
            column.derived[Corpus] = Corpus(list(numbers), is_long, numbers, counts, row_of_code)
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
        """Each term's number, or -1."""
        for vocabulary, numbers in tuple(self._vocabularies):
            if vocabulary is terms:
                return numbers
        return np.fromiter(map(self._numbers.get, terms, repeat(-1)), int, len(terms))

    def counts(self, codes: Indices) -> Sparse:
        """The counts of these rows. A missing text's code, -1, finds the empty text at the end."""
        return self._counts[self._row_of_code[codes]]
