"""A model's prototypes or weights, for people to read."""

from typing import Any, TypeVar

import numpy as np

from annealed_engine.classifier.fitted import Classifier
from annealed_engine.errors import InvalidSettings
from annealed_engine.numerics.arrays import Indices
from annealed_engine.structures.base import Structure
from annealed_engine.structures.linear import Linear
from annealed_engine.structures.prototype import Prototypes

StructureT = TypeVar("StructureT", bound=Structure)
_FIGURES = ("effect", "gain", "empirical", "expected")


def list_prototypes(classifier: Classifier) -> list[dict[str, Any]]:
    """Each prototype's label, its values in the user's columns and units, and its support.

    An embedded column shows the nearest training text. A model of another kind that has such a
    column lists its typical examples.
    """
    typical = classifier.typical
    if typical and classifier.kind != "prototype":
        return [
            {"label": classifier.classes[each.label], "values": each.texts, "support": each.support}
            for each in typical
        ]
    prototypes = _sole_structure(classifier, Prototypes, "prototypes")
    rows = classifier.encoding.decode(prototypes.centres)
    for values, example in zip(rows, typical, strict=False):
        values |= example.texts
    return [
        {"label": classifier.classes[label], "values": values, "support": int(support)}
        for label, values, support in zip(
            prototypes.output_classes, rows, prototypes.support, strict=True
        )
    ]


def list_weights(classifier: Classifier, offset: int, limit: int) -> list[dict[str, Any]]:
    """A page of weights, largest effect first.

    Past the ledger's end they go by size, with no figures but weights.
    """
    linear = _sole_structure(classifier, Linear, "weights")
    page = slice(offset, offset + limit)
    positions: Indices = np.empty(0, np.int32)
    figures: list[list[float | None]] = []
    if (ledger := linear.ledger) is not None:
        positions = ledger.positions
        columns = ledger.effects, ledger.gains, ledger.empirical, ledger.expected
        figures = np.array([column[page] for column in columns]).T.tolist()
    if page.stop > len(positions):
        positions = np.append(positions, _remaining(linear, positions, page.stop - len(positions)))
    figures += [[None] * len(_FIGURES)] * (len(positions[page]) - len(figures))
    weighed = classifier.classes[-linear.weights.shape[1] :]
    return [
        {
            "feature": classifier.encoding.column(position // len(weighed)).text,
            "label": weighed[position % len(weighed)],
            "weight": float(linear.weights.flat[position]),
            **dict(zip(_FIGURES, measured, strict=True)),
        }
        for position, measured in zip(positions[page].tolist(), figures, strict=True)
    ]


def _remaining(linear: Linear, listed: Indices, count: int) -> Indices:
    """The positions of the largest weights that are not `listed`."""
    sizes = np.abs(linear.weights).reshape(-1)
    sizes[listed] = 0
    least = np.partition(sizes, -count)[-count] if count < len(sizes) else 0
    positions = np.flatnonzero((sizes >= least) & (sizes > 0))
    return positions[np.argsort(-sizes[positions], kind="stable")[:count]]


def _sole_structure(classifier: Classifier, wanted: type[StructureT], listed: str) -> StructureT:
    """The structure of a classifier that has one member, of the wanted type."""
    member, *others = classifier.members
    if others or not isinstance(member.structure, wanted):
        raise InvalidSettings(
            "wrong_model_kind",
            f"A model of the kind {classifier.kind} has no {listed} to list. For a model that "
            f'has, train with "algorithm": {{"kind": "{wanted.kind}"}}.',
        )
    return member.structure
