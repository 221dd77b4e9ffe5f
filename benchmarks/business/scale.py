"""An upload, a default job and a batch through the service, on millions of generated rows."""

import tempfile
import time
from argparse import Namespace
from functools import partial
from pathlib import Path

import pyarrow as pa
from pyarrow import csv

from benchmarks.business import generated
from benchmarks.business.contenders import WARM_UP_ROWS
from benchmarks.data import TARGET
from benchmarks.report import publish
from benchmarks.sampling import repeating
from tests.server import Server

NARROW = [f"number{n}" for n in range(8)] + [f"category{n}" for n in (3, 12, 100, 2000)]
CASES = [(1, None, 1), (1, None, 2), (1, NARROW, 2), (10, NARROW, 2)]
"""Multiples of `--rows`, the columns (all 50 if none are named), and workers."""


def write_table(path: Path, parts: int, rows: int, columns: list[str] | None) -> None:
    with path.open("wb") as file:
        for part in range(parts):
            frame = generated.draw(rows, seed=part)
            frame = frame[[*columns, TARGET]] if columns else frame
            options = csv.WriteOptions(include_header=not part, quoting_style="none")
            csv.write_csv(pa.Table.from_pandas(frame), file, options)


def anonymous_bytes(server: Server) -> int:
    """Summed over the service's processes. Arrays mapped from disk can be paged out."""
    sizes = [each.memory_info() for each in server.descendants()]
    return sum(each.rss - each.shared for each in sizes)


def wait_for(server: Server, job: dict) -> dict:
    while server.job(job["id"], wait=60)["status"] in ("queued", "running"):
        pass
    return server.finish(job)["result"]


def measure(path: Path, workers: int) -> dict[str, float]:
    figures = {}

    def timed(step, action):
        with repeating(lambda: anonymous_bytes(server), 0.2) as memory:
            began = time.perf_counter()
            result = action()
            figures[f"{step}_s"] = time.perf_counter() - began
        figures[f"{step}_peak_mb"] = max([*memory, anonymous_bytes(server)]) / 1e6
        return result

    with tempfile.TemporaryDirectory() as folder, Server(folder, "--workers", workers) as server:
        server.client.timeout = None
        # As many jobs as workers, so that each has paid for imports and compilation.
        small = server.upload(generated.draw(WARM_UP_ROWS).to_csv(index=False))["id"]
        for job in [server.submit(small, seed=seed) for seed in range(workers)]:
            server.finish(job)
        processes = server.children("worker")
        with path.open("rb") as file:
            dataset = timed("upload", lambda: server.upload(file))["id"]
        trained = timed("training", lambda: wait_for(server, server.submit(dataset)))
        model, request = f"/v1/models/{trained['model_id']}", {"dataset_id": dataset}
        start_batch = partial(server.client.post, f"{model}/batches", json=request)
        timed("batch", lambda: wait_for(server, start_batch().raise_for_status().json()))
        if server.children("worker") != processes:
            raise RuntimeError(f"a worker was replaced during a job:\n{server.log[-4000:]}")
        metrics = server.client.get(model).raise_for_status().json()["metrics"]["validation"]
    return figures | {"log_loss": metrics["log_loss"]}


def run(options: Namespace) -> None:
    results = []
    for parts, columns, workers in CASES:
        with tempfile.TemporaryDirectory() as folder:
            write_table(path := Path(folder, "table.csv"), parts, options.rows, columns)
            width = len(columns) if columns else generated.COLUMNS
            case = {"rows": parts * options.rows, "columns": width, "workers": workers}
            results.append(case | measure(path, workers))
    publish("scale", results)
