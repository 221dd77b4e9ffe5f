"""The typical examples of a model that reads text by its meaning."""

from dataclasses import dataclass

from pydantic import NonNegativeInt


@dataclass(frozen=True)
class TypicalExample:
    """A training row that stands for part of a class."""

    label: NonNegativeInt
    """A position in the classifier's classes."""
    texts: dict[str, str]
    """Its text in each embedded column. That is training data, which not everyone may see."""
    support: NonNegativeInt
    """How many training rows it stands for."""
