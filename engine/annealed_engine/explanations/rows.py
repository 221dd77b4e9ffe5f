"""Why each row got its label: the margin over the runner-up, shared out among the columns.

    margin = baseline + contributions + remainder

The margin is followed from a reference point to the row. For prototypes that point lies halfway
between the two that compete, where the margin is zero. For the other kinds it is the row without
evidence: every number at its centre, and no category, word or rule.
"""

from typing import Any

import numpy as np

from annealed_engine.classifier.fitted import Classifier
from annealed_engine.columns.values import Values
from annealed_engine.explanations.paths import Contest, Paths, block_rows
from annealed_engine.explanations.sources import Sources
from annealed_engine.numerics.arrays import Doubles, Floats, Indices, Matrix, Sparse
from annealed_engine.settings import Decision
from annealed_engine.structures.linear import Linear
from annealed_engine.structures.prototype import Prototypes

LISTED = 100
LISTED_TERMS = 10

_METHODS = {
    "prototype": "nearest_prototypes",
    "maxent": "weights",
    "rbf": "integrated_gradients",
    "mlp": "integrated_gradients",
}


def explain(
    classifier: Classifier, values: Values, decision: Decision | None = None
) -> list[dict[str, Any]]:
    """One explanation per row, of the label that it gets or, but for `min_confidence`, would."""
    costs = None if decision is None else Decision(costs=decision.costs)
    decisions = classifier.predict(values, costs).decisions
    explanations = []
    for rows in values.slices(block_rows(classifier.encoding.width / 8)):
        explanations += _Block(classifier, values.take(rows), decisions[rows]).explain()
    return explanations


class _Block:
    def __init__(self, classifier: Classifier, values: Values, decisions: Indices) -> None:
        self._classifier, self._values = classifier, values
        self._sources = Sources.of(classifier)
        structure = classifier.structure
        self._matrix = matrix = classifier.encoding.transform(values)
        self._contest = contest = Contest.of(
            structure.scores(matrix), structure.cell_classes, decisions
        )
        start: Matrix
        if isinstance(structure, Prototypes):
            start = (structure.centres[contest.cells] + structure.centres[contest.rivals]) / 2
            self._baselines = np.zeros(len(values))
        else:
            blank = np.zeros if isinstance(matrix, np.ndarray) else Sparse
            start = blank(matrix.shape, dtype=np.float32)
            self._baselines = contest.lead(structure.scores(start[:1])[0])
        self._paths = Paths.between(start, matrix)
        self._by_column = self._paths.contributions(structure, contest)
        self._present, self._by_source = self._sources.add_up(self._paths.columns, self._by_column)

    def explain(self) -> list[dict[str, Any]]:
        rows, structure = range(len(self._values)), self._classifier.structure
        if isinstance(structure, Prototypes):
            details = self._nearest(structure)
        elif isinstance(structure, Linear):
            details = [self._fired(structure, row) for row in rows]
        else:
            details = [{} for _ in rows]
        return [self._margin(row) | details[row] for row in rows]

    def _margin(self, row: int) -> dict[str, Any]:
        amounts = self._by_source[row]
        listed, remainder = _largest(amounts, LISTED)
        return {
            "method": _METHODS[self._classifier.kind],
            "label": self._label(self._contest.cells[row]),
            "runner_up": self._label(self._contest.rivals[row]),
            "margin": float(self._baselines[row] + amounts.sum()),
            "baseline": float(self._baselines[row]),
            "contributions": [
                self._contribution(row, source, amount)
                for source, amount in zip(
                    self._present[listed].tolist(), amounts[listed].tolist(), strict=True
                )
            ],
            "remainder": remainder,
        }

    def _contribution(self, row: int, source: int, amount: float) -> dict[str, Any]:
        names = self._sources.names(source)
        entry: dict[str, Any] = {"columns": list(names), "contribution": amount}
        if len(names) == 1:
            entry["value"] = self._sources.value(source, self._values, row)
        if self._sources.is_text(source):
            paths, features = self._paths, self._classifier.encoding.columns
            in_text = (self._sources.of_column[paths.columns] == source) & (paths.end[row] != 0)
            columns, amounts = paths.columns[in_text], self._by_column[row, in_text]
            entry["terms"] = [
                {"feature": features[columns[term]].text, "contribution": float(amounts[term])}
                for term in _largest(amounts, LISTED_TERMS)[0]
            ]
        return entry

    def _fired(self, linear: Linear, row: int) -> dict[str, Any]:
        """The terms of the label's own score."""
        cell, columns = self._contest.cells[row], self._paths.columns
        all_weights, bias = linear.as_linear()
        weights, intercept = all_weights[columns, cell].astype(np.float64), float(bias[cell])
        if len(bias) == 2:
            # Only the difference is fitted, and the first class would have nothing to show.
            weights, intercept = weights - all_weights[columns, 1 - cell], self._baselines[row]
        amounts = self._paths.end[row] * weights
        listed, others = _largest(amounts, LISTED)
        features = self._classifier.encoding.columns
        return {
            "score": float(intercept + amounts.sum()),
            "intercept": float(intercept),
            "features": [
                {
                    "feature": features[column].text,
                    "columns": list(features[column].sources),
                    "value": value,
                    "weight": weight,
                    "contribution": value * weight,
                }
                for column, value, weight in zip(
                    columns[listed].tolist(),
                    self._paths.end[row, listed].tolist(),
                    weights[listed].tolist(),
                    strict=True,
                )
            ],
            "other_features": others,
        }

    def _nearest(self, prototypes: Prototypes) -> list[dict[str, Any]]:
        pairs = np.column_stack([self._contest.cells, self._contest.rivals])
        shown = np.unique(pairs).tolist()
        decode = self._classifier.encoding.decode
        decoded = {cell: decode(prototypes.centres[[cell]])[0] for cell in shown}
        distances = prototypes.distances(self._matrix)
        unusualness = _share_below(distances.min(axis=1), prototypes.distance_quantiles)
        return [
            {
                "nearest": [
                    {
                        "label": self._label(cell),
                        "prototype": cell,
                        "values": decoded[cell],
                        "distance": float(distances[row, cell]),
                        "support": int(prototypes.support[cell]),
                    }
                    for cell in pair
                ],
                "unusualness": float(unusualness[row]),
            }
            for row, pair in enumerate(pairs.tolist())
        ]

    def _label(self, cell: int) -> str:
        return self._classifier.classes[int(self._classifier.structure.cell_classes[cell])]


def _largest(amounts: Doubles, most: int) -> tuple[Indices, float]:
    """Where the amounts of greatest size are, zeros aside, and the sum of the rest."""
    present = np.flatnonzero(amounts)
    order = present[np.argsort(-np.abs(amounts[present]), kind="stable")]
    return order[:most], float(amounts[order[most:]].sum())


def _share_below(distances: Floats, quantiles: Floats) -> Doubles:
    # Where quantiles tie, as on a table of few distinct rows, the lowest is the share below.
    distinct, firsts = np.unique(quantiles, return_index=True)
    return np.asarray(np.interp(distances, distinct, firsts / (len(quantiles) - 1), right=1))
