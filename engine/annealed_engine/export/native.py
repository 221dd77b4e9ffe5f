"""The native model file: a classifier in an archive."""

from typing import Any

import numpy as np

from annealed_engine.classifier.fitted import Classifier
from annealed_engine.errors import EngineError
from annealed_engine.export.archive import Archive, damaged

FORMAT_VERSION = 2


def _as_one_member(content: Any) -> None:
    """Format 1 held one encoding and one structure."""
    parts = content["encoding"]["parts"]
    member = {"parts": list(range(len(parts))), "structure": content["structure"], "weight": 1}
    content["members"] = {"parts": parts, "each": [member]}


_ARCHIVE = Archive(Classifier, "annealed-model", FORMAT_VERSION, [_as_one_member])


def dump(classifier: Classifier) -> bytes:
    return _ARCHIVE.dump(classifier)


def load(data: bytes) -> Classifier:
    classifier = _ARCHIVE.load(data)
    # Each piece has checked itself; only a prediction shows that they fit together.
    try:
        blank = classifier.schema.parse_rows([{}], absent="missing")
        probabilities = classifier.predict(blank).probabilities
    except (EngineError, LookupError, ValueError) as error:
        raise damaged(f"its parts do not fit together ({error})") from error
    if not np.isfinite(probabilities).all():
        raise damaged("it holds numbers that are not finite")
    return classifier
