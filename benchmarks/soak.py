"""Keeps a service busy with every kind of request, and checks that it holds on to nothing.

python -m benchmarks.soak [--minutes 10]

The first quarter is warm-up. The medians of the second and last quarters are compared.
"""

import argparse
import itertools
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import suppress

import psutil

from benchmarks.report import publish
from tests.journey import BANANAS, ROWS
from tests.server import Server

KINDS = ("maxent", "prototype", "rbf", "mlp")
PREDICTIONS_PER_ROUND = 200
ALLOWED_MEMORY_GROWTH = 1.1
ALLOWED_NEW_HANDLES = 5


def run_round(server: Server, kind: str) -> None:
    """Make a dataset, a model and their results, use them, and delete them all."""
    client = server.client
    dataset_id = server.upload(BANANAS.read_bytes())["id"]
    model = server.train(dataset_id, algorithm={"kind": kind}, time_limit_s=2)
    url = f"/v1/models/{model['id']}"
    for action in ["predict"] * PREDICTIONS_PER_ROUND + ["explain"]:
        client.post(f"{url}/{action}", json={"rows": ROWS}).raise_for_status()
    for path in (f"/v1/jobs/{model['job_id']}/events", f"{url}/trace", f"{url}/export", "/metrics"):
        client.get(path).raise_for_status()
    for action in ("evaluations", "batches"):
        job = server.finish(client.post(f"{url}/{action}", json={"dataset_id": dataset_id}).json())
    client.get(job["result"]["url"]).raise_for_status()

    assert client.post(f"{url}/predict", json={"rows": [{}]}).status_code == 422
    assert client.post("/v1/datasets", files={"file": ("empty.csv", b"")}).is_client_error
    abandoned = server.submit(dataset_id, algorithm={"kind": kind})
    client.post(f"/v1/jobs/{abandoned['id']}/cancel")
    if result := server.job(abandoned["id"], wait=60)["result"]:
        client.delete(f"/v1/models/{result['model_id']}").raise_for_status()
    for path in (job["result"]["url"], url, f"/v1/datasets/{dataset_id}"):
        client.delete(path).raise_for_status()


def measure(server: Server) -> dict[str, tuple[float, int]]:
    """Private megabytes and open handles, by role."""
    roles = {role: server.children(role) for role in ("http", "scheduler", "worker")}
    named = [process for processes in roles.values() for process in processes]
    everyone = [psutil.Process(server.process.pid), *server.descendants()]
    roles["supervisor and pool"] = [process for process in everyone if process not in named]
    return {
        role: (
            sum(process.memory_full_info().uss for process in processes) / 1e6,
            sum(process.num_fds() for process in processes),
        )
        for role, processes in roles.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    quarter_s = parser.parse_args().minutes * 60 / 4
    samples = defaultdict(lambda: defaultdict(list))
    kinds = itertools.cycle(KINDS)
    rounds = 0
    with tempfile.TemporaryDirectory() as folder, Server(folder) as server:
        for quarter in range(4):
            deadline = time.monotonic() + quarter_s
            while time.monotonic() < deadline:
                run_round(server, next(kinds))
                rounds += 1
                with suppress(psutil.NoSuchProcess):
                    for role, sample in measure(server).items():
                        samples[role][quarter].append(sample)
        restarts = len(server.records("process ended"))

    rows, growing = [], []
    for role, quarters in samples.items():
        (memory, handles), (last_memory, last_handles) = (
            map(statistics.median, zip(*quarters[quarter], strict=True)) for quarter in (1, 3)
        )
        rows.append(
            {"processes": role, "rounds": rounds, "early_mb": memory, "late_mb": last_memory}
            | {"early_handles": handles, "late_handles": last_handles}
        )
        if (
            last_memory > ALLOWED_MEMORY_GROWTH * memory
            or last_handles > handles + ALLOWED_NEW_HANDLES
        ):
            growing.append(role)
    publish("soak", rows)
    if restarts or growing:
        sys.exit(f"{restarts} restarts; growing: {', '.join(growing) or 'none'}")


if __name__ == "__main__":
    main()
