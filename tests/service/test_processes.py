"""What the commands refuse, and what a running service exposes."""

import asyncio
import multiprocessing
import os
import shutil
import socket
import ssl
from contextlib import ExitStack

import psutil
import pytest

from annealed.cluster import certificates
from annealed.errors import Busy
from annealed.resources import measure_anonymous_memory
from annealed.settings import LEAST_WORKER_BYTES, MEBIBYTE, Settings
from annealed.web.pool import Pool, answer_calls
from tests.journey import train_bananas
from tests.server import refusal_of, wait_until
from tests.service.job_helpers import noisy_table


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


def test_a_pool_process_that_dies_fails_only_the_call_that_it_was_making(tmp_path):
    sending, receiving = socket.socketpair(type=socket.SOCK_DGRAM)
    arguments = Settings(data_dir=tmp_path, worker_niceness=0), receiving
    context = multiprocessing.get_context("spawn")
    # The second stands for the replacement of the first: either may take the first call.
    processes = [context.Process(target=answer_calls, args=arguments) for _ in range(2)]

    async def check(pool):
        calls = pool.run(os._exit, 1), pool.run(int, "not a number"), pool.run(bytes, 2**22)
        died, failed, value = await asyncio.gather(*calls, return_exceptions=True)
        assert (died.code, failed.code, value) == ("process_died", "internal_error", bytes(2**22))

    with ExitStack() as stack, sending, receiving:
        for process in processes:
            process.start()
            stack.callback(process.kill)
        asyncio.run(check(Pool([sending], 2, arguments[0])))


def hold_memory(mebibytes, until):
    held = b"x" * (mebibytes * MEBIBYTE)
    wait_until(until.exists)
    return len(held) // MEBIBYTE


def test_calls_share_the_limit_on_memory_and_the_largest_gives_way(tmp_path):
    settings = Settings(data_dir=tmp_path, worker_niceness=0, request_memory_bytes=300 * MEBIBYTE)
    signal = tmp_path / "done"

    async def check(first, second):
        # A process's first call imports this module, and would be charged for that too.
        for pool in first, second:
            await pool.run(hold_memory, 0, tmp_path)
        smaller = asyncio.create_task(first.run(hold_memory, 120, signal))
        with pytest.raises(Busy, match="too much memory"):
            await second.run(hold_memory, 240, signal)
        signal.touch()
        assert await smaller == 120
        assert await first.run(hold_memory, 240, signal) == 240

    with ExitStack() as stack:
        pools = []
        for _ in range(2):
            sending, receiving = map(stack.enter_context, socket.socketpair(type=socket.SOCK_DGRAM))
            context = multiprocessing.get_context("spawn")
            process = context.Process(target=answer_calls, args=(settings, receiving))
            process.start()
            stack.callback(process.kill)
            pools.append(Pool([sending], 0, settings))
        asyncio.run(check(*pools))


def test_a_default_job_fits_the_smallest_worker_and_compiles_nothing(start_server):
    environment = {"NUMBA_CACHE_DIR": "", "ANNEALED_WORKER_MEMORY_BYTES": LEAST_WORKER_BYTES}
    server = start_server("--workers", 1, environment=environment)
    wait_until(lambda: server.records("worker started"))
    compiled = set(server.data_dir.rglob("*.nbc"))

    server.train(server.upload(noisy_table(200))["id"])
    three_classes = noisy_table(200).replace(",no", ",maybe", 40)
    server.train(server.upload(three_classes)["id"], algorithm={"kind": "trees"})

    assert compiled
    assert set(server.data_dir.rglob("*.nbc")) == compiled
    assert not server.records("worker stopped")
    (http,) = server.children("http")
    assert not any("llvmlite" in mapping.path for mapping in http.memory_maps())


def test_a_worker_is_not_charged_for_the_pages_that_it_shares(start_server):
    limit = 120 * MEBIBYTE
    server = start_server("--workers", 1, environment={"ANNEALED_WORKER_MEMORY_BYTES": limit})

    train_bananas(server)
    train_bananas(server)

    (worker,) = server.children("worker")
    assert measure_anonymous_memory(worker) > limit
    assert not server.records("worker stopped")


def test_processes_start_after_the_temporary_folder_was_cleaned(start_server, tmp_path_factory):
    temporary = tmp_path_factory.mktemp("tmp")
    server = start_server("--workers", 1, environment={"TMPDIR": temporary})
    (http,), (worker,) = server.children("http"), server.children("worker")
    shutil.rmtree(temporary)

    worker.kill()
    train_bananas(server)
    assert server.children("http") == [http]

    http.parent().kill()  # the fork server
    psutil.wait_procs([http])
    wait_until(server.is_ready)
    train_bananas(server)
    assert server.stop() == 0
