"""python -m benchmarks.serving --data DIR --mlserver ENVIRONMENT/bin/mlserver

It needs `wrk`, `taskset`, two cores, and MLServer in an environment of its own. `--only online`
and `--only batches` each run a half.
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
from benchmarks.report import Row, publish
from benchmarks.serving import batches, bodies, load, peers, servers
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
) -> tuple[list[tuple[str, Contest]], pd.DataFrame]:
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

    def one_row(connections: int) -> Contest:
        named, tensor = bodies.named(one), bodies.json_tensor(one, "predict_proba")
        return {
            "annealed, maximum entropy": ours(predict("satimage"), named, connections),
            "annealed, prototypes": ours(predict("prototypes"), named, connections),
            ONNX: theirs(others["satimage"], named, connections),
            MLSERVER: theirs(tensors, tensor, connections),
        }

    one, many = rows["satimage"][:1], rows["satimage"][:1000]
    predict, infer = "/v1/models/{}/predict".format, "/v2/models/satimage/infer"
    named_rows = {
        "annealed": ours(predict("satimage"), bodies.named(many), 2),
        ONNX: theirs(others["satimage"], bodies.named(many), 2),
    }
    tensor_rows = {
        "annealed, JSON": ours(infer, bodies.json_tensor(many), 2),
        "annealed, binary": ours(infer, bodies.binary_tensor(many), 2),
        MLSERVER: theirs(tensors, bodies.json_tensor(many, "predict_proba"), 2),
    }
    contests = [
        *(("1 row of 36 numbers", one_row(connections)) for connections in (16, 1)),
        ("1,000 named rows", named_rows),
        ("1,000 rows as a tensor", tensor_rows),
    ]
    for name in ("adult", "banking77"):
        request = bodies.named(rows[name][:1])
        contest = {"annealed": ours(predict(name), request), SKLEARN: theirs(others[name], request)}
        contests.append((f"1 row of {name}", contest))
    return contests, rows["satimage"]


def require_drift_counted(server: Server) -> None:
    for model in MODELS:
        if not server.client.get(f"/v1/models/{model}/drift").raise_for_status().json()["rows"]:
            raise RuntimeError(f"the rows of {model} were not counted for drift")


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
) -> Row:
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
    return {
        "requests_per_s": result.rate,
        "p99_ms": result.p99_ms,
        "slowest_health_check_ms": 1000 * max(checks),
        "large_rows": count,
        "large_mb": len(body) / 1e6,
        "large_seconds": statistics.median(large),
    }


def online(options: argparse.Namespace) -> None:
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        environment = {"ANNEALED_API_KEY": secrets.token_urlsafe()}
        server = stack.enter_context(Server(folder, "--workers", WORKERS, environment=environment))
        contests, rows = arrange(server, options.data, options.mlserver, stack)
        psutil.Process().cpu_affinity([load.CLIENT_CORE])
        results = [row for each in contests for row in race(*each, options.rounds, options.seconds)]
        require_drift_counted(server)
        publish("serving", results)
        one_row = contests[0][1]["annealed, maximum entropy"]
        strained = under_strain(server, options.data, one_row, rows, 4 * options.seconds)
        publish("serving-strain", [strained])


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--mlserver", type=Path)
    parser.add_argument("--only", choices=["online", "batches"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=2, help="of each server in each round")
    options = parser.parse_args()
    if options.only != "batches" and not options.mlserver:
        parser.error("--mlserver is needed, except with --only batches")
    # Batches go first, since the online part confines this process to one core.
    if options.only != "online":
        publish("serving-batches", batches.compare_workers(options.data, options.rounds))
    if options.only != "batches":
        online(options)


if __name__ == "__main__":
    main()
