"""What the XML of an xlsx or ods sheet says that calamine does not pass on.

That is how far its cells are spread, which numbers are shown with leading zeros, which formulas
have no saved value, and in ods which cells are merged. Rows and columns count from 0.
"""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import IO, NamedTuple
from xml.etree.ElementTree import Element, ParseError, iterparse
from zipfile import BadZipFile, ZipFile

UNSAVED = "=formula"
"""The text that stands for a formula with no saved value."""
_CODE_FORMAT = re.compile(r"0[-0]*0")
"""Such as 00000 or 000-00-0000, once conditions and escapes are taken out."""
_NOT_SHOWN = re.compile(r'[\\"]|\[.*?\]')
_CELL_COLUMN = re.compile(rb' r="([A-Z]+)')
_ROW_NUMBER = re.compile(rb'<row r="(\d+)')
_MOST_COLUMNS = 2**14
"""As many as a sheet of Excel has."""
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"


class Override(NamedTuple):
    """Cells of one column whose saved values alone would mislead."""

    top: int
    bottom: int
    column: int
    text: str | None = None
    """None if they are merged, and so all hold the value at the top."""


@dataclass
class Markup:
    """A sheet's extent from A1, and the corrections to its values."""

    cells: int = 0
    """How many hold a value."""
    height: int = 0
    width: int = 0
    overrides: list[Override] = field(default_factory=list)

    def add(self, row: int, column: int) -> None:
        self.cells += 1
        self.height = row + 1 if row >= self.height else self.height
        self.width = column + 1 if column >= self.width else self.width


def _member(path: Path, ending: str) -> Iterator[IO[bytes]]:
    """The file in the archive whose name has this ending, if there is one. xls is no archive."""
    with suppress(BadZipFile), ZipFile(path) as archive:
        names = (name for name in archive.namelist() if name.lower().endswith(ending.lower()))
        for name in islice(names, 1):
            with archive.open(name) as file:
                yield file


def _elements(path: Path, ending: str, *tags: str) -> Iterator[Element]:
    """A member's elements with these tags, one at a time."""
    with suppress(ParseError):  # calamine is more lenient, and reports the faults that matter.
        for file in _member(path, ending):
            for _, element in iterparse(file):
                if element.tag.endswith(tags):
                    yield element
                    element.clear()


def xlsx_markup(path: Path, sheets: Collection[str]) -> dict[str, Markup]:
    def listed(ending: str, tag: str) -> list[dict[str, str]]:
        children = (each for parent in _elements(path, ending, tag) for each in parent)
        return [{key.rpartition("}")[2]: text for key, text in each.items()} for each in children]

    codes = {
        each["numFmtId"]: _NOT_SHOWN.sub("", each["formatCode"]).split(";")
        for each in listed("/styles.xml", "}numFmts")
    }
    styles = {
        str(style): formats
        for style, each in enumerate(listed("/styles.xml", "}cellXfs"))
        if (
            formats := list(filter(_CODE_FORMAT.fullmatch, codes.get(each.get("numFmtId", ""), ())))
        )
    }
    settings = _elements(path, "/workbook.xml", "}calcPr")
    is_uncalculated = any(each.get("fullCalcOnLoad") in ("1", "true") for each in settings)
    targets = {e["Id"]: e["Target"] for e in listed("/workbook.xml.rels", "}Relationships")}
    members = {
        sheet["name"]: targets[sheet["id"]].lstrip("./")
        for sheet in listed("/workbook.xml", "}sheets")
        if sheet["name"] in sheets
    }
    return {
        name: (None if styles else _plain_sheet(path, member))
        or _xlsx_sheet(_elements(path, member, "}row"), styles, is_uncalculated)
        for name, member in members.items()
    }


def _plain_sheet(path: Path, member: str) -> Markup | None:
    """The extent of a sheet that is well filled and has no formulas, which needs no parse."""
    markup = Markup()
    for file in _member(path, member):
        while block := file.read(2**22):
            if b"</f>" in block or b":f>" in block:
                return None
            columns = _CELL_COLUMN.findall(block)
            markup.cells += len(columns)
            numbers = (_column_number(letters.decode()) + 1 for letters in set(columns))
            markup.width = max([markup.width, *numbers])
            markup.height = max([markup.height, *map(int, _ROW_NUMBER.findall(block))])
    return markup if 0 < markup.height * markup.width <= 4 * markup.cells else None


def _xlsx_sheet(
    rows: Iterator[Element], styles: dict[str, list[str]], is_uncalculated: bool
) -> Markup:
    markup, row = Markup(), -1
    zeros: list[Override] = []
    for element in rows:
        row, column = int(element.get("r", row + 2)) - 1, -1
        value_tag, formula_tag = element.tag[:-3] + "v", element.tag[:-3] + "f"
        for cell in element:
            column += 1
            if letters := (address := cell.get("r", "")).rstrip("0123456789"):
                row, column = int(address[len(letters) :]) - 1, _column_number(letters)
            if not len(cell):
                continue
            markup.add(row, column)
            if cell[0].tag == formula_tag:
                value = cell.findtext(value_tag)
                if value is None or (not value and cell.get("t") != "str"):
                    markup.overrides.append(Override(row, row, column, UNSAVED))
                elif is_uncalculated := is_uncalculated and value == "0":
                    zeros.append(Override(row, row, column, UNSAVED))
            formats = styles and cell.get("t", "n") == "n" and styles.get(cell.get("s", "0"))
            if formats and (digits := cell.findtext(value_tag, "").removesuffix(".0")).isdecimal():
                markup.overrides.append(Override(row, row, column, _padded(digits, formats)))
    # A library that cannot calculate saves a zero for every formula, and asks Excel to do so.
    markup.overrides += zeros if is_uncalculated else []
    return markup


@lru_cache(_MOST_COLUMNS)
def _column_number(letters: str) -> int:
    return sum((ord(c) - 64) * 26**power for power, c in enumerate(letters.upper()[:-8:-1])) - 1


def _padded(digits: str, formats: list[str]) -> str:
    """The digits in the first format that has room for them: ZIP+4 has one for each length."""
    fitting = (each for each in formats if each.count("0") >= len(digits))
    pattern = next(fitting, "0" * len(digits))
    return pattern.replace("0", "{}").format(*digits.zfill(pattern.count("0")))


def ods_markup(path: Path) -> dict[str, Markup]:
    sheets, markup, row = {}, Markup(), 0
    for element in _elements(path, "content.xml", f"{_TABLE}table", f"{_TABLE}table-row"):
        if element.tag == f"{_TABLE}table":
            sheets[element.get(f"{_TABLE}name", "")], markup, row = markup, Markup(), 0
            continue
        top, row, column = row, row + _count(element, "rows-repeated"), 0
        for cell in element:
            columns = range(column, column := column + _count(cell, "columns-repeated"))
            kind, text = cell.get(f"{_OFFICE}value-type"), "".join(cell.itertext()).strip()
            if kind or text or cell.get(f"{_TABLE}formula"):
                markup.add(row - 1, column - 1)
            is_unsaved = f"{_TABLE}formula" in cell.attrib and not kind and not len(cell)
            is_code = kind == "float" and re.fullmatch(r"0[-0-9]+", text)
            if is_unsaved or is_code:
                markup.overrides += (
                    Override(top, row - 1, each, text or UNSAVED)
                    for each in columns[:_MOST_COLUMNS]
                )
            if (span := _count(cell, "rows-spanned")) > 1:
                markup.overrides.append(Override(top, top + span - 1, columns[0]))
    return sheets


def _count(element: Element, what: str) -> int:
    return max(int(element.get(f"{_TABLE}number-{what}", 1)), 1)
