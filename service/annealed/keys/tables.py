from datetime import datetime

from sqlalchemy import String
from sqlalchemy.orm import Mapped, mapped_column

from annealed.store.database import Base, new_id, now
from annealed.web.roles import Role


class KeyRow(Base):
    """An API key.

    A revoked one keeps its row, so that revoking the last does not open the service.
    """

    __tablename__ = "api_keys"

    id: Mapped[str] = mapped_column(primary_key=True, default=new_id)
    name: Mapped[str]
    role: Mapped[Role] = mapped_column(String)
    digest: Mapped[str] = mapped_column(unique=True)
    prefix: Mapped[str | None]
    """`None` for the key from the settings, which may be too short to show any of."""
    created_at: Mapped[datetime] = mapped_column(default=now)
    revoked_at: Mapped[datetime | None]
    models: Mapped[list[str] | None]
    expires_at: Mapped[datetime | None]
