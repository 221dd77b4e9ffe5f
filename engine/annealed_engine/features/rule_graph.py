"""Rules in the graph language of exports."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from annealed_engine.columns.names import quote
from annealed_engine.errors import CannotExport
from annealed_engine.features.conditions import Condition, Rule
from annealed_engine.features.inputs import Inputs
from annealed_engine.numerics import graph
from annealed_engine.numerics.graph import Node


def rules_graph(rules: Sequence[Rule], inputs: Inputs) -> Node:
    """1 or 0 for each rule."""
    groups: dict[object, list[Condition]] = defaultdict(list)
    for each in dict.fromkeys(each for rule in rules for each in rule):
        stands_alone = each.source == "categorical" or each.op == "in"
        groups[each if stands_alone else (each.source, each.op)].append(each)
    met = graph.join([_test(group, inputs) for group in groups.values()])
    place = {each: at for at, each in enumerate(c for group in groups.values() for c in group)}
    longest = max(map(len, rules))
    members = [place[each] for rule in rules for each in (rule * longest)[:longest]]
    return met.take(members).reduce("min", len(rules))


def _test(conditions: Sequence[Condition], inputs: Inputs) -> Node:
    """1 or 0 for each condition; they share a source and an operator."""
    first = conditions[0]
    if first.source == "text":
        raise _unwritable(first)
    if first.source == "categorical":
        return _test_category(first, inputs)
    if first.source == "sparse":
        cells = inputs.sparse(each.position for each in conditions)
    else:
        cells = inputs.numbers([each.column for each in conditions])
    bounds = [number for each in conditions for number in each.numbers]
    match first.op:
        case "missing":
            return cells.is_nan().cast(np.float32)
        case "in":
            return cells.compare("==", bounds).cast(np.float32).reduce("max")
        case "!=":
            below, above = cells.compare("<", bounds), cells.compare(">", bounds)
            return below.cast(np.float32) + above.cast(np.float32)
        case "<" | "<=" | ">" | ">=" | "==":
            return cells.compare(first.op, bounds).cast(np.float32)
    raise _unwritable(first)


def _test_category(condition: Condition, inputs: Inputs) -> Node:
    name, missing = condition.column, inputs.is_missing(condition.column)
    match condition.op:
        case "missing":
            return missing.cast(np.float32)
        case "==" | "in":
            return inputs.is_among(name, condition.strings).cast(np.float32).unless(missing, 0)
        case "!=":
            same = inputs.is_among(name, condition.strings).cast(np.float32)
            return (same * -1 + 1).unless(missing, 0)
        case "contains" | "starts_with":
            search = inputs.contains if condition.op == "contains" else inputs.starts_with
            return search(name, condition.strings[0]).cast(np.float32).unless(missing, 0)
    raise _unwritable(condition)


def _unwritable(condition: Condition) -> CannotExport:
    return CannotExport(
        "cannot_export",
        f"The condition {quote(str(condition))} reads free text or its words, which an export "
        "cannot. Use the native file, or train with algorithm.export.",
    )
