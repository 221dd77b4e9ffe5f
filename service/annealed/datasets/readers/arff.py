"""Weka's ARFF: declared attributes, then rows that are dense or sparse."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from annealed.datasets.readers.base import RawTable, Row, in_batches
from annealed.datasets.readers.refusals import check_width, malformed
from annealed.settings import Settings
from annealed_engine.columns.names import quote
from annealed_engine.columns.reading import ColumnType

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\S.*)", re.IGNORECASE)
_VALUE = re.compile(rf"""\s*+({_QUOTED}|(?!['"])[^,\t%]*+) *+(,|\t|%.*|$)""")
_ENTRY = re.compile(rf"\s*+([0-9]{{1,9}})\s++({_QUOTED}|[^,]*+)\s*+(?:,|$)")
_DATE_OF_DIGITS = re.compile(r"""(?i:date)\s+['"]?yyyyMMdd\b""")
_SPECIAL = re.compile(r"""['"\s%?]""")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}


@dataclass(frozen=True)
class _Attribute:
    name: str
    nominal_values: Sequence[str]
    type: ColumnType | None
    """Where the values alone might suggest another."""


def is_arff(head: Sequence[str]) -> bool:
    content = (line.strip().lower() for line in head if line.strip()[:1] not in ("", "%"))
    return next(content, "").startswith(("@relation", "@attribute"))


def read_arff(lines: Iterable[str], settings: Settings) -> RawTable:
    stripped = ((number, line.strip()) for number, line in enumerate(lines, 1))
    content = ((number, line) for number, line in stripped if line[:1] not in ("", "%"))
    attributes = []
    for number, line in content:
        if line.lower().startswith("@data"):
            break
        if not line.lower().startswith("@relation"):
            attributes.append(_attribute(line, number))
            check_width(len(attributes), settings)
    return RawTable(
        [attribute.name for attribute in attributes],
        in_batches(_rows(content, attributes)),
        types={index: each.type for index, each in enumerate(attributes) if each.type},
    )


def _attribute(line: str, number: int) -> _Attribute:
    match = _ATTRIBUTE.fullmatch(line)
    if match is None or match[2].lower().startswith("relational"):
        raise malformed(number, "expected @data, or an @attribute with a name and a plain type.")
    name, declared = _unquoted(match[1]), match[2]
    if declared.startswith("{"):
        return _Attribute(name, _values(declared[1:].rpartition("}")[0], number), "categorical")
    return _Attribute(name, (), "datetime" if _DATE_OF_DIGITS.match(declared) else None)


def _rows(content: Iterable[tuple[int, str]], attributes: Sequence[_Attribute]) -> Iterator[Row]:
    # What a sparse row leaves out is zero, or the first of the nominal values.
    defaults = [next(iter(attribute.nominal_values), "0") for attribute in attributes]
    for number, line in content:
        row = _sparse(line, defaults, number) if line.startswith("{") else _values(line, number)
        if len(row) != len(attributes):
            fault = f"it has {len(row)} values, but {len(attributes)} attributes are declared."
            raise malformed(number, fault)
        yield row


def _values(text: str, number: int) -> list[str]:
    if not _SPECIAL.search(text):
        return text.split(",")
    values, position = [], 0
    while match := _VALUE.match(text, position):
        values.append(_unquoted(match[1]))
        if match[2] not in (",", "\t"):
            return values
        position = match.end()
    raise malformed(number, f"a quote is left open in {quote(text[position:])}.")


def _sparse(line: str, defaults: Sequence[str], number: int) -> list[str]:
    row, entries, position = list(defaults), line[1:].removesuffix("}").strip(), 0
    while position < len(entries):
        match = _ENTRY.match(entries, position)
        if match is None or int(match[1]) >= len(row) or not line.endswith("}"):
            raise malformed(number, "a sparse row is {index value, ...}, with indices from 0.")
        row[int(match[1])], position = _unquoted(match[2]), match.end()
    return row


def _unquoted(value: str) -> str:
    value = value.strip()
    if value[:1] in ("'", '"'):
        return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), value[1:-1])
    return "" if value == "?" else value
