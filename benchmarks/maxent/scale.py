"""Text encoding beside scikit-learn's vectorisers, and a sparse table of a million by a million.

python -m benchmarks.maxent.scale --data DIR
"""

import argparse
import resource
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from threadpoolctl import threadpool_limits

from annealed_engine.columns.inference.memory import as_source
from annealed_engine.columns.values import Strings, Values
from annealed_engine.features.text import TextTerms, fit_text
from annealed_engine.settings import TrainingSettings
from annealed_engine.training import Study, train
from benchmarks.data import TARGET, read_frame
from benchmarks.fitting import cpu_seconds
from benchmarks.maxent.accuracy import ngram_vectoriser
from benchmarks.report import Row, publish

TEXT_SETS = ("sms-spam", "banking77", "20newsgroups")
SINGLE_ROWS = 300
ENTRIES_PER_ROW = 20


class Ours:
    """The text part, with the face of a scikit-learn vectoriser."""

    part: TextTerms

    def fit_transform(self, texts: Sequence[str]) -> Any:
        values = self._values(texts)
        self.part = fit_text("text", values.strings["text"])
        return self.part.encode(values)

    def transform(self, texts: Sequence[str]) -> Any:
        return self.part.encode(self._values(texts))

    def _values(self, texts: Sequence[str]) -> Values:
        return Values(
            np.empty((len(texts), 0)), {}, {"text": Strings(np.arange(len(texts)), texts)}
        )


def encode_text(folder: Path, name: str) -> list[Row]:
    corpus, test = (
        read_frame(folder, name, s)["text"].fillna("").tolist() for s in ("train", "test")
    )
    singles = test[:: len(test) // SINGLE_ROWS]
    encoders = {
        "annealed": Ours(),
        "scikit-learn, words, pairs and fragments": ngram_vectoriser(),
        "scikit-learn, single words only": TfidfVectorizer(sublinear_tf=True),
    }

    def measure(label: str, encoder: Any) -> Row:
        whole, matrix = cpu_seconds(lambda: encoder.fit_transform(corpus))
        encoder.transform(corpus[:1])
        single, _ = cpu_seconds(lambda: [encoder.transform([text]) for text in singles])
        return {
            "set": name,
            "encoder": label,
            "terms": matrix.shape[1],
            "corpus_seconds": whole,
            "row_us": 1e6 * single / len(singles),
        }

    return [measure(label, encoder) for label, encoder in encoders.items()]


def train_wide(size: int) -> Row:
    """Half the entries fall in the first thousandth of the columns, as common words would."""
    rng = np.random.default_rng(0)
    reach = np.resize(np.array([size, size // 1_000], np.int32), size * ENTRIES_PER_ROW)
    columns = rng.integers(reach, dtype=np.int32)
    starts = np.arange(size + 1, dtype=np.int32) * ENTRIES_PER_ROW
    block = sparse.csr_array((np.ones(len(columns), np.float32), columns, starts), (size, size))
    block.sum_duplicates()
    labels = block @ rng.normal(size=size) + rng.logistic(size=size) > 0
    source = as_source({TARGET: labels}, block)
    settings = TrainingSettings.model_validate({"target": TARGET, "algorithm": {"kind": "maxent"}})
    seconds, outcome = cpu_seconds(lambda: train(Study(source, settings)))
    return {
        "rows": size,
        "columns": size,
        "entries": block.nnz,
        "seconds": seconds,
        "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3,
        "error_pct": 100 * (outcome.metrics["validation"] or {})["error"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--sets", nargs="*", choices=TEXT_SETS, default=TEXT_SETS)
    parser.add_argument("--size", type=int, default=1_000_000, help="0 leaves the sparse table out")
    arguments = parser.parse_args()
    with threadpool_limits(1):
        if arguments.size:  # first, since the peak is the process's
            publish("maxent-scale", [train_wide(arguments.size)])
        if arguments.sets:
            rows = (row for name in arguments.sets for row in encode_text(arguments.data, name))
            publish("text-encoding", rows)


if __name__ == "__main__":
    main()
