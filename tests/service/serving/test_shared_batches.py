"""A batch or an evaluation that is shared between workers."""

import io

import pyarrow.parquet as pq
import pytest

from tests.orchard import NUMERIC, as_csv, fruit, quick, run_job
from tests.server import wait_until
from tests.service.job_helpers import cancel, endless_job, noisy_table, worker_of

KINDS = fruit(30, seed=4, noise=0.1)


def long_table(count, bad=(), blank=()):
    """Numbered rows. A model of their text takes about 8,000 of them as a subtask."""
    header, *lines = as_csv(KINDS).splitlines()
    rows = [f"{number},{lines[number % 30]}" for number in range(count)]
    for number in bad:
        rows[number] = f"{number},heavy,{lines[0].partition(',')[2]}"
    for number in blank:
        rows[number] = ",,,,,,"
    return "\n".join([f"id,{header}", *rows])


def download(server, job):
    return server.client.get(job["result"]["url"], params={"format": "parquet"}).content


def test_rows_keep_their_places_across_subtasks(server, mixed_model):
    bad, blank = [9_000, 25_000], [0, 8_000, 29_000]
    dataset = server.upload(long_table(30_000, bad, blank))
    path = f"/v1/models/{mixed_model['id']}/batches"
    request = {"dataset_id": dataset["id"], "keep_columns": ["id", "label"], "on_error": "report"}
    job = run_job(server, path, **request)

    file = pq.ParquetFile(io.BytesIO(download(server, job)))
    assert file.num_row_groups > 3
    rows = file.read().to_pylist()
    assert [n for n, row in enumerate(rows) if row["id"] != str(n)] == blank
    assert [n for n, row in enumerate(rows) if row["error"]] == bad
    assert rows[25_000]["error"].startswith("Row 25001,")
    assert [n for n, row in enumerate(rows) if row["label"] != row["input_label"]] == sorted(
        bad + blank
    )
    assert (job["result"]["failed_rows"], job["result"]["drift"]["rows"]) == (2, 29_998)


@pytest.mark.slow
def test_workers_that_join_or_die_change_nothing(start_server):
    server = start_server()
    training = server.upload(as_csv(fruit(300)))
    model = server.train(training["id"], **quick(features=[*NUMERIC, "colour", "note"]))
    dataset = server.upload(long_table(60_000, bad=[30_000, 50_000]))
    path = f"/v1/models/{model['id']}"
    request = {"dataset_id": dataset["id"], "keep_columns": ["id"], "reasons": 2}

    def start_helped(**changes):
        asked = request | {"on_error": "report"} | changes
        job = server.client.post(f"{path}/batches", json=asked).json()
        wait_until(lambda: job["id"] in {r["job_id"] for r in server.records("helping a job")})
        return job

    def outcome(job):
        job = server.finish(job)
        return download(server, job), job["result"]["drift"], job["warnings"], job["attempt"]

    labelled = server.upload(long_table(60_000))["id"]
    with endless_job(server, server.upload(noisy_table(2_000))) as other:
        wait_until(lambda: server.job(other["id"])["status"] == "running")
        alone = outcome(run_job(server, f"{path}/batches", **request, on_error="report"))
        measured = run_job(server, f"{path}/evaluations", dataset_id=labelled)["result"]

    assert outcome(start_helped()) == alone
    shared = run_job(server, f"{path}/evaluations", dataset_id=labelled)["result"]
    assert (shared["metrics"], shared["drift"]) == (measured["metrics"], measured["drift"])
    failed = server.client.post(f"{path}/batches?wait=120", json=request).json()
    assert failed["error"]["detail"].startswith("Row 30001,")
    cancel(server, start_helped(dataset_id=server.upload(long_table(500_000))["id"]))

    job = start_helped()
    (helper,) = set(server.children("worker")) - {worker_of(server, job)}
    helper.kill()
    assert outcome(job) == alone
