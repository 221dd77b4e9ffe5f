"""Test error of a job that is given only its target, on a server that has a sentence encoder.

python -m benchmarks.encoders --data DIR

DIR holds banking77, and in texts/ the other sets.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import mean

from annealed import Client
from benchmarks.data import TARGET, find, read_frame
from benchmarks.report import Row, publish
from tests.server import Server

SETS = ("banking77", "texts/clinc150", "texts/trec", "texts/tweet-emotion")
MANY_CLASSES = SETS[:2]
"""These are also trained on a few rows of each class."""
FEW_ROWS, DRAWS = 10, 5


def measure(client: Client, folder: Path, name: str) -> Iterator[Row]:
    training, test = read_frame(folder, name, "train"), find(folder, name, "test")
    cases = {"all": [training]}
    if name in MANY_CLASSES:
        cases["ten a class"] = [
            training.groupby(TARGET).sample(FEW_ROWS, random_state=seed).reset_index(drop=True)
            for seed in range(DRAWS)
        ]
    for rows, draws in cases.items():
        models = (client.train(each, TARGET, progress=False) for each in draws)
        errors = [client.evaluate(each, test, progress=False).metrics["error"] for each in models]
        yield {"set": Path(name).name, "rows": rows, "error_pct": 100 * mean(errors)}


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--encoder", default="Xenova/all-MiniLM-L6-v2")
    parser.add_argument("--sets", nargs="+", default=SETS)
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(folder, "--workers", 1) as server,
        Client(server.url) as client,
    ):
        client.encoders.add("encoder", options.encoder)
        rows = [row for name in options.sets for row in measure(client, options.data, name)]
    publish("encoders", rows)


if __name__ == "__main__":
    main()
