"""Holds a key to its models, on every route whose path names one.

Such a key gets this layer's 404 for any other reference, whether or not that model exists. So
neither the answer, nor the order of a route's own checks, nor the time taken tells the two apart.
"""

import re
from collections.abc import Awaitable, Callable

from starlette.types import ASGIApp, Receive, Scope, Send

from annealed.errors import NotFound
from annealed.web.problems import problem_response
from annealed.web.snapshots import Snapshots

_NAMING_A_MODEL = re.compile(r"/v1/models/([^/]+)|/v2/models/([^/]+)(?:/versions/([^/]+))?")


class ModelLimit:
    def __init__(
        self,
        app: ASGIApp,
        snapshots: Snapshots,
        name_of: Callable[[str], str],
        unknown_model: Callable[[str], NotFound],
    ) -> None:
        """`name_of` gives the model name that a reference stands under."""
        self._app = app
        self._snapshots = snapshots
        self._name_of = name_of
        self._unknown_model = unknown_model

    def __call__(self, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        if self._find_hidden(scope) is None:
            return self._app(scope, receive, send)
        return self._reconsider(scope, receive, send)

    async def _reconsider(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._snapshots.refresh_on_miss()  # another process may have just made this id
        ref = self._find_hidden(scope)
        if ref is None:
            return await self._app(scope, receive, send)
        return await problem_response(self._unknown_model(ref), scope["path"])(scope, receive, send)

    def _find_hidden(self, scope: Scope) -> str | None:
        """The reference in the path, if the key may not see what it names."""
        names = scope.get("models")
        if names is None or (found := _NAMING_A_MODEL.match(scope["path"])) is None:
            return None
        ref = "@".join(filter(None, found.groups()))
        return None if self._name_of(ref) in names else ref
