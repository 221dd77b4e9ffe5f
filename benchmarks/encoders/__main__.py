"""Error and time with a sentence encoder beside SetFit, and serving beside sentence-transformers.

python -m benchmarks.encoders --data DIR [--peers-python ENVIRONMENT/bin/python]
python -m benchmarks.encoders --data DIR --only serving --peers-python ENVIRONMENT/bin/python

DIR holds banking77, and in texts/ the other sets. requirements/text-peers.txt lists the peers.
"""

import argparse
import secrets
import tempfile
from pathlib import Path

from annealed import Client
from benchmarks.encoders import accuracy, serving
from tests.server import Server

PARTS = {"accuracy": accuracy.run, "serving": serving.run}


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    add = parser.add_argument
    add("--data", type=Path, required=True)
    add("--only", choices=PARTS, default="accuracy")
    add("--encoder", default="Xenova/all-MiniLM-L6-v2")
    add("--sets", nargs="+", choices=accuracy.SETS, default=list(accuracy.SETS))
    add("--draws", type=int, default=5, help="of ten rows a class")
    add("--few-only", action="store_true", help="leave out the fits on all rows")
    add("--peers-python", type=Path, help="the interpreter of the peers' environment")
    add("--setfit-draws", type=int, default=1, help="how many of the draws SetFit gets")
    add("--setfit-iterations", type=int, default=20, help="each makes two pairs of every row")
    add("--rounds", type=int, default=3, help="of serving")
    add("--seconds", type=int, default=4, help="of each server in each round")
    options = parser.parse_args()
    if options.only == "serving" and not options.peers_python:
        parser.error("serving needs --peers-python")
    environment = {"ANNEALED_API_KEY": secrets.token_urlsafe(), "ANNEALED_WORKER_NICENESS": 0}
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(folder, "--workers", 1, environment=environment) as server,
        Client(server.url, server.api_key) as client,
    ):
        client.encoders.add("encoder", options.encoder)
        print(PARTS[options.only](options, server, client))


if __name__ == "__main__":
    main()
