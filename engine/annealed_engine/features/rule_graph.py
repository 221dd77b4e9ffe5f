"""Rules in the graph language of exports."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from typing import cast

import numpy as np

from annealed_engine.columns.names import quote
from annealed_engine.errors import CannotExport
from annealed_engine.features.conditions import SEARCHES, Condition, Rule, condition_table
from annealed_engine.features.inputs import Inputs
from annealed_engine.numerics import graph
from annealed_engine.numerics.graph import Comparison, Node


def rules_graph(rules: Sequence[Rule], inputs: Inputs) -> Node:
    """1 or 0 for each rule."""
    groups: dict[object, list[Condition]] = defaultdict(list)
    for each in dict.fromkeys(chain(*rules)):
        stands_alone = each.source == "categorical" or each.op == "in"
        groups[each if stands_alone else (each.source, each.op)].append(each)
    met = graph.join([_test(group, inputs).cast(np.float32) for group in groups.values()])
    places = {each: place for place, each in enumerate(chain(*groups.values()))}
    return met.take(condition_table(rules, places).ravel()).reduce("min", len(rules))


def _test(conditions: Sequence[Condition], inputs: Inputs) -> Node:
    """Whether each condition is met. They share a source and an operator."""
    first = conditions[0]
    if first.source == "text" or first.op == "has_word":
        raise CannotExport(
            f"The condition {quote(str(first))} reads free text or its words, which an export "
            "cannot. Use the native file, or train with algorithm.export."
        )
    if first.source == "categorical":
        return _test_category(first, inputs)
    if first.source == "sparse":
        cells = inputs.sparse(each.position for each in conditions)
    else:
        cells = inputs.numbers([each.column for each in conditions])
    bounds = [number for each in conditions for number in each.numbers]
    match first.op:
        case "missing":
            return cells.is_nan()
        case "in":
            return cells.compare("==", bounds).cast(np.float32).reduce("max")
        case "!=":
            below, above = cells.compare("<", bounds), cells.compare(">", bounds)
            return below.cast(np.float32) + above.cast(np.float32)
    return cells.compare(cast(Comparison, first.op), bounds)


def _test_category(condition: Condition, inputs: Inputs) -> Node:
    name, op, missing = condition.column, condition.op, inputs.is_missing(condition.column)
    if op == "missing":
        return missing
    if op in SEARCHES:
        search = inputs.contains if op == "contains" else inputs.starts_with
        return search(name, condition.strings[0]).cast(np.float32).unless(missing, 0)
    is_among = inputs.is_among(name, condition.strings).cast(np.float32)
    return (is_among * -1 + 1 if op == "!=" else is_among).unless(missing, 0)
