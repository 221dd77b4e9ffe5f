"""The median row of each prototype.

A prototype is placed to draw borders well, which can take it far from any real row. What its rows
are like has to be read from the rows.
"""

from typing import Any

import numpy as np

from annealed_engine.classifier.fitted import Classifier
from annealed_engine.columns.schema import Column
from annealed_engine.columns.values import Values
from annealed_engine.explanations.sources import write_cell
from annealed_engine.numerics.arrays import Indices
from annealed_engine.structures.paths import block_rows

_MOST_ROWS = 1000
"""Rows sampled of one prototype. Their median lies within a few percentiles of that of all."""


def median_rows(
    classifier: Classifier, values: Values, labels: Indices
) -> list[dict[str, Any] | None]:
    """For each prototype, the middle of the rows of its class that are nearest to it, if any.

    Text and sparse columns are left out. A model without prototypes has an empty list.
    """
    if classifier.prototypes is None:
        return []
    structure, encode = classifier.members[0].structure, classifier.ensemble.encode
    count = len(structure.output_classes)
    blocks = values.slices(block_rows(max(classifier.encoding.fill, count)))
    nearest = np.concatenate(
        [structure.scores(encode(values.take(block))[0]).argmax(axis=1) for block in blocks]
    )
    nearest[structure.output_classes[nearest] != labels] = -1
    columns = [column for column in classifier.schema.columns if column.type != "text"]
    groups = (np.flatnonzero(nearest == each) for each in range(count))
    samples = (values.take(rows[:: len(rows) // _MOST_ROWS + 1]) for rows in groups)
    return [_median_row(columns, sample) if len(sample) else None for sample in samples]


def _median_row(columns: list[Column], values: Values) -> dict[str, Any]:
    """Values that some row holds: the lower median, the commonest category, or a gap."""
    known = (~np.isnan(values.numbers)).sum(axis=0)
    middle = np.sort(values.numbers, axis=0)[(known - 1) // 2, np.arange(len(known))]
    middle[2 * known < len(values)] = np.nan

    def cell(column: Column) -> Any:
        if column.is_quantity:
            return middle[values.positions[column.name]]
        codes, counts = np.unique(values.strings[column.name].codes, return_counts=True)
        return codes[counts.argmax()]

    return {column.name: write_cell(column, cell(column), values) for column in columns}
