"""How a perceptron is started and enlarged."""

import math
from dataclasses import replace

import numpy as np

from annealed_engine.learners.annealing.design import Design, State
from annealed_engine.learners.annealing.mlp_network import MlpNetwork
from annealed_engine.learners.annealing.network import carry_columns
from annealed_engine.learners.annealing.options import MlpOptions
from annealed_engine.numerics.arrays import Indices
from annealed_engine.options import settled
from annealed_engine.structures.mlp import Mlp

_ROWS_PER_COLUMN = 10
"""With fewer rows for each column, the random start is scaled down."""


class MlpDesign(Design[Mlp, MlpOptions]):
    """How a perceptron is seeded, resized and readied for descent."""

    large_fields = ("hidden_weights", "weights")

    def seed(self, rng: np.random.Generator) -> Mlp:
        return self._draw(settled(self.options.units), rng)

    def _draw(self, units: int, rng: np.random.Generator) -> Mlp:
        data = self.data
        hidden = rng.standard_normal((data.rows.width, units), np.float32) / math.sqrt(data.spread)
        # Few rows cannot undo a random start in every direction, and what stays is noise.
        hidden *= math.sqrt(min(len(data.rows) / max(data.rows.width, 1) / _ROWS_PER_COLUMN, 1))
        hidden[data.variances == 0] = 0
        # Each unit's boundary passes among the rows, so that none starts out dead or saturated.
        through = (data.sample.points(rng.integers(len(data.sample), size=units)) + data.mean) / 2
        weights = rng.standard_normal((units, len(data.classes)), np.float32)
        return Mlp(
            hidden,
            -np.einsum("kd,dk->k", through, hidden),
            settled(self.options.activation),
            weights * (0.5 / math.sqrt(settled(self.options.units))),
            data.log_priors,
            data.classes,
        )

    def adapt(self, structure: Mlp, positions: Indices, rng: np.random.Generator) -> Mlp | None:
        lacking = settled(self.options.units) - structure.units
        if lacking < 0 or structure.activation != self.options.activation:
            return None
        added = self._draw(lacking, rng)
        kept = np.ascontiguousarray(carry_columns(structure.hidden_weights.T, positions).T)
        return replace(
            structure,
            hidden_weights=np.concatenate([kept, added.hidden_weights], axis=1),
            hidden_bias=np.concatenate([structure.hidden_bias, added.hidden_bias]),
            weights=np.concatenate([structure.weights, added.weights]),
        )

    def network(self, state: State[Mlp], rng: np.random.Generator) -> MlpNetwork:
        rows = self.data.rows
        ridge = settled(self.options.regularization) / len(rows)
        # A step moves every weight of a unit at once, and over many columns they add up.
        weight_scale = (16 / max(rows.fill, 16)) ** 0.25 / math.sqrt(self.data.spread)
        return MlpNetwork(state.structure, ridge=ridge, weight_scale=weight_scale)
