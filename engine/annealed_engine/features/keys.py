"""Keys: the columns by whose values rows are grouped for target statistics."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from annealed_engine.columns.values import Values
from annealed_engine.features.categories import Vocabulary
from annealed_engine.features.inputs import Inputs
from annealed_engine.numerics.arrays import Floats, Indices, find
from annealed_engine.numerics.graph import Node


@dataclass(frozen=True, eq=False)
class NumberCodes:
    """A numeric or datetime column whose values name things, as a store number or a day does."""

    name: str
    numbers: Floats
    """Its values, ascending. They are float32, so that a value is one key however it is sent."""

    def __post_init__(self) -> None:
        if not np.all(self.numbers[:-1] < self.numbers[1:]):
            raise ValueError("the codes of a column are not in order")

    @classmethod
    def of(cls, name: str, values: Values) -> "NumberCodes":
        numbers = np.unique(_single(values, name))
        return cls(name, numbers[np.isfinite(numbers)])

    @property
    def level_count(self) -> int:
        return len(self.numbers)

    def positions_of(self, values: Values) -> Indices:
        """Each row's position among the numbers, or `UNKNOWN`."""
        return find(self.numbers, _single(values, self.name))

    def graph(self, inputs: Inputs) -> Node:
        """`positions_of` for an export."""
        return inputs.numbers([self.name]).cast(np.float32).find(self.numbers)


Key: TypeAlias = Vocabulary | NumberCodes
"""Each has `level_count`, `positions_of` and `graph`."""


def _single(values: Values, name: str) -> Floats:
    with np.errstate(over="ignore"):
        return values.column(name).astype(np.float32)
