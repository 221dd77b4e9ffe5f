"""A classifier as a graph: its encoding, its structure, its calibration and its decision."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from annealed_engine.classifier.fitted import Classifier
from annealed_engine.classifier.members import Ensemble
from annealed_engine.columns.names import listing
from annealed_engine.columns.reading import ColumnType
from annealed_engine.columns.schema import Schema
from annealed_engine.errors import CannotExport
from annealed_engine.export.rounding import choose_precision
from annealed_engine.features.inputs import Inputs
from annealed_engine.numerics import graph
from annealed_engine.numerics.graph import Node
from annealed_engine.structures.pooling import Pooling

MAX_SPARSE_COLUMNS = 10_000


@dataclass(frozen=True)
class Program:
    """The outputs of a classifier's graph, and the order of its numeric inputs."""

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
    scores = _scores(classifier.ensemble, inputs, real)

    calibration = classifier.calibration
    tempered = (scores - scores.reduce("max")) * calibration.sharpness
    if calibration.bias.any():
        tempered += calibration.bias
        tempered -= tempered.reduce("max")
    shares = tempered.exp()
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


def _scores(ensemble: Ensemble, inputs: Inputs, real: DTypeLike) -> Node:
    blocks = [
        [block.cast(real) for block in part.graph(inputs)] if part.width else []
        for part in ensemble.encoding.parts
    ]
    rows = {
        places: graph.join([block for at in places for block in blocks[at]] or [graph.zero(real)])
        for places in dict.fromkeys(ensemble.places)
    }
    terms = []
    for member, places, pooling in zip(
        ensemble.members, ensemble.places, ensemble.poolings, strict=True
    ):
        if member.encoding.width:
            scores = member.structure.graph(rows[places])
        else:
            scores = rows[places] + member.structure.scores(np.empty((1, 0), np.float32))
        scores = _pool(scores, pooling)
        terms.append(scores if member.weight == 1 else scores * member.weight)
    # Side by side, since a chain of sums would nest as deep as there are members.
    by_class = np.arange(len(terms) * terms[0].width).reshape(len(terms), -1).T.ravel()
    return graph.join(terms).take(by_class).reduce("add", terms[0].width)


def _pool(scores: Node, pooling: Pooling) -> Node:
    class_count = pooling.members.shape[1]
    pooled = scores.take(pooling.members.T.ravel()).reduce("max", class_count)
    if len(pooling.absent):
        pooled += np.where(np.isin(np.arange(class_count), pooling.absent), -np.inf, 0)
    return pooled
