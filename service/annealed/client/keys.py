"""API keys. All of this needs the role `admin`."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from annealed.client.records import Key, NewKey, Role
from annealed.client.transport import Resource, route, without_none


class Keys(Resource):
    def create(
        self,
        name: str,
        role: Role,
        *,
        models: Sequence[str] | None = None,
        expires_at: datetime | None = None,
    ) -> NewKey:
        """`models` holds a `predict` key to those names. `expires_at` needs a time zone."""
        expiry = expires_at and expires_at.isoformat()
        given = without_none(name=name, role=role, models=models, expires_at=expiry)
        return NewKey.model_validate(self._transport.call("POST", route("keys"), json=given))

    def list(self) -> Iterator[Key]:
        return self._transport.records(Key, route("keys"))

    def revoke(self, key: Key | str) -> None:
        self._transport.call("DELETE", route("keys", key))
