"""Whether a row names the columns below it, or is one of the rows of data."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import median
from typing import Literal, TypeAlias

from annealed.datasets.readers.base import Row
from annealed_engine.columns.inference.evidence import kind_of
from annealed_engine.columns.numbers import read_number
from annealed_engine.columns.reading import Reading, is_placeholder

Verdict: TypeAlias = Literal["surely", "likely", "presumably", "unclear", "no"]

_COLUMNS_COMPARED, _VALUES_JUDGED = 60, 40
"""Enough to tell numbers from words, and few enough to try every row above a table."""
_UNLIKELY = 0.02
"""A first row is a header if a row of data would look so unlike the rest this seldom."""
_UNMEASURED = re.compile(r"(?i)[<>≤≥].*|n\.?d\.?|b[dq]l|b?lo[dq]|trace|unknown|missing|pending")
"""What stands in place of a number, as `<LOD` does. It may also be a name, as `<18` is."""
_ANSWERS = frozenset({"yes", "no", "true", "false"})
_USUAL_NAME = re.compile(
    r"(?i:(^|[ _])(id|name|label|class|target|category|type|kind|group|status|outcome|result|value"
    r"|text|title|description|message|comment|note|review|sentence|word|question|answer|intent"
    r"|sentiment|language|city|town|country|colou?r|size|shape|sex|gender|e-?mail|url|code)s?$)"
)
_ROW_NUMBER_NAME = re.compile(r"(?i:(^|[ _.])(id|no|nr|num|number|index|row|key)$)|[a-z]I[dD]$|^#$")
_SURVEY_PROMPTS = frozenset({"Response", "Open-Ended Response"})


def is_quantity(cell: str) -> bool:
    return kind_of(cell) in ("number", "code", "date")


def could_name(name: str, cell: str) -> bool:
    """Whether it is a usual name for a column that tells rows apart by cells such as this."""
    return bool((_ROW_NUMBER_NAME if cell.isdecimal() else _USUAL_NAME).search(name))


def name_score(row: Row, below: Sequence[Row]) -> int:
    """How many different names a row could give the columns below, usual ones counted twice."""
    cells = (cell for cell, values in _columns(row, below) if cell and values)
    names = {cell for cell in cells if not cell.endswith(":") and not is_quantity(cell)}
    return len(names) + sum(1 for name in names if _USUAL_NAME.search(name))


def is_surely_header(row: Row, below: Sequence[Row]) -> bool:
    return len(below) >= 3 and judge(row, below) == "surely"


def _columns(row: Row, below: Sequence[Row]) -> Iterator[tuple[str, list[str]]]:
    """Some of a row's cells, from both its ends, each with the values that stand below it."""
    others = [other for other in below if other != row]
    # A header may come again now and then, but a row that comes often is data.
    if len(others) < 0.7 * len(below) or any(map(is_quantity, row[:_COLUMNS_COMPARED])):
        others = list(below)
    indices = range(len(row))
    for index in sorted({*indices[:_COLUMNS_COMPARED], *indices[-5:]}):
        cells = (other[index][:200] for other in others if index < len(other))
        yield row[index][:200], [cell for cell in cells if not is_placeholder(cell.strip())]


def _holds_quantities(values: Sequence[str]) -> bool:
    sample = values[:_VALUES_JUDGED]
    return sum(map(is_quantity, sample)) > 0.6 * len(sample)


def judge(row: Row, below: Sequence[Row]) -> Verdict:
    """Whether a row is a header. A name is unlike the values below it, and never among them."""
    unlike = alike = recurring = fresh = surprising = sentences = terse = 0
    for cell, values in _columns(row, below):
        if not cell or not values or (_UNMEASURED.fullmatch(cell) and cell not in values):
            continue
        if _holds_quantities(values):
            is_value = is_quantity(cell) or kind_of(cell) == "missing" or cell in values
            alike += is_value
            unlike += not is_value
        elif cell in values:
            # A ticked box is often exported as its own column's name.
            recurring += len(set(values)) > 1 or row in below
        elif cell.lower() in _ANSWERS and not _ANSWERS.isdisjoint(map(str.lower, values)):
            alike += 1
        else:
            novelty = _seen_once(values) / len(values)
            fresh += novelty <= 1 / 3
            surprising += novelty <= 0.01
            sentences += novelty > 1 / 3 and len(cell.split()) >= 4
            terse += len(cell.split()) <= 2 and median(len(v.split()) for v in values) >= 6
    if terse and fresh and not (alike or recurring):
        return "surely"
    if unlike > alike + recurring / 2 or (
        not recurring and _is_numbered(row, below, unlike + fresh)
    ):
        return "surely"
    if unlike and not recurring and unlike + fresh >= alike:
        return "likely"
    if alike or (recurring and 3 * recurring >= fresh):
        return "no"
    if sentences and not surprising:
        return "unclear"
    return "likely" if fresh and len(below) >= 10 else "presumably"


def reads_like_names(row: Row, below: Sequence[Row]) -> bool:
    """Whether the words themselves tell a header, in a table with no numbers and few repeats."""
    chance = 1.0
    for cell, values in _columns(row, below):
        styles = set(map(_style, values))
        # "no comment" and "x" are names only where the values are many, or look otherwise.
        could_be_value = len(cell.split()) > 1 or len(cell) == 1
        is_usual = _USUAL_NAME.search(cell) or cell.lower() in ("x", "y") or (cell and not values)
        if is_usual and not (could_be_value and _style(cell) in styles and len(values) < 10):
            return True
        if len(set(values)) > 1 and not _seen_once(values):
            return True  # Classes that all recur, under a word that is none of them.
        chance *= (_seen_once(values) + 1) / (len(values) + 1)
        chance /= len(values) + 1 if len(styles) == 1 and _style(cell) not in styles else 1
    return chance <= _UNLIKELY


def _style(cell: str) -> tuple[bool, ...]:
    return cell.islower(), cell.isupper(), len(cell) > 1, any(map(str.isdigit, cell)), " " in cell


def _seen_once(values: Sequence[str]) -> int:
    """How many values occur once. Their share is about the chance that the next would be new."""
    return list(Counter(values).values()).count(1)


def _is_numbered(row: Row, below: Sequence[Row], other_names: int) -> bool:
    """Whether names such as 0, 1, 2 or years or wavelengths run along the row, and only there."""

    def steps(cells: Row) -> list[float]:
        numbers = [read_number(cell, Reading()) for cell in cells[:200] if is_quantity(cell)]
        return [after - before for before, after in pairwise(numbers)]

    own = steps(row)
    if len(below) < 3 or not own or not all(step > 0 for step in own):
        return False
    if any(all(step > 0 for step in steps(other)) and steps(other) == own for other in below[:5]):
        return False
    if set(own) == {1}:
        return bool(other_names) or (len(own) >= 2 and next(filter(None, row)) == "0")
    rising_below = sum(all(step > 0 for step in steps(other)) for other in below[:5])
    return bool(other_names) and len(own) >= 4 and rising_below < 3


def words_over_quantities(row: Row, below: Sequence[Row]) -> int | None:
    """How many columns of numbers or dates the row has words over; None if it holds any data."""
    words = 0
    for cell, values in _columns(row, below):
        if cell and (is_quantity(cell) or _UNMEASURED.fullmatch(cell) or cell in values):
            return None
        words += _holds_quantities(values) and kind_of(cell) == "word"
    return words


def _is_units(row: Row, below: Sequence[Row]) -> bool:
    """Whether a row describes the columns. A word that could be a new category makes it data."""
    repeats = [
        2 * _seen_once(values) < len(values)
        for cell, values in _columns(row, below)
        if cell[:1].isalnum() and values and not _holds_quantities(values)
    ]
    return (words_over_quantities(row, below) or 0) >= 2 and (not repeats or any(repeats))


def rows_below_header(below: Sequence[Row]) -> int:
    """How many rows still belong to the header: units, a ruled line or a survey's questions."""
    if len(below) < 2:
        return 0
    if "".join(below[1]).startswith('{"ImportId"'):  # Qualtrics
        return 2
    first = below[0]
    is_prompts = not any(first[:1]) and not _SURVEY_PROMPTS.isdisjoint(first)  # SurveyMonkey
    is_rule = any(len(cell) > 1 for cell in first) and not "".join(first).strip("-+=:")
    return int(is_prompts or is_rule or (len(below) > 2 and _is_units(first, below[1:])))
