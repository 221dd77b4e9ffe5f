"""What `annealed serve`, `scheduler` and `worker` start, and what they check first."""

import ipaddress
import os
import socket
import sys
from contextlib import ExitStack, closing
from functools import partial

from annealed.cluster.machine import make_seats
from annealed.errors import Conflict, DiskFull, Invalid, Unavailable
from annealed.keys.service import admit_configured_key
from annealed.processes import certificates
from annealed.processes.supervisor import Child, Supervisor
from annealed.settings import Settings
from annealed.store import folders
from annealed.store.backend import Backend, list_drivers
from annealed.store.database import Database
from annealed.store.migration import prepare

LOOPBACK = "127.0.0.1"
SCHEDULER = "annealed.cluster.scheduler"
WORKER = "annealed.cluster.worker"
WORKING = (WORKER, "annealed.datasets.stored", "annealed_engine.columns.bulk", "scipy.linalg")
"""What a worker imports ahead of its first job, with the modules that are loaded on first use."""
BLAS_THREADS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


def serve(settings: Settings) -> bool:
    if settings.scheduler is not None:
        _require_certificates(settings)
    with ExitStack() as stack:
        sockets = stack.enter_context(ExitStack())
        family, address = _resolve(settings)
        lock_data_folder(settings, stack)
        listeners = _bind_listeners(settings, family, address, sockets)
        settings = settings.model_copy(update={"port": listeners[0].getsockname()[1]})

        # Made early, so that the workers' imports run while the database is migrated.
        supervisor = _supervisor(settings, *([] if settings.scheduler else [SCHEDULER, *WORKING]))
        backend = Backend(settings)
        prepare(backend)
        admit_configured_key(backend)
        backend.database.close()

        # The HTTP processes add up their metrics through this folder.
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = str(stack.enter_context(backend.storage.scratch()))
        children = []
        if settings.scheduler is None:
            tls_dir = stack.enter_context(backend.storage.scratch())
            certificates.write_certificates(tls_dir)
            port = _reserve_port(stack)
            local = {"scheduler": f"tls://{LOOPBACK}:{port}", "tls_dir": tls_dir}
            settings = settings.model_copy(update=local)
            children += [_scheduler(settings, LOOPBACK, port), *_workers(settings)]
        children += [
            Child(
                f"http-{n}", "annealed.web.server:run_server", (settings, listener), is_forked=False
            )
            for n, listener in enumerate(listeners, 1)
        ]
        return supervisor.run(children, on_stop=sockets.close)


def schedule(settings: Settings, host: str, port: int) -> bool:
    _require_certificates(settings)
    supervisor = Supervisor(settings, [SCHEDULER], is_blocked=lambda: False)
    return supervisor.run([_scheduler(settings, host, port)])


def work(settings: Settings) -> bool:
    if settings.scheduler is None:
        raise Invalid("invalid_setting", "Set ANNEALED_SCHEDULER to tls://HOST:PORT.")
    _require_certificates(settings)
    Backend(settings)  # refuses an unusable URL here, and not in every worker
    return _supervisor(settings, *WORKING).run(_workers(settings))


def _supervisor(settings: Settings, *preload: str) -> Supervisor:
    # The engine splits its work over threads itself, by the share of cores that a task is given.
    os.environ.update(dict.fromkeys(BLAS_THREADS, "1"))
    drivers = list_drivers(settings) if preload else []
    return Supervisor(
        settings, [*preload, *drivers], is_blocked=partial(_is_sqlite_blocked, settings)
    )


def _is_sqlite_blocked(settings: Settings) -> bool:
    """PostgreSQL takes the write lock from a frozen process. On SQLite only killing it does."""
    with closing(Database(settings)) as database:
        try:
            if database.is_sqlite:
                with database.write():
                    pass
        except (Unavailable, DiskFull):
            return True
    return False


def _scheduler(settings: Settings, host: str, port: int) -> Child:
    return Child("scheduler", f"{SCHEDULER}:run_scheduler", (settings, host, port), stops_last=True)


def _workers(settings: Settings) -> list[Child]:
    return [
        Child(f"worker-{seat.number + 1}", f"{WORKER}:run_worker", (settings, seat))
        for seat in make_seats(settings.workers)
    ]


def _require_certificates(settings: Settings) -> None:
    folder = settings.tls_dir
    if folder is None or not all(os.access(folder / name, os.R_OK) for name in certificates.FILES):
        raise Invalid(
            "invalid_setting",
            f"ANNEALED_TLS_DIR must name a readable folder with {', '.join(certificates.FILES)}. "
            "`annealed secrets` makes them.",
        )


def lock_data_folder(settings: Settings, stack: ExitStack) -> None:
    try:
        stack.enter_context(folders.locked(folders.make_private(settings.data_dir)))
    except BlockingIOError:
        detail = f"Another service is using {settings.data_dir}. Stop it, or pass --data-dir."
        raise Conflict("data_folder_locked", detail) from None


def _resolve(settings: Settings) -> tuple[socket.AddressFamily, str]:
    try:
        found = socket.getaddrinfo(settings.host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise Invalid("invalid_setting", f"--host {settings.host!r} is not an address.") from None
    # IPv4 first: every client that is given `localhost` tries it.
    family, address = min((entry[0], str(entry[4][0])) for entry in found)
    if settings.api_key is None and not ipaddress.ip_address(address).is_loopback:
        raise Invalid(
            "key_required",
            f"Other machines could reach {settings.host}. Set ANNEALED_API_KEY, or listen on "
            f"{LOOPBACK}.",
        )
    return family, address


def _bind_listeners(
    settings: Settings, family: socket.AddressFamily, address: str, stack: ExitStack
) -> list[socket.socket]:
    """A socket for each HTTP process. Held here, it queues connections while one is replaced."""

    def bind(port: int, *options: int) -> socket.socket:
        listener = stack.enter_context(socket.socket(family))
        for option in (socket.SO_REUSEADDR, *options):
            listener.setsockopt(socket.SOL_SOCKET, option, 1)
        listener.bind((address, port))
        return listener

    try:
        first = bind(settings.port)
    except OSError as error:
        detail = f"Cannot listen on {settings.host} port {settings.port}: {error.strerror}."
        raise Conflict("cannot_listen", detail) from None
    if settings.http_processes == 1 or sys.platform != "linux":
        return [first] * settings.http_processes
    # Linux deals connections out evenly over such sockets; on a shared one, one process takes most.
    port = first.getsockname()[1]
    first.close()
    return [bind(port, socket.SO_REUSEPORT) for _ in range(settings.http_processes)]


def _reserve_port(stack: ExitStack) -> int:
    """A free port for the scheduler, which keeps it across restarts."""
    holder = stack.enter_context(socket.socket())
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind((LOOPBACK, 0))
    port: int = holder.getsockname()[1]
    # Only Linux lets the scheduler listen on a port that is bound, but not listening, here.
    if sys.platform != "linux":
        holder.close()
    return port
