"""Pictures of a classifier of two numeric columns, for watching it anneal."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from annealed_engine.columns.values import Values
from annealed_engine.learners.base import Problem
from annealed_engine.numerics.arrays import Matrix
from annealed_engine.structures.base import Structure
from annealed_engine.structures.prototype import Prototypes

GRID = 40
_MOST_PROTOTYPES = 200


@dataclass(frozen=True, eq=False)
class SnapshotGrid:
    """Points that span the two columns, encoded once for all the snapshots of a fit."""

    problem: Problem
    bounds: list[list[float]]
    grid: Matrix

    @classmethod
    def of(cls, problem: Problem) -> "SnapshotGrid | None":
        schema = problem.schema
        if [column.type for column in schema.columns] != ["numeric"] * 2 or schema.sparse_width:
            return None
        columns = [problem.values.column(name) for name in schema.names]
        bounds = [[float(np.fmin.reduce(cells)), float(np.fmax.reduce(cells))] for cells in columns]
        if not np.isfinite([high - low for low, high in bounds]).all():
            return None
        axes = np.meshgrid(*(np.linspace(low, high, GRID) for low, high in bounds))
        points = Values(np.stack(axes, axis=-1).reshape(-1, 2), schema.positions)
        return cls(problem, bounds, problem.encoding.transform(points))

    def snapshot(self, structure: Structure) -> dict[str, Any]:
        """A step's `snapshot`.

        `regions` holds class indices: a list for each y, ascending, of one for each x.
        """
        names, classes = self.problem.schema.names, self.problem.classes
        winners = structure.cell_classes[structure.scores(self.grid).argmax(axis=1)]
        prototypes = []
        if isinstance(structure, Prototypes) and structure.units <= _MOST_PROTOTYPES:
            rows = self.problem.encoding.decode(structure.centres)
            prototypes = [
                {"label": classes[label], "values": [row[name] for name in names]}
                for label, row in zip(structure.cell_classes, rows, strict=True)
            ]
        return {
            "columns": list(names),
            "bounds": self.bounds,
            "classes": list(classes),
            "prototypes": prototypes,
            "regions": winners.reshape(GRID, GRID).tolist(),
        }
