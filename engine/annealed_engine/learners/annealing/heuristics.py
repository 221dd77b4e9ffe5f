"""Scalings, metrics and sizes worth trying, judged from the rows before any fit."""

import numpy as np

from annealed_engine.features.encoders import share_terms
from annealed_engine.learners.annealing.metric_learning import MAX_RANK
from annealed_engine.learners.annealing.options import MAX_PARAMETERS, CentredScaling
from annealed_engine.learners.base import Problem
from annealed_engine.structures.metric import MetricForm

_SAMPLE_ROWS, _SAMPLE_VALUES = 2_000, 1_000_000
"""The sample on which the shapes of columns are judged, which has fewer rows in a wide table."""
_ALIKE_FROM_COLUMNS = 8
"""Fewer columns may have like ranges by chance, without being in the same units."""
_ALIKE_RANGES = 3.0
"""Columns are alike if the widest range is under this many times their lowest quintile."""
_LEAST_RELATIVE_DEVIATION = 0.01
"""A column whose deviation is a smaller share of its range is taken to have outliers."""
_NOTABLE_KURTOSIS, _HEAVY_KURTOSIS = 5.0, 50.0
"""From the first, ranks are tried, and from the second preferred. A normal column has 3."""
_ROWS_PER_COLUMN_FOR_FULL, _ROWS_PER_COLUMN_TO_TRY_FULL = 200, 10
"""A full metric has the square of the columns to fit, and so needs many rows for each."""
FEWEST_TERMS, MOST_TERMS = 100, 4_000
"""Between these, a term for each row. More terms tell more, but enlarge every unit."""
_FEWEST_OPEN_UNITS, _FEWEST_LIMITED_UNITS = 8, 4
"""Allowed however wide the table is: without `max_bytes`, and with it."""
_HALF_PRECISION_BYTES, _UNIT_BYTES = 2, 6
"""In a model file: for each value and, under `max_bytes`, for a unit's scales and biases."""
_BYTES_PER_TERM = 100
"""Of `max_bytes`, for each term or category kept: its name, and a value in each of some units."""
_OPEN_BYTES = 900_000
"""A size that we choose keeps the file under a megabyte."""


def scalings(problem: Problem) -> list[CentredScaling]:
    """The scalings worth trying, the likeliest first."""
    schema, values = problem.schema, problem.values
    positions = [schema.positions[each.name] for each in schema.columns if each.type == "numeric"]
    # Halves, so that no difference can overflow.
    lows, highs = (extreme.reduce(values.numbers)[positions] / 2 for extreme in (np.fmin, np.fmax))
    varies = highs > lows
    if not varies.any():
        return ["standard"]
    lows, ranges = lows[varies], (highs - lows)[varies]
    step = len(values) // min(_SAMPLE_ROWS, max(_SAMPLE_VALUES // len(lows), 200)) + 1
    sample = values.numbers[::step, np.array(positions)[varies]]
    relative = np.ma.masked_invalid((sample.astype(np.float64) / 2 - lows) / ranges)
    squares = np.square(relative - relative.mean(axis=0))
    variances = squares.mean(axis=0).filled(0) + 1e-100
    kurtosis = np.square(squares).mean(axis=0).filled(0) / np.square(variances)
    unevenness = np.ptp(np.log(ranges) + np.log(variances) / 2)

    # Many columns with much the same range, such as pixels, are probably in the same units.
    is_alike = ranges.max() / _ALIKE_RANGES < np.quantile(ranges, 0.2)
    if is_alike and len(ranges) >= _ALIKE_FROM_COLUMNS:
        return ["shared", "standard"] if unevenness > np.log(2) else ["shared"]
    # An outlier that the sample missed shows as a range far beyond the deviation.
    if (
        kurtosis.max() > min(_HEAVY_KURTOSIS, len(sample) / 2)
        or variances.min() < _LEAST_RELATIVE_DEVIATION**2
    ):
        return ["rank", "standard"]
    found: list[CentredScaling] = ["standard"]
    if kurtosis.max() > _NOTABLE_KURTOSIS:
        found.append("rank")
    # Closer deviations would change little, and farther ones would drown the narrow columns.
    if np.log(1.5) < unevenness < np.log(10):
        found.append("shared")
    return found


def metrics(problem: Problem) -> list[MetricForm]:
    """The metrics worth trying, the likeliest first."""
    width = problem.encoding.width
    rows_per_column = len(problem.labels) / max(width, 1)
    if width <= 1:
        return ["euclidean"]
    if rows_per_column >= _ROWS_PER_COLUMN_FOR_FULL and width <= MAX_RANK:
        return ["full", "diagonal"]
    if rows_per_column >= _ROWS_PER_COLUMN_TO_TRY_FULL:
        return ["euclidean", "diagonal", "full"]
    return ["euclidean", "diagonal"]


def most_terms(problem: Problem) -> int:
    """The default `max_terms`. It is low, since every unit holds a value for every term."""
    most = min(max(len(problem.labels), FEWEST_TERMS), MOST_TERMS)
    if problem.max_bytes is None:
        return most
    total = problem.max_bytes // _BYTES_PER_TERM
    return min(share_terms(problem.schema, problem.values, total) or most, most)


def most_units(problem: Problem, values_per_unit: int) -> int:
    """The largest size that we would choose, for units of `width + values_per_unit` values."""
    width = problem.encoding.width
    unit_bytes = _HALF_PRECISION_BYTES * (width + values_per_unit)
    # On a very wide table, a large file is better than too few units to tell the classes apart.
    fewest = min(max(len(problem.classes), _FEWEST_OPEN_UNITS), MAX_PARAMETERS // max(width, 1))
    most = max(_OPEN_BYTES // unit_bytes, fewest, 1)
    if problem.max_bytes is None:
        return most
    # A byte a value, and a few for each unit's scales and biases.
    affordable = problem.spare_bytes // (width + values_per_unit + _UNIT_BYTES)
    return min(most, max(affordable, _FEWEST_LIMITED_UNITS))
