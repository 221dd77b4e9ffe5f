"""The same rows get the same answers through every interface, together and one at a time."""

import io
import json
import socket

import numpy as np
import pyarrow.parquet as pq
import pytest
import tritonclient.http as triton

from annealed_engine.export import native
from tests.exports import run_c, run_onnx
from tests.orchard import CLASSES, NUMERIC, QUICK, as_csv, fruit, quick, run_job

ROWS = fruit(4, seed=11, noise=1.5)
ROWS[1]["sugar"] = None
ROWS[2]["weight"] = 1e9


class Interfaces:
    """Each public method takes rows, and returns labels and probabilities."""

    def __init__(self, server, model, folder):
        self._server, self._model, self._folder = server, model, folder
        self._path = f"/v1/models/{model['id']}"
        self._names = [feature["name"] for feature in model["features"]]

    def named(self, rows):
        return self._predict(json={"rows": rows})

    def columns(self, rows):
        names = self._names[::-1]
        return self._predict(json={"columns": names, "rows": [[r[n] for n in names] for r in rows]})

    def csv(self, rows):
        return self._predict(content=as_csv(rows), headers={"Content-Type": "text/csv"})

    def json_tensors(self, rows):
        inputs = [
            {"name": n, "shape": [len(rows)], "datatype": _type(n), "data": [r[n] for r in rows]}
            for n in self._names
        ]
        path = f"/v2/models/{self._model['id']}/infer"
        labels, shares = self._server.client.post(path, json={"inputs": inputs}).json()["outputs"]
        return labels["data"], np.reshape(shares["data"], shares["shape"])

    def binary_tensors(self, rows):
        inputs = [
            triton.InferInput(name, [len(rows)], _type(name)).set_data_from_numpy(
                np.array([row[name] for row in rows], float if name in NUMERIC else object)
            )
            for name in self._names
        ]
        with triton.InferenceServerClient(f"127.0.0.1:{self._server.port}") as caller:
            result = caller.infer(self._model["id"], inputs)
        labels = [label.decode() for label in result.as_numpy("label")]
        return labels, result.as_numpy("probabilities")

    def batch(self, rows):
        dataset = self._server.upload(as_csv(rows), options='{"header": true}')
        job = run_job(self._server, f"{self._path}/batches", dataset_id=dataset["id"])
        file = self._server.client.get(job["result"]["url"], params={"format": "parquet"})
        labels, *shares = pq.read_table(io.BytesIO(file.content)).to_pydict().values()
        return labels, np.transpose(shares)

    def native(self, rows):
        classifier = native.load(self._export("native"))
        prediction = classifier.predict(classifier.schema.parse_rows(rows))
        return [CLASSES[index] for index in prediction.decisions], prediction.probabilities

    def onnx(self, rows):
        return run_onnx(self._export("onnx"), rows)

    def c(self, rows):
        return run_c(self._export("c").decode(), rows, self._folder)

    def cortex(self, rows):
        header = self._export("c", precision="single").decode()
        return run_c(header, rows, self._folder, on_cortex=True)

    def _predict(self, **call):
        answer = self._server.client.post(f"{self._path}/predict", **call).raise_for_status().json()
        return answer["labels"], answer["probabilities"]

    def _export(self, format, **options):
        response = self._server.client.get(
            f"{self._path}/export", params={"format": format, **options}
        )
        return response.raise_for_status().content


def _type(name):
    return "FP64" if name in NUMERIC else "BYTES"


@pytest.mark.parametrize(
    ("kind", "features", "exports"),
    [
        *((kind, NUMERIC, ["onnx", "c"]) for kind in QUICK),
        ("prototype", [*NUMERIC, "colour"], ["onnx", "c", "cortex"]),
        ("maxent", [*NUMERIC, "colour", "note"], []),
    ],
)
def test_every_interface_agrees(server, dataset, tmp_path, kind, features, exports):
    model = server.train(dataset["id"], **quick(kind, features, model_name="agreeing"))
    interfaces = Interfaces(server, model, tmp_path)
    labels, probabilities = interfaces.named(ROWS)
    served = ["named", "columns", "csv", "json_tensors", "binary_tensors", "batch", "native"]
    for name in served + exports:
        # A header takes one row at a time in any case, and is compiled for each call.
        singles = [] if name in ("c", "cortex") else range(len(ROWS))
        for part in (slice(None), *(slice(row, row + 1) for row in singles)):
            found_labels, found = getattr(interfaces, name)(ROWS[part])
            assert found_labels == labels[part], name
            tolerance = 1e-4 if name in exports else 1e-5
            assert np.allclose(found, probabilities[part], atol=tolerance, rtol=0), name

    path = f"/v1/models/{model['id']}/predict"
    plain = [{"rows": [row]} for row in fruit(12, seed=12)] + [{"rows": ROWS}, {"rows": []}]
    odd = [{"rows": [{}]}, {"rows": ROWS, "top_k": 1}, {"rows": [ROWS[0] | {"colour": "teal"}]}]
    for bodies in (plain, *([*plain, body] for body in odd)):
        alone = [server.client.post(path, json=body).content for body in bodies]
        assert at_once(server, path, bodies) == alone


def at_once(server, path, bodies):
    """Send requests that the server will find waiting in one turn of its event loop."""
    (process,) = server.children("http")
    connections = [socket.create_connection(("127.0.0.1", server.port)) for _ in bodies]
    process.suspend()
    try:
        for connection, body in zip(connections, map(json.dumps, bodies), strict=True):
            head = f"POST {path} HTTP/1.0\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
            connection.sendall((head + body).encode())
    finally:
        process.resume()
    answers = []
    for connection in connections:
        with connection, connection.makefile("rb") as response:
            answers.append(response.read().partition(b"\r\n\r\n")[2])
    return answers
