"""Many kills, and many jobs. Each runs on SQLite with a folder, and on PostgreSQL with S3."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from uuid import uuid4

import httpx
import psutil
import pytest

from tests.backends import shared_environment
from tests.server import is_alive, wait_until
from tests.service.job_helpers import IMPATIENT, QUICK, assert_nothing_lost, noisy_table

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1500)]
VICTIMS = ["worker"] * 5 + ["scheduler"] * 2 + ["http"] * 2 + ["everything"]


@pytest.fixture(params=["local", "shared"])
def backend(request):
    if request.param == "local":
        return {"ANNEALED_DATABASE_URL": "", "ANNEALED_STORAGE_URL": ""}
    return shared_environment(request.getfixturevalue("postgres"), request.getfixturevalue("s3"))


def insist(server, path, **request):
    """Repeat a call under one key until it is accepted, as a careful client would."""
    headers = {"Idempotency-Key": uuid4().hex}

    def attempt():
        with suppress(httpx.TransportError):
            response = server.client.post(path, headers=headers, **request)
            assert response.status_code in (201, 202, 429, 503), response.text
            return response.is_success and response.json()

    return wait_until(attempt, timeout=900, interval=0.2)


def test_fifty_kills_under_a_stream_of_jobs_lose_nothing(start_server, backend):
    limits = {"ANNEALED_MAX_QUEUED_JOBS": 4}
    server = start_server("--http-processes", 2, environment=IMPATIENT | limits | backend)
    done = threading.Event()

    def stream_jobs():
        jobs = []
        while not done.is_set():
            table = noisy_table(300, seed=len(jobs))
            dataset = insist(server, "/v1/datasets", files={"file": ("stream.csv", table)})
            for settings in (QUICK, {"algorithm": {"kind": "maxent"}}, {"time_limit_s": 1}):
                request = {"dataset_id": dataset["id"], "target": "label", **settings}
                jobs.append(insist(server, "/v1/jobs", json=request))
        return jobs

    rng = random.Random(0)
    with ThreadPoolExecutor() as threads:
        stream = threads.submit(stream_jobs)
        try:
            for victim in rng.sample(VICTIMS * 5, 50):
                # Each kill comes at a random moment after work has begun again.
                started = len(server.records("job started"))
                wait_until(
                    lambda n=started: len(server.records("job started")) > n or stream.done()
                )
                time.sleep(rng.uniform(0, 0.5))
                kill(server, victim, rng)
        finally:
            done.set()
        accepted = stream.result()

    wait_until(server.is_ready)
    jobs = assert_nothing_lost(server)
    assert sorted(job.id for job in jobs) == sorted(job["id"] for job in accepted)
    # A job fails only by the rules: its worker was the victim three times running, or a starved
    # machine spent its one second before it had learned anything.
    failures = {(job.error["code"], job.crashes) for job in jobs if job.status != "succeeded"}
    assert {each for each in failures if each[0] != "time_limit_too_short"} <= {("worker_lost", 3)}
    assert sum(job.attempt > 1 and job.status == "succeeded" for job in jobs) >= 5


def kill(server, victim, rng):
    if victim == "everything":
        processes = server.descendants()
        server.kill()
        wait_until(lambda: not any(map(is_alive, processes)))
        server.launch()
    else:
        with suppress(psutil.NoSuchProcess):
            rng.choice(wait_until(lambda: server.children(victim))).kill()


def test_a_thousand_jobs_submitted_at_once_all_succeed(start_server, backend):
    server = start_server("--http-processes", 2, environment=backend)
    dataset = server.upload(noisy_table(40))

    with ThreadPoolExecutor(100) as threads:
        accepted = list(threads.map(lambda _: server.submit(dataset["id"], **QUICK), range(1000)))

    jobs = assert_nothing_lost(server)
    assert {job.id for job in jobs} == {job["id"] for job in accepted}
    assert {(job.status, job.attempt) for job in jobs} == {("succeeded", 1)}
    assert sorted(job.result["version"] for job in jobs) == list(range(1, 1001))
