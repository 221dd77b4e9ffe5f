"""What all settings share."""

from collections.abc import Mapping
from typing import Any, Literal, Self, TypeAlias, TypeVar

from pydantic import BaseModel, ConfigDict

Choice = TypeVar("Choice")
Scaling: TypeAlias = Literal["standard", "rank", "shared", "none"]
"""How numbers are scaled: each column to unit variance, each by its quantiles, all by one factor
so that distances keep the columns' own units, or not at all."""
TextFeatures: TypeAlias = Literal["ngrams", "embeddings", "both"]
"""What a model sees of a text column that has a sentence encoder."""


class Options(BaseModel):
    """A frozen group of settings. `None` leaves a choice open; an unknown field is refused."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def completed_by(self, defaults: Mapping[str, Any]) -> Self:
        """These options, with each open one that has a default set to it."""
        chosen = {name: value for name, value in defaults.items() if getattr(self, name) is None}
        return self.model_copy(update=chosen)


class KindOptions(Options):
    """The options of one kind of model. A subclass narrows `kind` to its own name."""

    kind: str


def settled(choice: Choice | None) -> Choice:
    """An option's value, where it can no longer be open."""
    if choice is None:
        raise TypeError("an option was left open; settle the options before fitting")
    return choice
