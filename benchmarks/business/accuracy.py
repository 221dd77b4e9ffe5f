"""Each contender's accuracy, time and size on each table, and their ratios to CatBoost's."""

import json
import os
import subprocess
import sys
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from statistics import geometric_mean

from benchmarks.business.contenders import CONTENDERS
from benchmarks.data import TARGET, read_frame
from benchmarks.report import table

REFERENCE = "catboost"
BEHIND = 1.03
CHANCE_AUC_GAP = 0.48
"""A model whose 1 - AUC is this near to a half was set up wrongly, and would flatter the others."""
ONE_THREAD = {f"{pool}_NUM_THREADS": "1" for pool in ("OMP", "OPENBLAS", "MKL", "NUMBA")}
FIGURES = {
    "log_loss": ("log loss", "{:.4f}".format),
    "error": ("error", "{:.2%}".format),
    "auc_gap": ("1 - AUC", "{:.4f}".format),
    "cpu_s": ("CPU seconds", "{:.1f}".format),
    "wall_s": ("wall seconds", "{:.1f}".format),
    "bytes": ("file size", lambda size: f"{size / 1000:,.1f} kB"),
}
Results = dict[tuple[str, str], dict]
"""Figures by table and contender."""


def fit_in_child(options: Namespace, name: str, contender: str) -> dict:
    python = options.autogluon_python.absolute() if contender == "autogluon" else sys.executable
    command = [python, "-m", "benchmarks.business.contenders", contender, options.data, name]
    output = subprocess.check_output(command, env=os.environ | ONE_THREAD, text=True)
    figures = json.loads(output.splitlines()[-1])
    if not figures["auc_gap"] < CHANCE_AUC_GAP:
        raise RuntimeError(f"it is at chance: {figures}")
    return {"table": name, "contender": contender, **figures}


def read_results(path: Path | None) -> Results:
    lines = path.read_text().splitlines() if path and path.exists() else []
    return {(each["table"], each["contender"]): each for each in map(json.loads, lines)}


def report(results: Results, names: list[str], contenders: list[str]) -> str:
    sections = [ratios(results, names, contenders)]
    for figure, (title, show) in FIGURES.items():
        shown = {fit: show(figures[figure]) for fit, figures in results.items()}
        rows = [[name, *(shown.get((name, each), "") for each in contenders)] for name in names]
        sections.append(table([title, *contenders], rows))
    return "\n".join(sections)


def ratios(results: Results, names: list[str], contenders: list[str]) -> str:
    """Geometric means of ratios to CatBoost, over the tables that both have."""
    rows = []
    for contender in contenders:
        pairs = [(results.get((name, contender)), results.get((name, REFERENCE))) for name in names]
        pairs = list(filter(all, pairs))
        if pairs and contender != REFERENCE:
            # A figure of zero, as on a table that is learnt perfectly, has no ratio.
            found = {f: [a[f] / b[f] for a, b in pairs if a[f] and b[f]] for f in FIGURES}
            means = [f"{geometric_mean(each):.3f}" if each else "" for each in found.values()]
            behind = sum(ratio > BEHIND for ratio in found["log_loss"])
            rows.append([contender, len(pairs), *means, behind])
    titles = [title for title, _ in FIGURES.values()]
    return table(["ratio to CatBoost", "tables", *titles, "over 3% behind in log loss"], rows)


def run(options: Namespace) -> str:
    names = options.tables or sorted(
        {path.parent.name for path in options.data.glob("*/train.csv*")}
    )
    if not names:
        sys.exit(f"{options.data} holds no NAME/train.csv")
    installed = [each for each in CONTENDERS if each != "autogluon" or options.autogluon_python]
    contenders = options.contenders or installed
    results = read_results(options.results)
    wanted = [
        (name, contender)
        for name in names
        for contender in contenders
        if (name, contender) not in results
        and (contender != "rules" or read_frame(options.data, name, "train")[TARGET].nunique() == 2)
    ]
    failures = []
    pool = ThreadPoolExecutor(options.jobs)
    try:
        running = {pool.submit(fit_in_child, options, *fit): fit for fit in wanted}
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
    text = report(results, names, contenders)
    if failures:
        print(text)
        sys.exit("\n".join(failures))
    return text
