"""What drift and the log cost one-row requests: copies of a model with and without, in turns."""

import tempfile
import time
from argparse import Namespace
from dataclasses import replace
from itertools import product
from statistics import median
from uuid import uuid4

import psutil

from annealed_engine.export import native
from benchmarks.data import TARGET, find, read_frame
from benchmarks.report import table
from benchmarks.serving import bodies, load
from tests.orchard import import_model
from tests.server import Server

CONNECTIONS = (16, 1)


def run(options: Namespace) -> str:
    lines = []
    with tempfile.TemporaryDirectory() as folder, Server(folder, "--workers", 1) as server:
        for name in options.tables:
            path = find(options.data, name, "train")
            dataset = server.upload(path.read_bytes(), path.name)["id"]
            settings = {"algorithm": {"kind": options.kind}, "validation": {"method": "none"}}
            server.train(dataset, model_name=name, **settings)
            file = server.client.get(f"/v1/models/{name}/export").content
            classifier = native.load(file)
            import_model(server, native.dump(replace(classifier, profile=None)), f"{name}-bare")
            import_model(server, file, f"{name}-logged")
            log = {"retention_days": 1}
            server.client.put(f"/v1/models/{name}-logged/log", json=log).raise_for_status()
        load.pin(psutil.Process(server.process.pid))
        (process,) = server.children("http")
        for name in options.tables:
            body = bodies.named(read_frame(options.data, name, "test").drop(columns=TARGET)[:1])[0]
            with_id = body[:-1] + b',"ids":["%b"]}' % str(uuid4()).encode()
            pairs = {
                "drift": {f"{name}-bare": body, name: body},
                "log": {name: body, f"{name}-logged": with_id},
            }
            for (cost, pair), connections in product(pairs.items(), CONNECTIONS):
                if cost in options.of:
                    loads = [
                        load.Load(
                            f"{server.url}/v1/models/{ref}/predict", sent, connections, process
                        )
                        for ref, sent in pair.items()
                    ]
                    lines.append([name, cost, connections, *compare(loads, options)])
            started = time.perf_counter()
            rows = server.client.get(f"/v1/models/{name}/drift").json()["rows"]
            print(f"/drift of {name}: {rows:,} rows in {time.perf_counter() - started:.2f} s")
    figures = ["requests/s without", "with", "change", "CPU µs without", "with", "change"]
    return table(["table", "cost of", "connections", *figures], lines)


def compare(loads: list[load.Load], options: Namespace) -> list[str]:
    """Medians over the rounds, and the median of each round's change."""
    for each in loads:
        load.run(each, 1)
    rounds = [[load.run(each, options.seconds) for each in loads] for _ in range(options.rounds)]
    shown = []
    for figure in ("rate", "cpu_us"):
        pairs = [[getattr(each, figure) for each in both] for both in rounds]
        shown += [f"{median(side):,.0f}" for side in zip(*pairs, strict=True)]
        shown.append(f"{median(counted / bare for bare, counted in pairs) - 1:+.1%}")
    return shown
