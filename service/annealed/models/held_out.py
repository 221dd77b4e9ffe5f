"""The predictions behind a model's metrics, kept as side files."""

from collections.abc import Mapping

from annealed.models import side_files
from annealed.store.backend import Backend
from annealed_engine.classifier.predictions import LabelledPredictions
from annealed_engine.export.archive import Archive

VALIDATION = "validation"
_ARCHIVE = Archive(LabelledPredictions, "annealed-predictions", 1)
_MOST_PROBABILITIES = 10_000_000
"""Of a split other than validation, which is kept only to be measured again: 40 MB."""


def as_side_files(predictions: Mapping[str, LabelledPredictions]) -> dict[str, bytes]:
    return {
        _file_name(split): _ARCHIVE.dump(each)
        for split, each in predictions.items()
        if split == VALIDATION or each.probabilities.size <= _MOST_PROBABILITIES
    }


def read(backend: Backend, model_id: str, split: str = VALIDATION) -> LabelledPredictions | None:
    file = side_files.read(backend, model_id, _file_name(split))
    return None if file is None else _ARCHIVE.load(file)


def _file_name(split: str) -> str:
    return f"{split}-predictions"
