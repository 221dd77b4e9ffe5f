from datetime import datetime
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import BaseModel, Field

from annealed.models.names import AliasName, ModelName
from annealed.models.tables import Action
from annealed.store.pagination import Page
from annealed.web.described import Described
from annealed_engine.columns.schema import ColumnType
from annealed_engine.errors import Notice
from annealed_engine.metrics.schemas import Headline, Metrics
from annealed_engine.options import Options
from annealed_engine.sentences.card import Card
from annealed_engine.settings import (
    Algorithm,
    Kind,
    SettledDecision,
    StoredDecision,
    TrainingSettings,
)

Json: TypeAlias = dict[str, Any]
Loss: TypeAlias = Literal["error", "mean_cost", "log_loss", "brier_score", "calibration_error"]
Score: TypeAlias = Literal["balanced_accuracy", "macro_f1", "auc", "average_precision"]
Metric: TypeAlias = Literal[Loss, Score]
Sort: TypeAlias = Literal["created", "bytes", Metric]
Reason: TypeAlias = Annotated[
    str | None,
    Field(max_length=1000, pattern=r"^[^\x00]*$", description="Why, for the name's history."),
]


class Feature(BaseModel):
    name: str
    type: ColumnType


class SparseFeatures(BaseModel):
    """Numeric columns from `first` to `last`; one that a row leaves out is zero."""

    first: str
    last: str
    count: int


class Size(BaseModel):
    units: int = Field(description="Trees, prototypes, hidden units, or rules and encoded columns.")
    parameters: int
    bytes: int = Field(description="Of the native file.")


class Member(BaseModel):
    kind: str
    weight: float = Field(description="Its share in the answer; the shares add up to 1.")
    unit: str = Field(description="What `size.units` counts, such as `tree`.")
    size: Size = Field(description="For one of several, `bytes` leaves out the shared encoding.")


class ListedModel(BaseModel):
    id: str
    name: str
    version: int
    aliases: list[str]
    kind: Kind
    target: str
    classes: list[str]
    decision: Described[SettledDecision] | None = Field(
        description="What every route decides by, if set."
    )
    features: list[Feature]
    sparse_features: SparseFeatures | None
    encoders: dict[str, Card] = Field({}, description="The sentence encoders in use, by column.")
    settings: Described[TrainingSettings] = Field(description="As they were asked for.")
    algorithm: Described[Algorithm] = Field(description="With every open option settled.")
    dataset_id: str | None
    job_id: str | None
    size: Size
    members: list[Member] = Field(description="The models of a committee, or else the one.")
    headline: Described[Headline] | None = Field(
        description="What the model was optimised for, beside a guess. An imported one has none."
    )
    metrics: dict[str, Described[Metrics] | None] = Field(
        description="By split: `train`, `validation` and any other. Lists omit curves and tables."
    )
    warnings: list[Notice]
    created_at: datetime


class Model(ListedModel):
    positive_class: str | None = Field(description="Of two classes, the one that is looked for.")
    summary: Json = Field(description="What the fit reports of itself.")
    importance: dict[str, float] = Field(description="Each column's share, largest first.")


class ImportFields(Options):
    name: ModelName | None = None
    reason: Reason = None


class AliasTarget(Options):
    version: int = Field(ge=1, le=2**31, strict=True)
    reason: Reason = None


class Rollback(Options):
    reason: Reason = None


class Change(BaseModel):
    """One entry of a name's history."""

    at: datetime
    action: Action
    alias: str | None
    version: int | None = Field(description="That was made or deleted, or that the alias went to.")
    previous_version: int | None = Field(description="That the alias left.")
    key: str | None = Field(description="The name of the key that asked; null without keys.")
    key_id: str | None
    reason: str | None


class VersionRequest(Options):
    """The same fit with another decision."""

    decision: StoredDecision = Field(
        description="It replaces the model's whole; `{}` removes that."
    )
    reason: Reason = None


class HeldOutRow(BaseModel):
    row: int = Field(description="It counts the dataset's rows from 1.")
    label: str
    predicted: str | None = Field(description="By the model's decision; null where it abstains.")
    probability: float = Field(description="Of `label`, by a fit that did not learn from the row.")


class HeldOutPage(Page[HeldOutRow]):
    rows: int = Field(description="How many were held out.")
    dataset_id: str | None = Field(description="The dataset that `row` counts in.")


class AtThreshold(BaseModel):
    """The held-out rows at one threshold. With a weight column, counts are sums of weights."""

    threshold: float
    true_positives: float
    false_positives: float
    false_negatives: float
    true_negatives: float
    precision: float | None
    recall: float | None
    rate: float = Field(description="The share of rows called positive.")


class Thresholds(BaseModel):
    positive_class: str
    rows: int
    threshold: float = Field(description="The one that the model decides by.")
    items: list[AtThreshold]


class Promote(Options):
    """Move an alias to the new version if it does no worse on rows that neither trained on."""

    alias: AliasName
    dataset_id: str
    metric: Metric | None = Field(
        None,
        description="It alone decides. By default, what the job optimises, unless `auc` or "
        "`log_loss` is clearly worse.",
    )
    min_gain: float = Field(
        0, ge=0, description="By how much the metric must improve. At 0, a tie promotes."
    )


class Prototype(BaseModel, extra="allow"):
    label: str
    values: Json = Field(description="In the user's columns and units.")
    support: int = Field(description="How many training rows are nearest to it.")
    median: Json | None = Field(
        None, description="Of those rows that are of its class. An imported model has none."
    )


class Weight(BaseModel, extra="allow"):
    feature: str
    label: str | None
    weight: float
    gain: float | None
    empirical: float | None
    expected: float | None
