"""Processes that are killed, frozen or told to stop. `--backend` says on which database."""

import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy.exc import OperationalError

from annealed.store.database import POSTGRES_WRITE_LOCK
from tests.server import is_alive, wait_until
from tests.service.job_helpers import (
    IMPATIENT,
    LONG,
    QUICK,
    await_event,
    database_of,
    endless_job,
    events,
    lose_nothing,  # noqa: F401
    noisy_table,
    worker_of,
)


@pytest.fixture(scope="module")
def server(make_server):
    with make_server(environment=IMPATIENT) as server:
        yield server


@pytest.fixture(scope="module")
def dataset(server):
    return server.upload(noisy_table(5000))


def await_warmth(server, job):
    """Wait for a checkpoint of the annealing, and return the inverse temperature before it."""
    step = await_event(server, job, "progress", phase="anneal")
    step = await_event(server, job, "progress", after=step.number, phase="anneal")
    await_event(server, job, "checkpoint", after=step.number)
    return step.data["beta"]


def assert_resumes(server, job, beta, attempt=2):
    claim = await_event(server, job, "status", status="running", attempt=attempt)
    assert await_event(server, job, "progress", after=claim.number).data["beta"] >= beta


def test_a_killed_workers_job_resumes_from_its_checkpoint(server, dataset):
    with endless_job(server, dataset) as job:
        beta = await_warmth(server, job)

        worker_of(server, job).kill()

        assert_resumes(server, job, beta)


def test_a_resumed_job_succeeds(server, dataset):
    job = server.submit(dataset["id"], **LONG)
    await_event(server, job, "checkpoint")

    worker_of(server, job).kill()

    assert server.finish(job)["attempt"] == 2


def test_workers_hand_their_jobs_back_when_the_scheduler_is_killed(server, dataset):
    with endless_job(server, dataset) as job:
        beta = await_warmth(server, job)

        server.children("scheduler")[0].kill()

        await_event(server, job, "status", status="queued", attempt=1)
        assert_resumes(server, job, beta)


def test_a_job_runs_on_undisturbed_when_the_api_is_killed(server, dataset):
    with endless_job(server, dataset) as job:
        await_event(server, job, "progress")

        server.children("http")[0].kill()

        wait_until(server.is_ready)
        server.train(dataset["id"], **QUICK)
        assert server.job(job["id"])["attempt"] == 1


def test_a_frozen_worker_changes_nothing_when_it_wakes(server, dataset):
    job = server.submit(dataset["id"], **LONG)
    await_event(server, job, "progress")
    frozen = worker_of(server, job)

    frozen.suspend()
    try:
        finished = server.finish(job)
        history = list(events(server, job))
    finally:
        if is_alive(frozen):
            frozen.resume()
    # It exits if the scheduler has given up on it by now, and otherwise just drops the job.
    wait_until(
        lambda: (
            not is_alive(frozen)
            or job["id"] in {record["job_id"] for record in server.records("job stopped")}
        )
    )

    assert finished["attempt"] == 2
    assert server.job(job["id"]) == finished
    assert list(events(server, job)) == history


def test_nothing_outlives_a_killed_service_and_its_jobs_resume(server, dataset):
    with endless_job(server, dataset) as job:
        beta = await_warmth(server, job)
        processes = server.descendants()

        server.process.kill()

        server.process.wait()
        wait_until(lambda: not any(map(is_alive, processes)))
        server.start()
        assert_resumes(server, job, beta)


@pytest.mark.parametrize(
    ("send", "number"),
    [
        pytest.param(os.kill, signal.SIGTERM, id="SIGTERM"),
        pytest.param(os.killpg, signal.SIGINT, id="Ctrl-C"),
        pytest.param(os.killpg, signal.SIGTERM, id="SIGTERM to all", marks=pytest.mark.slow),
    ],
)
def test_a_signal_drains_requests_and_leaves_jobs_to_resume(server, dataset, send, number):
    def is_closed():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", server.port)) != 0

    def slow_body():
        yield b'{"rows": [{"x": 1}, '
        assert server.is_ready()  # by which time the server has seen the upload begin
        send(server.process.pid, number)
        wait_until(is_closed)
        yield b'{"x": 2}]}'

    with endless_job(server, dataset) as job, ThreadPoolExecutor() as threads:
        beta = await_warmth(server, job)
        processes = server.descendants()
        tracebacks = server.log.count("Traceback")
        stream = events(server, job)
        next(stream)
        following = threads.submit(list, stream)

        headers = {"Content-Type": "application/json"}
        upload = server.client.post("/v1/datasets", content=slow_body(), headers=headers)

        assert upload.json()["row_count"] == 2
        assert following.result()
        assert server.process.wait() == 0
        wait_until(lambda: not any(map(is_alive, processes)))
        assert server.log.count("Traceback") == tracebacks
        server.start()
        await_event(server, job, "status", status="queued", attempt=1)
        assert_resumes(server, job, beta)


def test_all_are_replaced_when_the_process_that_forked_them_is_killed(server, dataset):
    wait_until(lambda: len(server.children("worker")) == 2)
    orphans = [*server.children("worker"), *server.children("http"), *server.children("pool")]

    orphans[0].parent().kill()

    wait_until(lambda: not any(map(is_alive, orphans)))
    wait_until(server.is_ready)
    server.train(dataset["id"], **QUICK)


@pytest.mark.slow
def test_a_worker_that_freezes_inside_a_transaction_does_not_stop_the_service(server, dataset):
    with endless_job(server, dataset) as job, database_of(server) as database:
        await_event(server, job, "progress")
        worker = worker_of(server, job)

        def freeze_if_writing():
            worker.suspend()
            if is_write_locked(database):
                return True
            worker.resume()
            return False

        wait_until(freeze_if_writing, interval=0.003)

        await_event(server, job, "status", status="running", attempt=2)
        server.train(dataset["id"], **QUICK)
        if is_alive(worker):
            worker.resume()


def is_write_locked(database):
    """Whether the lock stays taken for half a second."""
    if database.is_sqlite:
        statements = ["PRAGMA busy_timeout = 500", "BEGIN IMMEDIATE"]
    else:
        statements = [
            "SET lock_timeout = 500",
            f"SELECT pg_advisory_xact_lock({POSTGRES_WRITE_LOCK})",
        ]
    with database.engine.connect() as connection:
        try:
            for statement in statements:
                connection.exec_driver_sql(statement)
        except OperationalError:
            return True
    return False
