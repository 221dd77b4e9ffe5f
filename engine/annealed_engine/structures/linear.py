"""The maximum-entropy model (Berger, Della Pietra and Della Pietra, 1996).

    p(y | x) = exp(Σᵢ λᵢ fᵢ(x, y)) / Z(x)

A feature fᵢ is an encoded column paired with a class, and `weights` holds the λᵢ.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, Literal, Self

import numpy as np

from annealed_engine.features.encoding import Encoding
from annealed_engine.numerics.arrays import Doubles, Floats, Indices, Matrix
from annealed_engine.numerics.graph import Node, join, zero
from annealed_engine.numerics.precision import Bits, round_to
from annealed_engine.numerics.products import is_few, multiply
from annealed_engine.structures.base import Structure, Wording
from annealed_engine.structures.paths import LISTED, Contest, Paths, largest

_FIGURES = ("effect", "gain", "empirical", "expected")


@dataclass(frozen=True, eq=False)
class Ledger:
    """What training measured of the features with the largest effects, largest first."""

    positions: Indices
    """Their positions in the flattened weights."""
    effects: Floats
    """The weight's size times its column's standard deviation."""
    gains: Floats
    """The log likelihood per row that would be lost without the weight, to second order."""
    empirical: Floats
    """The feature's mean over the training rows."""
    expected: Floats
    """Its mean under the model."""

    def __post_init__(self) -> None:
        figures = (self.effects, self.gains, self.empirical, self.expected)
        if self.positions.ndim != 1 or any(f.shape != self.positions.shape for f in figures):
            raise ValueError("the ledger needs one of each figure for each position")


@dataclass(frozen=True, eq=False)
class Linear(Structure):
    """A weight for each encoded column and class."""

    method = "weights"

    weights: Floats
    """(width, classes), or (width, 1) for the second of two classes when the first has none."""
    bias: Floats
    """(classes,)"""
    ledger: Ledger | None = None
    kind: Literal["maxent"] = "maxent"

    def __post_init__(self) -> None:
        if self.weights.ndim != 2 or self.bias.ndim != 1:
            raise ValueError("weights must be a matrix and bias a vector")
        if (self.weights.shape[1], len(self.bias)) not in ((len(self.bias),) * 2, (1, 2)):
            raise ValueError("weights and bias disagree on the number of classes")
        if self.ledger is not None:
            positions = self.ledger.positions
            if np.any((positions < 0) | (positions >= self.weights.size)):
                raise ValueError("the ledger names a weight that does not exist")

    @cached_property
    def output_classes(self) -> Indices:
        return np.arange(len(self.bias), dtype=np.int32)

    @property
    def units(self) -> int:
        return int(np.count_nonzero(self.weights.any(axis=1)))

    @property
    def parameter_count(self) -> int:
        return int(np.count_nonzero(self.weights) + np.count_nonzero(self.bias))

    @cached_property
    def _weights_by_class(self) -> Floats:
        absent = len(self.bias) - self.weights.shape[1]
        return np.pad(self.weights, ((0, 0), (absent, 0))) if absent else self.weights

    def scores(self, matrix: Matrix) -> Floats:
        scores = multiply(matrix, self._weights_by_class)
        scores += self.bias
        return scores

    def scores_rows_alone(self, matrix: Matrix) -> bool:
        # A sparse product adds up each row by itself.
        return is_few(matrix) or not isinstance(matrix, np.ndarray)

    def contributions(self, paths: Paths, contest: Contest) -> Matrix:
        return paths.linear(self._weights_by_class, contest)

    def evidence(self, matrix: Matrix, contest: Contest, wording: Wording) -> list[dict[str, Any]]:
        """The terms of the label's own score."""
        start, baselines = self.reference(matrix, contest)
        paths, describe, found = Paths.between(start, matrix), cache(wording.encoding.column), []
        for row, output, baseline in zip(paths.end, contest.outputs, baselines, strict=True):
            weights = self._weights_by_class[paths.columns, output].astype(np.float64)
            intercept = float(self.bias[output])
            if len(self.bias) == 2:
                # Only the difference is fitted, and the first class would have nothing to show.
                weights -= self._weights_by_class[paths.columns, 1 - output]
                intercept = float(baseline)
            amounts = row * weights
            top, others = largest(amounts, LISTED)
            terms = paths.columns[top].tolist(), row[top].tolist(), weights[top].tolist()
            fired = [
                {
                    "feature": describe(column).text,
                    "columns": list(describe(column).sources),
                    "value": value,
                    "weight": weight,
                    "contribution": value * weight,
                }
                for column, value, weight in zip(*terms, strict=True)
            ]
            total = {"score": float(intercept + amounts.sum()), "intercept": intercept}
            found.append(total | {"features": fired, "other_features": others})
        return found

    def list_weights(
        self, page: slice, encoding: Encoding, classes: Sequence[str]
    ) -> list[dict[str, Any]]:
        """In the ledger's order. Past its end they go by size, with no figures but weights."""
        positions: Indices = np.empty(0, np.int32)
        figures: list[list[float | None]] = []
        if (ledger := self.ledger) is not None:
            positions = ledger.positions
            columns = ledger.effects, ledger.gains, ledger.empirical, ledger.expected
            figures = np.array([column[page] for column in columns]).T.tolist()
        if page.stop > len(positions):
            positions = np.append(positions, self._remaining(positions, page.stop - len(positions)))
        figures += [[None] * len(_FIGURES)] * (len(positions[page]) - len(figures))
        weighed = classes[-self.weights.shape[1] :]
        return [
            {
                "feature": encoding.column(position // len(weighed)).text,
                "label": weighed[position % len(weighed)],
                "weight": float(self.weights.flat[position]),
                **dict(zip(_FIGURES, measured, strict=True)),
            }
            for position, measured in zip(positions[page].tolist(), figures, strict=True)
        ]

    def _remaining(self, listed: Indices, count: int) -> Indices:
        """The positions of the largest weights that are not `listed`."""
        sizes = np.abs(self.weights).reshape(-1)
        sizes[listed] = 0
        least = np.partition(sizes, -count)[-count] if count < len(sizes) else 0
        positions = np.flatnonzero((sizes >= least) & (sizes > 0))
        return positions[np.argsort(-sizes[positions], kind="stable")[:count]]

    def rounded(self, bits: Bits) -> Self:
        is_column = self.weights.shape[1] == 1
        weights = round_to(self.weights.T, bits).T if is_column else round_to(self.weights, bits)
        return replace(self, weights=weights)

    def graph(self, row: Node) -> Node:
        weighed = row @ self.weights
        if weighed.width < len(self.bias):
            weighed = join([zero(row.dtype), weighed])
        return weighed + self.bias

    def probes(self, count: int, width: int, rng: np.random.Generator) -> Doubles:
        """Rows on the boundaries, near the ledger's means: unscaled ones may be far from zero."""
        typical = np.zeros(width)
        if self.ledger is not None:
            columns = self.ledger.positions // self.weights.shape[1]
            np.add.at(typical, columns, self.ledger.empirical)
        weights, bias = self._weights_by_class, self.bias
        first, second = rng.choice(len(bias), (2, count))
        normals = (weights[:, first] - weights[:, second]).T.astype(np.float64)
        gaps = bias[second] - bias[first] - normals @ typical + rng.normal(size=count)
        lengths = np.square(normals).sum(axis=1)
        steps = np.divide(gaps, lengths, out=np.zeros(count), where=lengths > 0)
        return np.asarray(typical + normals * steps[:, None])
