"""A classifier as a graph: its encoding, its structure, its calibration and its decision."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from annealed_engine.classifier.decision import ABSTAINED
from annealed_engine.classifier.fitted import Classifier
from annealed_engine.classifier.members import Ensemble
from annealed_engine.columns.schema import Schema
from annealed_engine.errors import CannotExport
from annealed_engine.export.rounding import choose_precision
from annealed_engine.features.encoding import Encoding
from annealed_engine.features.inputs import Inputs
from annealed_engine.numerics import graph
from annealed_engine.numerics.graph import Node
from annealed_engine.settings import Decision
from annealed_engine.structures.pooling import rule_out

MAX_SPARSE_COLUMNS = 10_000
"""An export takes dense rows, in which each sparse column is an input."""


@dataclass(frozen=True)
class Program:
    """The outputs of a classifier's graph, and the inputs that it reads."""

    inputs: Inputs
    decision: Node
    probabilities: Node


def build_program(classifier: Classifier, inputs: Inputs) -> Program:
    """The classifier's graph. Raises `CannotExport` unless it would give the same answers."""
    check_sparse_width(classifier.schema)
    check_exportable(classifier.decision_rule().decision)
    _check_names([*classifier.schema.names, *classifier.classes])
    if not classifier.encoding.width:
        raise CannotExport("The model has no rules, so it gives every row the same answer.")
    real = choose_precision(classifier, inputs.real)
    scores = _scores(classifier.ensemble, inputs, real)

    calibration = classifier.calibration
    tempered = (scores - scores.reduce("max")) * calibration.sharpness
    if calibration.bias.any():
        tempered += calibration.bias
        tempered -= tempered.reduce("max")
    shares = tempered.exp()
    probabilities = shares / shares.reduce("add")
    decision = _decide(classifier, scores, probabilities)
    return Program(inputs, decision, probabilities.cast(np.float32))


def encoding_program(encoding: Encoding, inputs: Inputs) -> Program:
    """A program that only encodes, by which to tell what that part of an export takes."""
    row = _side_by_side(_blocks(encoding, inputs, np.float32), np.float32)
    return Program(inputs, row.argmax(), row)


def check_exportable(decision: Decision) -> None:
    if decision.min_familiarity:
        raise CannotExport(
            "The export cannot tell how familiar a row is, and so would ignore "
            "decision.min_familiarity. Use the native file, or a decision without it."
        )


def check_sparse_width(schema: Schema) -> None:
    if schema.sparse_width > MAX_SPARSE_COLUMNS:
        raise CannotExport(
            f"The export takes dense rows, and so at most {MAX_SPARSE_COLUMNS:,} sparse "
            f"columns, but the model has {schema.sparse_width:,}. Use the native file."
        )


def _check_names(names: Sequence[str]) -> None:
    for name in names:
        if any(letter == "\0" or "\ud800" <= letter <= "\udfff" for letter in name):
            raise CannotExport(f"The name {name!a} holds a character that the export cannot store.")


def _blocks(encoding: Encoding, inputs: Inputs, real: DTypeLike) -> list[list[Node]]:
    """The blocks of each part."""
    for _ in range(inputs.passes):
        blocks = [list(part.graph(inputs)) if part.width else [] for part in encoding.parts]
    return [[block.cast(real) for block in own] for own in blocks]


def _side_by_side(blocks: Sequence[list[Node]], real: DTypeLike) -> Node:
    return graph.join([block for own in blocks for block in own] or [graph.zero(real)])


def _decide(classifier: Classifier, scores: Node, probabilities: Node) -> Node:
    """`DecisionRule.decide` for an export."""
    rule = classifier.decision_rule()
    asked, shown = rule.decision, probabilities.cast(np.float32)
    of_positive = shown.take([rule.positive or 0])
    if asked.threshold is not None:
        decision = of_positive.compare(">=" if rule.positive else "<", asked.threshold)
        decision = decision.cast(np.int64)
    else:
        costs = classifier.decision_costs if rule.costs is None else rule.costs
        merits = scores if costs is None else rule_out(probabilities @ -costs, rule.absent)
        decision = merits.argmax()
    if asked.min_confidence:
        is_decided = decision.compare("==", np.arange(shown.width)).cast(np.float32)
        confidence = (shown * is_decided).reduce("max")
        decision = decision.unless(confidence.compare("<", asked.min_confidence), ABSTAINED)
    if asked.abstain_within and rule.threshold is not None:
        above = of_positive - rule.threshold
        distance = above.combine("max", above * -1)
        decision = decision.unless(distance.compare("<", asked.abstain_within), ABSTAINED)
    return decision


def _scores(ensemble: Ensemble, inputs: Inputs, real: DTypeLike) -> Node:
    blocks = _blocks(ensemble.encoding, inputs, real)
    rows = {
        places: _side_by_side([blocks[at] for at in places], real)
        for places in dict.fromkeys(ensemble.places)
    }
    terms = []
    triples = zip(ensemble.members, ensemble.places, ensemble.poolings, strict=True)
    for member, places, pooling in triples:
        if member.encoding.width:
            scores = member.structure.graph(rows[places])
        else:
            scores = rows[places] + member.structure.scores(np.empty((1, 0), np.float32))
        scores = pooling.graph(scores)
        terms.append(scores if member.weight == 1 else scores * member.weight)
    # Side by side, since a chain of sums would nest as deep as there are members.
    by_class = np.arange(len(terms) * terms[0].width).reshape(len(terms), -1).T.ravel()
    return graph.join(terms).take(by_class).reduce("add", terms[0].width)
