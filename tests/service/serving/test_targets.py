"""A name keeps to one target."""

from concurrent.futures import ThreadPoolExecutor

from tests.orchard import as_csv, fruit, quick, refusal


def served_target(client, name):
    return client.get(f"/v1/models/{name}").json()["target"]


def test_a_chosen_name_is_not_that_of_another_target(server, client, name):
    dataset_id = server.upload(as_csv(fruit(60)), f"{name}.csv")["id"]
    models = [server.train(dataset_id, target, **quick()) for target in ["label", "colour"] * 2]
    assert [(model["name"], model["version"]) for model in models] == [
        (name, 1),
        (f"{name}-colour", 1),
        (name, 2),
        (f"{name}-colour", 2),
    ]
    assert server.train(dataset_id, "colour", like=name)["name"] == f"{name}-colour"
    assert served_target(client, name) == "label"


def test_a_given_name_of_another_target_is_refused(server, client, dataset, name):
    server.train(dataset["id"], **quick(model_name=name))
    request = {"dataset_id": dataset["id"], "target": "colour", **quick(model_name=name)}
    assert refusal(client.post("/v1/jobs", json=request)) == (422, "target_differs")
    assert server.train(dataset["id"], "LABEL", **quick(model_name=name))["version"] == 2


def test_jobs_submitted_together_get_a_name_for_each_target(server, client, name):
    dataset_id = server.upload(as_csv(fruit(60)), f"{name}.csv")["id"]
    targets = ["label", "colour"] * 3
    with ThreadPoolExecutor(len(targets)) as pool:
        jobs = list(pool.map(lambda target: server.submit(dataset_id, target, **quick()), targets))
    names = [server.finish(job)["result"]["name"] for job in jobs]
    assert names == [job["request"]["model_name"] for job in jobs]
    assert [served_target(client, each) for each in names] == targets
    assert len(set(names)) == 2


def test_an_import_keeps_to_the_target_too(server, client, dataset, native_file, name):
    server.train(dataset["id"], "colour", **quick(model_name=name))
    file = {"file": (f"{name}.annealed", native_file)}
    given = client.post("/v1/models", files=file, data={"name": name})
    assert refusal(given) == (422, "target_differs")
    assert client.post("/v1/models", files=file).json()["name"] == f"{name}-label"
