"""The console's pages for files, datasets and jobs."""

import pytest
from playwright.sync_api import expect

from tests.faces import SLOWLY
from tests.journey import BANANAS
from tests.server import wait_until
from tests.service.console.test_console import card, drop, follow, hold_requests, press

pytestmark = pytest.mark.slow
DENSITIES = "density,label\n9.702,a\n8.125,b\n7.250,a\n"


def heading(page):
    return page.get_by_role("heading", level=1)


def confirm(page, name):
    page.get_by_role("dialog").get_by_role("button", name=name, exact=True).click()


def test_each_dropped_file_is_taken_with_options_of_its_own(page):
    page.goto("/")
    expect(page.get_by_role("button", name="Customer churn")).to_contain_text("generated")
    drop(page, "mixed.csv", "price;label\n12,50;a\n2.5;b\n")
    expect(page.get_by_role("alert")).to_contain_text("Set “Decimal mark”.")
    expect(page.get_by_label("Decimal mark")).to_be_focused()
    page.get_by_label("Decimal mark").select_option(",")

    release = hold_requests(page, "**/v1/datasets")
    for name in ("slow.csv", "second.csv"):
        with page.expect_request("**/v1/datasets"):
            drop(page, name, DENSITIES)
    release()
    expect(heading(page)).to_have_text("second")
    expect(card(page, "First rows")).to_contain_text("9.702")

    drop(page, "third.csv", DENSITIES)
    expect(heading(page)).to_have_text("third")
    press(page, "Read it another way")
    page.get_by_label("First row", exact=True).select_option(label="is data")
    confirm(page, "Read it")
    expect(card(page, "First rows")).to_contain_text("column1")


def test_datasets_are_found_joined_and_read_again(page, server):
    server.upload("price;label\n1.250;a\n2.500;b\n", "Quarter 1.csv", options='{"decimal": "."}')
    server.upload("price,label,note\n-999,a,x\n3,b,y\n", "Quarter 2.csv")
    server.upload(DENSITIES, "unrelated.csv")
    page.goto("/#/datasets")
    page.get_by_label("Search by name").fill("quarter")
    expect(page.locator("tbody a")).to_have_text(["Quarter 2", "Quarter 1"])
    for name in ("Quarter 1", "Quarter 2"):
        page.get_by_label(f"Join {name}").check()
    press(page, "Join 2 datasets")
    confirm(page, "Join")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_have_text(
        "The dataset 'Quarter 1' lacks 'note'. "
        "To leave those cells empty, change “A column that some lack”."
    )
    page.get_by_label("A column that some lack").select_option("missing")
    page.get_by_label("Name", exact=True).fill("Half")
    confirm(page, "Join")
    prices = card(page, "First rows").locator("td:first-child")
    expect(prices).to_have_text(["1.25", "2.5", "-999", "3"])

    press(page, "Read it another way")
    page.get_by_label("Words for a missing value").fill("-999")
    confirm(page, "Read it")
    expect(prices).to_have_text(["1.25", "2.5", "–", "3"])


def test_a_settled_decimal_mark_can_be_changed(page, server):
    dataset = server.upload("x;y;z\n9.702;1.250;3\n8.125;2.500;4\n", options='{"decimal": "."}')
    page.goto(f"/#/datasets/{dataset['id']}")
    cells = card(page, "First rows").locator("tbody tr:first-child td")
    for mark, columns, first_row in [
        (",", "every column", ["9702", "1250", "3"]),
        (".", "x", ["9.702", "1250", "3"]),
    ]:
        press(page, "Read it another way")
        page.get_by_label("Decimal mark").select_option(mark)
        page.get_by_label("Apply to").select_option(label=columns)
        confirm(page, "Read it")
        expect(cells).to_have_text(first_row)


def test_the_list_and_the_clock_follow_a_job_until_it_is_deleted(page, server):
    dataset = server.upload(BANANAS.read_bytes())
    page.goto("/#/jobs")
    expect(heading(page)).to_have_text("Jobs")
    job = server.submit(dataset["id"], model_name="watched", time_limit_s=3600, **SLOWLY)
    row = page.locator("tr", has_text="Training watched")
    expect(row).to_contain_text("running")

    follow(page, "Training watched")
    reading = "document.querySelector('.clock')?.textContent.match(/· [^·]+ so far/)?.[0]"
    first = wait_until(lambda: page.evaluate(reading))
    wait_until(lambda: page.evaluate(reading) not in (None, first))

    page.go_back()
    expect(row).to_be_visible()
    server.client.post(f"/v1/jobs/{job['id']}/cancel")
    row.get_by_role("button", name="Delete").click()
    confirm(page, "Delete")
    expect(row).to_have_count(0)
    assert server.client.get(f"/v1/jobs/{job['id']}").status_code == 404


def test_a_running_server_is_never_said_to_be_down(page, tmp_path):
    page.goto("/")
    page.route("**/v1/datasets", lambda route: route.abort("connectionreset"))
    file = tmp_path / "large.csv"
    file.write_text(DENSITIES)
    page.locator("input[type=file]").set_input_files(file)
    expect(page.get_by_role("alert")).to_contain_text("The server is running")

    page.unroute_all()
    file.unlink()
    press(page, "Read it again")
    expect(page.get_by_role("alert")).to_contain_text("'large.csv' cannot be opened")
