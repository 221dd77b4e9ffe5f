"""What a job's `export` and `max_bytes` ask of a model, and how its size is measured."""

import math
from collections.abc import Sequence
from dataclasses import replace

from annealed_engine.classifier.fitted import Classifier
from annealed_engine.columns.names import listing, match_names
from annealed_engine.columns.schema import Schema
from annealed_engine.errors import InvalidSettings, Notice
from annealed_engine.export import native
from annealed_engine.export.archive import Archive
from annealed_engine.export.formats import asked_export
from annealed_engine.export.program import check_sparse_width
from annealed_engine.features.encoding import Encoding
from annealed_engine.settings import TrainingSettings

_ENCODINGS = Archive(tuple[Schema, Encoding], "sizes", 1)
_OTHER_BYTES, _OTHER_BYTES_PER_COLUMN = 1_100, 28
"""Roughly what a file holds beside its schema, its encoding and its structure."""
_BYTES_PER_MEAN = 2
"""What a file keeps of each encoded column's mean, which explanations start from."""
_AIMED_SHARE = 0.98
"""Of `max_bytes`: a fit on every row comes out a little larger than those on folds."""


class Sizing:
    """Measures models for `max_bytes`: by the native file, unless the export has its own size."""

    def __init__(self, settings: TrainingSettings) -> None:
        self._settings = settings
        self.export = asked_export(settings)
        _, self.max_bytes = settings.algorithm.limits()

    def exportable(self, schema: Schema) -> tuple[Schema, list[Notice]]:
        """The schema without the columns that the export cannot take."""
        if self.export is None:
            return schema, []
        check_sparse_width(schema)
        if not (texts := [column.name for column in schema.columns if column.type == "text"]):
            return schema, []
        kept = tuple(column for column in schema.columns if column.type != "text")
        reason = f"the export cannot read free text: {listing(texts, 20)}"
        if match_names(texts, self._settings.features.include) or not (kept or schema.sparse_width):
            raise InvalidSettings(
                "cannot_export",
                f"No model can be trained, since {reason}. Leave out algorithm.export, or read a "
                "column of few values as categorical with features.types.",
            )
        notice = Notice("text_left_out", f"Left out because {reason}.")
        return replace(schema, columns=kept), [notice]

    def measure(self, classifier: Classifier) -> int:
        """The bytes that count. Raises `CannotExport` if the model lacks the export asked for."""
        if self.export is not None:
            if self.export.has_own_size:
                return self.export.size(classifier)
            self.export.check(classifier)
        return len(native.dump(classifier))

    def admits(self, classifier: Classifier) -> bool:
        """Whether the model keeps to `max_bytes`. Raises as `measure` does."""
        if self.export is None and self.max_bytes is None:
            return True
        return self.measure(classifier) <= (self.max_bytes or math.inf)

    def spare_bytes(
        self, max_bytes: int, schema: Schema, encoding: Encoding, classes: Sequence[str]
    ) -> int:
        """About what a limit leaves for a structure over this encoding."""
        if self.export is not None and self.export.has_own_size:
            taken = self.export.encoding_bytes(schema, encoding, classes)
        else:
            taken = _OTHER_BYTES + _OTHER_BYTES_PER_COLUMN * len(schema.columns)
            taken += _BYTES_PER_MEAN * encoding.width * encoding.is_dense
            taken += len(_ENCODINGS.dump((schema, encoding)))
        return max(int(_AIMED_SHARE * max_bytes) - taken, 0)

    def least_limit(self, classifier: Classifier) -> int:
        """The least `max_bytes` that admits the model, whose file holds that number too."""

        def under(limit: int) -> Classifier:
            algorithm = self._settings.algorithm.model_copy(update={"max_bytes": limit})
            settings = self._settings.model_copy(update={"algorithm": algorithm})
            return replace(classifier, settings=settings)

        limit = self.measure(classifier)
        while (size := self.measure(under(limit))) > limit:
            limit = size
        return limit
