"""Stored decisions, new versions and held-out rows, through a server."""

import json

import pandas as pd
import pytest
from typer.testing import CliRunner

from annealed.cli import app
from annealed.client import Client
from annealed.errors import NotFound
from annealed.models import service, side_files, trace
from annealed.models.history import Cause
from annealed.web.roles import required_role
from annealed_engine.export import native
from tests.engine.tables import blobs
from tests.orchard import from_csv, import_model, refusal, run_job

LINEAR = {"kind": "maxent", "l2": 1.0}
TABLE = pd.DataFrame(blobs(800, share=0.25)).round(3)
FRESH = pd.DataFrame(blobs(300, seed=1, share=0.25)).round(3)
ROWS = FRESH[["x", "y"]].to_dict("records")
RECALL = {"goal": {"recall": 0.9}}


@pytest.fixture(scope="module")
def table(server):
    return server.upload(TABLE.to_csv(index=False))["id"]


@pytest.fixture(scope="module")
def fresh(server):
    return server.upload(FRESH.to_csv(index=False))["id"]


@pytest.fixture(scope="module")
def model(server, table):
    return server.train(table, algorithm=LINEAR, model_name="decided")


def derive(client, model, decision, **options):
    path = f"/v1/models/{model['id']}/versions"
    response = client.post(path, json={"decision": decision}, **options)
    assert response.status_code == 201, response.text
    return response.json()


def test_a_version_is_the_same_fit_with_its_metrics_measured_again(server, client, model, table):
    version = derive(client, model, RECALL, headers={"Idempotency-Key": "decided"})
    assert derive(client, model, RECALL, headers={"Idempotency-Key": "decided"}) == version
    assert version["version"] > model["version"]
    assert model["decision"] is None
    assert version["decision"]["goal"] == RECALL["goal"]
    assert version["decision"]["goal_met"]
    assert version["metrics"]["validation"]["per_class"][1]["recall"] > 0.9
    assert version["metrics"]["validation"]["auc"] == model["metrics"]["validation"]["auc"]
    listed = client.get("/v1/models", params={"name": "decided"}).json()["items"][0]
    assert listed["decision"] == version["decision"]

    again = server.train(table, like=version["id"])
    assert (again["decision"], again["metrics"]) == (version["decision"], version["metrics"])
    priced = derive(client, version, {"costs": {"yes": {"no": 9}}})
    assert priced["decision"]["threshold"] == pytest.approx(0.1)
    assert priced["metrics"]["validation"]["headline"]["metric"] == "mean_cost"
    cleared = derive(client, version, {})
    assert (cleared["decision"], cleared["metrics"]) == (None, model["metrics"])


def test_every_route_decides_by_the_stored_decision(server, client, model, fresh, name):
    version = derive(client, model, {"threshold": 0.2, "abstain_within": 0.05})
    path = f"/v1/models/{version['id']}"
    answer = client.post(f"{path}/predict", json={"rows": ROWS}).json()
    shares = [yes for _, yes in answer["probabilities"]]
    labels = [None if abs(p - 0.2) < 0.05 else "yes" if p >= 0.2 else "no" for p in shares]
    assert answer["labels"] == labels
    assert None in labels
    assert client.post(f"{path}/explain", json={"rows": ROWS[:50]}).json()["labels"] == labels[:50]

    as_csv = {"content": FRESH.to_csv(index=False), "headers": {"Content-Type": "text/csv"}}
    assert client.post(f"{path}/predict", **as_csv).json()["labels"] == labels
    overruled = {"threshold": 0.7, "abstain_within": 0}
    strict = ["yes" if p >= 0.7 else "no" for p in shares]
    assert client.post(f"{path}/predict", params=overruled, **as_csv).json()["labels"] == strict

    inputs = [
        {"name": column, "shape": [len(FRESH)], "datatype": "FP64", "data": FRESH[column].tolist()}
        for column in ("x", "y")
    ]
    for parameters, expected in (({}, labels), (overruled, strict)):
        request = {"inputs": inputs, "parameters": parameters}
        outputs = client.post(f"/v2/models/{version['id']}/infer", json=request).json()["outputs"]
        assert [label or None for label in outputs[0]["data"]] == expected

    batch = run_job(server, f"{path}/batches", dataset_id=fresh)["result"]
    assert [row["label"] or None for row in from_csv(client.get(batch["url"]).text)] == labels
    metrics = run_job(server, f"{path}/evaluations", dataset_id=fresh)["result"]["metrics"]
    assert metrics["abstained_rows"] == labels.count(None)
    assert metrics["per_class"][1]["predicted"] == labels.count("yes")

    imported = import_model(server, client.get(f"{path}/export").content, name)
    assert imported["decision"] == version["decision"]
    assert client.post(f"/v1/models/{name}/predict", json={"rows": ROWS}).json()["labels"] == labels


def test_promotion_goes_by_each_versions_own_decision(server, table, fresh, name):
    def verdict(**settings):
        promote = {"alias": "production", "dataset_id": fresh}
        job = server.submit(table, algorithm=LINEAR, model_name=name, promote=promote, **settings)
        return server.finish(job)["result"]["promotion"]

    # The threshold that these costs come to, but put for the other class.
    verdict(positive_class="no", decision={"threshold": 0.9})
    costly = verdict(decision={"costs": {"yes": {"no": 9}}})
    assert costly["metric"] == "mean_cost"
    assert costly["candidate"]["value"] == costly["incumbent"]["value"]
    unreachable = verdict(decision={"goal": {"precision": 1}})
    assert not unreachable["promoted"]
    assert "out of reach" in unreachable["reason"]


def test_a_version_cannot_win_by_abstaining(server, table, fresh, name):
    def verdict(**settings):
        promote = {"alias": "production", "dataset_id": fresh, "metric": "error"}
        job = server.submit(table, algorithm=LINEAR, model_name=name, promote=promote, **settings)
        return server.finish(job)["result"]["promotion"]

    assert verdict(decision={"min_confidence": 1})["promoted"]
    worse = verdict(decision={"threshold": 0.02, "min_confidence": 0.9})
    assert worse["candidate"]["value"] > worse["incumbent"]["value"]
    assert not worse["promoted"]


def test_warnings_follow_the_decision(client, model):
    missed = derive(client, model, {"goal": {"precision": 1}})
    assert "goal_out_of_reach" in [each["code"] for each in missed["warnings"]]
    silent = derive(client, missed, {"threshold": 1})
    codes = [each["code"] for each in silent["warnings"]]
    assert "class_never_predicted" in codes
    assert "goal_out_of_reach" not in codes
    assert derive(client, silent, {})["warnings"] == model["warnings"]


def test_held_out_rows_and_thresholds_agree_with_the_metrics(server, client, model, table):
    version = derive(client, model, RECALL)
    with Client(server.url) as user:
        rows = pd.DataFrame(user.models.held_out(version["id"]))
        (counts,) = user.models.thresholds(model["id"], [version["decision"]["threshold"]])
        curve = pd.DataFrame(user.models.thresholds(model["id"]))
    assert sorted(rows["row"]) == list(range(1, 801))
    assert rows["probability"].is_monotonic_increasing
    assert rows["label"].tolist() == TABLE["label"][rows["row"] - 1].tolist()
    matrix = version["metrics"]["validation"]["confusion_matrix"]["counts"]
    assert pd.crosstab(rows["label"], rows["predicted"]).to_numpy().tolist() == matrix
    cells = "true_negatives", "false_positives", "false_negatives", "true_positives"
    assert [counts[cell] for cell in cells] == [*matrix[0], *matrix[1]]
    assert curve["rate"].is_monotonic_decreasing
    assert curve["rate"].iloc[[0, -1]].tolist() == [1, 0]
    page = client.get(f"/v1/models/{model['id']}/held-out", params={"after": 900}).json()
    assert page == {"items": [], "next": None, "rows": 800, "dataset_id": table}
    for route in ("held-out", "thresholds"):
        assert required_role("GET", f"/v1/models/decided/{route}") == "train"


def test_what_a_model_lacks_is_said(server, client, model, numeric_model, name):
    imported = import_model(server, client.get(f"/v1/models/{model['id']}/export").content, name)
    path = f"/v1/models/{name}"
    for route in ("held-out", "thresholds"):
        assert refusal(client.get(f"{path}/{route}")) == (404, "no_held_out_rows")
    asked = client.post(f"{path}/versions", json={"decision": RECALL})
    assert refusal(asked) == (422, "no_held_out_rows")
    version = derive(client, imported, {"threshold": 0.2})
    assert [each["code"] for each in version["warnings"]] == ["not_measured"]

    path, request = f"/v1/models/{numeric_model['id']}", {"decision": {"threshold": 0.2}}
    for response in (
        client.get(f"{path}/thresholds"),
        client.post(f"{path}/versions", json=request),
        client.post(f"{path}/batches", json=request | {"dataset_id": numeric_model["dataset_id"]}),
    ):
        assert refusal(response) == (422, "option_does_not_apply")


def test_a_version_outlives_the_one_it_was_made_from(server, client, table, name):
    first = server.train(table, algorithm=LINEAR, model_name=name)
    second = derive(client, first, RECALL)
    assert client.delete(f"/v1/models/{first['id']}").status_code == 204
    for route in ("held-out", "trace"):
        assert client.get(f"/v1/models/{second['id']}/{route}").status_code == 200


def test_side_files_go_with_the_last_version_that_has_them(backend, native_file):
    beside = {"notes": b"kept"}
    with (
        service.saving(backend, native.load(native_file), {}, beside) as saved,
        backend.database.write() as session,
    ):
        first = saved.register(session, "fit", "imported", Cause())
    with (
        service.saving(backend, native.load(native_file)) as later,
        backend.database.write() as session,
    ):
        second = later.sharing(session, first).register(session, "fit", "derived", Cause())
    service.remove(backend, first.id, Cause())
    backend.storage.sweep()
    assert side_files.read(backend, second.id, "notes") == b"kept"
    assert trace.read(backend, second.id) == b"{}"
    service.remove(backend, second.id, Cause())
    backend.storage.sweep()
    for draft in (*saved.drafts, *later.drafts):
        with pytest.raises(NotFound):
            backend.storage.read(draft.key)


def test_the_command_line_decides(server, model):
    def annealed(*arguments):
        result = CliRunner().invoke(app, ["models", *arguments], env={"ANNEALED_URL": server.url})
        assert result.exit_code == 0, result.output
        return result.stdout

    assert "for a recall of 0.9" in annealed("decide", model["id"], "--goal", "recall=0.9")
    assert len(annealed("thresholds", model["id"], "--at", "0.2", "--at", "0.4").splitlines()) == 3
    assert len(json.loads(annealed("held-out", model["id"], "--limit", "3", "--json"))) == 3


def test_every_route_turns_unfamiliar_rows_away(server, client, model, name):
    frame = pd.DataFrame({"x": [0, 0, 2], "y": [0, 40, 0], "label": ["no", "no", "yes"]})
    rows, asked = frame[["x", "y"]].to_dict("records"), {"min_familiarity": 0.05}
    labels, path = ["no", None, "yes"], f"/v1/models/{model['id']}"
    answer = client.post(f"{path}/predict", json={"rows": rows, "decision": asked})
    assert answer.json()["labels"] == labels
    as_csv = {"content": frame.to_csv(index=False), "headers": {"Content-Type": "text/csv"}}
    assert client.post(f"{path}/predict", params=asked, **as_csv).json()["labels"] == labels
    inputs = [
        {"name": x, "shape": [3], "datatype": "FP64", "data": frame[x].tolist()} for x in "xy"
    ]
    request = {"inputs": inputs, "parameters": asked}
    outputs = client.post(f"/v2/models/{model['id']}/infer", json=request).json()["outputs"]
    assert outputs[0]["data"] == ["no", "", "yes"]

    job = {"dataset_id": server.upload(as_csv["content"])["id"], "decision": asked}
    batch = run_job(server, f"{path}/batches", **job)["result"]
    assert [row["label"] or None for row in from_csv(client.get(batch["url"]).text)] == labels
    assert run_job(server, f"{path}/evaluations", **job)["result"]["metrics"]["abstained_rows"] == 1

    version = derive(client, model, asked)
    path = f"/v1/models/{version['id']}"
    assert version["metrics"]["validation"]["abstained_rows"] == pytest.approx(40, abs=3)
    assert client.post(f"{path}/predict", json={"rows": rows}).json()["labels"] == labels
    assert refusal(client.get(f"{path}/export?format=onnx")) == (422, "cannot_export")
    import_model(server, client.get(f"{path}/export").content, name)
    assert client.post(f"/v1/models/{name}/predict", json={"rows": rows}).json()["labels"] == labels


def test_familiarity_is_kept_beside_a_file_with_no_room_for_it(server, client, table, name):
    algorithm = {"kind": "auto", "kinds": ["maxent"], "max_bytes": 2000}
    small, asked = server.train(table, algorithm=algorithm), {"min_familiarity": 0.05}
    version, request = derive(client, small, asked), {"rows": [{"x": 0, "y": 40}]}
    path = f"/v1/models/{version['id']}"
    assert version["size"]["bytes"] <= 2000
    assert refusal(client.get(f"{path}/export")) == (422, "cannot_export")
    whole = import_model(server, client.get(f"{path}/export?profile=true").content, name)
    for ref in (version["id"], whole["id"]):
        assert client.post(f"/v1/models/{ref}/predict", json=request).json()["labels"] == [None]

    bare = import_model(server, client.get(f"/v1/models/{small['id']}/export").content, name)
    job = {"dataset_id": table}
    for route, body in (("predict", request), ("versions", {}), ("batches", job)):
        answer = client.post(f"/v1/models/{bare['id']}/{route}", json=body | {"decision": asked})
        assert refusal(answer) == (422, "no_familiarity")


def test_the_command_line_takes_min_familiarity(server, model, name, tmp_path):
    def annealed(*arguments):
        words = [*map(str, arguments), "--min-familiarity", "0.05"]
        result = CliRunner().invoke(app, words, env={"ANNEALED_URL": server.url})
        assert result.exit_code == 0, result.output
        return result.stdout

    TABLE.to_csv(table := tmp_path / "table.csv", index=False)
    (rows := tmp_path / "rows.csv").write_text("x,y,label\n0,0,no\n0,40,no\n")
    assert [row["label"] for row in from_csv(annealed("predict", model["id"], rows))] == ["no", ""]
    evaluation = json.loads(annealed("evaluate", model["id"], rows, "--json"))
    assert evaluation["metrics"]["abstained_rows"] == 1
    assert "familiarity of 0.05" in annealed("models", "decide", model["id"])
    options = "--target", "label", "--kind", "maxent", "--name", name
    assert "familiarity of 0.05" in annealed("train", table, *options)
