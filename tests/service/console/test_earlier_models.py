"""A model's pages on the data of an earlier release, which has keys."""

import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.server import Server
from tests.service.console.test_console import press
from tests.service.console.test_model_pages import TABS, visit
from tests.stored.write import API_KEY

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder, environment = tmp_path_factory.mktemp("earlier"), {"ANNEALED_API_KEY": API_KEY}
    earlier = Server(folder, "--workers", 1, environment=environment)
    shutil.copytree(Path(__file__).parents[2] / "stored" / "data-0001", earlier.data_dir)
    with earlier:
        yield earlier


def sign_in(page, key):
    page.goto("/#/models")
    page.get_by_label("API key").fill(key)
    page.keyboard.press("Enter")
    expect(page.get_by_role("link", name="maxent@1")).to_be_visible()


def test_older_and_imported_models_say_what_they_lack(page, server):
    exported = server.client.get("/v1/models/prototype/export").content
    server.client.post("/v1/models", files={"file": exported}, data={"name": "copy"})
    sign_in(page, API_KEY)
    for name in ("prototype", "copy"):
        said = {}
        for tab in TABS:
            visit(page, f"models/{name}/{tab}")
            said[tab] = page.locator("main").inner_text()
        assert all("earlier release" in said[tab] for tab in ("inside", "rows", "monitor"))
        assert "Typical rows" not in said["inside"]
        assert ("Not measured yet" if name == "copy" else "kept no lift") in said["overview"]


def test_the_report_opens_with_the_key(page):
    sign_in(page, API_KEY)
    visit(page, "models/maxent")
    with page.expect_popup() as opened:
        press(page, "Report")
    expect(opened.value).to_have_title("maxent@1: model report")


def test_a_key_that_only_predicts_is_told_so(page, server):
    key = server.client.post("/v1/keys", json={"name": "shop", "role": "predict"}).json()["key"]
    sign_in(page, key)
    for address in ("models/maxent", "models/maxent/predict", "compare/maxent"):
        visit(page, address)
    visit(page, "models/maxent/score")
    expect(page.get_by_text("needs one that may train")).to_be_visible()
