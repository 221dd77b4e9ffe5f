"""The console's form for training: what it sends, what it keeps, and how it is refused."""

import re

import pytest
from playwright.sync_api import expect

from tests.service.console.test_console import await_loaded, follow, press

pytestmark = pytest.mark.slow
COLUMNS = "customer_id,joined,debt,region,weight,label"
ROWS = [
    f"{1000 + 7 * (i * 37 % 60)},2026-03-{1 + i % 28:02},{i % 13 * 1.5},{'nesw'[i % 4]},"
    f"{1 + i % 2},{'yes' if i % 13 > 8 else 'no'}"
    for i in range(60)
]


@pytest.fixture(scope="module")
def loans(server):
    return server.upload("\n".join([COLUMNS, *ROWS]), "loans.csv")


def open_form(page, dataset, *folds):
    page.goto(f"/#/datasets/{dataset['id']}")
    await_loaded(page)
    for fold in folds:
        page.locator("summary", has_text=fold).click()


def train(page, server):
    """Press Train, and return the job."""
    press(page, "Train")
    page.wait_for_url("**/#/jobs/*")
    expect(page.get_by_role("heading", level=1)).to_contain_text("Training")
    return server.job(page.url.rpartition("/")[2])


def submitted(page, server):
    """What Train asks for. The job itself is not needed."""
    job = train(page, server)
    server.client.post(f"/v1/jobs/{job['id']}/cancel")
    return job["request"]


def test_every_field_reaches_the_job_and_comes_back_with_it(page, server, loans):
    open_form(page, loans, "Costs", "Validation", "Columns and labels")
    page.get_by_label("Class to find").select_option("no")
    page.get_by_label("Kind of goal").select_option("recall")
    page.get_by_label("Catch at least").fill("57")
    page.get_by_label("Time limit").fill("20")
    page.get_by_label("Size limit").fill("12.5")
    page.get_by_label("yes taken for no").fill("9")
    page.get_by_label("no taken for yes").fill("0")
    page.get_by_label("Kind of class weights").select_option("own")
    page.get_by_label("yes", exact=True).fill("2")
    page.get_by_label("Row weights").select_option("weight")
    page.get_by_label("Hold out", exact=True).select_option("holdout")
    page.get_by_label("Percent held out").fill("30")
    page.get_by_label("Hold out the latest by").select_option("joined")
    press(page, "Add a segment")
    page.get_by_label("Segment by").select_option("region")
    press(page, "Add a direction")
    page.get_by_label("Monotone column", exact=True).select_option("debt")
    page.get_by_label("As it rises").select_option(label="never raises the chance of no")
    expect(page.get_by_label("Use weight")).not_to_be_checked()
    page.get_by_label("Use region").uncheck()

    asked = submitted(page, server)
    assert (asked["positive_class"], asked["decision"]["goal"]) == ("no", {"recall": 0.57})
    assert (asked["time_limit_s"], asked["algorithm"]["max_bytes"]) == (20, 12_500)
    assert asked["costs"] == {"yes": {"no": 9}, "no": {"yes": 0}}
    assert (asked["class_weight"], asked["weight_column"]) == ({"yes": 2}, "weight")
    assert (asked["validation"]["fraction"], asked["validation"]["order_by"]) == (0.3, "joined")
    assert (asked["segment_by"], asked["features"]["exclude"]) == (["region"], ["region"])
    assert asked["features"]["monotone"] == {"debt": "decreasing"}

    job_address = page.url
    page.go_back()
    assert submitted(page, server) == asked

    # With nothing kept in the tab, the job itself fills the form, and needs no JSON to do so.
    page.evaluate("id => sessionStorage.removeItem(`annealed.draft.${id}`)", loans["id"])
    job = server.job(job_address.rpartition("/")[2])
    job["request"]["left_out"] = ["weight_column 'weight'"]  # as after `like`, on logged rows
    page.route(f"**/v1/jobs/{job['id']}", lambda route: route.fulfill(json=job))
    page.goto(job_address)
    page.get_by_role("link", name=re.compile("Back to the dataset|Train again")).click()
    expect(page.get_by_label("More settings")).to_have_value("")
    assert submitted(page, server) == asked


def test_a_ticked_identifier_is_used_and_a_failed_job_leaves_the_form(page, server, loans):
    assert loans["columns"][0]["left_out"] == "identifier_columns"
    open_form(page, loans, "Advanced settings")
    expect(page.locator("tr", has_text="identifies rows")).to_contain_text("customer_id")
    page.get_by_label("Use customer_id").check()
    page.get_by_label("Use joined").uncheck()
    page.get_by_label("Size limit").fill("0.01")
    page.get_by_label("More settings").fill('{"algorithm": {"kinds": ["maxent"]}}')
    train(page, server)
    expect(page.get_by_role("alert")).to_contain_text("No model fits in 10 bytes")

    follow(page, "Back to the dataset")
    expect(page.get_by_label("Size limit")).to_have_value("0.01")
    page.get_by_text("Advanced settings").click()
    page.get_by_label("Method").select_option("maxent")
    expect(page.get_by_label("Size limit")).to_be_disabled()
    job = server.finish(train(page, server))
    model = server.client.get(f"/v1/models/{job['result']['model_id']}").json()
    used = [feature["name"] for feature in model["features"]]
    assert (model["kind"], used) == ("maxent", ["customer_id", "debt", "region", "weight"])


def test_clashes_and_folded_faults_are_shown(page, loans):
    page.set_viewport_size({"width": 1000, "height": 500})
    open_form(page, loans, "Validation", "Advanced settings")
    page.get_by_label("Hold out", exact=True).select_option("folds")
    folds, alert = page.get_by_label("Number of folds"), page.get_by_role("alert")
    folds.fill("1")
    page.locator("summary", has_text="Validation").click()
    press(page, "Train")
    expect(folds).to_be_focused()

    folds.fill("3")
    page.get_by_label("More settings").fill('{"features": {"exclude": ["debt"]}}')
    expect(page.get_by_role("status")).to_have_text("This also sets “Use”, unlike the form.")
    for more, complaint in [
        ('{"validation": {"folds": 4}}', "to 4, but “Number of folds” sets it to 3"),
        ('{"target": "region"}', "but “Column to predict” sets it"),
        ('{"algorithm": {"kind": "mlp"}}', "but “Method” sets it"),
        ('{"time_limit_s": -1}', "“Time limit in seconds”: It should be greater than 0"),
        ("{", "is not JSON"),
    ]:
        page.get_by_label("More settings").fill(more)
        press(page, "Train")
        expect(alert).to_contain_text(complaint)
        expect(alert).to_be_in_viewport()


def test_the_type_of_the_target_is_sent(page, server):
    rows = (f"{i % 7},{i % 25}.5" for i in range(75))
    dataset = server.upload("\n".join(["x,grade", *rows]))
    open_form(page, dataset)
    page.get_by_label("Type of grade").select_option("categorical")
    assert submitted(page, server)["features"]["types"] == {"grade": "categorical"}

    page.go_back()
    press(page, "Start over")
    expect(page.get_by_label("Type of grade")).to_have_value("numeric")
    press(page, "Train")
    expect(page.get_by_role("dialog")).to_contain_text("set its “Type” to category")
    press(page, "Each value is a class")
    page.wait_for_url("**/#/jobs/*")
    job = server.job(page.url.rpartition("/")[2])
    server.client.post(f"/v1/jobs/{job['id']}/cancel")
    assert job["request"]["features"]["types"] == {"grade": "categorical"}


def test_doubtful_labels_point_at_the_field_that_settles_them(page, server):
    rows = (f"{i % 7},{['no', 'no', 'Yes', 'yes', 'NA'][i % 5]}" for i in range(50))
    open_form(page, server.upload("\n".join(["x,label", *rows])))
    for label, answer in [
        ("Labels such as NA", "Skip rows labelled NA"),
        ("Labels such as Yes and yes", "Are one class"),
    ]:
        press(page, "Train")
        expect(page.get_by_role("alert")).to_contain_text(f"Say which under “{label}”.")
        expect(page.get_by_label(label)).to_be_focused()
        page.get_by_label(label).select_option(label=answer)
    expect(page.get_by_label("Class to find")).to_be_visible()
    assert submitted(page, server)["labels"] == {"case": "fold", "missing": ["NA"]}


def test_many_long_classes_take_costs_by_name_and_are_shown_whole(page, server):
    names = [f"balance_not_updated_after_cheque_or_cash_deposit_{i}" for i in range(12)]
    rows = (f"{i % 5},2026-01-{1 + i % 20:02}T14:30:00Z,{names[i % 12]}" for i in range(96))
    open_form(page, server.upload("\n".join(["x,at,label", *rows])), "Costs")
    expect(page.get_by_label("Class to find")).to_be_hidden()
    expect(page.locator("main")).to_contain_text("Jan 1, 2026, 2:30 PM")
    expect(page.locator("main")).not_to_contain_text("T14:30")
    assert page.locator("tr.target .shares p").evaluate("p => p.scrollWidth <= p.clientWidth")
    press(page, "Add a cost")
    page.get_by_label("True class").fill(names[11])
    page.get_by_label("Taken for").fill("max_bytes")
    page.get_by_label("Cost", exact=True).fill("5")
    press(page, "Train")
    expect(page.get_by_role("alert")).to_contain_text(
        "“Costs of errors” names the class 'max_bytes'"
    )
    page.get_by_label("Taken for").fill(names[0])
    assert submitted(page, server)["costs"] == {names[11]: {names[0]: 5}}


def test_the_columns_of_a_wide_table_are_found_and_unticked_together(page, server):
    names = [f"{kind}_{i}" for kind in ("before", "after") for i in range(80)]
    rows = (",".join([*[str(i % 5)] * len(names), "ab"[i % 2]]) for i in range(30))
    open_form(page, server.upload("\n".join([",".join([*names, "label"]), *rows])))
    page.get_by_label("Find a column").fill("AFTER")
    press(page, "Untick all")
    page.get_by_label("Use after_79").check()
    assert submitted(page, server)["features"]["exclude"] == names[80:-1]
