"""The encoders that trees and layered networks use, and the style that combines them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from annealed_engine.features.base import Part, TrainingRows
from annealed_engine.features.categories import MAX_CATEGORIES, Vocabulary, fit_categories
from annealed_engine.features.dates import fit_dates
from annealed_engine.features.encoders import Assignment, EncodingStyle, calendar, scaled, tf_idf
from annealed_engine.features.interactions import fit_joint_statistics
from annealed_engine.features.numbers import fit_numbers
from annealed_engine.features.ramps import fit_ramps
from annealed_engine.features.statistics import CategoryStatistics, blank_table

_MOST_RAMPS, _MOST_INDICATORS = 16, 30
"""The most for one column. More follow it more closely, but each widens the matrix."""
_MOST_WIDTH, _MOST_VALUES = 1_000, 120_000_000
"""A wide or a long table gets fewer ramps and indicators, so that its matrix stays within these."""
_FEW_LEVELS = 6
"""Up to so many categories, their indicators say all that statistics could."""
_MOST_TERMS = 200
"""The terms kept of a text. Dense models gain little from more, which maximum entropy reads."""


def tabular_style(*, ramps: bool, interactions: bool, max_terms: int | None) -> EncodingStyle:
    encoders = (
        Assignment(ramped_numbers if ramps else scaled, "numeric"),
        Assignment(ramped_dates if ramps else calendar, "datetime"),
        Assignment(category_statistics, "categorical"),
        *([Assignment(joint_statistics)] * interactions),
        Assignment(common_terms, "text"),
    )
    return EncodingStyle(encoders=encoders, max_terms=max_terms)


def ramped_numbers(names: Sequence[str], rows: TrainingRows, _: EncodingStyle) -> Iterator[Part]:
    numbers = fit_numbers(names, rows.values, "standard", robust=True)
    # The number itself takes a column, and a knot at the centre may split a ramp.
    yield fit_ramps(numbers, rows.values, max(_affordable(_MOST_RAMPS + 2, rows) - 2, 1))


def ramped_dates(names: Sequence[str], rows: TrainingRows, style: EncodingStyle) -> Iterator[Part]:
    dates = fit_dates(names, rows.values, style.monotone)
    yield fit_ramps(dates, rows.values, _affordable(_MOST_RAMPS, rows) // 2)


def category_statistics(
    names: Sequence[str], rows: TrainingRows, style: EncodingStyle
) -> Iterator[Part]:
    vocabularies = _vocabularies(names, rows, style)
    counts = np.array([len(each.levels) for each in vocabularies])
    most = _affordable(_MOST_INDICATORS, rows)
    summarised = np.flatnonzero(counts > min(_FEW_LEVELS, most))
    part = CategoryStatistics(*blank_table(rows), vocabularies, counts.clip(max=most), summarised)
    yield part.estimated(rows, int(counts[summarised].sum()))


def joint_statistics(
    names: Sequence[str], rows: TrainingRows, style: EncodingStyle
) -> Iterator[Part]:
    types = {column.name: column.type for column in rows.schema.columns}
    quantities = [
        name for name in names if name in rows.values.positions and name not in style.monotone
    ]
    categories = [name for name in names if types[name] == "categorical"]
    if part := fit_joint_statistics(_vocabularies(categories, rows, style), quantities, rows):
        yield part


def common_terms(names: Sequence[str], rows: TrainingRows, style: EncodingStyle) -> Iterator[Part]:
    return tf_idf(names, rows, replace(style, max_terms=style.max_terms or _MOST_TERMS))


def _vocabularies(
    names: Sequence[str], rows: TrainingRows, style: EncodingStyle
) -> tuple[Vocabulary, ...]:
    return fit_categories(names, rows.values, style.max_terms or MAX_CATEGORIES, 1).vocabularies


def _affordable(wanted: int, rows: TrainingRows) -> int:
    """How many encoded columns each of the table's columns may have."""
    width = min(_MOST_WIDTH, _MOST_VALUES // len(rows.values))
    return max(min(wanted, width // len(rows.schema.columns)), 1)
