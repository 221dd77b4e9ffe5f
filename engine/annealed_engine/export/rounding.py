"""Whether an export can match the model's probabilities, and with which arithmetic.

The model scores in float32, and no other runtime adds in the same order. So its own rounding,
measured against float64 on rows made up to resemble the training rows, is how far any export may
stray.
"""

from typing import Any

import numpy as np

from annealed_engine.classifier.fitted import Classifier
from annealed_engine.errors import CannotExport
from annealed_engine.numerics.arrays import Doubles
from annealed_engine.structures.linear import Linear
from annealed_engine.structures.mlp import Mlp

TOLERANCE = 1e-4
# An export in float32 adds rounding of its own, and real rows can be worse than the probes.
_TOLERANCE_FOR_SINGLE = TOLERANCE / 20
_PROBE_CELLS = 1 << 21
_PROBE_ROWS = 2048


def choose_precision(classifier: Classifier) -> type[np.floating[Any]]:
    drift = rounding_drift(classifier)
    if drift <= _TOLERANCE_FOR_SINGLE:
        return np.float32
    if drift <= TOLERANCE:
        return np.float64
    raise CannotExport(
        "cannot_export",
        f"Rounding alone moves this model's probabilities by {drift:.1g}, so no export could keep "
        f"within {TOLERANCE:g} of them. Use the native file, or retrain with scaled numbers, "
        "validation or more regularization.",
    )


def rounding_drift(classifier: Classifier) -> float:
    structure = classifier.structure
    widest = max(classifier.encoding.width, structure.units, len(structure.cell_classes))
    count = int(np.clip(_PROBE_CELLS // widest, 64, _PROBE_ROWS))
    probes: Any = _probes(classifier, count, np.random.default_rng(0))
    rounded = classifier.conclude(structure.scores(probes.astype(np.float32)), None)[1]
    exact = classifier.conclude(structure.scores(probes), None)[1]
    return float(np.abs(rounded - exact).max())


def _probes(classifier: Classifier, count: int, rng: np.random.Generator) -> Doubles:
    """Encoded rows, many of them near where the classes meet."""
    structure = classifier.structure
    if isinstance(structure, Linear):
        return _on_boundaries(structure, count, rng)
    noise = rng.normal(size=(count, classifier.encoding.width))
    if isinstance(structure, Mlp):
        return noise
    first, second = structure.centres[rng.choice(structure.units, (2, count))]
    spread = structure.centres.std(axis=0)
    return np.asarray(first + (second - first) * rng.random((count, 1)) + noise * spread / 2)


def _on_boundaries(linear: Linear, count: int, rng: np.random.Generator) -> Doubles:
    """Unscaled columns may lie far from zero. The ledger's means and the boundaries show where."""
    typical = np.zeros(linear.width)
    if linear.ledger is not None:
        np.add.at(
            typical, linear.ledger.positions // linear.weights.shape[1], linear.ledger.empirical
        )
    weights, bias = linear.as_linear()
    first, second = rng.choice(len(bias), (2, count))
    normals = (weights[:, first] - weights[:, second]).T.astype(np.float64)
    gaps = bias[second] - bias[first] - normals @ typical + rng.normal(size=count)
    lengths = np.square(normals).sum(axis=1)
    steps = np.divide(gaps, lengths, out=np.zeros(count), where=lengths > 0)
    return np.asarray(typical + normals * steps[:, None])
