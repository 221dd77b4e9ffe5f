"""python -m benchmarks.serving --data DIR --mlserver ENVIRONMENT/bin/mlserver

It needs `wrk`, `taskset`, two cores, and MLServer in an environment of its own.
"""

import argparse
import secrets
import statistics
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
import pandas as pd
import psutil

from annealed.settings import Settings
from benchmarks.data import TARGET, find, read_frame
from benchmarks.report import table
from benchmarks.serving import bodies, load, peers, servers
from benchmarks.serving.load import Load
from benchmarks.serving.race import Contest, race
from tests.server import Server, wait_until

WORKERS = 2
MODELS = {
    "satimage": ("satimage", {"kind": "maxent"}),
    "prototypes": ("satimage", {"kind": "prototype", "prototypes_per_class": 4}),
    "adult": ("adult", {"kind": "maxent"}),
    "banking77": ("banking77", {"kind": "maxent"}),
}
PEER_MODELS = {
    "satimage": ("onnx", peers.prepare_numeric),
    "adult": ("mixed", peers.prepare_mixed),
    "banking77": ("text", peers.prepare_text),
}
ONNX, SKLEARN, MLSERVER = "FastAPI, onnxruntime", "FastAPI, scikit-learn", "MLServer, JSON"


def upload(server: Server, data: Path, name: str) -> str:
    path = find(data, name, "train")
    return server.upload(path.read_bytes(), path.name)["id"]


def arrange(
    server: Server, data: Path, mlserver: Path, stack: ExitStack
) -> tuple[dict[str, Contest], pd.DataFrame]:
    """Train every model, start the peers, and pair each piece of work with its servers."""
    datasets = {name: upload(server, data, name) for name in PEER_MODELS}
    for model, (name, algorithm) in MODELS.items():
        settings = {"algorithm": algorithm, "validation": {"method": "none"}}
        server.train(datasets[name], model_name=model, **settings)
    process = psutil.Process(server.process.pid)
    load.pin(process)

    rows, others = {}, {}
    for name, (kind, prepare) in PEER_MODELS.items():
        folder, frame = server.folder / name, read_frame(data, name, "train")
        folder.mkdir()
        prepare(folder, frame.drop(columns=TARGET), frame[TARGET])
        others[name] = stack.enter_context(servers.fastapi(kind, folder))
        rows[name] = read_frame(data, name, "test").drop(columns=TARGET)
    tensors = stack.enter_context(servers.mlserver(mlserver, server.folder / "satimage"))

    def ours(path: str, request: bodies.Request, connections: int = 16) -> Load:
        headers = request[1] | {"Authorization": f"Bearer {server.api_key}"}
        return Load(server.url + path, request[0], connections, process, headers)

    def theirs(peer: servers.Endpoint, request: bodies.Request, connections: int = 16) -> Load:
        return Load(peer.url, request[0], connections, peer.process)

    one, many = rows["satimage"][:1], rows["satimage"][:1000]
    predict, infer = "/v1/models/{}/predict".format, "/v2/models/satimage/infer"
    contests = {
        "1 row of 36 numbers": {
            "annealed, maximum entropy": ours(predict("satimage"), bodies.named(one)),
            "annealed, prototypes": ours(predict("prototypes"), bodies.named(one)),
            ONNX: theirs(others["satimage"], bodies.named(one)),
            MLSERVER: theirs(tensors, bodies.json_tensor(one, "predict_proba")),
        },
        "1,000 named rows": {
            "annealed": ours(predict("satimage"), bodies.named(many), 2),
            ONNX: theirs(others["satimage"], bodies.named(many), 2),
        },
        "1,000 rows as a tensor": {
            "annealed, JSON": ours(infer, bodies.json_tensor(many), 2),
            "annealed, binary": ours(infer, bodies.binary_tensor(many), 2),
            MLSERVER: theirs(tensors, bodies.json_tensor(many, "predict_proba"), 2),
        },
    }
    for name in ("adult", "banking77"):
        request = bodies.named(rows[name][:1])
        contests[f"1 row of {name}"] = {
            "annealed": ours(predict(name), request),
            SKLEARN: theirs(others[name], request),
        }
    return contests, rows["satimage"]


@contextmanager
def repeating(server: Server, call: Callable[[httpx.Client], httpx.Response], pause_s: float = 0):
    """Make a call over and over during the block, and note how long each took."""
    stop, seconds = threading.Event(), []

    def repeat() -> None:
        options = {"headers": server.client.headers, "timeout": 600, "trust_env": False}
        with httpx.Client(base_url=server.url, **options) as client:
            while not stop.wait(pause_s):
                seconds.append(call(client).raise_for_status().elapsed.total_seconds())

    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(repeat)
        try:
            yield seconds
        finally:
            stop.set()
        running.result()


def under_strain(
    server: Server, data: Path, one_row: Load, rows: pd.DataFrame, seconds: int
) -> str:
    """One-row calls, while jobs fill every worker and the largest request is repeated."""
    count = Settings.model_fields["max_prediction_rows"].default
    body, _ = bodies.named(rows.sample(count, replace=True, random_state=0))
    dataset = upload(server, data, "letter")
    jobs = [server.submit(dataset, seed=seed) for seed in range(WORKERS)]

    def all_running() -> bool:
        return all(server.job(job["id"])["status"] == "running" for job in jobs)

    wait_until(all_running)
    with (
        repeating(server, lambda client: client.post(one_row.url, content=body)) as large,
        repeating(server, lambda client: client.get("/healthz"), pause_s=0.05) as checks,
    ):
        result = load.run(one_row, seconds)
        if not all_running():
            raise RuntimeError("the jobs ended before the load did")
    for job in jobs:
        server.client.post(f"/v1/jobs/{job['id']}/cancel")
    figures = {
        "requests/s": f"{result.rate:,.0f}",
        "p99, ms": f"{result.p99_ms:.1f}",
        "slowest health check, ms": f"{1000 * max(checks):.0f}",
        f"{count:,} rows ({len(body) / 1e6:.0f} MB), s": f"{statistics.median(large):.1f}",
    }
    return table(list(figures), [list(figures.values())])


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--mlserver", type=Path, required=True)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=3, help="of each server in each round")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        environment = {"ANNEALED_API_KEY": secrets.token_urlsafe()}
        server = stack.enter_context(Server(folder, "--workers", WORKERS, environment=environment))
        contests, rows = arrange(server, options.data, options.mlserver, stack)
        psutil.Process().cpu_affinity([load.CLIENT_CORE])
        print(race(contests, options.rounds, options.seconds), flush=True)
        one_row = contests["1 row of 36 numbers"]["annealed, maximum entropy"]
        print(under_strain(server, options.data, one_row, rows, 5 * options.seconds))


if __name__ == "__main__":
    main()
