"""How long jobs took, counted as each ends, and reported as a Prometheus histogram."""

import math
from collections import defaultdict

from prometheus_client.core import HistogramMetricFamily, Metric
from prometheus_client.utils import floatToGoString
from sqlalchemy import select
from sqlalchemy.orm import Session

from annealed.jobs.tables import DurationsRow, JobRow

BOUNDS_S = (0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000, 3600, math.inf)
"""About threefold apart, from a tiny job to an hour. Stored rows hold these, so they must stay."""


def count_duration(session: Session, job: JobRow) -> None:
    if job.started_at is None or job.finished_at is None:
        return
    # The two times may come from two machines' clocks.
    seconds = max((job.finished_at - job.started_at).total_seconds(), 0)
    bound_s = next(bound for bound in BOUNDS_S if seconds <= bound)
    bucket = {"type": job.type, "status": job.status, "bound_s": bound_s}
    row = session.get(DurationsRow, bucket) or DurationsRow(**bucket, jobs=0, seconds=0)
    row.jobs += 1
    row.seconds += seconds
    session.add(row)


def read_durations(session: Session) -> Metric:
    groups: dict[tuple[str, str], list[DurationsRow]] = defaultdict(list)
    for row in session.scalars(select(DurationsRow)):
        groups[row.type, row.status].append(row)
    histogram = HistogramMetricFamily(
        "annealed_job_duration_seconds", "From start to end.", labels=["type", "status"]
    )
    for labels, rows in groups.items():
        buckets = [
            (floatToGoString(bound), sum(row.jobs for row in rows if row.bound_s <= bound))  # type: ignore[no-untyped-call]
            for bound in BOUNDS_S
        ]
        histogram.add_metric(labels, buckets, sum(row.seconds for row in rows))
    return histogram
