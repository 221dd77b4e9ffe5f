"""The API's answers. A field that a newer server adds is kept, and reads as an attribute.

Types of job and of column, and kinds of model, are plain text, since a newer server has more.
"""

import reprlib
from datetime import datetime
from typing import Any, Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, SkipValidation

Json: TypeAlias = dict[str, Any]
JobStatus: TypeAlias = Literal[
    "queued", "running", "cancelling", "succeeded", "failed", "cancelled"
]
FINAL_STATUSES = ("succeeded", "failed", "cancelled")
Role: TypeAlias = Literal["predict", "train", "admin"]

_BRIEF = reprlib.Repr()
_BRIEF.maxlevel, _BRIEF.maxstring, _BRIEF.maxother = 2, 1000, 1000


class Record(BaseModel):
    model_config = ConfigDict(extra="allow", frozen=True, defer_build=True)

    def __repr__(self) -> str:
        """Cut short, so that a notebook does not print a million labels."""
        fields = (f"{name}={_BRIEF.repr(getattr(self, name))}" for name in type(self).model_fields)
        return f"{type(self).__name__}({', '.join(fields)})"

    __str__ = __repr__


class Notice(Record):
    """A warning, or the reason that a job failed."""

    code: str
    detail: str


class Feature(Record):
    name: str
    type: str


class Column(Feature):
    missing: int
    distinct: int
    left_out: str | None = None


class SparseColumns(Record):
    first: str
    last: str
    count: int


class Dataset(Record):
    id: str
    name: str
    row_count: int
    columns: list[Column]
    sparse: SparseColumns | None = None
    read_as: Json
    warnings: list[Notice]
    created_at: datetime


class Job(Record):
    id: str
    type: str
    status: JobStatus
    progress: float
    attempt: int
    request: Json
    result: Json | None
    error: Notice | None
    warnings: list[Notice]
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None


class JobEvent(Record):
    """A `status` event holds the job; a `progress` event holds one step of the work."""

    id: str
    type: str
    data: Json


class Size(Record):
    units: int
    parameters: int
    bytes: int


class Member(Record):
    kind: str
    weight: float
    unit: str
    size: Size


class Headline(Record):
    """The metric that a model was optimised for, and what the best guess scores on it."""

    metric: str
    value: float
    interval: list[float] | None
    baseline: float
    guess: str | None
    higher_is_better: bool
    beats_baseline: bool | None


class EncoderCard(Record):
    """A sentence encoder, as a model knows it."""

    name: str
    digest: str
    dimensions: int
    pooling: str | None
    prefix: str
    max_tokens: int
    bytes: int


class Encoder(EncoderCard):
    id: str
    source: str | None
    warnings: list[Notice]
    created_at: datetime


class Model(Record):
    id: str
    name: str
    version: int
    kind: str
    aliases: list[str]
    target: str
    classes: list[str]
    positive_class: str | None = None
    decision: Json | None = None
    features: list[Feature]
    sparse_features: SparseColumns | None = None
    encoders: dict[str, EncoderCard] = {}
    settings: Json
    dataset_id: str | None
    job_id: str | None
    size: Size
    members: list[Member] = []
    headline: Headline | None = None
    metrics: dict[str, Json | None]
    warnings: list[Notice]
    created_at: datetime

    @property
    def ref(self) -> str:
        return f"{self.name}@{self.version}"


class TrainedModel(Model):
    dataset: Dataset
    job: Job
    """The job that made it, whose result says what `promote` decided."""


class Change(Record):
    """One entry of a name's history."""

    at: datetime
    action: str
    alias: str | None
    version: int | None
    previous_version: int | None
    key: str | None
    key_id: str | None
    reason: str | None


class ColumnDrift(Feature):
    """`missing`, `unseen` and `out_of_range` are shares of the rows."""

    distance: float
    drifted: bool
    missing: float
    unseen: float
    out_of_range: float


class Drift(Record):
    rows: int
    drifted: bool
    columns: list[ColumnDrift]
    predictions: Json
    expected_error: float | None
    training_expected_error: float | None
    dropped_rows: int = 0


class Log(Record):
    name: str
    retention_days: float
    started_at: datetime
    rows: int
    feedback: int
    dropped_rows: int
    oldest_at: datetime | None
    files: int
    bytes: int


class FeedbackReceipt(Record):
    received: int
    warnings: list[Notice]


class PeriodPerformance(Record):
    start: datetime
    rows: int
    metrics: Json


class VersionPerformance(Record):
    version: int
    rows: int
    logged_rows: int
    metrics: Json
    periods: list[PeriodPerformance]
    warnings: list[Notice]


class Evaluation(Record):
    evaluation_id: str
    metrics: Json
    drift: Drift | None = None
    warnings: list[Notice]

    @property
    def headline(self) -> Headline | None:
        found = self.metrics.get("headline")
        return Headline.model_validate(found) if found else None


class Candidate(Record):
    label: str
    probability: float


class Predictions(Record):
    """Each list has an entry per row, in the order that the rows were given."""

    model_id: str
    model_name: str
    model_version: int
    classes: list[str]
    labels: SkipValidation[list[str | None]]
    probabilities: SkipValidation[list[list[float]] | None] = None
    top: list[list[Candidate]] | None = None
    reasons: SkipValidation[list[list[Json]] | None] = None
    """`{column, value, effect}` for each."""
    explanations: list[Json] | None = None
    warnings: list[Notice]


class Key(Record):
    id: str
    name: str
    role: Role
    prefix: str | None
    created_at: datetime
    revoked_at: datetime | None
    models: list[str] | None = None
    expires_at: datetime | None = None


class NewKey(Key):
    key: str
    """The secret, which the server shows this once."""
