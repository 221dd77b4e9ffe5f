"""The default model in our server, beside CatBoost behind FastAPI, each on one core."""

import secrets
import tempfile
from argparse import Namespace
from contextlib import ExitStack

import httpx
import pandas as pd
import psutil
from sklearn.metrics import roc_auc_score

from benchmarks.business.accuracy import CHANCE_AUC_GAP
from benchmarks.data import TARGET, find, read_frame
from benchmarks.serving import bodies, load, peers, servers
from benchmarks.serving.load import Load
from benchmarks.serving.race import race
from tests.server import Server

TABLES = ("telco-churn", "heloc", "hotel-cancellations")
CONNECTIONS = {1: 16, 1000: 2}
"""By the rows in a request."""


def check_peer(url: str, test: pd.DataFrame) -> None:
    body, _ = bodies.named(test.drop(columns=TARGET))
    headers = {"Content-Type": "application/json"}
    answer = httpx.post(url, content=body, headers=headers, timeout=60, trust_env=False)
    first = [row[0] for row in answer.raise_for_status().json()["probabilities"]]
    if 1 - roc_auc_score(test[TARGET] == test[TARGET].min(), first) >= CHANCE_AUC_GAP:
        raise RuntimeError("CatBoost's server is at chance")


def run(options: Namespace) -> str:
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        environment = {"ANNEALED_API_KEY": secrets.token_urlsafe()}
        server = stack.enter_context(Server(folder, environment=environment))
        process = psutil.Process(server.process.pid)
        key = {"Authorization": f"Bearer {server.api_key}"}
        contests = {}
        for name in options.tables or TABLES:
            path = find(options.data, name, "train")
            model = server.train(server.upload(path.read_bytes(), path.name)["id"])
            url = f"{server.url}/v1/models/{model['id']}/predict"
            training, test = (read_frame(options.data, name, half) for half in ("train", "test"))
            (saved := server.folder / name).mkdir()
            peers.prepare_catboost(saved, training.drop(columns=TARGET), training[TARGET])
            peer = stack.enter_context(servers.fastapi("catboost", saved))
            check_peer(peer.url, test)
            for count, connections in CONNECTIONS.items():
                rows = test.drop(columns=TARGET).sample(count, replace=True, random_state=0)
                body, _ = bodies.named(rows)
                contests[f"{name}, {count:,} at a time"] = {
                    f"annealed, {model['kind']}": Load(url, body, connections, process, key),
                    "FastAPI, CatBoost": Load(peer.url, body, connections, peer.process),
                }
        load.pin(process)
        return race(contests, options.rounds, options.seconds)
