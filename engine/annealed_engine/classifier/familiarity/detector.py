"""The interface of a novelty detector."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from annealed_engine.columns.values import Values
from annealed_engine.features.encoding import Encoding
from annealed_engine.numerics.arrays import Doubles
from annealed_engine.numerics.tagged import Tagged


class Signal(NamedTuple):
    """One distance that a detector gives, and how it is combined with others."""

    aspect: str
    """The signals of one aspect are added up. A row is as strange as its strangest aspect."""
    least_spread: float
    """A difference that means little, however alike the held-out rows are."""
    weight: float = 1.0
    is_text: bool = False


class Detector(Tagged, ABC):
    """A summary of the training rows, from which other rows' distances are measured."""

    @property
    @abstractmethod
    def signals(self) -> list[Signal]: ...

    @abstractmethod
    def distances(self, values: Values, encoding: Encoding) -> Doubles:
        """Each row's distance by each signal, or NaN where it has nothing to measure."""
