"""A name's history. Each change to its versions and aliases is recorded in its own transaction."""

from typing import NamedTuple

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from annealed.errors import NotFound
from annealed.keys.tables import KeyRow
from annealed.models.schemas import Change
from annealed.models.tables import Action, ChangeRow, NameRow
from annealed.store.backend import Backend
from annealed.store.database import mark_changed
from annealed.store.pagination import Page, Paging
from annealed_engine.columns.names import quote


class Cause(NamedTuple):
    """Which key asked for a change, and why."""

    key_id: str | None = None
    reason: str | None = None


def record(session: Session, cause: Cause, name: str, action: Action, **what: object) -> None:
    """Add a change to its name's history, and have every process refresh its snapshot.

    `what` is the change's `alias`, `version` and `previous_version`, as far as they apply.
    """
    last = session.scalar(select(func.max(ChangeRow.number)).filter_by(name=name)) or 0
    session.add(ChangeRow(name=name, number=last + 1, action=action, **what, **cause._asdict()))
    mark_changed(session)


def find_version_left(session: Session, name: str, alias: str) -> int | None:
    """The version that an alias was last moved or removed from."""
    left = select(ChangeRow.previous_version).filter_by(name=name, alias=alias)
    left = left.where(ChangeRow.previous_version.is_not(None))
    return session.scalar(left.order_by(ChangeRow.number.desc()).limit(1))


def require_name(session: Session, name: str) -> None:
    """Refuse a name that never had a version."""
    if session.get(NameRow, name) is None:
        raise NotFound("model_not_found", f"No model has the name {quote(name)}.")


def list_page(backend: Backend, name: str, paging: Paging) -> Page[Change]:
    """A page of a name's history, newest first. The cursor is the last number shown."""
    query = select(ChangeRow, KeyRow.name).outerjoin(KeyRow, KeyRow.id == ChangeRow.key_id)
    query = query.where(ChangeRow.name == name).order_by(ChangeRow.number.desc())
    if paging.after is not None:
        query = query.where(ChangeRow.number < paging.offset)
    with backend.database.read() as session:
        require_name(session, name)
        found = session.execute(query.limit(paging.limit + 1)).all()
    shown = found[: paging.limit]
    stored = Change.model_fields.keys() - {"key"}
    return Page(
        items=[Change(key=key, **{f: getattr(row, f) for f in stored}) for row, key in shown],
        next=str(shown[-1][0].number) if len(found) > len(shown) else None,
    )
