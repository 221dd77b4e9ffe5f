"""Typed values as cells again, which a column's reading gives back unchanged."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from annealed_engine.columns.bulk import as_text
from annealed_engine.columns.cells import read_category
from annealed_engine.columns.dates import write_date
from annealed_engine.columns.reading import DURATION, Column, Reading
from annealed_engine.numerics.arrays import Doubles

_LONGEST_DURATION_S = 3600 * 10**6
"""A duration is read with six digits of hours at most."""


def write_quantities(values: Doubles, column: Column) -> pa.Array:
    """Numbers, or text where the reading needs it, with a null for each missing value."""
    reading = column.reading
    if column.type == "datetime":
        return write_dates(values, reading)
    cells = pa.array(values, mask=~np.isfinite(values))
    if reading.decimal == ",":
        cells = pc.replace_substring(as_text(cells), ".", ",")
    if reading.unit == DURATION:
        # Bare seconds would read the same, but not once they are joined to the training table.
        spans = pa.array(map(_write_duration, values.tolist()), pa.string())
        cells = pc.coalesce(spans, as_text(cells))
    for word, number in reading.stand_ins:
        # The next model may choose another number for the word.
        cells = pc.if_else(pa.array(values == number), word, as_text(cells))
    return cells


def write_dates(seconds: Doubles, reading: Reading) -> pa.StringArray:
    zone = "" if reading.unit == "" else "Z"
    distinct = pa.array(seconds, mask=~np.isfinite(seconds)).dictionary_encode()
    dates = [write_date(each)[:-1] + zone for each in distinct.dictionary.to_pylist()]
    return pa.array(dates, pa.string()).take(distinct.indices)


def write_levels(levels: pa.StringArray, column: Column) -> pa.StringArray:
    """Levels as cells: unchanged, unless a point would be taken to separate thousands."""
    reading = column.reading
    if column.type == "text" or not (reading.grouped and reading.decimal == ","):
        return levels
    distinct = levels.dictionary_encode()
    cells = [
        level if read_category(level, reading) == level else level.replace(".", ",")
        for level in distinct.dictionary.to_pylist()
    ]
    return pa.array(cells, pa.string()).take(distinct.indices)


def _write_duration(seconds: float) -> str | None:
    if not (0 <= seconds < _LONGEST_DURATION_S and seconds.is_integer()):
        return None
    minutes, second = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{second:02}"
