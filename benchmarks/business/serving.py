"""The default model in our server, beside CatBoost behind FastAPI, each on one core."""

import secrets
import tempfile
from argparse import Namespace
from contextlib import ExitStack

import httpx
import pandas as pd
import psutil
from sklearn.metrics import roc_auc_score

from benchmarks.data import TARGET, find, read_frame
from benchmarks.report import publish, require_skill
from benchmarks.serving import bodies, load, peers, servers
from benchmarks.serving.load import Load
from benchmarks.serving.race import race
from tests.server import Server

TABLES = ("telco-churn", "heloc", "hotel-cancellations")
LOADS = ((1, 16), (1, 1), (1000, 2))
"""The rows in a request, and the connections."""


def check_peer(url: str, test: pd.DataFrame) -> None:
    body, _ = bodies.named(test.drop(columns=TARGET))
    headers = {"Content-Type": "application/json"}
    answer = httpx.post(url, content=body, headers=headers, timeout=60, trust_env=False)
    first = [row[0] for row in answer.raise_for_status().json()["probabilities"]]
    auc = roc_auc_score(test[TARGET] == test[TARGET].min(), first)
    require_skill("CatBoost's server", auc, 0.5)


def run(options: Namespace) -> None:
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        environment = {"ANNEALED_API_KEY": secrets.token_urlsafe()}
        server = stack.enter_context(Server(folder, environment=environment))
        process = psutil.Process(server.process.pid)
        key = {"Authorization": f"Bearer {server.api_key}"}
        contests = []
        for name in options.tables or TABLES:
            path = find(options.data, name, "train")
            model = server.train(server.upload(path.read_bytes(), path.name)["id"])
            url = f"{server.url}/v1/models/{model['id']}/predict"
            training, test = (read_frame(options.data, name, half) for half in ("train", "test"))
            (saved := server.folder / name).mkdir()
            peers.prepare_catboost(saved, training.drop(columns=TARGET), training[TARGET])
            peer = stack.enter_context(servers.fastapi("catboost", saved))
            check_peer(peer.url, test)
            for count, connections in LOADS:
                rows = test.drop(columns=TARGET).sample(count, replace=True, random_state=0)
                body, _ = bodies.named(rows)
                contest = {
                    f"annealed, {model['kind']}": Load(url, body, connections, process, key),
                    "FastAPI, CatBoost": Load(peer.url, body, connections, peer.process),
                }
                contests.append((name, count, contest))
        load.pin(process)
        results = [
            {"rows": count, **row}
            for name, count, contest in contests
            for row in race(name, contest, options.rounds, options.seconds)
        ]
        publish("business-serving", results)
