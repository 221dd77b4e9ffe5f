"""Each contender's accuracy, time and size on each table."""

import json
import os
import subprocess
import sys
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from benchmarks.data import TARGET, list_sets, read_frame
from benchmarks.report import Row, publish, require_skill

GROUPS = {
    "tables": ("catboost", "lightgbm", "default", "small", "quick", "rules"),
    "autogluon": ("autogluon",),
    "kinds": ("trees", "network", "cooled"),
}
"""The contenders that share a run and a data file."""
ONE_THREAD = {f"{pool}_NUM_THREADS": "1" for pool in ("OMP", "OPENBLAS", "MKL", "NUMBA")}


def fit_in_child(options: Namespace, name: str, contender: str) -> Row:
    python = options.autogluon_python.absolute() if contender == "autogluon" else sys.executable
    command = [python, "-m", "benchmarks.business.contenders", contender, options.data, name]
    output = subprocess.check_output(command, env=os.environ | ONE_THREAD, text=True)
    figures = json.loads(output.splitlines()[-1])
    require_skill(contender, 1 - figures["auc_gap"], 0.5)
    return {"table": name, "contender": contender, **figures}


def read_results(path: Path | None) -> dict[tuple[str, str], Row]:
    lines = path.read_text().splitlines() if path and path.exists() else []
    return {(each["table"], each["contender"]): each for each in map(json.loads, lines)}


def run(options: Namespace) -> None:
    fits = [
        (name, contender)
        for name in options.tables or list_sets(options.data)
        for contender in options.contenders or GROUPS[options.only]
        if contender != "rules" or read_frame(options.data, name, "train")[TARGET].nunique() == 2
    ]
    results, failures = read_results(options.results), []
    pool = ThreadPoolExecutor(options.jobs)
    try:
        running = {pool.submit(fit_in_child, options, *f): f for f in fits if f not in results}
        for future in as_completed(running):
            if error := future.exception():
                failures.append(f"{' by '.join(running[future])} failed: {error}")
                continue
            results[running[future]] = future.result()
            line = json.dumps(future.result())
            print(line, file=sys.stderr)
            if options.results:
                with options.results.open("a") as file:
                    print(line, file=file)
    finally:
        pool.shutdown(cancel_futures=True)
    if failures:
        sys.exit("\n".join(failures))
    publish(f"business-{options.only}", map(results.get, fits))
