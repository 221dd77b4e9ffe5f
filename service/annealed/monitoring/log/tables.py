"""What the database knows of a log. Its rows and feedback are in files."""

from datetime import datetime, timedelta

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from annealed.store.database import Base, new_id, now


class LogRow(Base):
    """A name's log. One that is started again has a new id, and takes nothing meant for the old."""

    __tablename__ = "logs"

    id: Mapped[str] = mapped_column(primary_key=True, default=new_id)
    name: Mapped[str] = mapped_column(unique=True)
    retention_days: Mapped[float]
    started_at: Mapped[datetime]
    kept_since: Mapped[datetime]
    """What came before stays expired, even if the retention is raised."""
    dropped_rows: Mapped[int] = mapped_column(default=0)
    compacting_until: Mapped[datetime | None]
    """Until then other processes leave its files alone. That only spares them wasted work."""

    @property
    def retention(self) -> timedelta:
        return timedelta(days=self.retention_days)

    def horizon(self) -> datetime:
        """The time before which everything has expired."""
        return max(self.kept_since, now() - self.retention)


class LogFileRow(Base):
    """One file of a log: rows that one version served, or feedback."""

    __tablename__ = "log_segments"

    file_key: Mapped[str] = mapped_column(primary_key=True)
    log_id: Mapped[str] = mapped_column(ForeignKey("logs.id"), index=True)
    version: Mapped[int | None]
    """`None` for feedback."""
    rows: Mapped[int]
    bytes: Mapped[int]
    first_at: Mapped[datetime]
    last_at: Mapped[datetime]
