"""`Location` headers that stay right behind a proxy."""

from collections.abc import Awaitable
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send


class PublicLocations:
    """A layer that turns each `Location` into a path under the proxy's prefix.

    The client supplies the scheme and the host, so no forwarded header has to be trusted.
    """

    def __init__(self, app: ASGIApp, root_path: str) -> None:
        self._app = app
        self._root_path = root_path

    def __call__(self, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        def send_relocated(message: Message) -> Awaitable[None]:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                if location := headers.get("location"):
                    path = urlsplit(location)._replace(scheme="", netloc="").geturl()
                    headers["location"] = self._root_path + path
            return send(message)

        return self._app(scope, receive, send_relocated)
