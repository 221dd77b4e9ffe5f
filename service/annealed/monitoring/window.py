"""A window of time, as `since` and `until` give it."""

from datetime import UTC, datetime
from typing import Annotated, TypeAlias

from pydantic import AfterValidator

from annealed.errors import Invalid

Moment: TypeAlias = Annotated[
    datetime, AfterValidator(lambda at: at if at.tzinfo else at.replace(tzinfo=UTC))
]
"""A date, a time or seconds since 1970. Without an offset it is in UTC."""


def check_window(since: datetime | None, until: datetime | None) -> None:
    if since and until and since > until:
        raise Invalid("invalid_request", "since: it must not be later than until.")
