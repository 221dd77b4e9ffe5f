"""Lists in pages. A cursor says where the last page ended, so new rows do not shift the next."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, Field
from sqlalchemy import Select
from sqlalchemy.orm import InstrumentedAttribute, Session

from annealed.errors import Invalid
from annealed.store.database import is_id

DEFAULT_LIMIT, MAX_LIMIT = 100, 1000
"""A page is built whole in memory, so its items are bounded."""

ItemT = TypeVar("ItemT")


class Page(BaseModel, Generic[ItemT]):
    items: list[ItemT]
    next: str | None = Field(description="Pass it as `after` for the next page.")


@dataclass(frozen=True)
class Paging:
    limit: int = DEFAULT_LIMIT
    after: str | None = None

    @property
    def offset(self) -> int:
        """The cursor as a position, for lists that never change."""
        if self.after is None:
            return 0
        if not (self.after.isascii() and self.after.isdigit() and len(self.after) < 19):
            raise invalid_cursor()
        return int(self.after)

    def page_at_offset(self, items: Sequence[ItemT], total: int) -> Page[ItemT]:
        """The page of `items`, which start at `offset` in a list of `total`."""
        end = self.offset + len(items)
        return Page(items=list(items), next=str(end) if end < total else None)


def invalid_cursor() -> Invalid:
    return Invalid("invalid_cursor", "after: pass the `next` of the page before.")


def paginate(
    session: Session,
    query: Select[Any],
    id_column: InstrumentedAttribute[str],
    paging: Paging,
    present: Callable[[Any], ItemT],
) -> Page[ItemT]:
    """A page of the query's rows, newest first."""
    if paging.after is not None:
        if not is_id(paging.after):
            raise invalid_cursor()
        query = query.where(id_column < paging.after)
    rows = session.scalars(query.order_by(id_column.desc()).limit(paging.limit + 1)).all()
    shown = rows[: paging.limit]
    cursor = getattr(shown[-1], id_column.key) if len(rows) > len(shown) else None
    return Page(items=[present(row) for row in shown], next=cursor)
