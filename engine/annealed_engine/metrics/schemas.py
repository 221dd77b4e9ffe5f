"""The fields of the metrics that `measure` returns as plain JSON.

The API is documented from these. Metrics that an earlier release stored lack the later fields, so
a new field needs a default.
"""

from typing import Annotated, TypeAlias

from pydantic import BaseModel, Field

from annealed_engine.columns.segments import SegmentKind
from annealed_engine.metrics.headline import HeadlineMetric

Interval: TypeAlias = Annotated[
    list[float] | None, Field(description="The two ends of the 95% interval.")
]


class Headline(BaseModel):
    """The metric that a model was optimised for, beside the best that a guess can do."""

    metric: HeadlineMetric
    value: float
    interval: Interval
    baseline: float = Field(description="What the best guess scores.")
    guess: str | None = Field(description="Its class, if it always gives the same one.")
    higher_is_better: bool
    beats_baseline: bool | None = Field(description="Null if the rows cannot tell.")
    split: str | None = Field(None, description="In a model's own headline, where it was measured.")


class Figures(BaseModel):
    """The metrics that are no curve or table. One that the rows leave undefined is null."""

    headline: Headline | None
    rows: int = Field(description="Those that have a label.")
    error: float | None
    baseline_error: float | None = Field(description="Of always answering the commonest class.")
    balanced_accuracy: float | None
    macro_f1: float | None
    mean_cost: float | None
    log_loss: float | None
    brier_score: float | None
    calibration_error: float | None
    auc: float | None
    average_precision: float | None
    unlabelled_rows: int | None = None
    unknown_class_rows: int | None = None
    abstained_rows: int | None = None
    coverage: float | None = Field(None, description="The share of rows that were answered.")
    error_interval: Interval = None
    auc_interval: Interval = None
    lift: float | None = Field(None, description="In the top tenth of the rows.")
    prevalence: float | None = Field(None, description="The share of the positive class.")
    prevalence_interval: Interval = None
    positive_rate: float | None = Field(None, description="The share of rows called positive.")
    positive_rate_interval: Interval = None
    precision: float | None = None
    precision_interval: Interval = None
    recall: float | None = None
    recall_interval: Interval = None


class ClassMetrics(BaseModel):
    label: str | None = Field(description="Null for the classes that the model does not know.")
    precision: float | None
    recall: float | None
    f1: float | None
    support: float = Field(description="The rows of the class, or their weight.")
    predicted: float = Field(description="The rows that were given its label, or their weight.")
    auc: float | None
    average_precision: float | None


class ConfusionMatrix(BaseModel):
    labels: list[str | None]
    counts: list[list[float]] = Field(description="By true class, then by predicted class.")
    complete: bool = Field(description="False if only the most confused classes are shown.")


class ConfusedPair(BaseModel, extra="allow"):
    """A cell of the confusion matrix. Its true class is under `true`, which Java cannot name."""

    predicted: str
    count: float


class Reliability(BaseModel):
    """How often the likeliest class is right, in bins of its probability."""

    confidence: list[float]
    accuracy: list[float]
    share: list[float]


class PrecisionRecall(BaseModel):
    label: str
    threshold: list[float]
    precision: list[float]
    recall: list[float]


class AccuracyByCoverage(BaseModel):
    """What each `min_confidence` would give."""

    min_confidence: list[float]
    coverage: list[float]
    accuracy: list[float]


class SplitDescription(BaseModel):
    """How rows were held out."""

    method: str
    folds: int | None = None
    fraction: float | None = None
    group_by: str | None = None
    order_by: str | None = None


class Calibration(BaseModel):
    """How often the positive class occurs, in tenths of the rows by its probability."""

    probability: list[float]
    frequency: list[float]
    low: list[float]
    high: list[float]
    share: list[float]


class Gains(BaseModel):
    """The share of a class's rows that is found in each top `share` of all rows."""

    label: str
    share: list[float]
    gain: list[float]
    lift: list[float]


class SegmentMetrics(Figures):
    """The figures of the rows that have one value of a column, or a range of values."""

    column: str
    value: str | None
    kind: SegmentKind
    low: float | None
    high: float | None


class Metrics(Figures):
    """How a model did on some rows. A list of models gives only the required fields."""

    positive_class: str | None = None
    per_class: list[ClassMetrics] | None = None
    confusion_matrix: ConfusionMatrix | None = None
    top_confusions: list[ConfusedPair] | None = None
    reliability: Reliability | None = None
    calibration: Calibration | None = None
    precision_recall: list[PrecisionRecall] | None = None
    gains: list[Gains] | None = None
    accuracy_by_coverage: AccuracyByCoverage | None = None
    segments: list[SegmentMetrics] | None = None
    split: SplitDescription | None = None
