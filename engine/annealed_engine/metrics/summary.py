"""How good decisions and probabilities are, as JSON whose size does not grow with the rows.

The definitions are scikit-learn's, computed here because its checks of the input cost more than
the arithmetic on a small table. Three kinds of row need a rule:

- A row without a label is counted and left out.
- A row whose class the model does not know is wrong whatever was decided; such rows make one
  further class, labelled `None`. They have no probability, so those metrics leave them out.
- A row on which the model abstained is left out of the metrics of decisions.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from annealed_engine.columns.labels import UNKNOWN_CLASS, UNLABELLED
from annealed_engine.metrics.confusion import Confusion, ratio
from annealed_engine.metrics.curves import Forecasts, accuracy_by_coverage
from annealed_engine.numerics.arrays import Doubles, Floats, Indices

_Z_95 = 1.959964


def measure(
    labels: Indices,
    decisions: Indices,
    probabilities: Floats,
    classes: Sequence[str],
    *,
    costs: Floats | None = None,
    weights: Floats | None = None,
    positive: int | None = None,
) -> dict[str, Any]:
    """Every metric; one that these rows leave undefined is `None`.

    `labels` index `classes`, or are `UNLABELLED` or `UNKNOWN_CLASS`. `decisions` index them too,
    and are negative where the model abstained. `costs` is (true, predicted). `auc` and
    `average_precision` are those of the class `positive`, or else the mean over the classes.
    """
    mass = _mass(labels, weights)
    labelled, known = labels != UNLABELLED, labels >= 0
    answered = labelled & (decisions >= 0)
    names: list[str | None] = [*classes, None] if (labels == UNKNOWN_CLASS).any() else [*classes]
    truth = np.where(known, labels, len(classes))

    confusion = Confusion.of(truth[answered], decisions[answered], mass[answered], len(names))
    confidence = probabilities[np.arange(len(decisions)), decisions]
    is_right = decisions == truth
    coverage = ratio(mass[answered].sum(), mass[labelled].sum())
    forecasts = Forecasts.of(labels, probabilities, mass, positive)
    return {
        "rows": int(labelled.sum()),
        "unlabelled_rows": int((~labelled).sum()),
        "unknown_class_rows": int((labelled & ~known).sum()),
        "abstained_rows": int((labelled & ~answered).sum()),
        "coverage": coverage,
        "error": confusion.error,
        "error_interval": _wilson_interval(confusion.error, mass[answered]),
        "baseline_error": confusion.baseline_error,
        "balanced_accuracy": confusion.balanced_accuracy,
        "macro_f1": confusion.macro_f1,
        "mean_cost": confusion.mean_cost(costs),
        **forecasts.summary(classes),
        "accuracy_by_coverage": accuracy_by_coverage(
            confidence[answered], is_right[answered], mass[answered], coverage or 0.0
        ),
        **confusion.tables(names),
        "per_class": [
            {"label": name, **decided, **forecasts.of_class(index)}
            for index, (name, decided) in enumerate(zip(names, confusion.per_class(), strict=True))
        ],
    }


def macro_f1(labels: Indices, decisions: Indices, weights: Floats | None = None) -> float | None:
    """Macro F1 alone, for a search that asks often. Every row is labelled and answered."""
    class_count = int(max(labels.max(), decisions.max())) + 1
    return Confusion.of(labels, decisions, _mass(labels, weights), class_count).macro_f1


def average_precision(
    labels: Indices,
    probabilities: Floats,
    weights: Floats | None = None,
    positive: int | None = None,
) -> float | None:
    """The average precision of the class `positive`, or else its mean over the classes."""
    return Forecasts.of(labels, probabilities, _mass(labels, weights), positive).average_precision


def _mass(labels: Indices, weights: Floats | None) -> Doubles:
    return np.ones(len(labels)) if weights is None else weights.astype(np.float64)


def _wilson_interval(error: float | None, mass: Doubles) -> list[float] | None:
    """The 95% interval of a share.

    Unequal weights count as the number of equal rows with the same variance.
    """
    if error is None:
        return None
    rows = float(mass.sum() ** 2 / (mass @ mass))
    pull = _Z_95**2 / rows
    centre = (error + pull / 2) / (1 + pull)
    radius = math.sqrt(pull * error * (1 - error) + pull**2 / 4) / (1 + pull)
    return [min(max(centre - radius, 0.0), error), max(min(centre + radius, 1.0), error)]
