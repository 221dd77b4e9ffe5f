"""A window of time, as `since` and `until` give it."""

from datetime import UTC, datetime
from typing import Annotated, Self, TypeAlias

from pydantic import AfterValidator, BaseModel, Field, model_validator

from annealed.errors import Invalid

Moment: TypeAlias = Annotated[
    datetime, AfterValidator(lambda at: at if at.tzinfo else at.replace(tzinfo=UTC))
]
"""A date, a time or seconds since 1970. Without an offset it is in UTC."""


class Window(BaseModel, extra="forbid"):
    since: Moment | None = Field(None, description="From this time on.")
    until: Moment | None = Field(None, description="Before this time.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.since and self.until and self.since > self.until:
            raise Invalid("invalid_request", "since: it must not be later than until.")
        return self
