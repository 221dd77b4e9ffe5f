"""Prometheus metrics, which any HTTP process reports for all of them.

Each process counts in a mapped file of its own, in a folder that `serve` makes and names in
`PROMETHEUS_MULTIPROC_DIR`.
"""

import os
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from copy import copy
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Counter, Histogram, generate_latest
from prometheus_client.core import CounterMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from annealed.errors import Unavailable
from annealed.web.dependencies import RuntimeDep, VisibleModels

FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
RESERVED_BYTES = 512 * 1024
"""Written to each file of metrics at the start, so that a full disk cannot deny it a page."""

_DURATIONS = Histogram(
    "annealed_http_request_duration_seconds",
    "From a request's headers to the end of its answer.",
    ["method", "route", "status"],
    buckets=(0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 5, 30),
    registry=None,
)
_PREDICTIONS = Counter(
    "annealed_predictions", "Rows answered online.", ["model", "version"], registry=None
)

router = APIRouter(tags=["health"])


@cache
def _durations(method: str, route: str, status: int) -> Histogram:
    return _DURATIONS.labels(method, route, status)


@lru_cache(maxsize=4096)
def _predictions(name: str, version: int) -> Counter:
    return _PREDICTIONS.labels(name, version)


def count_predictions(name: str, version: int, rows: int) -> None:
    _predictions(name, version).inc(rows)


class Monitoring:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        # The files would otherwise be sparse, and on a full disk a new page kills the process.
        if folder := os.environ.get(FOLDER_VARIABLE):
            for kind in ("counter", "histogram"):
                Path(folder, f"{kind}_{os.getpid()}.db").write_bytes(bytes(RESERVED_BYTES))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started_at = time.perf_counter()
        status = 500

        def send_noting_status(message: Message) -> Any:
            nonlocal status
            status = message.get("status", status)
            return send(message)

        try:
            return await self._app(scope, receive, send_noting_status)
        finally:
            route = getattr(scope.get("route"), "path", "unmatched")
            _durations(scope["method"], route, status).observe(time.perf_counter() - started_at)


class _Report:
    def __init__(self, collectors: Iterable[Callable[[], Iterable[Metric]]]) -> None:
        self._collectors = collectors

    def collect(self) -> Iterator[Metric]:
        families: Iterable[Metric] = MultiProcessCollector(None).collect()  # type: ignore[no-untyped-call]
        requests = CounterMetricFamily("annealed_http_requests", "Requests answered.")
        for family in families:
            yield family
            # Counting these apart from their durations would slow every request.
            for name, labels, value, *_ in family.samples:
                if name == "annealed_http_request_duration_seconds_count":
                    requests.add_sample("annealed_http_requests_total", labels, value)
        yield requests
        for collect in self._collectors:
            with suppress(Unavailable):
                yield from collect()


class _AboutModels:
    """The samples of a report whose label `model` is one of some names."""

    def __init__(self, report: _Report, names: Collection[str]) -> None:
        self._report = report
        self._names = names

    def collect(self) -> Iterator[Metric]:
        for family in self._report.collect():
            kept = copy(family)
            kept.samples = [s for s in family.samples if s.labels.get("model") in self._names]
            if kept.samples:
                yield kept


@router.get("/metrics", response_class=PlainTextResponse)
def report_metrics(runtime: RuntimeDep, names: VisibleModels, request: Request) -> Response:
    """For Prometheus. The figures of jobs are left out while the database is away.

    A key that is held to some models gets the figures of those alone.
    """
    is_trusted = request.scope.get("role") in ("train", "admin")
    report = _Report([*runtime.collectors, *(runtime.private_collectors if is_trusted else ())])
    text = generate_latest(report if names is None else _AboutModels(report, names))
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)
