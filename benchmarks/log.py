"""Time and memory of reading a long prediction log.

python -m benchmarks.log --data DIR [--table NAME] [--rows COUNT]

The table's test rows are served over and over under new ids, and each gets its label as feedback.
"""

import argparse
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from annealed import Client
from benchmarks.data import TARGET, find, read_frame
from benchmarks.report import table
from tests.server import Server, wait_until

ROWS_PER_CALL = 50_000


def measure(server: Server, work: Callable[[], object]) -> list[str]:
    """Seconds, seconds of the server's processes, and how far their memory rose."""
    family, done = server.descendants(), threading.Event()

    def watch() -> None:
        while not done.wait(0.02):
            memory.append(sum(each.memory_info().rss for each in family))

    def spent() -> float:
        return sum(sum(each.cpu_times()[:2]) for each in family)

    memory = [sum(each.memory_info().rss for each in family)]
    watcher = threading.Thread(target=watch)
    watcher.start()
    started, before = time.perf_counter(), spent()
    try:
        work()
    finally:
        done.set()
        watcher.join()
    rise = (max(memory) - memory[0]) / 2**20
    return [f"{time.perf_counter() - started:.1f}", f"{spent() - before:.1f}", f"{rise:,.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--table", default="telco-churn")
    parser.add_argument("--rows", type=int, default=2_000_000)
    options = parser.parse_args()
    test = read_frame(options.data, options.table, "test")
    frame = test.iloc[np.arange(ROWS_PER_CALL) % len(test)]
    calls = [range(n, n + ROWS_PER_CALL) for n in range(0, options.rows, ROWS_PER_CALL)]

    def serve() -> None:
        for ids in calls:
            client.predict("m", frame.drop(columns=TARGET), ids=ids, chunk_rows=ROWS_PER_CALL)
        wait_until(lambda: (log := client.logs.get("m")).rows + log.dropped_rows >= options.rows)

    def label(some: list[range]) -> None:
        for ids in some:
            client.logs.feedback("m", dict(zip(ids, frame[TARGET].tolist(), strict=True)))

    steps: dict[str, Callable[[], object]] = {
        "serve and log": serve,
        "feedback for a tenth": lambda: label(calls[::10]),
        "`/performance` on those": lambda: client.logs.performance("m"),
        "feedback for all": lambda: label(calls),
        "`/performance`": lambda: client.logs.performance("m"),
        "`from_log`, labelled": lambda: client.datasets.from_log("m", labelled=True),
    }
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(folder, "--workers", 1) as server,
        Client(server.url) as client,
    ):
        settings = {"algorithm": {"kind": "maxent", "l2": 1.0}, "validation": {"method": "none"}}
        client.train(find(options.data, options.table, "train"), TARGET, model_name="m", **settings)
        client.logs.start("m", 1)
        lines = [[step, *measure(server, work)] for step, work in steps.items()]
        print(table(["step", "seconds", "CPU seconds", "rise in memory, MiB"], lines))
        print(client.logs.get("m"))


if __name__ == "__main__":
    main()
