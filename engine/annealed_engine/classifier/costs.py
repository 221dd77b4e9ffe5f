"""Costs and class weights, from the user's labels to arrays."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from annealed_engine.errors import InvalidSettings
from annealed_engine.learners.classes import find_classes, unit_costs
from annealed_engine.numerics.arrays import Floats, Indices
from annealed_engine.settings import ClassWeights, Costs

_MOST_PRODUCT = 1e13
"""The largest row weight times class weight. Fits sum and multiply these in float32."""


def cost_matrix(costs: Costs | None, classes: Sequence[str]) -> Floats | None:
    """The costs as (true, predicted). An error that is left out costs 1, and a right answer 0."""
    if not costs:
        return None
    matrix = unit_costs(len(classes))
    labels = dict.fromkeys(label for true, row in costs.items() for label in (true, *row))
    places = dict(zip(labels, find_classes(labels, classes, "costs"), strict=True))
    for true, row in costs.items():
        matrix[places[true], [places[label] for label in row]] = [*row.values()]
    return matrix


def class_weights(
    asked: Literal["balanced"] | ClassWeights | None,
    classes: Sequence[str],
    labels: Indices,
    row_weights: Floats | None,
) -> Floats | None:
    """Each class's weight, or `None` if all weigh alike."""
    if not asked:
        return None
    if asked == "balanced":
        return balancing_weights(labels, row_weights, len(classes))
    weights = np.ones(len(classes), dtype=np.float32)
    weights[find_classes(asked, classes, "class_weight")] = [*asked.values()]
    if row_weights is not None and (weights[labels] * row_weights).max() > _MOST_PRODUCT:
        raise InvalidSettings(
            "invalid_weight",
            f"A row's weight times its class's may be at most {_MOST_PRODUCT:g}. Scale down "
            "class_weight or the weight column.",
        )
    return weights


def balancing_weights(labels: Indices, row_weights: Floats | None, class_count: int) -> Floats:
    """The class weights that give every class the same total."""
    totals = np.bincount(labels, row_weights, class_count)
    weights, present = np.ones(class_count, dtype=np.float32), totals > 0
    weights[present] = totals[present].mean() / totals[present]
    return weights


def decide(scores: Floats, probabilities: Floats, costs: Floats | None) -> Indices:
    """The class of least expected cost or, without costs, of the highest score."""
    if costs is not None:
        scores = np.where(scores == -np.inf, scores, -(probabilities @ costs))
    decisions: Indices = scores.argmax(axis=1)
    return decisions
