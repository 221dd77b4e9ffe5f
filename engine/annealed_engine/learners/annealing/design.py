"""How one structure is annealed: where it starts, how it takes a stage, and how it ends."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import numpy as np

from annealed_engine.learners.annealing.descent import descend
from annealed_engine.learners.annealing.free_energy import Loss, OutputCosts, RowMeans, row_means
from annealed_engine.learners.annealing.network import Network
from annealed_engine.learners.annealing.objective import BlockMapper, Objective
from annealed_engine.learners.annealing.options import OptionsT
from annealed_engine.learners.annealing.schedule import Exchanges, Stage
from annealed_engine.learners.annealing.training_set import TrainingSet
from annealed_engine.numerics.arrays import Floats, Indices
from annealed_engine.numerics.blocks import add_up, row_blocks
from annealed_engine.numerics.precision import half_precision
from annealed_engine.structures.mlp import Mlp
from annealed_engine.structures.prototype import Prototypes
from annealed_engine.structures.rbf import Rbf

StructureT = TypeVar("StructureT", Prototypes, Rbf, Mlp)

_TINY_TABLE = 180
"""Up to so many rows, cross-entropy has full weight. It then fades with the square of the rows."""
_FADED_ROWS = 5 * _TINY_TABLE
"""Its weight is then a twenty-fifth, and no longer repays working it out at every step."""


@dataclass(frozen=True, eq=False)
class State(Generic[StructureT]):
    """A structure, with what was measured of it on the sample."""

    structure: StructureT
    means: RowMeans


class Design(ABC, Generic[StructureT, OptionsT]):
    """How one kind of structure is annealed, on one training set under one set of options."""

    large_fields: tuple[str, ...] = ()
    """The structure's arrays that take most of its file."""
    pooling_sharpness = 1.0
    from_centroid = False
    exchanges = Exchanges()
    held_out_scores: Floats | None = None
    """As in `Fit`, after the last stage."""

    def __init__(self, data: TrainingSet, options: OptionsT, mapper: BlockMapper) -> None:
        self.data, self.options, self.mapper = data, options, mapper

    @property
    def cross_entropy_weight(self) -> float:
        """How much cross-entropy to keep while annealing.

        The free energy heeds only the rows near a boundary, and a small table has too few of them.
        """
        rows = len(self.data.rows)
        return min((_TINY_TABLE / rows) ** 2, 1.0) if rows < _FADED_ROWS else 0.0

    @abstractmethod
    def seed(self, rng: np.random.Generator) -> StructureT:
        """The cold start."""

    @abstractmethod
    def network(self, state: State[StructureT], rng: np.random.Generator) -> Network[StructureT]:
        """The structure, ready for descent."""

    def adapt(
        self, structure: StructureT, positions: Indices, rng: np.random.Generator
    ) -> StructureT | None:
        """A warm start from a structure fitted under other options, if it can serve as one.

        Each column of `data` stands at `positions` among the structure's own, or is new at -1.
        """
        return None

    def take_stage(
        self, state: State[StructureT], stage: Stage, rng: np.random.Generator
    ) -> State[StructureT]:
        """The state after one stage. A design that plans `exchanges` must make them here."""
        return self.assess(self.descend(self.objective(stage.beta, state, rng), stage, rng))

    def objective(
        self, beta: float | None, state: State[StructureT], rng: np.random.Generator
    ) -> Objective[StructureT]:
        """The penalised free energy at `beta` or, without one, the penalised cross-entropy."""
        loss = Loss(self._output_costs(state.structure), beta, self.cross_entropy_weight)
        return Objective(self.network(state, rng), loss, self.data.rows, self.mapper)

    def descend(
        self, objective: Objective[StructureT], stage: Stage, rng: np.random.Generator
    ) -> StructureT:
        """The structure at the end of one stage."""
        return objective.structure(descend(objective, stage, rng))

    def assess(self, structure: StructureT) -> State[StructureT]:
        """The structure with its mean entropy, cost and error on the sample."""
        sample, outputs = self.data.sample, self._output_costs(structure)

        def visit(block: slice) -> RowMeans:
            rows = sample.take(block)
            return row_means(structure.scores(rows.matrix), rows.labels, rows.weights, outputs)

        blocks = row_blocks(len(sample), structure.units)
        return State(structure, RowMeans(*map(float, add_up(self.mapper.map(visit, blocks)))))

    def describe(self, structure: StructureT) -> dict[str, int]:
        """What the trace says of the structure after a stage."""
        return {"units": structure.units}

    def clip_to_data(self, structure: StructureT) -> StructureT:
        """Bring what users will read within the range of the data."""
        return structure

    def quantise(self, structure: StructureT) -> StructureT:
        """Round `large_fields` to half precision, in which a file can then keep them."""
        halved: Any = {name: half_precision(getattr(structure, name)) for name in self.large_fields}
        return replace(structure, **halved)

    def finish(self, structure: StructureT) -> StructureT:
        """The structure as it is stored, after the last stage."""
        return structure

    def _output_costs(self, structure: StructureT) -> OutputCosts:
        return OutputCosts(structure.output_classes, self.data.costs, self.pooling_sharpness)
