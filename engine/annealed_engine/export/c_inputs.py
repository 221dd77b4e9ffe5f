"""Categories as a device receives them: each as a number among the others, its code.

A column's codes count the categories and prefixes that the graph asks about, in the order in which
it first does. A value that is none of those categories has the code of its longest prefix, or -1.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from annealed_engine.columns.names import quote
from annealed_engine.columns.schema import Schema
from annealed_engine.columns.values import MISSING, fold, loosen
from annealed_engine.errors import CannotExport
from annealed_engine.features.inputs import Inputs, LookUp, letter_forms
from annealed_engine.numerics import graph
from annealed_engine.numerics.graph import Node

_FEW_CODES = 8
"""Up to so many codes are compared one by one, and more are searched."""


class Role(IntEnum):
    """What an entry in a column's list of spellings stands for."""

    CATEGORY = 1
    PREFIX = 2
    ALIAS = 3
    """Another spelling of the category before it, with no code of its own."""
    MISSING = 4


class _Coded(NamedTuple):
    """A category or a prefix that has a code."""

    role: Role
    text: str


class CodedInputs(Inputs):
    """A header's inputs. It gives out codes as the graph asks, so only a second pass has all."""

    passes = 2

    def __init__(self, schema: Schema, real: DTypeLike) -> None:
        super().__init__(schema, real)
        self.number_names = (*self.number_names, *self.categorical)
        self._codes: dict[str, dict[tuple[Role, str], _Coded]] = defaultdict(dict)

    def look_up(self, questions: Sequence[LookUp]) -> Node:
        tables, if_missing = [], []
        for name, levels, locate in questions:
            # The place of a missing value gets a code too, so that codes are usually positions.
            self._add(name, Role.CATEGORY, [level or "" for level in levels])
            coded = self._codes[name].values()
            texts = [text if role == Role.CATEGORY else "" for role, text in coded]
            *answers, missing = locate(self._read(name, [*texts, ""])).tolist()
            table = np.where([role == Role.PREFIX for role, _ in coded], -1, answers)
            tables.append(table[: np.flatnonzero(table >= 0).max(initial=-1) + 1].astype(np.int64))
            if_missing.append(missing)
        given, counts = self.numbers([each.name for each in questions]), list(map(len, tables))
        # Whatever number is passed, no table is read out of bounds.
        known = given.unless(given.compare("<", 0), -1).unless(given.compare(">=", counts), -1)
        if all(np.array_equal(table, np.arange(len(table))) for table in tables):
            return known.unless(given.is_nan(), if_missing).cast(np.int64)
        firsts = np.cumsum([2, *(count + 2 for count in counts[:-1])])
        pieces = [[missing, -1, *table] for missing, table in zip(if_missing, tables, strict=True)]
        places = known.unless(given.is_nan(), -2).cast(np.int64) + firsts
        return places.gather(np.concatenate(pieces))

    def is_missing(self, name: str) -> Node:
        return self.numbers([name]).is_nan()

    def is_among(self, name: str, levels: Sequence[str]) -> Node:
        self._add(name, Role.CATEGORY, levels)
        wanted = {(Role.CATEGORY, self._key(name, level)) for level in levels}
        return self._has_code(name, [key in wanted for key in self._codes[name]])

    def starts_with(self, name: str, prefix: str) -> Node:
        self._add(name, Role.PREFIX, [start := fold(prefix)])
        coded = self._codes[name].values()
        return self._has_code(name, [fold(each.text).startswith(start) for each in coded])

    def contains(self, name: str, fragment: str) -> Node:
        raise CannotExport(
            f"An indicator looks for {quote(fragment)} inside {quote(name)}, and C takes a "
            "category as a number. Use ONNX or the native file."
        )

    def spellings(self, name: str) -> list[tuple[Role, str]]:
        """What turns a column's strings into codes, for a reader that folds only ASCII letters."""
        reading, coded = self.categorical[name].reading, list(self._codes[name].values())
        entries = [(Role.MISSING, word) for word in sorted(reading.missing_words) if word]
        offered = {each: _other_spellings(each.text) for each in coded}
        words = list(dict.fromkeys(word for own in offered.values() for word in own))
        column = self._read(name, words)
        read_as = {
            word: self._key(name, column.levels[code])
            for word, code in zip(words, column.codes.tolist(), strict=True)
            if code != MISSING
        }
        for each, others in offered.items():
            entries.append(each)
            key, is_prefix = self._key(name, each.text), each.role == Role.PREFIX
            seen = {each.text.encode() if reading.keeps_case else each.text.encode().lower()}
            for word in others:
                spelt = word.encode() if reading.keeps_case else word.encode().lower()
                is_same = fold(word) == each.text if is_prefix else read_as.get(word) == key
                if is_same and spelt not in seen:
                    seen.add(spelt)
                    entries.append((Role.ALIAS, word))
        return entries

    def _key(self, name: str, level: str) -> str:
        return level if self.categorical[name].reading.keeps_case else fold(level)

    def _add(self, name: str, role: Role, texts: Iterable[str]) -> None:
        texts, claims = list(texts), self.categorical[name].reading.claims
        if role == Role.CATEGORY:
            # Where training told 03 from 3, knowing one alone would take the other for it.
            texts += [rival for text in texts for rival in claims.get(loosen(text), ())]
        for text in texts:
            self._codes[name].setdefault((role, self._key(name, text)), _Coded(role, text))

    def _has_code(self, name: str, is_wanted: Sequence[bool]) -> Node:
        given, codes = self.numbers([name]), np.flatnonzero(is_wanted)
        if len(codes) > _FEW_CODES:
            return given.find(codes).compare(">=", 0)
        return given.compare("==", graph.constant(codes.astype(self.real))).any()


def _other_spellings(text: str) -> list[str]:
    return [loosen(text), *(() if text.isascii() else letter_forms(text))]
