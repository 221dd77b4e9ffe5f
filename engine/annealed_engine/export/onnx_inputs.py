"""Categories as ONNX receives them: strings that nothing has parsed, matched by patterns."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

from annealed_engine.columns.reading import NO_CATEGORY
from annealed_engine.columns.values import MISSING, Strings, fold, loosen
from annealed_engine.features.inputs import Inputs, LookUp, letter_forms
from annealed_engine.numerics import graph
from annealed_engine.numerics.graph import Node

_SPACE = r"[\t-\r\x1c-\x1f\x85\pZ]*"
"""What `str.strip` removes."""
_MOST_ALTERNATIVES = 2000
"""In one pattern: RE2 refuses a pattern that needs too much memory."""
_WHOLE = re.compile(r"-?[0-9]+")
_FRACTION = re.compile(r"-?[0-9]+\.[0-9]+")


class StringInputs(Inputs):
    """Tests a category by a regular expression of its likely spellings."""

    def look_up(self, questions: Sequence[LookUp]) -> Node:
        return graph.join([self._answer(each) for each in questions])

    def _answer(self, question: LookUp) -> Node:
        name, levels, locate = question
        offered, column = self._parse(name, [level for level in levels if level is not None])
        answers = locate(column).tolist()
        spellings: dict[int, list[str]] = {}
        for spelling, code, answer in zip(offered, column.codes.tolist(), answers, strict=True):
            if code != MISSING and answer >= 0:
                spellings.setdefault(answer + 1, []).append(spelling)
        # A table would need every spelling. A pattern for each binary digit of the answer does not.
        total = graph.zero(np.int64) - 1
        for digit in (1 << place for place in range(max(spellings, default=0).bit_length())):
            words = [word for number, own in spellings.items() if number & digit for word in own]
            if words:
                total += self._is_spelled(name, words).cast(np.int64) * digit
        return total.unless(self.is_missing(name), answers[offered.index("")])

    def is_missing(self, name: str) -> Node:
        offered, column = self._parse(name, ())
        words = [word for word, code in zip(offered, column.codes, strict=True) if code == MISSING]
        declared = _any_of(sorted(self.categorical[name].reading.missing_words))
        return graph.matches(name, f"{_SPACE}(?:{_any_of(words)}|(?i:{declared})){_SPACE}")

    def is_among(self, name: str, levels: Sequence[str]) -> Node:
        offered, column = self._parse(name, levels)
        key = str if column.keeps_case else fold
        wanted = set(map(key, levels))
        same = [
            spelling
            for spelling, code in zip(offered, column.codes.tolist(), strict=True)
            if code != MISSING and key(column.levels[code]) in wanted
        ]
        return self._is_spelled(name, same)

    def _is_spelled(self, name: str, words: list[str]) -> Node:
        """Whether the value is one of these but for outer spaces and, as a rule, letter case."""
        flags = ""
        if not self.categorical[name].reading.keeps_case:
            flags, words = "(?i)", [word.lower() if word.isascii() else word for word in words]
        words = sorted(set(words))
        starts = range(0, len(words) or 1, _MOST_ALTERNATIVES)
        patterns = (_any_of(words[start : start + _MOST_ALTERNATIVES]) for start in starts)
        first, *rest = (graph.matches(name, f"{flags}{_SPACE}{each}{_SPACE}") for each in patterns)
        count = sum((each.cast(np.int64) for each in rest), first.cast(np.int64))
        return count.compare(">", 0) if rest else first

    def contains(self, name: str, fragment: str) -> Node:
        return graph.matches(name, f"(?is).*{_any_form(fragment)}.*")

    def starts_with(self, name: str, prefix: str) -> Node:
        return graph.matches(name, f"(?is){_SPACE}{_any_form(prefix)}.*")

    def _parse(self, name: str, levels: Iterable[str]) -> tuple[list[str], Strings]:
        """Likely spellings of these levels and of a missing value, and how the model reads them."""
        column = self.categorical[name]
        words = (*levels, *sorted(NO_CATEGORY), *column.reading.missing)
        offered = list(dict.fromkeys(spelling for word in words for spelling in _spellings(word)))
        return offered, self._read(name, offered)


def _spellings(word: str) -> list[str]:
    loose = loosen(word)
    cases = [*letter_forms(word), loose]
    if _WHOLE.fullmatch(loose):
        cases += [f"{loose}.0", f"{loose}.00", *map(loose.zfill, range(2, 6))]
        cases += {"0": ["false", "False", "FALSE"], "1": ["true", "True", "TRUE"]}.get(loose, [])
    elif _FRACTION.fullmatch(loose):
        cases += [f"{loose}0", f"{loose}00", loose.replace(".", ",")]
    return cases


def _any_form(text: str) -> str:
    return _any_of([text.strip(), fold(text), unicodedata.normalize("NFD", fold(text))])


def _any_of(strings: Iterable[str]) -> str:
    def escape(letter: str) -> str:
        return letter if letter.isascii() and letter.isalnum() else rf"\x{{{ord(letter):x}}}"

    return f"(?:{'|'.join(''.join(map(escape, each)) for each in dict.fromkeys(strings))})"
