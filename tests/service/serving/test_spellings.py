"""However its cells are spelled, a row gets one answer by every route."""

import csv
import io
import json
import warnings
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from annealed.client import Client
from annealed_engine.estimators import MaxEntClassifier, ModelWarning
from annealed_engine.model import load
from tests.orchard import refusal, run_job
from tests.service.serving.test_same_answers import at_once

AMOUNT = "net\namount"
NAMES = [AMOUNT, "day", "hour", "town"]
NUMBERS = {
    "german": lambda n: f"{n:,.2f}".translate(str.maketrans(",.", ".,")).removesuffix(",00"),
    "english": lambda n: f"{n:,.2f}".removesuffix(".00"),
    "plain": str,
}
DAYS = ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%Y-%m-%d"]
PROOF = 12.5, date(2025, 3, 25), 3, "McAllen"
"""A row that shows its decimal mark and date order."""


def spelled(row, numbers="german", days=DAYS[0], hours="{:02}", case=str):
    if row is None:
        return [""] * len(NAMES)
    amount, day, hour, town = row
    return [NUMBERS[numbers](amount), day.strftime(days), hours.format(hour), case(town)]


def as_csv(names, rows, delimiter=";"):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([names, *rows])
    return text.getvalue()


@pytest.fixture(scope="module")
def training_rows():
    rng, rows = np.random.default_rng(0), []
    for n in range(120):
        row = (
            20.5 * n,
            date(2025, 1, 1) + timedelta(int(rng.integers(365))),
            3 + n % 2 * 11,
            PROOF[3],
        )
        row = row if n % 3 else (*row[:3], "Dallas")
        score = row[0] / 600 + row[1].month / 3 + n % 2 + (n % 3 > 0) + rng.normal()
        rows.append([*spelled(row), "high" if score > 5 else "low"])
    return rows


@pytest.fixture(scope="module")
def model(server, training_rows):
    dataset = server.upload(as_csv([*NAMES, "label"], training_rows))
    quickly = {"algorithm": {"kind": "maxent", "l2": 1}, "validation": {"method": "none"}}
    return server.train(dataset["id"], model_name="spellings", **quickly)


@pytest.fixture(scope="module")
def estimator(training_rows):
    frame = pd.DataFrame(training_rows, columns=[*NAMES, "label"])
    return MaxEntClassifier(l2=1, validation={"method": "none"}).fit(frame[NAMES], frame["label"])


def routes(server, model, estimator, rows, delimiter):
    """The probabilities by each route."""
    http, path = server.client, f"/v1/models/{model['id']}"

    def predict(**call):
        return http.post(f"{path}/predict", **call).raise_for_status().json()["probabilities"]

    text, frame = as_csv(NAMES, rows, delimiter), pd.DataFrame(rows, columns=NAMES)
    yield "json", predict(json={"rows": frame.to_dict("records")})
    yield "csv", predict(content=text, headers={"Content-Type": "text/csv"})
    inputs = [
        {"name": name, "shape": [len(rows)], "datatype": "BYTES", "data": frame[name].tolist()}
        for name in NAMES
    ]
    shares = http.post(f"/v2/models/{model['id']}/infer", json={"inputs": inputs}).json()[
        "outputs"
    ][1]
    yield "v2", np.reshape(shares["data"], shares["shape"])
    with Client(server.url) as client:
        yield "client", client.predict(model["id"], frame.set_index("town")).probabilities
    yield "file", load(http.get(f"{path}/export").content).predict(frame.set_index("town"))[1]
    with warnings.catch_warnings(action="ignore", category=ModelWarning):
        shares = estimator.predict_proba(frame.set_index("town"))
    yield "estimator", shares
    yield "batch", batch(server, path, server.upload(text, options='{"header": true}'))


def batch(server, path, dataset):
    job = run_job(server, f"{path}/batches", dataset_id=dataset["id"])
    file = server.client.get(job["result"]["url"], params={"format": "parquet"}).content
    return pq.read_table(io.BytesIO(file)).to_pandas().iloc[:, 1:].to_numpy()


ROW = st.tuples(
    st.sampled_from([1250.0, 2000.0, 7.0, 980.25, 1100.5]),
    st.dates(date(2025, 1, 1), date(2025, 12, 31)).map(lambda d: d.replace(day=d.day % 14 + 1)),
    st.sampled_from([3, 14]),
    st.sampled_from(["McAllen", "Dallas"]),
)


@settings(max_examples=15, derandomize=True, deadline=None, database=None)
@given(
    rows=st.tuples(ROW, st.lists(st.none() | ROW, max_size=3)).map(lambda two: [two[0], *two[1]]),
    numbers=st.sampled_from(list(NUMBERS)),
    days=st.sampled_from(DAYS),
    hours=st.sampled_from(["{}", "{:02}", "{:.1f}"]),
    case=st.sampled_from([str, str.upper, " {} ".format]),
    delimiter=st.sampled_from(";,\t"),
)
def test_every_route_reads_every_spelling_alike(
    server, model, estimator, rows, numbers, days, hours, case, delimiter
):
    if numbers != "german" or days == "%m/%d/%Y":
        rows = [*rows, PROOF]
    plain = [row and [row[0], row[1].isoformat(), *row[2:]] for row in rows]
    body = {"columns": NAMES, "rows": [row or [None] * 4 for row in plain]}
    expected = server.client.post(f"/v1/models/{model['id']}/predict", json=body).json()
    cells = [spelled(row, numbers, days, hours, case) for row in rows]
    for route, found in routes(server, model, estimator, cells, delimiter):
        np.testing.assert_allclose(found, expected["probabilities"], atol=1e-5, err_msg=route)


def test_an_evaluation_reads_a_file_in_doubt_as_the_model_does(server, model):
    rows = [
        ["2.400", "02/11/2025", "14", "McAllen", "high"],
        ["7", "11/02/2025", "3", "Dallas", "low"],
    ]
    dataset = server.upload(as_csv([*NAMES, "label"], rows), options='{"header": true}')
    assert [each["code"] for each in dataset["warnings"]] == ["ambiguous_number", "ambiguous_date"]
    job = run_job(server, f"/v1/models/{model['id']}/evaluations", dataset_id=dataset["id"])
    assert job["result"]["metrics"]["log_loss"] < 0.1
    training = server.client.post("/v1/jobs", json={"dataset_id": dataset["id"], "target": "label"})
    assert refusal(training) == (422, "ambiguous_number")


def test_a_boolean_in_a_tensor_is_no_number(server, model):
    row = dict(zip(NAMES, [True, "2025-01-01", 3, "Dallas"], strict=True))
    inputs = [
        {
            "name": name,
            "shape": [1],
            "datatype": "FP64" if cell is True else "BYTES",
            "data": [cell],
        }
        for name, cell in row.items()
    ]
    response = server.client.post(f"/v2/models/{model['id']}/infer", json={"inputs": inputs})
    assert response.status_code == 422
    assert "not a finite number" in response.text


def test_a_joined_part_in_doubt_is_read_as_the_other_part_is(server):
    lines = "12,50;25/03/2025", "1.250;02/11/2025"
    parts = [server.upload(f"x;day\n{line}\n")["id"] for line in lines]
    joined = server.client.post("/v1/datasets", json={"concat": parts}).json()
    rows = server.client.get(f"/v1/datasets/{joined['id']}/rows").json()["items"]
    assert rows[1] == {"x": 1250, "day": "2025-11-02T00:00:00Z"}


def test_requests_that_arrive_together_prove_nothing_to_each_other(server, model):
    path = f"/v1/models/{model['id']}/predict"
    rows = [[amount, "2025-06-01", 3, "Dallas"] for amount in ("1.250", "120.5", "1.250")]
    bodies = [{"rows": [dict(zip(NAMES, row, strict=True))]} for row in rows]
    alone = [server.client.post(path, json=body).json() for body in bodies]
    assert list(map(json.loads, at_once(server, path, bodies))) == alone


@pytest.mark.parametrize(
    ("amounts", "meant"),
    [(["1.250"], [1250]), (["2.125", "7"], [2125, 7]), ([1.125, "NA", "7,5"], [1.125, None, 7.5])],
)
def test_a_batch_tells_text_from_numbers_where_its_format_does(server, model, amounts, meant):
    path, rest = f"/v1/models/{model['id']}", ["2025-06-01", 3, "Dallas"]
    body = {"columns": NAMES, "rows": [[amount, *rest] for amount in meant]}
    expected = server.client.post(f"{path}/predict", json=body).json()["probabilities"]
    rows = [[amount, *rest] for amount in amounts]
    book = io.BytesIO()
    pd.DataFrame(rows, columns=NAMES).to_excel(book, index=False)
    as_json = server.client.post("/v1/datasets", json=body | {"rows": rows}).json()
    for dataset in as_json, server.upload(book.getvalue(), options='{"header": true}'):
        np.testing.assert_allclose(batch(server, path, dataset), expected, atol=1e-5)


def test_a_doubt_is_settled_by_a_concat_of_the_one_dataset(server):
    text = "a;b;c;day\n1.250;1.125;1,125;03/04/2026\n2.500;2.5;2,5;04/03/2026\n"
    with Client(server.url) as client:
        dataset = client.datasets.concat([server.upload(text)["id"]], options={"decimal": ","})
        assert [each.code for each in dataset.warnings] == ["convention_kept", "ambiguous_date"]
        assert "change 'b', already" in dataset.warnings[0].detail
        dataset = client.datasets.concat([dataset], options={"date_order": "mdy"})
        first = next(client.datasets.rows(dataset))
    assert first == {"a": 1250, "b": 1.125, "c": 1.125, "day": "2026-03-04T00:00:00Z"}


def test_joined_parts_keep_the_conventions_that_they_share(server):
    lines = "12,50;25/03/2025", "7,25;26/11/2025"
    parts = [server.upload(f"x;day\n{line}\n")["id"] for line in lines]
    read_as = server.client.post("/v1/datasets", json={"concat": parts}).json()["read_as"]
    assert (read_as["decimal"], read_as["date_order"]) == (",", "dmy")
