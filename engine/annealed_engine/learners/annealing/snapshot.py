"""Pictures of a classifier of two numeric columns, for watching it anneal."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from annealed_engine.columns.values import Values
from annealed_engine.learners.base import Problem
from annealed_engine.numerics.arrays import Doubles, Indices
from annealed_engine.structures.base import Structure

GRID = 40
"""Points along each axis. A snapshot scores and stores the square of this."""
_MOST_PROTOTYPES = 200
"""More would hide the regions, and swell every step of the trace."""
_DOTS, _FEWEST_DOTS = 600, 20
"""In all, and of one class: enough to show shapes, in a few kB for each step."""
_DOT_STEPS = 250
"""Along an axis: about two pixels, so that a trace keeps no row exactly."""
_TAIL = 0.02
"""The share of a class, at either end, that may be outliers."""


def snapshot_maker(problem: Problem) -> Callable[[Structure], dict[str, Any]] | None:
    """The function that gives a step its `snapshot`, if the table can be drawn.

    `regions` holds class indices: a list for each y, ascending, of one for each x.
    `dots` are rows as [x, y, class index], with x and y as shares of the bounds.
    """
    schema = problem.schema
    if [column.type for column in schema.columns] != ["numeric"] * 2 or schema.sparse_width:
        return None
    real = problem.real
    rows = np.column_stack([real.values.column(name) for name in schema.names]).astype(float)
    is_whole = ~np.isnan(rows).any(axis=1)
    if not is_whole.any():
        return None
    rows, labels = rows[is_whole], real.labels[is_whole]
    classes = {int(label): np.flatnonzero(labels == label) for label in np.unique(labels)}
    bounds = [_bulk(cells, classes) for cells in rows.T]
    if not np.isfinite([high - low for low, high in bounds]).all():
        return None
    axes = np.meshgrid(*(np.linspace(low, high, GRID) for low, high in bounds))
    points = Values(np.stack(axes, axis=-1).reshape(-1, 2), schema.positions)
    grid, dots = problem.encoding.transform(points), _dots(rows, classes, bounds)

    def snapshot(structure: Structure) -> dict[str, Any]:
        winners = structure.output_classes[structure.scores(grid).argmax(axis=1)]
        prototypes = []
        if (own := structure.prototypes) is not None and len(own.centres) <= _MOST_PROTOTYPES:
            decoded = problem.encoding.decode(own.centres)
            prototypes = [
                {"label": problem.classes[label], "values": [row[name] for name in schema.names]}
                for label, row in zip(structure.output_classes, decoded, strict=True)
            ]
        return {
            "columns": list(schema.names),
            "bounds": bounds,
            "classes": list(problem.classes),
            "prototypes": prototypes,
            "regions": winners.reshape(GRID, GRID).tolist(),
            "dots": dots,
        }

    return snapshot


def _bulk(cells: Doubles, classes: Mapping[int, Indices]) -> list[float]:
    """The range that holds every class, without the values that lie far from them all."""
    groups = [cells[rows] for rows in classes.values()]
    low = min(float(np.quantile(group, _TAIL, method="higher")) for group in groups)
    high = max(float(np.quantile(group, 1 - _TAIL, method="lower")) for group in groups)
    if low < high:
        reach = (high - low) / 2
        cells = cells[(cells >= low - reach) & (cells <= high + reach)]
    low, high = float(cells.min()), float(cells.max())
    return [low, high] if low < high else [low - 1, high + 1]


def _dots(
    rows: Doubles, classes: Mapping[int, Indices], bounds: list[list[float]]
) -> list[list[float]]:
    """Some rows of every class, from all through the table."""
    low, high = np.transpose(bounds)
    is_inside = ((rows >= low) & (rows <= high)).all(axis=1)
    dots = []
    for label, own in classes.items():
        inside = own[is_inside[own]]
        count = min(len(inside), max(_DOTS * len(own) // len(rows), _FEWEST_DOTS))
        shown = rows[inside[np.linspace(0, len(inside) - 1, count).astype(int)]]
        shares = np.round((shown - low) / (high - low) * _DOT_STEPS) / _DOT_STEPS
        dots += [[x, y, label] for x, y in shares.tolist()]
    return dots
