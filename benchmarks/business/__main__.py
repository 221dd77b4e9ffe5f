"""Every table in a folder, beside CatBoost, LightGBM and AutoGluon.

python -m benchmarks.business --data DIR/business [--only kinds|serving|scale|reasons|monotone]
python -m benchmarks.business --data DIR/business --only autogluon --autogluon-python ENV/bin/python
"""

import argparse
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.business import accuracy, monotone, reasons, scale, serving
from benchmarks.business.contenders import CONTENDERS

PARTS = {
    **dict.fromkeys(accuracy.GROUPS, accuracy.run),
    "serving": serving.run,
    "scale": scale.run,
    "reasons": reasons.run,
    "monotone": monotone.run,
}


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    add = parser.add_argument
    add("--data", type=Path, required=True)
    add("--only", choices=PARTS, default="tables")
    add("--tables", nargs="+", help="by default all, or a few for serving")
    add("--contenders", nargs="+", choices=CONTENDERS, help="by default those of the part")
    add("--autogluon-python", type=Path, help="the interpreter of AutoGluon's environment")
    add("--jobs", type=int, default=1, help="how many fits run side by side")
    add("--results", type=Path, help="JSON lines, one for each fit; those in it are not run again")
    add("--rounds", type=int, default=3, help="of serving")
    add("--seconds", type=int, default=3, help="of each server in each round")
    add("--rows", type=int, default=1_000_000, help="of scale's smaller tables")
    options = parser.parse_args()
    if "autogluon" in (options.contenders or [options.only]) and not options.autogluon_python:
        parser.error("the contender autogluon needs --autogluon-python")
    with threadpool_limits(1):
        PARTS[options.only](options)


if __name__ == "__main__":
    main()
