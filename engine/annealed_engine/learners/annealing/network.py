"""What the annealing loop asks of a structure: scores, their gradient, and a penalty."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np

from annealed_engine.numerics.arrays import Floats, Indices, Matrix

Fitted = TypeVar("Fitted", covariant=True)

Arrays: TypeAlias = Sequence[Floats]
PullBack: TypeAlias = Callable[[Floats], Arrays]
"""From the gradient in a block's scores to terms that can be added up over blocks."""


class Sweep(NamedTuple):
    """One pass over the rows, at fixed parameters."""

    score: Callable[[Matrix], tuple[Floats, PullBack]]
    """A block's scores, (outputs, rows). It may be called from several threads."""
    finish: Callable[[Arrays], tuple[float, Arrays]]
    """From the added terms to the penalty, and the whole gradient in each parameter."""


class Network(Protocol[Fitted]):
    """A structure as a differentiable function of its parameters."""

    values_per_row: int
    """How many values a sweep holds for each row."""
    start: Arrays
    """The parameters of the structure that this network was made from."""
    scales: Sequence[Floats | float]
    """For each parameter, how large a change is large."""

    def sweep(self, parameters: Arrays) -> Sweep: ...

    def structure(self, parameters: Arrays) -> Fitted: ...


def project_rows(weights: Floats, matrix: Matrix) -> Floats:
    """(units, width) times each row, laid out (units, rows)."""
    return np.ascontiguousarray(weights @ matrix.T)


def sum_rows(values: Floats) -> Floats:
    """Sum (units, rows) over the rows; BLAS does it in half of NumPy's time."""
    return values @ np.ones(values.shape[1], values.dtype)


def squared_norm(values: Floats) -> float:
    return float(np.vdot(values, values))


def root_mean_square(values: Floats) -> float:
    return float(np.sqrt(squared_norm(values) / max(values.size, 1)))


def carry_columns(values: Floats, positions: Indices, fill: Floats | float = 0.0) -> Floats:
    """`values[..., positions]`, with `fill` wherever a position is -1."""
    padded = np.concatenate([values, np.zeros((*values.shape[:-1], 1), values.dtype)], axis=-1)
    return np.where(positions >= 0, padded.take(positions, axis=-1), fill)
