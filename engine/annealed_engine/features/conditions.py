"""Conditions on the user's own columns, and rules, which are their conjunctions.

A missing value meets no condition but `missing`, not even `!=`.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from annealed_engine.columns.dates import write_date
from annealed_engine.numerics.arrays import Indices

Operator: TypeAlias = Literal[
    "==", "!=", "<", "<=", ">", ">=", "in", "contains", "starts_with", "has_word", "missing"
]
SourceType: TypeAlias = Literal["numeric", "datetime", "categorical", "text", "sparse"]

NUMBER_SOURCES = ("numeric", "datetime", "sparse")
ORDERINGS = ("<", "<=", ">", ">=")
SEARCHES = ("contains", "starts_with", "has_word")


@dataclass(frozen=True)
class Condition:
    """A test of one column's value."""

    column: str
    source: SourceType
    op: Operator
    numbers: tuple[float, ...] = ()
    """What a number is compared with; a date is in seconds since 1970."""
    strings: tuple[str, ...] = ()
    """What a string is compared with, once both are folded."""
    position: int = 0
    """The column's position, if it is in the sparse block."""

    def __post_init__(self) -> None:
        is_number = self.source in NUMBER_SOURCES
        count = len(self.numbers if is_number else self.strings)
        if self.op in (SEARCHES if is_number else ORDERINGS) or self.position < 0:
            raise ValueError(f"'{self.op}' does not apply to a {self.source} column")
        if count != (self.op != "missing") and not (self.op == "in" and count):
            raise ValueError(f"'{self.op}' cannot take {count} values")

    def __str__(self) -> str:
        shown = [*map(self._show, self.numbers), *self.strings]
        match self.op:
            case "missing":
                return f"{self.column} is missing"
            case "in":
                return f"{self.column} in [{', '.join(shown)}]"
            case "contains" | "starts_with" | "has_word":
                verb = self.op.removesuffix("_word").replace("_", " ")
                return f"{self.column} {verb} {json.dumps(shown[0], ensure_ascii=False)}"
        return f"{self.column} {self.op} {shown[0]}"

    def _show(self, number: float) -> str:
        if self.source == "datetime":
            return write_date(number).removesuffix("Z").removesuffix("T00:00:00")
        return repr(float(number)).removesuffix(".0")


Rule: TypeAlias = tuple[Condition, ...]


def describe(rule: Rule) -> str:
    return " and ".join(map(str, rule))


def condition_table(rules: Sequence[Rule], places: Mapping[Condition, int]) -> Indices:
    """(rules, most conditions): the places of each rule's. A short rule repeats its own."""
    longest = max(map(len, rules), default=1)
    table = [[places[each] for each in (rule * longest)[:longest]] for rule in rules]
    return np.array(table, np.intp).reshape(-1, longest)
