"""What earlier releases stored opens whole."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from annealed.models.trace import Trace
from annealed_engine.export import native
from annealed_engine.model import load
from tests.orchard import refusal
from tests.server import FULL_PRIORITY, Server
from tests.stored.write import API_KEY, DATA, HERE, MODELS, read


def known_part(now, then):
    """`now`, less the fields that have been added since `then`."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {name: known_part(now[name], then[name]) for name in then if name in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(known_part, now, then))
    return now


def assert_same_answer(labels, probabilities, expected):
    assert labels == expected["labels"]
    np.testing.assert_allclose(probabilities, expected["probabilities"], atol=1e-4)


def test_the_current_formats_are_kept():
    assert DATA.is_dir(), "run python -m tests.stored.write"
    assert MODELS.is_dir(), "run python -m tests.stored.write"


@pytest.mark.parametrize("file", sorted(HERE.glob("models-*/*.annealed")), ids=lambda f: f.stem)
def test_a_model_file_predicts_as_it_did(file):
    expected = json.loads(file.with_name("expected.json").read_text())
    classifier = native.load(file.read_bytes())
    prediction = classifier.predict(classifier.schema.parse_rows(expected["rows"]))
    labels = [classifier.classes[index] for index in prediction.decisions]
    assert_same_answer(labels, prediction.probabilities, expected["answers"][file.stem])


@pytest.mark.parametrize("file", sorted(HERE.glob("models-*/*.annealed")), ids=lambda f: f.stem)
def test_a_model_file_gives_reasons(file):
    rows = json.loads(file.with_name("expected.json").read_text())["rows"]
    model = load(file)
    firsts = [reasons[0] for reasons in model.reasons(rows, 2)]
    assert {each["column"] for each in firsts} <= set(model.features)
    assert max(each["effect"] for each in firsts) > 0


@pytest.mark.parametrize("folder", sorted(HERE.glob("data-*")), ids=lambda folder: folder.name)
def test_a_data_folder_shows_what_it_did_and_trains_again(folder, tmp_path):
    expected = json.loads((folder / "expected.json").read_text())
    server = Server(
        tmp_path, "--workers", 1, environment={"ANNEALED_API_KEY": API_KEY, **FULL_PRIORITY}
    )
    shutil.copytree(folder, server.data_dir)
    with server:
        for path, shown in expected["shown"].items():
            assert known_part(read(server.client.get(path)), shown) == shown, path
        for name, answered in expected["answers"].items():
            request = {"rows": expected["rows"]}
            answer = read(server.client.post(f"/v1/models/{name}/predict", json=request))
            assert_same_answer(answer["labels"], answer["probabilities"], answered)
        model = read(server.client.get("/v1/models/maxent"))
        assert [(each["kind"], each["size"]) for each in model["members"]] == [
            ("maxent", model["size"])
        ]
        assert model["decision"] is None
        is_first = folder.name == "data-0001"
        if is_first:
            held_out = server.client.get("/v1/models/maxent/held-out")
            assert refusal(held_out) == (404, "no_held_out_rows")
        else:
            window = {"since": "2020-01-01", "until": "2100-01-01"}
            assert read(server.client.get("/v1/models/flags/drift", params=window))["rows"] == 300
            assert read(server.client.get("/v1/models/flags/log"))["retention_days"] == 3650
        listed = read(server.client.get("/v1/models", params={"name": "maxent"}))["items"][0]
        headline, validation = model["headline"], model["metrics"]["validation"]
        assert listed["headline"] == headline
        assert headline["value"] == validation[headline["metric"]] < headline["baseline"]
        for name in expected["answers"]:
            assert "<svg" in server.client.get(f"/v1/models/{name}/report").text
        change = read(server.client.get("/v1/models/maxent/history"))["items"][-1]
        assert change["action"] == "trained"
        assert change["at"] == model["created_at"] or not is_first
        dataset_id = expected["shown"]["/v1/models/maxent"]["dataset_id"]
        assert server.train(dataset_id, like="maxent")["version"] == 2
        request = {"decision": {"min_confidence": 1}}
        derived = server.client.post("/v1/models/maxent@1/versions", json=request).json()
        assert ("not_measured" in [each["code"] for each in derived["warnings"]]) == is_first
        answer = read(
            server.client.post("/v1/models/maxent@3/predict", json={"rows": expected["rows"]})
        )
        assert None in answer["labels"]


def test_the_openapi_document_describes_stored_traces():
    files = list(Path(__file__).parent.glob("data-*/files/traces/*.json"))
    assert files
    for file in files:
        Trace.model_validate_json(file.read_bytes())
