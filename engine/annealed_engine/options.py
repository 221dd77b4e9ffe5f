"""What all settings share."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Self, TypeAlias, TypeVar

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
    """A job's `algorithm`, by default one single model. A subclass narrows `kind` to its name."""

    kind: str
    title: ClassVar[str]
    """What a list or a menu calls the kind."""
    description: ClassVar[str]
    """What such a model is, in a line for the reader of a report."""
    unit_name: ClassVar[str] = "unit"
    """What `Structure.units` counts."""
    is_committee: ClassVar[bool] = False
    """Whether the model is a committee of `models`."""
    chooses_kind: ClassVar[bool] = False
    """Whether the search picks among `asked_kinds`."""

    def asked_kinds(self) -> tuple[str, ...]:
        """The kinds that the model may be of. A committee alone is formed from every learner."""
        return (self.kind,)

    def models(self) -> tuple["KindOptions", ...]:
        """The options of each single model that is named; none if the search is to name them."""
        return (self,)

    def limits(self) -> tuple[str | None, int | None]:
        """The export that the model must allow, and the most bytes that it may take."""
        return None, None

    def distils(self) -> bool | None:
        """The option `distil`: whether to learn from a teacher; `None` leaves it to the search."""
        return False

    def without_teacher(self) -> Self:
        """These options with `distil` left open, if it was asked for."""
        return self.model_copy(update={"distil": None}) if self.distils() else self

    def asked_scaling(self) -> Scaling | None:
        """The option `scaling`, in a kind that has it."""
        return None

    def without_scaling(self) -> Self:
        """These options with `scaling` left open, if it was set."""
        return self.model_copy(update={"scaling": None}) if self.asked_scaling() else self

    def limits_rules(self) -> bool:
        """Whether the model is a list of rules of limited length."""
        return False


def settled(choice: Choice | None) -> Choice:
    """An option's value, where it can no longer be open."""
    if choice is None:
        raise TypeError("an option was left open; settle the options before fitting")
    return choice
