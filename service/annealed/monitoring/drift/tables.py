from sqlalchemy import ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column

from annealed.store.database import Base


class CountsRow(Base):
    """What one model served in one period, in all processes. Times are seconds since 1970."""

    __tablename__ = "drift_counts"
    __table_args__ = (Index(None, "seconds", "start"),)

    model_id: Mapped[str] = mapped_column(
        ForeignKey("models.id", ondelete="CASCADE"), primary_key=True
    )
    start: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    seconds: Mapped[int]
    first_at: Mapped[float]
    last_at: Mapped[float]
    rows: Mapped[int]
    dropped_rows: Mapped[int]
    counts: Mapped[bytes]
    """Compressed little-endian doubles."""
