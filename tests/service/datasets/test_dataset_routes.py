import gzip
import json
import resource
import socket
from itertools import permutations

import psutil
import pytest

from annealed import Client
from tests.server import wait_until

TABLE = "x,day,label\n1.5,2026-03-04,a\n,2026-03-25,b\n4,2026-04-01,a\n"


def post_file(client, content, headers=None, **fields):
    return client.post(
        "/v1/datasets", files={"file": ("t.csv", content)}, data=fields, headers=headers
    )


def rows_of(client, dataset):
    return client.get(f"/v1/datasets/{dataset['id']}/rows").json()["items"]


def test_a_dataset_is_profiled_listed_paged_and_deleted(server, client):
    dataset = server.upload(TABLE, "../../stock.csv.gz")
    url = f"/v1/datasets/{dataset['id']}"
    x, day, label = dataset["columns"]
    assert (dataset["name"], dataset["row_count"]) == ("stock", 3)
    assert (x["missing"], x["distinct"], x["min"], x["quantiles"]["0.5"]) == (1, 2, 1.5, 2.75)
    assert (day["type"], day["max"]) == ("datetime", "2026-04-01T00:00:00Z")
    assert label["frequent"] == [{"value": "a", "count": 2}, {"value": "b", "count": 1}]
    assert client.get(url).json() == dataset
    assert dataset in client.get("/v1/datasets").json()["items"]

    first = client.get(f"{url}/rows", params={"limit": 2}).json()
    second = client.get(f"{url}/rows", params={"after": first["next"]}).json()
    assert [row["x"] for row in first["items"] + second["items"]] == [1.5, None, 4]
    assert second["next"] is None

    assert client.delete(url).status_code == 204
    assert client.get(url).status_code == client.get(f"{url}/rows").status_code == 404


def test_json_rows_give_the_dataset_that_the_file_does(server, client):
    uploaded = server.upload(TABLE)
    made = client.post("/v1/datasets", json={"rows": rows_of(client, uploaded)})
    assert made.status_code == 201
    assert made.json()["columns"] == uploaded["columns"]


def test_concat_joins_by_name_across_dialects(server, client):
    european = server.upload("Label;X;Day\nb;1.234,5;25/04/2026\na;2,125;03/04/2026\n")
    american = server.upload('x,day,label\n"2,125",04/25/2026,a\n0.5,03/04/2026,b\n')
    joined = client.post("/v1/datasets", json={"concat": [american["id"], european["id"]]}).json()
    assert [(row["x"], row["day"][:10], row["label"]) for row in rows_of(client, joined)] == [
        (2125, "2026-04-25", "a"),
        (0.5, "2026-03-04", "b"),
        (1234.5, "2026-04-25", "b"),
        (2.125, "2026-04-03", "a"),
    ]


@pytest.mark.parametrize(
    ("option", "column", "own", "other", "reread"),
    [("decimal", "x", ".", ",", 1250), ("date_order", "day", "dmy", "mdy", "2026-03-04T00:00:00Z")],
)
def test_concat_refuses_a_convention_that_no_column_takes(
    server, client, option, column, own, other, reread
):
    options = '{"decimal": ".", "date_order": "dmy"}'
    part = server.upload("x;day\n1.250;03/04/2026\n2.500;05/04/2026\n", options=options)

    def copy(given):
        body = {"concat": [part["id"]], "options": {option: given}}
        return client.post("/v1/datasets", json=body).json()

    refusal = copy(other)
    assert (refusal["code"], f"'{column}'" in refusal["detail"]) == ("option_does_not_apply", True)
    assert copy(own)["warnings"] == []
    assert rows_of(client, copy({column: other}))[0][column] == reread


def test_concat_fills_a_lacking_column_only_on_request(server, client):
    parts = [server.upload(TABLE)["id"], server.upload("x,label\n7,b\n")["id"]]
    assert "'day'" in client.post("/v1/datasets", json={"concat": parts}).json()["detail"]
    joined = client.post("/v1/datasets", json={"concat": parts, "absent": "missing"}).json()
    assert rows_of(client, joined)[-1] == {"x": 7, "day": None, "label": "b"}


@pytest.mark.parametrize("order", list(permutations(["Age", "age", "Age,AGE"])))
def test_concat_drops_no_column_that_is_named_like_two_others(server, client, order):
    tables = (f"{names},label\n{'7,' * len(names.split(','))}a\n" for names in order)
    body = {"concat": [server.upload(each)["id"] for each in tables], "absent": "missing"}
    rows = rows_of(client, client.post("/v1/datasets", json=body).json())
    assert [[*row.values()].count(7) for row in rows] == [len(x.split(",")) for x in order]


def test_concat_prefers_an_exact_name_that_a_later_part_adds(server, client):
    tables = "Age,label\n1,a\n", "age,label\n2,a\n", "Age,age,label\n3,4,a\n"
    body = {"concat": [server.upload(each)["id"] for each in tables], "absent": "missing"}
    rows = rows_of(client, client.post("/v1/datasets", json=body).json())
    assert [(row["Age"], row["age"]) for row in rows] == [(1, None), (None, 2), (3, 4)]


def test_concat_declares_the_missing_words_that_all_parts_do(client):
    def part(name, missing):
        body = {"rows": [{name: "red"}, {name: "lost"}], "options": {"missing": missing}}
        return client.post("/v1/datasets", json=body).json()["id"]

    body = {"concat": [part("colour", ["lost", "gone"]), part("Colour", ["lost"])]}
    joined = client.post("/v1/datasets", json=body).json()
    assert joined["read_as"]["missing"] == {"colour": ["lost"]}
    joined = client.post("/v1/datasets", json=body | {"options": {"missing": ["red"]}}).json()
    assert joined["read_as"]["missing"] == ["red"]


def test_concat_keeps_a_number_missing_only_in_the_part_that_declared_it(server, client):
    content = "x,label\n-999.0,a\n2.5,b\n"
    files, options = {"file": content.encode()}, {"options": '{"missing": ["-999"]}'}
    declaring = client.post("/v1/datasets", files=files, data=options).json()
    parts = [declaring["id"], server.upload(content)["id"]]
    joined = client.post("/v1/datasets", json={"concat": parts}).json()
    assert [row["x"] for row in rows_of(client, joined)] == [None, 2.5, -999, 2.5]


def test_concat_keeps_sparse_columns_in_their_places(server, client):
    parts = [server.upload("a 2:1\n")["id"], server.upload("b 0:3 5:4\n")["id"]]
    joined = client.post("/v1/datasets", json={"concat": parts}).json()
    assert joined["sparse"] == {"count": 6, "first": "feature0", "last": "feature5"}
    assert rows_of(client, joined)[0] == {"label": "a", "feature2": 1}


def test_an_upload_repeated_under_its_key_makes_one_dataset(client):
    key = {"Idempotency-Key": "one upload"}
    assert post_file(client, TABLE, key).json() == post_file(client, TABLE, key).json()
    assert post_file(client, TABLE + "5,2026-04-02,b\n", key).status_code == 422


def test_a_model_reads_any_spelling_of_its_rows_alike(server, client):
    rows = [(n * 0.125 + 1, f"{n % 28 + 1:02}", "high" if n % 7 > 2 else "low") for n in range(60)]
    clean = "x,day,label\n" + "".join(f"{x},2026-03-{day},{label}\n" for x, day, label in rows)
    saved = "x;day;label\n" + "".join(f"{x};{d}/03/2026;{y}\n" for x, d, y in rows).replace(
        ".", ","
    )
    answers = []
    for content in clean, saved:
        model = server.train(server.upload(content)["id"], algorithm={"kind": "maxent"})
        url = f"/v1/models/{model['id']}/predict"
        for body in clean, content:
            answer = client.post(url, content=body, headers={"Content-Type": "text/csv"})
            answers.append(answer.json()["probabilities"])
        request = {"rows": [{"X": str(x), "day": f"{day} Mar 2026"} for x, day, _ in rows]}
        answers.append(client.post(url, json=request).json()["probabilities"])
    assert all(answer == answers[0] for answer in answers)


@pytest.mark.parametrize(
    ("request_", "status", "cause"),
    [
        ({"files": {"file": "a,b\n1\n"}}, 422, "line 2"),
        ({"files": {"table": TABLE}}, 422, "'table'"),
        ({"files": {"name": (None, "x")}}, 422, "file"),
        ({"files": {"file": TABLE}, "data": {"options": "{"}}, 422, "options"),
        ({"files": {"file": TABLE}, "data": {"options": json.dumps({"sep": ";"})}}, 422, "sep"),
        ({"files": {"file": TABLE}, "data": {"options": '{"encoding": "zip"}'}}, 422, "encoding"),
        ({"content": TABLE, "headers": {"Content-Type": "text/csv"}}, 415, "multipart"),
        ({"content": "x", "headers": {"Content-Type": "multipart/form-data"}}, 400, "form"),
        (
            {"content": '{"rows": [NaN]}', "headers": {"Content-Type": "application/json"}},
            400,
            "10",
        ),
        ({"json": {}}, 422, "rows or concat"),
        ({"json": {"rows": []}}, 422, "empty"),
        ({"json": {"rows": [{"a": 1}, 2]}}, 422, "Row 2"),
        ({"json": {"columns": ["a"], "rows": [[1, 2]]}}, 422, "Row 1"),
        ({"json": {"concat": ["absent"]}}, 404, "absent"),
    ],
)
def test_a_bad_request_is_told_its_cause(client, request_, status, cause):
    response = client.post("/v1/datasets", **request_)
    assert response.status_code == status
    assert cause in response.json()["detail"]


@pytest.fixture(scope="module")
def strict(make_server):
    limits = {"ANNEALED_MAX_UNPACKED_BYTES": 50_000_000, "ANNEALED_MAX_CLASSES": 3}
    with make_server(
        environment={"ANNEALED_WORKERS": 1, "ANNEALED_POOL_PROCESSES": 1, **limits}
    ) as own:
        own.client.delete(f"/v1/datasets/{own.upload(TABLE)['id']}")
        yield own


def files_of(server):
    folders = server.data_dir / "scratch", server.data_dir / "files"
    found = (path for folder in folders for path in folder.rglob("*"))
    return [p for p in found if p.name in ("upload", "unpacked", "text") or p.suffix == ".parquet"]


def assert_nothing_is_left(server):
    wait_until(lambda: not files_of(server))
    assert server.client.get("/v1/datasets").json()["items"] == []


@pytest.fixture
def cap(strict):
    """A function that lowers a resource limit of the server's processes until the test ends."""
    before = []

    def lower(limit, value_for):
        for process in strict.descendants():
            soft, hard = process.rlimit(limit)
            before.append((process, limit, (soft, hard)))
            process.rlimit(limit, (value_for(process), hard))

    yield lower
    for process, limit, values in before:
        process.rlimit(limit, values)


needs_prlimit = pytest.mark.skipif(not psutil.LINUX, reason="limits are set through prlimit")


@needs_prlimit
@pytest.mark.parametrize(
    ("make", "limit"),
    [
        (lambda: gzip.compress(b"1,2\n" * 250_000) * 2000, "MAX_UNPACKED_BYTES"),
        (lambda: gzip.compress(b"x" * 1_000_000) * 40, "MAX_CELL_LENGTH"),
        (lambda: b'a,b\n1,"' + (b"x" * 999 + b"\n") * 5000, "MAX_CELL_LENGTH"),
        (lambda: b"a," * 1_000_000, "MAX_COLUMNS"),
        (lambda: b"[" * 1_000_000, "MAX_JSON_DEPTH"),
        (lambda: b"1 99999999999:1\n", "MAX_SPARSE_COLUMNS"),
    ],
)
def test_input_past_a_limit_is_refused_within_caps_on_memory_and_time(strict, cap, make, limit):
    cap(resource.RLIMIT_DATA, lambda process: process.memory_info().data + 400 * 2**20)
    cap(resource.RLIMIT_CPU, lambda process: int(sum(process.cpu_times()[:2])) + 20)
    response = post_file(strict.client, make())
    assert response.status_code in (413, 422)
    assert f"ANNEALED_{limit}" in response.json()["detail"]
    assert_nothing_is_left(strict)


@needs_prlimit
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_full_disk_leaves_nothing_behind(strict, cap, pack):
    cap(resource.RLIMIT_FSIZE, lambda _: 5_000_000)
    response = post_file(strict.client, pack(b"1,2\n" * 1_300_000))
    assert response.json()["code"] == "disk_full"
    assert_nothing_is_left(strict)


def test_an_upload_broken_off_leaves_nothing_behind(strict):
    head = (
        f"POST /v1/datasets HTTP/1.1\r\nHost: 127.0.0.1:{strict.port}\r\n"
        "Content-Length: 9000000\r\nContent-Type: multipart/form-data; boundary=b\r\n\r\n"
        '--b\r\nContent-Disposition: form-data; name="file"\r\n\r\n'
    )
    with socket.create_connection(("127.0.0.1", strict.port)) as connection:
        connection.sendall(head.encode() + b"1,2\n" * 500_000)
        wait_until(lambda: files_of(strict))
    assert_nothing_is_left(strict)


def test_too_many_classes_are_refused(strict):
    dataset = strict.upload("x,label\n" + "".join(f"{n / 2},c{n % 4}\n" for n in range(20)))
    response = strict.client.post("/v1/jobs", json={"dataset_id": dataset["id"], "target": "label"})
    strict.client.delete(f"/v1/datasets/{dataset['id']}")
    assert "ANNEALED_MAX_CLASSES" in response.json()["detail"]


def test_a_search_finds_text_in_any_case_and_takes_no_wildcard(server):
    for name in ("Sought Été 100%", "sought_a", "soughtXa"):
        server.upload("x,label\n1,a\n2,b\n", name=name)

    def found(text):
        with Client(server.url) as client:
            return [dataset.name for dataset in client.datasets.list(search=text)]

    assert found("SOUGHT") == ["soughtXa", "sought_a", "Sought Été 100%"]
    assert found("ought_") == ["sought_a"]
    assert found("t Été 100%") == ["Sought Été 100%"]
    assert found("sought%") == []
    first = server.client.get("/v1/datasets", params={"search": "sought", "limit": 2}).json()
    rest = server.client.get("/v1/datasets", params={"search": "sought", "after": first["next"]})
    assert [each["name"] for each in rest.json()["items"]] == ["Sought Été 100%"]
    assert server.client.get("/v1/datasets", params={"search": "\0"}).status_code == 422
