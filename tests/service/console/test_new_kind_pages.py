"""The console shows a kind and an export that it has never heard of."""

import pytest
from playwright.sync_api import expect

from tests.service.console.test_console import card, press
from tests.service.console.test_model_pages import visit
from tests.service.console.test_training_form import open_form, train
from tests.service.test_new_kind import dataset, server, table  # noqa: F401

pytestmark = pytest.mark.slow


def test_a_new_kind_and_a_new_export_need_no_change_to_the_console(page, server, dataset):  # noqa: F811
    open_form(page, dataset, "Advanced settings")
    exports = page.get_by_label("Must export as").locator("option")
    expect(exports).to_have_text(["Anything", "ONNX", "C header", "weight list"])
    page.get_by_label("Model name").fill("squashed")
    page.get_by_label("Method").select_option(label="Squashed lines")
    assert train(page, server)["request"]["algorithm"]["kind"] == "toy"
    expect(page.locator("main")).to_contain_text("2 lines in")

    visit(page, "models/squashed/inside")
    expect(page.locator("main")).to_contain_text("Squashed lines classifier of")
    expect(card(page, "Settings")).to_contain_text("2 lines and")

    server.train(dataset["id"], model_name="linear", algorithm={"kind": "maxent"})
    visit(page, "models/linear/deploy")
    with page.expect_download() as download:
        press(page, "Download weight list")
    assert download.value.suggested_filename == "linear-1.weights"
    assert download.value.path().read_text().startswith("weights: ")
