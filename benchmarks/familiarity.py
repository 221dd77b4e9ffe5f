"""What `min_familiarity` turns away: of test rows, of mixed-up rows, and of out-of-scope texts.

python -m benchmarks.familiarity --data DIR [--sets NAME ...]
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from annealed_engine.classifier.fitted import Classifier
from benchmarks.data import TARGET, find, read_frame
from benchmarks.fitting import fit
from benchmarks.report import Row, publish

SETS = (
    "texts/clinc150",
    "business/telco-churn",
    "business/heloc",
    "business/students-dropout",
    "business/home-equity-default",
)
MIN_FAMILIARITY = 0.05
BLOCK_ROWS = 2048


def read(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, keep_default_na=False, dtype=str).drop(columns=TARGET, errors="ignore")


def familiarity(classifier: Classifier, frame: pd.DataFrame) -> np.ndarray:
    values = classifier.schema.parse_rows(frame.to_dict("records"))
    blocks = map(values.take, values.slices(BLOCK_ROWS))
    return np.concatenate(
        [classifier.familiarity(each, classifier.predict(each).probabilities) for each in blocks]
    )


def measure(folder: Path, name: str) -> Row:
    """Strange rows are a set's own, or its test rows with each column shuffled."""
    classifier = fit(read_frame(folder, name, "train")).classifier
    test, rng = read(find(folder, name, "test")), np.random.default_rng(0)
    if (path := folder / name / "out-of-scope.csv").exists():
        strange = read(path)
    else:
        strange = test.apply(lambda column: rng.permutation(column.to_numpy()))
    return {"set": Path(name).name} | {
        f"{rows}_refused_pct": 100 * np.mean(familiarity(classifier, frame) < MIN_FAMILIARITY)
        for rows, frame in {"test": test, "strange": strange}.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--sets", nargs="+", default=SETS)
    options = parser.parse_args()
    with threadpool_limits(1):
        publish("familiarity", (measure(options.data, name) for name in options.sets))


if __name__ == "__main__":
    main()
