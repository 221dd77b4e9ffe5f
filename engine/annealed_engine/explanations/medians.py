"""The median row of each prototype.

A prototype is placed to draw borders well, which can take it far from any real row. What its rows
are like has to be read from the rows.
"""

from typing import Any

import numpy as np

from annealed_engine.classifier.fitted import Classifier
from annealed_engine.columns.dates import write_date
from annealed_engine.columns.schema import Column
from annealed_engine.columns.values import MISSING, Values
from annealed_engine.numerics.arrays import Indices
from annealed_engine.structures.paths import block_rows

_MOST_ROWS = 1000
"""Of one prototype. Their median lies within a few percentiles of that of all its rows."""


def median_rows(
    classifier: Classifier, values: Values, labels: Indices
) -> list[dict[str, Any] | None]:
    """For each prototype, the middle of the rows of its class that are nearest to it, if any.

    Text and sparse columns are left out. A model of another kind has an empty list.
    """
    if classifier.kind != "prototype":
        return []
    structure, encode = classifier.members[0].structure, classifier.ensemble.encode
    blocks = values.slices(block_rows(max(classifier.encoding.width, structure.units) / 8))
    nearest = np.concatenate(
        [structure.scores(encode(values.take(block))[0]).argmax(axis=1) for block in blocks]
    )
    nearest[structure.cell_classes[nearest] != labels] = -1
    columns = [column for column in classifier.schema.columns if column.type != "text"]
    groups = (np.flatnonzero(nearest == cell) for cell in range(structure.units))
    return [
        _median_row(columns, values.take(rows[:: len(rows) // _MOST_ROWS + 1]))
        if len(rows)
        else None
        for rows in groups
    ]


def _median_row(columns: list[Column], values: Values) -> dict[str, Any]:
    """Each value is one that a row holds: the lower median, the commonest category, or a gap."""
    known = (~np.isnan(values.numbers)).sum(axis=0)
    middle = np.sort(values.numbers, axis=0)[(known - 1) // 2, np.arange(len(known))]

    def cell(column: Column) -> float | str | None:
        if not column.is_quantity:
            strings = values.strings[column.name]
            codes, counts = np.unique(strings.codes, return_counts=True)
            code = codes[counts.argmax()]
            return None if code == MISSING else strings.levels[code]
        position = values.positions[column.name]
        if 2 * known[position] < len(values):
            return None
        number = float(middle[position])
        return number if column.type == "numeric" else write_date(number)

    return {column.name: cell(column) for column in columns}
