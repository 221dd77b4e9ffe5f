"""`auto`, given only the target, beside a tuned SVM on nine classic tables; and on a rare class.

python -m benchmarks.auto --data DIR [--only tables|rare]
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.metrics import average_precision_score
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from annealed_engine.export import native
from annealed_engine.model import Model
from benchmarks.business.boosters import Booster
from benchmarks.data import TARGET, halves
from benchmarks.fitting import encoded, fit, our_error_pct, peer_error_pct
from benchmarks.report import Row, publish, require_skill

SETS = "ripley pima vowel finnish-phonemes satimage letter shuttle titanic adult".split()  # noqa: SIM905
MOST_SVM_ROWS = 20_000
"""Its time grows with their square."""
RARE_SHARE, RARE_DRAWS = 0.01, 3


def tables(options: argparse.Namespace) -> Iterator[Row]:
    for name in options.sets:
        training, test = halves(options.data, name)
        model = fit(training, labels={"case": "keep"}).classifier
        row = {"set": name, "error_pct": our_error_pct(model, test)}
        row["bytes"] = len(native.dump(model))
        if len(training) <= MOST_SVM_ROWS:
            svm = GridSearchCV(encoded(SVC()), {"svc__C": [1, 10, 100]}, cv=3)
            svm.fit(training.drop(columns=TARGET), training[TARGET])
            predicted = svm.predict(test.drop(columns=TARGET))
            row["svm_error_pct"] = peer_error_pct("the SVM", predicted, test[TARGET])
        yield row


def rare(options: argparse.Namespace) -> Iterator[Row]:
    """Average precision on adult with 1% positives.

    Test positives are down-weighted, not dropped, to cut the noise.
    """
    full, test = halves(options.data, "adult")
    positive = full[TARGET].max()
    truth, asked = (test[TARGET] == positive).to_numpy(), test.drop(columns=TARGET)
    odds = RARE_SHARE / (1 - RARE_SHARE)
    weights = np.where(truth, odds * (~truth).sum() / truth.sum(), 1)
    negatives, positives = full[full[TARGET] != positive], full[full[TARGET] == positive]
    for seed in range(RARE_DRAWS):
        kept = positives.sample(int(odds * len(negatives)), random_state=seed)
        training = pd.concat([negatives, kept]).sort_index()
        rows, labels = training.drop(columns=TARGET), training[TARGET]
        lightgbm = encoded(LGBMClassifier(n_jobs=1, verbose=-1)).fit(rows, labels)
        answers = {
            "auto": Model(fit(training).classifier).predict(asked).probabilities,
            "catboost": Booster("catboost", rows, labels).probabilities(asked),
            "lightgbm": lightgbm.predict_proba(asked),
        }
        for name, probabilities in answers.items():
            precision = average_precision_score(truth, probabilities[:, 1], sample_weight=weights)
            require_skill(name, precision, RARE_SHARE)
            yield {"draw": seed, "contender": name, "average_precision": precision}


def main() -> None:
    parts = {"tables": tables, "rare": rare}
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--only", choices=parts, default="tables")
    parser.add_argument("--sets", nargs="+", default=SETS)
    options = parser.parse_args()
    with threadpool_limits(1):
        publish(f"auto-{options.only}", parts[options.only](options))


if __name__ == "__main__":
    main()
