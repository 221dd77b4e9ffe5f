from datetime import datetime
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from annealed.jobs.states import Status


class Message(BaseModel):
    """An error or a warning."""

    code: str
    detail: str


class Job(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    id: str
    type: str = Field(description="Such as `train`, `evaluate` or `predict`.")
    status: Status
    progress: float = Field(description="From 0 to 1.")
    attempt: int = Field(description="How many times a worker has taken the job.")
    request: dict[str, Any] = Field(description="What was asked, with references resolved.")
    result: dict[str, Any] | None
    error: Message | None
    warnings: list[Message]
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
