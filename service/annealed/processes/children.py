"""How child processes are started, and what each does first."""

import gc
import multiprocessing
import multiprocessing.forkserver
import multiprocessing.resource_tracker
import os
import signal
import threading
from collections.abc import Callable, Iterable

HEARTBEAT_INTERVAL_S = 0.5
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def start_fork_server(preload: Iterable[str]) -> None:
    """Begin importing `preload` in another process, from which children fork in milliseconds.

    SIGINT and SIGTERM are blocked in it and its children, so that a signal to the whole process
    group leaves open requests and jobs time to end in order.
    """
    # Every child runs the main module again, and that imports the command line.
    multiprocessing.set_forkserver_preload(["annealed.processes.preload", "annealed.cli", *preload])
    # Starting the tracker unblocks signals, so that must not happen in between.
    multiprocessing.resource_tracker.ensure_running()
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    multiprocessing.forkserver.ensure_running()
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)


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
