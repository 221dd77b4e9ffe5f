"""Nearest prototype: s_m = -d(x, w_m) (Miller, Rao, Rose and Gersho, 1995, equation 1).

    w: `centres`    d: `metric`, whose scale holds the paper's gamma

Dropping x'Mx, which is the same for every prototype, leaves s_m = 2 x'M w_m - w_m'M w_m.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from annealed_engine.features.encoding import Encoding
from annealed_engine.numerics.arrays import Doubles, Floats, Indices, Matrix
from annealed_engine.numerics.graph import Node
from annealed_engine.structures.background import Background, paths_from
from annealed_engine.structures.base import Explainer, OutputClasses, Points, Wording
from annealed_engine.structures.centred import Centred
from annealed_engine.structures.paths import LISTED, Contest, Paths


@dataclass(frozen=True, eq=False)
class Prototypes(Centred):
    """Labelled points, of which the nearest gives a row its class."""

    method = "nearest_prototypes"

    output_classes: OutputClasses
    support: Indices
    """(prototypes,), how many training rows are nearest to each."""
    distance_quantiles: Floats
    """Evenly spaced quantiles, 0 to 1, of the training rows' distance to the nearest prototype."""
    kind: Literal["prototype"] = "prototype"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (
            self.output_classes.shape == self.support.shape == (self.units,)
            and self.distance_quantiles.ndim == 1
            and len(self.distance_quantiles) > 1
        ):
            raise ValueError("the prototypes' arrays do not match in shape")

    @property
    def parameter_count(self) -> int:
        return self.centres.size + self.metric.factors.size

    @property
    def prototypes(self) -> Points:
        return Points(self.centres, self.support)

    @cached_property
    def linear(self) -> tuple[Floats, Floats]:
        """Weights (width, prototypes) and bias such that `scores` is `matrix @ weights + bias`."""
        weights = 2 * self.metric.weigh(self.centres)
        return np.ascontiguousarray(weights.T), -self.metric.lengths(self.centres)

    def scores(self, matrix: Matrix) -> Floats:
        weights, bias = self.linear
        scores: Floats = matrix @ weights
        scores += bias
        return scores

    def reference(self, matrix: Matrix, contest: Contest) -> tuple[Matrix, Doubles]:
        """The point halfway between the two prototypes that compete, where the margin is zero."""
        halfway = (self.centres[contest.outputs] + self.centres[contest.rivals]) / 2
        return halfway, np.zeros(len(halfway))

    def contributions(self, paths: Paths, contest: Contest) -> Matrix:
        return paths.linear(self.linear[0], contest)

    def background(self, matrix: Matrix) -> None:
        """None, since the two prototypes that compete are the measure."""

    def explainer(self, background: Background | None, owners: Matrix) -> Explainer:
        """Effects from `reference` or, where that would fill a wide sparse row, the origin."""
        paths_to, (weights, _) = paths_from(None, owners), self.linear
        is_dense = isinstance(owners, np.ndarray)
        lengths = (self.centres * weights.T / 2) @ owners if is_dense else None

        def explain(matrix: Matrix, contest: Contest) -> Matrix:
            if isinstance(matrix, np.ndarray):
                halfway = self.reference(matrix, contest)[0]
                return paths_to(matrix - halfway).linear(weights, contest)
            effects = paths_to(matrix).linear(weights, contest)
            return effects if lengths is None else effects - contest.lead(lengths)

        return explain

    def evidence(self, matrix: Matrix, contest: Contest, wording: Wording) -> list[dict[str, Any]]:
        """The two prototypes that compete, and how far the row is from any."""
        pairs = np.column_stack([contest.outputs, contest.rivals])
        shown = {each: self._values(each, wording.encoding) for each in np.unique(pairs).tolist()}
        texts = wording.texts or [{}] * self.units
        distances = self.distances(matrix)
        unusualness = _share_below(distances.min(axis=1), self.distance_quantiles)
        return [
            {
                "nearest": [
                    {
                        "label": wording.classes[self.output_classes[prototype]],
                        "prototype": prototype,
                        "values": _shorten(shown[prototype], wording.listed[row])
                        | texts[prototype],
                        "distance": float(distances[row, prototype]),
                        "support": int(self.support[prototype]),
                    }
                    for prototype in pair
                ],
                "unusualness": float(unusualness[row]),
            }
            for row, pair in enumerate(pairs.tolist())
        ]

    def _values(self, prototype: int, encoding: Encoding) -> dict[str, Any]:
        """A prototype in the user's columns, unless it stands for too few rows to be shown."""
        is_shown = self.support[prototype] >= encoding.min_support
        return encoding.decode(self.centres[[prototype]])[0] if is_shown else {}

    def graph(self, row: Node) -> Node:
        return self.products_graph(row) * 2 + self.linear[1]


def _shorten(values: dict[str, Any], listed: Sequence[str]) -> dict[str, Any]:
    """A prototype's values; of a wide table only the listed ones, since every row has a copy."""
    if len(values) <= LISTED:
        return values
    return {name: values[name] for name in listed if name in values}


def _share_below(distances: Floats, quantiles: Floats) -> Doubles:
    # Where quantiles tie, as on a table of few distinct rows, the lowest is the share below.
    distinct, firsts = np.unique(quantiles, return_index=True)
    return np.asarray(np.interp(distances, distinct, firsts / (len(quantiles) - 1), right=1))
