"""False and missed alarms beside Evidently's, and the estimated error beside the true one.

python -m benchmarks.drift --data DIR/business [--evidently-python ENV/bin/python]
"""

import argparse
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.drift import alarms


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    add = parser.add_argument
    add("--data", type=Path, required=True)
    add("--tables", nargs="+", help="by default all")
    add("--training-only", action="store_true", help="split the training rows, and read no others")
    add("--evidently-python", type=Path, help="the interpreter of Evidently's environment")
    with threadpool_limits(1):
        alarms.run(parser.parse_args())


if __name__ == "__main__":
    main()
