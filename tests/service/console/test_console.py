"""The console, driven in Chromium as a person would."""

import json
import re
import sys

import pytest
from playwright.sync_api import expect

import annealed_engine
from tests.faces import (
    HOSTILE_COLUMNS,
    HOSTILE_LABELS,
    SLOWLY,
    hostile_csv,
    output_of,
    program,
    run_as_user,
)
from tests.journey import BANANAS, train_bananas

TWO_PROTOTYPES = {
    "algorithm": {"prototypes_per_class": 1, "metric": "euclidean", "scaling": "standard"},
    "validation": {"method": "holdout"},
}


def press(page, name):
    """A button ignores clicks while it is busy, which lasts a frame longer than its dialog."""
    button = page.get_by_role("button", name=name).first
    expect(button).not_to_have_attribute("aria-busy", "true")
    button.click()


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).first.click()


def card(page, title):
    return page.get_by_role("region", name=title, exact=True)


def drop(page, name, text):
    expect(page.get_by_role("heading", level=1)).to_be_visible()
    files = page.evaluate_handle(
        """([name, text]) => {
            const files = new DataTransfer();
            files.items.add(new File([text], name));
            return files;
        }""",
        [name, text],
    )
    page.dispatch_event("main", "drop", {"dataTransfer": files})


def hold_requests(page, pattern):
    """Keep these requests waiting until the function that is returned is called."""
    held, is_holding = [], True

    def release():
        nonlocal is_holding
        is_holding = False
        for route in held:
            route.continue_()

    # The route stays, since removing it can strand a request that is on its way.
    page.route(pattern, lambda route: held.append(route) if is_holding else route.continue_())
    return release


def await_loaded(page):
    expect(page.get_by_role("heading", level=1)).to_be_visible()
    expect(page.locator(".loading")).to_have_count(0)


def assert_drawn_and_inert(page):
    """Every chart is drawn, and nothing that a user wrote has become an element."""
    await_loaded(page)
    for chart in page.locator(".chart:visible").all():
        expect(chart.locator("svg").first).to_be_visible()
    expect(page.locator("[role=alert]")).to_have_count(0)
    expect(page.locator("main img[src=x], main script, .chart a, [href$=clicked]")).to_have_count(0)


def test_from_a_hostile_spreadsheet_to_a_working_endpoint(page, server, tmp_path):
    page.goto("/")
    drop(page, "<i>clusters.csv", hostile_csv())
    expect(page.get_by_role("heading", level=1)).to_have_text("<i>clusters")
    expect(card(page, "How it was read")).to_contain_text("comma")
    expect(card(page, "First rows")).to_contain_text(HOSTILE_COLUMNS[0])
    expect(page.get_by_label("Column to predict")).to_have_value("label")
    expect(page.get_by_label("Method")).to_be_hidden()
    assert_drawn_and_inert(page)

    page.get_by_text("Advanced settings").click()
    page.get_by_label("Model name").fill("hostile")
    page.get_by_label("Method").select_option("prototype")
    page.get_by_label("More settings").fill(json.dumps(TWO_PROTOTYPES))
    press(page, "Train")
    expect(page.get_by_text("hostile@1 is ready")).to_be_visible()
    expect(card(page, "Decision regions").locator(".xtitle")).to_have_text(HOSTILE_COLUMNS[0])
    expect(card(page, "Candidates")).to_contain_text("chosen")
    expect(card(page, "Candidates")).to_contain_text("regularization")
    assert_drawn_and_inert(page)

    follow(page, "See the model")
    expect(page.locator(".stat", has_text="The best guess")).to_contain_text(
        re.compile("50.0%|0.693")
    )
    expect(card(page, "Confusion matrix").locator("tbody th")).to_contain_text(list(HOSTILE_LABELS))
    legend = card(page, "Precision and recall").locator(".legend > span")
    expect(legend).to_have_count(2)
    assert set(legend.all_text_contents()) == set(HOSTILE_LABELS)
    assert_drawn_and_inert(page)

    follow(page, "Inside")
    expect(card(page, "Typical rows")).to_contain_text(HOSTILE_COLUMNS[1])
    assert_drawn_and_inert(page)

    follow(page, "Predict")
    expect(page.locator(".verdict")).to_have_text(HOSTILE_LABELS[0])
    for unreadable in ("many", "1e999"):
        page.get_by_label(HOSTILE_COLUMNS[0]).fill(unreadable)
        expect(page.get_by_role("alert")).to_contain_text(unreadable)
    for column in HOSTILE_COLUMNS:
        page.get_by_label(column).fill("8")
    expect(page.locator(".verdict")).to_have_text(HOSTILE_LABELS[1])
    assert_drawn_and_inert(page)

    runners = {
        "curl": ["sh", "-c"],
        "Python": [sys.executable, "-c"],
        "JavaScript": [program("node"), "--input-type=module", "-e"],
    }
    for language, runner in runners.items():
        press(page, language)
        code = page.locator("pre code").text_content()
        printed = output_of(run_as_user(server, *runner, code, cwd=tmp_path))
        assert HOSTILE_LABELS[1] in printed
    assert not (tmp_path / "ran").exists()

    follow(page, "Deploy")
    press(page, "Point it at version 1")
    expect(page.locator(".page-head .badge")).to_have_text("production")
    with page.expect_download() as download:
        press(page, "Download model file")
    row = dict.fromkeys(HOSTILE_COLUMNS, 8)
    assert annealed_engine.load(download.value.path()).predict([row]).labels == [HOSTILE_LABELS[1]]


@pytest.mark.slow
def test_the_wall_by_keyboard_with_a_slider_over_temperature(page):
    page.goto("/")
    page.get_by_role("button", name="The wall").press("Enter")
    page.get_by_role("button", name="Train", exact=True).press("Enter")
    expect(page.get_by_role("link", name="Try it")).to_be_visible()
    caption, slider = page.locator("output"), page.get_by_role("slider", name="Temperature")
    expect(caption).to_contain_text(re.compile(r"[3-6] distinct prototypes · 0\.\d% error"))
    slider.press("Home")
    expect(caption).to_contain_text("2 distinct prototypes")
    assert_drawn_and_inert(page)


@pytest.mark.slow
def test_an_ambiguous_file_is_settled_and_a_type_corrected(page, server):
    rows = (f"0{1 + i % 9}/04/2026,{i % 3},{i * 1.5},{i % 4},{'ab'[i % 3 == 0]}" for i in range(30))
    page.goto("/")
    drop(page, "zones.csv", "\n".join(["day,zone,leak,noise,label", *rows]))
    press(page, "The day comes first")
    expect(page.get_by_label("Type of day")).to_have_value("datetime")

    page.get_by_label("Type of zone").select_option("categorical")
    page.get_by_label("Use leak").uncheck()
    page.get_by_text("Advanced settings").click()
    page.get_by_label("Method").select_option("maxent")
    page.get_by_label("More settings").fill('{"sede": 1}')
    press(page, "Train")
    expect(page.get_by_role("alert")).to_contain_text("sede")
    page.get_by_label("More settings").fill(
        '{"features": {"exclude": ["noise"]}, "validation": {"method": "holdout"}}'
    )
    press(page, "Train")
    expect(page.get_by_text("zones@1 is ready")).to_be_visible()
    page.goto("/#/models/zones/inside")
    expect(card(page, "Rules and weights")).to_contain_text("zone")
    fitting = card(page, "Fitting").locator(".chart")
    expect(fitting.locator(".xtitle")).to_have_text("iteration")
    objective = fitting.evaluate("chart => chart.data[0].y")
    assert objective == pytest.approx(sorted(objective, reverse=True), rel=1e-5)
    features = server.client.get("/v1/models/zones").json()["features"]
    assert {each["name"]: each["type"] for each in features} == {
        "day": "datetime",
        "zone": "categorical",
    }


@pytest.mark.slow
def test_a_committee_shows_its_trees_growing_and_its_members(page, server):
    members = [{"kind": "trees", "trees": 30, "depth": 2, "regularization": 1}]
    algorithm, validation = {"kind": "committee", "members": members}, {"folds": 2}
    model = train_bananas(server, algorithm=algorithm, validation=validation)
    page.goto(f"/#/jobs/{model['job_id']}")
    expect(card(page, "Fitting").locator(".xtitle")).to_have_text("trees")
    expect(card(page, "Candidates").locator("tr", has_text="chosen")).to_contain_text("Committee")
    follow(page, "See the model")
    follow(page, "Inside")
    expect(card(page, "Members")).to_contain_text(f"{model['size']['units']} trees")
    assert_drawn_and_inert(page)
    follow(page, "Predict")
    expect(page.locator(".verdict")).to_contain_text("ripe")


@pytest.mark.slow
def test_a_running_job_is_watched_and_cancelled(page, server):
    job = server.submit(server.upload(BANANAS.read_bytes())["id"], **SLOWLY)
    page.goto(f"/#/jobs/{job['id']}")
    expect(page.locator(".page-head .badge")).to_have_text("running")
    expect(card(page, "Cooling").locator("svg").first).to_be_visible()
    press(page, "Cancel")
    expect(page.get_by_text("The job was cancelled")).to_be_visible()
    assert server.job(job["id"])["status"] == "cancelled"


@pytest.mark.slow
def test_versions_compare_and_every_page_fits_a_narrow_dark_screen(page, server):
    _, model = (train_bananas(server, model_name="narrow") for _ in range(2))
    exported = server.client.get("/v1/models/narrow/export").content
    server.client.post("/v1/models", files={"file": exported}, data={"name": "narrow-import"})
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme="dark")
    tabs = (
        f"models/{name}/{tab}"
        for name in ("narrow", "narrow-import")
        for tab in ("overview", "inside", "predict", "deploy")
    )
    own = (f"datasets/{model['dataset_id']}", f"jobs/{model['job_id']}", *tabs)
    for address in ("", "datasets", "jobs", "models", *own, "compare/narrow"):
        page.evaluate("() => document.querySelector('h1')?.remove()")
        page.goto(f"/#/{address}")
        assert_drawn_and_inert(page)
        assert page.evaluate("() => document.documentElement.scrollWidth") <= 360, address
    expect(page.locator("thead th")).to_have_text(["narrow@2", "narrow@1"])

    expect(page.locator("body")).to_have_css("background-color", "rgb(17, 19, 23)")
    press(page, "Switch between light and dark")
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(248, 247, 244)")


@pytest.mark.slow
def test_deleting_asks_first_and_the_old_link_says_what_happened(page, server):
    model = train_bananas(server, model_name="doomed")
    page.goto("/#/models/doomed@1/deploy")
    press(page, "Delete")
    page.keyboard.press("Escape")
    assert server.client.get(f"/v1/models/{model['id']}").status_code == 200
    press(page, "Delete")
    page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    page.wait_for_url("**/#/models")
    page.go_back()
    expect(page.get_by_role("alert")).to_contain_text("doomed@1")


@pytest.mark.slow
def test_a_page_that_could_not_load_offers_to_try_again(page):
    page.goto("/")
    expect(page.get_by_text("Drop a table here")).to_be_visible()
    page.context.set_offline(True)
    follow(page, "Jobs")
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    page.context.set_offline(False)
    press(page, "Try again")
    expect(page.get_by_role("heading", level=1)).to_have_text("Jobs")


@pytest.mark.slow
def test_the_api_reference_needs_nothing_from_outside(page):
    page.goto("/docs")
    expect(page.locator('[data-path="/v1/datasets"]').first).to_be_visible()


def test_pages_forbid_inline_scripts_and_serve_only_their_own_files(client):
    assert "script-src 'self';" in client.get("/").headers["Content-Security-Policy"]
    for name in ("%2e%2e/routes.py", "vendor/%2e%2e/%2e%2e/samples.py", "js"):
        assert client.get(f"/console/{name}").status_code == 404
    cached = {"If-None-Match": client.get("/console/js/main.js").headers["ETag"]}
    assert client.get("/console/js/main.js", headers=cached).status_code == 304


def test_each_sample_is_accepted_with_its_own_settings(server):
    samples = server.client.get("/v1/samples").json()["items"]
    assert [sample["name"] for sample in samples] == ["churn", "wall", "bananas", "digits"]
    for sample in samples:
        dataset = server.upload(server.client.get(f"/v1/samples/{sample['name']}").content)
        job = server.submit(dataset["id"], **sample["settings"])
        server.client.post(f"/v1/jobs/{job['id']}/cancel")
    assert server.client.get("/v1/samples/bananas").text == BANANAS.read_text()
