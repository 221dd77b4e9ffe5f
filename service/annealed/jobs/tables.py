from datetime import datetime
from typing import Any

from sqlalchemy import ForeignKey, Index, String
from sqlalchemy.orm import Mapped, mapped_column

from annealed.jobs.states import Status
from annealed.store.database import Base, new_id, now


class JobRow(Base):
    __tablename__ = "jobs"
    __table_args__ = (
        Index(None, "status", "id"),
        Index(None, "type", "id"),
        Index(None, "status", "type", "id"),
    )

    id: Mapped[str] = mapped_column(primary_key=True, default=new_id)
    type: Mapped[str]
    status: Mapped[Status] = mapped_column(String, default="queued")
    request: Mapped[dict[str, Any]]
    progress: Mapped[float] = mapped_column(default=0.0)
    result: Mapped[dict[str, Any] | None]
    error: Mapped[dict[str, Any] | None]
    warnings: Mapped[list[dict[str, Any]]] = mapped_column(default=list)
    created_at: Mapped[datetime] = mapped_column(default=now)
    started_at: Mapped[datetime | None]
    finished_at: Mapped[datetime | None]
    key_id: Mapped[str | None]
    """Of the API key that submitted it."""
    event_count: Mapped[int] = mapped_column(default=0)

    generation: Mapped[int] = mapped_column(default=0)
    """Part of the Dask task's key. Raising it makes a new task and disowns the old one."""
    attempt: Mapped[int] = mapped_column(default=0)
    """Raised by each claim. A worker may write only while its attempt is the latest."""
    heartbeat: Mapped[int] = mapped_column(default=0)
    """The lease. It is a counter and not a time, so no two machines' clocks are compared."""
    is_at_risk: Mapped[bool] = mapped_column(default=False)
    """The latest attempt has neither released the job nor saved a checkpoint."""
    crashes: Mapped[int] = mapped_column(default=0)
    outages: Mapped[int] = mapped_column(default=0)
    """Attempts since the last checkpoint that the database or the storage cut short."""
    checkpoint_key: Mapped[str | None]


class EventRow(Base):
    __tablename__ = "job_events"

    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    type: Mapped[str]
    data: Mapped[dict[str, Any]]


class PinRow(Base):
    """A dataset, model or name that a job holds until it has ended."""

    __tablename__ = "job_pins"

    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True)
    resource_id: Mapped[str] = mapped_column(primary_key=True, index=True)


class DurationsRow(Base):
    """One bucket of a histogram of ended jobs. Unlike their rows, it is never deleted."""

    __tablename__ = "job_durations"

    type: Mapped[str] = mapped_column(primary_key=True)
    status: Mapped[Status] = mapped_column(String, primary_key=True)
    bound_s: Mapped[float] = mapped_column(primary_key=True)
    jobs: Mapped[int]
    seconds: Mapped[float]
