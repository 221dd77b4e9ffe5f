"""Finds the pairs of categories, and the numbers that are codes, whose statistics would pay.

A grouping pays if the residuals r of an additive model agree within its groups g:

    agreement = sum_g (sum over distinct rows i, j of g of r_i r_j) / (n_g + m)

By chance that is zero on average, with a variance that is known.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from annealed_engine.features.base import TrainingRows
from annealed_engine.features.categories import UNKNOWN, Vocabulary
from annealed_engine.features.keys import Key, NumberCodes
from annealed_engine.features.statistics import (
    BLOCK_ROWS,
    JointStatistics,
    blank_table,
    summarised_classes,
)
from annealed_engine.numerics.arrays import Doubles, Indices

_SAMPLE_ROWS = 20_000
"""The rows on which pairs are judged. More would find weaker pairs, at a cost for each pair."""
_MOST_COLUMNS = 100
"""The columns of each type that are tried, which bounds the cost of the search on any table."""
_MOST_PAIRED = 24
"""Pairs grow with the square of the columns, so only those that tell most are paired."""
_MOST_GROUPINGS = 10
"""The pairs kept, strongest first. Each stores a table, and costs a look-up in every row."""
_MOST_COMBINATIONS = 2**31 // (_MOST_GROUPINGS + 1)
"""A file numbers the combinations of all groupings in 32 bits."""
_MOST_GROUPS = 50_000
"""The groups kept of an average grouping. The smallest are dropped, to bound the model file."""
_DEVIATIONS = 3.0
"""How far from chance a grouping must be. Chance lets about one in a thousand through."""
_PRIOR_ROWS = 4
"""m above, which keeps tiny groups from counting as much as large ones."""
_SMOOTH_BINS = 16
"""A number is a code if its values tell more than this many quantile bins do."""
_DAMPING = 0.7
"""Below 1, so that of correlated columns the first does not take all that they share."""


class _Agreement(NamedTuple):
    """A grouping's agreement, and how many standard deviations from chance that is."""

    amount: float
    deviations: float


class _Within(NamedTuple):
    """For each row, the size of its group and the mean product of two residuals in it."""

    sizes: Indices
    covariances: Doubles


def fit_joint_statistics(
    vocabularies: Sequence[Vocabulary], quantities: Sequence[str], rows: TrainingRows
) -> JointStatistics | None:
    """Statistics of the groupings that pay, if any does."""
    sample = _sample(rows)
    values, labels = rows.values.take(sample), rows.labels[sample]
    residuals = (labels == summarised_classes(rows)[:, None]).astype(np.float64)
    residuals -= residuals.mean(axis=1, keepdims=True)

    keys: list[Key] = [each for each in vocabularies[:_MOST_COLUMNS] if each.level_count > 1]
    levels = {key: key.positions_of(values) + 1 for key in keys}
    quantities = quantities[:_MOST_COLUMNS]
    bins = [_quantile_bins(values.column(name)) for name in quantities]
    few_levels = [levels[key] for key in keys if key.level_count <= _SMOOTH_BINS]
    plain = _backfit(residuals, bins + few_levels)

    found: dict[tuple[Key, Key], _Agreement] = {}
    for name in quantities:
        if _SMOOTH_BINS < NumberCodes.of(name, values).level_count < len(sample) / 2:
            key = NumberCodes.of(name, rows.values)
            own = key.positions_of(values) + 1
            if (agreement := _agreement(own, plain)).deviations > _DEVIATIONS:
                found[key, key], levels[key] = agreement, own
    paired = sorted(levels, key=lambda key: -_agreement(levels[key], residuals).amount)
    additive = _backfit(plain, list(levels.values()))
    within = {key: _covariances(levels[key], additive) for key in paired[:_MOST_PAIRED]}
    for first, second in combinations(paired[:_MOST_PAIRED], 2):
        if first.level_count * second.level_count <= _MOST_COMBINATIONS:
            both = levels[first].astype(np.int64) * (second.level_count + 1) + levels[second]
            # Fitting a column makes the residuals within its groups disagree, the more so the
            # smaller they are. A pair is measured against the finer of its two columns.
            is_finer = within[first].sizes <= within[second].sizes
            expected = np.where(is_finer, within[first].covariances, within[second].covariances)
            if (agreement := _agreement(both, additive, expected)).deviations > _DEVIATIONS:
                found[first, second] = agreement
    chosen = sorted(found, key=lambda pair: -found[pair].amount)[:_MOST_GROUPINGS]
    return _estimate(chosen, rows) if chosen else None


def _estimate(pairs: list[tuple[Key, Key]], rows: TrainingRows) -> JointStatistics:
    keys = list(dict.fromkeys(key for pair in pairs for key in pair))
    places = np.array([[keys.index(key) for key in pair] for pair in pairs])
    part = JointStatistics(*blank_table(rows), tuple(keys), places, np.zeros(0, np.intp))
    blocks = (part.combine(rows.values.take(some)) for some in rows.values.slices(BLOCK_ROWS))
    counted = [np.unique(each[each != UNKNOWN], return_counts=True) for each in blocks]
    codes, merged = np.unique(np.concatenate([each[0] for each in counted]), return_inverse=True)
    sizes = np.bincount(merged, np.concatenate([each[1] for each in counted]))
    codes = np.sort(codes[np.argsort(-sizes, kind="stable")[: _MOST_GROUPS * len(pairs)]])
    return replace(part, codes=codes).estimated(rows, len(codes))


def _sample(rows: TrainingRows) -> Indices:
    """One row of each split group, since copies agree whatever they are grouped by."""
    split_groups = np.arange(len(rows.values)) if rows.split_groups is None else rows.split_groups
    firsts = np.sort(np.unique(split_groups, return_index=True)[1])
    return firsts[:: (len(firsts) - 1) // _SAMPLE_ROWS + 1]


def _quantile_bins(numbers: NDArray[np.floating]) -> Indices:
    ordered = np.sort(numbers)
    edges = np.unique(ordered[np.arange(_SMOOTH_BINS) * len(ordered) // _SMOOTH_BINS])
    return edges.searchsorted(numbers)


def _backfit(residuals: Doubles, groupings: Sequence[Indices]) -> Doubles:
    """What is left after two damped rounds of taking out each grouping's shrunken means."""
    residuals = residuals.copy()
    for groups in [*groupings, *groupings]:
        shares = _DAMPING / (np.bincount(groups) + 2 * _PRIOR_ROWS)
        for own in residuals:
            own -= (np.bincount(groups, own) * shares)[groups]
    return residuals


def _covariances(groups: Indices, residuals: Doubles) -> _Within:
    sizes = np.bincount(groups)
    products = sum(np.bincount(groups, r) ** 2 - np.bincount(groups, r * r) for r in residuals)
    return _Within(sizes[groups], (products / np.maximum(sizes * (sizes - 1), 1))[groups])


def _agreement(groups: Indices, residuals: Doubles, expected: Doubles | None = None) -> _Agreement:
    # Renumbering takes a sort, which pays only if most numbers are unused.
    if groups.max() > 4 * len(groups):
        groups = np.unique(groups, return_inverse=True)[1]
    sizes = np.bincount(groups)
    shares = 1 / (sizes + _PRIOR_ROWS)
    amount = 0.0 if expected is None else -float(expected @ ((sizes - 1) * shares)[groups])
    variance, scale = 1e-24, 1e-12
    for own in residuals:
        square = own * own
        sums, squares, fourths = (np.bincount(groups, x) for x in (own, square, square * square))
        amount += float((sums * sums - squares) @ shares)
        variances = np.maximum(squares * squares - fourths, 0) * (shares * shares)
        variance += 2 * float(variances.sum())
        scale += float(np.sqrt(variances).sum())
    # Over few groups the amount is skewed like a chi-square, which a cube root makes normal
    # (Wilson and Hilferty, 1931).
    spread = variance / (9 * scale * scale)
    deviations = (np.cbrt(1 + amount / scale) - 1 + spread) / np.sqrt(spread)
    return _Agreement(amount, float(deviations))
