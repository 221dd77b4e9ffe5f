"""Alarms on windows of a table's test rows, as they are and with a shift planted in one column."""

import json
import os
import subprocess
import tempfile
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from annealed_engine.classifier.fitted import Classifier
from annealed_engine.columns.inference.memory import as_source
from annealed_engine.columns.loading import read_values
from annealed_engine.columns.values import MISSING, Strings, Values
from annealed_engine.metrics.drift import find_drift, measure_drift
from annealed_engine.settings import TrainingSettings
from annealed_engine.training import Study, train
from benchmarks.data import TARGET, find, list_sets
from benchmarks.report import publish

SIZES = (200, 1_000, 5_000, 20_000)
WINDOWS = 25
"""Unshifted, of each size and table."""
SHIFTED_ROWS = 1_000
POUNDS_PER_KILOGRAM = 2.2
PEER_WINDOWS, PEER_SHIFTS = 1, 2
"""Of each size, and of each kind, for each table: Evidently takes about a second for one."""


class Case(NamedTuple):
    name: str
    values: Values
    column: str | None = None
    """The one that was shifted."""


def split(options: Namespace, name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    def read(half: str) -> pd.DataFrame:
        return pd.read_csv(find(options.data, name, half), keep_default_na=False, dtype=str)

    if not options.training_only:
        return read("train"), read("test")
    rows = read("train").sample(frac=1, random_state=0)
    return rows[: len(rows) * 7 // 10], rows[len(rows) * 7 // 10 :]


def draw(pool: Values, size: int, rng: np.random.Generator) -> np.ndarray:
    """A window larger than the pool repeats its rows."""
    return rng.choice(len(pool), size, replace=size > len(pool))


def plant(classifier: Classifier, pool: Values, rng: np.random.Generator) -> Iterator[Case]:
    """Every kind of shift in every column that it would change."""
    for column in classifier.schema.columns:
        name, window = column.name, pool.take(draw(pool, SHIFTED_ROWS, rng))
        if column.is_quantity:
            own = window.column(name)
            changes = {"a column goes empty": own * np.nan}
            if column.type == "numeric":
                half = rng.choice([-0.5, 0.5]) * np.nanstd(pool.column(name))
                changes["half a standard deviation"] = own + half
                changes["another unit"] = own * POUNDS_PER_KILOGRAM
            for kind, changed in changes.items():
                numbers = window.numbers.copy()
                numbers[:, window.positions[name]] = changed
                if not np.array_equal(changed, own, equal_nan=True):
                    yield Case(kind, replace(window, numbers=numbers), name)
            continue
        codes, levels = window.strings[name].codes, list(window.strings[name].levels)
        if (codes == MISSING).all():
            continue
        words = {"a column goes empty": Strings(np.full_like(codes, MISSING), levels)}
        if column.type == "categorical":
            renamed = levels.copy()
            renamed[rng.choice(codes[codes != MISSING])] += " (new)"
            words["a category is renamed"] = Strings(codes, renamed)
        for kind, strings in words.items():
            yield Case(kind, replace(window, strings={**window.strings, name: strings}), name)


def as_frame(classifier: Classifier, values: Values) -> pd.DataFrame:
    """The numeric and categorical columns, which are what Evidently's defaults are for."""
    cells = {}
    for column in classifier.schema.columns:
        if column.type == "numeric":
            cells[column.name] = values.column(column.name)
        elif column.type == "categorical":
            strings = values.strings[column.name]
            cells[column.name] = np.array([*strings.levels, None], object)[strings.codes]
    return pd.DataFrame(cells)


def ask_evidently(python: Path, folder: Path, cases: list[dict]) -> list[dict]:
    (folder / "cases.json").write_text(json.dumps(cases))
    command = [python.absolute(), Path(__file__).with_name("evidently_script.py"), folder]
    subprocess.run(command, env=os.environ | {"DO_NOT_TRACK": "1"}, check=True)
    return json.loads((folder / "answers.json").read_text())


def run(options: Namespace) -> None:
    verdicts: dict[tuple[str, str], list[bool]] = defaultdict(list)
    errors, asked = [], []
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for name in options.tables or list_sets(options.data):
            rng, (training, later) = np.random.default_rng(0), split(options, name)
            settings = TrainingSettings(target=TARGET, algorithm={"kind": "maxent", "l2": 1})
            study = Study(as_source(training.to_dict("list")), settings)
            classifier = train(study).classifier
            pool = read_values(as_source(later.to_dict("list")), classifier.schema)
            decisions, probabilities, _ = classifier.predict(pool)
            true = np.mean(np.array(classifier.labels(decisions)) != later[TARGET].to_numpy())
            expected = find_drift(classifier, pool)["expected_error"]
            errors.append({"table": name, "error_pct": 100 * true, "expected_pct": 100 * expected})

            judged: list[tuple[Case, bool]] = []
            for size in np.repeat(SIZES, WINDOWS):
                rows = draw(pool, size, rng)
                case = Case(f"unshifted {size}", pool.take(rows))
                counts = classifier.profile.count(case.values, decisions[rows], probabilities[rows])
                judged.append((case, measure_drift(classifier.profile, counts).drifted))
            for case in plant(classifier, pool, rng):
                first = find_drift(classifier, case.values)["columns"][0]
                judged.append((case, first["drifted"] and first["name"] == case.column))

            reference = as_frame(classifier, study.examples.values)
            reference.to_parquet(folder / f"{name}.parquet")
            shared: dict[str, int] = defaultdict(int)
            for place in rng.permutation(len(judged)):
                case, verdict = judged[place]
                verdicts[case.name, "annealed"].append(verdict)
                is_for_peer = case.column is None or case.column in reference
                most = PEER_SHIFTS if case.column else PEER_WINDOWS
                if options.evidently_python and is_for_peer and shared[case.name] < most:
                    shared[case.name] += 1
                    verdicts[case.name, "annealed on Evidently's windows"].append(verdict)
                    as_frame(classifier, case.values).to_parquet(folder / f"{len(asked)}.parquet")
                    asked.append({"table": name, "name": case.name, "column": case.column})
        answers = ask_evidently(options.evidently_python, folder, asked) if asked else []
    for case, answer in zip(asked, answers, strict=True):
        for reading, verdict in answer.items():
            verdicts[case["name"], f"Evidently on {reading}"].append(verdict)
    publish(
        "drift",
        (
            {"case": case, "judge": judge, "windows": len(each), "alarm_pct": 100 * np.mean(each)}
            for (case, judge), each in sorted(verdicts.items())
        ),
    )
    publish("drift-expected-error", errors)
