from datetime import UTC, datetime
from typing import Self

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, field_validator, model_validator

from annealed.store.database import now
from annealed.store.names import Name
from annealed.web.roles import Role

MAX_MODELS = 1000
"""Every HTTP process keeps every key's list in memory."""


class KeyRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str = Field(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f\x7f-\x9f]*$")
    role: Role
    models: list[Name] | None = Field(
        None,
        min_length=1,
        max_length=MAX_MODELS,
        description="The only model names that a `predict` key may see and call.",
    )
    expires_at: AwareDatetime | None = Field(None, description="When the key stops working.")

    @field_validator("expires_at")
    @classmethod
    def _in_the_future(cls, time: datetime | None) -> datetime | None:
        if time is None:
            return None
        if not now() < time < datetime(9999, 12, 31, tzinfo=UTC):
            raise ValueError("give a time that is still to come, or none for a key that lasts")
        return time.astimezone(UTC)

    @model_validator(mode="after")
    def _hold_only_predict_keys(self) -> Self:
        if self.models is not None and self.role != "predict":
            raise ValueError(f"models applies to the role predict, not {self.role}")
        return self


class Key(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    id: str
    name: str
    role: Role
    prefix: str | None = Field(description="How the key begins; null for `ANNEALED_API_KEY`.")
    models: list[str] | None = Field(description="The names that it is held to; null for all.")
    created_at: datetime
    expires_at: datetime | None
    revoked_at: datetime | None


class IssuedKey(Key):
    key: str = Field(description="Shown here only: the service keeps just its hash.")
