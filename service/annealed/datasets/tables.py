"""What the database knows of a dataset. Its cells are in the file."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from annealed.store.database import Base, new_id, now
from annealed_engine.columns.table import Profile

_PROFILES = TypeAdapter(list[Profile])


class DatasetRow(Base):
    __tablename__ = "datasets"

    id: Mapped[str] = mapped_column(primary_key=True, default=new_id)
    name: Mapped[str]
    file_key: Mapped[str]
    row_count: Mapped[int]
    columns: Mapped[list[dict[str, Any]]]
    """The engine's profile of each column, and its `field` in the file."""
    sparse_width: Mapped[int]
    sparse_start: Mapped[int]
    read_as: Mapped[dict[str, Any]]
    warnings: Mapped[list[dict[str, Any]]]
    origins: Mapped[list[str]]
    """The SHA-256 of each upload that its rows came from."""
    cases_key: Mapped[str | None]
    """Of the file of its rows' `cases`, if some came from a prediction log."""
    created_at: Mapped[datetime] = mapped_column(default=now)

    def profiles(self) -> list[Profile]:
        return _PROFILES.validate_python(self.columns)


class EmbeddingsRow(Base):
    """A file with the embeddings of some of a dataset's texts: their hashes, then their vectors."""

    __tablename__ = "embeddings"

    file_key: Mapped[str] = mapped_column(primary_key=True)
    dataset_id: Mapped[str] = mapped_column(
        ForeignKey("datasets.id", ondelete="CASCADE"), index=True
    )
    fingerprint: Mapped[str]
    """Of their encoder."""
    texts: Mapped[int]
    bytes: Mapped[int]
    used_at: Mapped[datetime] = mapped_column(default=now)


def dump_profiles(profiles: list[Profile], fields: Mapping[str, str]) -> list[dict[str, Any]]:
    dumped = _PROFILES.dump_python(profiles, mode="json")
    return [profile | {"field": fields[profile["name"]]} for profile in dumped]
