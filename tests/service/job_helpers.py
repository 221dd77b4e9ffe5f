"""Jobs to test with, and what must be true of a service once its jobs have ended."""

import json
from collections import Counter
from contextlib import contextmanager
from typing import NamedTuple

import fsspec
import numpy as np
import pytest
from sqlalchemy import select

from annealed.jobs.tables import EventRow, JobRow, PinRow
from annealed.models.tables import ModelRow
from annealed.settings import Settings
from annealed.store.database import Database
from annealed.store.storage import StoredFile
from annealed.store.tables import metadata
from tests.backends import s3_filesystem
from tests.server import wait_until

ENDED = ("succeeded", "failed", "cancelled")
ROW = {"a": 0.5, "b": -1.0, "c": 2.0}

QUICK = {"algorithm": {"kind": "maxent"}, "validation": {"method": "none"}}
SLOW_COOLING = {
    "kind": "prototype",
    "prototypes_per_class": 24,
    "start": "centroid",
    "schedule": {"beta_start": 0.001, "beta_end": 100_000, "factor": 1.01},
}
ENDLESS = {"algorithm": SLOW_COOLING, "validation": {"method": "none"}}
"""It goes on for minutes, reporting and offering a checkpoint at each temperature."""
LONG = {
    "algorithm": SLOW_COOLING
    | {"prototypes_per_class": 8, "schedule": {"beta_start": 0.01, "beta_end": 100, "factor": 1.2}},
    "validation": {"method": "none"},
}
"""The same for a few seconds: long enough to interrupt, short enough to wait for."""
ENDLESS_SEARCH = {"algorithm": SLOW_COOLING, "validation": {"folds": 4}}

IMPATIENT = {
    "ANNEALED_LEASE_S": 4,
    "ANNEALED_CHECKPOINT_INTERVAL_S": 0.2,
    "ANNEALED_ABANDONED_AFTER_S": 2,
}


def noisy_table(rows, seed=0):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(rows, 3))
    is_yes = points[:, 0] + points[:, 1] * points[:, 2] + rng.normal(size=rows) > 0
    lines = (
        f"{a:.4f},{b:.4f},{c:.4f},{'yes' if yes else 'no'}"
        for (a, b, c), yes in zip(points, is_yes, strict=True)
    )
    return "\n".join(["a,b,c,label", *lines])


class Event(NamedTuple):
    number: int
    type: str
    data: dict


def events(server, job, after=0):
    """The job's events as they come, until its stream closes."""
    path, headers = f"/v1/jobs/{job['id']}/events", {"Last-Event-ID": str(after)}
    with server.client.stream("GET", path, headers=headers) as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        fields = {}
        for line in response.iter_lines():
            name, _, value = line.partition(": ")
            fields[name] = value
            if name == "data":
                yield Event(int(fields["id"]), fields["event"], json.loads(value))


def await_event(server, job, kind, after=0, **expected):
    for event in events(server, job, after):
        if event.type == kind and expected.items() <= event.data.items():
            return event
    raise AssertionError(f"no {kind} event with {expected}: {server.job(job['id'])}")


def cancel(server, job):
    assert server.client.post(f"/v1/jobs/{job['id']}/cancel").status_code == 200
    assert server.job(job["id"], wait=120)["status"] == "cancelled"


@contextmanager
def endless_job(server, dataset, settings=ENDLESS):
    job = server.submit(dataset["id"], **settings)
    try:
        yield job
    finally:
        cancel(server, job)


def worker_of(server, job):
    """The process that has the job's latest attempt."""
    started = [each for each in server.records("job started") if each["job_id"] == job["id"]]
    (worker,) = [each for each in server.children("worker") if each.pid == started[-1]["pid"]]
    return worker


@contextmanager
def database_of(server):
    url = server.environment.get("ANNEALED_DATABASE_URL")
    database = Database(Settings(data_dir=server.data_dir, database_url=url or None))
    try:
        yield database
    finally:
        database.close()


def list_keys(backend):
    file_store = backend.storage.file_store
    return find_keys(file_store.filesystem, file_store.root)


def find_keys(filesystem, root):
    # On S3 a folder that has been emptied may list itself.
    return {path.removeprefix(f"{root}/") for path in filesystem.find(root) if path != root}


def stored_keys(server):
    if url := server.environment.get("ANNEALED_STORAGE_URL"):
        return find_keys(s3_filesystem(server.environment), url.removeprefix("s3://"))
    return find_keys(fsspec.filesystem("file"), str(server.data_dir / "files"))


@pytest.fixture(autouse=True)
def lose_nothing(server):
    """Imported by a module, this checks the service after each of its tests."""
    yield
    assert_nothing_lost(server)


def assert_nothing_lost(server):
    """Every job ends exactly once, every model loads, and no file is orphaned. Returns the jobs."""
    with database_of(server) as database:

        def have_all_ended():
            assert server.process.poll() is None, server.log[-4000:]
            with database.read() as session:
                return not session.scalar(select(JobRow.id).where(JobRow.status.not_in(ENDED)))

        wait_until(have_all_ended, timeout=900, interval=0.2)
        with database.read() as session:
            jobs = session.scalars(select(JobRow)).all()
            models = session.scalars(select(ModelRow)).all()
            history = session.scalars(select(EventRow)).all()
            assert not session.scalars(select(PinRow)).all()

        def files_match():
            columns = [c for table in metadata.tables.values() for c in table.columns]
            with database.read() as session:
                rows = set(session.scalars(select(StoredFile.key)))
                named = [select(c) for c in columns if c.name.endswith("_key")]
                wanted = {key for query in named for key in session.scalars(query) if key}
            return wanted == rows == stored_keys(server)

        wait_until(files_match, interval=0.3)

    endings = [e for e in history if e.type == "status" and e.data["status"] in ENDED]
    assert Counter((e.job_id, e.number) for e in endings) == {
        (job.id, job.event_count): 1 for job in jobs
    }
    trained = [job for job in jobs if job.type == "train" and job.status == "succeeded"]
    assert Counter((model.job_id, model.id) for model in models) == {
        (job.id, job.result["model_id"]): 1 for job in trained
    }
    for model in models:
        answer = server.client.post(f"/v1/models/{model.id}/predict", json={"rows": [ROW]})
        assert answer.status_code == 200, answer.text
    return jobs
