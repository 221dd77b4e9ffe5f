"""Test error within a compiled size: emlearn's at each budget, and ours at a share of it.

python -m benchmarks.devices --data DIR [--only ours|emlearn] [--share 0.5]
"""

import argparse
import warnings
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from benchmarks.auto import halves
from benchmarks.devices.ours import Ours
from benchmarks.devices.peer import Peer, forests, networks
from benchmarks.report import records

SETS = [
    "letter",
    "satimage",
    "finnish-phonemes",
    "business/electricity",
    "business/steel-plate-faults",
    "business/wine-quality-white",
    "business/telco-churn",
]


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=lambda path: Path(path).resolve(), required=True)
    parser.add_argument("--only", choices=["ours", "emlearn"])
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--budgets", nargs="+", type=int, default=[2_048, 8_192, 32_768])
    parser.add_argument("--share", type=float, default=0.5, help="of each budget that we may take")
    parser.add_argument("--rows", type=int, default=5_000, help="the most to train on")
    return parser.parse_args()


def main(arguments: argparse.Namespace) -> None:
    warnings.simplefilter("ignore", ConvergenceWarning)
    # Importing emlearn makes NumPy raise on every underflow.
    np.seterr(all="warn", under="ignore")
    print("Cells are test error in percent (flash, model).\n")
    for name in arguments.sets:
        training, test = halves(arguments.data, name)
        training = training.sample(min(len(training), arguments.rows), random_state=0).sort_index()
        ours, peer, rows = Ours(training, test), Peer(training, test), []
        for budget in arguments.budgets:
            found = {}
            if arguments.only != "ours":
                found["forest"] = peer.within(budget, forests)
                found["network"] = peer.within(budget, networks)
            if arguments.only != "emlearn":
                found["ours"] = ours.within(int(arguments.share * budget))
            rows.append(
                {"set": name, "budget": budget} | {k: v or "none fits" for k, v in found.items()}
            )
        print(records(rows), flush=True)


if __name__ == "__main__":
    asked = parse()
    # emlearn compiles its models in the current folder.
    with threadpool_limits(1), TemporaryDirectory() as folder, chdir(folder):
        main(asked)
