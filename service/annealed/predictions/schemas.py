from datetime import datetime
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, Field

from annealed.datasets.cases import RowId
from annealed.predictions.protocol.schemas import RequestInput
from annealed.web.described import Described
from annealed_engine.columns.schema import Absent
from annealed_engine.errors import Notice
from annealed_engine.explanations.reasons import MAX_REASONS
from annealed_engine.metrics.drift import Drift
from annealed_engine.metrics.schemas import Metrics
from annealed_engine.options import Options
from annealed_engine.settings import Decision, SegmentColumns

Cell: TypeAlias = float | str | bool | None
Ids: TypeAlias = Annotated[list[RowId], Field(fail_fast=True)]
BatchFormat: TypeAlias = Literal["csv", "parquet"]
_ABSENT = "With `missing`, a feature that is left out is a missing value and not an error."
_REASONS = "How many columns to name for each row: those that speak most for its label."


class PredictionOptions(Options):
    columns: list[str] | None = Field(None, description="Names the values of rows given as lists.")
    absent: Absent = Field("error", description=_ABSENT)
    top_k: int | None = Field(
        None, ge=1, strict=True, description="Answer with `top` in place of `probabilities`."
    )
    decision: Decision | None = None
    reasons: int | None = Field(None, ge=1, le=MAX_REASONS, strict=True, description=_REASONS)
    ids: Ids | None = Field(None, description="One for each row, by which feedback refers to it.")
    binary_data_output: bool = Field(
        False, strict=True, description="Any `probabilities` follow the JSON, as an FP32 tensor."
    )


class PredictionRequest(PredictionOptions):
    """This describes the body. The model's own schema checks the rows, at far less cost."""

    rows: list[dict[str, Any]] | list[list[Cell]] | None = None
    inputs: list[RequestInput] | None = Field(
        None, description="In place of `rows`: tensors, in JSON or binary, as under `/v2`."
    )


class QueryOptions(Options):
    """The options again, for a CSV body, which has no other place for them."""

    absent: Absent | None = Field(None, description=_ABSENT)
    top_k: int | None = Field(None, ge=1)
    reasons: int | None = Field(None, ge=1, le=MAX_REASONS, description=_REASONS)
    threshold: float | None = Field(None, ge=0, le=1)
    id_column: str | None = Field(None, description="The column of a CSV body that holds `ids`.")
    min_confidence: float | None = Field(None, ge=0, le=1)
    abstain_within: float | None = Field(None, ge=0, le=1)
    min_familiarity: float | None = Field(None, ge=0, le=1)


class Candidate(BaseModel):
    label: str
    probability: float


class ColumnReason(BaseModel):
    column: str
    value: float | str | None = Field(description="The row's own; null if it is missing.")
    effect: float = Field(description="On the log odds of the row's label, against an average row.")


class Predictions(BaseModel):
    model_id: str
    model_name: str
    model_version: int
    classes: list[str]
    labels: list[str | None] = Field(description="Null where the decision abstains.")
    probabilities: list[list[float]] | None = Field(None, description="In the order of `classes`.")
    top: list[list[Candidate]] | None = None
    reasons: list[list[ColumnReason]] | None = Field(None, description="Largest effect first.")
    warnings: list[Notice]


class Explanations(Predictions):
    explanations: list[dict[str, Any]]


class ScoringRequest(Options):
    dataset_id: str
    decision: Decision | None = None


class EvaluationRequest(ScoringRequest):
    segment_by: SegmentColumns | None = Field(
        None, description="By default the model's own, as far as the dataset has them."
    )


class EvaluationResult(BaseModel):
    evaluation_id: str
    metrics: Described[Metrics]
    drift: Described[Drift] | None = Field(None, description="`null` with no training profile.")


class Evaluation(BaseModel):
    id: str
    model_id: str
    dataset_id: str
    dataset_name: str | None = Field(description="Kept after the dataset is deleted.")
    job_id: str
    decision: Described[Decision] | None
    metrics: Described[Metrics]
    created_at: datetime


class BatchRequest(ScoringRequest):
    keep_columns: list[str] = Field([], description="Copied into the result, as they were written.")
    reasons: int | None = Field(None, ge=1, le=MAX_REASONS, strict=True, description=_REASONS)
    on_error: Literal["fail", "report"] = Field(
        "fail", description="With `report`, a row that cannot be read gets an `error`, no label."
    )
    absent: Absent = Field("error", description=_ABSENT)


class BatchResult(BaseModel):
    batch_id: str
    url: str = Field(description="Where to download the scored rows.")
    rows: int
    failed_rows: int
    drift: Described[Drift] | None = Field(None, description="`null` with no training profile.")


class Batch(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    id: str
    url: str
    model_id: str
    dataset_id: str
    job_id: str
    rows: int
    failed_rows: int
    created_at: datetime
