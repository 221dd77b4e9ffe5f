"""A name's history, and rolling an alias back."""

import pytest

from annealed import Client
from annealed.errors import Invalid
from annealed.models import aliases, service
from annealed.models.history import Cause
from annealed.models.tables import AliasRow
from annealed_engine.export import native
from tests.orchard import as_csv, fruit, import_model, quick, refusal


@pytest.fixture
def models(server):
    with Client(server.url) as api:
        yield api.models


@pytest.fixture
def path(server, native_file, name):
    """Of a name with three versions."""
    for _ in range(3):
        import_model(server, native_file, name)
    return f"/v1/models/{name}"


def test_every_change_is_listed_newest_first(client, models, name, path):
    models.set_alias(f"{name}@1", "production", reason="Launch")
    models.set_alias(f"{name}@1", "production", reason="Moves nothing")
    models.set_alias(f"{name}@2", "production")
    assert refusal(client.delete(f"{path}@2")) == (409, "model_has_alias")
    assert models.rollback(name, reason="Too many alerts").aliases == ["production"]
    assert models.get(name).version == 1
    models.remove_alias(name, "production", reason="Retired")
    for version in (1, 2, 3):
        models.delete(f"{name}@{version}", reason="Tidying")

    changes = list(models.history(name))
    assert [(c.action, c.alias, c.version, c.previous_version, c.reason) for c in changes] == [
        *(("deleted", None, version, None, "Tidying") for version in (3, 2, 1)),
        ("alias_removed", "production", None, 1, "Retired"),
        ("rolled_back", "production", 1, 2, "Too many alerts"),
        ("alias_set", "production", 2, 1, None),
        ("alias_set", "production", 1, None, "Launch"),
        *(("imported", None, version, None, None) for version in (3, 2, 1)),
    ]
    first = client.get(f"{path}/history", params={"limit": 7}).json()
    rest = client.get(f"{path}/history", params={"after": first["next"]}).json()
    assert ([each["version"] for each in rest["items"]], rest["next"]) == ([3, 2, 1], None)
    assert refusal(client.delete(f"{path}/aliases/a?reason=%00")) == (422, "invalid_request")
    assert refusal(client.get("/v1/models/nobody/history")) == (404, "model_not_found")


def test_a_rollback_goes_to_the_version_last_left(client, models, name, path):
    def roll_back(**headers):
        return client.post(f"{path}/aliases/staging/rollback", headers=headers)

    assert refusal(roll_back()) == (404, "alias_not_found")
    models.set_alias(f"{name}@3", "staging")
    assert refusal(roll_back()) == (409, "cannot_roll_back")
    models.set_alias(f"{name}@1", "staging")
    models.set_alias(f"{name}@2", "production")
    assert [roll_back().json()["version"] for _ in range(2)] == [3, 1]
    assert [roll_back(**{"Idempotency-Key": name}).json()["version"] for _ in range(2)] == [3, 3]
    models.delete(f"{name}@1")
    assert "version 1, which has been deleted" in roll_back().json()["detail"]
    models.remove_alias(name, "staging")
    assert roll_back().json()["version"] == models.get(f"{name}@staging").version == 3


def test_a_job_records_its_key_and_its_promotion(locked):
    key = locked.client.post("/v1/keys", json={"name": "weekly", "role": "train"}).json()
    trained, held_out = (locked.upload(as_csv(fruit(60, seed)))["id"] for seed in (0, 1))
    promote = {"alias": "production", "dataset_id": held_out}
    request = quick(dataset_id=trained, target="label", model_name="weekly", reason="Week 1")
    refused = request | {"promote": promote | {"alias": "PRODUCTION"}}
    assert refusal(locked.client.post("/v1/jobs", json=refused)) == (422, "invalid_request")
    headers = {"Authorization": f"Bearer {key['key']}"}
    job = locked.client.post("/v1/jobs", json=request | {"promote": promote}, headers=headers)
    locked.finish(job.json())
    locked.client.delete("/v1/models/weekly/aliases/production")

    changes = locked.client.get("/v1/models/weekly/history").json()["items"]
    assert [(each["action"], each["key"], each["reason"]) for each in changes] == [
        ("alias_removed", "ANNEALED_API_KEY", None),
        ("promoted", "weekly", "No version had the alias."),
        ("trained", "weekly", "Week 1"),
    ]
    assert changes[-1]["key_id"] == key["id"]


def test_only_a_stored_alias_may_differ_from_production_in_case(backend, native_file):
    for _ in range(2):
        classifier = native.load(native_file)
        with service.saving(backend, classifier) as saved, backend.database.write() as session:
            row = saved.register(session, "old", "imported", Cause())
    with backend.database.write() as session:
        session.add(AliasRow(name="old", alias="Production", model_id=row.id))
    aliases.set_alias(backend, "old", "Production", 1, Cause())
    assert service.show(backend, "old@Production").version == 1
    with pytest.raises(Invalid, match="in lower case"):
        aliases.set_alias(backend, "old", "PRODUCTION", 1, Cause())
