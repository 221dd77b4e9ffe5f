"""The rules of claims and attempts, on a real database but with no worker."""

import numpy as np
import pytest

from annealed.cluster.machine import make_slots
from annealed.errors import NotFound, Unavailable
from annealed.jobs import lifecycle, service
from annealed.jobs.arrays import MAPPED_FROM_BYTES, allocate_in
from annealed.jobs.attempt import Attempt, Stopped
from annealed.jobs.progress import Progress
from annealed.jobs.tables import JobRow
from annealed.models.tables import ModelRow
from annealed.store.idempotency import Idempotency
from tests.service.job_helpers import list_keys

NO_KEY = Idempotency.of("jobs", None)


@pytest.fixture
def job_id(backend):
    return service.submit(backend, "train", service.NewJob({}), NO_KEY).id


@pytest.fixture
def claim(backend, job_id):
    def claim(generation=0):
        with backend.database.write() as session:
            job = lifecycle.claim(session, job_id, generation)
        return job and Attempt(backend, job, make_slots(1)[0].count_threads)

    return claim


def save_checkpoint(run, content):
    run.request_checkpoint(timeout=0)
    run.offer_checkpoint(lambda: content)


def test_a_stale_attempt_can_change_nothing(backend, job_id, claim):
    stale, current = claim(), claim()
    before = service.get(backend, job_id)

    stale.report({"phase": "fit", "progress": 0.9})
    stale.end(lifecycle.release)
    with pytest.raises(Stopped):
        save_checkpoint(stale, b"stale")
    with pytest.raises(Stopped):
        stale.succeed(lambda _: {"by": "stale"})
    stale.sync()
    with pytest.raises(Stopped):
        stale.check_cancelled()

    assert service.get(backend, job_id) == before
    assert list_keys(backend) == set()
    current.succeed(lambda _: {"by": "current"})
    assert service.get(backend, job_id).result == {"by": "current"}
    assert claim() is None


def test_a_stale_attempt_stops_when_its_job_has_been_deleted(backend, job_id, claim):
    stale = claim()
    claim().succeed(lambda _: {})
    service.remove(backend, job_id)

    stale.sync()

    assert stale.stopped_at is not None
    with pytest.raises(Stopped):
        stale.succeed(lambda _: {})


def test_a_task_of_an_earlier_generation_claims_nothing(backend, job_id, claim):
    with backend.database.write() as session:
        session.get(JobRow, job_id).generation = 1

    assert claim(generation=0) is None
    assert claim(generation=1).number == 1


@pytest.mark.parametrize(
    "progress", [lambda run: run.end(lifecycle.release), lambda run: save_checkpoint(run, b"")]
)
def test_only_three_crashes_in_a_row_fail_a_job(backend, job_id, claim, progress):
    claim(), claim()
    progress(claim())

    assert all([claim(), claim(), claim()])
    assert claim() is None
    assert service.get(backend, job_id).error.code == "worker_lost"


def test_a_job_that_meets_an_outage_every_time_fails_with_it(backend, job_id, claim):
    outage = Unavailable("storage_unavailable", "It is away.")

    while run := claim():
        run.end(lambda session, job: lifecycle.postpone(session, job, outage))

    job = service.get(backend, job_id)
    assert (job.attempt, job.error.code) == (lifecycle.MAX_OUTAGES, "storage_unavailable")


def test_only_the_last_checkpoint_is_kept_and_none_once_the_job_ends(backend, claim):
    first = claim()
    save_checkpoint(first, b"early")
    save_checkpoint(first, b"late")
    backend.storage.sweep()
    assert len(list_keys(backend)) == 1

    second = claim()
    assert second.read_checkpoint() == b"late"

    second.succeed(lambda _: {})
    backend.storage.sweep()
    assert list_keys(backend) == set()


def test_a_cancellation_wins_over_a_result_that_comes_after_it(backend, job_id, claim):
    run = claim()
    service.cancel(backend, job_id)

    with pytest.raises(Stopped):
        run.succeed(lambda _: {"too": "late"})

    assert claim() is None
    job = service.get(backend, job_id)
    assert (job.status, job.result) == ("cancelled", None)


def test_a_job_is_refused_if_what_it_needs_was_deleted_while_it_was_checked(backend):
    with pytest.raises(NotFound, match="model"):
        service.submit(backend, "evaluate", service.NewJob({}, [(ModelRow, "gone")]), NO_KEY)


def test_a_flood_of_steps_is_thinned_but_keeps_its_ends_and_every_candidate():
    progress = Progress()
    for number in range(10_000):
        progress.offer({"phase": "candidate" if number % 1000 == 500 else "fit", "number": number})

    kept = [step["number"] for step in progress.take()]

    assert kept == sorted(kept)
    assert len(kept) < 1000
    assert {0, 9999, *range(500, 10_000, 1000)} <= set(kept)


def test_a_bare_step_moves_progress_on_and_keeps_the_details_before_it():
    progress = Progress()
    progress.offer({"phase": "start", "progress": 0})
    progress.offer({"phase": "anneal", "progress": 0.1, "candidate": 0})
    progress.offer({"phase": "fold", "progress": 0.2})

    kept = progress.take()

    assert [step["phase"] for step in kept[:2]] == ["start", "anneal"]
    assert kept[-1]["progress"] == 0.2


def test_a_large_array_is_mapped_from_a_file_that_cannot_be_left_behind(tmp_path):
    array = allocate_in(tmp_path, (MAPPED_FROM_BYTES // 8, 2), np.float32)
    array[-1] = 1

    assert isinstance(array.base, np.memmap)
    assert array.sum() == 2
    assert list(tmp_path.iterdir()) == []


def test_workers_share_the_cores_and_a_lone_one_has_them_all(monkeypatch):
    monkeypatch.setattr("annealed.cluster.machine.count_cores", lambda: 8)
    first, second, *_ = make_slots(4)

    with first.occupied():
        assert (first.count_threads(), first.count_threads(side_by_side=20)) == (8, 2)
        with second.occupied():
            assert first.count_threads() == second.count_threads() == 4
