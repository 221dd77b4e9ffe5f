"""Numbers as people write them: `1.5`, `1,5`, `1 234,50 €`, `($1,200)`, `12%`, `<0.5`."""

import math
import re
from functools import lru_cache
from typing import NamedTuple

from annealed_engine.columns.reading import DURATION, UNREADABLE, DecimalMark, Reading

_CURRENCY = (
    r"(?:(?:US|AU|CA|NZ|HK|[ACRS])?\$|[¢£¤¥₠-₿￥円元원฿]|(?:kr|руб|грн|Rs)\.?|zł|Kč|Ft|lei|TL"
    r"|USD|EUR|GBP|CHF|JPY|INR|CAD|AUD|NZD|CNY|SEK|NOK|DKK|PLN|CZK|HUF|RUB|BRL|MXN|ZAR)"
)
_THOUSANDS_BY_COMMA = frozenset({"$", "US$", "£", "¥", "￥", "₹", "₩", "円", "元", "원"})
_SAME_UNITS = {"USD": "$", "US$": "$", "EUR": "€", "GBP": "£", "JPY": "¥", "円": "¥", "kr.": "kr"}
_SAME_UNITS |= {
    "￥": "¥",
    "INR": "₹",
    "PLN": "zł",
    "CZK": "Kč",
    "HUF": "Ft",
    "BRL": "R$",
    "원": "₩",
}
SPAN_OF_TIME = re.compile(r"([0-9]{1,6})(?::([0-5][0-9]))?:([0-5][0-9](?:[.,][0-9]+)?)")
_ACCOUNTING_ZERO = re.compile(rf"({_CURRENCY})\s*-|-\s*({_CURRENCY})")
_DECORATED = re.compile(
    r"(?:(?P<bound>[<>]=?|[≤≥])\s*)?"
    rf"(?P<open>\()?(?P<sign>[-+−])?(?:(?P<before>{_CURRENCY})\s*(?P<inner>[-+−(])?)?"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,'’ \xa0\u202f\u2009]*[0-9])?\.?)"
    rf"(?:[eE](?P<exponent>[-+]?[0-9]{{1,4}}))?(?:\s*(?P<after>%|{_CURRENCY}))?"
    r"(?P<close>\))?(?P<trailing>-)?(?P<or_more>\+)?"
)
_SPACERS = r"'’ \xa0\u202f\u2009"
_DIGITS: dict[DecimalMark, re.Pattern[str]] = {
    # Thousands come in threes, or in India in twos before the last three.
    ".": re.compile(
        rf"([0-9]*|[1-9][0-9]{{0,2}}(?:[,{_SPACERS}][0-9]{{3}})+"
        rf"|[1-9][0-9]?(?:,[0-9]{{2}})+,[0-9]{{3}})"
        r"(?:\.([0-9]*))?"
    ),
    ",": re.compile(rf"([0-9]*|[1-9][0-9]{{0,2}}(?:[.{_SPACERS}][0-9]{{3}})+)(?:,([0-9]+))?"),
}
NUMERAL_CHARACTERS = "0123456789.-+eE"
_NUMERAL = re.compile(r"-?(?:0|[1-9][0-9]*)(?:[.,][0-9]+)?")
_NOT_A_DIGIT = re.compile(r"[^0-9]")
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_LONGEST_NUMBER = 400
"""In characters: room for the largest float written in full, yet a bound on the pattern's work."""


class Spelling(NamedTuple):
    """What a cell is worth under each decimal mark, or `None` where it is no number."""

    by_point: float | None
    by_comma: float | None
    unit: str
    """The currency or percent sign, if any."""
    is_limit: bool = False
    """Whether it only bounds the value, as `<0.5` and `65+` do."""


def spell(text: str) -> Spelling | None:
    text = text if text.isascii() else text.translate(_FULL_WIDTH)
    match = _DECORATED.fullmatch(text) if len(text) < _LONGEST_NUMBER else None
    if match is None:
        zero = _ACCOUNTING_ZERO.fullmatch(text)
        return (
            Spelling(0.0, 0.0, _SAME_UNITS.get(unit := zero[1] or zero[2], unit)) if zero else None
        )
    bound, opening, sign, before, inner, digits, exponent, after, closing, trailing, or_more = (
        match.groups()
    )
    signs = [mark for mark in (opening, sign, inner, trailing) if mark]
    if len(signs) > 1 or ("(" in signs) != bool(closing):
        return None
    minus = "-" if signs and signs != ["+"] else ""
    # Shifting the exponent keeps 7.1% exactly the float that 0.071 is; dividing would not.
    power = int(exponent or 0) - (2 if after == "%" else 0)

    def worth(mark: DecimalMark) -> float | None:
        parts = _DIGITS[mark].fullmatch(digits)
        if parts is None:
            return None
        value = float(f"{minus}0{_NOT_A_DIGIT.sub('', parts[1])}.{parts[2] or ''}e{power}")
        # Half the limit is the usual stand-in for a value too small to detect.
        return value / 2 if bound == "<" and value > 0 else value

    by_point, by_comma = worth("."), worth(",")
    if by_point is None and by_comma is None:
        return None
    unit = after or before or ""
    if by_point is not None and "," in digits and unit in _THOUSANDS_BY_COMMA:
        by_comma = None
    return Spelling(by_point, by_comma, _SAME_UNITS.get(unit, unit), bool(bound or or_more))


def read_number(text: str, reading: Reading) -> float:
    """The value of trimmed text. Only `1,234` and `1.234` need the decimal mark to settle them."""
    if reading.is_missing(text, "numeric"):
        return dict(reading.stand_ins).get(text.lower(), math.nan) if text else math.nan
    if not text.strip(NUMERAL_CHARACTERS) and (reading.decimal == "." or "." not in text):
        try:
            return float(text)
        except ValueError:
            pass
    if reading.unit == DURATION and (span := SPAN_OF_TIME.fullmatch(text)):
        minutes = int(span[1]) * 60 + int(span[2]) if span[2] else int(span[1])
        return minutes * 60 + float(span[3].replace(",", "."))
    spelling = spell(text)
    if spelling is None or (reading.unit is not None and spelling.unit not in ("", reading.unit)):
        return UNREADABLE
    own, other = spelling[:2] if reading.decimal == "." else spelling[1::-1]
    if own is not None:
        return own
    return UNREADABLE if reading.strict or other is None else other


@lru_cache
def missing_numbers(reading: Reading) -> tuple[float, ...]:
    """The values of the numerals declared missing, since a file may hold -999 as -999.00."""
    marks = Reading(reading.decimal)
    numerals = filter(_NUMERAL.fullmatch, map(str.strip, reading.missing))
    return tuple(filter(math.isfinite, (read_number(numeral, marks) for numeral in numerals)))
