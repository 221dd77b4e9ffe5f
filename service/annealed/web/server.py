"""An HTTP process."""

import gc
import socket
from types import FrameType

import structlog
import uvicorn
from starlette.types import ASGIApp

from annealed.web.connections import Connection
from annealed.web.runtime import Runtime

log = structlog.get_logger()


class Server(uvicorn.Server):
    def __init__(self, app: ASGIApp, runtime: Runtime) -> None:
        super().__init__(
            uvicorn.Config(
                app,
                interface="asgi3",
                lifespan="on",
                http=Connection,
                ws="none",
                log_config=None,
                access_log=False,
                proxy_headers=False,
                server_header=False,
                timeout_graceful_shutdown=runtime.settings.shutdown_timeout_s,
            )
        )
        self._runtime = runtime
        runtime.open_requests = self.server_state.tasks
        runtime.every(1, self._close_stalled)

    async def _close_stalled(self) -> None:
        for connection in list(self.server_state.connections):
            assert isinstance(connection, Connection)
            connection.count_second(self._runtime.settings.idle_timeout_s)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        # The signal may come twice, from the terminal and the supervisor. Both mean "drain".
        self.should_exit = True

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        # What was built lives for good: spare the collector from walking it again and again.
        gc.freeze()
        host = self._runtime.settings.host
        host = f"[{host}]" if ":" in host else host
        log.info("serving", url=f"http://{host}:{self._runtime.settings.port}")

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._runtime.stopping.set()
        await super().shutdown(sockets)
