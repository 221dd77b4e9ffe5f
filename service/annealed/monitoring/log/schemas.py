from datetime import datetime
from typing import Literal, TypeAlias

from pydantic import BaseModel, Field

from annealed.datasets.cases import RowId
from annealed.web.described import Described
from annealed_engine.errors import Notice
from annealed_engine.metrics.schemas import Metrics
from annealed_engine.options import Options

Interval: TypeAlias = Literal["day", "week", "month"]
MAX_RETENTION_DAYS = 3650
"""Ten years. Without a bound, the time before which rows expire could overflow."""


class LogSettings(Options):
    retention_days: float = Field(
        gt=0, le=MAX_RETENTION_DAYS, strict=True, description="How long rows and feedback are kept."
    )


class Log(BaseModel):
    name: str
    retention_days: float
    started_at: datetime
    rows: int = Field(description="That are stored.")
    feedback: int = Field(description="Labels that are stored, whether or not they have a row.")
    dropped_rows: int = Field(description="That were answered, but could not be stored.")
    oldest_at: datetime | None = Field(description="Of all that is stored.")
    files: int
    bytes: int


class FeedbackItem(BaseModel):
    id: RowId = Field(description="One of a call's `ids`.")
    label: str | float | bool | None = Field(description="Null withdraws an earlier label.")


class FeedbackRequest(BaseModel):
    """True labels, by the ids of the rows that they belong to."""

    items: list[FeedbackItem]


class FeedbackReceipt(BaseModel):
    received: int
    warnings: list[Notice]


class PeriodPerformance(BaseModel):
    start: datetime
    rows: int
    metrics: Described[Metrics] = Field(description="Without curves and tables.")


class VersionPerformance(BaseModel):
    version: int
    rows: int = Field(description="That have feedback.")
    logged_rows: int = Field(description="With feedback or without.")
    metrics: Described[Metrics]
    periods: list[PeriodPerformance] = Field(description="By when the rows were served.")
    warnings: list[Notice]


class Performance(BaseModel):
    items: list[VersionPerformance] = Field(description="Highest version first.")
