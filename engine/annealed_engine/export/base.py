"""What a file format states of itself, and what an export must be able to do."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Literal, TypeAlias

from annealed_engine.classifier.fitted import Classifier
from annealed_engine.columns.schema import Schema
from annealed_engine.features.encoding import Encoding

Precision: TypeAlias = Literal["double", "single"]


class Format:
    """A type of file that a model can be downloaded as."""

    title: str
    description: str
    suffixes: tuple[str, ...]
    """Of the paths that choose this format. A download gets the first."""
    media_type = "application/octet-stream"
    options: tuple[str, ...] = ()
    """Which of `precision` and `profile` apply to it."""
    is_export = False


class Export(Format, ABC):
    """A format that a classifier is translated into, and that a job can train for."""

    is_export = True
    has_own_size = False
    """Whether `max_bytes` limits its `size`. If not, it limits the native file."""

    @abstractmethod
    def write(self, classifier: Classifier, name: str, precision: Precision) -> bytes:
        """The file of the model so named. Raises `CannotExport` unless it can be faithful."""

    def check(self, classifier: Classifier) -> None:
        """Raise as `write` would. A search calls this for every candidate."""
        self.write(classifier, "model", "double")

    def size(self, classifier: Classifier) -> int:
        """The bytes that count against `max_bytes`. Raises as `write` would."""
        return len(self.write(classifier, "model", "double"))

    def encoding_bytes(self, schema: Schema, encoding: Encoding, classes: Sequence[str]) -> int:
        """About how much of `size` is not the structure's, so that a learner can aim lower."""
        return 0
