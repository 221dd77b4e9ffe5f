"""The first prediction of a service that has only just started."""

import statistics
import time
from itertools import pairwise

from benchmarks.features import inputs
from benchmarks.features.bench import Bench, serving
from benchmarks.features.training import settings_of
from benchmarks.report import Row

_STEPS = "launch to ready", "upload to prediction, at once", "upload to prediction, again"


def first_prediction() -> list[Row]:
    """Three launches on an empty folder, each of which trains another kind."""
    small = inputs.load("small")
    content, rows = small.train.to_csv(index=False), small.test[:1].to_dict("records")
    launches = []
    for kind in ("maxent", "mlp", "trees"):
        marks = [time.perf_counter()]
        with serving() as (server, client):
            marks.append(time.perf_counter())
            bench = Bench(small, server, client)
            for _ in _STEPS[1:]:
                dataset_id = server.upload(content)["id"]
                made = bench.run_job("/v1/jobs", dataset_id=dataset_id, **settings_of(kind))
                bench.request("POST", f"/v1/models/{made['model_id']}/predict", json={"rows": rows})
                marks.append(time.perf_counter())
        launches.append([ended - began for began, ended in pairwise(marks)])
    return [
        {
            "step": step,
            "seconds": statistics.median(times),
            "least_seconds": min(times),
            "most_seconds": max(times),
        }
        for step, *times in zip(_STEPS, *launches, strict=True)
    ]
