"""The body of `POST /v1/jobs`, and the job's result."""

from typing import Any, Self

from pydantic import BaseModel, Field, model_validator

from annealed.models.names import ModelName
from annealed.models.schemas import Metric, Promote, Reason
from annealed_engine.settings import TrainingSettings


class TrainingRequest(TrainingSettings):
    dataset_id: str
    target: str | None = Field(  # type: ignore[assignment]
        None, description="The column that holds the labels. Required without `like`."
    )
    model_name: ModelName | None = Field(
        None, description="By default that of `like`, or else made from the dataset's name."
    )
    like: str | None = Field(
        None, description="A model whose target, features, types and settings are reused."
    )
    promote: Promote | None = None
    reason: Reason = None

    @model_validator(mode="after")
    def _require_a_target(self) -> Self:
        if self.target is None and self.like is None:
            raise ValueError("target: name the column that holds the labels, or give like")
        return self

    @property
    def changes(self) -> dict[str, Any]:
        """The engine's settings, as far as the caller gave them."""
        given = self.model_fields_set & TrainingSettings.model_fields.keys()
        return self.model_dump(include=given - {"target"} if self.target is None else given)


class StoredTraining(TrainingRequest):
    """A request as its job keeps it."""

    encoder_ids: tuple[str, ...] = ()
    """The encoders that it may use, so that every worker is offered the same."""
    left_out: tuple[str, ...] = ()
    """The settings of `like` that logged rows cannot follow, of which the model warns."""


class ComparedVersion(BaseModel):
    model_id: str
    version: int
    value: float | None = Field(description="Of the metric that was compared.")


class PromotionResult(BaseModel):
    alias: str
    promoted: bool
    reason: str
    dataset_id: str
    metric: Metric | None
    candidate: ComparedVersion
    incumbent: ComparedVersion | None


class TrainingResult(BaseModel):
    model_id: str
    name: str
    version: int
    promotion: PromotionResult | None = Field(None, description="If `promote` was given.")
