import io

import pyarrow.parquet as pq
import pytest

from annealed.predictions.calls import Call, ReasonsUnprepared, admit
from annealed.predictions.schemas import PredictionOptions
from annealed_engine.explanations.reasons import prepare_reasons
from annealed_engine.export import native
from tests.orchard import as_csv, from_csv, fruit, quick, refusal, run_job


@pytest.fixture(scope="module")
def rows():
    spelt = [row | {"=colour": f"={row['colour']}"} for row in fruit(200)]
    spelt[1]["width"], spelt[2]["width"] = None, -2.5
    return spelt


@pytest.fixture(scope="module")
def path(server, rows):
    model = server.train(server.upload(as_csv(rows))["id"], **quick(features=["width", "=colour"]))
    return f"/v1/models/{model['id']}"


@pytest.fixture(scope="module")
def reasons(client, path, rows):
    return client.post(f"{path}/predict", json={"rows": rows[:4], "reasons": 3}).json()["reasons"]


def flat(reasons, key):
    return [each[key] for row in reasons for each in row]


def test_reasons_quote_the_rows_own_values_on_every_route(client, path, rows, reasons):
    for row, (first, second) in zip(rows, reasons, strict=False):
        assert {first["column"], second["column"]} == {"width", "=colour"}
        assert (first["value"], second["value"]) == (row[first["column"]], row[second["column"]])
        assert first["effect"] >= second["effect"]
    csv = {"content": as_csv(rows[:4]), "headers": {"content-type": "text/csv"}}
    for verb in ("predict", "explain"):
        assert client.post(f"{path}/{verb}?reasons=3", **csv).json()["reasons"] == reasons
    assert "reasons" not in client.post(f"{path}/predict", **csv).json()
    for wrong in (0, 101, True, "3"):
        answer = client.post(f"{path}/predict", json={"rows": rows[:1], "reasons": wrong})
        assert refusal(answer) == (422, "invalid_request")


def test_the_event_loop_builds_no_tables_for_reasons(client, path):
    classifier = native.load(client.get(f"{path}/export").content)
    call, options = Call(b"", {}, b"", 10, True), PredictionOptions(reasons=1)
    admit(classifier, call, 1)
    with pytest.raises(ReasonsUnprepared):
        admit(classifier, call, 1, options=options)
    prepare_reasons(classifier)
    admit(classifier, call, 1, options=options)


def test_the_protocol_gives_reasons_as_tensors(client, path, rows, reasons):
    inputs = [
        {"name": name, "shape": [4], "datatype": type, "data": [row[name] for row in rows[:4]]}
        for name, type in (("width", "FP64"), ("=colour", "BYTES"))
    ]
    url = f"/v2/models/{client.get(path).json()['name']}/infer"
    answer = client.post(url, json={"inputs": inputs, "parameters": {"reasons": 3}}).json()
    outputs = {each["name"]: each["data"] for each in answer["outputs"]}
    assert outputs["reason_columns"] == flat(reasons, "column")
    assert outputs["reason_values"] == [str(each or "") for each in flat(reasons, "value")]
    assert outputs["reason_effects"] == pytest.approx(flat(reasons, "effect"), abs=1e-5)
    unasked = client.post(url, json={"inputs": inputs, "outputs": [{"name": "reason_effects"}]})
    assert "need reasons" in unasked.json()["error"]


def test_a_batch_has_the_same_reasons_and_no_formula(server, client, path, rows, reasons):
    dataset = server.upload(as_csv([*rows[:4], rows[4] | {"width": "wide"}]))
    job = run_job(server, f"{path}/batches", dataset_id=dataset["id"], reasons=3, on_error="report")
    url = job["result"]["url"]
    *scored, bad = pq.read_table(
        io.BytesIO(client.get(f"{url}?format=parquet").content)
    ).to_pylist()

    def cells(table, part):
        return [row[f"reason_{rank}_{part}"] for row in table[:4] for rank in (1, 2)]

    assert [name for name, cell in bad.items() if cell is not None] == ["error"]
    assert cells(scored, "column") == flat(reasons, "column")
    assert cells(scored, "value") == [each and str(each) for each in flat(reasons, "value")]
    assert cells(scored, "effect") == pytest.approx(flat(reasons, "effect"), abs=1e-5)
    written = from_csv(client.get(url).text)
    assert set(cells(written, "column")) == {"width", "'=colour"}
    assert {"-2.5", f"'{rows[0]['=colour']}"} <= set(cells(written, "value"))


def test_a_trained_model_has_effects_and_an_imported_one_says_why_not(client, path):
    items = client.get(f"{path}/effects").json()["items"]
    assert [each["column"] for each in items] == list(client.get(path).json()["importance"])
    copy = client.post("/v1/models", files={"file": client.get(f"{path}/export").content}).json()
    assert refusal(client.get(f"/v1/models/{copy['id']}/effects")) == (404, "effects_not_found")
