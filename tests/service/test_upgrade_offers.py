"""A request that offers another protocol, as those of Java's HTTP client do, is answered whole."""

import re
import socket

import pytest

from tests.journey import BANANAS

OFFER = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAMAAABk"}
BODY = b'{"rows": [{"x": 1}, {"x": 2}, {"x": 3}]}'


def test_a_large_file_arrives_whole(client):
    header, rows = BANANAS.read_bytes().split(b"\n", 1)
    file = b"\n".join([header, rows * 300])
    assert len(file) > 2**20
    response = client.post("/v1/datasets/upload", files={"file": file}, headers=OFFER)
    assert response.json()["row_count"] == 400 * 300
    client.delete(f"/v1/datasets/{response.json()['id']}", headers=OFFER).raise_for_status()


@pytest.mark.parametrize(
    "framed",
    [
        b"Content-Length: %d\r\n\r\n%s" % (len(BODY), BODY),
        b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n" % (len(BODY), BODY),
    ],
    ids=["with a length", "chunked"],
)
def test_requests_in_one_packet_each_keep_their_body(server, framed):
    request = (
        b"POST /v1/datasets HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
        b"Upgrade: h2c\r\nConnection: %s\r\n"
    )
    with socket.create_connection(("127.0.0.1", server.port), timeout=120) as connection:
        connection.sendall(request % b"Upgrade" + framed + request % b"Upgrade, close" + framed)
        answers = connection.makefile("rb").read()
    assert re.findall(rb'"row_count":(\d+)', answers) == [b"3", b"3"]
