"""S3 as it is in practice: it fails now and then, refuses, and charges for what is fetched."""

import os
import secrets
import tracemalloc
from contextlib import closing
from functools import partial
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pytest

from annealed.cluster.certificates import write_certificates
from annealed.errors import Denied, NotFound, Unavailable
from annealed.settings import MEBIBYTE, Settings
from annealed.store import backup
from annealed.store.backend import Backend
from annealed.store.bucket import PROBE_KEY, S3_BODY_ATTEMPTS, S3_CONFIG, S3_PART_BYTES, Bucket
from annealed.store.migration import prepare
from annealed.store.storage import choose_file_store
from tests.backends import free_ports
from tests.journey import QUICKLY, predict_bananas, train_bananas
from tests.s3_proxy import Request, S3Proxy
from tests.server import Server, refusal_of

pytestmark = pytest.mark.slow
FAULTS = [Request.drop, Request.cut_short, Request.stall, Request.answer_503]


def is_ranged_read(request):
    return "Range" in request.headers


@pytest.fixture(scope="module")
def shared_proxy(s3):
    with S3Proxy(s3) as proxy:
        yield proxy


@pytest.fixture
def proxy(shared_proxy, monkeypatch):
    for name, value in shared_proxy.environment.items():
        monkeypatch.setenv(name, value)
    yield shared_proxy
    shared_proxy.reset()


@pytest.fixture
def backend(proxy, s3, tmp_path):
    with closing(Backend(Settings(data_dir=tmp_path, storage_url=s3.new_storage()))) as backend:
        prepare(backend)
        yield backend


@pytest.fixture(scope="module")
def server(shared_proxy, s3, tmp_path_factory):
    settings = {"ANNEALED_STORAGE_URL": s3.new_storage(), "ANNEALED_WORKER_NICENESS": 0}
    environment = shared_proxy.environment | settings
    with Server(tmp_path_factory.mktemp("s3"), "--workers", 1, environment=environment) as server:
        yield server


def store(backend, content):
    with backend.storage.sealed_drafts({("things", ".bin"): content}) as (draft,):
        with backend.database.write() as session:
            draft.adopt(session)
        return draft.key


@pytest.mark.parametrize("fault", FAULTS)
def test_a_read_that_fails_once_is_repeated(backend, proxy, fault, monkeypatch):
    key = store(backend, content := os.urandom(5000))
    proxy.fail(fault, is_ranged_read, times=1)
    monkeypatch.setitem(S3_CONFIG, "read_timeout", 2)

    with choose_file_store(backend.settings).open(key) as file:
        assert file.read() == content
    assert proxy.failed == 1


@pytest.mark.parametrize("fault", [Request.cut_short, Request.answer_503])
def test_a_read_that_keeps_failing_is_an_outage(backend, proxy, fault):
    with backend.storage.open(store(backend, b"content")) as file:
        proxy.fail(fault, is_ranged_read)
        with pytest.raises(Unavailable, match="Try again"):
            file.read()


def test_a_file_that_is_removed_while_it_is_open_is_not_found(backend):
    with backend.storage.open(key := store(backend, b"content")) as file:
        backend.storage.file_store.remove(key)
        with pytest.raises(NotFound):
            file.read()


def test_a_job_outlasts_reads_that_fail(server, proxy):
    dataset_id = train_bananas(server)["dataset_id"]
    has_started = len(server.records("job started"))
    proxy.fail(
        Request.cut_short,
        lambda request: (
            is_ranged_read(request) and len(server.records("job started")) > has_started
        ),
        times=S3_BODY_ATTEMPTS,
    )

    assert server.finish(server.submit(dataset_id, **QUICKLY))["attempt"] == 2


def test_a_refusal_under_a_running_service_is_named_everywhere(server, proxy):
    model = train_bananas(server)
    predict_bananas(server, model)
    proxy.fail(Request.refuse, lambda request: request.command == "PUT")

    upload = server.client.post("/v1/datasets", json={"rows": [{"x": 1}]})
    readiness = server.client.get("/readyz")
    job = server.job(server.submit(model["dataset_id"], **QUICKLY)["id"], wait=120)

    assert (upload.status_code, readiness.status_code, job["status"]) == (503, 503, "failed")
    assert "Retry-After" not in upload.headers
    for problem in (upload.json(), readiness.json(), job["error"]):
        assert problem["code"] == "storage_refused"
        assert "PutObject (AccessDenied)" in problem["detail"]
        assert "someone" not in problem["detail"]
    predict_bananas(server, model)
    proxy.reset()
    assert server.is_ready()


def test_the_check_for_readiness_stores_nothing_and_sees_a_key_that_may_only_read(
    backend, s3, monkeypatch
):
    file_store = backend.storage.file_store
    file_store.check()
    assert not file_store.filesystem.exists(file_store.locate(PROBE_KEY))

    for name, value in s3.read_only.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(Denied, match="PutObject"):
        Bucket(file_store.root).check()


@pytest.mark.parametrize(
    ("method", "named"), [("PUT", "PutObject"), ("GET", "GetObject"), ("DELETE", "DeleteObject")]
)
def test_each_permission_is_tried_at_the_start(backend, proxy, method, named):
    proxy.fail(Request.refuse, lambda r: r.command == method and r.path.endswith("/probe"))
    with pytest.raises(Denied, match=named):
        prepare(backend)


def test_a_service_with_a_wrong_secret_says_so_and_does_not_start(s3, tmp_path):
    wrong = {"AWS_SECRET_ACCESS_KEY": "wrong", "ANNEALED_STORAGE_URL": s3.new_storage()}
    assert "SignatureDoesNotMatch" in refusal_of(
        tmp_path, "serve", "--port", 0, **s3.environment | wrong
    )


def test_a_worker_that_may_only_read_does_not_join_the_cluster(s3, tmp_path):
    write_certificates(tmp_path / "tls")
    cluster = {
        "ANNEALED_SCHEDULER": f"tls://127.0.0.1:{free_ports(1)[0]}",
        "ANNEALED_TLS_DIR": tmp_path / "tls",
        "ANNEALED_STORAGE_URL": s3.new_storage(),
    }
    assert "PutObject" in refusal_of(tmp_path, "worker", **s3.environment | s3.read_only | cluster)


def test_a_few_rows_of_a_large_table_fetch_little_of_it(server, proxy):
    numbers = np.random.default_rng(0).integers(10**12, size=(400_000, 8))
    rows = "\n".join(",".join(map(str, row)) for row in numbers.tolist())
    dataset = server.upload(f"a,b,c,d,e,f,g,h\n{rows}")
    proxy.reset()

    page = server.client.get(f"/v1/datasets/{dataset['id']}/rows", params={"limit": 10}).json()

    assert [row["a"] for row in page["items"]] == numbers[:10, 0].tolist()
    assert proxy.fetched_bytes < numbers.nbytes / 2


def test_a_large_file_is_stored_in_bounded_memory(s3, tmp_path, monkeypatch):
    for name, value in s3.environment.items():
        monkeypatch.setenv(name, value)
    bucket = choose_file_store(Settings(storage_url=s3.new_storage()))
    bucket.prepare()
    with (path := tmp_path / "large").open("wb") as file:
        file.truncate(150 * MEBIBYTE)

    tracemalloc.start()
    try:
        bucket.put(path, "large")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert bucket.open("large").size == 150 * MEBIBYTE
    assert peak < 100 * MEBIBYTE


@pytest.mark.parametrize(("region", "is_named"), [("us-east-1", False), ("eu-west-3", True)])
def test_a_new_bucket_is_made_in_the_configured_region(proxy, monkeypatch, region, is_named):
    monkeypatch.setenv("AWS_DEFAULT_REGION", region)
    name = f"new-{secrets.token_hex(4)}"
    Bucket(name).prepare()

    (body,) = [body for *request, _, body in proxy.seen if request == ["PUT", f"/{name}"]]
    assert (f"<LocationConstraint>{region}<".encode() in body) == is_named


def test_requests_stay_under_the_prefix_and_carry_no_optional_checksum(backend, proxy):
    backend.storage.read(store(backend, bytes(2 * S3_PART_BYTES + 1)))
    backend.storage.file_store.check()

    prefix = backend.storage.file_store.root.partition("/")[2]
    listed = [parse_qs(urlsplit(path).query).get("prefix") for _, path, *_ in proxy.seen]
    assert {asked[0][: len(prefix) + 1] for asked in listed if asked} == {f"{prefix}/"}
    assert not [name for *_, headers, _ in proxy.seen for name in headers if "checksum" in name]


def test_a_backup_goes_on_past_a_file_whose_content_the_store_has_lost(backend, proxy, tmp_path):
    lost, whole = store(backend, b"lost"), store(backend, b"whole")
    fault = partial(Request.refuse, status=500, code="InternalError")
    proxy.fail(fault, lambda request: lost in request.path)

    copied = backup.back_up(backend.settings, tmp_path / "backup")

    assert [line.split()[0] for line in copied.missing] == [lost]
    assert (tmp_path / "backup/files" / whole).read_bytes() == b"whole"


def test_a_bucket_that_is_gone_or_misnamed_is_a_refusal(proxy):
    with pytest.raises(Denied, match="NoSuchBucket"):
        Bucket("absent").check()
    with pytest.raises(Denied, match="ParamValidationError"):
        Bucket("not a name").prepare()
