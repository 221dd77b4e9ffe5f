"""Real PostgreSQL, PgBouncer, nginx and S3 servers on loopback, which a test may stop and start.

Each keeps its port and its data across a restart. Building one skips the test when its program is
not installed.
"""

import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

START_TIMEOUT_S = 120

# A client that lacks credentials must fail, not look for them in files or on the network.
NO_AMBIENT_AWS = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
}


def free_ports(count):
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [listener.getsockname()[1] for listener in sockets]


def is_listening(port):
    with socket.socket() as connection:
        return connection.connect_ex(("127.0.0.1", port)) == 0


def program(name):
    """The path of an installed program. Debian keeps those of servers off the PATH."""
    debian = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
    found = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], *debian, "/usr/sbin"]))
    if found is None:
        pytest.skip(f"{name} is not installed; .ci/run shows how to get it")
    return found


class Backend:
    """A server process with a temporary folder. As a context manager it starts and cleans up."""

    stop_signal = signal.SIGKILL

    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="annealed-"))
        self.process = None

    def hand_to_account(self):
        """Choose who runs a server that refuses to run as root."""
        self.account = "nobody" if os.geteuid() == 0 else None
        if self.account:
            shutil.chown(self.folder, self.account)

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        log = self.folder / "server.log"
        with log.open("ab") as output:
            self.process = self.launch(stdout=output, stderr=output, cwd=self.folder)
        deadline = time.monotonic() + START_TIMEOUT_S
        while not self.answers():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{type(self).__name__} did not start:\n{log.read_text()}")
            time.sleep(0.2)

    def stop(self):
        if self.process is not None:
            self.process.send_signal(self.stop_signal)
            self.process.wait()

    def restart(self):
        self.stop()
        self.start()


class Postgres(Backend):
    # The fast shutdown, which drops open connections instead of waiting for them.
    stop_signal = signal.SIGINT

    def __init__(self, host="127.0.0.1", port=None, user="annealed", password=None, arguments=()):
        initdb = program("initdb")
        super().__init__()
        self.host, self.port = host, port or free_ports(1)[0]
        self.arguments = arguments
        self.user, self.password = user, password or secrets.token_hex(16)
        self.hand_to_account()
        (self.folder / "password").write_text(self.password)
        (self.folder / "password").chmod(0o644)
        options = ["--auth=scram-sha-256", "--pwfile=password", "--encoding=UTF8", "--no-sync"]
        subprocess.run(
            [initdb, "--pgdata=data", f"--username={user}", "--locale=C", *options],
            cwd=self.folder,
            user=self.account,
            check=True,
            stdout=subprocess.DEVNULL,
        )

    def launch(self, **options):
        settings = {
            "listen_addresses": self.host,
            "port": self.port,
            "unix_socket_directories": "",
            "max_connections": 300,
            "fsync": "off",
        }
        flags = [f"--{name}={value}" for name, value in settings.items()]
        command = [program("postgres"), "-D", "data", *flags, *self.arguments]
        return subprocess.Popen(command, user=self.account, **options)

    def answers(self):
        command = [program("pg_isready"), "--quiet", "--dbname", self.url("postgres")]
        return subprocess.run(command).returncode == 0

    def url(self, database):
        return f"postgresql://{self.user}:{self.password}@{self.host}:{self.port}/{database}"

    def new_database(self, name=None):
        """Create an empty database and return its URL."""
        import psycopg

        name = name or f"test_{secrets.token_hex(6)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)


class PgBouncer(Backend):
    """A pool in transaction mode, so small that clients keep changing sessions."""

    def __init__(self, postgres):
        self.pgbouncer = program("pgbouncer")
        super().__init__()
        self.hand_to_account()
        (self.port,) = free_ports(1)
        files = {
            "users.txt": f'"{postgres.user}" "{postgres.password}"\n',
            "pgbouncer.ini": (
                f"[databases]\n* = host={postgres.host} port={postgres.port}\n"
                f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\n"
                "unix_socket_dir =\nauth_type = scram-sha-256\nauth_file = users.txt\n"
                "pool_mode = transaction\ndefault_pool_size = 4\nserver_round_robin = 1\n"
            ),
        }
        for name, text in files.items():
            (self.folder / name).write_text(text)
            (self.folder / name).chmod(0o644)

    def launch(self, **options):
        return subprocess.Popen([self.pgbouncer, "pgbouncer.ini"], user=self.account, **options)

    def answers(self):
        return is_listening(self.port)


class Nginx(Backend):
    """nginx with TLS in front of one `location` block."""

    stop_signal = signal.SIGTERM

    def __init__(self, location):
        self.nginx = program("nginx")
        super().__init__()
        (self.port,) = free_ports(1)
        self.certificate = self.folder / "cert.pem"
        key = ["-newkey", "rsa:2048", "-noenc", "-keyout", "key.pem"]
        names = ["-subj", "/CN=proxy", "-addext", "subjectAltName=IP:127.0.0.1"]
        command = [program("openssl"), "req", "-x509", *key, *names, "-out", self.certificate]
        subprocess.run(command, cwd=self.folder, check=True, capture_output=True)
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        (self.folder / "nginx.conf").write_text(f"""
            daemon off; master_process off; pid nginx.pid; events {{}}
            http {{
                access_log off; {" ".join(f"{kind}_temp_path {kind};" for kind in kinds)}
                server {{
                    listen 127.0.0.1:{self.port} ssl;
                    ssl_certificate cert.pem; ssl_certificate_key key.pem;
                    {location}
                }}
            }}
        """)

    def launch(self, **options):
        command = [self.nginx, "-p", self.folder, "-c", "nginx.conf", "-e", "stderr"]
        return subprocess.Popen(command, **options)

    def answers(self):
        return is_listening(self.port)


class S3(Backend):
    """SeaweedFS with one bucket, open only to the credentials in `environment` and `read_only`."""

    bucket = "annealed"

    def __init__(self):
        self.weed = program("weed")
        super().__init__()
        parts = ["master", "volume", "filer", "s3"]
        names = [f"{part}.port{kind}" for part in parts for kind in ("", ".grpc")]
        self.ports = dict(zip(names, free_ports(len(names)), strict=True))
        self.environment = {
            **NO_AMBIENT_AWS,
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.ports['s3.port']}",
            "AWS_ACCESS_KEY_ID": secrets.token_hex(10),
            "AWS_SECRET_ACCESS_KEY": secrets.token_hex(20),
            "AWS_DEFAULT_REGION": "us-east-1",
        }
        self.read_only = {
            "AWS_ACCESS_KEY_ID": secrets.token_hex(10),
            "AWS_SECRET_ACCESS_KEY": secrets.token_hex(20),
        }
        identities = [
            {
                "name": actions[0],
                "actions": actions,
                "credentials": [
                    {
                        "accessKey": keys["AWS_ACCESS_KEY_ID"],
                        "secretKey": keys["AWS_SECRET_ACCESS_KEY"],
                    }
                ],
            }
            for keys, actions in [(self.environment, ["Admin"]), (self.read_only, ["Read", "List"])]
        ]
        (self.folder / "identities.json").write_text(json.dumps({"identities": identities}))

    def launch(self, **options):
        flags = {
            **self.ports,
            "dir": self.folder,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.telemetry": "false",
            "master.peers": "none",
            "master.volumeSizeLimitMB": 256,
            "volume.max": 32,
            "volume.preStopSeconds": 0,
            "filer.localSocket": self.folder / "filer.sock",
            "s3": "true",
            "s3.config": self.folder / "identities.json",
            "s3.localSocket": self.folder / "s3.sock",
            "s3.port.iceberg": 0,
        }
        command = [self.weed, "server", *(f"-{name}={value}" for name, value in flags.items())]
        return subprocess.Popen(command, env=self.environment, **options)

    def answers(self):
        # The port opens before the volumes behind it take writes.
        try:
            socket.create_connection(("127.0.0.1", self.ports["s3.port"])).close()
            files = self.filesystem()
            files.makedirs(self.bucket, exist_ok=True)
            files.pipe_file(f"{self.bucket}/started", b"yes")
        except OSError:
            return False
        return True

    def stop(self):
        super().stop()
        remove_seaweed_sockets(self.ports.values())

    def filesystem(self):
        return s3_filesystem(self.environment)

    def new_storage(self):
        """The URL of an empty folder in the bucket."""
        return f"s3://{self.bucket}/{secrets.token_hex(6)}"


def remove_seaweed_sockets(ports):
    """SeaweedFS has no option that moves these out of /tmp, and leaves them there when killed."""
    for port in ports:
        for path in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
            path.unlink()


def s3_filesystem(environment):
    """A client for the server, and with the credentials, that `environment` names."""
    import s3fs

    os.environ.update(NO_AMBIENT_AWS)
    return s3fs.S3FileSystem(
        endpoint_url=environment["AWS_ENDPOINT_URL"],
        key=environment["AWS_ACCESS_KEY_ID"],
        secret=environment["AWS_SECRET_ACCESS_KEY"],
        client_kwargs={"region_name": environment["AWS_DEFAULT_REGION"]},
        use_listings_cache=False,
    )


def shared_environment(postgres, s3):
    """The variables that put a service on a new database and a new folder of these servers."""
    return {
        **s3.environment,
        "ANNEALED_DATABASE_URL": postgres.new_database(),
        "ANNEALED_STORAGE_URL": s3.new_storage(),
    }


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def s3():
    with S3() as server:
        yield server
