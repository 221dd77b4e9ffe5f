"""How child processes are started, and what each does first."""

import gc
import multiprocessing
import multiprocessing.forkserver
import multiprocessing.resource_tracker
import os
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable
from typing import Any, cast

HEARTBEAT_INTERVAL_S = 0.5
"""The supervisor listens once a second, and so hears at least one."""
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
DESCRIPTORS = "/proc/self/fd"

_starting = threading.Lock()


def start_fork_server(preload: Iterable[str]) -> None:
    """Begin importing `preload` in another process, from which children fork in milliseconds.

    SIGINT and SIGTERM are blocked in it and its children, so that a signal to the whole process
    group leaves open requests and jobs time to end in order.
    """
    # Every child runs the main module again, and that imports the command line.
    multiprocessing.set_forkserver_preload(["annealed.processes.preload", "annealed.cli", *preload])
    ensure_fork_server()


def ensure_fork_server() -> None:
    """Start the fork server unless it runs. Call this before starting a child."""
    with _starting:
        # Starting the tracker unblocks signals, so that must not happen in between.
        multiprocessing.resource_tracker.ensure_running()
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        try:
            if sys.platform == "linux":
                _ensure_nameless_fork_server()
            multiprocessing.forkserver.ensure_running()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _ensure_nameless_fork_server() -> None:
    """Reach the fork server's socket by a descriptor, which outlives its name.

    Python names it in the temporary folder, which the system may clean at any time, and has no
    public way to choose another address.
    """
    server: Any = multiprocessing.forkserver._forkserver
    if str(server._forkserver_address).startswith(DESCRIPTORS) and not os.waitid(
        os.P_PID, server._forkserver_pid, os.WEXITED | os.WNOHANG | os.WNOWAIT
    ):
        return
    config = cast(Any, multiprocessing.current_process())._config
    tempfile.tempdir = None  # the folder that was chosen before may be gone
    try:
        with tempfile.TemporaryDirectory() as config["tempdir"]:
            server.ensure_running()
            descriptor = os.open(server._forkserver_address, os.O_PATH)
            server._forkserver_address = f"{DESCRIPTORS}/{descriptor}"
    finally:
        config.pop("tempdir", None)


def begin_child(beat: Callable[[], None]) -> None:
    """Arrange to die with the process that started this one, and to call `beat` until then."""
    parent = multiprocessing.parent_process()
    assert parent is not None

    def follow_parent() -> None:
        while parent.is_alive():
            beat()
            parent.join(HEARTBEAT_INTERVAL_S)
        os._exit(0)

    threading.Thread(target=follow_parent, name="parent", daemon=True).start()
    # The collector would copy every inherited page just by walking it.
    gc.freeze()
    gc.enable()
