"""Watching something while other work goes on."""

import threading
from contextlib import contextmanager, suppress

import psutil


@contextmanager
def repeating(action, interval):
    """Collect what `action` returns, again and again, for as long as the block lasts."""
    results, done = [], threading.Event()

    def repeat():
        while not done.wait(interval):
            with suppress(psutil.NoSuchProcess):
                results.append(action())

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield results
    finally:
        done.set()
        thread.join()
