"""A batch and an evaluation on one worker and on two, with every core free to the service."""

import statistics
import tempfile
import time
from collections.abc import Iterator
from hashlib import sha256
from itertools import product
from pathlib import Path

from benchmarks.data import find, read_frame
from benchmarks.report import Row
from tests.server import Server

CASES = {
    "telco-churn, default model": ("business/telco-churn", {}, 600_000),
    "satimage, maximum entropy": ("satimage", {"algorithm": {"kind": "maxent"}}, 2_000_000),
}
"""The table, the job's settings, and how many of its test rows, repeated, are scored."""
JOBS = {"batch": "batches", "evaluation": "evaluations"}


def prepare(server: Server, data: Path, name: str, settings: dict, rows: int) -> tuple[str, str]:
    """The model's path and the dataset's id."""
    path = find(data, name, "train")
    model = server.train(server.upload(path.read_bytes(), path.name)["id"], **settings)
    frame = read_frame(data, name, "test").sample(rows, replace=True, random_state=0)
    return f"/v1/models/{model['id']}", server.upload(frame.to_parquet(index=False))["id"]


def time_job(server: Server, path: str, dataset_id: str) -> tuple[float, object]:
    """The seconds from submitting the job to its end, and what stands for its result."""
    started_at = time.perf_counter()
    job = server.client.post(path, json={"dataset_id": dataset_id}).raise_for_status().json()
    result = server.finish(job)["result"]
    seconds = time.perf_counter() - started_at
    if "metrics" in result:
        return seconds, result["metrics"]
    file = server.client.get(result["url"], params={"format": "parquet"}).content
    server.client.delete(result["url"])
    return seconds, sha256(file).digest()


def compare_workers(data: Path, rounds: int) -> Iterator[Row]:
    """It fails unless both give the same result. An evaluation is timed once."""
    with tempfile.TemporaryDirectory() as folder:
        prepared, expected = {}, {}
        for workers in (2, 1):
            with Server(folder, "--workers", workers) as server:
                prepared = prepared or {case: prepare(server, data, *CASES[case]) for case in CASES}
                for (case, (model, dataset_id)), job in product(prepared.items(), JOBS):
                    path, count = f"{model}/{JOBS[job]}", rounds if job == "batch" else 1
                    runs = [time_job(server, path, dataset_id) for _ in range(count)]
                    if any(each != expected.setdefault((case, job), each) for _, each in runs):
                        raise RuntimeError(f"the {job} of {case} gave two results")
                    row = {"work": case, "job": job, "rows": CASES[case][-1], "workers": workers}
                    yield row | {"seconds": statistics.median(seconds for seconds, _ in runs)}
