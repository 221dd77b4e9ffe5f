"""A call repeated under one `Idempotency-Key` gets what the first call made."""

import hashlib
from dataclasses import asdict, dataclass
from datetime import datetime, timedelta

from sqlalchemy import delete
from sqlalchemy.orm import Mapped, Session, mapped_column

from annealed.errors import Invalid
from annealed.store.database import Base, now

REMEMBERED_FOR = timedelta(hours=24)
"""Outlasts a client's retries, yet keeps the table of keys small."""


class IdempotencyRecord(Base):
    __tablename__ = "idempotency_keys"

    scope: Mapped[str] = mapped_column(primary_key=True)
    key: Mapped[str] = mapped_column(primary_key=True)
    fingerprint: Mapped[str]
    resource_id: Mapped[str] = mapped_column(index=True)
    created_at: Mapped[datetime] = mapped_column(default=now, index=True)


@dataclass(frozen=True)
class Idempotency:
    """A call's key and the fingerprint of its request.

    Call `recall`, then `remember`, in the write transaction that makes the resource.
    """

    scope: str
    key: str | None
    fingerprint: str

    @classmethod
    def of(cls, scope: str, key: str | None, *request: bytes) -> "Idempotency":
        digests = b"".join(hashlib.sha256(part).digest() for part in request)
        return cls(scope, key, hashlib.sha256(digests).hexdigest())

    def recall(self, session: Session) -> str | None:
        """The id of what this call has made before."""
        record = session.get(IdempotencyRecord, (self.scope, self.key)) if self.key else None
        if record is None:
            return None
        if record.fingerprint != self.fingerprint:
            raise Invalid(
                "idempotency_key_reused",
                "This Idempotency-Key was used for a different request. Send a new key.",
            )
        return record.resource_id

    def remember(self, session: Session, resource_id: str) -> None:
        if self.key:
            session.add(IdempotencyRecord(**asdict(self), resource_id=resource_id))


def forget(session: Session, resource_id: str) -> None:
    """Free the key of a resource that is being deleted."""
    session.execute(delete(IdempotencyRecord).where(IdempotencyRecord.resource_id == resource_id))


def forget_expired(session: Session) -> None:
    expired = IdempotencyRecord.created_at < now() - REMEMBERED_FOR
    session.execute(delete(IdempotencyRecord).where(expired))
