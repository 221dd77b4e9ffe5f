import json
import re
import socket

import numpy as np
import pytest

from annealed.models.cache import LoadedModel
from annealed.models.names import Entry
from annealed.predictions import long_bodies
from annealed.predictions.calls import Call
from annealed.predictions.fast_path import MAX_LOOP_BYTES
from annealed.predictions.rows import predict as predict_alone
from annealed.predictions.rows import predict_together
from annealed_engine.export import native
from tests.orchard import CLASSES, NUMERIC, as_csv, fruit, refusal

ROWS = fruit(12, seed=2)


@pytest.fixture(scope="module")
def path(mixed_model):
    return f"/v1/models/{mixed_model['id']}/predict"


@pytest.fixture(scope="module")
def predict(client, path):
    def call(rows=ROWS, **options):
        response = client.post(path, json={"rows": rows, **options})
        assert response.status_code == 200, response.text
        return response.json()

    return call


def test_an_answer_names_its_model_and_its_probabilities_sum_to_one(predict, mixed_model):
    answer = predict()
    assert (answer["model_id"], answer["classes"]) == (mixed_model["id"], CLASSES)
    assert answer["labels"] == [row["label"] for row in ROWS]
    assert np.allclose(np.sum(answer["probabilities"], axis=1), 1)
    assert answer["warnings"] == []


def test_corked_answers_keep_their_order_to_a_connections_end(server, path):
    body = json.dumps({"rows": []}).encode()
    request = b"POST %s HTTP/1.1\r\nHost: localhost\r\nConnection: %s\r\nContent-Length: %d\r\n\r\n"
    calls = [(path, b"keep-alive"), ("/nothing", b"keep-alive"), (path, b"close")]
    with socket.create_connection(("127.0.0.1", server.port), timeout=120) as connection:
        connection.sendall(b"".join(request % (p.encode(), c, len(body)) + body for p, c in calls))
        answers = connection.makefile("rb").read()
    assert re.findall(rb"HTTP/1.1 (\d+)", answers) == [b"200", b"404", b"200"]
    assert answers.count(b'"labels":[]') == 2


def test_no_rows_get_no_labels(predict):
    answer = predict([])
    assert answer["labels"] == answer["probabilities"] == predict([], top_k=2)["top"] == []


def test_spellings_of_names_and_values_meet(predict):
    row = ROWS[0] | {"weight": 160, "colour": "red"}
    other = {name.upper(): value for name, value in row.items()}
    other |= {"WEIGHT": "160.0", "COLOUR": " RED ", "unrelated": [1]}
    assert predict([row]) == predict([other])


def test_a_feature_left_out_is_refused_unless_it_is_to_be_missing(client, path, predict):
    row = {name: value for name, value in ROWS[0].items() if name != "sugar"}
    response = client.post(path, json={"rows": [row]})
    assert refusal(response) == (422, "missing_feature")
    assert "sugar" in response.json()["detail"]
    assert predict([row], absent="missing") == predict([row | {"sugar": None}])


def test_unknown_values_are_named_with_their_rows(predict):
    answer = predict([ROWS[0], ROWS[1] | {"colour": "teal"}, ROWS[2] | {"note": "zzzz"}])
    colour, note = (warning["detail"] for warning in answer["warnings"])
    assert ("'colour'" in colour, "row 2" in colour) == (True, True)
    assert ("'note'" in note, "row 3" in note) == (True, True)


@pytest.mark.parametrize("value", ['"heavy"', '"inf"', "1e999", "[1]", "true"])
def test_a_value_that_cannot_be_read_is_named(client, path, value):
    body = json.dumps({"rows": [ROWS[0], ROWS[1] | {"weight": "?!"}]}).replace('"?!"', value)
    response = client.post(path, content=body)
    assert refusal(response) == (422, "invalid_value")
    assert "Row 2 (rows[1]), column 'weight'" in response.json()["detail"]


@pytest.mark.parametrize("body", [b'{"rows": [{"weight": NaN}]}', b"", b'{"rows": [', b"\xff"])
def test_a_body_that_is_not_json_gets_its_position(client, path, body):
    response = client.post(path, content=body)
    assert refusal(response) == (400, "invalid_json")
    assert "at character" in response.json()["detail"]


def test_a_number_too_large_to_read_lets_no_broken_text_in(client, path):
    row = {"unused": "?!"} | ROWS[0] | {"colour": "\ud800"}
    body = json.dumps({"rows": [row], "reasons": 5}).replace('"?!"', "1e999")
    assert refusal(client.post(path, content=body)) == (400, "invalid_json")


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ([], "object"),
        ({}, "rows"),
        ({"rows": [[1]]}, "columns"),
        ({"rows": [[1]], "columns": NUMERIC}, "Row 1"),
        ({"rows": ROWS, "topk": 1}, "topk"),
        ({"rows": ROWS, "inputs": []}, "inputs"),
        ({"inputs": []}, "inputs"),
        ({"inputs": [{"name": "x", "shape": [0], "datatype": "FP32"}], "columns": []}, "columns"),
        ({"rows": ROWS, "top_k": 0}, "top_k"),
        ({"rows": ROWS, "decision": {"costs": {"kiwi": {"pear": 2}}}}, "kiwi"),
        ({"rows": ROWS, "decision": {"min_confidence": 2}}, "min_confidence"),
    ],
)
def test_a_faulty_request_is_refused_by_name(client, path, body, named):
    response = client.post(path, json=body)
    assert response.status_code == 422
    assert named in response.json()["detail"]


def test_top_k_replaces_the_probabilities(predict):
    probabilities, answer = predict()["probabilities"], predict(top_k=2)
    assert "probabilities" not in answer
    for row, top in zip(probabilities, answer["top"], strict=True):
        expected = sorted(zip(row, CLASSES, strict=True), reverse=True)[:2]
        assert [(each["probability"], each["label"]) for each in top] == expected
    assert len(predict(top_k=10**18)["top"][0]) == len(CLASSES)


def test_a_decision_changes_labels_and_no_probability(predict):
    plain = predict()
    wary = predict(decision={"costs": {"plum": {"apple": 1e9, "pear": 1e9}}})
    assert set(wary["labels"]) == {"plum"}
    assert wary["probabilities"] == plain["probabilities"]
    confidence = np.max(plain["probabilities"], axis=1)
    threshold = np.median(confidence)
    labels = predict(decision={"min_confidence": threshold})["labels"]
    assert [label is None for label in labels] == (confidence < threshold).tolist()


def test_csv_takes_its_options_from_the_query(client, path, predict):
    call = {"content": as_csv(ROWS), "headers": {"Content-Type": "text/csv; charset=utf-8"}}
    answer = client.post(path, params={"top_k": 1, "min_confidence": 0.99}, **call).json()
    assert answer == predict(top_k=1, decision={"min_confidence": 0.99})
    assert refusal(client.post(path, params={"topk": 1}, **call)) == (422, "invalid_request")


@pytest.mark.parametrize("copies", [50, 600])
def test_costly_and_large_requests_get_the_same_answers_and_errors(client, path, predict, copies):
    rows = ROWS * copies
    assert (len(json.dumps(rows)) > MAX_LOOP_BYTES) == (copies == 600)
    assert np.allclose(
        predict(rows)["probabilities"], predict()["probabilities"] * copies, atol=1e-6
    )
    response = client.post(path, json={"rows": [*rows, ROWS[0] | {"width": "wide"}]})
    assert f"Row {len(rows) + 1} " in response.json()["detail"]


def test_too_many_rows_are_refused(client, path):
    body = {"rows": [{}] * 100_001, "absent": "missing"}
    assert refusal(client.post(path, json=body)) == (413, "too_many_rows")
    explain = path.replace("predict", "explain")
    assert refusal(client.post(explain, json={"rows": ROWS * 100})) == (413, "too_many_rows")


def test_an_explanation_comes_with_the_prediction(client, path, predict):
    decision = {"costs": {"plum": {"apple": 1e9, "pear": 1e9}}}
    body = {"rows": ROWS, "decision": decision}
    answer = client.post(path.replace("predict", "explain"), json=body).json()
    assert [each["label"] for each in answer.pop("explanations")] == answer["labels"]
    assert answer == predict(decision=decision)


def test_the_route_is_described_and_takes_no_other_method(client, path):
    operation = client.get("/openapi.json").json()["paths"]["/v1/models/{ref}/predict"]["post"]
    assert set(operation["requestBody"]["content"]) == {"application/json", "text/csv"}
    assert client.get(path).status_code == 405


TRICKY = [{"tags": [{"a": 1}, {"b": 2}]}, {"aside": '}, {"weight": 1}]'}, {"colour": None}, {}]


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("extra", TRICKY)
def test_a_body_in_chunks_means_what_it_does_whole(client, mixed_model, monkeypatch, extra, indent):
    schema = native.load(client.get(f"/v1/models/{mixed_model['id']}/export").content).schema
    rows = [row | extra for row in ROWS]
    body = json.dumps({"top_k": 1, "rows": rows, "ids": ["x"]}, indent=indent).encode()
    whole, cut = schema.parse_rows(rows), 0
    for size in range(1, 400, 7):
        monkeypatch.setattr(long_bodies, "CHUNK_BYTES", size)
        found = long_bodies.LongBody.find(body)
        assert found.fields == {"top_k": 1, "ids": ["x"]}
        assert found.parse(schema, "error", len(rows) - 1) is None
        if (values := found.parse(schema, "error", len(rows))) is not None:
            cut += 1
            assert np.array_equal(values.numbers, whole.numbers)
            assert spelt(values) == spelt(whole)
    assert cut == 57 or "tags" in extra or "aside" in extra


def spelt(values):
    columns = values.strings.values()
    return [[[*each.levels, None][code] for code in each.codes] for each in columns]


@pytest.mark.parametrize(
    "body",
    [
        b'{"a": {"rows": [{"x": 1}]}, "rows": []}',
        b'{"rows": [{"x": 1}], "rows": []}',
        b'[{"rows": [{"x": 1}]}]',
        b'{"rows": [{"x": 1}, 2]}',
    ],
)
def test_only_a_bodys_own_rows_are_taken_in_chunks(body):
    assert long_bodies.LongBody.find(body) is None


def test_a_long_body_keeps_its_options_and_its_warnings(predict):
    rows = [{name: row[name] for name in row if name != "sugar"} for row in ROWS] * 900
    rows[-1] = rows[-1] | {"colour": "teal"}
    assert len(json.dumps(rows)) > 2 * long_bodies.CHUNK_BYTES
    options = {"absent": "missing", "reasons": 1, "top_k": 1}
    columns = list(rows[0])
    as_lists = predict([list(row.values()) for row in rows], columns=columns, **options)
    assert predict(rows, **options) == as_lists
    assert "unknown_value" in {each["code"] for each in as_lists["warnings"]}


def test_calls_answered_together_get_what_each_would_alone(client, mixed_model):
    classifier = native.load(client.get(f"/v1/models/{mixed_model['id']}/export").content)
    model = LoadedModel(Entry("id", "name", 1, "key"), classifier, 0)
    odd = [ROWS[0] | {"colour": "teal"}, ROWS[1] | {"width": None}, ROWS[2] | {"weight": 1e9}]
    parts = [ROWS[:1], odd[:1], [], ROWS[1:4], [ROWS[4], *odd], odd[1:2], ROWS[5:6]]
    calls = [Call(json.dumps({"rows": part}).encode(), {}, b"", 100, True) for part in parts]

    together, served = predict_together(model, calls)

    assert together == [predict_alone(model, call)[0] for call in calls]
    assert len(served.values) == sum(map(len, parts))
    assert [len(json.loads(each.body)["warnings"]) for each in together] == [0, 1, 0, 0, 3, 1, 0]
