"""A classifier as a graph: its encoding, its structure, its calibration and its decision."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from annealed_engine.classifier.fitted import Classifier
from annealed_engine.columns.names import listing, quote
from annealed_engine.columns.reading import ColumnType
from annealed_engine.columns.schema import Schema
from annealed_engine.errors import CannotExport
from annealed_engine.export import graph
from annealed_engine.export.graph import Node
from annealed_engine.export.inputs import Inputs
from annealed_engine.export.rounding import choose_precision
from annealed_engine.features.categories import Categories
from annealed_engine.features.conditions import Condition
from annealed_engine.features.encoding import AnyPart
from annealed_engine.features.numbers import Numbers
from annealed_engine.features.ranks import Ranks
from annealed_engine.features.rules import Rules
from annealed_engine.features.sparse import SparseNumbers
from annealed_engine.numerics.softmax import LOWEST_EXPONENT
from annealed_engine.structures.kinds import Structure
from annealed_engine.structures.linear import Linear
from annealed_engine.structures.mlp import Mlp
from annealed_engine.structures.pooling import Pooling
from annealed_engine.structures.rbf import Rbf

MAX_SPARSE_COLUMNS = 10_000


@dataclass(frozen=True)
class Program:
    number_names: tuple[str, ...]
    """The columns of the graph's `numbers`, in order."""
    decision: Node
    probabilities: Node


def describe(classifier: Classifier, format_name: str, types: Sequence[ColumnType]) -> Program:
    """The program, for a format that takes columns of these types."""
    _check_columns(classifier.schema, format_name, types)
    _check_names([*classifier.schema.names, *classifier.classes], format_name)
    if not classifier.encoding.width:
        raise CannotExport(
            "cannot_export", "The model has no rules, so it gives every row the same answer."
        )
    real, inputs = choose_precision(classifier), Inputs(classifier.schema)
    encoded = [
        block.cast(real)
        for part in classifier.encoding.parts
        if part.width
        for block in _encode(part, inputs)
    ]
    scores = _pool(_score(classifier.structure, graph.join(encoded)), classifier.pooling)

    calibration = classifier.calibration
    tempered = (scores - scores.reduce("max")) * calibration.sharpness
    if calibration.bias.any():
        tempered += calibration.bias
        tempered -= tempered.reduce("max")
    shares = _exp(tempered)
    probabilities = shares / shares.reduce("add")
    costs = classifier.decision_costs
    decision = (scores if costs is None else probabilities @ -costs).argmax()
    return Program(inputs.number_names, decision, probabilities.cast(np.float32))


def _check_columns(schema: Schema, format_name: str, types: Sequence[ColumnType]) -> None:
    if unfit := [column for column in schema.columns if column.type not in types]:
        found = " and ".join(dict.fromkeys(column.type for column in unfit))
        raise CannotExport(
            "cannot_export",
            f"{format_name} export takes {' and '.join(types)} columns only, but the model reads "
            f"{listing([column.name for column in unfit])} as {found}. Use the native file, or "
            "retrain with features.exclude.",
        )
    if schema.sparse_width > MAX_SPARSE_COLUMNS:
        raise CannotExport(
            "cannot_export",
            f"{format_name} export takes dense rows, and so at most {MAX_SPARSE_COLUMNS:,} sparse "
            f"columns, but the model has {schema.sparse_width:,}. Use the native file.",
        )


def _check_names(names: Sequence[str], format_name: str) -> None:
    for name in names:
        if any(letter == "\0" or "\ud800" <= letter <= "\udfff" for letter in name):
            raise CannotExport(
                "cannot_export",
                f"The name {name!a} holds a character that a string in {format_name} cannot.",
            )


def _encode(part: AnyPart, inputs: Inputs) -> Iterator[Node]:
    if isinstance(part, Numbers):
        numbers = inputs.numbers(part.names)
        ranked = numbers if part.ranks is None else _rank(numbers, part.ranks)
        scaled = ((ranked - part.centre) * part.factor).clip(-part.limit, part.limit)
        yield scaled.unless(numbers.is_nan(), 0)
        if len(part.flagged):
            yield numbers.take(part.flagged).is_nan()
    elif isinstance(part, Categories):
        for each in part.vocabularies:
            yield inputs.position_in(each).compare("==", np.arange(len(each.levels)))
    elif isinstance(part, SparseNumbers):
        yield (inputs.sparse(range(part.width)) * part.factor).clip(-part.limit, part.limit)
    elif isinstance(part, Rules):
        yield _rules(part, inputs)
    else:
        raise CannotExport("cannot_export", f"The encoding of {part.kind} cannot be exported.")


def _rank(numbers: Node, ranks: Ranks) -> Node:
    """Interpolation without a search: each stretch between knots adds what has been covered."""
    low, high = ranks.knots[:, :-1], ranks.knots[:, 1:]
    slopes = np.divide(np.diff(ranks.quantiles), high - low, np.zeros_like(low), where=high > low)
    start = graph.constant(low)
    covered = numbers.repeat(low.shape[1]).clip(start, high) - start
    return (covered * slopes).reduce("add", numbers.width) + ranks.quantiles[:, 0]


def _rules(part: Rules, inputs: Inputs) -> Node:
    groups: dict[object, list[Condition]] = defaultdict(list)
    for each in dict.fromkeys(each for rule in part.rules for each in rule):
        stands_alone = each.source == "categorical" or each.op == "in"
        groups[each if stands_alone else (each.source, each.op)].append(each)
    met = graph.join([_test(group, inputs) for group in groups.values()])
    place = {each: at for at, each in enumerate(c for group in groups.values() for c in group)}
    longest = max(map(len, part.rules))
    members = [place[each] for rule in part.rules for each in (rule * longest)[:longest]]
    return met.take(members).reduce("min", part.width)


def _test(conditions: Sequence[Condition], inputs: Inputs) -> Node:
    """1 or 0 for each condition; they share a source and an operator."""
    first = conditions[0]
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
        f"The condition {quote(str(condition))} splits text into words, which an export cannot. "
        "Use the native file.",
    )


def _score(structure: Structure, row: Node) -> Node:
    if isinstance(structure, Mlp):
        hidden = row @ structure.hidden_weights + structure.hidden_bias
        units = hidden.apply("tanh") if structure.activation == "tanh" else hidden.combine("max", 0)
        return units @ structure.weights + structure.bias
    if isinstance(structure, Rbf):
        metric, centres = structure.metric, structure.centres
        projected = row @ metric.factors.T if metric.form == "full" else row * metric.factors
        distances = projected @ (-2 * metric.project(centres).T)
        distances += (projected * projected).reduce("add")
        distances += metric.lengths(centres)
        units = _exp(distances.combine("max", 0) * -structure.precisions)
        return units @ structure.weights + structure.bias
    if isinstance(structure, Linear) and structure.weights.shape[1] < len(structure.bias):
        return graph.join([graph.zero(row.dtype), row @ structure.weights]) + structure.bias
    weights, bias = structure.as_linear()
    return row @ weights + bias


def _pool(scores: Node, pooling: Pooling) -> Node:
    class_count = pooling.members.shape[1]
    pooled = scores.take(pooling.members.T.ravel()).reduce("max", class_count)
    if len(pooling.absent):
        pooled += np.where(np.isin(np.arange(class_count), pooling.absent), -np.inf, 0)
    return pooled


def _exp(exponents: Node) -> Node:
    return exponents.combine("max", LOWEST_EXPONENT).apply("exp")
