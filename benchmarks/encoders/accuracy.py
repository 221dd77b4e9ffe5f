"""Test error and training time of a job that is given only its target."""

import json
import os
import subprocess
import sys
import time
from argparse import Namespace
from pathlib import Path

import pandas as pd
import psutil

from annealed import Client
from benchmarks.data import TARGET, find, read_frame
from benchmarks.report import records
from benchmarks.serving.load import cpu_seconds
from tests.server import Server

SETS = {"banking77": "", "clinc150": "texts", "trec": "texts", "tweet-emotion": "texts"}
"""Each with its folder."""
FEW_LABELS = "banking77", "clinc150"


def draw(rows: pd.DataFrame, seed: int) -> pd.DataFrame:
    return rows.groupby(TARGET).sample(10, random_state=seed).reset_index(drop=True)


def run(options: Namespace, server: Server, client: Client) -> str:
    results = []
    for name in options.sets:
        folder = options.data / SETS[name]
        training, test = read_frame(folder, name, "train"), find(folder, name, "test")
        draws = [draw(training, seed) for seed in range(options.draws * (name in FEW_LABELS))]
        fits = [("all", "annealed", training)] * (not options.few_only)
        fits += [("ten a class", "annealed", rows) for rows in draws]
        if options.peers_python:
            fits += [("ten a class", "SetFit", rows) for rows in draws[: options.setfit_draws]]
        for labels, contender, rows in fits:
            if contender == "SetFit":
                measured = _run_setfit(options, rows, test, server.folder)
            else:
                measured = _run_ours(server, client, rows, test)
            results.append({"set": name, "rows": labels, "model": contender} | measured)
            print(results[-1], file=sys.stderr)
    means = pd.DataFrame(results).groupby(["set", "rows", "model"], sort=False).mean()
    means["error"] *= 100
    return records(means.round(2).reset_index().to_dict("records"))


def _run_ours(server: Server, client: Client, rows: pd.DataFrame, test: Path) -> dict[str, float]:
    process = psutil.Process(server.process.pid)
    began, cpu_began = time.perf_counter(), cpu_seconds(process)
    model = client.train(rows, TARGET, progress=False)
    spent = {
        "seconds": time.perf_counter() - began,
        "cpu_seconds": cpu_seconds(process) - cpu_began,
    }
    return {"error": client.evaluate(model, test, progress=False).metrics["error"], **spent}


def _run_setfit(
    options: Namespace, rows: pd.DataFrame, test: Path, folder: Path
) -> dict[str, float]:
    rows.to_csv(training := folder / "draw.csv", index=False)
    script = Path(__file__).with_name("setfit_script.py")
    command = [options.peers_python, script, training, test, str(options.setfit_iterations)]
    printed = subprocess.check_output(command, env=os.environ | {"OMP_NUM_THREADS": "1"}, text=True)
    return json.loads(printed.splitlines()[-1])
