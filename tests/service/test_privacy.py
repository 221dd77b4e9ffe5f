"""Rare values are planted in a table, and looked for in all that a `predict` key can reach."""

import io
import json
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from fastapi.routing import iter_route_contexts

from annealed.app import create_api
from annealed.settings import Settings
from annealed.web.roles import required_role
from annealed.web.runtime import Runtime
from annealed_engine.export import native
from annealed_engine.features.categories import Categories
from annealed_engine.features.encoding import RedactedEncoding
from annealed_engine.features.text import TextTerms
from tests.engine.tables import trained
from tests.orchard import as_csv, import_model
from tests.stored.write import HERE

CANARIES = ["zanzibar", "quokka", "xylo", "987654", "1931-07", "73129", "4242.4", "31337"]
LONER = {
    "income": 987654.32,
    "town": "Zanzibar",
    "note": "the quokka was late again",
    "born": "1931-07-19",
    "bonus": 73129.5,
    "weight": 4242.42,
    "label": "odd",
}
INDICATORS = [
    {"when": [{"column": "town", "op": "in", "value": ["Leeds", "Zanzibar"]}]},
    {"when": [{"column": "income", "op": "<", "value": 987654.32}]},
    {"when": [{"column": "note", "op": "contains", "value": "quokka"}]},
    {"when": [{"column": "town", "op": "==", "value": "Leeds"}]},
    {"when": [{"column": "income", "op": "==", "value": 31337}]},
]
ALGORITHMS = {
    "weights": {"kind": "maxent", "l2": 1, "scaling": "rank"},
    "indicators": {"kind": "maxent", "l2": 1, "indicators": INDICATORS},
    "rules": {"kind": "maxent", "l2": 0.01, "induce": {"max_features": 20}},
    "prototypes": {"kind": "prototype", "prototypes_per_class": 2, "regularization": 0},
    "ranked": {"kind": "prototype", "prototypes_per_class": 2, "scaling": "rank"},
    "network": {"kind": "mlp", "units": 3},
    "layers": {"kind": "mlp", "layers": 2},
    "trees": {"kind": "trees"},
    "committee": {
        "kind": "committee",
        "members": [
            {"kind": "maxent", "l2": 1, "indicators": INDICATORS},
            {"kind": "mlp", "units": 3},
        ],
    },
}


def customers():
    rng = np.random.default_rng(0)
    rows = [
        {
            "income": round(rng.normal(50 + 20 * (number % 2), 10), 2),
            "town": ["Leeds", "York"][number % 2 if number % 7 else 0],
            "note": f"the parcel was {['late again', 'quite fine'][number % 2]} they said",
            "born": f"19{rng.integers(60, 99)}-0{rng.integers(1, 9)}-1{number % 9}",
            "bonus": None,
            "weight": 1,
            "label": ["stay", "go"][number % 2],
        }
        for number in range(200)
    ]
    rows[5]["income"] = "xylo"
    return [*rows, LONER, *[LONER | {"weight": 1, "label": "rare"}] * 3]


@pytest.fixture(scope="module")
def predict_key(locked):
    key = locked.client.post("/v1/keys", json={"name": "shop", "role": "predict"}).json()["key"]
    return {"Authorization": f"Bearer {key}"}


@pytest.fixture(scope="module")
def dataset(locked):
    types = {"income": "numeric", "bonus": "numeric", "note": "text", "town": "categorical"}
    return locked.upload(
        as_csv(customers()), options=json.dumps({"types": types, "missing": ["xylo"]})
    )


def everything(client, ref, headers):
    """The answer of each route that the role reaches, less the caller's own values."""
    rows = [{k: v for k, v in row.items() if k != "label"} for row in [*customers()[:5], LONER]]
    rows.append(rows[-1] | {"income": 1e12, "born": "1900-01-01", "town": "Nowhere"})
    explained = client.post(
        f"/v1/models/{ref}/explain", json={"rows": rows, "reasons": 3}, headers=headers
    )
    assert explained.status_code == 200, explained.text
    answers = {"explain": explained.json()}
    for row in answers["explain"]["reasons"]:
        for reason in row:
            del reason["value"]
    for explanation in answers["explain"]["explanations"]:
        for entry in explanation["contributions"]:
            entry.pop("value", None)
    for name, change in (("income", "many"), ("income", "$5"), ("born", "soon"), ("town", [])):
        request = {"rows": [rows[0] | {name: change}]}
        answers[f"{name} {change}"] = client.post(
            f"/v1/models/{ref}/predict", json=request, headers=headers
        ).json()
    for path in (
        "/v1/capabilities",
        f"/v1/models?name={ref}",
        f"/v1/models/{ref}",
        f"/v1/models/{ref}/schema",
        f"/v2/models/{ref}",
    ):
        answers[path] = client.get(path, headers=headers).raise_for_status().json()
    return answers


def strings_in(value):
    """Every text, and every number that is too large to be a probability or a weight."""
    if isinstance(value, dict):
        value = [item for name, item in value.items() if not name.endswith("id")]
    if isinstance(value, list):
        return " ".join(map(strings_in, value))
    return f"{value:.2f}" if isinstance(value, float) else str(value).lower()


def found_in(answers):
    return {canary for canary in CANARIES if canary in strings_in(answers)}


@pytest.mark.parametrize("name", ALGORITHMS)
def test_no_rare_value_reaches_a_predict_key(locked, predict_key, dataset, name):
    locked.train(
        dataset["id"],
        model_name=name,
        algorithm=ALGORITHMS[name],
        features={"include": ["income", "town", "note", "born", "bonus"]},
        weight_column="weight",
        validation={"method": "holdout" if name == "committee" else "none"},
    )
    assert len(found_in(everything(locked.client, name, {}))) > (name != "rules")
    answers = everything(locked.client, name, predict_key)
    assert not found_in(answers)

    example = answers[f"/v1/models/{name}/schema"]["examples"]
    sent = locked.client.post(
        f"/v1/models/{name}/predict", json={"rows": example}, headers=predict_key
    )
    assert sent.status_code == 200
    if name != "rules":
        assert "leeds" in strings_in(answers)
    if name not in ("rules", "indicators"):
        assert (example[0]["town"], 50 < example[0]["income"] < 70) == ("Leeds", True)
    if ALGORITHMS[name]["kind"] == "prototype":
        nearest = [each for why in answers["explain"]["explanations"] for each in why["nearest"]]
        assert {(each["support"] >= 5, bool(each["values"])) for each in nearest} == {
            (True, True),
            (False, False),
        }


def test_the_routes_looked_through_are_all_that_the_key_reaches(tmp_path):
    routes = iter_route_contexts(create_api(Runtime(Settings(data_dir=tmp_path), {})).routes)
    reached = {
        route.path.replace("/versions/{version}", "")
        for route in routes
        for method in route.methods
        if required_role(method, route.path) == "predict"
    }
    v1 = {
        f"/v1/models{end}"
        for end in ["", "/{ref}", "/{ref}/explain", "/{ref}/predict", "/{ref}/schema"]
    }
    assert reached == v1 | {
        "/metrics",
        "/v1/capabilities",
        *(f"/v2/models/{{name}}{end}" for end in ["", "/infer", "/ready"]),
    }


@pytest.mark.parametrize("file", sorted(HERE.glob("models-1/*.annealed")), ids=lambda f: f.stem)
def test_a_file_that_counted_no_rows_shows_no_category(locked, predict_key, file):
    ref = import_model(locked, file.read_bytes(), f"old-{file.stem}")["name"]
    whole = locked.client.get(f"/v1/models/{ref}/schema").json()
    shown = locked.client.get(f"/v1/models/{ref}/schema", headers=predict_key).json()
    assert not any(each.get("examples") for each in shown["properties"].values())
    parts = native.load(file.read_bytes()).encoding.parts
    has_categories = any(isinstance(part, Categories) for part in parts)
    assert any(each.get("examples") for each in whole["properties"].values()) == has_categories


def test_common_terms_are_told_by_their_frequencies_alone():
    """As they must be in a file that recorded no limit."""
    texts = [" ".join(f"w{word}" for word in range(row + 1, 12)) + " a b" for row in range(30)]
    cells = {"note": texts, "label": ["a", "b"] * 15}
    settings = {"features": {"types": {"note": "text"}}, "validation": {"method": "none"}}
    (part,) = trained(cells, **settings).classifier.encoding.parts
    assert isinstance(part, TextTerms)
    for each in (part, replace(part, common_idf=None)):
        shown = " ".join(column.text for column in RedactedEncoding((each,)).columns)
        assert ['"w4"' in shown, '"w5"' in shown, '"w6"' in shown] == [False, each is part, True]


def test_names_stay_out_of_the_model_file():
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(list("bcdfghklmnprstvaeiou"), 8)) for _ in range(600)]
    names = [
        f"{first.title()} {last.title()}"
        for first, last in zip(words[::2], words[1::2], strict=True)
    ]
    cells = {"name": names, "x": rng.normal(size=300), "label": ["a", "b"] * 150}
    classifier = trained(cells, features={"types": {"name": "text"}}).classifier
    with zipfile.ZipFile(io.BytesIO(native.dump(classifier))) as file:
        manifest = file.read("manifest.json").decode().lower()
    assert "name" in classifier.schema.names
    assert not [word for word in words if word in manifest]


@pytest.mark.parametrize("kind", ["maxent", "prototype", "mlp"])
def test_a_text_in_which_nothing_recurs_still_trains(kind):
    cells = {"sign": [chr(0x4E00 + row) for row in range(40)], "label": ["a", "b"] * 20}
    outcome = trained(cells, algorithm={"kind": kind}, features={"types": {"sign": "text"}})
    classifier = native.load(native.dump(outcome.classifier))
    assert not any(term.strip() for term in classifier.encoding.parts[0].terms)
    assert outcome.metrics["train"]["error"] == 0.5


def test_segments_are_withheld(locked, predict_key, dataset):
    asked = {"model_name": "segmented", "algorithm": ALGORITHMS["weights"], "segment_by": ["town"]}
    model = locked.train(dataset["id"], **asked)
    assert "zanzibar" in found_in(model["metrics"])
    assert found_in(everything(locked.client, "segmented", predict_key)) == set()
    assert locked.client.get("/v1/models/segmented/report", headers=predict_key).status_code == 403
