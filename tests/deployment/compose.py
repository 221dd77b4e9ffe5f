"""The services of docker-compose.yml as processes, since CI has no container engine.

Commands, variables and secrets are the file's own. What a container would keep apart is mapped:
each service gets loopback addresses of its own, and folders for its volumes and secrets.
"""

import json
import os
import random
import re
import shlex
import subprocess
from pathlib import Path

from tests.backends import NO_AMBIENT_AWS, Postgres, program, remove_seaweed_sockets
from tests.journey import REPOSITORY
from tests.server import Command, Server

SEAWEED_PORTS = [port + grpc for port in (9333, 8080, 8888, 8333) for grpc in (0, 10_000)]


def configure(env_file):
    """Run `docker-compose config`, which validates the file and fills in its variables."""
    command = [program("docker-compose"), "--env-file", env_file, "config", "--format", "json"]
    return subprocess.run(
        command, cwd=REPOSITORY, env={"PATH": os.environ["PATH"]}, capture_output=True, text=True
    )


def read_instruction(name):
    """The arguments of the Dockerfile's last such instruction."""
    text = (REPOSITORY / "Dockerfile").read_text().replace("\\\n", "")
    return re.findall(rf"^{name} (.*)", text, flags=re.MULTILINE)[-1]


class Stack:
    def __init__(self, env_file, folder):
        self.config = json.loads(configure(env_file).stdout)
        self.variables = dict(line.split("=", 1) for line in shlex.split(env_file.read_text()))
        self.folder = folder
        self.subnet = f"127.{random.randrange(1, 255)}.{random.randrange(255)}"

    def address(self, name, replica=0):
        return f"{self.subnet}.{10 * (list(self.config['services']).index(name) + 1) + replica}"

    def localise(self, text, name, replica=0):
        """A word of a service's command or environment, as it must be outside a container."""
        home = self.folder / f"{name}-{replica}"
        text = re.sub(r"(^|(?<==))(/run/secrets|/data)", rf"{home}\2", text)
        text = text.replace("127.0.0.1", self.address(name, 9))
        text = text.replace("0.0.0.0", self.address(name, replica))
        names = "|".join(self.config["services"])
        return re.sub(rf"(?<=[/@])({names})(?=:\d)", lambda host: self.address(host[1]), text)

    def prepare(self, name, replica):
        """The service's folder, with its secrets, and its arguments and environment."""
        service = self.config["services"][name]
        home = self.folder / f"{name}-{replica}"
        for path in ("run/secrets", "data"):
            (home / path).mkdir(parents=True)
        for secret in service.get("secrets", []):
            variable = self.config["secrets"][secret["source"]]["environment"]
            target = Path(secret.get("target", secret["source"])).name
            (home / "run/secrets" / target).write_text(self.variables[variable])
        words = service["command"]
        arguments = [
            self.address(word) if (flag, word) == ("--host", name) else word
            for flag, word in zip([None, *words], words, strict=False)
        ]
        environment = {
            variable: self.localise(value, name, replica)
            for variable, value in service["environment"].items()
        }
        arguments = [self.localise(word, name, replica) for word in arguments]
        return home, arguments, NO_AMBIENT_AWS | {"ANNEALED_WORKER_NICENESS": 0} | environment

    def command(self, name, replica=0):
        home, arguments, environment = self.prepare(name, replica)
        return Command(home, *arguments, environment=environment)

    def api(self, replica):
        home, (_, *arguments), environment = self.prepare("api", replica)
        server = Server(home, *arguments, environment=environment)
        port = self.config["services"]["api"]["ports"][0]["target"]
        server.url = server.client.base_url = f"http://{self.address('api', replica)}:{port}"
        return server

    def s3(self):
        """The S3 server, after the service that sets its volume up."""
        home, arguments, environment = self.prepare("s3", 0)
        setup = self.config["services"]["s3-volume"]
        (volume,) = setup["volumes"]
        command = [word.replace(volume["target"], str(home / "data")) for word in setup["command"]]
        subprocess.run([*setup["entrypoint"], *command], check=True)
        return Seaweed(home, *arguments, environment=environment, command=[program("weed")])

    def postgres(self):
        """As the image's entry point sets it up. Call `new_database` once it runs."""
        service = self.config["services"]["postgres"]
        _, *arguments = service["command"]
        user, password = (service["environment"][f"POSTGRES_{n}"] for n in ("USER", "PASSWORD"))
        return Postgres(self.address("postgres"), 5432, user, password, arguments)


class Seaweed(Command):
    def stop(self):
        self.kill()
        remove_seaweed_sockets(SEAWEED_PORTS)
