"""Finding columns by name, and naming things in messages."""

import difflib
import re
from collections.abc import Collection, Iterable
from itertools import islice

from annealed_engine.columns.values import fold, group_by

SPARSE_PREFIX = "feature"
_LONGEST_QUOTE = 60
"""In characters: enough to recognise a cell by, while a message stays short."""
_MOST_COMPARED, _LONGEST_COMPARED = 2000, 200
"""Bound the work of a suggestion, which grows with the names and the square of their length."""
_INVISIBLE = re.compile("[\x00-\x1f\ufeff]")


def quote(value: object) -> str:
    text = repr(value[: 2 * _LONGEST_QUOTE] if isinstance(value, str) else value)
    return text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}…"


def listing(values: Collection[object], limit: int = 10) -> str:
    shown = ", ".join(map(quote, islice(values, limit)))
    return shown if len(values) <= limit else f"{shown} and {len(values) - limit:,} more"


def match_names(wanted: Collection[str], offered: Iterable[str]) -> dict[str, str]:
    """The offered name for each wanted one that has an exact match, or else one loose match."""
    spare = dict.fromkeys(offered)
    matches = {name: name for name in wanted if name in spare}
    if len(matches) < len(wanted):
        askers = group_by(_key, (name for name in wanted if name not in matches))
        candidates = group_by(_key, (name for name in spare if name not in matches))
        for key, names in askers.items():
            if len(names) == len(candidates.get(key, ())) == 1:
                matches[names[0]] = candidates[key][0]
    return matches


def tidy_name(name: str) -> str:
    """A column's name on one line, as a dataset holds it."""
    return _INVISIBLE.sub("", " ".join(name.split()))


def _key(name: str) -> str:
    return fold(tidy_name(name))


def suggestion(name: str, offered: Collection[str]) -> str:
    """The end of a message about an unknown name."""
    short = [other for other in islice(offered, _MOST_COMPARED) if len(other) < _LONGEST_COMPARED]
    close = difflib.get_close_matches(name[:_LONGEST_COMPARED], short, n=1)
    hint = f"Did you mean {quote(close[0])}? " if close else ""
    return f"{hint}The columns are {listing(offered, 20)}." if offered else "There are no columns."


def sparse_number(name: str) -> int | None:
    """The 12 of `feature12`, or of a bare `12`."""
    digits = name.strip().lower().removeprefix(SPARSE_PREFIX)
    return int(digits) if digits.isascii() and digits.isdigit() and len(digits) < 10 else None
