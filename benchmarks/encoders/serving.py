"""Our server beside sentence-transformers and logistic regression in FastAPI, each on one core."""

from argparse import Namespace
from pathlib import Path

import httpx
import psutil

from annealed import Client
from benchmarks.data import TARGET, read_frame
from benchmarks.encoders.accuracy import draw
from benchmarks.serving import bodies, load, servers
from benchmarks.serving.load import Load
from benchmarks.serving.race import race
from tests.server import Server

CONNECTIONS = {1: 8, 32: 2}
"""By the texts in a request."""
LEAST_ACCURACY = 0.5


def run(options: Namespace, server: Server, client: Client) -> str:
    training, test = (read_frame(options.data, "banking77", half) for half in ("train", "test"))
    (rows := draw(training, 0)).to_csv(saved := server.folder / "draw.csv", index=False)
    model = client.train(rows, TARGET, progress=False)
    if not model.encoders:
        raise RuntimeError("the model does not use the encoder")
    url = f"{server.url}/v1/models/{model.id}/predict"
    process, key = psutil.Process(server.process.pid), {"Authorization": f"Bearer {server.api_key}"}
    script = Path(__file__).with_name("peer_script.py")
    with servers.script([options.peers_python, script, saved]) as peer:
        contests = {}
        for count, connections in CONNECTIONS.items():
            asked = test.sample(count, random_state=0)
            body, _ = bodies.named(asked.drop(columns=TARGET))
            contests[f"{count} at a time"] = {
                "annealed": Load(url, body, connections, process, key),
                "FastAPI, sentence-transformers": Load(peer.url, body, connections, peer.process),
            }
        for name, each in contests[f"{count} at a time"].items():
            headers = {"Content-Type": "application/json", **each.headers}
            answer = httpx.post(
                each.url, content=body, headers=headers, timeout=60, trust_env=False
            )
            if (
                asked[TARGET] == answer.raise_for_status().json()["labels"]
            ).mean() < LEAST_ACCURACY:
                raise RuntimeError(f"{name} gives wrong answers")
        load.pin(process)
        return race(contests, options.rounds, options.seconds)
