"""A native model file, opened in a program of one's own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from scipy.sparse import csr_array, issparse

from annealed_engine.classifier.fitted import Classifier
from annealed_engine.columns.frames import frame_names, is_frame, named_table, with_named_index
from annealed_engine.columns.schema import Absent
from annealed_engine.columns.table import Table
from annealed_engine.columns.values import Values
from annealed_engine.errors import InvalidData, Notice
from annealed_engine.explanations import explain, find_reasons
from annealed_engine.export import native
from annealed_engine.export.base import Precision
from annealed_engine.export.c import to_c
from annealed_engine.export.onnx import to_onnx
from annealed_engine.metrics.drift import find_drift
from annealed_engine.numerics.arrays import Floats
from annealed_engine.settings import Decision


class Answer(NamedTuple):
    """A model's labels and probabilities for some rows."""

    labels: list[str | None]
    """`None` where the model abstained."""
    probabilities: Floats
    """(rows, classes)."""
    warnings: list[Notice]


@dataclass(frozen=True, eq=False)
class Model:
    """A fitted model, which answers as the service does.

    Rows are objects by column name, a frame, a sparse matrix, or lists or an array in the order of
    `columns`, which defaults to `features`.
    """

    classifier: Classifier

    @property
    def kind(self) -> str:
        return self.classifier.kind

    @property
    def classes(self) -> list[str]:
        return list(self.classifier.classes)

    @property
    def positive_class(self) -> str | None:
        return self.classifier.positive_class

    @property
    def decision(self) -> dict[str, Any] | None:
        """The stored decision, if there is one."""
        return self.classifier.describe_decision()

    @property
    def features(self) -> list[str]:
        schema = self.classifier.schema
        return [*schema.names, *map(schema.sparse_name, range(schema.sparse_width))]

    @property
    def members(self) -> list[dict[str, Any]]:
        return native.describe_members(self.classifier, len(native.dump(self.classifier)))

    @property
    def importance(self) -> dict[str, float]:
        return dict(self.classifier.importance)

    def predict(
        self,
        rows: Any,
        *,
        columns: Sequence[str] | None = None,
        absent: Absent = "error",
        decision: Mapping[str, Any] | None = None,
    ) -> Answer:
        values = self._parse(rows, columns, absent)
        decisions, probabilities, notices = self.classifier.predict(values, _decision(decision))
        return Answer(self.classifier.labels(decisions), probabilities, notices)

    def explain(
        self,
        rows: Any,
        *,
        columns: Sequence[str] | None = None,
        absent: Absent = "error",
        decision: Mapping[str, Any] | None = None,
    ) -> list[dict[str, Any]]:
        return explain(self.classifier, self._parse(rows, columns, absent), _decision(decision))

    def drift(
        self, rows: Any, *, columns: Sequence[str] | None = None, absent: Absent = "error"
    ) -> dict[str, Any]:
        """How the rows differ from those of training."""
        return find_drift(self.classifier, self._parse(rows, columns, absent))

    def reasons(
        self,
        rows: Any,
        count: int = 3,
        *,
        columns: Sequence[str] | None = None,
        absent: Absent = "error",
        decision: Mapping[str, Any] | None = None,
    ) -> list[list[dict[str, Any]]]:
        """For each row, the columns that speak most for its label: `{column, value, effect}`."""
        values, asked = self._parse(rows, columns, absent), _decision(decision)
        prediction = self.classifier.predict(values, asked)
        return find_reasons(self.classifier, values, count, prediction, asked).as_lists()

    def save(self, path: str | PathLike[str], *, profile: bool = False) -> None:
        """Write the native file, which `load` opens and a server imports.

        With `profile`, it holds the training profile even if that passes `max_bytes`.
        """
        Path(path).write_bytes(native.dump_whole(self.classifier, profile=profile))

    def to_onnx(self) -> bytes:
        return to_onnx(self.classifier)

    def to_c(self, name: str = "model", precision: Precision = "double") -> str:
        return to_c(self.classifier, name, precision)

    def __repr__(self) -> str:
        unit, *others = {each["unit"] for each in self.classifier.describe_members()}
        units = f"{self.classifier.size['units']} {'unit' if others else unit}s"
        return f"<Model: {self.kind}, {len(self.classes)} classes, {units}>"

    def __reduce__(self) -> tuple[Any, ...]:
        # The file holds none of the caches that prediction fills.
        return load, (native.dump_whole(self.classifier, profile=True),)

    def _parse(self, rows: Any, columns: Sequence[str] | None, absent: Absent) -> Values:
        # The names may come as a frame's index or an array, neither of which has a truth value.
        schema, columns = self.classifier.schema, None if columns is None else list(columns)
        if isinstance(rows, list | tuple):
            if columns is None and rows and isinstance(rows[0], list | tuple):
                columns = self.features
            return schema.parse_rows(rows, columns=columns, absent=absent)
        if issparse(rows) and schema.sparse_width and columns is None:
            table = Table({}, csr_array(rows), sparse_start=schema.sparse_start)
        elif is_frame(rows):
            frame = rows if columns else with_named_index(rows)
            table = named_table(frame, columns or frame_names(frame))
        elif getattr(rows, "ndim", None) == 2:
            table = named_table(rows, columns or self.features)
        else:
            raise InvalidData(
                "invalid_rows", "Give a list of rows, a frame, or a matrix of two dimensions."
            )
        return schema.parse(table, absent=absent)


def load(file: str | PathLike[str] | bytes) -> Model:
    """Open a native file, given its path or its bytes. Loading never runs code."""
    return Model(native.load(file if isinstance(file, bytes) else Path(file).read_bytes()))


def _decision(asked: Mapping[str, Any] | None) -> Decision | None:
    return None if asked is None else Decision.model_validate(asked)
