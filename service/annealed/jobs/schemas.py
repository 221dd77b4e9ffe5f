from collections.abc import Mapping
from datetime import datetime
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, create_model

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


def merge_results(results: Mapping[str, type[BaseModel]]) -> type[BaseModel]:
    """One schema with the fields of every type of job, which any language can read with no cast."""
    fields: dict[str, Any] = {}
    for result in results.values():
        for name, field in result.model_fields.items():
            types = ", ".join(f"`{t}`" for t, each in results.items() if name in each.model_fields)
            description = f"{field.description or ''} In jobs of type {types}.".lstrip()
            fields[name] = field.rebuild_annotation() | None, Field(None, description=description)
    return create_model("JobResult", __doc__="What a job made, once it has succeeded.", **fields)
