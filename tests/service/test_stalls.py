"""No request holds up the others, or takes more memory than its job needs."""

import select
import time
from contextlib import ExitStack, suppress

import orjson
import pytest

from annealed.settings import MEBIBYTE
from tests import costly
from tests.costly import QUICK, begin_upload, connect
from tests.server import wait_until
from tests.stored.write import HERE

CAP = 250 * MEBIBYTE
MODELS = HERE / "models-1"
HEALTH = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n"


@pytest.fixture(scope="module")
def server(make_server):
    environment = {
        "ANNEALED_REQUEST_MEMORY_BYTES": CAP,
        "ANNEALED_WORKER_MEMORY_BYTES": 2 * CAP,
        "ANNEALED_WORKERS": 1,
        "ANNEALED_POOL_PROCESSES": 1,
        "ANNEALED_IDLE_TIMEOUT_S": 2,
        "ANNEALED_STORAGE_URL": "",  # a folder on any database, since a test spoils a file
    }
    with make_server(environment=environment) as started:
        started.client.headers["Connection"] = "close"
        yield started


def is_answered_by(pool, server, send):
    """Whether the request woke that pool's process."""
    (process,) = server.children(f"pool-1-{pool}")
    before = process.num_ctx_switches()
    send()
    return process.num_ctx_switches() != before


@pytest.fixture(scope="module")
def many_classes(server):
    model = server.train(server.upload(costly.many_classes_csv())["id"], **QUICK)
    return f"/v1/models/{model['id']}"


def test_costs_for_many_classes_are_read_off_the_loop(server, many_classes):
    costs = costly.loosely_spelled_costs()
    exact = {true.lower(): {p.lower(): c for p, c in row.items()} for true, row in costs.items()}

    def predict(costs):
        body = {"rows": [{"x": x} for x in range(0, 300, 30)], "decision": {"costs": costs}}
        return server.client.post(f"{many_classes}/predict", json=body).json()["labels"]

    assert not is_answered_by("predictions", server, lambda: predict(None))
    assert predict(costs) == predict(exact)
    assert is_answered_by("predictions", server, lambda: predict(costs))


def test_a_body_full_of_faults_is_described_off_the_loop(server):
    def submit():
        return server.client.post("/v1/jobs", json=costly.faulty_job(120_000))

    assert submit().json()["detail"].startswith("algorithm.kinds.0: ")
    assert is_answered_by("quick", server, submit)


def test_uploads_whose_clients_have_gone_are_stopped_and_leave_nothing(server):
    def count_files():
        return sum(path.suffix == ".parquet" for path in server.data_dir.rglob("*"))

    files, ended = count_files(), len(server.records("process ended"))
    failures = server.records("pool call failed")
    with ExitStack() as stack:
        for _ in range(3):
            stack.enter_context(begin_upload(server, costly.long_gzip()))
        wait_until(lambda: count_files() > files)

    dataset = server.upload("x,label\n1,a\n2,b")

    assert server.client.get("/v1/datasets").json()["items"][0] == dataset
    assert len(server.records("process ended")) > ended
    assert count_files() <= files + 1
    assert server.records("pool call failed") == failures


def test_a_request_past_its_memory_is_refused_alone(server):
    content = b'{"rows": [' + b"[[]]," * 8_000_000 + b"[]]}"
    response = server.client.post(
        "/v1/datasets", content=content, headers={"Content-Type": "application/json"}
    )

    assert (response.status_code, response.json()["code"]) == (413, "out_of_memory")
    assert "250 MiB" in response.json()["detail"]
    assert server.upload("x,label\n1,a\n2,b")["row_count"] == 2


def test_connections_whose_clients_stall_are_closed_and_the_others_are_not(server):
    unfinished = b"POST /v1/jobs HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n{"
    # What each sends first, and then five times a second.
    stalling = [
        (b"", b""),
        (HEALTH + b"X-Slow: ", b"a"),
        (HEALTH + b"\r\n", b"\r\n"),
        (unfinished % 100, b""),
        (unfinished % 2**30, b""),
    ]
    with ExitStack() as stack:
        slow = stack.enter_context(connect(server))
        slow.sendall(unfinished % 1000)
        still_open, sent = {}, 1
        for opening, drip in stalling:
            still_open[connection := stack.enter_context(connect(server))] = drip
            connection.sendall(opening)
        while still_open and sent < 200:
            time.sleep(0.2)
            sent += slow.send(b" ")
            still_open = {each: drip for each, drip in still_open.items() if is_open(each, drip)}
        slow.sendall(b"}".rjust(1000 - sent))

        assert not still_open
        assert slow.recv(12) == b"HTTP/1.1 422"


def is_open(connection, drip):
    with suppress(ConnectionError):
        connection.sendall(drip)
        return not select.select([connection], [], [], 0)[0] or connection.recv(4096)
    return False


@pytest.mark.parametrize("end", [b"", b"\r\n\r\n"], ids=["endless", "whole"])
def test_a_head_that_is_too_long_is_refused(server, end):
    with connect(server) as connection:
        connection.sendall(HEALTH + b"X-Long: " + b"a" * 70_000 + end)
        assert connection.recv(12) == b"HTTP/1.1 400"


def test_a_page_of_wide_datasets_ends_early_and_loses_none(server):
    # PostgreSQL cannot give this character as text, though it is in the JSON that is measured.
    server.client.post("/v1/datasets", json={"rows": [{"x": "a\0b"}] * 2}).raise_for_status()
    made = [server.upload(costly.wide_csv(4000, rows=4)) for _ in range(3)]

    first = server.client.get("/v1/datasets").json()
    second = server.client.get("/v1/datasets", params={"after": first["next"]}).json()

    assert first["items"] == [made[2], made[1]]
    assert second["items"][0] == made[0]


@pytest.mark.parametrize(
    "algorithm",
    [{"kind": "maxent"}, {"kind": "maxent", "induce": {}}, {"kind": "prototype", "prototypes": 8}],
    ids=["weights", "rules", "prototypes"],
)
def test_sparse_data_costs_by_its_entries(server, algorithm):
    dataset = server.upload(costly.hashed_libsvm())
    model = server.train(dataset["id"], **QUICK | {"algorithm": algorithm})
    rows = [{"feature1000": 1, "feature7": 5}, {f"feature{2**24}": 1}]

    answer = server.client.post(f"/v1/models/{model['id']}/explain", json={"rows": rows}).json()

    assert model["sparse_features"]["count"] == 2**24
    assert model["size"]["bytes"] < 100_000
    assert answer["labels"] == ["0", "1"]
    reasons = [each["contributions"][0]["columns"][0] for each in answer["explanations"]]
    assert set(reasons) <= {"feature1000", f"feature{2**24}"}


def test_a_wide_model_explains_its_prototypes_by_the_listed_columns(server):
    algorithm = {"kind": "prototype", "prototypes": 2}
    model = server.train(server.upload(costly.wide_csv())["id"], **QUICK | {"algorithm": algorithm})
    path = f"/v1/models/{model['id']}"

    answer = server.client.post(f"{path}/explain", json={"rows": costly.wide_rows(100)})

    assert len(answer.content) < 100 * 20_000
    prototypes = server.client.get(f"{path}/prototypes").json()["items"]
    why = answer.json()["explanations"][0]
    names = [each["columns"][0] for each in why["contributions"]]
    for nearest in why["nearest"]:
        whole = prototypes[nearest["prototype"]]["values"]
        assert nearest["values"] == {name: whole[name] for name in names}


@pytest.mark.parametrize("values", [500_000, 13_000_000])
def test_a_model_file_that_unpacks_out_of_proportion_is_refused_unread(server, values):
    file = costly.swollen_model((MODELS / "maxent.annealed").read_bytes(), values)

    refusal = server.client.post("/v1/models", files={"file": file}).json()

    assert len(file) < 60_000
    assert refusal["code"] == "invalid_model_file"
    assert "unpacks to" in refusal["detail"]


def test_a_fault_of_ours_gives_the_id_under_which_the_log_has_its_cause(server):
    others = set(server.data_dir.glob("files/datasets/*"))
    dataset = server.upload("x,label\n1,a\n2,b")
    (file,) = set(server.data_dir.glob("files/datasets/*")) - others
    file.write_bytes(b"no longer Parquet")

    response = server.client.get(f"/v1/datasets/{dataset['id']}/rows")

    record = server.records("pool call failed")[-1]
    assert response.status_code == 500
    assert response.json()["request_id"] == response.headers["X-Request-ID"] == record["request_id"]


@pytest.mark.parametrize("then", ["keep-alive", "close"])
def test_an_answer_that_is_never_read_is_given_up(server, many_classes, then):
    (process,) = server.children("http")
    body = orjson.dumps({"rows": [[1]] * 10_000, "columns": ["x"]})
    head = f"Host: localhost\r\nConnection: {then}\r\nContent-Length: {len(body)}\r\n\r\n"
    with connect(server) as connection:
        connection.sendall(f"POST {many_classes}/predict HTTP/1.1\r\n{head}".encode() + body)
        assert connection.recv(12) == b"HTTP/1.1 200"
        ours = connection.getsockname()
        wait_until(lambda: all(each.raddr != ours for each in process.net_connections()), 30)
