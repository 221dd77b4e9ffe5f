"""Columns that give the label away.

With the rows sorted by such a column, neighbours almost always share their label. The test
compares how often they differ with how often two rows drawn at random would.
"""

from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from annealed_engine.columns.names import listing
from annealed_engine.columns.reading import Column
from annealed_engine.columns.schema import Schema
from annealed_engine.columns.table import STRIP
from annealed_engine.columns.values import Values
from annealed_engine.errors import Notice
from annealed_engine.numerics.arrays import Flags, Indices

_MOST_ROWS = 4000
_MOST_CELLS = 2_000_000
"""The sample of rows, smaller in a wide table: a column that gives the label away shows in few."""
_FEWEST_CHANGES = 10
"""Chance must change the label this often among the neighbours, or its absence proves nothing."""
_TOLERANCE = 0.03
"""The share of those changes that a leak may still have, as from a few wrong labels."""
_MOST_FRACTIONAL_CODES = 10
"""A column of fractions with more distinct values holds measurements, not codes."""


def find_leaks(schema: Schema, values: Values, codes: Indices, identities: Indices) -> list[Notice]:
    """Rows with one of `identities` are copies, which share a label whatever the columns say."""
    labelled = np.flatnonzero(codes >= 0)
    labelled = labelled[np.unique(identities[labelled], return_index=True)[1]]
    size = min(len(labelled), _MOST_ROWS, max(_MOST_CELLS // max(len(schema.columns), 1), 200))
    rows = np.random.default_rng(0).choice(labelled, size, replace=False)
    labels, sample = codes[rows], values.take(rows)
    shares = np.bincount(labels) / max(size, 1)
    chance = 1 - float(shares @ shares)
    leaks: list[Column] = []
    for start in range(0, len(schema.quantities), STRIP):
        keys = sample.numbers[:, start : start + STRIP].T.copy()
        keys[np.isnan(keys)] = np.inf
        separates = _separates(keys, labels, chance, ordered=True)
        leaks += compress(schema.quantities[start : start + STRIP], separates)
    for column in schema.words:
        levels = sample.strings[column.name].codes[None]
        if column.type != "text" and _separates(levels, labels, chance, ordered=False)[0]:
            leaks.append(column)
    if not leaks:
        return []
    names = [column.name for column in leaks]
    detail = (
        f"The label follows almost without error from {listing(names)} alone. If that is not known "
        "at the time of a prediction, leave it out with features.exclude."
    )
    return [Notice("possible_leak", detail)]


def _separates(keys: NDArray[Any], labels: Indices, chance: float, *, ordered: bool) -> Flags:
    """For each row of `keys`, which is a column of the table."""
    sorted_keys, sorted_labels = np.sort(keys), labels[keys.argsort()]
    changes = sorted_labels[:, 1:] != sorted_labels[:, :-1]
    tied = sorted_keys[:, 1:] == sorted_keys[:, :-1]
    ties, neighbours = tied.sum(axis=1), tied.shape[1]
    unavoidable = np.count_nonzero(np.bincount(labels)) - 1
    # A measurement that recurs exactly marks one thing seen again, and is no code for the label.
    is_code = (keys == keys.round()).all(axis=1) | (neighbours - ties < _MOST_FRACTIONAL_CODES)
    by_ties = (ties >= neighbours / 2) & is_code
    pairs = np.where(by_ties, ties, neighbours - ties)
    changed = np.where(by_ties, (changes & tied).sum(axis=1), changes.sum(axis=1) - unavoidable)
    is_telling = (by_ties | ordered) & (chance * pairs >= _FEWEST_CHANGES)
    separates: Flags = is_telling & (changed <= _TOLERANCE * chance * pairs)
    return separates
