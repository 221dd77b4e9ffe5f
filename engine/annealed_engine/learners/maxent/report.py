"""A maximum-entropy model's features, for people to read."""

from typing import Any

import numpy as np

from annealed_engine.classifier.fitted import Classifier
from annealed_engine.numerics.arrays import Indices
from annealed_engine.structures.linear import Linear

_FIGURES = ("effect", "gain", "empirical", "expected")


def list_weights(classifier: Classifier, offset: int, limit: int) -> list[dict[str, Any]]:
    """Largest effect first. Past the ledger's end they go by size, with no figures but weights."""
    linear = classifier.structure
    if not isinstance(linear, Linear):
        raise TypeError("only a maximum-entropy model has weights to list")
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
            "feature": classifier.encoding.columns[position // len(weighed)].text,
            "label": weighed[position % len(weighed)],
            "weight": float(linear.weights.flat[position]),
            **dict(zip(_FIGURES, measured, strict=True)),
        }
        for position, measured in zip(positions[page].tolist(), figures, strict=True)
    ]


def _remaining(linear: Linear, listed: Indices, count: int) -> Indices:
    sizes = np.abs(linear.weights).reshape(-1)
    sizes[listed] = 0
    least = np.partition(sizes, -count)[-count] if count < len(sizes) else 0
    positions = np.flatnonzero((sizes >= least) & (sizes > 0))
    return positions[np.argsort(-sizes[positions], kind="stable")[:count]]
