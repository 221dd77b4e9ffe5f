"""What a user may settle about an annealed model. Whatever is left out is chosen for them."""

from typing import Annotated, Literal, Self, TypeAlias, TypeVar

from pydantic import Field, model_validator

from annealed_engine.columns.schema import Schema
from annealed_engine.errors import Declined
from annealed_engine.options import KindOptions, Options, Scaling
from annealed_engine.structures.metric import MetricForm
from annealed_engine.structures.mlp import Activation

MAX_BETA, MAX_UNITS = 1e6, 10_000
"""Far beyond any use; they bound the stages and the memory that a request can ask for."""
MAX_PARAMETERS = 2**25
"""128 MiB in float32, of which an optimiser holds several copies."""
MAX_RADIAL_UNITS = 2_000
"""Each stage factorises a matrix of units by units."""

Count: TypeAlias = Annotated[int, Field(ge=1, le=MAX_UNITS)]
Beta: TypeAlias = Annotated[float, Field(ge=1e-3, le=MAX_BETA)]
CentredScaling: TypeAlias = Literal["standard", "rank", "shared"]


class Schedule(Options):
    """The inverse temperature beta is multiplied by `factor` from `beta_start` to `beta_end`."""

    beta_start: Beta | None = None
    beta_end: Beta | None = None
    factor: Annotated[float, Field(ge=1.01, le=1000)] | None = None

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.beta_start and self.beta_end and self.beta_end < self.beta_start:
            raise ValueError("beta_end must be at least beta_start")
        return self


class AnnealingOptions(KindOptions):
    """What the kinds that anneal have in common."""

    regularization: Annotated[float, Field(ge=0, le=1e6)] | None = None
    """The weight of the penalty against the cost summed over the rows."""
    schedule: Schedule | None = None
    anneal: bool | None = None
    """False stops at the cross-entropy start, whose probabilities can be better."""
    scaling: CentredScaling | None = None
    """Numbers are always centred, so `shared` is the way to keep their own units."""
    max_terms: Annotated[int, Field(ge=1, le=1_000_000)] | None = None
    """The most terms kept of a text column, and categories of a categorical one."""

    def asked_scaling(self) -> Scaling | None:
        return self.scaling

    @model_validator(mode="after")
    def _check_schedule_applies(self) -> Self:
        if self.anneal is False and self.schedule:
            raise ValueError("a schedule has no use when anneal is false")
        return self


OptionsT = TypeVar("OptionsT", bound=AnnealingOptions)


class PrototypeOptions(AnnealingOptions):
    """A nearest-prototype classifier."""

    title = "Nearest prototype"
    description = "The nearest prototype, a point that stands for part of its class"
    unit_name = "prototype"

    kind: Literal["prototype"] = "prototype"
    prototypes_per_class: Count | None = None
    prototypes: Count | None = None
    """A total, shared out among the classes by need."""
    metric: MetricForm | None = None
    start: Literal["centroid", "clusters"] | None = None
    growth: bool | None = None
    """Whether to move the least useful prototypes to where the cost is highest."""
    preset: Literal["paper", "neighbours"] | None = None
    """`neighbours` leaves prototypes where k-means puts them, among the embeddings of texts."""
    distil: bool | None = None
    """Whether the model learns from a committee's probabilities as well as from the labels."""

    def distils(self) -> bool | None:
        return self.distil

    @model_validator(mode="after")
    def _check_agreement(self) -> Self:
        if self.prototypes and self.prototypes_per_class:
            raise ValueError("give prototypes or prototypes_per_class, not both")
        if self.anneal is False and self.start == "centroid":
            raise ValueError("only annealing can leave the centroid, so anneal cannot be false")
        given = self.model_dump(
            exclude={"kind", "preset", "prototypes_per_class"}, exclude_none=True
        )
        if self.preset == "neighbours" and given:
            raise ValueError(f"{min(given)} has no use with the preset 'neighbours'")
        for name, value in PAPER_PRESET.items() if self.preset == "paper" else ():
            if getattr(self, name) not in (None, value):
                raise ValueError(f"the preset 'paper' sets {name} to {value!r}; leave it out")
        return self


PAPER_PRESET = {
    "start": "centroid",
    "metric": "euclidean",
    "scaling": "shared",
    "regularization": 0.0,
    "growth": False,
    "anneal": True,
}
"""The method as Miller, Rao, Rose and Gersho (1995) give it."""


class RbfOptions(AnnealingOptions):
    """A network of radial basis functions."""

    title = "RBF network"
    description = "Radial basis functions"

    kind: Literal["rbf"] = "rbf"
    units: Annotated[int, Field(ge=1, le=MAX_RADIAL_UNITS)] | None = None
    metric: MetricForm | None = None


class MlpOptions(AnnealingOptions):
    """A perceptron. With `layers` it is a tabular network, on ramps and target statistics."""

    title = "Neural network"
    description = "A neural network"

    kind: Literal["mlp"] = "mlp"
    units: Count | None = None
    """In each hidden layer."""
    activation: Activation | None = None
    layers: Annotated[int, Field(ge=1, le=8)] | None = None
    dropout: Annotated[float, Field(ge=0, le=0.9)] | None = None
    passes: Annotated[int, Field(ge=1, le=10_000)] | None = None
    """Over the rows, under cross-entropy. Left out, they stop where the held-out rows do best."""
    interactions: bool | None = None
    """Whether pairs of categories, and numbers that are codes, get target statistics."""
    ramps: bool | None = None
    """Whether each number is cut into ramps too. Without them the first layer is far smaller."""

    @model_validator(mode="after")
    def _check_layers_agree(self) -> Self:
        if self.layers and self.scaling:
            raise ValueError("scaling has no use with layers, which scale each number themselves")
        for name in () if self.layers else ("dropout", "passes", "interactions", "ramps"):
            if getattr(self, name) is not None:
                raise ValueError(f"{name} applies only with layers")
        return self


def check_size(units: int, width: int) -> None:
    if units * width > MAX_PARAMETERS:
        raise Declined(
            "model_too_large",
            f"{units:,} units of {width:,} columns each exceed the limit of {MAX_PARAMETERS:,} "
            "parameters. Ask for fewer units or columns, or for the kind maxent.",
        )


def least_width(schema: Schema) -> int:
    """A bound on the encoded columns. How much of a sparse block is used shows only later."""
    return len(schema.columns) + min(schema.sparse_width, 1)
