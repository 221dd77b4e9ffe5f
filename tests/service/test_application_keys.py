"""Keys for other applications: held to some models, expiring, and used from web pages."""

import json
import re
from datetime import UTC, datetime, timedelta, timezone

import pytest
from prometheus_client.parser import text_string_to_metric_families
from pydantic import ValidationError

from annealed import Client
from annealed.keys.tables import KeyRow
from annealed.settings import Settings
from annealed.store.backend import Backend
from annealed.store.database import mark_changed, new_id
from annealed.web.roles import required_role
from tests.faces import output_of, run_as_user
from tests.journey import ROWS, train_bananas
from tests.server import wait_until

SHOP = "https://shop.example.com"
TENSORS = [
    {"name": name, "datatype": "FP64", "shape": [2], "data": [row[name] for row in ROWS]}
    for name in ROWS[0]
]


@pytest.fixture(scope="module")
def server(make_server):
    environment = {"ANNEALED_API_KEY": "the admin's", "ANNEALED_CORS_ORIGINS": SHOP}
    with make_server("--workers", 1, environment=environment) as server:
        yield server


@pytest.fixture(scope="module")
def models(server):
    """One name begins with the other, and both have an alias and have been called."""
    found = {"own": train_bananas(server, model_name="own")}
    file = server.client.get("/v1/models/own/export").content
    imported = server.client.post("/v1/models", files={"file": file}, data={"name": "own-not"})
    found["own-not"] = imported.json()
    for name in found:
        server.client.put(f"/v1/models/{name}/aliases/live", json={"version": 1}).raise_for_status()
        server.client.post(f"/v1/models/{name}/predict", json={"rows": ROWS}).raise_for_status()
    return found


def issue(server, **fields):
    return server.client.post("/v1/keys", json={"name": "page", "role": "predict", **fields})


def bearer(issued):
    return {"Authorization": f"Bearer {issued.json()['key']}"}


@pytest.fixture(scope="module")
def held(server):
    return bearer(issue(server, models=["own", "later"]))


@pytest.fixture(scope="module")
def operations(server):
    paths = server.client.get("/openapi.json").json()["paths"]
    return [(method.upper(), path) for path in paths for method in paths[path]]


def spellings(name, model_id):
    """Each way to name a model, as (reference, version)."""
    refs = [name, model_id, *(f"{name}@{version}" for version in ("1", "latest", "live"))]
    return [*((ref, "1") for ref in refs), (name, "live"), (name, "latest")]


def call(server, headers, method, template, ref, version, query=""):
    path = re.sub(r"{.+?}", ref, template.replace("{version}", version).replace("{alias}", "live"))
    body = {"inputs": TENSORS} if method == "POST" else None
    return server.client.request(method, path + query, headers=headers, json=body)


def test_on_every_route_another_model_is_as_one_that_does_not_exist(
    server, models, held, operations
):
    hidden_id, absent_id = models["own-not"]["id"], new_id()
    pairs = [*zip(spellings("own-not", hidden_id), spellings("own-nil", absent_id), strict=True)]
    for method, template in (each for each in operations if "{" in each[1]):
        for hidden, absent in pairs if required_role(method, template) == "predict" else pairs[:2]:
            query = "?unknown=1" if hidden[1] == "latest" else ""
            found = call(server, held, method, template, *hidden, query)
            missing = call(server, held, method, template, *absent, query)
            assert found.status_code == missing.status_code in (403, 404), (template, hidden)
            assert found.text.replace(hidden[0], absent[0]) == missing.text
            assert found.headers.keys() == missing.headers.keys()


def test_the_refusal_is_what_any_key_gets_for_an_absent_model(server, held):
    for path in ("/v1/models/nil@2", "/v2/models/nil/versions/2/ready"):
        assert server.client.get(path, headers=held).json() == server.client.get(path).json()


def test_on_every_route_its_own_model_is_as_for_any_predict_key(server, models, held, operations):
    free, answered = bearer(issue(server)), set()
    for spelling in spellings("own", models["own"]["id"]):
        for method, template in operations:
            if "{" not in template or required_role(method, template) != "predict":
                continue
            found = call(server, held, method, template, *spelling)
            assert found.text == call(server, free, method, template, *spelling).text
            answered |= {template} if found.is_success else set()
    assert {"/v1/models/{ref}/predict", "/v2/models/{name}/versions/{version}/infer"} <= answered


def test_no_route_that_names_no_model_tells_of_another(server, models, held, operations):
    """A new route that a `predict` key may call must take `VisibleModels`, and be added here."""
    keyed = set()
    for method, path in (each for each in operations if "{" not in each[1]):
        response = server.client.request(method, path, headers=held)
        assert not re.search(f"own-not|{models['own-not']['id']}", response.text)
        stranger = server.client.request(method, path, headers={"Authorization": ""})
        keyed |= {path} if response.status_code != 403 and stranger.status_code == 401 else set()
    assert keyed == {"/v1/capabilities", "/v1/models", "/metrics"}


@pytest.mark.parametrize("sort", ["created", "bytes", "error"])
def test_a_list_holds_its_models_alone(server, models, held, sort):
    def listed(**query):
        page = server.client.get("/v1/models", params={"sort": sort, **query}, headers=held).json()
        return [model["name"] for model in page["items"]], page["next"]

    assert listed(limit=1) == (["own"], None)
    assert listed(name="own-not") == ([], None)


def test_metrics_are_of_its_models_alone(server, models, held):
    families = text_string_to_metric_families(server.client.get("/metrics", headers=held).text)
    assert {s.labels.get("model") for family in families for s in family.samples} == {"own"}
    assert 'model="own-not"' in server.client.get("/metrics").text


def test_a_name_may_be_made_after_its_key(server, models, held):
    file = server.client.get("/v1/models/own/export").content
    made = server.client.post("/v1/models", files={"file": file}, data={"name": "later"}).json()
    assert server.client.get(f"/v1/models/{made['id']}", headers=held).status_code == 200
    server.client.delete("/v1/models/later").raise_for_status()


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"models": []}, "models"),
        ({"models": ["own@live"]}, "models"),
        ({"models": [new_id()]}, "taken for an id"),
        ({"models": ["own"], "role": "train"}, "applies to the role predict"),
        ({"expires_at": "2001-01-01T00:00:00Z"}, "still to come"),
        ({"expires_at": "9999-12-31T23:00:00-05:00"}, "expires_at"),
        ({"expires_at": "2999-01-01T00:00:00"}, "timezone"),
    ],
    ids=range(7),
)
def test_a_limit_that_cannot_hold_is_refused(server, fields, cause):
    response = issue(server, **fields)
    assert (response.status_code, cause in response.json()["detail"]) == (422, True)


def test_a_key_works_until_it_expires(server, models):
    ends = datetime(2999, 1, 1, 9, tzinfo=timezone(timedelta(hours=9)))
    with Client(server.url, server.api_key) as client:
        key = client.keys.create("page", "predict", models=["own"], expires_at=ends)
        shown = next(each for each in client.keys.list() if each.id == key.id)
    assert (shown.models, shown.expires_at) == (["own"], ends)

    def predict():
        headers = {"Authorization": f"Bearer {key.key}"}
        return server.client.post("/v1/models/own/predict", json={"rows": ROWS}, headers=headers)

    assert predict().status_code == 200
    url = server.environment.get("ANNEALED_DATABASE_URL")
    database = Backend(Settings(data_dir=server.data_dir, database_url=url)).database
    with database.write() as session:
        session.get_one(KeyRow, key.id).expires_at = datetime.now(UTC)
        mark_changed(session)
    database.close()
    wait_until(lambda: predict().status_code == 401)
    assert predict().json()["detail"] == "The key has expired."


def test_the_command_line_makes_a_limited_key(server):
    command = "annealed", "keys", "create", "page", "--model", "a", "--model", "b", "--days", 30
    made = output_of(run_as_user(server, *command, "--json", ANNEALED_API_KEY=server.api_key))
    key = json.loads(made)
    life = datetime.fromisoformat(key["expires_at"]) - datetime.fromisoformat(key["created_at"])
    assert (key["models"], round(life / timedelta(days=1))) == (["a", "b"], 30)


def test_every_answer_is_open_to_a_listed_origin_and_to_no_other(server, models, held):
    for status, path, request in (
        (200, "/v1/models/own/predict", {"json": {"rows": ROWS}}),
        (422, "/v1/models/own/predict", {"json": {"rows": [{}]}}),
        (404, "/v2/models/own-not/infer", {}),
        (403, "/v1/jobs", {}),
        (405, "/v1/models/own/schema", {}),
        (413, "/v1/models/own/schema", {"content": bytes(2**20 + 1)}),
    ):
        for origin, allowed in ((SHOP, SHOP), (f"{SHOP}.example.org", None), ("null", None)):
            response = server.client.post(path, headers=held | {"Origin": origin}, **request)
            assert response.status_code == status
            assert response.headers.get("access-control-allow-origin") == allowed
            assert "access-control-allow-credentials" not in response.headers


def test_origins_are_written_as_browsers_send_them(monkeypatch):
    given = "HTTPS://Shop.Example.com:443/, http://[::1]:5173,capacitor://localhost,"
    monkeypatch.setenv("ANNEALED_CORS_ORIGINS", given)
    assert Settings().cors_origins == (SHOP, "http://[::1]:5173", "capacitor://localhost")


@pytest.mark.parametrize("text", ["*", "null", "example.com", "https://*.a.com", f"{SHOP}/cart"])
def test_what_is_no_origin_is_refused(text):
    with pytest.raises(ValidationError, match="no path or wildcard"):
        Settings(cors_origins=text)
