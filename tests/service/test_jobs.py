import re
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import pytest

from tests.server import wait_until
from tests.service.job_helpers import (
    ENDLESS_SEARCH,
    QUICK,
    ROW,
    await_event,
    cancel,
    endless_job,
    events,
    noisy_table,
)


@pytest.fixture(scope="module")
def dataset(server):
    return server.upload(noisy_table(200), "Noisy Rows.csv")


@pytest.fixture(scope="module")
def large_dataset(server):
    return server.upload(noisy_table(5000))


def post(client, dataset, headers=None, params=None, **fields):
    request = {"dataset_id": dataset["id"], "target": "label", **QUICK, **fields}
    return client.post("/v1/jobs", json=request, headers=headers, params=params)


def newest_job(client):
    return client.get("/v1/jobs", params={"limit": 1}).json()["items"]


def test_a_waiting_call_answers_with_a_model_that_predicts_at_once(client, dataset):
    response = post(client, dataset, params={"wait": 300})

    job = response.json()
    assert response.status_code == 202
    assert client.get(response.headers["location"]).json() == job
    assert (job["type"], job["status"], job["progress"]) == ("train", "succeeded", 1.0)
    assert (job["attempt"], job["error"]) == (1, None)
    assert job["created_at"] <= job["started_at"] <= job["finished_at"]
    answer = client.post("/v1/models/noisy-rows/predict", json={"rows": [ROW]})
    assert answer.json()["model_id"] == job["result"]["model_id"]


@pytest.mark.parametrize(
    ("fields", "status", "named"),
    [
        ({"target": "lable"}, 422, "lable"),
        ({"target": None}, 422, "target"),
        ({"algorithm": {"kind": "maxent", "units": 3}}, 422, "units"),
        ({"epochs": 3}, 422, "epochs: not a known field. The fields are target, algorithm,"),
        ({"algorithm": {"kind": "auto", "l2": 1}}, 422, "The fields are kind, kinds, max_bytes"),
        ({"validation": {"fold": 3}}, 422, "The fields are method, fraction, folds,"),
        (
            {"algorithm": {"kind": "maxent", "indicators": [{"when": [{"col": "x"}]}]}},
            422,
            "when.0.col: not a known field. The fields are column, op, value",
        ),
        ({"class_weight": "even"}, 422, "class_weight: Input should be 'balanced' or a valid dict"),
        ({"class_weight": {"yes": 0}}, 422, "class_weight.yes: Input should be greater than 0"),
        ({"algorithm": {"kind": "mlp", "units": 0}}, 422, "algorithm.units: "),
        ({"costs": {"maybe": {"no": 2}}}, 422, "maybe"),
        ({"features": {"exclude": ["z"]}}, 422, "z"),
        ({"model_name": "a@b"}, 422, "model_name"),
        ({"dataset_id": "absent"}, 404, "absent"),
        ({"validation": {"dataset_id": "absent"}}, 404, "absent"),
        ({"like": "absent@3"}, 404, "absent@3"),
    ],
)
def test_a_bad_request_names_its_cause_and_makes_no_job(client, dataset, fields, status, named):
    before = [job["id"] for job in newest_job(client)]

    response = post(client, dataset, **fields)

    assert response.status_code == status
    assert response.headers["content-type"] == "application/problem+json"
    assert named in response.json()["detail"]
    assert "literal[" not in response.json()["detail"]
    assert [job["id"] for job in newest_job(client)] == before


@pytest.mark.parametrize(
    ("body", "media_type", "status", "named"),
    [
        (b'{"dataset_id": ', "application/json", 400, "character 15"),
        (b'{"dataset_id": "x", "time_limit_s": NaN}', "application/json", 400, "character 36"),
        (b'{"dataset_id": "\\ud800", "target": "y"}', "application/json", 400, "surrogate"),
        (b'{"dataset_id": "x"}', "application/x-www-form-urlencoded", 422, "Content-Type"),
        (b" " * 2**21, "application/json", 413, "1,048,576"),
        (iter([b" " * 2**19] * 3), "application/json", 413, "1,048,576"),
    ],
    ids=["cut short", "NaN", "surrogate", "form", "too large", "too large in chunks"],
)
def test_an_unreadable_body_is_refused(client, body, media_type, status, named):
    response = client.post("/v1/jobs", content=body, headers={"Content-Type": media_type})

    assert response.status_code == status
    assert named in response.json()["detail"]


def test_like_reuses_a_models_name_and_settings_unless_overruled(server, dataset):
    settings = {**QUICK, "features": {"exclude": ["c"]}, "seed": 7}
    first = server.train(dataset["id"], model_name="pattern", **settings)
    newer = server.upload(noisy_table(200, seed=1))

    second = server.train(newer["id"], target=None, like="pattern", seed=8)

    assert (second["name"], second["version"]) == ("pattern", 2)
    assert second["features"] == first["features"]
    assert second["settings"] == first["settings"] | {"seed": 8}


def test_like_refuses_a_dataset_without_the_models_features(server, dataset):
    model = server.train(dataset["id"], **QUICK)
    renamed = server.upload(noisy_table(200).replace("a,b,c", "a,b,other"))

    response = post(server.client, renamed, like=model["id"])

    assert response.status_code == 422
    assert "'c'" in response.json()["detail"]


def test_events_are_numbered_and_go_on_from_the_last_one_seen(server, dataset):
    job = server.submit(dataset["id"], algorithm={"kind": "maxent"})

    history = list(events(server, job))

    assert [event.number for event in history] == list(range(1, len(history) + 1))
    statuses = [event.data["status"] for event in history if event.type == "status"]
    assert statuses == ["queued", "running", "succeeded"]
    assert "candidate" in {event.data.get("phase") for event in history}
    progress = [event.data["progress"] for event in history]
    assert progress == sorted(progress)
    assert list(events(server, job, after=2)) == history[2:]
    assert list(events(server, job, after=len(history))) == []


def test_jobs_are_listed_newest_first_in_pages(server, client, dataset):
    jobs = [server.finish(server.submit(dataset["id"], **QUICK)) for _ in range(3)]

    query = {"limit": 2, "status": "succeeded", "type": "train"}
    first = client.get("/v1/jobs", params=query).json()
    second = client.get("/v1/jobs", params=query | {"after": first["next"]}).json()

    assert [*first["items"], second["items"][0]] == jobs[::-1]


@pytest.mark.parametrize("resource", ["jobs", "datasets", "models", "batches", "keys"])
def test_a_cursor_that_no_page_gave_is_refused(client, resource):
    response = client.get(f"/v1/{resource}", params={"after": "2"})

    assert (response.status_code, response.json()["code"]) == (422, "invalid_cursor")


def test_a_misspelt_query_parameter_makes_no_job(client, dataset):
    before = [job["id"] for job in newest_job(client)]

    response = post(client, dataset, params={"wiat": 60})

    assert response.status_code == 422
    assert response.json()["detail"].endswith("'wiat'. It takes 'wait'.")
    assert [job["id"] for job in newest_job(client)] == before


def test_like_says_when_its_validation_dataset_is_gone(server, client, dataset):
    second = server.upload(noisy_table(60, seed=1))["id"]
    model = server.train(dataset["id"], **QUICK | {"validation": {"dataset_id": second}})
    client.delete(f"/v1/datasets/{second}")
    request = {"dataset_id": dataset["id"], "like": model["id"]}

    refused = client.post("/v1/jobs", json=request)

    assert refused.status_code == 422
    assert "Give validation anew" in refused.json()["detail"]
    server.finish(server.submit(**request, validation={"method": "none"}))


def test_concurrent_calls_with_one_idempotency_key_make_one_job(server, client, dataset):
    key = {"Idempotency-Key": uuid4().hex}

    with ThreadPoolExecutor(12) as threads:
        responses = list(threads.map(lambda _: post(client, dataset, key), range(12)))

    assert {response.status_code for response in responses} == {202}
    assert len({response.json()["id"] for response in responses}) == 1
    assert post(client, dataset, key, seed=1).json()["code"] == "idempotency_key_reused"
    server.finish(responses[0].json())


def test_the_order_of_a_bodys_keys_does_not_make_it_another_request(server, client, dataset):
    key = {"Idempotency-Key": uuid4().hex}
    request = {"dataset_id": dataset["id"], "target": "label", **QUICK}

    first = client.post("/v1/jobs", json=request, headers=key).json()
    second = client.post("/v1/jobs", json=dict(reversed(request.items())), headers=key).json()

    assert second["id"] == server.finish(first)["id"]


def test_an_ended_job_is_deleted_but_not_its_model_or_its_count(server, client, dataset):
    def count_durations():
        return re.findall(r"annealed_job_duration_seconds_count.*", client.get("/metrics").text)

    key = {"Idempotency-Key": uuid4().hex}
    job = server.finish(post(client, dataset, key).json())
    counted = count_durations()

    assert client.delete(f"/v1/jobs/{job['id']}").status_code == 204

    assert client.get(f"/v1/jobs/{job['id']}/events").status_code == 404
    assert client.get(f"/v1/models/{job['result']['model_id']}").status_code == 200
    assert count_durations() == counted != []
    assert server.finish(post(client, dataset, key).json())["id"] != job["id"]


def test_a_job_pins_its_dataset_until_it_ends(server, client):
    dataset = server.upload(noisy_table(5000))
    path = f"/v1/datasets/{dataset['id']}"

    with endless_job(server, dataset) as job:
        refusal = client.delete(path)
        assert refusal.status_code == 409
        assert job["id"] in refusal.json()["detail"]
        assert client.delete(f"/v1/jobs/{job['id']}").json()["code"] == "job_unfinished"

    assert client.delete(path).status_code == 204


def test_cancelling_ends_a_queued_job_and_frees_a_busy_worker(server, dataset, large_dataset):
    stopped_before = len(server.records("worker stopped"))
    with endless_job(server, large_dataset) as first, endless_job(server, large_dataset) as second:
        for job in (first, second):
            await_event(server, job, "progress")
        dropped, waiting = (server.submit(dataset["id"], **QUICK) for _ in range(2))

        cancel(server, dropped)
        assert server.job(dropped["id"])["attempt"] == 0
        assert server.job(waiting["id"], wait=0.2)["status"] == "queued"
        cancel(server, second)

        server.finish(waiting)
        assert server.job(first["id"])["status"] == "running"
    assert len(server.records("worker stopped")) == stopped_before


def test_a_job_that_has_succeeded_cannot_be_cancelled(server, client, dataset):
    job = server.finish(server.submit(dataset["id"], **QUICK))

    assert client.post(f"/v1/jobs/{job['id']}/cancel").json()["code"] == "job_finished"
    assert server.job(job["id"]) == job


def test_a_search_borrows_a_free_worker_and_gives_it_up_to_a_job(server, dataset, large_dataset):
    with endless_job(server, large_dataset, ENDLESS_SEARCH) as search:

        def is_helped():
            return search["id"] in {each["job_id"] for each in server.records("helping a job")}

        wait_until(is_helped)

        server.finish(server.submit(dataset["id"], **QUICK))

        assert server.job(search["id"])["status"] == "running"


def test_searches_that_fill_every_worker_finish_with_the_model_of_a_lone_one(server, dataset):
    algorithm = {"kind": "prototype", "prototypes_per_class": 2, "metric": "euclidean"}
    settings = {"algorithm": algorithm | {"regularization": 1}, "validation": {"folds": 4}}
    lone = server.finish(server.submit(dataset["id"], **settings))
    crowd = [server.submit(dataset["id"], **settings) for _ in range(2)]

    paths = [f"/v1/models/{server.finish(job)['result']['model_id']}" for job in [lone, *crowd]]

    first, *others = (server.client.get(f"{path}/prototypes").json() for path in paths)
    assert others == [first, first]


@pytest.mark.parametrize("path", ["absent", "absent/events", "%00"])
def test_an_unknown_job_is_not_found(client, path):
    assert client.get(f"/v1/jobs/{path}").json()["code"] == "job_not_found"
