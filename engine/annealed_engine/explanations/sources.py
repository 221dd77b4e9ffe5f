"""From the columns of the encoded matrix back to the user's."""

import math
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from annealed_engine.classifier.fitted import Classifier
from annealed_engine.columns.dates import write_date
from annealed_engine.columns.reading import Column
from annealed_engine.columns.values import MISSING, Values
from annealed_engine.numerics.arrays import Doubles, Indices, Sparse


class Sources:
    """A number for each source of encoded columns.

    The named columns come first, then the sparse ones, and then combinations of several.
    """

    def __init__(self, classifier: Classifier) -> None:
        self._schema = schema = classifier.schema
        self._first_sparse = len(schema.names)
        self._first_joint = self._first_sparse + schema.sparse_width
        self._named = named = {name: source for source, name in enumerate(schema.names)}
        joint: dict[tuple[str, ...], int] = {}

        def number(names: tuple[str, ...]) -> int:
            if len(names) > 1:
                return self._first_joint + joint.setdefault(tuple(sorted(names)), len(joint))
            return self.number(names[0])

        self.of_column = np.empty(classifier.encoding.width, dtype=np.intp)
        self.is_embedded = np.zeros(classifier.encoding.width, bool)
        # Text and sparse blocks are too wide to go through column by column.
        for part, span in classifier.encoding.spans:
            self.is_embedded[span] = bool(part.sentence_encoders)
            if part.sole_source is not None:
                self.of_column[span] = named[part.sole_source]
            elif (positions := part.sparse_positions) is not None:
                self.of_column[span] = self._first_sparse + positions
            else:
                self.of_column[span] = [number(column.sources) for column in part.columns]
        self._joint = list(joint)

    @staticmethod
    def of(classifier: Classifier) -> "Sources":
        if classifier not in _KNOWN:
            _KNOWN[classifier] = Sources(classifier)
        return _KNOWN[classifier]

    def add_up(self, columns: Indices, amounts: Doubles) -> tuple[Indices, Doubles]:
        """Amounts by encoded column as amounts by source, with the sources that they are for."""
        sources = self.of_column[columns]
        order = np.argsort(sources, kind="stable")
        present, starts = np.unique(sources[order], return_index=True)
        return present, np.add.reduceat(amounts[:, order], starts, axis=1)

    def number(self, name: str) -> int:
        """The source that is this one column."""
        if name in self._named:
            return self._named[name]
        return self._first_sparse + (self._schema.sparse_position(name) or 0)

    def ownership(self) -> tuple[Indices, Sparse]:
        """The named sources and the sparse ones in use, and each encoded column's share of each.

        An encoded column that comes from several is split evenly among them.
        """
        is_sole = self.of_column < self._first_joint
        shared = [
            (column, self.number(name), 1 / len(names))
            for column in np.flatnonzero(~is_sole).tolist()
            for names in [self.names(int(self.of_column[column]))]
            for name in names
        ]
        sole = np.flatnonzero(is_sole), self.of_column[is_sole], np.ones(is_sole.sum())
        columns, owners, shares = np.hstack([sole, np.reshape(shared, (-1, 3)).T])
        sources = np.union1d(np.arange(self._first_sparse), owners).astype(np.intp)
        places = columns.astype(np.int32), sources.searchsorted(owners).astype(np.int32)
        return sources, Sparse((shares, places), (len(is_sole), len(sources)), np.float32)

    def names(self, source: int) -> tuple[str, ...]:
        if source < self._first_sparse:
            return (self._schema.names[source],)
        if source < self._first_joint:
            return (self._schema.sparse_name(source - self._first_sparse),)
        return self._joint[source - self._first_joint]

    def is_text(self, source: int) -> bool:
        return source < self._first_sparse and self._schema.columns[source].type == "text"

    def value(self, source: int, values: Values, row: int) -> Any:
        """What a row holds in a source of one column, as JSON."""
        if source >= self._first_sparse and values.sparse is not None:
            return float(values.sparse[row, source - self._first_sparse])
        column = self._schema.columns[source]
        return write_cell(column, column_cells(column, values)[row], values)


_KNOWN: WeakKeyDictionary[Classifier, Sources] = WeakKeyDictionary()


def column_cells(column: Column, values: Values) -> NDArray[Any]:
    """A column's numbers, or the codes of its strings, without a copy."""
    return values.column(column.name) if column.is_quantity else values.strings[column.name].codes


def write_cell(column: Column, cell: Any, values: Values) -> float | str | None:
    """One of `column_cells` as a JSON value."""
    if not column.is_quantity:
        return None if cell == MISSING else values.strings[column.name].levels[cell]
    if math.isnan(cell):
        return None
    return float(cell) if column.type == "numeric" else write_date(float(cell))
