"""The service behind a real nginx that ends TLS and adds a prefix, set up as the manual says."""

import re
import ssl

import httpx
import pytest

from annealed import Client
from tests.backends import Nginx
from tests.journey import BANANAS, QUICKLY, REPOSITORY

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def nginx(make_server):
    manual = (REPOSITORY / "docs/deployment.md").read_text()
    (location,) = re.findall(r"```nginx\n(.*?)```", manual, re.S)
    with (
        make_server("--workers", 1, environment={"ANNEALED_ROOT_PATH": "/annealed/"}) as server,
        Nginx(location.replace(":8000", f":{server.port}")) as nginx,
    ):
        nginx.origin = f"https://127.0.0.1:{nginx.port}"
        yield nginx


@pytest.fixture(scope="module")
def browser(nginx):
    with httpx.Client(
        base_url=f"{nginx.origin}/annealed",
        headers={"Origin": nginx.origin},
        verify=ssl.create_default_context(cafile=nginx.certificate),
        follow_redirects=True,
        trust_env=False,
        timeout=180,
    ) as client:
        yield client


def follow(browser, response, link):
    return browser.get(response.url.join(link)).raise_for_status()


def test_a_redirect_keeps_the_scheme_the_prefix_and_the_query(nginx, browser):
    response = browser.get("/v1/datasets/?limit=1").raise_for_status()
    assert response.url == f"{nginx.origin}/annealed/v1/datasets?limit=1"


def test_what_is_created_is_at_its_location(browser):
    dataset = browser.post("/v1/datasets", files={"file": BANANAS.read_bytes()}).json()
    request = {"dataset_id": dataset["id"], "target": "label", "model_name": "own", **QUICKLY}
    job = browser.post("/v1/jobs", json=request)
    assert follow(browser, job, job.headers["Location"]).json()["id"] == job.json()["id"]

    assert "succeeded" in follow(browser, job, f"{job.headers['Location']}/events").text
    file = browser.get("/v1/models/own/export").content
    model = browser.post("/v1/models", files={"file": file}).raise_for_status()
    assert follow(browser, model, model.headers["Location"]).json()["id"] == model.json()["id"]


@pytest.mark.parametrize("path", ["/", "/docs", "/docs/"])
def test_the_links_of_each_page_lead_to_the_service(browser, path):
    page = browser.get(path)
    links = re.findall(r'(?:href|src)="([^#"]+)"', page.text)
    assert len([follow(browser, page, link) for link in links]) >= 4


def test_the_api_reference_calls_the_service_under_its_prefix(browser):
    document = browser.get("/openapi.json")
    (server,) = document.json()["servers"]
    assert follow(browser, document, f"{server['url']}/healthz").json() == {"status": "ok"}


def test_the_client_works_under_a_prefix(nginx, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(nginx.certificate))
    with Client(f"{nginx.origin}/annealed") as client:
        dataset = client.upload(BANANAS)
        assert dataset.id in [listed.id for listed in client.datasets.list()]
