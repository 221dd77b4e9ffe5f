"""A model's pages in the console, driven in Chromium as an analyst would."""

import csv
import io
import math
import re
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

from annealed_engine.samples import churn
from tests.faces import HOSTILE_COLUMNS, HOSTILE_LABELS, hostile_csv
from tests.server import wait_until
from tests.service.console.test_console import (
    assert_drawn_and_inert,
    card,
    follow,
    hold_requests,
    press,
)

pytestmark = pytest.mark.slow
LINEAR = {"algorithm": {"kind": "maxent", "l2": 1}, "validation": {"method": "holdout"}}
TABS = ("overview", "inside", "rows", "predict", "score", "evaluations", "deploy", "monitor")


def as_csv(columns):
    text = io.StringIO()
    csv.writer(text).writerows([columns, *zip(*columns.values(), strict=True)])
    return text.getvalue()


def choose_file(page, name, text):
    file = {"name": name, "mimeType": "text/csv", "buffer": text.encode()}
    page.locator(".drop input").set_input_files(file)
    expect(page.locator(".drop strong")).to_have_text(Path(name).stem)


def confirm(page, verb):
    press(page, verb)
    page.get_by_role("dialog").get_by_role("button", name=verb).click()


def visit(page, address):
    page.evaluate("() => document.querySelector('h1')?.remove()")
    page.goto(f"/#/{address}")
    assert_drawn_and_inert(page)


def read(server, path, **parameters):
    return server.client.get(f"/v1/{path}", params=parameters).raise_for_status().json()


def figures(locator):
    return [float(text.replace("−", "-").replace(",", "")) for text in locator.all_text_contents()]


@pytest.fixture(scope="module")
def customers(server):
    return server.upload(as_csv(churn(1000)), "customers.csv")["id"]


@pytest.fixture(scope="module")
def costly(server, customers):
    """A model for which a miss is dear, so that its error is above a guess's."""
    settings = {"costs": {"yes": {"no": 9}}, "segment_by": ["region"]}
    return server.train(customers, "churned", model_name="costly", **LINEAR, **settings)


@pytest.fixture
def own_model(server, customers, request):
    """The first version of a name that the test may change."""
    name = request.node.name.replace("_", "-")[5:30]
    return server.train(customers, "churned", model_name=name, **LINEAR)


def derive(server, model, threshold):
    request = {"decision": {"threshold": threshold}}
    return server.client.post(f"/v1/models/{model['id']}/versions", json=request).json()


def test_the_headline_is_what_was_optimised_and_the_pictures_are_the_models(page, server, costly):
    metrics, headline = costly["metrics"]["validation"], costly["headline"]
    assert metrics["error"] > metrics["baseline_error"]
    visit(page, "models/costly")
    expect(page.locator(".stat dt").first).to_have_text("Mean cost")
    shown = figures(page.locator(".stat:nth-child(-n+2) .figure"))
    assert shown == pytest.approx([headline["value"], headline["baseline"]], abs=0.005)
    gains = card(page, "Lift").locator(".chart").evaluate("chart => chart.data[1].y")
    assert gains[1:] == metrics["gains"][0]["gain"]
    page.get_by_label("Figure").select_option("error")
    errors = card(page, "Segments").locator(".number").all_text_contents()
    assert [float(text[:-1]) / 100 for text in errors] == pytest.approx(
        [each["error"] for each in metrics["segments"]], abs=0.0006
    )

    visit(page, "models/costly/inside")
    effects = read(server, "models/costly/effects")["items"]
    press(page, "more")
    expect(card(page, "Effects of the columns").locator("h3")).to_have_text(
        [each["column"] for each in effects]
    )
    assert_drawn_and_inert(page)

    visit(page, "models/costly/rows")
    position = read(server, "models/costly/held-out")["items"][0]["row"]
    titles = page.locator("thead th").all_text_contents()
    cells = page.locator("tbody tr").first.locator("td").all_text_contents()
    first, table = dict(zip(titles, cells, strict=True)), churn(1000)
    assert first["Row"] == f"{position:,}"
    assert first["customer_id"] == table["customer_id"][position - 1]
    assert float(first["monthly_charge"]) == pytest.approx(
        table["monthly_charge"][position - 1], abs=0.06
    )
    assert re.fullmatch(r"[\w ,]+ 20\d\d", first["signed_up"])


def test_candidates_show_the_cost_that_they_were_chosen_by(page, server, customers):
    settings = LINEAR | {"algorithm": {"kind": "maxent"}, "costs": {"yes": {"no": 9}}}
    model = server.train(customers, "churned", model_name="searched", **settings)
    candidates = read(server, f"models/{model['id']}/trace")["candidates"]
    costs = sorted(each["loss"] for each in candidates)
    visit(page, f"jobs/{model['job_id']}")
    expect(card(page, "Candidates").locator("th.number").first).to_have_text("Cost")
    shown = figures(card(page, "Candidates").locator("td:nth-child(2)"))
    assert sorted(shown) == pytest.approx(costs, rel=0.006)
    chart = card(page, "Quality against size").locator(".chart")
    assert sorted(chart.evaluate("c => c.data.slice(1, -1).flatMap(({ y }) => y)")) == costs


def test_an_answer_adds_up_says_why_it_is_not_the_likeliest_and_clears(page, server, costly):
    rows = read(server, f"datasets/{costly['dataset_id']}/rows", limit=50)["items"]
    answer = server.client.post("/v1/models/costly/predict", json={"rows": rows}).json()
    row, (_, risk) = next(
        each for each in zip(rows, answer["probabilities"], strict=True) if 0.15 < each[1][1] < 0.45
    )
    visit(page, "models/costly/predict")
    release = hold_requests(page, "**/explain")
    for feature in costly["features"]:
        value = row[feature["name"]]
        page.get_by_label(feature["name"], exact=True).fill("" if value is None else str(value))
    expect(page.locator(".verdict, .reasons")).to_have_count(0)
    release()

    expect(page.locator(".verdict")).to_have_text("yes")
    expect(page.locator(".answer")).to_contain_text(re.compile("“no” is likelier.*costs 9"))
    expect(page.locator(".reasons .name").first).to_have_text("Baseline")
    *terms, total = figures(page.locator(".reasons .number"))
    assert len(terms) > 3
    assert sum(terms) == pytest.approx(total)
    assert total == pytest.approx(math.log(risk / (1 - risk)), abs=0.011)


def test_a_file_is_scored_with_reasons_and_another_takes_its_place(page, server, costly):
    table = churn(40, seed=1)
    del table["churned"]
    visit(page, "models/costly/score")
    choose_file(page, "short.csv", as_csv({name: table[name] for name in table if name != "plan"}))
    press(page, "Score it")
    expect(page.get_by_role("alert")).to_contain_text("plan")

    choose_file(page, "leads.csv", as_csv(table))
    page.get_by_label("Columns to keep").select_option("unread")
    page.get_by_label("Reasons for each row").select_option("2")
    press(page, "Score it")
    expect(card(page, "The answers")).to_contain_text("40 rows scored")
    with page.expect_download() as download:
        press(page, "Download CSV")
    assert download.value.suggested_filename == "leads-scored.csv"
    scored = list(csv.DictReader(download.value.path().read_text().splitlines()))
    assert [row["customer_id"] for row in scored] == table["customer_id"]
    assert {"label", "reason_2_column"} <= set(scored[0])
    assert not {"age", "reason_3_column"} & set(scored[0])
    first = card(page, "The answers").locator("tbody tr").first
    expect(first).to_contain_text(scored[0]["label"])
    expect(first).to_contain_text(scored[0]["reason_1_column"])
    expect(card(page, "Scored files").locator("tbody tr").first).to_contain_text("leads")


def test_a_file_is_evaluated_by_segment_and_listed(page, server, costly):
    visit(page, "models/costly/evaluations")
    choose_file(page, "march.csv", as_csv(churn(300, seed=2)))
    page.get_by_label("Break the figures down by").select_option("plan")
    press(page, "Evaluate")
    expect(card(page, "Segments").locator("h3")).to_have_text("plan")
    (evaluation,) = read(server, "models/costly/evaluations")["items"]
    cost = figures(page.locator(".stat .figure").first)
    assert cost == pytest.approx([evaluation["metrics"]["mean_cost"]], abs=0.005)
    follow(page, "All evaluations")
    follow(page, "march")
    expect(page.get_by_text("300 labelled rows")).to_be_visible()


def test_a_threshold_is_dragged_stepped_typed_and_saved(page, server, own_model):
    name = own_model["name"]

    def assert_counted():
        at = float(slider.input_value())
        (item,) = read(server, f"models/{name}@1/thresholds", at=at)["items"]
        names = ("true_positives", "false_negatives", "false_positives", "true_negatives")
        expect(page.locator(".outcome .figure")).to_have_text([f"{item[n]:.0f}" for n in names])

    visit(page, f"models/{name}/threshold")
    slider, typed = page.get_by_role("slider"), page.get_by_label("Threshold, in %")
    expect(typed).to_have_value("50")
    plot = page.locator(".over-plot").bounding_box()
    page.mouse.move(plot["x"] + plot["width"] / 2, plot["y"] + 50)
    page.mouse.down()
    page.mouse.move(plot["x"] + plot["width"] / 4, plot["y"] + 50)
    page.mouse.up()
    dragged = float(typed.input_value())
    assert dragged == pytest.approx(25, abs=1)
    assert_counted()
    for _ in range(3):
        slider.press("ArrowLeft")
    assert dragged - 3.1 < float(typed.input_value()) < dragged
    assert_counted()
    typed.fill("12.3")
    typed.blur()
    expect(slider).to_have_value("0.123")
    assert_counted()

    page.get_by_label("Reason").first.fill("Call more of them")
    press(page, "Save as a new version")
    expect(page.get_by_role("heading", level=1)).to_have_text(f"{name}@2")
    assert read(server, f"models/{name}@2")["decision"]["threshold"] == 0.123
    follow(page, "Deploy")
    expect(card(page, "History")).to_contain_text("Call more of them")


def test_any_versions_are_ranked_on_the_same_rows_alone_promoted_and_rolled_back(
    page, server, own_model
):
    name = own_model["name"]
    for step in range(12):
        derive(server, own_model, 0.1 + step / 20)
    other = server.upload(as_csv(churn(400, seed=3)))["id"]
    server.train(other, "churned", model_name=name, **LINEAR)
    visit(page, f"compare/{name}")
    expect(page.get_by_text("measured on different rows")).to_be_visible()
    expect(page.locator(".best")).to_have_count(0)
    for version in (14, 13, 12):
        press(page, f"Leave out {name}@{version}")
    page.get_by_label("Add a model").select_option(f"{name}@2")
    expect(page.locator("tr", has_text="Recall").locator("td").last).to_contain_text("best")

    page.get_by_label("Add a model").select_option(f"{name}@14")
    choose_file(page, "again.csv", as_csv(churn(400, seed=3)))
    press(page, "Measure 3 models")
    expect(page.get_by_text("learnt from this dataset")).to_be_visible()
    expect(page.locator(".best")).to_have_count(0)
    choose_file(page, "fresh.csv", as_csv(churn(300, seed=4)))
    press(page, "Measure 3 models")
    expect(page.locator(".best").first).to_be_visible()
    page.reload()
    expect(page.locator("tr", has_text="Rows").locator("td")).to_have_text(["300"] * 3)

    for version in (14, 11):
        confirm(page, "Promote")
        expect(page.locator("thead th", has_text="production")).to_contain_text(f"@{version}")
    visit(page, f"models/{name}/deploy")
    confirm(page, "Roll back")
    expect(card(page, "History")).to_contain_text("rolled back to version 14 from version 11")
    assert read(server, f"models/{name}")["version"] == 14


def test_a_goal_is_saved_and_an_imported_model_takes_a_threshold(page, server, own_model):
    name = own_model["name"]
    request = {"decision": {"abstain_within": 0.02}}
    server.client.post(f"/v1/models/{name}/versions", json=request).raise_for_status()
    visit(page, f"models/{name}/threshold")
    page.get_by_label("Share, in %").fill("70")
    press(page, "Find it and save")
    expect(page.get_by_text("chosen for a recall of 70.0%")).to_be_visible()
    assert read(server, f"models/{name}@3")["decision"]["abstain_within"] == 0.02

    exported = server.client.get(f"/v1/models/{name}@1/export").content
    server.client.post("/v1/models", files={"file": exported}, data={"name": name})
    visit(page, f"models/{name}@4/threshold")
    expect(page.get_by_text("no held-out rows to count")).to_be_visible()
    page.get_by_label("Threshold, in %").fill("7")
    press(page, "Save as a new version")
    expect(page.get_by_text("from a probability of 7% up")).to_be_visible()


def test_a_snippet_calls_the_name_or_an_alias(page, server, own_model):
    name, code = own_model["name"], page.locator("pre code")
    visit(page, f"models/{name}@1/predict")
    expect(code).to_contain_text(f"/v1/models/{name}/predict")
    derive(server, own_model, 0.3)
    server.client.put(f"/v1/models/{name}/aliases/staging", json={"version": 1})
    page.reload()
    expect(code).to_contain_text(f"/v1/models/{name}@staging/predict")
    page.get_by_label("Model to call").select_option(name)
    expect(page.get_by_text("now serves version 2")).to_be_visible()


def test_the_log_is_turned_on_and_off_and_drift_and_performance_show(page, server, own_model):
    name, table = own_model["name"], churn(300, seed=5) | {"usage_gb": [None] * 300}
    visit(page, f"models/{name}/monitor")
    expect(card(page, "Drift")).to_contain_text("no calls")
    press(page, "Turn the log on")
    expect(card(page, "Performance")).to_contain_text("No logged row")

    def is_logged():
        call = {"content": as_csv(table), "headers": {"Content-Type": "text/csv"}}
        server.client.post(f"/v1/models/{name}/predict?id_column=customer_id", **call)
        return all(read(server, f"models/{name}/{route}")["rows"] for route in ("log", "drift"))

    wait_until(is_logged, interval=0.5)
    page.reload()
    expect(card(page, "Drift").locator("tr", has_text="usage_gb")).to_contain_text("drifted")
    labels = as_csv({"id": table["customer_id"], "label": table["churned"]})
    file = {"name": "labels.csv", "mimeType": "text/csv", "buffer": labels.encode()}
    page.get_by_label("File of labels").set_input_files(file)
    press(page, "Send them")
    expect(page.get_by_text("Stored 300 labels")).to_be_visible()
    page.get_by_label("Figure").select_option("auc")
    (measured,) = read(server, f"models/{name}/performance")["items"]
    expect(card(page, "Performance")).to_contain_text(f"{measured['metrics']['auc']:.3f}")
    assert_drawn_and_inert(page)

    # No call can be made in the past, so each period is answered with today's calls.
    page.route(
        re.compile("drift.*until="),
        lambda route: route.continue_(url=route.request.url.split("?")[0]),
    )
    press(page, "30 days")
    chart = card(page, "Drift").get_by_role("img", name="distance over time")
    expect(chart.locator("svg").first).to_be_visible()
    lines = chart.evaluate("c => Object.fromEntries(c.data.map((one) => [one.name, one]))")
    assert "the answers" in lines
    starts = np.array([at[:10] for at in lines["usage_gb"]["x"]], dtype="datetime64[D]")
    assert np.diff(starts).astype(int).tolist() == [3] * 9
    assert min(lines["usage_gb"]["y"]) > 0.5

    confirm(page, "Turn off")
    expect(card(page, "Performance")).to_contain_text("It is off")
    assert server.client.get(f"/v1/models/{name}/log").status_code == 404


def test_regions_and_typical_rows_hold_every_class_of_a_sorted_file(page, server):
    x, y = np.random.default_rng(0).normal(size=(2, 2400)) + np.repeat([0, 4], 1200)
    y[7] = 1e6
    labels = ["False"] * 1200 + ["True"] * 900 + ["TRUE"] * 300
    dataset = server.upload(as_csv({"x": x, "y": y, "label": labels}))
    algorithm = {"kind": "prototype", "prototypes_per_class": 1, "metric": "euclidean"}
    algorithm |= {"scaling": "standard", "regularization": 1}
    server.train(dataset["id"], model_name="sorted", **LINEAR | {"algorithm": algorithm})
    visit(page, "models/sorted/inside")
    chart = card(page, "Decision regions").locator(".chart")
    colours = chart.evaluate("c => c.data.find(({ name }) => name === 'rows').marker.color")
    assert [colours.count(each) for each in set(colours)] == [300, 300]
    assert chart.evaluate("c => c.layout.yaxis.range[1]") < 10
    typical = card(page, "Typical rows").get_by_role("table").first
    names = typical.locator("th").all_text_contents()
    shown = typical.locator(f"td:nth-child({names.index('y') + 1})")
    assert figures(shown) == pytest.approx([0, 4], abs=0.2)


def test_long_and_hostile_names_stay_whole_text_on_a_narrow_screen(page, server):
    long = " that is told from the other only by the words at its very end "
    text = hostile_csv().replace("=1+1", f"=1+1{long}")
    dataset = server.upload(text)
    settings = {"segment_by": [HOSTILE_COLUMNS[0]], "model_name": "wordy"}
    server.train(dataset["id"], **LINEAR, **settings)
    page.set_viewport_size({"width": 360, "height": 700})
    cut = """() => [...document.querySelectorAll("main :is(td, th, .name)")]
        .filter((each) => each.scrollWidth > each.clientWidth + 1 && /told/.test(each.innerText))
        .map((each) => each.outerHTML)"""
    for tab in (*TABS, "threshold"):
        visit(page, f"models/wordy/{tab}")
        assert page.evaluate("() => document.documentElement.scrollWidth") <= 360, tab
        assert page.evaluate(cut) == [], tab
    visit(page, "models/wordy/score")
    page.get_by_label("Or a dataset").select_option(dataset["id"])
    press(page, "Score it")
    answers = card(page, "The answers").locator("td:nth-child(2)")
    expect(answers.first).to_have_text(HOSTILE_LABELS[0])
    expect(answers.nth(1)).to_have_text(HOSTILE_LABELS[1].replace("=1+1", f"=1+1{long}"))
    assert_drawn_and_inert(page)
