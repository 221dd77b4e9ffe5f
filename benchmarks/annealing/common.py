"""Numeric tables, and our fits and sklvq's on them. Errors are percentages of the test rows."""

import argparse
import json
import os
import subprocess
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.preprocessing import StandardScaler

from annealed_engine import samples
from annealed_engine.classifier.fitted import Classifier
from annealed_engine.columns.inference.memory import as_source
from annealed_engine.columns.values import Values
from annealed_engine.learners.base import Context, Fit, Problem
from annealed_engine.learners.kinds import learner_for
from annealed_engine.selection.assembly import assemble
from annealed_engine.settings import TrainingSettings
from annealed_engine.training import Study, train
from benchmarks.data import TARGET, read_frame
from benchmarks.report import require_skill
from tests.mixtures import random_mixture

GENERATED_TEST_ROWS = 20_000
MIXTURES = 10


@dataclass(frozen=True, eq=False)
class Table:
    train: Any
    train_labels: Any
    test: Any
    test_labels: Any

    @classmethod
    def read(cls, folder: Path, name: str) -> "Table":
        frames = [read_frame(folder, name, split) for split in ("train", "test")]
        labels = [frame.pop(TARGET).to_numpy(str) for frame in frames]
        classes = np.unique(np.concatenate(labels))
        codes = [np.searchsorted(classes, each) for each in labels]
        return cls(frames[0].to_numpy(float), codes[0], frames[1].to_numpy(float), codes[1])

    @classmethod
    def wall(cls, seed: int) -> "Table":
        rng, mixture = np.random.default_rng(seed), samples.wall()
        return cls(*mixture.draw(2_000, rng), *mixture.draw(GENERATED_TEST_ROWS, rng))

    @classmethod
    def mixture(cls, seed: int) -> "Table":
        rng = np.random.default_rng(seed)
        mixture = random_mixture(rng)
        return cls(*mixture.draw(4_000, rng), *mixture.draw(GENERATED_TEST_ROWS, rng))

    def standardised(self) -> "Table":
        scale = StandardScaler().fit(self.train).transform
        return Table(scale(self.train), self.train_labels, scale(self.test), self.test_labels)

    def study(self, algorithm: dict[str, Any], **settings: Any) -> Study:
        columns = {f"x{place}": column for place, column in enumerate(self.train.T)}
        source = as_source(columns | {TARGET: self.train_labels})
        return Study(source, TrainingSettings(target=TARGET, algorithm=algorithm, **settings))

    def error(self, decisions: Any) -> float:
        return 100 * float(np.mean(decisions != self.test_labels))


@dataclass(frozen=True, eq=False)
class Trained:
    classifier: Classifier
    error: float
    seconds: float = 0.0


def decide(classifier: Classifier, points: Any) -> Any:
    schema = classifier.schema
    values = Values(points[:, [int(name[1:]) for name in schema.names]], schema.positions)
    return np.array(classifier.classes, int)[classifier.predict(values).decisions]


def train_and_test(table: Table, algorithm: dict[str, Any], seed: int = 0) -> Trained:
    """As a job would: whatever `algorithm` leaves open is chosen on held-out training rows."""
    classifier = train(table.study(algorithm, seed=seed)).classifier
    return Trained(classifier, table.error(decide(classifier, table.test)))


def fit_and_test(table: Table, algorithm: dict[str, Any], seed: int = 0) -> Trained:
    """One fit on every row, under fixed defaults; the time includes encoding the rows."""
    study = table.study(algorithm, validation={"method": "none"})
    _ = study.examples
    began = time.perf_counter()
    options, problem = settle(study)
    fit = learner_for(options).fit(problem, options, Context(seed))
    seconds = time.perf_counter() - began
    return replace(try_out(table, study, fit), seconds=seconds)


def settle(study: Study) -> tuple[Any, Problem]:
    asked: Any = study.settings.algorithm
    options = learner_for(asked).settle(asked, study.problem(asked))
    return options, study.problem(options)


def try_out(table: Table, study: Study, fit: Fit) -> Trained:
    classifier = assemble(study, [(fit, 1.0)], settle(study)[0])
    return Trained(classifier, table.error(decide(classifier, table.test)))


def fit_sklvq(
    python: Path, table: Table, per_class: int, seeds: int, iterations: int
) -> list[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as folder:
        arrays = Path(folder, "arrays.npz")
        np.savez(arrays, **vars(table))
        script = Path(__file__).with_name("sklvq_script.py")
        output = subprocess.check_output(
            [python, script, arrays, *map(str, (per_class, seeds, iterations))],
            env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
        )
    results: list[dict[str, Any]] = json.loads(output)
    commonest = np.bincount(table.test_labels).max() / len(table.test_labels)
    require_skill("sklvq", 1 - min(run["error"] for run in results) / 100, commonest)
    return results


def command_line(description: str | None, *, sklvq: bool = False) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, required=True)
    if sklvq:
        parser.add_argument("--sklvq", type=Path, required=True, help="a Python that has sklvq")
    return parser
