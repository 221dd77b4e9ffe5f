"""The prediction log on two replicas, with PostgreSQL and S3: kills, outages and backups."""

import itertools
from contextlib import ExitStack

import pytest

from annealed import Client
from annealed.client import AccessDenied
from tests.backends import shared_environment
from tests.orchard import NUMERIC, as_csv, fruit, import_model, quick, refusal
from tests.server import Command, wait_until
from tests.service.job_helpers import stored_keys
from tests.service.serving.test_replicas import sample

pytestmark = pytest.mark.slow
KEY = "k" * 32
_numbers = itertools.count()


@pytest.fixture(scope="module")
def replicas(make_server, postgres, s3):
    settings = {"ANNEALED_API_KEY": KEY, "ANNEALED_ABANDONED_AFTER_S": 20}
    environment = shared_environment(postgres, s3) | settings
    with ExitStack() as stack:
        # Each has its own scheduler, so the second starts once there is no more training to do.
        first = stack.enter_context(make_server("--workers", 1, environment=environment))
        first.train(first.upload(as_csv(fruit(60)))["id"], **quick(model_name="source"))
        yield first, stack.enter_context(make_server("--workers", 1, environment=environment))


@pytest.fixture
def api(replicas):
    with Client(replicas[0].url, KEY) as client:
        yield client


@pytest.fixture
def name(replicas, api):
    """One with a log. Erasing that must leave no file."""
    first, name = replicas[0], f"fruit-{next(_numbers)}"
    import_model(first, first.client.get("/v1/models/source/export").content, name)
    api.logs.start(name, 30)
    for replica in replicas:
        # An unknown name makes it look at the database now, and so hear of the log.
        assert replica.client.get("/v2/models/unknown/ready").status_code == 404
        # Once loaded, a model answers through any outage.
        replica.client.get(f"/v2/models/{name}/ready").raise_for_status()
    yield name
    api.logs.delete(name)
    wait_until(lambda: not [key for key in stored_keys(first) if key.startswith("logs/")])


def serve(replica, name, prefix, count=10):
    rows = fruit(count)
    labels = {f"{prefix}{number}": row["label"] for number, row in enumerate(rows)}
    body = {"rows": rows, "ids": list(labels)}
    replica.client.post(f"/v1/models/{name}/predict", json=body).raise_for_status()
    return labels


def await_rows(api, name, count):
    wait_until(lambda: api.logs.get(name).rows >= count)
    assert api.logs.get(name).rows == count


def test_rows_and_feedback_of_both_replicas_join_and_outlive_a_kill(replicas, api, name):
    first, second = replicas
    for turn in range(6):
        labels = serve(first, name, f"a{turn}-") | serve(second, name, f"b{turn}-")
        with Client(replicas[turn % 2].url, KEY) as either:
            either.logs.feedback(name, labels)
    await_rows(api, name, 120)
    wait_until(lambda: api.logs.get(name).files <= 6)

    serve(second, name, "lost or not")
    second.kill()
    second.start()
    api.logs.feedback(name, serve(second, name, "at a clean stop"))
    second.restart()
    assert api.logs.get(name).rows in (130, 140)
    assert api.logs.performance(name)[0].rows == 130


def test_a_replica_that_slept_through_an_erasure_brings_nothing_back(replicas, api, name):
    second = replicas[1]
    (process,) = second.children("http")
    serve(second, name, "old")
    process.suspend()
    try:
        api.logs.delete(name)
        api.logs.start(name, 30)
    finally:
        process.resume()

    def has_new_rows():
        serve(second, name, "new")
        return api.logs.get(name).rows

    wait_until(has_new_rows, interval=0.5)
    rows = api.datasets.rows(api.datasets.from_log(name, answers=True))
    assert {row["log.id"][:3] for row in rows} == {"new"}


@pytest.mark.parametrize("backend_name", ["postgres", "s3"])
def test_an_outage_loses_only_the_rows_that_it_counts(replicas, api, name, backend_name, request):
    backend, second, path = request.getfixturevalue(backend_name), replicas[1], f"/v1/models/{name}"
    # With such ids, a call fills a fifth of the memory that the log may take.
    body = {"columns": NUMERIC, "rows": [[150, 6, 1]] * 45_000, "ids": ["x" * 250] * 45_000}
    second.client.post(f"{path}/predict", json=body).raise_for_status()
    await_rows(api, name, 45_000)
    backend.stop()
    try:
        for _ in range(7):
            second.client.post(f"{path}/predict", json=body).raise_for_status()
        dropped = sample(second.client, "annealed_dropped_rows_total", model=name, consumer="log")
        feedback = {"items": [{"id": "a", "label": "pear"}]}
        assert refusal(second.client.post(f"{path}/feedback", json=feedback))[0] == 503
    finally:
        backend.start()
    for replica in replicas:
        wait_until(replica.is_ready)
    assert 0 < dropped < 7 * 45_000
    await_rows(api, name, 8 * 45_000 - dropped)
    wait_until(lambda: api.logs.get(name).dropped_rows == dropped)


def test_a_restored_service_has_the_log_and_the_history(
    replicas, api, name, make_server, postgres, s3, tmp_path
):
    api.models.set_alias(name, "production", reason="Launch")
    api.logs.feedback(name, serve(replicas[1], name, "a"))
    await_rows(api, name, 10)
    target = shared_environment(postgres, s3) | {"ANNEALED_API_KEY": KEY}
    source = {k: v for k, v in replicas[0].environment.items() if k != "ANNEALED_DATA_DIR"}
    for verb, environment in (("backup", source), ("restore", target)):
        with Command(tmp_path / verb, verb, tmp_path / "copy", environment=environment) as command:
            assert command.process.wait() == 0, command.log
    with make_server("--workers", 1, environment=target) as server, Client(server.url, KEY) as copy:
        assert copy.logs.performance(name) == api.logs.performance(name) != []
        assert list(copy.models.history(name)) == list(api.models.history(name))


def test_a_predict_key_may_name_rows_and_no_more(replicas, api, name):
    with Client(replicas[1].url, api.keys.create("shop", "predict").key) as shop:
        shop.predict(name, fruit(1), ids=["a"])
        for call in (
            lambda: shop.logs.feedback(name, {"a": "pear"}),
            lambda: shop.logs.get(name),
            lambda: shop.logs.start(name, 1),
            lambda: shop.logs.delete(name),
            lambda: shop.logs.performance(name),
            lambda: shop.datasets.from_log(name),
            lambda: shop.models.rollback(name),
            lambda: next(shop.models.history(name)),
        ):
            with pytest.raises(AccessDenied):
                call()
