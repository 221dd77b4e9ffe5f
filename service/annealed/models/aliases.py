"""Aliases: setting, removing and rolling back."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from annealed.errors import Conflict, Invalid, NotFound
from annealed.models import history
from annealed.models.history import Cause
from annealed.models.names import PRODUCTION
from annealed.models.schemas import Model
from annealed.models.service import find, present
from annealed.models.tables import Action, AliasRow, ModelRow
from annealed.store.backend import Backend
from annealed.store.idempotency import Idempotency
from annealed_engine.columns.names import quote


def find_holder(session: Session, name: str, alias: str) -> ModelRow | None:
    pointer = session.get(AliasRow, (name, alias))
    return None if pointer is None else session.get_one(ModelRow, pointer.model_id)


def refuse_lookalike(session: Session, name: str, alias: str) -> None:
    """Refuse a new alias such as `Production`, which would seem to steer the bare name."""
    if alias != PRODUCTION == alias.lower() and session.get(AliasRow, (name, alias)) is None:
        raise Invalid(
            "invalid_request",
            f"alias: only {PRODUCTION}, in lower case, decides what {quote(name)} means. "
            f"Write it so, or choose another word than {quote(alias)}.",
        )


def point(session: Session, alias: str, row: ModelRow, action: Action, cause: Cause) -> None:
    """Move an alias to this version, and record that if it was elsewhere."""
    holder = find_holder(session, row.name, alias)
    if holder is row:
        return
    session.merge(AliasRow(name=row.name, alias=alias, model_id=row.id))
    versions = {"version": row.version, "previous_version": holder and holder.version}
    history.record(session, cause, row.name, action, alias=alias, **versions)


def set_alias(backend: Backend, name: str, alias: str, version: int, cause: Cause) -> Model:
    with backend.database.write() as session:
        row = find(session, f"{name}@{version}")
        refuse_lookalike(session, name, alias)
        point(session, alias, row, "alias_set", cause)
        return present(row)


def remove(backend: Backend, name: str, alias: str, cause: Cause) -> None:
    with backend.database.write() as session:
        holder = find_holder(session, name, alias)
        if holder is None:
            raise _unknown_alias(name, alias)
        session.delete(session.get_one(AliasRow, (name, alias)))
        left = holder.version
        history.record(session, cause, name, "alias_removed", alias=alias, previous_version=left)


def roll_back(backend: Backend, name: str, alias: str, cause: Cause, call: Idempotency) -> Model:
    """Point an alias at the version that it last left. A second rollback undoes the first."""
    with backend.database.write() as session:
        if made := call.recall(session):
            return present(find(session, made))
        version = history.find_version_left(session, name, alias)
        holder = find_holder(session, name, alias)
        if version is None and holder is None:
            raise _unknown_alias(name, alias)
        if version is None or (holder is not None and holder.version == version):
            detail = f"{name}@{alias} has no other version to go back to. Set it to one."
            raise Conflict("cannot_roll_back", detail)
        row = session.scalar(select(ModelRow).filter_by(name=name, version=version))
        if row is None:
            detail = f"{name}@{alias} last left version {version}, which has been deleted."
            raise Conflict("cannot_roll_back", f"{detail} Set it to another.")
        refuse_lookalike(session, name, alias)
        point(session, alias, row, "rolled_back", cause)
        call.remember(session, row.id)
        return present(row)


def _unknown_alias(name: str, alias: str) -> NotFound:
    return NotFound("alias_not_found", f"{quote(name)} has no alias {quote(alias)}.")
