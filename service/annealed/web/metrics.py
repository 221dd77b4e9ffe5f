"""Prometheus metrics, which any HTTP process reports for all of them.

Each process counts in a mapped file of its own, in a folder that `serve` makes and names in
`PROMETHEUS_MULTIPROC_DIR`.
"""

import asyncio
import math
import os
import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import Any, TypeAlias

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Counter, generate_latest
from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.utils import floatToGoString
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from annealed.errors import Unavailable
from annealed.web.dependencies import RuntimeDep, VisibleModels
from annealed.web.roles import may_see_rows

FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
RESERVED_BYTES = 1024 * 1024
"""Written to the file of metrics at the start, so that a full disk cannot deny it a page."""

_DURATIONS, _TALLIED = "annealed_http_request_duration_seconds", "annealed_http_tally"
_BOUNDS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 5, 30, math.inf)
"""In seconds, closest together where predictions fall."""
_SUM = len(_BOUNDS)
# A `Histogram` takes one request at a time, at a tenth of the cost of a prediction. So a counter
# holds the requests of each bucket, and lastly their seconds, and the report makes the histogram.
_TALLIES = Counter(_TALLIED, "", ["method", "route", "status", "slot"], registry=None)

_Labels: TypeAlias = tuple[str, str, int]
"""A request's method, route and status."""

router = APIRouter(tags=["health"])


@cache
def _tally(labels: _Labels, slot: int) -> Counter:
    return _TALLIES.labels(*labels, slot)


class RequestMetrics:
    """Times requests. Those that end in one turn of the event loop are counted in the next."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._ended: dict[_Labels, list[float]] = {}
        # The files would otherwise be sparse, and on a full disk a new page kills the process.
        if folder := os.environ.get(FOLDER_VARIABLE):
            Path(folder, f"counter_{os.getpid()}.db").write_bytes(bytes(RESERVED_BYTES))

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
            if not self._ended:
                asyncio.get_running_loop().call_soon(self._count)
            seconds = self._ended.setdefault((scope["method"], route, status), [])
            seconds.append(time.perf_counter() - started_at)

    def _count(self) -> None:
        while self._ended:
            labels, seconds = self._ended.popitem()
            slots = [bisect_left(_BOUNDS, each) for each in seconds]
            for slot in set(slots):
                _tally(labels, slot).inc(slots.count(slot))
            _tally(labels, _SUM).inc(sum(seconds))


def _describe_requests(tallies: Metric) -> Iterator[Metric]:
    """The histogram of the requests' durations, and their count."""
    names = ["method", "route", "status"]
    slots: dict[tuple[str, ...], list[float]] = defaultdict(lambda: [0.0] * (_SUM + 1))
    for _, labels, value, *_ in tallies.samples:
        slots[tuple(labels[name] for name in names)][int(labels["slot"])] = value
    described = "From a request's headers to the end of its answer."
    durations = HistogramMetricFamily(_DURATIONS, described, labels=names)
    requests = CounterMetricFamily("annealed_http_requests", "Requests answered.", labels=names)
    for values, (*counts, seconds) in slots.items():
        buckets = list(zip(map(floatToGoString, _BOUNDS), accumulate(counts), strict=True))
        durations.add_metric(values, buckets, seconds)
        requests.add_metric(values, sum(counts))
    yield from (durations, requests)


@dataclass(frozen=True)
class _Report:
    """All metrics or, given `models`, the samples whose label `model` is one of those."""

    collectors: Iterable[Callable[[], Iterable[Metric]]]
    models: Collection[str] | None

    def collect(self) -> Iterator[Metric]:
        for family in self._families():
            if self.models is not None:
                family.samples = [s for s in family.samples if s.labels.get("model") in self.models]
            if family.samples or self.models is None:
                yield family

    def _families(self) -> Iterator[Metric]:
        families: Iterable[Metric] = MultiProcessCollector(None).collect()  # type: ignore[no-untyped-call]
        for family in families:
            yield from _describe_requests(family) if family.name == _TALLIED else [family]
        for collect in self.collectors:
            with suppress(Unavailable):
                yield from collect()


@router.get("/metrics", response_class=PlainTextResponse)
def report_metrics(runtime: RuntimeDep, names: VisibleModels, request: Request) -> Response:
    """For Prometheus. The figures of jobs are left out while the database is away.

    A key that is held to some models gets the figures of those alone.
    """
    private = runtime.private_collectors if may_see_rows(request.scope) else []
    text = generate_latest(_Report([*runtime.collectors, *private], names))
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)
