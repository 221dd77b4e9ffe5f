"""What all settings share."""

from typing import Literal, TypeAlias

from pydantic import BaseModel, ConfigDict

Scaling: TypeAlias = Literal["standard", "rank", "shared", "none"]
"""How numbers are scaled: each column to unit variance, each by its quantiles, all by one factor
so that distances keep the columns' own units, or not at all."""


class Options(BaseModel):
    """A frozen group of settings. `None` leaves a choice open; an unknown field is refused."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class KindOptions(Options):
    """The options of one kind of model. A subclass narrows `kind` to its own name."""

    kind: str
