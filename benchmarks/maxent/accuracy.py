"""Test error of maximum entropy beside its peers, each side with its default settings.

python -m benchmarks.maxent.accuracy --data DIR
"""

import argparse
from pathlib import Path
from typing import Any

from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_limits

from annealed_engine.export import native
from benchmarks.data import TARGET, halves
from benchmarks.fitting import encoded, fit, our_error_pct, peer_error_pct
from benchmarks.report import Row, publish


def ngram_vectoriser() -> Any:
    return make_union(
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True),
    )


PEERS = {
    "LightGBM": encoded(LGBMClassifier(n_jobs=1, verbose=-1)),
    "one-hot logistic": encoded(LogisticRegression(max_iter=500)),
    "n-gram SVM": make_pipeline(make_column_transformer((ngram_vectoriser(), "text")), LinearSVC()),
}
CASES = {
    "adult": ("adult", {}, "LightGBM"),
    "adult-60-rules": ("adult", {"induce": {"max_features": 60}}, "LightGBM"),
    "ppattach": ("ppattach", {"induce": {}, "use_columns": True}, "one-hot logistic"),
    "sms-spam": ("sms-spam", {}, "n-gram SVM"),
    "banking77": ("banking77", {}, "n-gram SVM"),
    "20newsgroups": ("20newsgroups", {}, "n-gram SVM"),
}
"""Each with its set, our options and the peer."""


def compare(folder: Path, case: str) -> Row:
    name, options, peer = CASES[case]
    training, test = halves(folder, name)
    classifier = fit(training, algorithm={"kind": "maxent", **options}).classifier
    rows, asked = (each.drop(columns=TARGET).fillna({"text": ""}) for each in (training, test))
    predicted = PEERS[peer].fit(rows, training[TARGET]).predict(asked)
    return {
        "case": case,
        "error_pct": our_error_pct(classifier, test),
        "bytes": len(native.dump(classifier)),
        "peer": peer,
        "peer_error_pct": peer_error_pct(peer, predicted, test[TARGET]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    options = parser.parse_args()
    with threadpool_limits(1):
        publish("maxent-accuracy", (compare(options.data, case) for case in options.cases))


if __name__ == "__main__":
    main()
