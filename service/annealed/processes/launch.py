"""What `annealed serve`, `scheduler` and `worker` start, and what they check first.

Every child is forked from one process, which imports what they all need, once. That takes longest,
so it begins first, and this module imports the store only while it is under way.
"""

import os
import socket
from collections import defaultdict
from contextlib import ExitStack, closing
from functools import partial
from typing import get_args

from annealed.cluster import certificates
from annealed.cluster.machine import make_slots
from annealed.errors import Denied, DiskFull, Invalid, Unavailable
from annealed.processes import readiness, sockets
from annealed.processes.supervisor import Child, Supervisor
from annealed.settings import PoolName, Settings
from annealed.store import folders

SCHEDULER = "annealed.cluster.scheduler"
WORKER = "annealed.job_kinds"
HTTP = "annealed.app"
IMPORTED_ON_FIRST_USE = (
    "annealed_engine.columns.bulk",
    "annealed_engine.explanations",
    "pandas",  # by Arrow and by Dask, if it is installed
    "scipy.linalg",
)
BLAS_THREADS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


def serve(settings: Settings) -> bool:
    """Run the service until it stops, and say whether a signal stopped it."""
    if settings.scheduler is not None:
        _require_certificates(settings)
    sockets.raise_open_file_limit()
    with ExitStack() as stack:
        family, address = sockets.resolve_host(settings)
        stack.enter_context(folders.locked_data_dir(settings.data_dir))
        listening = stack.enter_context(ExitStack())
        listeners = sockets.bind_listeners(settings, family, address, listening)
        settings = settings.model_copy(update={"port": listeners[0].getsockname()[1]})
        readiness.note_address(settings, address)

        scratch = folders.Scratch(settings.data_dir)
        # The HTTP processes add up their metrics through this folder.
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = str(stack.enter_context(scratch.folder()))
        supervisor = _supervisor(
            settings, stack, HTTP, *([] if settings.scheduler else [SCHEDULER, WORKER])
        )
        _prepare_store(settings)

        children = []
        if settings.scheduler is None:
            tls_dir = stack.enter_context(scratch.folder())
            certificates.write_certificates(tls_dir)
            port = sockets.reserve_port(stack)
            local = {"scheduler": f"tls://{sockets.LOOPBACK}:{port}", "tls_dir": tls_dir}
            settings = settings.model_copy(update=local)
            children += [_scheduler(settings, sockets.LOOPBACK, port), *_workers(settings)]
        for number, listener in enumerate(listeners, 1):
            children += _http_with_pools(settings, number, listener, stack)
        return supervisor.run(children, on_stop=listening.close)


def run_scheduler(settings: Settings, host: str, port: int) -> bool:
    _require_certificates(settings)
    supervisor = Supervisor(settings, [SCHEDULER], is_blocked=lambda: False)
    return supervisor.run([_scheduler(settings, host, port)])


def run_workers(settings: Settings) -> bool:
    from annealed.store.backend import Backend

    if settings.scheduler is None:
        raise Invalid("invalid_setting", "Set ANNEALED_SCHEDULER to tls://HOST:PORT.")
    _require_certificates(settings)
    # A worker that is denied the store would take jobs and fail them all. An outage it waits out.
    with closing(Backend(settings)) as backend:
        try:
            with backend.database.read() as session:
                session.connection()
            backend.storage.file_store.prepare()
        except Denied:
            raise
        except Unavailable:
            pass
    with ExitStack() as stack:
        return _supervisor(settings, stack, WORKER).run(_workers(settings))


def _supervisor(settings: Settings, stack: ExitStack, *modules: str) -> Supervisor:
    # The engine splits its work over threads itself, by the share of cores that a task is given.
    os.environ.update(dict.fromkeys(BLAS_THREADS, "1"))
    # Numba's own choices, the installation and the home folder, may both be read-only. This one
    # lasts for one run, since Numba fails for good on a file that a power cut has left empty.
    if not os.getenv("NUMBA_CACHE_DIR"):
        cache = stack.enter_context(folders.Scratch(settings.data_dir).folder())
        os.environ["NUMBA_CACHE_DIR"] = str(cache)
    preload = [*modules, *IMPORTED_ON_FIRST_USE, *_list_drivers(settings)]
    return Supervisor(settings, preload, is_blocked=partial(_is_sqlite_blocked, settings))


def _list_drivers(settings: Settings) -> list[str]:
    database = settings.database_url.get_secret_value() if settings.database_url else ""
    drivers = ["s3fs"] if (settings.storage_url or "").startswith("s3://") else []
    if database.startswith("postgres"):
        return ["psycopg", "sqlalchemy.dialects.postgresql", *drivers]
    return ["sqlalchemy.dialects.sqlite", *drivers]


def _prepare_store(settings: Settings) -> None:
    from annealed.keys.service import store_configured_key
    from annealed.store.backend import Backend
    from annealed.store.migration import prepare

    with closing(Backend(settings)) as backend:
        prepare(backend)
        store_configured_key(backend)


def _is_sqlite_blocked(settings: Settings) -> bool:
    """Whether SQLite's write lock is stuck. PostgreSQL takes its own back from a frozen child."""
    from annealed.store.database import Database

    with closing(Database(settings)) as database:
        try:
            if database.is_sqlite:
                with database.write():
                    pass
        except (Unavailable, DiskFull):
            return True
    return False


def _scheduler(settings: Settings, host: str, port: int) -> Child:
    return Child(
        "scheduler", f"{SCHEDULER}:run_scheduler", (settings, host, port), is_auxiliary=True
    )


def _workers(settings: Settings) -> list[Child]:
    return [
        Child(f"worker-{slot.number + 1}", f"{WORKER}:run_worker", (settings, slot))
        for slot in make_slots(settings.workers)
    ]


def _http_with_pools(
    settings: Settings, number: int, listener: socket.socket, stack: ExitStack
) -> list[Child]:
    channels: dict[PoolName, list[socket.socket]] = defaultdict(list)
    pools = []
    for pool in get_args(PoolName):
        for index in range(1, settings.pool_processes + 1):
            sending, receiving = sockets.open_channel(stack)
            channels[pool].append(sending)
            name, entry = f"pool-{number}-{pool}-{index}", "annealed.web.pool:answer_calls"
            pools.append(Child(name, entry, (settings, receiving), is_auxiliary=True))
    return [Child(f"http-{number}", f"{HTTP}:run_server", (settings, listener, channels)), *pools]


def _require_certificates(settings: Settings) -> None:
    folder = settings.tls_dir
    if folder is None or not all(os.access(folder / name, os.R_OK) for name in certificates.FILES):
        raise Invalid(
            "invalid_setting",
            f"ANNEALED_TLS_DIR must name a readable folder with {', '.join(certificates.FILES)}. "
            "`annealed secrets` makes them.",
        )
