"""The Prometheus metrics of jobs. Jobs run anywhere, so their figures come from the database."""

from prometheus_client.core import GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.utils import floatToGoString

from annealed.jobs.durations import read_durations
from annealed.jobs.service import count_by_status
from annealed.store.database import Database


def collect_metrics(database: Database) -> tuple[Metric, Metric]:
    with database.read() as session:
        unfinished, ended = count_by_status(session), read_durations(session)
    depth = GaugeMetricFamily("annealed_jobs", "Unfinished jobs.", labels=["status"])
    for status, count in unfinished.items():
        depth.add_metric([status], count)
    durations = HistogramMetricFamily(
        "annealed_job_duration_seconds", "From start to end.", labels=["type", "status"]
    )
    for labels, (within, seconds) in ended.items():
        buckets = [(floatToGoString(bound), jobs) for bound, jobs in within.items()]  # type: ignore[no-untyped-call]
        durations.add_metric(labels, buckets, seconds)
    return depth, durations
