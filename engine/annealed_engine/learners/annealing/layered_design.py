"""How a perceptron with `layers` is started, and trained at each temperature."""

import math
from dataclasses import replace
from itertools import islice

import numpy as np

from annealed_engine.learners.annealing.averaging import averaged_passes
from annealed_engine.learners.annealing.design import Design, State
from annealed_engine.learners.annealing.layered_network import LayeredNetwork
from annealed_engine.learners.annealing.objective import Objective
from annealed_engine.learners.annealing.options import MlpOptions
from annealed_engine.learners.annealing.schedule import Stage
from annealed_engine.learners.annealing.training_set import mean_error_costs
from annealed_engine.learners.stopping import EarlyStopping
from annealed_engine.numerics.arrays import Floats
from annealed_engine.options import settled
from annealed_engine.structures.mlp import Layer, Mlp

_MOST_PASSES = 80
"""Bounds the time of a fit whose stopping rows go on gaining."""
_PATIENCE = 4
"""The passes without a gain on the stopping rows after which a fit ends."""
_PASSES_PER_TEMPERATURE = 2
"""Few, since each temperature starts from a network that is fitted already."""
_TAUGHT_RATE = 3
"""A student has little to overfit. At the usual rate, its passes end far from its best."""


class LayeredDesign(Design[Mlp, MlpOptions]):
    """How a layered network is seeded and descends.

    It takes no warm start, since a network that was stopped early would overfit if it went on.
    """

    _passes = 0

    def seed(self, rng: np.random.Generator) -> Mlp:
        data, units = self.data, settled(self.options.units)

        def draw(deviation: float, *shape: int) -> Floats:
            return rng.standard_normal(shape, np.float32) * np.float32(deviation)

        # Deviations fall with a unit's inputs, so that no layer starts out saturated.
        first = draw(0.6 / math.sqrt(data.spread), data.rows.width, units)
        first[data.variances == 0] = 0
        inner = tuple(
            Layer(draw(units**-0.5, 1, units, units), np.zeros((1, units), np.float32))
            for _ in range(settled(self.options.layers) - 1)
        )
        last = draw(0.3 * units**-0.5, units, len(data.classes))
        activation = settled(self.options.activation)
        return Mlp(
            first, -data.mean @ first, activation, last, data.log_priors, data.classes, inner
        )

    def network(self, state: State[Mlp], rng: np.random.Generator) -> LayeredNetwork:
        return LayeredNetwork(state.structure, self.data.mean, settled(self.options.dropout), rng)

    def descend(self, objective: Objective[Mlp], stage: Stage, rng: np.random.Generator) -> Mlp:
        options, problem = self.options, self.data.problem
        stopping_rows = problem.stopping_rows
        rate_factor = stage.rate_factor * (1 if problem.targets is None else _TAUGHT_RATE)
        means = averaged_passes(objective, rate_factor, settled(options.regularization), rng)
        self.held_out_scores = None
        if stage.beta is not None or options.passes or stopping_rows is None:
            self._passes = _PASSES_PER_TEMPERATURE if stage.beta else settled(options.passes)
            *_, last = islice(means, self._passes)
            return objective.structure(last)
        # The fit weighs each row by what an error on it costs, and so must the rows that stop it.
        weights = stopping_rows.weights * mean_error_costs(self.data.costs)[stopping_rows.labels]
        stopping_rows = replace(stopping_rows, weights=weights)
        stopping = EarlyStopping(stopping_rows, self.data.classes, _PATIENCE)
        best = objective.structure(objective.start)
        for count, mean in enumerate(islice(means, _MOST_PASSES), start=1):
            mlp = objective.structure(mean)
            is_done = stopping.observe(count, mlp.scores(problem.stopping_matrix).T)
            if stopping.best_count == count:
                best, self._passes = mlp, count
            if is_done:
                break
        self.held_out_scores = stopping.scores
        return best

    def describe(self, structure: Mlp) -> dict[str, int]:
        return {"units": structure.units, "passes": self._passes}

    def quantise(self, structure: Mlp) -> Mlp:
        return structure.in_bytes()
