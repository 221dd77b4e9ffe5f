from datetime import datetime
from typing import Any, Literal, TypeAlias

from sqlalchemy import ForeignKey, String, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column, relationship

from annealed.store.database import Base, new_id, now

Action: TypeAlias = Literal[
    "trained",
    "imported",
    "derived",
    "deleted",
    "alias_set",
    "alias_removed",
    "promoted",
    "rolled_back",
]
EVALUATION = "evaluation"


class NameRow(Base):
    """A model's name. It outlives its models, so that no version is used twice."""

    __tablename__ = "model_names"

    name: Mapped[str] = mapped_column(primary_key=True)
    last_version: Mapped[int]


class AliasRow(Base):
    __tablename__ = "model_aliases"

    name: Mapped[str] = mapped_column(primary_key=True)
    alias: Mapped[str] = mapped_column(primary_key=True)
    model_id: Mapped[str] = mapped_column(ForeignKey("models.id"), index=True)


class ChangeRow(Base):
    """One entry of a name's history, which outlives the versions that it speaks of."""

    __tablename__ = "model_changes"

    name: Mapped[str] = mapped_column(primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    """It gives the order, since two replicas' clocks may differ."""
    at: Mapped[datetime] = mapped_column(default=now)
    action: Mapped[Action] = mapped_column(String)
    alias: Mapped[str | None]
    version: Mapped[int | None]
    previous_version: Mapped[int | None]
    key_id: Mapped[str | None]
    reason: Mapped[str | None]


class ListedMetrics:
    """The metrics that have a column of their own, and that lists show."""

    headline: Mapped[dict[str, Any] | None]
    rows: Mapped[int | None]
    error: Mapped[float | None]
    baseline_error: Mapped[float | None]
    balanced_accuracy: Mapped[float | None]
    macro_f1: Mapped[float | None]
    mean_cost: Mapped[float | None]
    log_loss: Mapped[float | None]
    brier_score: Mapped[float | None]
    calibration_error: Mapped[float | None]
    auc: Mapped[float | None]
    average_precision: Mapped[float | None]


LISTED_METRICS = tuple(ListedMetrics.__annotations__)


class MetricsRow(ListedMetrics, Base):
    """How a model did on one split of its training data, or in one evaluation."""

    __tablename__ = "metrics"

    id: Mapped[str] = mapped_column(primary_key=True, default=new_id)
    model_id: Mapped[str] = mapped_column(ForeignKey("models.id", ondelete="CASCADE"), index=True)
    split: Mapped[str]
    dataset_id: Mapped[str | None]
    dataset_name: Mapped[str | None]
    """Of an evaluation, which outlives its dataset."""
    job_id: Mapped[str | None]
    created_at: Mapped[datetime] = mapped_column(default=now)
    decision: Mapped[dict[str, Any] | None]
    details: Mapped[dict[str, Any]]
    """The other metrics: counts, curves and tables."""

    @classmethod
    def of(cls, metrics: dict[str, Any], **columns: Any) -> "MetricsRow":
        details = dict(metrics)
        listed = {name: details.pop(name, None) for name in LISTED_METRICS}
        return cls(**listed, details=details, **columns)

    def whole(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in LISTED_METRICS} | self.details


class SideFileRow(Base):
    """A file that is kept beside a model's own. Versions of one fit share it."""

    __tablename__ = "model_side_files"

    model_id: Mapped[str] = mapped_column(
        ForeignKey("models.id", ondelete="CASCADE"), primary_key=True
    )
    name: Mapped[str] = mapped_column(primary_key=True)
    file_key: Mapped[str] = mapped_column(index=True)


class ModelRow(Base):
    __tablename__ = "models"
    __table_args__ = (UniqueConstraint("name", "version"),)

    id: Mapped[str] = mapped_column(primary_key=True, default=new_id)
    name: Mapped[str]
    version: Mapped[int]
    kind: Mapped[str]
    file_key: Mapped[str]
    trace_key: Mapped[str | None]
    dataset_id: Mapped[str | None] = mapped_column(index=True)
    """Not a foreign key, since a model outlives its dataset."""
    dataset_name: Mapped[str | None]
    job_id: Mapped[str | None]
    units: Mapped[int]
    parameters: Mapped[int]
    bytes: Mapped[int]
    created_at: Mapped[datetime] = mapped_column(default=now)
    origins: Mapped[list[str]]
    """Those of the datasets that it was trained or validated on."""
    warnings: Mapped[list[dict[str, Any]]]
    description: Mapped[dict[str, Any]]
    """What the file says of itself, so that showing a model need not open it."""
    positive: Mapped[int | None]
    """The position of its positive class, which a file of format 1 does not name."""

    aliases: Mapped[list[AliasRow]] = relationship(order_by=AliasRow.alias, viewonly=True)
    splits: Mapped[list[MetricsRow]] = relationship(
        primaryjoin=lambda: (MetricsRow.model_id == ModelRow.id) & (MetricsRow.split != EVALUATION),
        viewonly=True,
    )

    @property
    def ref(self) -> str:
        return f"{self.name}@{self.version}"
