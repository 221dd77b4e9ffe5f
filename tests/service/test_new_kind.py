"""A kind and an export from outside the package, each added by one line, work everywhere."""

import os
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from annealed.cli import app
from annealed.client import Client, InvalidRequest
from tests.exports import run_c, run_onnx

TOY = Path(__file__).parents[1] / "toy"
ROWS = [{"x": -2.0, "y": 0.3}, {"x": 0.1, "y": -1.0}, {"x": 2.5, "y": None}]


@pytest.fixture(scope="module")
def server(make_server):
    path = os.pathsep.join(filter(None, [str(TOY), os.environ.get("PYTHONPATH")]))
    with make_server("--workers", 1, environment={"PYTHONPATH": path}) as own:
        yield own


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    points = np.random.default_rng(0).normal(size=(300, 2))
    lines = [f"{x},{y},{'far' if abs(x) > 0.7 else 'near'}" for x, y in points]
    path = tmp_path_factory.mktemp("toy") / "points.csv"
    path.write_text("\n".join(["x,y,label", *lines]))
    return path


@pytest.fixture(scope="module")
def dataset(server, table):
    return server.upload(table.read_text())


def test_a_new_kind_needs_one_line_in_the_table(server, dataset, tmp_path):
    model = server.train(dataset["id"], algorithm={"kind": "auto", "kinds": ["maxent", "toy"]})
    trace = server.client.get(f"/v1/models/{model['id']}/trace").json()
    assert {each["kind"] for each in trace["candidates"]} == {"maxent", "toy"}

    model = server.train(dataset["id"], algorithm={"kind": "toy"})
    assert model["kind"] == "toy"
    url = f"/v1/models/{model['id']}"
    answers = server.client.post(f"{url}/predict", json={"rows": ROWS}).json()
    assert answers["labels"] == ["far", "near", "far"]

    assert model["members"][0]["unit"] == "line"
    report = server.client.get(f"{url}/report").text
    assert "Straight lines, squashed" in report
    assert "2 lines" in report

    first = server.client.post(f"{url}/explain", json={"rows": ROWS}).json()["explanations"][0]
    assert (first["method"], first["contributions"][0]["columns"]) == ("substitution", ["x"])

    def export(name):
        return server.client.get(f"{url}/export", params={"format": name})

    served = np.array(answers["probabilities"])
    assert run_onnx(export("onnx").content, ROWS)[1] == pytest.approx(served, abs=1e-4)
    assert run_c(export("c").text, ROWS, tmp_path)[1] == pytest.approx(served, abs=1e-4)


def test_a_new_export_is_offered_by_the_api(server):
    document = server.client.get("/openapi.json").json()
    options = document["components"]["schemas"]["AutoOptions"]["properties"]
    assert options["export"]["anyOf"][0]["enum"] == ["onnx", "c", "weights"]
    parameters = document["paths"]["/v1/models/{ref}/export"]["get"]["parameters"]
    (formats,) = (each["schema"]["enum"] for each in parameters if each["name"] == "format")
    offered = server.client.get("/v1/capabilities").json()["formats"]
    assert formats == list(offered) == ["native", "onnx", "c", "weights"]
    assert [name for name in offered if not offered[name]["is_export"]] == ["native"]


def test_a_new_export_is_trained_for_and_downloaded(server, table, tmp_path):
    def annealed(*arguments, status=0):
        variables = {"ANNEALED_URL": server.url, "ANNEALED_API_KEY": None}
        result = CliRunner().invoke(app, list(map(str, arguments)), env=variables)
        assert result.exit_code == status, (result.output, result.exception)
        return result.output

    train = "train", table, "--target", "label", "--name", "listed", "--max-bytes", 100
    kinds = "--settings", '{"algorithm": {"kinds": ["trees", "maxent"]}}'
    annealed(*train, *kinds, "--export", "weights")
    annealed("models", "export", "listed", tmp_path / "named", "--format", "weights")
    with Client(server.url) as client:
        model = client.models.get("listed")
        by_suffix = client.export(model, tmp_path / "model.WEIGHTS").read_bytes()
        with pytest.raises(InvalidRequest, match="precision applies to the format c, not weights"):
            client.export(model, tmp_path / "model.weights", precision="single")
    assert by_suffix.startswith(b"weights: ")
    assert by_suffix == (tmp_path / "named").read_bytes()
    # Trees would be far more accurate, but have no such export.
    assert model.kind == "maxent"
    assert len(by_suffix) <= 100 < model.size.bytes

    refusal = annealed("models", "export", "listed", tmp_path / "x", "--format", "zip", status=2)
    assert "format: Input should be 'native', 'onnx', 'c' or 'weights'" in refusal
    refusal = annealed(*train, "--export", "native", status=2)
    assert "'native' is not one of onnx, c, weights" in refusal
    refusal = annealed(*train, "--settings", '{"algorithm": {"export": "native"}}', status=3)
    assert "algorithm.export: Input should be 'onnx' or 'c' or 'weights'" in refusal
