"""The annealing loop: minimise the free energy, lower the temperature, repeat.

A run is a list of stages. Each takes a structure to a structure, and draws its random numbers
from the seed and its own place in the list, so a run resumed between two stages ends exactly as
if it had never stopped.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic, TypeVar

import numpy as np

from annealed_engine.learners.annealing.descent import descend
from annealed_engine.learners.annealing.free_energy import Loss, OutputCosts, RowMeans, row_means
from annealed_engine.learners.annealing.network import Network
from annealed_engine.learners.annealing.objective import BlockMapper, Objective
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


class Design(ABC, Generic[StructureT]):
    """How one kind of structure is annealed, on one training set under one set of options."""

    data: TrainingSet
    large_fields: tuple[str, ...] = ()
    """The structure's arrays that take most of its file."""
    pooling_sharpness = 1.0
    from_centroid = False
    exchanges = Exchanges()
    held_out_scores: Floats | None = None
    """As in `Fit`, after the last stage."""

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

    def quantise(self, structure: StructureT) -> StructureT:
        """Round `large_fields` to half precision, in which a file can then keep them."""
        halved: Any = {name: half_precision(getattr(structure, name)) for name in self.large_fields}
        return replace(structure, **halved)

    def adapt(
        self, structure: StructureT, positions: Indices, rng: np.random.Generator
    ) -> StructureT | None:
        """A warm start from a structure fitted under other options, if it can serve as one.

        Each column of `data` stands at `positions` among the structure's own, or is new at -1.
        """
        return None

    def descend(
        self, objective: Objective[StructureT], stage: Stage, rng: np.random.Generator
    ) -> StructureT:
        """The structure at the end of one stage."""
        return objective.structure(descend(objective, stage, rng))

    def summary(self) -> dict[str, int]:
        """What the last stage adds to its step of the trace."""
        return {}

    def clip_to_data(self, structure: StructureT) -> StructureT:
        """Bring what users will read within the range of the data."""
        return structure

    def exchange(
        self,
        state: State[StructureT],
        refit: Callable[[State[StructureT]], State[StructureT]],
        rng: np.random.Generator,
    ) -> State[StructureT]:
        """A rival to `state`, with some of its units moved to other places."""
        return state

    def count_units(self, structure: StructureT) -> int:
        """The units that the trace reports."""
        return structure.units

    def finish(self, structure: StructureT, mapper: BlockMapper) -> StructureT:
        """The structure as it is stored, after the last stage."""
        return structure


def assess(
    structure: StructureT, design: Design[StructureT], mapper: BlockMapper
) -> State[StructureT]:
    """The structure with its mean entropy, cost and error on the sample."""
    sample = design.data.sample
    outputs = OutputCosts(structure.output_classes, design.data.costs, design.pooling_sharpness)

    def visit(block: slice) -> RowMeans:
        rows = sample.take(block)
        return row_means(structure.scores(rows.matrix), rows.labels, rows.weights, outputs)

    blocks = row_blocks(len(sample), structure.units)
    return State(structure, RowMeans(*map(float, add_up(mapper.map(visit, blocks)))))


def objective_at(
    beta: float | None,
    state: State[StructureT],
    design: Design[StructureT],
    mapper: BlockMapper,
    rng: np.random.Generator,
) -> Objective[StructureT]:
    """The penalised free energy at `beta` or, without one, the penalised cross-entropy."""
    outputs = OutputCosts(
        state.structure.output_classes, design.data.costs, design.pooling_sharpness
    )
    loss = Loss(outputs, beta, design.cross_entropy_weight)
    return Objective(design.network(state, rng), loss, design.data.rows, mapper)


def anneal(
    design: Design[StructureT],
    state: State[StructureT],
    stages: Sequence[Stage],
    mapper: BlockMapper,
    seed: int,
    done: int = 0,
) -> Iterator[tuple[Stage, State[StructureT]]]:
    """Yield the state after each stage, leaving out the first `done`."""
    for number, stage in list(enumerate(stages))[done:]:
        rng = np.random.default_rng([seed, 1, number])
        refit = partial(_refit, design=design, stage=stage, mapper=mapper, rng=rng)
        if stage.exchange:
            rival, beta = design.exchange(state, refit, rng), stage.beta or math.inf
            if rival.means.free_energy(beta) < state.means.free_energy(beta):
                state = rival
        else:
            state = refit(state)
        yield stage, state


def _refit(
    state: State[StructureT],
    design: Design[StructureT],
    stage: Stage,
    mapper: BlockMapper,
    rng: np.random.Generator,
) -> State[StructureT]:
    objective = objective_at(stage.beta, state, design, mapper, rng)
    return assess(design.descend(objective, stage, rng), design, mapper)
