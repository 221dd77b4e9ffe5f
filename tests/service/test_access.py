"""Keys, roles, the guards of a service without keys, and what reaches the log."""

import re
import socket
import stat

import httpx
import pytest
from fastapi.routing import iter_route_contexts

from annealed.app import create_api
from annealed.keys.service import load_keyring, store_configured_key
from annealed.keys.tokens import digest
from annealed.settings import Settings
from annealed.store.backend import Backend
from annealed.store.migration import migrate
from annealed.web.runtime import Runtime
from tests.journey import QUICKLY, ROWS, train_bananas
from tests.server import wait_until

PUBLIC = {
    "/",
    "/console/{name:path}",
    "/docs",
    "/healthz",
    "/openapi.json",
    "/readyz",
    "/v2",
    "/v2/health/live",
    "/v2/health/ready",
}


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def issue(server, role, **options):
    response = server.client.post("/v1/keys", json={"name": role, "role": role}, **options)
    assert response.status_code == 201, response.text
    return response.json()


def status(server, key):
    return server.client.get("/v1/models", headers=bearer(key)).status_code


@pytest.fixture(scope="module")
def stranger(locked):
    with httpx.Client(base_url=locked.url, trust_env=False, timeout=60) as client:
        yield client


@pytest.fixture(scope="module")
def routes(tmp_path_factory):
    """Method, template and a matching path for all in the route table, documented or not."""
    app = create_api(Runtime(Settings(data_dir=tmp_path_factory.mktemp("routes")), {}))
    return [
        (method, route.path, re.sub(r"{.+?}", "1", route.path))
        for route in iter_route_contexts(app.routes)
        for method in route.methods
    ]


def test_every_route_but_health_and_pages_needs_a_key(routes, locked, stranger):
    for headers in ({}, bearer("wrong"), {"Authorization": f"Basic {locked.api_key}"}):
        let_in = {
            template
            for method, template, path in routes
            if stranger.request(method, path, headers=headers).status_code != 401
        }
        assert let_in == PUBLIC


def test_each_role_reaches_its_own_routes_and_no_others(routes, locked):
    def refused(role):
        headers = bearer(issue(locked, role)["key"])
        return {
            (method, template)
            for method, template, path in routes
            if locked.client.request(method, path, headers=headers).status_code in (401, 403)
        }

    versioned = {(method, template) for method, template, _ in routes if "/v1/" in template}
    assert refused("admin") == set()
    of_keys = {route for route in versioned if "/v1/keys" in route[1]}
    assert refused("train") == of_keys | {("POST", "/v1/encoders")}
    assert versioned - refused("predict") == {
        ("GET", "/v1/capabilities"),
        ("GET", "/v1/models"),
        ("GET", "/v1/models/{ref}"),
        ("GET", "/v1/models/{ref}/schema"),
        ("POST", "/v1/models/{ref}/explain"),
        ("POST", "/v1/models/{ref}/predict"),
    }


def test_a_refusal_says_how_to_authenticate(stranger):
    response = stranger.get("/v1/jobs")
    assert response.headers["www-authenticate"] == "Bearer"
    assert response.headers["content-type"] == "application/problem+json"
    assert response.json()["code"] == "unauthorized"
    assert set(stranger.get("/v2/models/any").json()) == {"error"}


def test_an_upload_without_a_key_is_refused_before_its_body_is_sent(locked):
    with socket.create_connection(("127.0.0.1", locked.port), timeout=60) as connection:
        connection.sendall(b"POST /v1/datasets HTTP/1.1\r\nHost: x\r\nContent-Length: 999\r\n\r\n")
        assert connection.recv(100).startswith(b"HTTP/1.1 401")


def test_a_key_is_shown_once(locked):
    made = issue(locked, "predict")
    shown = locked.client.get(f"/v1/keys/{made['id']}").json()
    assert shown == {name: value for name, value in made.items() if name != "key"}
    assert made["key"].startswith(shown["prefix"])
    assert shown in locked.client.get("/v1/keys").json()["items"]


@pytest.mark.parametrize(
    "body", [{"name": "x", "role": "root"}, {"name": "", "role": "train"}, {"role": "train"}]
)
def test_a_bad_key_request_is_refused(locked, body):
    assert locked.client.post("/v1/keys", json=body).status_code == 422


def test_keys_lock_the_service_for_good(start_server):
    server = start_server("--workers", 1)
    refusal = server.client.post("/v1/keys", json={"name": "app", "role": "predict"})
    assert (refusal.status_code, refusal.json()["code"]) == (409, "first_key_not_admin")

    only = issue(server, "admin")
    assert server.client.get("/v1/models").status_code == 401
    revoked = server.client.delete(f"/v1/keys/{only['id']}", headers=bearer(only["key"]))
    assert revoked.status_code == 204
    assert status(server, only["key"]) == server.client.get("/v1/models").status_code == 401


def test_a_new_configured_key_replaces_the_one_before(tmp_path):
    def start(key):
        backend = Backend(Settings(data_dir=tmp_path, api_key=key))
        migrate(backend.database)
        store_configured_key(backend)
        with backend.database.read() as session:
            keyring = load_keyring(session)
        assert keyring.is_locked == bool(keyring.grants)
        return {hashed: grant.role for hashed, grant in keyring.grants.items()}

    assert start(None) == {}
    assert start("one") == start("one") == start(None) == {digest(b"one"): "admin"}
    assert start("two") == start("one") == {digest(b"two"): "admin"}


def test_no_key_or_cell_reaches_a_log_and_no_key_the_disk(locked):
    key = issue(locked, "predict")["key"]
    model = train_bananas(locked)
    cell = "a private cell"
    url = f"/v1/models/{model['id']}/predict"
    for rows, expected in ((ROWS, 200), ([{"spots": cell, "age_days": 1}], 422)):
        assert locked.client.post(url, json={"rows": rows}).status_code == expected
    table = "note,label\n" + f"{cell},yes\nanother,no\n" * 20
    locked.train(locked.upload(table)["id"], **QUICKLY)
    in_query = locked.client.get("/v1/keys", params={"key": locked.api_key})
    mistake = locked.client.delete(f"/v1/keys/{key}")
    assert (in_query.status_code, mistake.status_code) == (422, 404)
    wait_until(lambda: mistake.headers["x-request-id"] in locked.log)

    passwords = re.findall(r":(\w+)@", locked.environment.get("ANNEALED_DATABASE_URL", ""))
    for secret in (key, locked.api_key, cell, *passwords):
        assert secret not in locked.log + in_query.text + mistake.text
    for path in filter(lambda path: path.is_file(), locked.data_dir.glob("*")):
        assert not re.search(f"{key}|{locked.api_key}".encode(), path.read_bytes())
    assert f'"job_id": "{model["job_id"]}"' in locked.log


def test_the_data_folder_is_private(locked):
    assert stat.S_IMODE(locked.data_dir.stat().st_mode) == 0o700


@pytest.mark.parametrize(
    ("headers", "code"),
    [
        ({"Host": "example.com"}, "foreign_host"),
        ({"Host": "localhost.example.com"}, "foreign_host"),
        ({"Host": "127.0.0.1.example.com:8000"}, "foreign_host"),
        ({"Origin": "https://example.com"}, "foreign_origin"),
        ({"Origin": "http://127.0.0.1:1"}, "foreign_origin"),
        ({"Origin": "null"}, "foreign_origin"),
    ],
)
def test_without_keys_a_web_page_is_refused(client, locked, headers, code):
    for method, path in (("GET", "/v1/datasets"), ("POST", "/v1/models/any/predict")):
        response = client.request(method, path, headers=headers)
        assert (response.status_code, response.json()["code"]) == (403, code)
    assert locked.client.get("/v1/datasets", headers=headers).status_code == 200


@pytest.mark.parametrize("host", ["localhost", "LocalHost:9000", "127.0.0.1:8000", "[::1]:8000"])
def test_without_keys_the_console_is_served(client, host):
    headers = {"Host": host, "Origin": f"http://{host}"}
    assert client.get("/v1/datasets", headers=headers).status_code == 200


def test_a_request_has_one_id_in_its_answer_and_its_log_line(server):
    def answered(**headers):
        return server.client.get("/v1/jobs/absent", headers=headers).headers["x-request-id"]

    assert answered() != answered()
    assert answered(**{"X-Request-ID": "two words"}) != "two words"
    assert answered(**{"X-Request-ID": "trace-7"}) == "trace-7"
    (line,) = wait_until(
        lambda: [line for line in server.records("request") if line["request_id"] == "trace-7"]
    )
    assert (line["method"], line["path"], line["status"]) == ("GET", "/v1/jobs/absent", 404)
