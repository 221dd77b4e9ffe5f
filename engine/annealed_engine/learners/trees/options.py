"""What a user may settle about boosted trees. Whatever is left out is chosen for them."""

from typing import Literal

from pydantic import Field

from annealed_engine.options import KindOptions
from annealed_engine.structures.trees import MAX_DEPTH

MAX_TREES = 20_000
"""It bounds the time and the memory that a request can ask for."""


class TreeOptions(KindOptions):
    """Gradient-boosted oblivious trees."""

    title = "Boosted trees"
    description = "Boosted decision trees"
    unit_name = "tree"

    kind: Literal["trees"] = "trees"
    trees: int | None = Field(None, ge=1, le=MAX_TREES)
    """Left out, boosting stops where the held-out rows do best."""
    depth: int | None = Field(None, ge=1, le=MAX_DEPTH)
    learning_rate: float | None = Field(None, gt=0, le=1)
    regularization: float | None = Field(None, ge=1e-3, le=1e6)
    """The L2 penalty on a leaf's value, against the loss summed over the rows."""
    interactions: bool | None = None
    """Whether pairs of categories, and numbers that are codes, get target statistics."""
    max_terms: int | None = Field(None, ge=1, le=1_000_000)
    """The most terms kept of a text column, and categories of a categorical one."""
