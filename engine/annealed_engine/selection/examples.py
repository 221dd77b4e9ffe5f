"""The labelled rows that a job learns from, read out of a table as its settings say."""

from dataclasses import dataclass

import numpy as np

from annealed_engine.classifier.fitted import Classifier
from annealed_engine.columns.inference.choice import choose_features
from annealed_engine.columns.labels import UNKNOWN_CLASS, find_column, read_labels
from annealed_engine.columns.loading import read_values
from annealed_engine.columns.names import listing, match_names, quote
from annealed_engine.columns.options import FeatureOptions
from annealed_engine.columns.reading import Column
from annealed_engine.columns.schema import Schema
from annealed_engine.columns.table import TableSource
from annealed_engine.columns.values import MISSING, Values
from annealed_engine.errors import InvalidData, InvalidSettings, Notice
from annealed_engine.numerics.arrays import Allocate, Doubles, Flags, Floats, Indices
from annealed_engine.settings import TrainingSettings

_LEAST_WEIGHT, _MOST_WEIGHT = 1e-12, 1e12
"""Within these, sums and squares of weights stay in the range of float32."""


@dataclass(frozen=True, eq=False)
class Examples:
    """Typed values, with their labels and row weights."""

    values: Values
    labels: Indices
    weights: Floats | None
    rows: Indices
    """Their positions in the table."""

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def row_weights(self) -> Floats:
        return np.ones(len(self), np.float32) if self.weights is None else self.weights

    def take(self, rows: Indices | slice, allocate: Allocate = np.zeros) -> "Examples":
        weights = None if self.weights is None else self.weights[rows]
        return Examples(
            self.values.take(rows, allocate), self.labels[rows], weights, self.rows[rows]
        )


@dataclass(frozen=True, eq=False)
class LabelledRows:
    """Which rows of a table count: those with a label and a weight above zero.

    It reads the target and the weights alone, and so is cheap enough to check a request with.
    """

    source: TableSource
    classes: tuple[str, ...]
    rows: Indices
    labels: Indices
    weights: Floats | None
    notices: tuple[Notice, ...]

    @classmethod
    def of(
        cls, source: TableSource, settings: TrainingSettings, classes: tuple[str, ...] | None = None
    ) -> "LabelledRows":
        """`classes` are given for a validation table, whose other classes are left out."""
        labels = read_labels(source, settings.target, settings.labels, classes)
        counts = labels.codes >= 0
        notices = list(labels.notices)
        if unknown := int((labels.codes == UNKNOWN_CLASS).sum()):
            detail = f"{unknown:,} validation rows were skipped: training never saw their class."
            notices.append(Notice("unknown_classes", detail))
        weights = None
        if settings.weight_column is not None:
            weights = read_weights(source, settings.weight_column, counts)
            counts &= weights >= _LEAST_WEIGHT
        rows = np.flatnonzero(counts)
        if len(np.unique(labels.codes[rows])) < (1 if classes else 2):
            raise InvalidData(
                "too_few_classes",
                "The validation dataset has no row of a class that is in training."
                if classes
                else f"Fewer than two classes have rows that weigh {_LEAST_WEIGHT:g} or more.",
            )
        kept_weights = None if weights is None else weights[rows].astype(np.float32)
        return cls(source, labels.classes, rows, labels.codes[rows], kept_weights, tuple(notices))

    def read(self, schema: Schema, allocate: Allocate = np.zeros) -> Examples:
        values = read_values(self.source, schema, allocate)
        if len(self.rows) < len(values):
            values = values.take(self.rows, allocate)
        return Examples(values, self.labels, self.weights, self.rows)

    def groups(self, name: str) -> Indices:
        """A number per row, shared by the rows with one value. A row with none stands alone."""
        column = find_column(self.source, name, "validation.group_by")
        # As text, since a long identifier loses digits as a number.
        schema = Schema((Column(column.name, "categorical", column.reading),))
        codes = read_values(self.source, schema).strings[column.name].codes[self.rows]
        alone = MISSING - np.arange(len(codes))
        return np.unique(np.where(codes == MISSING, alone, codes), return_inverse=True)[1]

    def order(self, name: str) -> Doubles:
        return _read_quantity(self.source, name, "validation.order_by")[self.rows]


def choose_schema(
    source: TableSource, settings: TrainingSettings, like: Classifier | None
) -> tuple[Schema, list[Notice]]:
    """The columns to learn from. A model `like` another takes the rows that the other takes."""
    roles = {
        "weight_column": settings.weight_column,
        "validation.group_by": settings.validation.group_by,
        "validation.order_by": settings.validation.order_by,
    }
    reserved = [find_column(source, name, role).name for role, name in roles.items() if name]
    features = settings.features
    if like and like.settings.target == settings.target and like.settings.features == features:
        features = _features_of(like, source, settings)
    return choose_features(source, settings.target, features, reserved)


def _features_of(
    like: Classifier, source: TableSource, settings: TrainingSettings
) -> FeatureOptions:
    """Options that choose the columns of `like`, with its types, from this table."""
    if not like.schema.columns and not like.schema.sparse_width:
        raise InvalidSettings(
            "no_features",
            "The model named in `like` uses no column, since no rule was worth keeping. Name the "
            "columns in features.include, or train without `like`.",
        )
    offered = {column.name: column for column in source.columns}
    bound = match_names(like.schema.names, offered)
    if lacking := [name for name in like.schema.names if name not in bound]:
        raise InvalidData(
            "incompatible_dataset",
            f"The model named in `like` uses {listing(lacking)}, which this dataset lacks.",
        )
    asked = settings.features.types
    declared = {own: asked[name] for name, own in match_names(asked, offered).items()}
    for column in like.schema.quantities:
        found = offered[bound[column.name]]
        # The same numbers can be dates in one dataset and not in the other.
        may_be_either = found.is_quantity and (column.type == "numeric" or column.reading.epoch)
        if (
            found.type != column.type
            and not (found.doubt or may_be_either)
            and found.distinct
            and found.name not in declared
        ):
            raise InvalidData(
                "incompatible_dataset",
                f"The model named in `like` takes {quote(column.name)} as {column.type}, but in "
                f"this dataset it is {found.type}.",
            )
    if bool(like.schema.sparse_width) != bool(source.sparse_width):
        raise InvalidData(
            "incompatible_dataset",
            "The model named in `like` and this dataset must both have sparse columns, or neither.",
        )
    target = find_column(source, settings.target).name
    types = {bound[column.name]: column.type for column in like.schema.columns}
    of_target = {target: declared[target]} if target in declared else {}
    exclude = () if types else tuple(offered)
    return FeatureOptions(include=tuple(types), exclude=exclude, types=types | of_target)


def _read_quantity(source: TableSource, name: str, setting: str) -> Doubles:
    column = find_column(source, name, setting)
    if column.doubt:
        raise InvalidData(column.doubt.code, column.doubt.detail)
    if not column.is_quantity:
        raise InvalidSettings(
            "invalid_column",
            f"{setting} needs a column of numbers or dates, but {quote(name)} is {column.type}.",
        )
    schema = Schema((Column(column.name, column.type, column.reading),))
    return read_values(source, schema).column(column.name).astype(np.float64)


def read_weights(source: TableSource, name: str, labelled: Flags) -> Doubles:
    weights = _read_quantity(source, name, "weight_column")
    bad_rows = np.flatnonzero(labelled & ~((weights >= 0) & (weights <= _MOST_WEIGHT)))
    if len(bad_rows):
        raise InvalidData(
            "invalid_weight",
            f"The weight column {quote(name)} needs a number from 0 to {_MOST_WEIGHT:g} in every "
            f"labelled row, which it lacks in row {listing((bad_rows + 1).tolist())}.",
        )
    return weights
