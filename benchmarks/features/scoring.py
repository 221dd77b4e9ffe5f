"""What a trained model is used for, beside the same call on the model file in this process."""

from collections.abc import Callable, Iterator
from functools import partial

import httpx
import pandas as pd

import annealed_engine
from annealed_engine import Model
from annealed_engine.metrics.evaluation import evaluate
from benchmarks.data import TARGET
from benchmarks.features.bench import Bench, Case
from benchmarks.serving import bodies

_REQUEST_CELLS = 2_500_000
_EXPLAINED_ROWS, _ROWS_WITH_REASONS, _REASONS = 100, 5_000, 3
_JSON = {"Content-Type": "application/json"}


def cases(bench: Bench) -> Iterator[Case]:
    ref = bench.model.id
    model = annealed_engine.load(bench.client.export(ref, bench.folder / "model.annealed"))
    features = bench.input.features
    rows = features[: _REQUEST_CELLS // features.shape[1]]
    yield _prediction(bench, ref, model, rows)
    yield _reasons(bench, ref, model, rows[:_ROWS_WITH_REASONS])
    yield _explanation(bench, ref, model, rows[:_EXPLAINED_ROWS])
    yield _batch(bench, ref, model)
    yield _evaluation(bench, ref, model)
    yield from _exports(bench, ref, model)


def _prediction(bench: Bench, ref: str, model: Model, rows: pd.DataFrame) -> Case:
    path = bench.folder / "rows.csv"
    rows.to_csv(path, index=False)
    calls = {
        "engine": lambda: model.predict(rows),
        "HTTP": _posting(bench, f"/v1/models/{ref}/predict", bodies.named(rows)),
        "client": lambda: bench.client.predict(ref, rows),
        "command": lambda: bench.command("predict", ref, path),
    }
    if bench.input.is_numeric:
        calls["/v2"] = _posting(bench, f"/v2/models/{ref}/infer", bodies.binary_tensor(rows))
    return Case("predict", calls)


def _reasons(bench: Bench, ref: str, model: Model, rows: pd.DataFrame) -> Case:
    path, route = bench.folder / "reasons.csv", f"/v1/models/{ref}/predict?reasons={_REASONS}"
    rows.to_csv(path, index=False)
    calls = {
        "engine": lambda: model.reasons(rows, _REASONS),
        "HTTP": _posting(bench, route, bodies.named(rows)),
        "client": lambda: bench.client.predict(ref, rows, reasons=_REASONS),
        "command": lambda: bench.command("predict", ref, path, "--reasons", _REASONS),
    }
    return Case("reasons", calls)


def _explanation(bench: Bench, ref: str, model: Model, rows: pd.DataFrame) -> Case:
    calls = {
        "engine": lambda: model.explain(rows),
        "HTTP": _posting(bench, f"/v1/models/{ref}/explain", bodies.named(rows)),
        "client": lambda: bench.client.explain(ref, rows),
    }
    return Case("explain", calls)


def _batch(bench: Bench, ref: str, model: Model) -> Case:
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


def _evaluation(bench: Bench, ref: str, model: Model) -> Case:
    source, dataset = bench.input.source, bench.dataset
    calls = {
        "engine": lambda: evaluate(model.classifier, source),
        "HTTP": lambda: bench.run_job(f"/v1/models/{ref}/evaluations", dataset_id=dataset.id),
        "client": lambda: bench.client.evaluate(ref, dataset, progress=False),
        "command": lambda: bench.command("evaluate", ref, bench.csv),
    }
    return Case("evaluate", calls)


def _exports(bench: Bench, ref: str, model: Model) -> Iterator[Case]:
    path = bench.folder / "exported"
    makers = {"native": partial(model.save, path)}
    if "text" not in bench.input.train:
        makers |= {"onnx": model.to_onnx, "c": model.to_c}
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


def _posting(bench: Bench, route: str, request: bodies.Request) -> Callable[[], httpx.Response]:
    """The body is made beforehand and the answer is not decoded, so this times the service."""
    content, headers = request
    return partial(bench.request, "POST", route, content=content, headers=headers or _JSON)
