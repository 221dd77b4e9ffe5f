"""Answers on one connection come whole and in order."""

import re
import socket

import pytest


@pytest.mark.parametrize("connection", ["keep-alive", "close"])
def test_a_head_without_a_body_is_sent(client, connection):
    response = client.head("/openapi.json", headers={"Connection": connection})
    assert response.status_code == 200
    assert int(response.headers["content-length"]) > 0


def test_pipelined_answers_keep_their_order(server):
    request = b"%s HTTP/1.1\r\nHost: localhost\r\nConnection: %s\r\n\r\n"
    starts = [b"HEAD /openapi.json", b"GET /nothing", b"GET /healthz"]
    pipeline = b"".join(request % (start, b"keep-alive") for start in starts)
    with socket.create_connection(("127.0.0.1", server.port), timeout=120) as connection:
        connection.sendall(pipeline + request % (b"GET /healthz", b"close"))
        answers = connection.makefile("rb").read()
    assert re.findall(rb"HTTP/1.1 (\d+)", answers) == [b"200", b"404", b"200", b"200"]
