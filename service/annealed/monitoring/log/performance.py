"""Each version's metrics on the logged rows that have feedback, in all and over time."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from annealed.errors import NotFound
from annealed.models import service as models
from annealed.models.tables import LISTED_METRICS
from annealed.monitoring.log import log_files
from annealed.monitoring.log.formats import Header, from_microseconds, unpack
from annealed.monitoring.log.join import JoinedRows, LatestLabels
from annealed.monitoring.log.schemas import (
    Interval,
    Performance,
    PeriodPerformance,
    VersionPerformance,
)
from annealed.store.backend import Backend
from annealed.web.window import Window
from annealed_engine.metrics.evaluation import measure_classifier
from annealed_engine.metrics.summary import measure


def report(backend: Backend, name: str, window: Window, interval: Interval) -> Performance:
    with log_files.reading(backend, name, window) as contents:
        labels = LatestLabels(contents.files)
        versions = {file.version for file in contents.files if file.version is not None}
        items = [
            _of_version(backend, name, version, contents, labels, interval)
            for version in sorted(versions, reverse=True)
        ]
    return Performance(items=list(filter(None, items)))


def _of_version(
    backend: Backend,
    name: str,
    version: int,
    contents: log_files.Contents,
    labels: LatestLabels,
    interval: Interval,
) -> VersionPerformance | None:
    own = [file for file in contents.files if file.version == version]
    header = own[0].read_header()
    rows = JoinedRows(own, labels, header)
    if not (count := len(rows)):
        return None
    classes, end = labels.classes_by(header), 0
    truth, decisions = np.empty((2, count), np.int32)
    probabilities = np.empty((count, len(header.classes)), np.float32)
    starts = np.empty(count, np.int64)
    for _, table in rows.read(["case", "decision", "probabilities"]):
        span = slice(end, end := end + len(table))
        truth[span], decisions[span] = classes[labels.look_up(table)], table["decision"].to_numpy()
        probabilities[span] = unpack(table["probabilities"], np.float32)
        starts[span] = find_starts(table["at"].to_numpy(), interval)

    measured = _choose_measure(backend, f"{name}@{version}", header)
    whole, periods = measured(truth, decisions, probabilities), []
    for start in np.unique(starts).tolist():
        part = np.flatnonzero(starts == start)
        metrics = whole
        if len(part) < count:
            metrics = measured(truth[part], decisions[part], probabilities[part])
        scalars = {each: metrics[each] for each in LISTED_METRICS}
        periods.append(
            PeriodPerformance(start=from_microseconds(start), rows=len(part), metrics=scalars)
        )
    return VersionPerformance(
        version=version,
        rows=count,
        logged_rows=rows.logged_rows,
        metrics=whole,
        periods=periods,
        warnings=contents.warnings,
    )


def _choose_measure(backend: Backend, ref: str, header: Header) -> Callable[..., dict[str, Any]]:
    """The function that gives metrics: by the version's costs and positive class, if it exists."""
    try:
        return partial(measure_classifier, models.open_for_measuring(backend, ref))
    except NotFound:
        return partial(measure, classes=header.classes)


def find_starts(microseconds: NDArray[np.int64], interval: Interval) -> NDArray[np.int64]:
    """When the day, week or month of each time began."""
    days = microseconds.astype("datetime64[us]").astype("datetime64[D]")
    if interval == "week":
        days = np.busday_offset(days, 0, roll="backward", weekmask="Mon")
    starts = days.astype("datetime64[M]") if interval == "month" else days
    return starts.astype("datetime64[us]").astype(np.int64)
