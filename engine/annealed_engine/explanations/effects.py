"""Each column's effect across its range: partial dependence (Friedman, 2001) in log odds.

    effect(v) = mean over rows of logit P(label | the row, with the column set to v), centred

Every value is tried on the same rows, so a few of them give the curve's shape.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from annealed_engine.classifier.fitted import Classifier
from annealed_engine.columns.reading import Column
from annealed_engine.columns.values import MISSING, Values
from annealed_engine.explanations.sources import column_cells, write_cell
from annealed_engine.features.ranks import balanced_shares
from annealed_engine.numerics.arrays import Doubles
from annealed_engine.numerics.softmax import shift

MOST_COLUMNS, MOST_POINTS = 30, 16
"""Each point of each column's curve costs a prediction for every sampled row."""
_COUNTED_ROWS = 20_000
"""The sample that places a curve's points, and gives the share of the rows at each."""
_FEWEST_ROWS, _MOST_ROWS = 8, 128
"""Rows that a curve averages over, as the budget allows. Fewer make it depend on the draw."""
_BUDGET_US = 150_000
"""The nominal time that all the predictions may take, which is a few percent of a quick job."""
_TAIL = 0.01
"""The share of rows at either end that a curve leaves out, since outliers would flatten it."""
_LOWEST_LOGIT = -30.0
"""Keeps the odds of the other classes above rounding, so that log odds stay finite."""


class _Grid(NamedTuple):
    """The values at which a column is tried, as numbers or codes; a gap comes last."""

    column: Column
    cells: NDArray[Any]
    shares: Doubles


def column_effects(classifier: Classifier, values: Values) -> list[dict[str, Any]]:
    """The curves of the most important columns other than text, as JSON values."""
    if not len(values):
        return []
    columns = [each for each in classifier.schema.columns if each.type != "text"]
    columns.sort(key=lambda each: -classifier.importance.get(each.name, 0))
    rng = np.random.default_rng(classifier.settings.seed)
    counted = np.sort(rng.choice(len(values), min(len(values), _COUNTED_ROWS), replace=False))
    grids = [_grid(column, values, counted) for column in columns[:MOST_COLUMNS]]
    row_us = sum(len(each.cells) for each in grids) * classifier.ensemble.row_microseconds
    count = int(np.clip(_BUDGET_US / (row_us + 1), _FEWEST_ROWS, _MOST_ROWS))
    rows = rng.permutation(counted)[:count]
    return [_curve(classifier, values, rows, each) for each in grids]


def _grid(column: Column, values: Values, rows: NDArray[np.intp]) -> _Grid:
    held = column_cells(column, values)[rows]
    if column.is_quantity:
        present, gap = np.sort(held[~np.isnan(held)]), np.nan
        cells = _spread(present)
        bounds = present.searchsorted(cells[:-1] / 2 + cells[1:] / 2, "right")
        counts = np.diff([0, *bounds, len(present)])[: len(cells)]
    else:
        present, gap = held[held != MISSING], MISSING
        cells, counts = np.unique(present, return_counts=True)
        commonest = np.argsort(-counts, kind="stable")[:MOST_POINTS]
        cells, counts = cells[commonest], counts[commonest]
    if gaps := len(rows) - len(present):
        cells, counts = np.append(cells, np.array(gap, cells.dtype)), np.append(counts, gaps)
    return _Grid(column, cells, counts / len(rows))


def _spread(ordered: NDArray[Any]) -> NDArray[Any]:
    """Values that the column has, from its low end to its high end."""
    if len(distinct := np.unique(ordered)) <= MOST_POINTS:
        return distinct
    tail = int(_TAIL * len(ordered))
    distinct, shares = balanced_shares(ordered[tail : len(ordered) - tail])
    covered = np.cumsum(shares)
    places = covered.searchsorted(np.linspace(covered[0], 1, MOST_POINTS))
    return np.unique(distinct.take(places, mode="clip"))


def _curve(
    classifier: Classifier, values: Values, rows: NDArray[np.intp], grid: _Grid
) -> dict[str, Any]:
    column, cells, shares = grid
    tried = values.take(np.tile(rows, len(cells)))
    column_cells(column, tried)[:] = cells.repeat(len(rows))
    curves = _log_odds(classifier, tried).reshape(-1, len(cells), len(rows)).mean(axis=2).T
    curves -= shares @ curves / shares.sum()
    label = classifier.positive
    if label is None:
        moved = shares @ np.abs(curves)
        moved[classifier.ensemble.absent] = -1
        label = int(moved.argmax())
    if column.type == "numeric":
        cells = cells.astype(str).astype(float)  # Through its text, a float32 gains no digits.
    points = [
        {"effect": round(effect, 4) + 0.0, "share": round(share, 5)}  # -0 + 0 is 0
        for effect, share in zip(curves[:, label].tolist(), shares.tolist(), strict=True)
    ]
    shown = [write_cell(column, cell, values) for cell in cells]
    directions = classifier.settings.features.directions(classifier.schema.names)
    return {
        "column": column.name,
        "type": column.type,
        "label": classifier.classes[label],
        "monotone": directions.get(column.name),
        "points": [{"value": x} | y for x, y in zip(shown, points, strict=True) if x is not None],
        "missing": points[-1] if shown[-1] is None else None,
    }


def _log_odds(classifier: Classifier, values: Values) -> Doubles:
    """The log odds of each class against all the others: (classes, rows)."""
    calibration, scores = classifier.calibration, classifier.scores(values)
    logits = np.multiply(scores.T, calibration.sharpness, dtype=np.float64, order="C")
    logits += calibration.bias[:, None]
    shift(logits, axis=0, floor=_LOWEST_LOGIT)
    odds = np.exp(logits)
    return np.asarray(logits - np.log(odds.sum(axis=0) - odds))
