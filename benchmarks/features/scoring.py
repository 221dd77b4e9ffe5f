"""What a trained model is used for, beside the same call on the model file in this process."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd

import annealed_engine
from annealed_engine.metrics.evaluation import evaluate
from benchmarks.data import TARGET
from benchmarks.features import peers
from benchmarks.features.bench import Bench, Case
from benchmarks.features.training import settings_of
from benchmarks.serving import bodies

KIND = "mlp"
_REQUEST_CELLS = 2_500_000
_EXPLAINED_ROWS = 100
_JSON = {"Content-Type": "application/json"}


def cases(bench: Bench) -> Iterator[Case]:
    settings = settings_of(KIND)
    estimator = annealed_engine.MLPClassifier(units=peers.UNITS, validation="none")
    estimator.fit(bench.input.features, bench.input.train[TARGET])
    ref = bench.client.train(bench.dataset, progress=False, **settings).id
    model = annealed_engine.load(bench.client.export(ref, bench.folder / "model.annealed"))
    yield _prediction(bench, ref, model, estimator)
    yield _batch(bench, ref, model)
    yield _evaluation(bench, ref, model)
    yield _explanation(bench, ref, model, estimator)
    yield from _exports(bench, ref, model)


def _prediction(bench: Bench, ref: str, model: annealed_engine.Model, estimator: Any) -> Case:
    features = bench.input.features
    rows = features[: _REQUEST_CELLS // features.shape[1]]
    path = bench.folder / "rows.csv"
    rows.to_csv(path, index=False)
    calls = {
        "engine": lambda: model.predict(rows),
        "estimator": lambda: estimator.predict_proba(rows),
        "HTTP": _posting(bench, f"/v1/models/{ref}/predict", bodies.named(rows)),
        "client": lambda: bench.client.predict(ref, rows),
        "command": lambda: bench.command("predict", ref, path),
    }
    if bench.input.is_numeric:
        calls["/v2"] = _posting(bench, f"/v2/models/{ref}/infer", bodies.binary_tensor(rows))
    return Case("predict", calls)


def _batch(bench: Bench, ref: str, model: annealed_engine.Model) -> Case:
    rows, dataset, path = bench.input.features, bench.dataset, bench.folder / "scored.parquet"

    def score_and_save() -> None:
        labels, probabilities, _ = model.predict(rows)
        pd.DataFrame(probabilities, columns=model.classes).assign(label=labels).to_parquet(path)

    def post_and_download() -> None:
        result = bench.run_job(f"/v1/models/{ref}/batches", dataset_id=dataset.id)
        bench.request("GET", result["url"], params={"format": "parquet"})

    calls = {
        "engine": score_and_save,
        "HTTP": post_and_download,
        "client": lambda: bench.client.batch(ref, dataset, path, progress=False),
        "command": lambda: bench.command("predict", ref, bench.csv, "--keep", TARGET),
    }
    return Case("batch", calls)


def _evaluation(bench: Bench, ref: str, model: annealed_engine.Model) -> Case:
    source, dataset = bench.input.source, bench.dataset
    calls = {
        "engine": lambda: evaluate(model.classifier, source),
        "HTTP": lambda: bench.run_job(f"/v1/models/{ref}/evaluations", dataset_id=dataset.id),
        "client": lambda: bench.client.evaluate(ref, dataset, progress=False),
        "command": lambda: bench.command("evaluate", ref, bench.csv),
    }
    return Case("evaluate", calls)


def _explanation(bench: Bench, ref: str, model: annealed_engine.Model, estimator: Any) -> Case:
    rows = bench.input.features[:_EXPLAINED_ROWS]
    calls = {
        "engine": lambda: model.explain(rows),
        "estimator": lambda: estimator.explain(rows),
        "HTTP": _posting(bench, f"/v1/models/{ref}/explain", bodies.named(rows)),
        "client": lambda: bench.client.explain(ref, rows),
    }
    return Case("explain", calls)


def _exports(bench: Bench, ref: str, model: annealed_engine.Model) -> Iterator[Case]:
    path = bench.folder / "exported"
    makers = {"native": partial(model.save, path)}
    if "text" not in bench.input.train:
        makers["onnx"] = model.to_onnx
    if bench.input.is_numeric:
        makers["c"] = model.to_c
    for name, make in makers.items():
        route = f"/v1/models/{ref}/export"
        calls = {
            "engine": make,
            "HTTP": partial(bench.request, "GET", route, params={"format": name}),
            "client": partial(bench.client.export, ref, path, format=name),
            "command": partial(
                bench.command, "models", "export", ref, path, "--format", name, "--force"
            ),
        }
        yield Case(f"export {name}", calls)


def _posting(bench: Bench, route: str, request: bodies.Request) -> Any:
    """The body is made beforehand and the answer is not decoded, so this times the service."""
    content, headers = request
    return partial(bench.request, "POST", route, content=content, headers=headers or _JSON)
