"""Drift through a server: counted in every process, kept in SQL, and shown to the right keys."""

import asyncio
import time
from datetime import UTC, datetime

import numpy as np
import pytest
from sqlalchemy import func, select

from annealed import Client
from annealed.errors import Unavailable
from annealed.models.cache import LoadedModel
from annealed.models.names import Entry
from annealed.models.tables import ModelRow
from annealed.monitoring.drift import periods
from annealed.monitoring.drift.counting import DriftCounting
from annealed.monitoring.drift.periods import DAY, HOUR, Tally
from annealed.monitoring.drift.tables import CountsRow
from annealed.monitoring.recorder import Backlog, Consumer, Recorder
from annealed.monitoring.served import Served
from annealed.web.runtime import Runtime
from annealed_engine.export import native
from annealed_engine.metrics.drift import measure_drift
from tests.backends import shared_environment
from tests.orchard import as_csv, fruit, import_model, quick, refusal, run_job
from tests.server import Command, wait_until

ROWS = fruit(250, seed=5)
HEAVY = [row | {"weight": row["weight"] * 1000} for row in ROWS]


def counted(client, ref, rows, **window):
    def read():
        drift = client.get(f"/v1/models/{ref}/drift", params=window).json()
        return drift["rows"] >= rows and drift

    drift = wait_until(read, interval=0.2)
    assert drift["rows"] == rows
    return drift


def moved(drift):
    return [column["name"] for column in drift["columns"] if column["drifted"]]


def test_every_route_is_counted_and_a_window_tells_when(server, client, mixed_model, name):
    import_model(server, client.get(f"/v1/models/{mixed_model['id']}/export").content, name)
    path = f"/v1/models/{name}"
    empty = client.get(f"{path}/drift").json()
    assert (empty["rows"], empty["drifted"], empty["expected_error"]) == (0, False, None)

    client.post(f"{path}/predict", json={"rows": ROWS[:1]})
    client.post(f"{path}/explain", json={"rows": ROWS[1:3]})
    client.post(f"{path}/predict", content=as_csv(ROWS[3:]), headers={"Content-Type": "text/csv"})
    assert client.post(f"{path}/predict", json={"rows": [{"weight": "heavy"}]}).status_code == 422
    usual = counted(client, name, 250)
    assert not usual["drifted"]

    # Periods are whole seconds.
    wait_until(lambda: time.time() > datetime.fromisoformat(usual["last_at"]).timestamp() + 1)
    between = datetime.now(UTC)
    client.post(f"{path}/predict", json={"rows": HEAVY})
    later = counted(client, name, 250, since=between.isoformat())
    assert moved(later) == ["weight"]
    assert later["columns"][0]["out_of_range"] == 1
    with Client(server.url) as python:
        earlier = python.models.drift(name, until=between)
    assert (earlier.rows, earlier.drifted) == (250, False)
    backwards = client.get(f"{path}/drift", params={"since": "2030-01-01", "until": "2020-01-01"})
    assert refusal(backwards) == (422, "invalid_request")
    assert client.delete(path).status_code == 204


def test_jobs_report_their_own_drift(server, numeric_model):
    path = f"/v1/models/{numeric_model['id']}"
    heavy = server.upload(as_csv(HEAVY))["id"]
    drift = run_job(server, f"{path}/evaluations", dataset_id=heavy)["result"]["drift"]
    assert (drift["rows"], moved(drift)) == (250, ["weight"])
    spoilt = server.upload(as_csv([*ROWS, ROWS[0] | {"weight": "heavy"}]))["id"]
    drift = run_job(server, f"{path}/batches", dataset_id=spoilt, on_error="report")["result"][
        "drift"
    ]
    assert (drift["rows"], drift["drifted"]) == (250, False)


def test_a_model_with_no_room_for_its_profile_has_it_beside(server, client, dataset, name):
    algorithm = {"kind": "auto", "kinds": ["maxent"], "max_bytes": 2000}
    model = server.train(dataset["id"], **quick(algorithm=algorithm, model_name=name))
    path = f"/v1/models/{model['id']}"
    bare = client.get(f"{path}/export").content
    assert len(bare) == model["size"]["bytes"] <= 2000

    lacking = import_model(server, bare, name)["id"]
    assert client.post(f"/v1/models/{lacking}/predict", json={"rows": HEAVY}).status_code == 200
    assert refusal(client.get(f"/v1/models/{lacking}/drift")) == (409, "no_profile")
    whole = import_model(server, client.get(f"{path}/export?profile=true").content, name)
    assert whole["size"]["bytes"] <= 2000
    for ref in (model["id"], whole["id"]):
        client.post(f"/v1/models/{ref}/predict", json={"rows": HEAVY})
    for ref in (model["id"], whole["id"]):
        assert moved(counted(client, ref, 250)) == ["weight"]


@pytest.mark.slow
def test_counts_add_up_across_processes_restarts_and_kills(start_server, native_file):
    environment = {"ANNEALED_API_KEY": "k" * 40}
    server = start_server("--http-processes", 2, "--workers", 1, environment=environment)
    import_model(server, native_file, "fruit")

    def serve():
        for row in HEAVY[:100]:
            answer = server.client.post(
                "/v1/models/fruit/predict", json={"rows": [row]}, headers={"Connection": "close"}
            )
            assert answer.status_code == 200

    serve()
    server.restart()
    counted(server.client, "fruit", 100)
    serve()
    counted(server.client, "fruit", 200)
    server.kill()
    server.start()
    counted(server.client, "fruit", 200)

    key = server.client.post("/v1/keys", json={"name": "app", "role": "predict"}).json()["key"]
    headers = {"Authorization": f"Bearer {key}"}
    assert refusal(server.client.get("/v1/models/fruit/drift", headers=headers))[0] == 403
    labels = 'model="fruit",version="1",window="1h"'
    public = server.client.get("/metrics", headers=headers).text
    assert f"annealed_drifted{{{labels}}} 1.0" in public
    assert 'column="' not in public
    assert "distance" not in public
    assert "expected_error" not in public
    private = server.client.get("/metrics").text
    assert f'annealed_drifted_column{{column="weight",{labels}}} 1.0' in private
    assert f'annealed_drift_distance{{column="weight",{labels}}}' in private
    assert f"annealed_expected_error{{{labels}}}" in private


def test_a_flood_of_rows_is_sampled_and_written_at_shutdown(backend, native_file):
    written = []

    class Counting(DriftCounting):
        def write(self, unwritten):
            written.extend(unwritten[model.entry].digests)

    classifier = native.load(native_file)
    model = LoadedModel(Entry("id", "name", 1, "key", "profile"), classifier, 0)
    values = classifier.schema.parse_matrix(np.tile([[150, 6, np.nan], [150, 6, 1]], (500, 1)))
    served = Served(values, [classifier.predict(values)], 0, 0)

    async def serve():
        runtime = Runtime(backend.settings, {})
        recorder = Recorder(runtime, [Counting(runtime)])
        async with runtime.running():
            await asyncio.sleep(0)  # The background work starts.
            for _ in range(200):
                recorder.record(model, served)

    asyncio.run(serve())
    tally = periods.add_up(written)
    drift = measure_drift(classifier.profile, tally.counts)
    assert drift.rows == tally.rows == 200_000
    assert max(each.missing for each in drift.columns) == pytest.approx(0.5, abs=0.05)


@pytest.mark.slow
def test_replicas_count_through_outages_and_a_restore(
    start_server, native_file, postgres, s3, tmp_path
):
    environment = shared_environment(postgres, s3)
    first, second = (start_server("--workers", 1, environment=environment) for _ in range(2))
    import_model(first, native_file, "fruit")

    def serve():
        for server in (first, second):
            answer = server.client.post("/v1/models/fruit/predict", json={"rows": HEAVY})
            assert answer.status_code == 200

    serve()
    counted(first.client, "fruit", 500)
    for backend in (postgres, s3):
        backend.stop()
        try:
            serve()
            wait_until(lambda: not first.is_ready())
        finally:
            backend.start()
        wait_until(lambda: first.is_ready() and second.is_ready())
    drift = counted(first.client, "fruit", 1500)
    assert (moved(drift), drift["dropped_rows"]) == (["weight"], 0)
    second.kill()

    def run(*arguments, **options):
        with Command(tmp_path / arguments[0], *arguments, **options) as command:
            assert command.process.wait() == 0, command.log

    run("backup", tmp_path / "copy", environment=environment)
    elsewhere = shared_environment(postgres, s3)
    run("restore", tmp_path / "copy", environment=elsewhere)
    restored = start_server("--workers", 1, environment=elsewhere)
    again = counted(restored.client, "fruit", 1500)
    assert (again["first_at"], moved(again)) == (drift["first_at"], ["weight"])


def test_rolling_up_bounds_the_periods_and_keeps_the_sums(backend):
    now, counts = 2e9, np.array([1.0, 2.0])
    ages = np.concatenate([np.linspace(1, 100, 20), np.linspace(3 * HOUR, 6 * HOUR, 130)])
    with backend.database.write() as session:
        sizes = dict.fromkeys(["version", "units", "parameters", "bytes"], 1)
        fields = {"origins": [], "warnings": [], "description": {}, **sizes}
        session.add(ModelRow(id="m", name="m", kind="maxent", file_key="m", **fields))
        session.flush()
        for age in ages.tolist():
            periods.add(session, "m", Tally(now - age, now - age, 1, counts))

    def stored(since):
        with backend.database.read() as session:
            total = periods.add_up(periods.read(session, "m", since))
            return session.scalar(select(func.count()).select_from(CountsRow)), total

    periods.roll_up(backend.database, now)
    kept, total = stored(0)
    assert kept == 20 + 4
    assert (total.rows, total.counts.tolist()) == (150, [150, 300])
    assert stored(now - 60)[1].rows == (ages <= 60).sum()
    periods.roll_up(backend.database, now + 500 * DAY)
    kept, total = stored(0)
    assert (kept, total.rows) == (1, 150)


def test_digests_that_cannot_be_written_count_as_dropped_and_free_their_room():
    class Broken(Consumer):
        name, offered = "broken", None

        def digester(self, entry):
            return None

        def write(self, unwritten):
            self.offered = unwritten[entry]
            raise ZeroDivisionError

    entry, consumer = Entry("id", "name", 1, "key"), Broken()
    tally = Tally(0, 0, 10, np.zeros(100))
    backlog = Backlog(consumer, max_bytes=tally.nbytes)
    for dropped_rows in (0, 10):
        backlog.add(entry, tally, tally.rows)
        with pytest.raises(ZeroDivisionError):
            backlog.write()
        assert (len(consumer.offered.digests), consumer.offered.dropped_rows) == (1, dropped_rows)


def test_a_backlog_outlasts_an_outage_and_counts_what_it_drops():
    class Flaky(Consumer):
        name, is_away, written = "flaky", True, None

        def digester(self, entry):
            return None

        def write(self, unwritten):
            if self.is_away:
                raise Unavailable("database_unavailable", "Away.")
            self.written = unwritten[entry]

    entry, consumer = Entry("id", "name", 1, "key"), Flaky()
    tally = Tally(0, 0, 10, np.zeros(100))
    backlog = Backlog(consumer, max_bytes=3 * tally.nbytes)
    for _ in range(5):
        backlog.add(entry, tally, tally.rows)
        with pytest.raises(Unavailable):
            backlog.write()
    consumer.is_away = False
    backlog.write()
    assert (len(consumer.written.digests), consumer.written.dropped_rows) == (3, 20)
    backlog.add(entry, tally, tally.rows)
    backlog.write()
    assert (len(consumer.written.digests), consumer.written.dropped_rows) == (1, 0)
