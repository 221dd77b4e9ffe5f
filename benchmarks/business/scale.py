"""Default jobs on generated tables, through the service, with one worker and with two."""

import tempfile
import time
from argparse import Namespace
from pathlib import Path

from benchmarks.business import generated
from benchmarks.business.accuracy import CHANCE_AUC_GAP
from benchmarks.business.contenders import WARM_UP_ROWS
from benchmarks.report import table
from benchmarks.sampling import repeating
from tests.server import Server

WORKERS = (1, 2)


def measure(path: Path, workers: int) -> tuple[float, int, float]:
    """A job's wall seconds, the peak of its workers' summed memory, and its held-out log loss."""
    with tempfile.TemporaryDirectory() as folder, Server(folder, "--workers", workers) as server:
        # As many jobs as workers, so that each has paid for imports and compilation.
        small = server.upload(generated.draw(WARM_UP_ROWS).to_csv(index=False))["id"]
        for job in [server.submit(small, seed=seed) for seed in range(workers)]:
            server.finish(job)
        with path.open("rb") as file:
            dataset = server.upload(file)["id"]
        processes = server.children("worker")
        with repeating(lambda: sum(each.memory_info().rss for each in processes), 0.05) as memory:
            began = time.perf_counter()
            job = server.submit(dataset)
            while server.job(job["id"], wait=60)["status"] in ("queued", "running"):
                pass
            seconds = time.perf_counter() - began
        if server.children("worker") != processes:
            raise RuntimeError(f"a worker was replaced during the job:\n{server.log[-4000:]}")
        model = server.finish(job)["result"]["model_id"]
        metrics = server.client.get(f"/v1/models/{model}").raise_for_status().json()["metrics"]
    held_out = metrics["validation"]
    if 1 - held_out["auc"] >= CHANCE_AUC_GAP:
        raise RuntimeError(f"the model is at chance: {held_out}")
    return seconds, max(memory), held_out["log_loss"]


def run(options: Namespace) -> str:
    rows = []
    for count in options.rows:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "table.csv")
            generated.draw(count).to_csv(path, index=False)
            runs = {workers: measure(path, workers) for workers in WORKERS}
        for workers, (seconds, memory, loss) in runs.items():
            figures = f"{seconds:.1f}", f"{runs[1][0] / seconds:.2f}", f"{memory / 1e6:,.0f}"
            rows.append([f"{count:,}", workers, *figures, f"{loss:.4f}"])
    headers = ["rows", "workers", "job, s", "speed-up", "workers' peak, MB", "held-out log loss"]
    return table(headers, rows)
