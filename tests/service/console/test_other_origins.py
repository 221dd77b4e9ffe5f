"""Chromium calls the service from pages that other servers gave it."""

import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.journey import BANANAS, QUICKLY, ROWS

pytestmark = pytest.mark.slow

CALL = """async ([url, key, json, file]) => {
  const headers = key ? { Authorization: `Bearer ${key}` } : {};
  let body;
  if (json) {
    body = JSON.stringify(json);
    headers["Content-Type"] = "application/json";
  } else if (file) {
    body = new FormData();
    body.set("file", new Blob([file]), "bananas.csv");
  }
  const response = await fetch(url, { method: body ? "POST" : "GET", headers, body })
    .catch(() => null);
  return response && {
    status: response.status,
    headers: Object.fromEntries(response.headers),
    body: await response.json(),
  };
}"""


@contextmanager
def site(folder):
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as pages:
        threading.Thread(target=pages.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{pages.server_port}"
        finally:
            pages.shutdown()


def test_a_listed_page_may_call_once_there_are_keys(browser, start_server, tmp_path):
    with site(tmp_path) as listed, site(tmp_path) as other, browser.new_context() as context:
        server = start_server("--workers", 1, environment={"ANNEALED_CORS_ORIGINS": listed})
        page = context.new_page()

        def call(path, key=None, json=None, file=None):
            """The answer, or `None` if the browser withheld it."""
            return page.evaluate(CALL, [server.url + path, key, json, file])

        page.goto(listed)
        assert call("/v1/models") is None
        assert call("/v1/keys", json={"name": "mine", "role": "admin"}) is None
        assert call("/v1/datasets", file=BANANAS.read_text()) is None  # sent with no preflight
        assert server.client.get("/v1/datasets").json()["items"] == []

        admin = server.client.post("/v1/keys", json={"name": "a", "role": "admin"}).json()["key"]
        dataset = call("/v1/datasets", admin, file=BANANAS.read_text())["body"]
        training = {"dataset_id": dataset["id"], "target": "label", **QUICKLY}
        job = call("/v1/jobs?wait=180", admin, training)
        assert job["headers"]["location"] == f"/v1/jobs/{job['body']['id']}"
        limited = {"name": "page", "role": "predict", "models": ["bananas"]}
        key = call("/v1/keys", admin, limited)["body"]["key"]

        predict = "/v1/models/bananas/predict"
        answer = call(predict, key, {"rows": ROWS})
        assert answer["body"]["labels"] == ["unripe", "ripe"]
        assert "x-request-id" in answer["headers"]
        assert call(predict, None, {"rows": ROWS})["body"]["code"] == "unauthorized"
        assert call(predict, key, {"rows": [{}]})["status"] == 422
        assert call("/v1/models/other/predict", key, {"rows": ROWS})["status"] == 404

        page.goto(other)
        assert call(predict, key, {"rows": ROWS}) is None
        assert call("/healthz") is None
