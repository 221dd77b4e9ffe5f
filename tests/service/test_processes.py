"""What the commands refuse, and what a running service exposes."""

import socket
import ssl

import psutil
import pytest

from annealed.processes import certificates
from tests.server import Command, wait_until


def refusal_of(folder, *arguments, **environment):
    with Command(folder, *arguments, environment=environment) as command:
        assert command.process.wait() == 1
    assert "Traceback" not in command.log
    return command.log


@pytest.mark.parametrize(
    ("arguments", "environment", "named"),
    [
        (["serve", "--host", "0.0.0.0"], {}, "ANNEALED_API_KEY"),
        (["serve"], {"ANNEALED_SCHEDULER": "tcp://127.0.0.1:1"}, "tls://HOST:PORT"),
        (["serve"], {"ANNEALED_SCHEDULER": "tls://127.0.0.1:1"}, "ANNEALED_TLS_DIR"),
        (["worker"], {}, "ANNEALED_SCHEDULER"),
        (["migrate"], {"ANNEALED_STORAGE_URL": "ftp://127.0.0.1"}, "s3://BUCKET/PREFIX"),
    ],
)
def test_an_unsafe_or_unusable_setting_is_refused(tmp_path, arguments, environment, named):
    assert named in refusal_of(tmp_path, *arguments, **environment)


def test_a_second_service_is_refused_the_data_folder_and_the_port(server, tmp_path):
    same_folder = refusal_of(tmp_path / "a", "serve", "--port", 0, "--data-dir", server.data_dir)
    same_port = refusal_of(tmp_path / "b", "serve", "--port", server.port)

    assert f"Another service is using {server.data_dir}" in same_folder
    assert f"port {server.port}" in same_port


def test_every_port_but_the_apis_is_on_loopback_and_refuses_another_clusters_certificate(
    server, tmp_path
):
    wait_until(lambda: len(server.records("worker started")) >= 2)
    addresses = {
        tuple(connection.laddr)
        for process in server.descendants()
        for connection in process.net_connections()
        if connection.status == psutil.CONN_LISTEN
    }
    certificates.write_certificates(tmp_path)
    stranger = ssl.create_default_context()
    stranger.check_hostname, stranger.verify_mode = False, ssl.CERT_NONE
    stranger.load_cert_chain(
        tmp_path / certificates.CERTIFICATE_FILE, tmp_path / certificates.KEY_FILE
    )

    def greeting_from(address):
        try:
            with stranger.wrap_socket(socket.create_connection(address, timeout=60)) as connection:
                return connection.recv(1)
        except (ssl.SSLError, ConnectionError):
            return b""

    assert {host for host, _ in addresses} == {"127.0.0.1"}
    cluster = addresses - {("127.0.0.1", server.port)}
    assert [greeting_from(address) for address in cluster] == [b""] * 3


def test_the_upload_after_a_pool_process_was_killed_succeeds(server):
    pool = server.children("pool-1-uploads")

    for process in pool:
        process.kill()
    psutil.wait_procs(pool)

    assert len(pool) == 2
    assert server.upload("x,label\n1,a\n2,b")["row_count"] == 2


def test_a_service_that_has_only_just_started_stops_without_being_forced(start_server):
    server = start_server(environment={"ANNEALED_SHUTDOWN_TIMEOUT_S": 3600})
    assert server.stop() == 0
