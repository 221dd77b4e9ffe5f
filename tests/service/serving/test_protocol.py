import json

import numpy as np
import pytest
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from tests.orchard import CLASSES, NUMERIC, as_csv, fruit, refusal

ROWS = fruit(5, seed=3)
MATRIX = np.array([[row[name] for name in NUMERIC] for row in ROWS])
LABELS = [row["label"] for row in ROWS]


@pytest.fixture(scope="module")
def caller(server):
    with triton.InferenceServerClient(f"127.0.0.1:{server.port}") as connected:
        yield connected


def tensor(name, array, **options):
    made = triton.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype))
    return made.set_data_from_numpy(array, **options)


def probabilities(client, model, rows):
    return client.post(f"/v1/models/{model['id']}/predict", json={"rows": rows}).json()[
        "probabilities"
    ]


def test_health_and_metadata(caller, mixed_model):
    name = mixed_model["name"]
    assert caller.is_server_live()
    assert caller.is_server_ready()
    assert "binary_tensor_data" in caller.get_server_metadata()["extensions"]
    assert caller.is_model_ready(name)
    assert caller.is_model_ready(name, "1")
    assert not caller.is_model_ready(name, "2")
    metadata = caller.get_model_metadata(name, "1")
    assert (metadata["name"], metadata["versions"]) == (name, ["1"])
    assert [each["datatype"] for each in metadata["inputs"]] == ["FP64"] * 3 + ["BYTES"] * 2
    assert metadata["outputs"][1] == {"name": "probabilities", "datatype": "FP32", "shape": [-1, 3]}
    assert json.loads(metadata["parameters"]["classes"]) == CLASSES


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i2", "i4", "i8", "u1", "u8"])
def test_one_tensor_of_any_numeric_type(caller, client, numeric_model, dtype):
    matrix = np.abs(MATRIX).astype(dtype)
    result = caller.infer(numeric_model["name"], [tensor("x", matrix)], request_id="r-1")
    rows = [dict(zip(NUMERIC, row, strict=True)) for row in matrix.tolist()]
    expected = probabilities(client, numeric_model, rows)
    assert np.allclose(result.as_numpy("probabilities"), expected, atol=1e-5)
    assert result.as_numpy("label").tolist() == [
        CLASSES[i].encode() for i in np.argmax(expected, 1)
    ]
    response = result.get_response()
    assert (response["id"], response["model_version"]) == ("r-1", "1")


def test_binary_and_json_tensors_mix_both_ways(caller, client, mixed_model):
    rows = [*ROWS[:4], ROWS[4] | {"sugar": None, "colour": "bleu pâle"}]
    inputs = [
        tensor("note", np.array([row["note"] for row in rows], object), binary_data=False),
        tensor("colour", np.array([[row["colour"]] for row in rows], object)),
        tensor("weight", MATRIX[:, 0], binary_data=False),
        tensor("width", MATRIX[:, 1:2]),
        tensor("sugar", np.array([row["sugar"] for row in rows], float)),
    ]
    outputs = [
        triton.InferRequestedOutput("probabilities"),
        triton.InferRequestedOutput("label", binary_data=False),
    ]
    result = caller.infer(mixed_model["name"], inputs, "latest", outputs)
    assert np.allclose(result.as_numpy("probabilities"), probabilities(client, mixed_model, rows))
    assert result.get_output("label")["data"] == LABELS
    assert "'colour'" in result.get_response()["parameters"]["warnings"]


def test_json_data_may_be_nested_and_hold_null(client, numeric_model):
    data = [MATRIX[0].tolist(), [None, 6, 0]]
    body = {"inputs": [{"name": "x", "shape": [2, 3], "datatype": "FP32", "data": data}]}
    answer = client.post(f"/v2/models/{numeric_model['id']}/infer", json=body).json()
    rows = [dict(zip(NUMERIC, row, strict=True)) for row in data]
    expected = np.ravel(probabilities(client, numeric_model, rows))
    assert answer["outputs"][1]["shape"] == [2, 3]
    assert np.allclose(answer["outputs"][1]["data"], expected)


def test_the_client_raises_the_servers_message(caller, numeric_model):
    name, inputs = numeric_model["name"], [tensor("x", MATRIX)]
    with pytest.raises(InferenceServerException, match="no model 'nobody'"):
        caller.infer("nobody", inputs)
    with pytest.raises(InferenceServerException, match="Row 1, column 'weight'"):
        caller.infer(name, [tensor("x", MATRIX * np.inf)])
    with pytest.raises(InferenceServerException, match="classification"):
        caller.infer(name, inputs, outputs=[triton.InferRequestedOutput("label", class_count=2)])
    with pytest.raises(InferenceServerException, match="Content-Encoding"):
        caller.infer(name, inputs, request_compression_algorithm="gzip")


@pytest.mark.parametrize(
    ("fields", "binary", "message"),
    [
        ({"data": [1, 2]}, b"", "2 elements"),
        ({"data": [[1, 2]]}, b"", "do not fit"),
        ({"data": "123"}, b"", "list"),
        ({"data": [1, 2, "x"]}, b"", "'sugar'"),
        ({"data": [1, 2], "shape": [1, 2]}, b"", "[rows, 3]"),
        ({"data": [1], "shape": [1]}, b"", "lacks"),
        ({"data": [], "shape": [10**12, 0]}, b"", "rows"),
        ({"data": [1, 2, 3], "datatype": "FP8"}, b"", "datatype"),
        ({"data": [1, 2, 3]}, b"1", "no input claims"),
        ({}, b"", "either"),
        ({"parameters": {"binary_data_size": 12}}, bytes(8), "8 left"),
        ({"parameters": {"binary_data_size": 11}}, bytes(11), "does not divide"),
        ({"parameters": {"binary_data_size": 5}, "datatype": "BYTES"}, b"\2\0\0\0a", "ends within"),
        ({"parameters": {"binary_data_size": 5}, "datatype": "BYTES"}, b"\1\0\0\0\xff", "UTF-8"),
    ],
)
def test_a_faulty_tensor_gets_the_protocols_error(client, numeric_model, fields, binary, message):
    head = json.dumps({"inputs": [{"name": "x", "shape": [1, 3], "datatype": "FP32"} | fields]})
    response = client.post(
        f"/v2/models/{numeric_model['id']}/infer",
        content=head.encode() + binary,
        headers={"Inference-Header-Content-Length": str(len(head))},
    )
    assert 400 <= response.status_code < 500
    assert list(response.json()) == ["error"]
    assert message in response.json()["error"]


def test_a_sparse_model_takes_named_entries_or_one_whole_tensor(server, caller, client):
    lines = [f"{row % 2} {1 + row % 2}:1 {3 + row % 5}:0.5\n" for row in range(40)]
    dataset = server.upload("".join(lines), "sparse.libsvm")
    settings = {"algorithm": {"kind": "maxent"}, "validation": {"method": "none"}}
    model = server.train(dataset["id"], dataset["columns"][0]["name"], **settings)
    assert model["sparse_features"] == {"first": "feature1", "last": "feature7", "count": 7}
    assert caller.get_model_metadata(model["id"])["inputs"][0]["shape"] == [-1, 7]
    result = caller.infer(model["id"], [tensor("features", np.eye(7)[:2])])
    assert result.as_numpy("label").tolist() == [b"0", b"1"]
    expected = probabilities(client, model, [{"feature1": 1}, {"feature2": 1}])
    assert np.allclose(result.as_numpy("probabilities"), expected)

    unrelated = {"dataset_id": server.upload(as_csv(ROWS))["id"]}
    answer = client.post(f"/v1/models/{model['id']}/batches", json=unrelated)
    assert refusal(answer) == (422, "missing_feature")


@pytest.mark.parametrize("binary", [True, False])
def test_top_k_and_a_decision_answer_as_under_v1(caller, client, numeric_model, binary):
    matrix = np.array([[row[name] for name in NUMERIC] for row in fruit(40, seed=4, noise=1.5)])
    decision = {"costs": {"plum": {"apple": 50, "pear": 50}}, "min_confidence": 0.3}
    body = {"columns": NUMERIC, "rows": matrix.tolist(), "top_k": 2, "decision": decision}
    expected = client.post(f"/v1/models/{numeric_model['id']}/predict", json=body).json()
    assert None in expected["labels"]

    names = "label", "top_labels", "top_probabilities"
    result = caller.infer(
        numeric_model["id"],
        [tensor("x", matrix)],
        outputs=[triton.InferRequestedOutput(name, binary_data=binary) for name in names],
        parameters={"top_k": 2, "decision": json.dumps(decision)},
    )
    labels, top_labels = (result.as_numpy(name).astype(bytes).astype(str) for name in names[:2])
    assert labels.tolist() == [label or "" for label in expected["labels"]]
    assert top_labels.tolist() == [[each["label"] for each in row] for row in expected["top"]]
    top = [[each["probability"] for each in row] for row in expected["top"]]
    assert np.allclose(result.as_numpy("top_probabilities"), top)


def test_options_count_wherever_they_stand(client, numeric_model):
    def infer(query="", **fields):
        inputs = [{"name": "x", "shape": [1, 3], "datatype": "FP64", "data": [160, 6.6, 0.7]}]
        path = f"/v2/models/{numeric_model['id']}/infer?{query}"
        return client.post(path, json={"inputs": inputs, **fields})

    options = {"top_k": 1, "decision": {"min_confidence": 1}}
    answer = infer(parameters=options).json()
    assert [(each["name"], each["shape"]) for each in answer["outputs"]] == [
        ("label", [1]),
        ("top_labels", [1, 1]),
        ("top_probabilities", [1, 1]),
    ]
    assert answer["outputs"][0]["data"] == [""]
    assert infer(**options).json() == answer
    assert infer("top_k=1&min_confidence=1&trace=on").json() == answer
    assert infer(parameters={"top_k": 1, "min_confidence": 1}).json() == answer
    for refused in (
        infer(parameters={"top_k": 0}),
        infer(parameters={"decision": "cheapest"}),
        infer(parameters={"decision": {"costs": {"fig": {"pear": 2}}}}),
        infer("top_k=1", parameters={"top_k": 2}),
        infer(top_k=1, outputs=[{"name": "probabilities"}]),
        infer(outputs=[{"name": "top_labels"}]),
    ):
        assert refused.status_code == 422, refused.text
