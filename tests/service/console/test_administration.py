"""The console's pages for keys and encoders, on a server that they lock and add to."""

import shutil

import httpx
import pytest
from playwright.sync_api import expect

from tests.encoders import tickets, write_encoder
from tests.service.console.test_console import follow, press
from tests.service.console.test_datasets_and_jobs import confirm

pytestmark = pytest.mark.slow


@pytest.fixture
def server(make_server):
    with make_server(environment={"ANNEALED_WORKERS": 1}) as own:
        yield own


def test_an_encoder_is_added_chosen_and_kept_while_in_use(page, server, tmp_path):
    archive = shutil.make_archive(tmp_path / "toy", "zip", write_encoder(tmp_path / "folder"))
    page.goto("/#/encoders")
    for name in ("toy", "spare"):
        press(page, "Add an encoder")
        page.get_by_label("Zip file").set_input_files(archive)
        page.get_by_label("Name").fill(name)
        confirm(page, "Add")
        expect(page.locator("tr", has_text=name)).to_contain_text("mean")

    rows = (",".join(row) for row in zip(*tickets().values(), strict=True))
    dataset = server.upload("\n".join(["text,label", *rows]), "tickets.csv")
    page.goto(f"/#/datasets/{dataset['id']}")
    page.get_by_text("Columns and labels").click()
    page.get_by_label("Encoder of text").select_option("toy")
    page.get_by_text("Advanced settings").click()
    page.get_by_label("Method").select_option("maxent")
    press(page, "Train")
    expect(page.get_by_text("tickets@1 is ready")).to_be_visible()
    assert server.client.get("/v1/models/tickets").json()["encoders"]["text"]["name"] == "toy"

    follow(page, "Encoders")
    for name in ("spare", "toy"):
        page.locator("tr", has_text=name).get_by_role("button", name="Delete").click()
        confirm(page, "Delete")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("used by a model")
    expect(page.locator("tbody strong")).to_have_text(["toy"])


def test_the_first_key_locks_the_server_and_others_are_limited_and_revoked(page, server):
    def call(key, path):
        headers = {"Authorization": f"Bearer {key}"}
        return httpx.get(server.url + path, headers=headers, trust_env=False)

    page.goto("/#/keys")
    press(page, "New key")
    expect(page.get_by_role("dialog")).to_contain_text("locks this server")
    page.get_by_label("Name").fill("me")
    confirm(page, "Create key")
    admin = page.get_by_label("The key for me").input_value()
    expect(page.locator("tbody tr")).to_contain_text("yours")
    assert server.client.get("/v1/models").status_code == 401

    press(page, "New key")
    page.get_by_label("Name").fill("shop")
    press(page, "Add a model")
    page.get_by_label("Model", exact=True).fill("churn")
    page.get_by_label("Expires").fill("2001-01-01T00:00")
    confirm(page, "Create key")
    expect(page.get_by_role("alert")).to_contain_text("“Expires”: give a time that is still")
    page.get_by_label("Expires").fill("2999-06-15T12:00")
    confirm(page, "Create key")
    key = page.get_by_label("The key for shop").input_value()
    stored = call(admin, "/v1/keys").json()["items"][0]
    assert (stored["role"], stored["models"]) == ("predict", ["churn"])
    assert stored["expires_at"].startswith("2999-06-1")
    assert call(key, "/v1/models").status_code == 200

    row = page.locator("tr", has_text="shop")
    row.get_by_role("button", name="Revoke").click()
    confirm(page, "Revoke")
    expect(row).to_contain_text("revoked")
    expect(page.get_by_label("The key for shop")).to_have_count(0)
    assert call(key, "/v1/models").status_code == 401
