"""Finds repeated rows, so that a split never scores a model on a copy of a training row."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from annealed_engine.columns.schema import Schema
from annealed_engine.columns.table import TableSource
from annealed_engine.columns.values import MISSING, Strings, Values
from annealed_engine.errors import InvalidData, Notice
from annealed_engine.numerics.arrays import Flags, Indices
from annealed_engine.numerics.blocks import BLOCK_VALUES
from annealed_engine.selection.examples import Examples

_SAMPLE_ROWS = 20_000
"""Plenty to tell how often two cells of a column agree, and few enough to sort quickly."""
_CHANCE_TWINS = 1.0
"""Rows coincide by chance if each is expected to have this many twins."""
_CODE_ROWS = 5
"""A value with this many rows is a category or a code. Tables are seldom copied so often."""
_LEAK_DEVIATIONS = 4
"""Chance all but never gives so many more copies than expected."""

Hashes = NDArray[np.uint64]


def identify_rows(schema: Schema, values: Values) -> Indices:
    """A number per row, from 0, shared by the rows that are copies of each other.

    Where columns have so few values that rows coincide by chance, new rows will coincide with
    training rows too. Such rows are separate observations, and each gets its own number.
    """
    _, first, identities = np.unique(_hash_rows(values), return_index=True, return_inverse=True)
    if len(first) == len(values) or _repeats_by_chance(schema, values):
        return np.arange(len(values))
    # Numbered as they first appear, since a hash depends on how the levels were coded.
    return np.argsort(np.argsort(first))[identities]


def without_copies(
    schema: Schema, validation: Examples, training: Examples
) -> tuple[Examples, list[Notice]]:
    """The validation rows that are no copies of training rows, unless rows coincide by chance."""
    known, values = training.values, validation.values
    if _repeats_by_chance(schema, known):
        return validation, []
    is_copy = np.isin(_hash_like(values, known), _hash_rows(known))
    if not is_copy.any():
        return validation, []
    if is_copy.all():
        raise InvalidData(
            "validation_overlap",
            "Every row of the validation dataset is a copy of a training row, so it cannot show "
            "how the model does on new ones. Give other rows, or leave out validation.dataset_id.",
        )
    detail = (
        f"{is_copy.sum():,} of {len(validation):,} validation rows were skipped: they are copies "
        "of training rows, and would favour a model that learns rows by heart."
    )
    return validation.take(np.flatnonzero(~is_copy)), [Notice("validation_overlap", detail)]


def find_leaked(schema: Schema, source: TableSource, known: Values) -> Flags:
    """The rows of `source` that copy `known` rows, if there are more than new rows would have.

    A new row has a twin among the known ones about as often as a known row does.
    """
    hashes, counts = np.unique(_hash_rows(known), return_counts=True)
    theirs = [_hash_like(schema.parse(table), known) for table in schema.batches(source)]
    is_copy = np.isin(np.concatenate(theirs), hashes)
    expected = len(is_copy) * counts[counts > 1].sum() / len(known)
    deviation = np.sqrt(1 + expected * (1 + len(is_copy) / len(known)))
    is_leak = is_copy.sum() > expected + _LEAK_DEVIATIONS * deviation
    return is_copy if is_leak else np.zeros_like(is_copy)


def _hash_like(values: Values, known: Values) -> Hashes:
    strings = {name: _recoded(values.strings[name], own) for name, own in known.strings.items()}
    return _hash_rows(replace(values, strings=strings))


def _recoded(column: Strings, model: Strings) -> Strings:
    """With the codes of `model`; levels that it lacks share one further code."""
    known = {level: code for code, level in enumerate(model.levels)}
    codes = np.array([*(known.get(level, len(known)) for level in column.levels), MISSING])
    return Strings(codes[column.codes], [*model.levels, ""])


def _repeats_by_chance(schema: Schema, values: Values) -> bool:
    """Whether a row would be expected to have a twin even if the columns were independent."""
    if schema.sparse_width or any(column.type == "text" for column in schema.columns):
        return False
    sample = values.sample(_SAMPLE_ROWS)
    categories = [column.codes for column in sample.strings.values()]
    columns = _independent([*sample.numbers.T, *categories], categories)
    twins = float(len(values))
    for cells in columns:
        counts = np.unique(cells, return_counts=True)[1]
        twins *= float(counts @ (counts - 1)) / max(len(cells) * (len(cells) - 1), 1)
        if twins < _CHANCE_TWINS:
            return False
    # A category teaches nothing but by recurring, so its repeats are what there is to learn.
    if len(columns) > 1 or categories:
        return True
    # A lone number of many values has twins whenever the table was merely copied.
    is_code = np.array_equal(cells, cells.round(), equal_nan=True) and twins >= _CODE_ROWS - 1
    return bool(is_code or len(counts) ** 2 < len(values))


def _independent(columns: list[NDArray[Any]], categories: list[Indices]) -> list[NDArray[Any]]:
    """Without those that the finest category settles, as a department does its floor."""
    if not categories:
        return columns
    finest = max(categories, key=lambda codes: len(np.unique(codes)))
    _, first, levels = np.unique(finest, return_index=True, return_inverse=True)
    if len(finest) < _CODE_ROWS * len(first):
        return columns
    free = (c for c in columns if not np.array_equal(c[first][levels], c, equal_nan=True))
    return [finest, *free]


def _hash_rows(values: Values) -> Hashes:
    hashes = np.zeros(len(values), dtype=np.uint64)
    width = values.numbers.shape[1]
    for rows in values.slices(BLOCK_VALUES // max(width, 1) + 1):
        hashes[rows] = _hash_cells(values.numbers[rows], np.arange(width)).sum(axis=1)
    for position, column in enumerate(values.strings.values(), start=width):
        hashes += _hash_cells(column.codes, np.array([position]))
    if (block := values.sparse) is not None:
        for rows in values.slices(_SAMPLE_ROWS):
            part = block[rows]
            totals = np.zeros(part.nnz + 1, dtype=np.uint64)
            np.cumsum(_hash_cells(part.data, -1 - part.indices), out=totals[1:])
            hashes[rows] += np.diff(totals[part.indptr])
    return hashes


def _hash_cells(cells: NDArray[Any], positions: Indices) -> Hashes:
    # Adding zero makes -0.0 and 0.0 one value.
    bits = np.add(cells, 0.0, dtype=np.float64).view(np.uint64)
    bits += _mix(positions.astype(np.uint64) + np.uint64(1))
    return _mix(bits)


def _mix(bits: Hashes) -> Hashes:
    """Spread every bit over the whole word, in place."""
    for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        bits ^= bits >> np.uint64(31)
        bits *= np.uint64(multiplier)
    return bits
