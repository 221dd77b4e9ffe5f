"""Whether an export can match the model's probabilities, and with which arithmetic.

The model scores in float32, and no other runtime adds in the same order. So its own rounding,
measured against float64 on rows made up to resemble the training rows, is how far any export may
stray.
"""

from typing import Any

import numpy as np

from annealed_engine.classifier.fitted import Classifier
from annealed_engine.errors import CannotExport

TOLERANCE = 1e-4
"""How far an export's probabilities may lie from the model's own."""
# An export in float32 adds rounding of its own, and real rows can be worse than the probes.
_TOLERANCE_FOR_SINGLE = TOLERANCE / 20
_PROBE_ROWS, _PROBE_VALUES = 2048, 2**21
"""Made-up rows on which rounding is measured; fewer for a wide model, to bound memory."""


def choose_precision(classifier: Classifier, widest: np.dtype[Any]) -> np.dtype[Any]:
    """The type for an export to score in: float32 if that is close enough, or else `widest`."""
    error = _rounding_error(classifier)
    if error <= _TOLERANCE_FOR_SINGLE:
        return np.dtype(np.float32)
    if error <= TOLERANCE:
        return widest
    raise CannotExport(
        f"Rounding alone moves this model's probabilities by {error:.1g}, so no export could keep "
        f"within {TOLERANCE:g} of them. Use the native file, or retrain with scaled numbers, "
        "validation or more regularization."
    )


def _rounding_error(classifier: Classifier) -> float:
    """How far rounding moves a probability: each member's own error, times its weight."""
    error = 0.0
    for member, pooling in zip(classifier.members, classifier.ensemble.poolings, strict=True):
        structure, width = member.structure, member.encoding.width
        widest = max(width, structure.units, len(structure.output_classes))
        count = int(np.clip(_PROBE_VALUES // widest, 64, _PROBE_ROWS))
        probes: Any = structure.probes(count, width, np.random.default_rng(0))
        rounded = classifier.conclude(pooling(structure.scores(probes.astype(np.float32))), None)[1]
        exact = classifier.conclude(pooling(structure.scores(probes)), None)[1]
        error += member.weight * float(np.abs(rounded - exact).max())
    return error
