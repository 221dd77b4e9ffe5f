"""The user's indicator features, read against the table's columns and classes."""

import math
from collections.abc import Sequence

import numpy as np

from annealed_engine.columns.cells import cell_text, read_category, read_quantity
from annealed_engine.columns.names import match_names, quote, suggestion
from annealed_engine.columns.schema import Column, Reading, Schema
from annealed_engine.errors import InvalidSettings
from annealed_engine.features.conditions import ORDERINGS, SEARCHES, Condition, Rule, SourceType
from annealed_engine.features.terms import split_words
from annealed_engine.learners.classes import find_classes
from annealed_engine.learners.maxent.options import Clause, Indicator
from annealed_engine.numerics.arrays import Flags


def read_indicators(
    indicators: Sequence[Indicator], schema: Schema, classes: Sequence[str]
) -> tuple[list[Rule], Flags]:
    """The distinct rules, and (rules, classes): the classes for which each is a feature."""
    rules: dict[frozenset[Condition], tuple[Rule, Flags]] = {}
    for number, indicator in enumerate(indicators):
        place = f"algorithm.indicators[{number}]"
        rule = tuple(
            _read_clause(clause, schema, f"{place}.when[{position}]")
            for position, clause in enumerate(indicator.when)
        )
        _, weighed = rules.setdefault(frozenset(rule), (rule, np.zeros(len(classes), bool)))
        if indicator.label is None:
            weighed[:] = True
        else:
            weighed[find_classes([indicator.label], classes, f"{place}.label")] = True
    features = np.array([weighed for _, weighed in rules.values()], bool)
    return [rule for rule, _ in rules.values()], features.reshape(-1, len(classes))


def _read_clause(clause: Clause, schema: Schema, place: str) -> Condition:
    def refuse(fault: str) -> InvalidSettings:
        return InvalidSettings("invalid_indicator", f"{place}: {fault}.")

    source: SourceType
    if name := match_names([clause.column], schema.names).get(clause.column):
        column, position = schema.columns[schema.names.index(name)], 0
        source = column.type
    elif (found := schema.sparse_position(clause.column)) is not None:
        column, position = Column(schema.sparse_name(found), "numeric", Reading()), found
        source = "sparse"
    else:
        raise InvalidSettings(
            "unknown_column",
            f"{place} names {quote(clause.column)}, which is not among the features. "
            f"{suggestion(clause.column, schema.names)}",
        )
    if clause.op in (SEARCHES if column.is_quantity else ORDERINGS):
        raise refuse(
            f"'{clause.op}' does not apply to {quote(column.name)}, which is {column.type}; "
            "features.types can change that"
        )
    if clause.op == "missing" or clause.value is None:
        return Condition(column.name, source, "missing", position=position)

    cells = clause.value if isinstance(clause.value, tuple) else (clause.value,)
    if column.is_quantity:
        numbers = tuple(read_quantity(cell, column) for cell in cells)
        if unread := [c for c, n in zip(cells, numbers, strict=True) if not math.isfinite(n)]:
            raise refuse(
                f"{quote(unread[0])} is no value for the {column.type} {quote(column.name)}"
            )
        return Condition(column.name, source, clause.op, numbers, position=position)
    strings = tuple(map(cell_text, cells))
    if source == "categorical" and clause.op not in SEARCHES:
        strings = tuple(read_category(string, column.reading) for string in strings)
    if not all(strings):
        raise refuse("that value counts as missing, which the op 'missing' tests")
    if clause.op == "has_word" and len(split_words(strings[0])) != 1:
        raise refuse(f"{quote(strings[0])} is not one word; 'contains' finds any text")
    return Condition(column.name, source, clause.op, strings=strings)
