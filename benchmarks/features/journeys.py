"""Whole journeys through a service that has only just started."""

import statistics
import time

import annealed_engine
from benchmarks.data import TARGET
from benchmarks.features import inputs
from benchmarks.features.bench import Bench, serving
from benchmarks.features.inputs import Input
from benchmarks.features.training import ALGORITHMS, settings_of

FIRST_ROWS = 1_000
FASHION_REQUEST = {"algorithm": {"kind": "auto", "max_bytes": 1_000_000}, "time_limit_s": 90}


def warm_up(bench: Bench) -> None:
    """So that no cell is charged for what `first_prediction` measures."""
    tiny = inputs.load("tiny")
    _upload_train_predict(bench, tiny.train.to_csv(index=False), tiny, "maxent")


def _upload_train_predict(bench: Bench, content: str, input: Input, kind: str) -> None:
    dataset_id = bench.server.upload(content)["id"]
    model_id = bench.run_job("/v1/jobs", dataset_id=dataset_id, **settings_of(kind))["model_id"]
    rows = input.test[:1].to_dict("records")
    bench.request("POST", f"/v1/models/{model_id}/predict", json={"rows": rows})


def first_prediction() -> list[dict[str, str]]:
    """From launch until ready, and then at once from the upload to an answer, twice."""
    usual = inputs.load("usual")
    content = usual.train[:FIRST_ROWS].to_csv(index=False)
    steps: dict[str, list[float]] = {}
    for kind in [name for name in ALGORITHMS if name != "auto"]:
        marks = [time.perf_counter()]
        with serving(usual) as bench:
            marks.append(time.perf_counter())
            for _ in range(2):
                _upload_train_predict(bench, content, usual, kind)
                marks.append(time.perf_counter())
        names = "launch to ready", "upload to prediction, at once", "upload to prediction, again"
        for name, began, ended in zip(names, marks, marks[1:], strict=False):
            steps.setdefault(name, []).append(ended - began)
    return [
        {
            "step": name,
            "median, s": f"{statistics.median(times):.2f}",
            "range": f"{min(times):.2f} to {max(times):.2f}",
        }
        for name, times in steps.items()
    ]


def fashion() -> list[dict[str, str]]:
    data = inputs.load("fashion")
    with serving(data) as bench:
        path, began = bench.csv, time.perf_counter()
        dataset = bench.client.upload(path)
        uploaded = time.perf_counter()
        trained = bench.client.train(dataset, TARGET, progress=False, **FASHION_REQUEST)
        ended = time.perf_counter()
        file = bench.client.export(trained, bench.folder / "model.annealed")
        model = annealed_engine.load(file)
        error = (data.test[TARGET] != model.predict(data.test).labels).mean()
        return [
            {
                "model": f"{model.kind}, {model.classifier.members[0].structure.units} units",
                "test error, %": f"{100 * error:.2f}",
                "kB": f"{file.stat().st_size / 1000:,.0f}",
                "upload, s": f"{uploaded - began:.1f}",
                "job, s": f"{ended - uploaded:.1f}",
            }
        ]
