"""The client against a scripted server, which fails in ways that the real one rarely does."""

import gc
import json
import os
import pickle
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from annealed.client import ApiError, BadArgument, Client, InvalidRequest, Unreachable
from tests.backends import free_ports

HANG_UP = None
NOW = "2026-01-01T00:00:00Z"
DATASET = {
    "id": "d",
    "name": "d",
    "row_count": 1,
    "columns": [],
    "read_as": {},
    "warnings": [],
    "created_at": NOW,
}


def answer(body, status=200, content_type="application/json", **headers):
    text = body if isinstance(body, str) else json.dumps(body)
    return status, {"Content-Type": content_type, "Content-Length": len(text), **headers}, text


def problem(status, detail="no"):
    body = {"code": "some_code", "detail": detail}
    return answer(body, status, "application/problem+json", **{"Retry-After": "0"})


def job(status):
    blanks = dict.fromkeys(["result", "error", "started_at", "finished_at"])
    known = {"id": "j", "type": "train", "progress": 0, "attempt": 1, "request": {}}
    return {**blanks, **known, "status": status, "warnings": [], "created_at": NOW}


def stream(*events):
    blocks = (f"id: {n}\nevent: {kind}\ndata: {json.dumps(data)}\n\n" for n, kind, data in events)
    return answer(": waiting\n\n" + "".join(blocks), content_type="text/event-stream")


def labelled(model_id, *labels):
    model = {"model_id": model_id, "model_name": "m", "model_version": 1}
    return answer({**model, "classes": ["a", "b"], "labels": labels, "warnings": []})


class Scripted(BaseHTTPRequestHandler):
    def reply(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(self)
        if (step := self.server.script.pop(0)) is HANG_UP:
            return
        status, headers, text = step
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode())

    do_GET = do_POST = do_DELETE = reply

    def log_message(self, *_):
        pass


@pytest.fixture
def scripted():
    """A function from the answers to give, to a client and the requests that it makes."""
    with HTTPServer(("127.0.0.1", 0), Scripted) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        with Client(f"http://127.0.0.1:{server.server_port}", api_key="", retries=2) as client:

            def give(*script):
                server.script = list(script)
                return client, server.requests

            yield give
        server.shutdown()


def test_an_upload_is_resent_whole_under_one_idempotency_key(scripted, tmp_path):
    (tmp_path / "t.csv").write_text("x,label\n1,a\n")
    client, requests = scripted(HANG_UP, problem(503), answer(DATASET, 201), answer(DATASET, 201))
    client.upload(tmp_path / "t.csv")
    client.upload(tmp_path / "t.csv")
    first, second, third, other = (request.headers["Idempotency-Key"] for request in requests)
    assert first == second == third != other
    assert all(b"x,label\n1,a\n" in request.body for request in requests)


@pytest.mark.parametrize(
    "call",
    [lambda client: client.models.delete("m@latest"), lambda c: c.keys.create("k", "admin")],
)
def test_a_call_that_may_have_acted_and_cannot_be_repeated_is_not_resent(scripted, call):
    client, requests = scripted(HANG_UP)
    with pytest.raises(Unreachable):
        call(client)
    assert len(requests) == 1


def test_retries_end_with_the_servers_message(scripted):
    client, requests = scripted(*[problem(429, "The queue is full.")] * 3)
    with pytest.raises(ApiError, match="The queue is full") as caught:
        client.jobs.submit(dataset_id="d", target="t")
    assert (caught.value.status, caught.value.code, len(requests)) == (429, "some_code", 3)


def test_a_refusal_is_not_retried(scripted):
    client, requests = scripted(problem(422))
    with pytest.raises(InvalidRequest):
        client.jobs.submit(dataset_id="d", target="t")
    assert len(requests) == 1


def test_a_broken_event_stream_resumes_after_its_last_event(scripted):
    client, requests = scripted(
        answer(job("running")),
        stream((1, "status", job("running")), (2, "progress", {"progress": 0.5})),
        HANG_UP,
        stream((3, "status", job("succeeded"))),
    )
    assert [event.id for event in client.jobs.events("j")] == ["1", "2", "3"]
    assert requests[-1].headers["Last-Event-ID"] == "2"


def test_chunks_shrink_to_fit_and_stay_with_the_model_that_answered_first(scripted):
    client, requests = scripted(problem(413), labelled("v1", "a"), labelled("v1", "b"))
    assert client.predict("m@production", [{"x": 1}, {"x": 2}]).labels == ["a", "b"]
    assert requests[-1].path == "/v1/models/v1/predict"


def test_a_broken_download_leaves_the_old_file(scripted, tmp_path):
    (tmp_path / "model").write_text("old")
    client, _ = scripted((200, {"Content-Length": 100}, "cut short"))
    with pytest.raises(Unreachable):
        client.export("m", tmp_path / "model")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_download_writes_through_a_link_or_a_pipe(scripted, tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "file")
    reader, writer = os.pipe()
    client, _ = scripted(answer("new"), answer("new"))
    client.export("m", tmp_path / "link")
    client.export("m", f"/dev/fd/{writer}")
    assert (tmp_path / "file").read_bytes() == os.read(reader, 9) == b"new"
    os.close(reader)
    os.close(writer)


def test_a_name_cannot_reach_another_route(scripted):
    client, requests = scripted(answer("", 204))
    client.models.delete("../keys/k?x#y")
    assert requests[0].path == "/v1/models/..%2Fkeys%2Fk%3Fx%23y"
    with pytest.raises(BadArgument):
        client.models.remove_alias("m", "..")


def test_another_programs_page_is_an_error_of_ours(scripted):
    client, _ = scripted(answer("<h1>Hello</h1>", content_type="text/html"))
    with pytest.raises(ApiError, match="is not annealed"):
        client.jobs.get("j")


def test_errors_keep_secrets_out_of_their_messages():
    (port,) = free_ports(1)
    with pytest.raises(Unreachable, match="annealed serve") as unreachable:
        Client(f"http://me:hunter2@127.0.0.1:{port}", retries=0).jobs.get("j")
    with pytest.raises(BadArgument) as bad_key:
        Client(api_key="hunter2\nmore")
    assert "hunter2" not in f"{unreachable.value} {bad_key.value}"


@pytest.mark.parametrize("step", [HANG_UP, problem(422)], ids=["no answer", "refusal"])
def test_an_error_can_be_passed_between_processes(scripted, step):
    client, _ = scripted(step)
    with pytest.raises((Unreachable, InvalidRequest)) as caught:
        client.models.delete("m")
    copy, error = pickle.loads(pickle.dumps(caught.value)), caught.value
    assert (type(copy), str(copy), vars(copy)) == (type(error), str(error), vars(error))


def test_types_that_a_newer_server_has_are_accepted(scripted):
    column = {"name": "place", "type": "coordinates", "missing": 0, "distinct": 1}
    client, _ = scripted(
        answer(job("queued") | {"type": "compact"}), answer(DATASET | {"columns": [column]})
    )
    assert client.jobs.get("j").type == "compact"
    assert client.datasets.get("d").columns[0].type == "coordinates"


def test_a_brief_job_is_awaited_in_one_call(scripted):
    client, requests = scripted(answer(job("succeeded")))
    assert client.jobs.wait("j", progress=True).status == "succeeded"
    assert [each.path for each in requests] == ["/v1/jobs/j?wait=0.5"]


def test_a_longer_job_is_followed_to_its_end(scripted):
    client, _ = scripted(
        answer(job("running")), stream((1, "status", job("succeeded"))), answer(job("succeeded"))
    )
    assert client.jobs.wait("j", progress=True).status == "succeeded"


def test_the_collector_runs_while_a_caller_walks_a_list(scripted):
    client, _ = scripted(answer({"items": [job("queued")] * 2, "next": None}))
    assert [gc.isenabled() for _ in client.jobs.list()] == [True, True]
