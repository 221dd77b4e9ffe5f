"""What must hold across HTTP processes, and while the registry changes under load."""

import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from annealed.models.cache import Cache, LoadedModel
from annealed.models.names import Entry
from tests.orchard import as_csv, fruit, import_model, quick, refusal
from tests.server import wait_until

BODY = {"rows": fruit(3, seed=8)}
ROUTE = "/v1/models/{ref}/predict"


@pytest.fixture(scope="module")
def replicas(make_server):
    """Two HTTP processes, each with room for one model."""
    limits = {"ANNEALED_MODEL_CACHE_BYTES": 1, "ANNEALED_MAX_MODEL_BYTES": 100_000}
    with make_server("--http-processes", 2, "--workers", 1, environment=limits) as server:
        wait_until(lambda: len(server.records("serving")) == 2)
        yield server


def unshared(server):
    """A client whose every request is on a new connection, and so reaches either process."""
    return httpx.Client(
        base_url=server.url, headers={"Connection": "close"}, timeout=120, trust_env=False
    )


def sample(client, name, **labels):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return sum(
        each.value
        for family in families
        for each in family.samples
        if each.name == name and labels.items() <= each.labels.items()
    )


def test_another_server_predicts_the_same_from_the_file(replicas, client, mixed_model, name):
    path = f"/v1/models/{mixed_model['id']}"
    import_model(replicas, client.get(f"{path}/export").content, name)
    with unshared(replicas) as other:
        theirs = other.post(f"/v1/models/{name}/predict", json=BODY).json()
    assert (
        theirs["probabilities"] == client.post(f"{path}/predict", json=BODY).json()["probabilities"]
    )


def test_a_model_file_past_the_limit_is_refused(replicas):
    response = replicas.client.post("/v1/models", files={"file": bytes(100_000)})
    assert refusal(response) == (413, "body_too_large")


def test_no_request_fails_while_the_alias_moves_and_old_versions_go(replicas, native_file, name):
    versions, done = {}, threading.Event()

    def release():
        model = import_model(replicas, native_file, name)
        versions[model["id"]] = model["version"]
        target = {"version": model["version"]}
        replicas.client.put(f"/v1/models/{name}/aliases/production", json=target)
        replicas.client.delete(f"/v1/models/{name}@{model['version'] - 1}")
        return model["id"]

    def call(route, answers):
        with unshared(replicas) as caller:
            while not done.is_set():
                answers.append(caller.post(f"/v1/models/{name}/{route}", json=BODY))

    release()
    streams = {"predict": [], "explain": []}
    with ThreadPoolExecutor() as threads:
        calls = [threads.submit(call, *stream) for stream in streams.items()]
        try:
            for _ in range(5):
                newest = release()
                wait_until(lambda: all(map(streams.get, streams)))
            wait_until(
                lambda: (
                    {each.json().get("model_id") for each in streams["predict"][-20:]} == {newest}
                )
            )
        finally:
            done.set()
    for finished in calls:
        finished.result()
    for answer in streams["predict"] + streams["explain"]:
        assert answer.status_code == 200, answer.text
        assert versions[answer.json()["model_id"]] == answer.json()["model_version"]


def test_metrics_add_up_over_processes(replicas, name):
    replicas.train(replicas.upload(as_csv(fruit(30)))["id"], **quick(model_name=name))
    with unshared(replicas) as caller:
        before = sample(caller, "annealed_http_requests_total", route=ROUTE, status="200")
        for _ in range(30):
            caller.post(f"/v1/models/{name}/predict", json=BODY)
        caller.post(f"/v1/models/{name}/predict", json={})

        def counted(status):
            return sample(caller, "annealed_http_requests_total", route=ROUTE, status=status)

        # A request is counted just after its answer has left.
        wait_until(lambda: (counted("200"), counted("422")) == (before + 30, 1))
        for _ in range(4):
            assert sample(caller, "annealed_predictions_total", model=name, version="1") == 90
        durations = "annealed_http_request_duration_seconds"
        assert sample(caller, f"{durations}_sum", route=ROUTE) > 0
        for part, labels in (("count", {}), ("bucket", {"le": "+Inf"}), ("bucket", {"le": "30.0"})):
            assert sample(caller, f"{durations}_{part}", route=ROUTE, status="422", **labels) == 1
        assert "tally" not in caller.get("/metrics").text
        assert sample(caller, "annealed_http_requests_total", route="/v1/jobs/{job_id}") >= 1
        assert sample(caller, "annealed_job_duration_seconds_count", type="train") == 1
        assert 0 < sample(caller, "annealed_job_duration_seconds_sum", type="train") < 180
        assert 'annealed_jobs{status="queued"} 0.0' in caller.get("/metrics").text


def test_the_cache_drops_the_least_recently_used():
    cache = Cache(max_bytes=100)
    for model_id in "abc":
        cache.add(LoadedModel(Entry(model_id, "name", 1, "key"), None, bytes=40))
        cache.get("a")
    assert (cache.ids(), cache.bytes) == (["c", "a"], 80)
    cache.add(LoadedModel(Entry("huge", "name", 1, "key"), None, bytes=500))
    assert cache.ids() == ["huge"]
