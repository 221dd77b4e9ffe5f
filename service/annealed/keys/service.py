"""Issuing, listing and revoking keys."""

import math
from dataclasses import dataclass

import structlog
from sqlalchemy import select, update
from sqlalchemy.orm import Session

from annealed.errors import Conflict, NotFound
from annealed.keys.schemas import IssuedKey, Key, KeyRequest
from annealed.keys.tables import KeyRow
from annealed.keys.tokens import TOKEN_START, digest, new_token
from annealed.store.backend import Backend
from annealed.store.database import mark_changed, now
from annealed.store.pagination import Page, Paging, paginate
from annealed.web.roles import Role

log = structlog.get_logger()
PREFIX_LENGTH = len(TOKEN_START) + 6
"""Kept in the clear: enough of a key to tell it from the others, and too little to guess it by."""


@dataclass(frozen=True, slots=True)
class Grant:
    """What a key allows its holder."""

    id: str
    name: str
    role: Role
    models: frozenset[str] | None
    """The only model names that it may see, if it is held to some."""
    expires_at: float
    """In seconds since the epoch."""


@dataclass(frozen=True)
class Keyring:
    """What each HTTP process checks requests against."""

    is_locked: bool
    grants: dict[str, Grant]
    """By digest, of the keys that are not revoked."""


def load_keyring(session: Session) -> Keyring:
    rows = session.scalars(select(KeyRow)).all()
    return Keyring(bool(rows), {row.digest: _grant(row) for row in rows if row.revoked_at is None})


def _grant(row: KeyRow) -> Grant:
    models = None if row.models is None else frozenset(row.models)
    expires_at = math.inf if row.expires_at is None else row.expires_at.timestamp()
    return Grant(row.id, row.name, row.role, models, expires_at)


def store_configured_key(backend: Backend) -> None:
    """Store `ANNEALED_API_KEY` as an admin key, in place of the variable's earlier values."""
    if backend.settings.api_key is None:
        return
    hashed = digest(backend.settings.api_key.get_secret_value().strip().encode())
    with backend.database.write() as session:
        known = session.scalar(select(KeyRow).where(KeyRow.digest == hashed))
        if known is None:
            earlier = KeyRow.prefix.is_(None) & KeyRow.revoked_at.is_(None)
            session.execute(update(KeyRow).where(earlier).values(revoked_at=now()))
            session.add(KeyRow(name="ANNEALED_API_KEY", role="admin", digest=hashed))
            mark_changed(session)
        elif known.revoked_at is not None:
            log.warning("ANNEALED_API_KEY has been revoked", remedy="set it to a new value")


def issue(backend: Backend, request: KeyRequest) -> IssuedKey:
    token = new_token()
    row = KeyRow(
        **request.model_dump(), digest=digest(token.encode()), prefix=token[:PREFIX_LENGTH]
    )
    with backend.database.write() as session:
        if request.role != "admin" and session.scalar(select(KeyRow.id).limit(1)) is None:
            raise Conflict(
                "first_key_not_admin",
                "role: the first key locks the service, so it must be an admin key, "
                "or nobody could make another.",
            )
        session.add(row)
        mark_changed(session)
    log.info("key issued", key_id=row.id, role=row.role)
    return IssuedKey(key=token, **Key.model_validate(row).model_dump())


def list_page(backend: Backend, paging: Paging) -> Page[Key]:
    with backend.database.read() as session:
        return paginate(session, select(KeyRow), KeyRow.id, paging, Key.model_validate)


def show(backend: Backend, key_id: str) -> Key:
    with backend.database.read() as session:
        return Key.model_validate(_find(session, key_id))


def revoke(backend: Backend, key_id: str) -> None:
    with backend.database.write() as session:
        row = _find(session, key_id)
        row.revoked_at = row.revoked_at or now()
        mark_changed(session)
    log.info("key revoked", key_id=key_id)


def _find(session: Session, key_id: str) -> KeyRow:
    row = session.get(KeyRow, key_id)
    if row is None:
        # What was sent is not repeated: it may be the key itself, given in place of its id.
        raise NotFound("key_not_found", "No key has this id. GET /v1/keys lists the ids.")
    return row
