"""How long `/healthz` waits while the service gets requests that are cheap to send, dear to answer.

python -m benchmarks.stalls
"""

import http.client
import io
import multiprocessing
import sys
import tempfile
import time
from contextlib import ExitStack

import numpy as np
import openpyxl
import orjson
import pyarrow as pa
import pyarrow.parquet as pq

from annealed.settings import MEBIBYTE
from benchmarks.report import publish
from tests import costly
from tests.costly import QUICK
from tests.server import Server

MAX_WAIT_S = 0.1
POLL_INTERVAL_S = 0.005
MEMORY_BYTES = 512 * MEBIBYTE
WIDE_DATASETS = 8
ABANDONED_AFTER_S = 2
JSON = {"Content-Type": "application/json"}


def poll_health(port, slowest_s, is_polling):
    """Runs in a process of its own, so that building a request delays no check."""
    connection = http.client.HTTPConnection("127.0.0.1", port)
    while True:
        started_at = time.perf_counter()
        connection.request("GET", "/healthz")
        connection.getresponse().read()
        with slowest_s.get_lock():
            slowest_s.value = max(slowest_s.value, time.perf_counter() - started_at)
        is_polling.set()
        time.sleep(POLL_INTERVAL_S)


def far_workbook(sheets=3):
    workbook, file = openpyxl.Workbook(), io.BytesIO()
    for sheet in (workbook.active, *(workbook.create_sheet() for _ in range(sheets - 1))):
        for row in (["x", "label"], [1, "a"], [2, "b"]):
            sheet.append(row)
        sheet["Z1048576"] = 1
    workbook.save(file)
    return file.getvalue()


def repetitive_parquet(rows=1000, length=900_000):
    """One long cell, stored once and named by every row."""
    notes = pa.DictionaryArray.from_arrays(np.zeros(rows, np.int32), ["a" * length])
    file = io.BytesIO()
    pq.write_table(pa.table({"note": notes}), file, compression="zstd", store_schema=False)
    return file.getvalue()


def list_cases(server):
    """Each case's name, the status or error code that it should get, and what sends it."""
    client = server.client

    def post(path, body):
        content = orjson.dumps(body)
        return lambda: client.post(path, content=content, headers=JSON)

    def upload(content, path="/v1/datasets", **fields):
        return lambda: client.post(path, files={"file": ("file", content)}, data=fields)

    def train(content, **algorithm):
        settings = QUICK | ({"algorithm": algorithm} if algorithm else {})
        return "/v1/models/" + server.train(server.upload(content)["id"], **settings)["id"]

    def abandon_uploads():
        with ExitStack() as stack:
            for _ in range(6):
                stack.enter_context(costly.begin_upload(server, costly.long_gzip()))
            time.sleep(ABANDONED_AFTER_S)
        return upload("x,label\n1,a\n2,b")()

    def idle():
        with ExitStack() as stack:
            for _ in range(500):
                stack.enter_context(costly.connect(server))
            time.sleep(1.5)
            return client.get("/readyz")

    def train_and_explain_sparse():
        return post(f"{train(costly.hashed_libsvm())}/explain", {"rows": [{"1000": 1}] * 1000})()

    many = train(costly.many_classes_csv())
    decision = {"costs": costly.loosely_spelled_costs()}
    yield "18,000 costs", 200, post(f"{many}/predict", {"rows": [{"x": 1}], "decision": decision})
    rows = {"rows": [[1]] * 30_000, "columns": ["x"]}
    yield "9 million probabilities", 200, post(f"{many}/predict", rows)
    faulty = {"rows": [], "columns": [0] * 100_000}
    yield "100,000 faults in a prediction", "invalid_request", post(f"{many}/predict", faulty)
    yield "50,000 faults in a job", "invalid_request", post("/v1/jobs", costly.faulty_job(50_000))
    options = orjson.dumps({"missing": [0] * 50_000}).decode()
    yield "50,000 faults in an upload's options", "invalid_request", upload("x\n1", options=options)
    yield "an upload behind 6 abandoned ones", 201, abandon_uploads
    yield "500 idle connections", 200, idle
    yield (
        "a workbook with far cells",
        "unpacked_too_large",
        upload(far_workbook(), options='{"sheet": "Sheet"}'),
    )
    yield "Parquet that unpacks to 900 MB", 201, upload(repetitive_parquet())

    file = client.get(f"{many}/export").content
    yield (
        "a model file that swells",
        "invalid_model_file",
        upload(costly.swollen_model(file), "/v1/models"),
    )
    yield "a truncated model file", "invalid_model_file", upload(file[:-100], "/v1/models")
    yield "16 million sparse columns", 200, train_and_explain_sparse

    wide = train(costly.wide_csv(), kind="prototype", prototypes=40)
    rows = {"rows": costly.wide_rows(1000)}
    yield "explaining 1,000 rows of 2,000 columns", 200, post(f"{wide}/explain", rows)
    yield "40 prototypes of 2,000 columns", 200, lambda: client.get(f"{wide}/prototypes")
    yield "the OpenAPI document", 200, lambda: client.get("/openapi.json")
    for _ in range(WIDE_DATASETS):
        server.upload(costly.wide_csv(rows=4))
    yield "listing datasets of 2,000 columns", 200, lambda: client.get("/v1/datasets")


def main() -> None:
    context = multiprocessing.get_context("spawn")
    slowest_s, is_polling, rows = context.Value("d"), context.Event(), []
    environment = {
        "ANNEALED_REQUEST_MEMORY_BYTES": MEMORY_BYTES,
        "ANNEALED_WORKER_MEMORY_BYTES": MEMORY_BYTES,
    }
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(folder, environment=environment) as server,
        ExitStack() as stack,
    ):
        poller = context.Process(target=poll_health, args=(server.port, slowest_s, is_polling))
        poller.start()
        stack.callback(poller.kill)
        for name, expected, send in list_cases(server):
            slowest_s.value, started_at = 0, time.perf_counter()
            response = send()
            elapsed_s = time.perf_counter() - started_at
            answer = response.status_code if response.is_success else response.json()["code"]
            # A check that is still waiting belongs to this case.
            is_polling.clear()
            is_met = is_polling.wait(10) and slowest_s.value <= MAX_WAIT_S and answer == expected
            row = {"case": name, "answer": answer, "seconds": elapsed_s}
            rows.append(row | {"slowest_health_check_ms": 1000 * slowest_s.value, "met": is_met})
    publish("stalls", rows)
    if missed := [row["case"] for row in rows if not row["met"]]:
        sys.exit(f"Missed: {'; '.join(missed)}.")


if __name__ == "__main__":
    main()
