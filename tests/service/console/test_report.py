"""Headlines, segments and the report, through the client, the command line and a browser."""

import pandas as pd
import pytest
from typer.testing import CliRunner

from annealed import Client
from annealed.cli import app
from annealed.client import InvalidRequest
from annealed_engine.samples import churn

MARKUP = "<img src=x onerror=alert(1)></svg>{{ 7 * 7 }}&amp;"
LEFT, REGION = f"yes{MARKUP}", f"region{MARKUP}"
QUICKLY = {"algorithm": {"kind": "maxent", "l2": 1}, "progress": False}
SECTIONS = [
    "Warnings",
    "Data",
    "Method",
    "Validation",
    "The decision",
    "Calibration",
    "Lift",
    "Segments",
    "Effects of the columns",
    "Evaluations since",
]


def customers(rows, seed):
    frame = pd.DataFrame(churn(rows, seed)).rename(columns={"region": REGION})
    return frame.replace({"yes": LEFT, "north": MARKUP, "monthly": MARKUP})


@pytest.fixture(scope="module")
def api(server):
    with Client(server.url, api_key="") as client:
        yield client


@pytest.fixture(scope="module")
def model(api):
    """A model that flags many rows, whose dataset is gone."""
    trained = api.train(
        api.upload(customers(1000, 0), name=f"past{MARKUP}"),
        "churned",
        model_name="reported",
        costs={LEFT: {"no": 10}},
        features={"exclude": [REGION]},
        segment_by=[REGION],
        **QUICKLY,
    )
    api.datasets.delete(trained.dataset)
    return trained


@pytest.fixture(scope="module")
def evaluation(api, model):
    recent = api.upload(customers(2000, 1), name=f"recent{MARKUP}")
    evaluated = api.evaluate(model, recent, progress=False)
    api.datasets.delete(recent)
    return evaluated


def section(page, title):
    return page.locator("section", has=page.get_by_role("heading", name=title, exact=True))


def test_every_face_leads_with_the_cost(server, api, model, evaluation):
    (listed,) = (each for each in api.models.list(name="reported") if each.version == 1)
    assert listed.headline == model.headline
    for headline in (model.headline, evaluation.headline):
        assert (headline.metric, headline.guess) == ("mean_cost", LEFT)
        assert headline.beats_baseline

    def printed(*arguments):
        variables = {"ANNEALED_URL": server.url, "ANNEALED_API_KEY": None}
        return " ".join(CliRunner().invoke(app, arguments, env=variables).stdout.split())

    value, baseline = f"{model.headline.value:.3f}", f"{model.headline.baseline:.3f}"
    shown = printed("models", "show", model.ref)
    assert f"Mean cost {value} on 1,000 held-out rows" in shown
    assert f"Baseline {baseline} by always answering yes" in shown
    assert f"{REGION} islands" in shown
    assert f"mean_cost {value} {baseline}" in printed("models", "list", "--name", "reported")


def test_an_evaluation_has_the_models_segments_unless_it_names_others(api, model, evaluation):
    def columns(frame, **options):
        metrics = api.evaluate(model, frame, progress=False, **options).metrics
        return {each["column"] for each in metrics["segments"]}

    assert sum(each["rows"] for each in evaluation.metrics["segments"]) == 2000
    rows = customers(100, 2)
    assert columns(rows, segment_by=["AGE", "signed_up"]) == {"age", "signed_up"}
    assert columns(rows, segment_by=[]) == columns(rows.drop(columns=REGION)) == set()
    with pytest.raises(InvalidRequest, match="segment_by names 'agee'"):
        columns(rows, segment_by=["agee"])
    assert list(api.models.evaluations(model))[-1]["dataset_name"] == f"recent{MARKUP}"


def test_a_new_version_measures_its_segments_by_its_own_decision(server, model):
    asked = {"decision": {"goal": {"rate": 0.1}}}
    strict = server.client.post(f"/v1/models/{model.id}/versions", json=asked).json()
    assert strict["headline"]["value"] > model.headline.value
    before, after = (each["validation"]["segments"] for each in (model.metrics, strict["metrics"]))
    assert [each["auc"] for each in before] == [each["auc"] for each in after]
    whole = strict["metrics"]["validation"]
    flagged = sum(each["positive_rate"] * each["rows"] for each in after)
    assert flagged == pytest.approx(whole["positive_rate"] * whole["rows"])
    assert "past&lt;img" in server.client.get(f"/v1/models/{strict['id']}/report").text


def test_the_report_stands_alone_and_keeps_text_as_text(page, api, model, evaluation, tmp_path):
    page.set_content(api.models.report(model, tmp_path / "report.html").read_text())
    assert page.locator("h2").all_inner_texts() == SECTIONS
    assert page.locator("script, img, link, iframe, [src], [href]").count() == 0
    for title, text in {
        "Data": f"past{MARKUP}",
        "Method": f"Answering no for {LEFT} costs 10.",
        "The decision": f"The answer is {LEFT} from a probability of 9.09% up.",
        "Segments": REGION,
        "Effects of the columns": MARKUP,
        "Evaluations since": f"recent{MARKUP}",
    }.items():
        assert text in section(page, title).inner_text()
    for title in ("The decision", "Calibration", "Lift", "Effects of the columns"):
        assert section(page, title).get_by_role("img").first.is_visible()

    page.set_viewport_size({"width": 680, "height": 900})  # A4 within its margins
    page.emulate_media(media="print")
    assert page.evaluate("document.documentElement.scrollWidth") <= 680


@pytest.mark.slow
def test_a_report_says_what_its_model_lacks(page, api, model, tmp_path):
    api.models.upload(api.export(model, tmp_path / "copy.annealed"), name="reported-copy")
    page.goto("/v1/models/reported-copy/report")
    assert "This model was imported" in section(page, "Validation").inner_text()

    silent = api.models.decide(model, {"abstain_within": 1})
    assert silent.headline is None
    page.goto(f"/v1/models/{silent.id}/report")
    assert "Rows answered\t0.0%" in section(page, "The decision").inner_text()

    unvalidated = {"model_name": "reported-ages", "validation": {"method": "none"}, **QUICKLY}
    frame = customers(300, 0).assign(band=lambda each: each.age // 5)
    api.train(frame, "band", segment_by=["plan"], **unvalidated)
    page.goto("/v1/models/reported-ages/report")
    assert page.locator("h2").all_inner_texts() == SECTIONS
    assert "No rows were held out" in section(page, "Validation").inner_text()
