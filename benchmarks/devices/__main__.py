"""Test error within a compiled size: emlearn's at each budget, and ours at half of it.

python -m benchmarks.devices --data DIR [--only ours|emlearn]
"""

import argparse
import warnings
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from benchmarks.data import halves
from benchmarks.devices.ours import Ours
from benchmarks.devices.peer import Peer
from benchmarks.report import Row, publish

CONTENDERS = {"ours": (Ours, 0.5), "emlearn": (Peer, 1)}
"""Each with the share of a budget that it may take."""
SETS = (
    "letter",
    "finnish-phonemes",
    "business/electricity",
    "business/steel-plate-faults",
    "business/telco-churn",
)
BUDGETS = (2_048, 8_192)
MOST_ROWS = 5_000


def measure(contender: str, folder: Path, name: str) -> Iterator[Row]:
    """A row for each budget. It has no figures where no model fits."""
    training, test = halves(folder, name)
    training = training.sample(min(len(training), MOST_ROWS), random_state=0).sort_index()
    make, share = CONTENDERS[contender]
    search = make(training, test)
    for budget in BUDGETS:
        found = search.within(int(share * budget))
        yield {"set": Path(name).name, "budget": budget} | (found._asdict() if found else {})


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--data", type=lambda path: Path(path).resolve(), required=True)
    parser.add_argument("--only", choices=CONTENDERS)
    parser.add_argument("--sets", nargs="+", default=SETS)
    options = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    # Importing emlearn makes NumPy raise on every underflow.
    np.seterr(all="warn", under="ignore")
    for contender in [options.only] if options.only else CONTENDERS:
        # emlearn compiles its models in the current folder.
        with threadpool_limits(1), TemporaryDirectory() as folder, chdir(folder):
            rows = [row for name in options.sets for row in measure(contender, options.data, name)]
        publish(f"devices-{contender}", rows)


if __name__ == "__main__":
    main()
