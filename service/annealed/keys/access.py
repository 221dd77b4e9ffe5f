"""Who may call what. As bare ASGI, it refuses a request before any of its body is read.

It leaves in the request's scope the caller's `role` and, if there are keys, the `Grant` as `key`
and the `models` that it is held to.

A key that is held to some models gets this layer's 404 for any other reference, whether or not that
model exists. So neither the answer, nor the order of a route's own checks, nor the time taken tells
the two apart.
"""

import re
import time
from collections.abc import Awaitable, Callable
from functools import lru_cache
from typing import Any

from starlette.types import ASGIApp, Receive, Scope, Send

from annealed.errors import Forbidden, NotFound, ServiceError, Unauthorized
from annealed.keys.service import Keyring, load_keyring
from annealed.keys.tokens import digest
from annealed.web.problems import problem_response
from annealed.web.roles import RANK, Role, required_role
from annealed.web.runtime import Runtime

LOOPBACK_HOST = re.compile(rb"(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?")
MODEL_PATH = re.compile(r"/v1/models/([^/]+)|/v2/models/([^/]+)(?:/versions/([^/]+))?")


class Access:
    def __init__(
        self,
        app: ASGIApp,
        runtime: Runtime,
        name_of: Callable[[str], str],
        unknown_model: Callable[[str], NotFound],
    ) -> None:
        """`name_of` gives the model name that a reference stands under."""
        self._app = app
        self._name_of = name_of
        self._unknown_model = unknown_model
        self._snapshots = runtime.snapshots
        self._keyring = runtime.snapshots.register(load_keyring)
        self._has_configured_key = runtime.settings.api_key is not None

    def is_locked(self) -> bool:
        """Whether requests need a key."""
        return self._has_configured_key or self._keyring.value.is_locked

    def __call__(self, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        # Not a coroutine, so a request that may pass pays for no frame of ours.
        if scope["type"] != "http" or self._find_refusal(scope) is None:
            return self._app(scope, receive, send)
        return self._reconsider(scope, receive, send)

    async def _reconsider(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._snapshots.refresh_on_miss()  # another process may have just made the key or id
        refusal = self._find_refusal(scope)
        answer = self._app if refusal is None else problem_response(refusal, scope["path"])
        await answer(scope, receive, send)

    def _find_refusal(self, scope: Scope) -> ServiceError | None:
        headers = dict(scope["headers"])
        if not self.is_locked():
            scope["role"] = "admin"
            return _check_local(headers.get(b"host", b""), headers.get(b"origin"))
        needed = required_role(scope["method"], scope["path"])
        if needed is None:
            return None
        refusal = _check_key(scope, self._keyring.value, headers.get(b"authorization", b""), needed)
        return refusal or self._check_model(scope)

    def _check_model(self, scope: Scope) -> NotFound | None:
        if scope["models"] is None or (found := MODEL_PATH.match(scope["path"])) is None:
            return None
        ref = "@".join(filter(None, found.groups()))
        return None if self._name_of(ref) in scope["models"] else self._unknown_model(ref)


def _check_key(
    scope: Scope, keyring: Keyring, authorization: bytes, needed: Role
) -> ServiceError | None:
    scheme, _, token = authorization.partition(b" ")
    if scheme.lower() != b"bearer":
        return Unauthorized("unauthorized", "Send a key in the header Authorization: Bearer KEY.")
    grant = keyring.grants.get(digest(token.strip()))
    if grant is None:
        return Unauthorized("unauthorized", "The key is unknown or has been revoked.")
    if time.time() >= grant.expires_at:
        return Unauthorized("unauthorized", "The key has expired.")
    if RANK[grant.role] < RANK[needed]:
        return Forbidden("forbidden", f"This needs the role {needed}; the key has {grant.role}.")
    scope["key"], scope["role"], scope["models"] = grant, grant.role, grant.models
    return None


@lru_cache(maxsize=64)
def _check_local(host: bytes, origin: bytes | None) -> ServiceError | None:
    """Keep web pages out of a service that has no key.

    A page that calls a loopback address names itself in Origin. One that has pointed its own
    domain at that address names itself in Host.
    """
    if not LOOPBACK_HOST.fullmatch(host.lower()):
        return Forbidden(
            "foreign_host",
            "Without a key the service answers only to the Host localhost or a loopback address. "
            "Set ANNEALED_API_KEY to serve under another name.",
        )
    own_origins = b"http://" + host.lower(), b"https://" + host.lower()  # a proxy may add TLS
    if origin is not None and origin.lower() not in own_origins:
        return Forbidden(
            "foreign_origin",
            "Without a key the service refuses requests from other web pages. "
            "Make a key, and list the page's origin in ANNEALED_CORS_ORIGINS.",
        )
    return None


def describe_access(document: dict[str, Any]) -> None:
    """Say in an OpenAPI document which role each operation needs."""
    document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            if role := required_role(method.upper(), path):
                operation["security"] = [{"key": [role]}]
