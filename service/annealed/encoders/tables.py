from datetime import datetime
from typing import Any

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from annealed.store.database import Base, new_id, now


class EncoderRow(Base):
    __tablename__ = "encoders"

    id: Mapped[str] = mapped_column(primary_key=True, default=new_id)
    name: Mapped[str] = mapped_column(unique=True)
    digest: Mapped[str] = mapped_column(index=True)
    file_key: Mapped[str]
    """Shared by the rows of one digest."""
    card: Mapped[dict[str, Any]]
    source: Mapped[str | None]
    warnings: Mapped[list[dict[str, Any]]]
    created_at: Mapped[datetime] = mapped_column(default=now)


class EncoderUseRow(Base):
    """A model that cannot answer without an encoder."""

    __tablename__ = "encoder_uses"

    model_id: Mapped[str] = mapped_column(
        ForeignKey("models.id", ondelete="CASCADE"), primary_key=True
    )
    encoder_id: Mapped[str] = mapped_column(ForeignKey("encoders.id"), primary_key=True, index=True)
