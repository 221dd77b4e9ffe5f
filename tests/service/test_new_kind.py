"""A kind from outside the package is trained, served, explained and exported."""

import os
from pathlib import Path

import numpy as np
import pytest

from tests.exports import run_c, run_onnx

TOY = Path(__file__).parents[1] / "toy"
ROWS = [{"x": -2.0, "y": 0.3}, {"x": 0.1, "y": -1.0}, {"x": 2.5, "y": None}]


def test_a_new_kind_needs_one_line_in_the_table(start_server, tmp_path):
    path = os.pathsep.join(filter(None, [str(TOY), os.environ.get("PYTHONPATH")]))
    server = start_server("--workers", 1, environment={"PYTHONPATH": path})
    points = np.random.default_rng(0).normal(size=(300, 2))
    lines = [f"{x},{y},{'far' if abs(x) > 0.7 else 'near'}" for x, y in points]
    dataset = server.upload("\n".join(["x,y,label", *lines]))
    model = server.train(dataset["id"], algorithm={"kind": "auto", "kinds": ["maxent", "toy"]})
    trace = server.client.get(f"/v1/models/{model['id']}/trace").json()
    assert {each["kind"] for each in trace["candidates"]} == {"maxent", "toy"}

    model = server.train(dataset["id"], algorithm={"kind": "toy"})
    assert model["kind"] == "toy"
    url = f"/v1/models/{model['id']}"
    answers = server.client.post(f"{url}/predict", json={"rows": ROWS}).json()
    assert answers["labels"] == ["far", "near", "far"]

    first = server.client.post(f"{url}/explain", json={"rows": ROWS}).json()["explanations"][0]
    assert (first["method"], first["contributions"][0]["columns"]) == ("substitution", ["x"])

    def export(name):
        return server.client.get(f"{url}/export", params={"format": name})

    served = np.array(answers["probabilities"])
    assert run_onnx(export("onnx").content, ROWS)[1] == pytest.approx(served, abs=1e-4)
    assert run_c(export("c").text, ROWS, tmp_path)[1] == pytest.approx(served, abs=1e-4)
