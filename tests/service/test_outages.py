"""PostgreSQL and S3 going away and coming back under a running service."""

import time
from contextlib import contextmanager

import pytest

from annealed.store.storage import StoredFile
from tests.backends import shared_environment
from tests.server import wait_until
from tests.service.job_helpers import (
    IMPATIENT,
    LONG,
    QUICK,
    ROW,
    assert_nothing_lost,
    await_event,
    database_of,
    endless_job,
    noisy_table,
)

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def server(make_server, postgres, s3):
    with make_server(environment=IMPATIENT | shared_environment(postgres, s3)) as server:
        yield server


@pytest.fixture(scope="module")
def dataset(server):
    dataset = server.upload(noisy_table(5000))
    server.train(dataset["id"], model_name="loaded", **QUICK)
    return dataset


@contextmanager
def away(backend, server, code):
    """Stop a backend for the block. A model that is loaded must predict throughout."""
    model = server.client.get("/v1/models/loaded").json()

    def assert_predicts():
        answer = server.client.post(f"/v1/models/{model['name']}/predict", json={"rows": [ROW]})
        assert answer.json()["model_id"] == model["id"]

    assert_predicts()
    backend.stop()
    try:
        assert server.client.get("/readyz").json()["code"] == code
        assert server.client.get("/healthz").status_code == 200
        refusal = server.client.post("/v1/datasets", json={"rows": [ROW]})
        assert (refusal.status_code, refusal.json()["code"]) == (503, code)
        assert "Retry-After" in refusal.headers
        assert_predicts()
        yield
        assert_predicts()
    finally:
        backend.start()
    wait_until(server.is_ready)


def is_waiting(server, job):
    waits = server.records("waiting for an outage to end")
    return job["id"] in {record.get("job_id") for record in waits}


def test_a_job_outlasts_a_database_that_is_away_for_longer_than_its_lease(
    server, dataset, postgres
):
    with endless_job(server, dataset) as job:
        step = await_event(server, job, "progress")

        with away(postgres, server, "database_unavailable"):
            time.sleep(1.5 * IMPATIENT["ANNEALED_LEASE_S"])

        server.train(dataset["id"], **QUICK)
        assert server.job(job["id"])["progress"] > step.data["progress"]
        assert server.job(job["id"])["attempt"] == 1
    assert_nothing_lost(server)


def test_a_model_that_is_ready_while_the_storage_is_away_is_stored_when_it_returns(
    server, dataset, s3
):
    job = server.submit(dataset["id"], **LONG)
    await_event(server, job, "progress")

    with away(s3, server, "storage_unavailable"):
        wait_until(lambda: is_waiting(server, job))

    assert server.finish(job)["attempt"] == 1
    assert_nothing_lost(server)


def test_a_job_that_cannot_read_its_dataset_waits_for_the_storage(server, dataset, s3):
    with endless_job(server, dataset), endless_job(server, dataset) as second:
        await_event(server, second, "progress")
        job = server.submit(dataset["id"], **QUICK)
        s3.stop()
    try:
        wait_until(lambda: is_waiting(server, job))
    finally:
        s3.start()

    server.finish(job)
    assert_nothing_lost(server)


def test_the_parts_of_an_upload_that_was_cut_short_are_swept(server, s3):
    files, key = s3.filesystem(), "datasets/cut-short.parquet"
    bucket, _, prefix = server.environment["ANNEALED_STORAGE_URL"][len("s3://") :].partition("/")
    files.call_s3("create_multipart_upload", Bucket=bucket, Key=f"{prefix}/{key}")
    assert files.list_multipart_uploads(bucket)

    with database_of(server) as database, database.write() as session:
        session.add(StoredFile(key=key, state="pending"))

    wait_until(lambda: not files.list_multipart_uploads(bucket), timeout=30)
