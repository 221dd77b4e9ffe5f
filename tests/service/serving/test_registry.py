import io
import json
import zipfile
from dataclasses import replace

import jsonschema_rs
import pytest
from alembic import command
from sqlalchemy import text

from annealed.models import cache, service
from annealed.models.history import Cause
from annealed.models.names import name_from
from annealed.models.references import references_to
from annealed.store.migration import alembic_config
from annealed_engine.export import native
from tests.engine.fitted import ALGORITHMS, MIXED, fit, table
from tests.engine.tables import blobs, trained
from tests.orchard import CLASSES, NUMERIC, as_csv, fruit, import_model, quick, refusal

ROW = fruit(1, seed=9)[0]


def version_of(client, ref):
    """As both the registry and a prediction have it."""
    shown = client.get(f"/v1/models/{ref}").json()
    answer = client.post(f"/v1/models/{ref}/predict", json={"rows": [ROW]}).json()
    assert answer["model_id"] == shown["id"]
    return shown["version"]


def test_a_model_shows_what_it_is(numeric_model, dataset, native_file):
    assert numeric_model["classes"] == CLASSES
    assert numeric_model["features"] == [{"name": name, "type": "numeric"} for name in NUMERIC]
    assert numeric_model["dataset_id"] == dataset["id"]
    assert numeric_model["size"]["bytes"] == len(native_file)
    assert numeric_model["metrics"]["train"]["error"] < 0.1
    assert numeric_model["metrics"]["validation"]["confusion_matrix"]["labels"] == CLASSES
    assert sum(numeric_model["importance"].values()) == pytest.approx(1, abs=1e-3)


def test_a_single_model_is_its_own_member(numeric_model):
    (member,) = numeric_model["members"]
    assert (member["kind"], member["weight"]) == (numeric_model["kind"], 1)
    assert member["size"] == numeric_model["size"]


def test_a_committee_shows_its_members_and_refuses_to_list_weights(server, client, name):
    file = native.dump(fit(table(), ALGORITHMS["committee"], features={"include": MIXED}))
    model = import_model(server, file, name)
    members = model["members"]
    assert [(each["kind"], each["unit"]) for each in members] == [
        ("maxent", "feature"),
        ("trees", "tree"),
        ("mlp", "unit"),
    ]
    assert sum(each["weight"] for each in members) == pytest.approx(1)
    assert sum(each["size"]["units"] for each in members) == model["size"]["units"]
    assert 0 < sum(each["size"]["bytes"] for each in members) < model["size"]["bytes"]
    assert client.get("/v1/models", params={"name": name}).json()["items"][0]["members"] == members
    for listing in ("prototypes", "weights"):
        assert refusal(client.get(f"/v1/models/{name}/{listing}")) == (422, "wrong_model_kind")


def test_a_version_in_the_query_deletes_nothing(server, client, native_file, name):
    for _ in range(2):
        import_model(server, native_file, name)
    response = client.delete(f"/v1/models/{name}", params={"version": 1})
    assert refusal(response) == (422, "invalid_request")
    assert [version_of(client, ref) for ref in (name, f"{name}@1")] == [2, 1]


def test_a_bare_name_means_latest_until_there_is_production(server, client, native_file, name):
    first, _ = (import_model(server, native_file, name) for _ in range(2))
    refs = name, f"{name}@latest", f"{name}@1", first["id"]
    assert [version_of(client, ref) for ref in refs] == [2, 2, 1, 1]

    moved = client.put(f"/v1/models/{name}/aliases/production", json={"version": 1})
    assert moved.json()["aliases"] == ["production"]
    import_model(server, native_file, name)
    assert [version_of(client, ref) for ref in refs] == [1, 3, 1, 1]

    assert client.delete(f"/v1/models/{name}/aliases/production").status_code == 204
    assert version_of(client, name) == 3


def test_a_deleted_version_stops_answering_and_is_not_reused(server, client, native_file, name):
    model = import_model(server, native_file, name)
    client.put(f"/v1/models/{name}/aliases/staging", json={"version": 1})
    assert version_of(client, f"{name}@staging") == 1
    assert refusal(client.delete(f"/v1/models/{name}@1")) == (409, "model_has_alias")

    client.delete(f"/v1/models/{name}/aliases/staging")
    assert client.delete(f"/v1/models/{name}@1").status_code == 204
    for ref in (name, model["id"]):
        answer = client.post(f"/v1/models/{ref}/predict", json={"rows": [ROW]})
        assert refusal(answer) == (404, "model_not_found")
    assert import_model(server, native_file, name)["version"] == 2


@pytest.mark.parametrize(
    ("alias", "version", "status"), [("latest", 1, 422), ("7", 1, 422), ("next", 99, 404)]
)
def test_an_alias_that_cannot_be_is_refused(client, numeric_model, alias, version, status):
    path = f"/v1/models/{numeric_model['name']}/aliases/{alias}"
    assert client.put(path, json={"version": version}).status_code == status


@pytest.mark.parametrize("ref", ["nobody", "numeric-fruit@99", "numeric-fruit@", "a%00b", "é"])
def test_an_unknown_reference_is_not_found(client, numeric_model, ref):
    assert refusal(client.get(f"/v1/models/{ref}")) == (404, "model_not_found")


def test_names_come_from_titles_and_keep_other_scripts_apart():
    assert name_from("Churn Q3 (final).csv.gz") == "churn-q3-final"
    assert name_from("Crème brûlée") == "creme-brulee"
    assert name_from("客户 2026") != name_from("订单 2026")
    assert name_from("a" * 32) != "a" * 32


def test_jobs_that_finish_together_get_different_versions(server, dataset, name):
    jobs = [server.submit(dataset["id"], **quick(model_name=name)) for _ in range(4)]
    assert sorted(server.finish(job)["result"]["version"] for job in jobs) == [1, 2, 3, 4]


def test_models_are_listed_by_dataset_and_best_first(server, client, name):
    dataset = server.upload(as_csv(fruit(150, seed=1)))
    holdout = {"validation": {"method": "holdout"}}
    unmeasured, weak, strong, equal = (
        server.train(dataset["id"], **quick(model_name=name, **settings))["id"]
        for settings in ({}, {"features": ["width"], **holdout}, holdout, holdout)
    )

    def listed(sort):
        ids, query = [], {"dataset_id": dataset["id"], "sort": sort, "limit": 1}
        while True:
            page = client.get("/v1/models", params=query).json()
            ids += [item["id"] for item in page["items"]]
            if page["next"] is None:
                return ids
            query["after"] = page["next"]

    assert listed("created") == [equal, strong, weak, unmeasured]
    assert listed("error") == listed("macro_f1") == [strong, equal, weak, unmeasured]
    assert listed("bytes")[0] == weak
    assert len(client.get("/v1/models", params={"name": name}).json()["items"]) == 4
    client.put(f"/v1/models/{name}/aliases/staging", json={"version": 4})
    (item,) = client.get("/v1/models", params={"name": name, "limit": 1}).json()["items"]
    whole = client.get(f"/v1/models/{equal}").json()
    for split, figures in item.pop("metrics").items():
        assert figures.items() <= whole["metrics"][split].items()
    assert item == {
        key: whole[key]
        for key in whole.keys() - {"metrics", "summary", "importance", "positive_class"}
    }
    assert refusal(client.get("/v1/models?sort=error&after=x")) == (422, "invalid_cursor")


def test_the_example_of_the_row_schema_fits_it_and_is_known_to_the_model(client, mixed_model):
    schema = client.get(f"/v1/models/{mixed_model['id']}/schema").json()
    (example,) = schema["examples"]
    assert jsonschema_rs.is_valid(schema, example)
    assert not jsonschema_rs.is_valid(schema, {"weight": 1})
    assert sorted(schema["properties"]["colour"]["examples"]) == ["green", "purple", "red"]
    assert 150 < example["weight"] < 175
    answer = client.post(f"/v1/models/{mixed_model['id']}/predict", json={"rows": [example]})
    assert answer.json()["warnings"] == []


def test_prototypes_weights_and_traces_are_listed(server, client, dataset, numeric_model):
    model = server.train(dataset["id"], **quick("prototype"))
    assert model["name"] == "orchard-2026"
    path = f"/v1/models/{model['id']}"
    prototypes = client.get(f"{path}/prototypes").json()["items"]
    assert sum(each["support"] for each in prototypes) == dataset["row_count"]
    assert list(prototypes[0]["values"]) == NUMERIC
    assert any(step["phase"] == "anneal" for step in client.get(f"{path}/trace").json()["steps"])
    assert refusal(client.get(f"{path}/weights")) == (422, "wrong_model_kind")

    path = f"/v1/models/{numeric_model['id']}/weights"
    first = client.get(path, params={"limit": 5}).json()
    rest = client.get(path, params={"after": first["next"]}).json()
    assert rest["next"] is None
    assert first["items"] + rest["items"] == client.get(path).json()["items"]
    assert {each["feature"] for each in first["items"]} == set(NUMERIC)


def test_an_import_repeats_under_one_key_and_exports_the_same_file(client, native_file, name):
    call = {"files": {"file": (f"{name}.annealed", native_file)}}
    first, second = (
        client.post("/v1/models", headers={"Idempotency-Key": name}, **call).json() for _ in "12"
    )
    assert (first["name"], first["id"]) == (name, second["id"])
    assert first["metrics"] == {"train": None, "validation": None}
    assert client.get(f"/v1/models/{name}/export").content == native_file
    assert refusal(client.get(f"/v1/models/{name}/trace")) == (404, "trace_not_found")


def from_the_future(content):
    rewritten = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(rewritten, "w") as new:
        manifest = json.loads(old.read("manifest.json")) | {"version": native.FORMAT_VERSION + 1}
        new.writestr("manifest.json", json.dumps(manifest))
        new.writestr("arrays.bin", old.read("arrays.bin"))
    return rewritten.getvalue()


@pytest.mark.parametrize(
    ("change", "code"),
    [
        (lambda content: content[:-40], "invalid_model_file"),
        (lambda _: b"weight,label\n1,apple\n", "invalid_model_file"),
        (from_the_future, "newer_model_format"),
    ],
)
def test_a_file_that_cannot_be_opened_leaves_nothing(client, native_file, name, change, code):
    response = client.post("/v1/models", files={"file": change(native_file)}, data={"name": name})
    assert refusal(response) == (422, code)
    assert client.get("/v1/models", params={"name": name}).json()["items"] == []


def test_what_cannot_be_exported_is_refused(client, mixed_model):
    response = client.get(f"/v1/models/{mixed_model['id']}/export", params={"format": "c"})
    assert response.status_code == 422
    assert "note" in response.json()["detail"]
    response = client.get(f"/v1/models/{mixed_model['id']}/export", params={"precision": "single"})
    assert (response.status_code, response.json()["code"]) == (422, "option_does_not_apply")


def test_a_model_that_recorded_its_positive_class_only_in_metrics_keeps_it(backend):
    outcome = trained(blobs(share=0.2), validation={"method": "none"})
    unnamed = replace(outcome.classifier, positive=None)
    recorded = outcome.metrics["train"] | {"positive_class": "no"}
    for name, metrics in (("trained", {"train": recorded}), ("imported", None)):
        with service.saving(backend, unnamed) as saved, backend.database.write() as session:
            saved.register(session, name, "imported", Cause(), metrics=metrics)
    with backend.database.write() as session:
        session.execute(text("ALTER TABLE models DROP COLUMN positive"))
        config = alembic_config()
        config.attributes["connection"] = session.connection()
        command.stamp(config, "0007")
        command.upgrade(config, "0008")
    for name, positive in (("trained", "no"), ("imported", "yes")):
        with backend.database.read() as session:
            entry = references_to(session, name)[name]
        assert cache.load(backend, entry).classifier.positive_class == positive
        assert service.show(backend, name).positive_class == positive
        assert service.open_for_measuring(backend, name).positive_class == positive
