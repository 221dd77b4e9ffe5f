"""What a user may ask of a maximum-entropy model."""

from typing import Literal, Self, TypeAlias

from pydantic import Field, model_validator

from annealed_engine.features.conditions import Operator
from annealed_engine.options import KindOptions, Options, Scaling, TextFeatures

Scalar: TypeAlias = bool | int | float | str

MAX_RULES, MAX_CONDITIONS = 50_000, 8
"""They bound the time and the memory that a request can ask for."""
MAX_PENALTY = 1e30
"""Within the range of float32."""


class Clause(Options):
    """A condition as the user writes it, with a value as it would stand in a row."""

    column: str
    op: Operator
    value: Scalar | tuple[Scalar, ...] | None = None

    @model_validator(mode="after")
    def _value_suits_operator(self) -> Self:
        if self.op == "missing":
            if self.value is not None and self.value is not True:
                raise ValueError("'missing' takes no value")
        elif self.op == "in":
            if not isinstance(self.value, tuple) or not self.value:
                raise ValueError("'in' takes a list of one or more values")
        elif self.value is None or isinstance(self.value, tuple):
            raise ValueError(f"'{self.op}' takes a single value")
        return self


class Indicator(Options):
    """f(x, y) = 1 if every condition holds and y is `label`; without `label`, one per class."""

    when: tuple[Clause, ...] = Field(min_length=1, max_length=MAX_CONDITIONS)
    label: Scalar | None = None


class Induction(Options):
    """Limits on the rules that are found in the data."""

    max_features: int | None = Field(None, ge=1, le=MAX_RULES)
    """The most rules to induce, however many classes weigh each."""
    max_conditions: int | None = Field(None, ge=1, le=MAX_CONDITIONS)


class MaxEntOptions(KindOptions):
    """Minimises the summed negative log likelihood + l2/2 Σ λ² + l1 Σ |λ|."""

    title = "Maximum entropy"
    description = "Maximum entropy: a weighted sum of features"
    unit_name = "feature"

    kind: Literal["maxent"] = "maxent"
    l2: float | None = Field(None, ge=0, le=MAX_PENALTY)
    l1: float | None = Field(None, ge=0, le=MAX_PENALTY)
    """If only one penalty is given, the other is zero."""
    intercept: bool = True
    use_columns: bool | None = None
    """Whether the encoded columns are features; they are unless there are rules."""
    indicators: tuple[Indicator, ...] = Field((), max_length=MAX_RULES)
    induce: Induction | None = None
    scaling: Scaling | None = None
    max_terms: int | None = Field(None, ge=1, le=1_000_000)
    """The most terms kept of a text column, and categories of a categorical one."""
    text: TextFeatures | None = None
    """What is read of a text column that has a sentence encoder."""
    tolerance: float | None = Field(None, gt=0, le=0.1)
    """How near to its minimum the objective must come, as a share of its value."""
    max_iterations: int | None = Field(None, ge=1)
    distil: bool | None = None
    """Whether the model learns from a committee's probabilities as well as from the labels."""

    def distils(self) -> bool | None:
        return self.distil

    def asked_scaling(self) -> Scaling | None:
        return self.scaling

    def limits_rules(self) -> bool:
        return self.max_rules > 0

    @property
    def max_rules(self) -> int:
        """The most rules to induce; 0 if that is left open, or there is no induction."""
        return (self.induce and self.induce.max_features) or 0

    @property
    def is_penalty_open(self) -> bool:
        return self.l2 is None and self.l1 is None

    @property
    def has_columns(self) -> bool:
        if self.use_columns is None:
            return not self.indicators and self.induce is None
        return self.use_columns

    @model_validator(mode="after")
    def _every_option_applies(self) -> Self:
        if not self.has_columns and not self.indicators and self.induce is None:
            raise ValueError("without use_columns there must be indicators or induce")
        if not self.has_columns and (self.scaling or self.max_terms or self.text):
            raise ValueError("scaling, max_terms and text apply only with use_columns")
        return self
