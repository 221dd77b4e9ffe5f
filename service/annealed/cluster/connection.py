"""How every process sets Dask up and reaches the scheduler."""

import asyncio
import threading
import time
from typing import Any
from urllib.parse import urlsplit

import dask.config
import structlog
from distributed import Security

from annealed.cluster import certificates, internals
from annealed.logs import configure_logging
from annealed.settings import Settings

log = structlog.get_logger()
POLL_INTERVAL_S = 0.05
"""While waiting to connect to the scheduler. Short, since it adds to every start."""
RECONNECT_PAUSE_S = 2
"""After any other failure to connect, which is logged each time and unlikely to pass soon."""
CONNECT_TIMEOUT_S = 30
"""Long enough for a scheduler that starts with this process. Past it, waiting is logged."""
FORGET_INTERVAL_S = 1
"""Clearing the cache costs next to nothing, so it is done before many names collect."""


def configure(settings: Settings) -> None:
    configure_logging(settings.log_level)  # Dask may have been imported since
    dask.config.set(
        {
            "distributed.scheduler.http.routes": [],
            "distributed.worker.http.routes": [],
            # Crashes are counted in the database: Dask would blame a dying worker's other tasks.
            "distributed.scheduler.allowed-failures": 1_000_000,
            "distributed.scheduler.worker-ttl": settings.lease_s,
            # No worker is sent a second task, which would wait while another worker came free.
            "distributed.scheduler.worker-saturation": 1.0,
            "distributed.scheduler.active-memory-manager.start": False,
            "distributed.worker.profile.enabled": False,
            "distributed.comm.timeouts.connect": "10s",
            "distributed.diagnostics.nvml": False,
            "distributed.diagnostics.computations.max-history": 0,
            "distributed.admin.tick.interval": "1s",
            "distributed.admin.tick.limit": "1h",
            "distributed.admin.log-length": 100,
            # This log would keep whole messages, and a trial's holds a model.
            "distributed.admin.low-level-log-length": 0,
            "distributed.admin.system-monitor.interval": "10s",
            "distributed.admin.system-monitor.log-length": 10,
            "distributed.admin.system-monitor.disk": False,
        }
    )
    threading.Thread(target=_forget_keys, name="forget", daemon=True).start()


def _forget_keys() -> None:
    """Keep Dask's cache of task names empty, since none of ours is used twice."""
    while True:
        time.sleep(FORGET_INTERVAL_S)
        internals.clear_task_names()


def choose_server_options(settings: Settings) -> dict[str, Any]:
    """Dask's options for the scheduler and its workers alike."""
    return {
        "protocol": "tls",
        "security": credentials(settings),
        "dashboard": False,
        **internals.SERVER_OPTIONS,
    }


def credentials(settings: Settings) -> Security:
    assert settings.tls_dir is not None
    files = {"cert": certificates.CERTIFICATE_FILE, "key": certificates.KEY_FILE}
    return Security(
        require_encryption=True,
        tls_ca_file=str(settings.tls_dir / certificates.AUTHORITY_FILE),
        **{
            f"tls_{role}_{part}": str(settings.tls_dir / name)
            for role in ("scheduler", "worker", "client")
            for part, name in files.items()
        },
    )


async def await_scheduler(settings: Settings) -> str:
    """Wait until the scheduler answers, and return this machine's address towards it.

    Dask would wait too, but in doubling pauses that add seconds to every start.
    """
    address = urlsplit(str(settings.scheduler))
    tls = credentials(settings).get_connection_args("client")["ssl_context"]
    warn_at = time.monotonic() + CONNECT_TIMEOUT_S
    while True:
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT_S):
                _, writer = await asyncio.open_connection(address.hostname, address.port, ssl=tls)
        except OSError as error:
            is_starting = isinstance(error, ConnectionRefusedError)
            if not is_starting or time.monotonic() > warn_at:
                log.warning("waiting for the scheduler", address=settings.scheduler, cause=error)
                warn_at = time.monotonic() + CONNECT_TIMEOUT_S
            await asyncio.sleep(POLL_INTERVAL_S if is_starting else RECONNECT_PAUSE_S)
        else:
            own_host: str = writer.get_extra_info("sockname")[0]
            writer.close()
            return own_host
