"""What only the service does: versions, reports, promotion, logs and joined datasets."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any

from benchmarks.data import TARGET
from benchmarks.features.bench import Bench, Case
from benchmarks.features.training import settings_of
from tests.server import wait_until

_PAGE = 100


def model_cases(bench: Bench) -> Iterator[Case]:
    client, models, ref = bench.client, bench.client.models, bench.model.id
    get, page = partial(bench.request, "GET"), bench.folder / "report.html"
    path = f"/v1/models/{ref}"
    case = partial(_case, bench)
    yield case("show", partial(get, path), partial(models.get, ref), "models", "show", ref)
    yield case(
        "effects",
        partial(get, f"{path}/effects"),
        lambda: list(models.effects(ref)),
        *("models", "effects", ref),
    )
    yield case(
        "held-out rows",
        partial(get, f"{path}/held-out"),
        lambda: list(islice(models.held_out(ref), _PAGE)),
        *("models", "held-out", ref, "--limit", _PAGE),
    )
    if bench.model.positive_class is not None:
        yield case(
            "thresholds",
            partial(get, f"{path}/thresholds"),
            partial(models.thresholds, ref),
            *("models", "thresholds", ref),
        )
    decision = {"min_confidence": 0.6}
    yield case(
        "new version",
        partial(bench.request, "POST", f"{path}/versions", json={"decision": decision}),
        partial(models.decide, ref, decision),
        *("models", "decide", ref, "--min-confidence", 0.6),
    )
    yield case(
        "report",
        partial(get, f"{path}/report"),
        partial(models.report, ref, page),
        *("models", "report", ref, page, "--force"),
    )

    dataset, fresh = bench.dataset, client.upload(bench.input.test)
    models.set_alias(ref, "production")
    promote = {"alias": "production", "dataset_id": fresh.id}
    settings = settings_of("maxent") | {"model_name": bench.model.name, "promote": promote}
    yield case(
        "train maxent and promote",
        partial(bench.run_job, "/v1/jobs", dataset_id=dataset.id, **settings),
        partial(client.train, dataset, progress=False, **settings),
    )
    yield case(
        "concat",
        partial(bench.request, "POST", "/v1/datasets", json={"concat": [dataset.id, fresh.id]}),
        partial(client.datasets.concat, [dataset, fresh]),
    )


def log_cases(bench: Bench) -> Iterator[Case]:
    """Every training row is served and logged once, and is then given its label."""
    client, logs, name, ref = bench.client, bench.client.logs, bench.model.name, bench.model.id
    labels, file = bench.input.train[TARGET], bench.folder / "labels.csv"
    labels.rename_axis("id").to_csv(file, header=["label"])
    logs.start(name, retention_days=1)
    client.predict(ref, bench.input.features, ids=labels.index)
    wait_until(lambda: (log := logs.get(name)).rows + log.dropped_rows == len(labels))

    get, post = partial(bench.request, "GET"), partial(bench.request, "POST")
    path, case = f"/v1/models/{name}", partial(_case, bench)
    as_csv = {"content": file.read_bytes(), "headers": {"Content-Type": "text/csv"}}
    logs.feedback(name, file)
    yield case(
        "drift",
        partial(get, f"/v1/models/{ref}/drift"),
        partial(client.models.drift, ref),
        *("drift", ref),
    )
    yield case(
        "performance",
        partial(get, f"{path}/performance"),
        partial(logs.performance, name),
        *("log", "performance", name),
    )
    yield case(
        "dataset from the log",
        partial(post, "/v1/datasets", json={"from_log": {"model": name, "labelled": True}}),
        partial(client.datasets.from_log, name, labelled=True),
        *("log", "dataset", name, "--labelled"),
    )
    # Last, since each run adds to the feedback that the others read.
    yield case(
        "feedback",
        partial(post, f"{path}/feedback", **as_csv),
        partial(logs.feedback, name, labels),
        *("log", "feedback", name, file),
    )
    logs.delete(name)


def _case(
    bench: Bench, name: str, http: Callable[[], Any], client: Callable[[], Any], *command: Any
) -> Case:
    calls = {"HTTP": http, "client": client}
    return Case(name, calls | ({"command": partial(bench.command, *command)} if command else {}))
