"""What `min_familiarity` turns away: of test rows, of mixed-up rows, and of out-of-scope texts.

python -m benchmarks.familiarity --data DIR --sets NAME ... [--kind KIND] [--encoder FOLDER]
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from annealed_engine.classifier.familiarity.texts import Words
from annealed_engine.classifier.fitted import Classifier
from annealed_engine.export import native
from annealed_engine.selection.encoders import Offer
from annealed_engine.sentences.reading import read_encoder
from annealed_engine.settings import TrainingSettings
from annealed_engine.training import Study, train
from annealed_engine.training.familiarity import find_familiarity
from annealed_engine.training.report import Split
from benchmarks.data import TARGET, find, read_source
from benchmarks.report import records

SHARES = (0.01, 0.05, 0.2)
BLOCK_ROWS = 2048


def read(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, keep_default_na=False, dtype=str).drop(columns=TARGET, errors="ignore")


def familiarity(classifier: Classifier, frame: pd.DataFrame) -> np.ndarray:
    values = classifier.schema.parse_rows(frame.to_dict("records"))
    blocks = map(values.take, values.slices(BLOCK_ROWS))
    return np.concatenate(
        [classifier.familiarity(each, classifier.predict(each).probabilities) for each in blocks]
    )


def measure(data: Path, name: str, kind: str, offer: Offer) -> dict[str, object]:
    settings = TrainingSettings.model_validate({"target": TARGET, "algorithm": {"kind": kind}})
    study = Study(read_source(data, name, "train"), settings, offer=offer)
    started = time.process_time()
    outcome = train(study)
    trained, classifier = time.process_time(), outcome.classifier
    for column in study.examples.values.strings.values():
        column.derived.pop(Words, None)
    find_familiarity(study, classifier, {k: Split(x) for k, x in outcome.predictions.items()})
    cost = (time.process_time() - trained) / (trained - started)

    test, rng = read(find(data, name, "test")), np.random.default_rng(0)
    found = familiarity(classifier, test)
    row = {"set": name} | {f"at {each}": f"{np.mean(found < each):.1%}" for each in SHARES}
    strange = {}
    if len(test.columns) > 1:
        strange["shuffled"] = test.apply(lambda column: rng.permutation(column.to_numpy()))
    if (path := data / name / "out-of-scope.csv").exists():
        strange["out of scope"] = read(path)
    for title, frame in strange.items():
        # The second is at the share that turns away just 5% of the test rows.
        own = familiarity(classifier, frame)
        row[title] = f"{np.mean(own < 0.05):.1%} ({np.mean(own < np.quantile(found, 0.05)):.1%})"
    whole, bare = classifier.profile, replace(classifier.profile, familiarity=None)
    size = len(native.dump_profile(whole)) - len(native.dump_profile(bare))
    return row | {"kB": round(size / 1000), "of training": f"{cost:.1%}"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--sets", nargs="+", required=True)
    parser.add_argument("--kind", default="auto")
    parser.add_argument("--encoder", type=Path)
    asked = parser.parse_args()
    offer = Offer({"given": read_encoder(asked.encoder, "given").encoder} if asked.encoder else {})
    with threadpool_limits(1):
        print(records(measure(asked.data, name, asked.kind, offer) for name in asked.sets))


if __name__ == "__main__":
    main()
