"""False and missed alarms beside Evidently's, the estimated error, and the cost to serving.

python -m benchmarks.drift --data DIR [--evidently-python ENVIRONMENT/bin/python]
python -m benchmarks.drift --data DIR --only cost --tables NAME...
"""

import argparse
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.drift import alarms, cost

PARTS = {"alarms": alarms.run, "cost": cost.run}


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    add = parser.add_argument
    add("--data", type=Path, required=True)
    add("--only", choices=PARTS, default="alarms")
    add("--tables", nargs="+", help="by default all")
    add("--kind", default="maxent", help="of model; only the predictions' alarm depends on it")
    add("--windows", type=int, default=25, help="unshifted, of each size and table")
    add("--training-only", action="store_true", help="split the training rows, and read no others")
    add("--evidently-python", type=Path, help="the interpreter of Evidently's environment")
    add("--of", nargs="+", choices=("drift", "log"), default=("drift", "log"), help="whose cost")
    add("--rounds", type=int, default=5, help="of cost")
    add("--seconds", type=int, default=3, help="of each model in each round")
    options = parser.parse_args()
    options.tables = options.tables or sorted(each.name for each in options.data.iterdir())
    with threadpool_limits(1):
        print(PARTS[options.only](options))


if __name__ == "__main__":
    main()
