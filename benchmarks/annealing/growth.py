"""How the time of one fit grows with the rows and with the units, on one thread.

    python -m benchmarks.annealing.growth

Each job holds no rows out, and its time includes encoding the 24 columns.
"""

from collections.abc import Iterator
from functools import partial

import pandas as pd
from sklearn.datasets import make_classification
from threadpoolctl import threadpool_limits

from benchmarks.data import TARGET
from benchmarks.fitting import cpu_seconds, fit
from benchmarks.report import Row, publish

SIZE_OPTIONS = {"rbf": "units", "mlp": "units", "prototype": "prototypes"}
ROWS = (2_000, 5_000, 6_000, 10_000, 20_000, 50_000, 200_000)
UNITS = (16, 32, 64, 128, 256, 512, 1_024, 2_000)
USUAL_ROWS, USUAL_UNITS = 20_000, 64


def measure() -> Iterator[Row]:
    cells, labels = make_classification(
        max(ROWS), 24, n_informative=8, n_classes=5, n_clusters_per_class=3, random_state=0
    )
    frame = pd.DataFrame(cells).add_prefix("x").assign(**{TARGET: labels})
    shapes = {(rows, USUAL_UNITS) for rows in ROWS} | {(USUAL_ROWS, units) for units in UNITS}
    for kind, option in SIZE_OPTIONS.items():
        for rows, units in sorted(shapes):
            # Growth is left out, since it comes on only where there are rows enough.
            algorithm = {"kind": kind, option: units} | (
                {"growth": False} if kind == "prototype" else {}
            )
            job = partial(fit, frame[:rows], algorithm=algorithm, validation={"method": "none"})
            yield {"kind": kind, "rows": rows, "units": units, "seconds": cpu_seconds(job)[0]}


def main() -> None:
    with threadpool_limits(1):
        publish("annealing-growth", measure())


if __name__ == "__main__":
    main()
