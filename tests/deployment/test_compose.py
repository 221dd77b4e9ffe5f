"""The Compose file is valid and closed by default, and its services work together."""

import json
import socket
import ssl
import stat
import subprocess
import sys
from contextlib import ExitStack

import httpx
import psutil
import pytest

from tests.backends import free_ports
from tests.deployment.compose import Stack, configure, read_instruction
from tests.journey import QUICKLY, predict_bananas, train_bananas
from tests.server import ANNEALED, TIMEOUT_S, wait_until


def generate_secrets(folder, *options):
    return subprocess.run([*ANNEALED, "secrets", *options], cwd=folder, capture_output=True)


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compose")
    generate_secrets(folder, "--tls-dir", "tls").check_returncode()
    return Stack(folder / ".env", folder)


def test_secrets_are_private_and_never_replaced(stack):
    file = stack.folder / ".env"
    written = file.read_text()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert (stack.folder / "tls/key.pem").read_text() == stack.variables["CLUSTER_KEY"]
    assert b"exists" in generate_secrets(stack.folder).stderr
    assert file.read_text() == written


@pytest.mark.parametrize("name", ["ANNEALED_API_KEY", "POSTGRES_PASSWORD", "S3_SECRET_KEY"])
def test_no_secret_has_a_default(stack, name, tmp_path):
    (tmp_path / ".env").write_text(f"{(stack.folder / '.env').read_text()}{name}=\n")
    refusal = configure(tmp_path / ".env")
    assert refusal.returncode != 0
    assert name in refusal.stderr


def test_only_the_api_is_published_and_all_services_restart(stack):
    services = stack.config["services"]
    assert [name for name, service in services.items() if "ports" in service] == ["api"]
    assert all(
        service["restart"] in ("unless-stopped", "on-failure") for service in services.values()
    )
    assert services["postgres"]["volumes"]
    assert services["s3"]["volumes"]
    assert int(read_instruction("USER")) != 0


def test_a_user_who_is_not_root_may_read_every_secret(stack):
    services = stack.config["services"].values()
    modes = {secret["mode"] for service in services for secret in service.get("secrets", [])}
    assert modes in ({"0444"}, {0o444})


@pytest.fixture(scope="module")
def running(stack):
    """Every service, with two replicas of the API and the worker, started at the same moment."""
    with ExitStack() as exits:
        postgres = exits.enter_context(stack.postgres())
        postgres.new_database(stack.config["services"]["postgres"]["environment"]["POSTGRES_DB"])
        parts = {
            "s3": stack.s3(),
            "migrate": stack.command("migrate"),
            "scheduler": stack.command("scheduler"),
            **{f"worker-{n}": stack.command("worker", n) for n in (0, 1)},
            **{f"api-{n}": stack.api(n) for n in (0, 1)},
        }
        started = {name.split("-")[0] for name in parts} | {"postgres", "s3-volume"}
        assert started == {*stack.config["services"]}
        for part in parts.values():
            part.launch()
            exits.push(part)
        assert parts["migrate"].process.wait(TIMEOUT_S) == 0, parts["migrate"].log
        for n in (0, 1):
            wait_until(parts[f"api-{n}"].is_ready)
            wait_until(lambda n=n: parts[f"worker-{n}"].records("worker started"))
        yield parts


@pytest.mark.slow
def test_replicas_share_the_work(running):
    first, second = running["api-0"], running["api-1"]
    model = train_bananas(first)
    assert predict_bananas(second, model) == predict_bananas(first, model)

    jobs = [api.submit(model["dataset_id"], **QUICKLY) for api in (first, second) * 4]
    assert [second.finish(job)["attempt"] for job in jobs] == [1] * 8
    models = first.client.get("/v1/models").json()["items"]
    assert sorted(model["version"] for model in models) == list(range(1, 10))


@pytest.mark.slow
def test_a_key_is_made_and_revoked_on_every_replica(running):
    first, second = running["api-0"], running["api-1"]
    key = first.client.post("/v1/keys", json={"name": "app", "role": "predict"}).json()
    headers = {"Authorization": f"Bearer {key['key']}"}
    assert second.client.get("/v1/models", headers=headers).status_code == 200
    first.client.delete(f"/v1/keys/{key['id']}").raise_for_status()
    wait_until(lambda: second.client.get("/v1/models", headers=headers).status_code == 401)


@pytest.mark.slow
def test_every_port_that_other_containers_reach_asks_for_credentials(stack, running):
    def listening(part):
        return {
            tuple(connection.laddr)
            for process in (psutil.Process(part.process.pid), *part.descendants())
            for connection in process.net_connections()
            if connection.status == psutil.CONN_LISTEN
        }

    inside_s3 = ("127.0.0.1", stack.address("s3", 9))
    ours = [part for name, part in running.items() if name not in ("migrate", "s3")]
    ports = set().union(*map(listening, ours))
    ports |= {port for port in listening(running["s3"]) if port[0] not in inside_s3}
    over_http = {
        (stack.address("api", 0), 8000): ("/v1/datasets", 401),
        (stack.address("api", 1), 8000): ("/v1/datasets", 401),
        (stack.address("s3"), 8333): ("/annealed", 403),
    }
    for (host, port), (path, status) in over_http.items():
        assert httpx.get(f"http://{host}:{port}{path}", trust_env=False).status_code == status

    over_tls = ports - set(over_http)
    assert len(over_tls) == 4, "the scheduler, two workers and the S3 gateway's gRPC"
    anonymous = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    anonymous.check_hostname, anonymous.verify_mode = False, ssl.CERT_NONE
    # Before TLS 1.3, a server's demand for a certificate fails the handshake itself.
    anonymous.maximum_version = ssl.TLSVersion.TLSv1_2
    for address in over_tls:
        assert address[0].startswith("127.")
        with (
            socket.create_connection(address, timeout=60) as connection,
            pytest.raises((ssl.SSLError, ConnectionResetError)) as refusal,
        ):
            anonymous.wrap_socket(connection)
        assert "WRONG_VERSION_NUMBER" not in str(refusal.value), f"{address} speaks no TLS"


@pytest.mark.slow
def test_what_the_s3_server_keeps_is_written_synchronously(stack, running):
    train_bananas(running["api-0"])
    volume = stack.folder / "s3-0/data"
    # Contents, their index, and the log of names.
    kept = [next(volume.rglob(pattern)) for pattern in ("*.dat", "*.idx", "*.log")]
    listing = subprocess.run(["lsattr", *kept], capture_output=True, text=True, check=True).stdout
    assert ["S" in line.split()[0] for line in listing.splitlines()] == [True] * 3


def test_the_images_health_check_follows_the_port_that_a_flag_chose(server, tmp_path):
    _, *arguments = json.loads(read_instruction("HEALTHCHECK").partition("CMD")[2])

    def check(folder, port):
        environment = {"ANNEALED_DATA_DIR": str(folder), "ANNEALED_PORT": str(port)}
        return subprocess.run([sys.executable, *arguments], env=environment).returncode

    (closed,) = free_ports(1)
    assert check(server.data_dir, closed) == 0
    assert (check(tmp_path, server.port), check(tmp_path, closed)) == (0, 1)


@pytest.mark.slow
def test_no_secret_reaches_a_log(stack, running):
    logs = "".join(part.log for name, part in running.items())
    assert [name for name, secret in stack.variables.items() if secret in logs] == []
