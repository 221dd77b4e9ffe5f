"""The perceptron with `layers`, a tabular network, as a `Learner`."""

from bisect import bisect
from collections.abc import Sequence
from typing import Any, cast

from annealed_engine.columns.schema import Schema
from annealed_engine.features.encoders import EncodingStyle, check_max_terms
from annealed_engine.features.tabular import tabular_style
from annealed_engine.learners.annealing import schedule
from annealed_engine.learners.annealing.cooling import AnnealedLearner
from annealed_engine.learners.annealing.layered_design import LayeredDesign
from annealed_engine.learners.annealing.options import MlpOptions, check_size, least_width
from annealed_engine.learners.base import Problem, Proposal, Proposals
from annealed_engine.learners.climbing import Climber, ladder
from annealed_engine.options import settled
from annealed_engine.structures.base import Structure
from annealed_engine.structures.mlp import Mlp

_USUAL = {"units": 64, "activation": "relu", "regularization": 0.5, "dropout": 0.15}
"""A small, restrained network: the search widens it only where it goes on gaining."""
_TAUGHT = {"regularization": 0.05, "dropout": 0.0, "passes": 12}
"""A teacher's answers hold no noise to guard against."""
_PLAIN_TAUGHT_PASSES = 24
"""Without ramps a network takes longer to find the bends, and each pass is cheaper."""
_UNITS_TO_DEEPEN = (16, 128)
"""Without ramps, a second and a third layer pay once there is room for two layers this wide."""
_UNVALIDATED_PASSES = 12
"""With no rows to stop by. Fewer would underfit, and more would learn the noise."""
_SLOW_PASSES = 20
"""A network that goes on gaining for so long is too small, or held back too much."""
_MOST_UNITS, _MOST_LIMITED_UNITS = 512, 192
"""In a layer that we size, without `max_bytes` and with it. Cost grows with the square."""


class LayeredLearner(AnnealedLearner[MlpOptions]):
    """The variant of the kind `mlp` that `layers` asks for."""

    options = MlpOptions
    design = LayeredDesign
    length_option = "passes"

    def check(self, options: MlpOptions, schema: Schema, classes: tuple[str, ...]) -> None:
        check_max_terms(options.max_terms, schema)
        check_size(options.units or 1, least_width(schema))

    def check_encoded(self, options: MlpOptions, problem: Problem) -> None:
        units = settled(options.units)
        check_size(units, problem.encoding.width + (settled(options.layers) - 1) * units)

    def style(self, options: MlpOptions) -> EncodingStyle:
        return tabular_style(
            ramps=options.ramps is not False,
            interactions=options.interactions is not False,
            max_terms=options.max_terms,
        )

    def add_up(self, structures: Sequence[Structure]) -> Structure:
        return Mlp.sum_of(cast(Sequence[Mlp], structures)).in_bytes()

    def settle(self, options: MlpOptions, problem: Problem) -> MlpOptions:
        defaults: dict[str, Any] = _USUAL | {"interactions": True, "anneal": bool(options.schedule)}
        if problem.stopping_rows is None:
            defaults |= {"passes": _UNVALIDATED_PASSES} if problem.targets is None else _TAUGHT
        if problem.max_bytes is not None:
            layers = settled(options.layers)
            if options.ramps is False:
                layers = 1 + bisect(_UNITS_TO_DEEPEN, _affordable_units(2, problem))
                options = options.model_copy(update={"layers": layers})
                defaults |= {} if problem.targets is None else {"passes": _PLAIN_TAUGHT_PASSES}
            defaults["units"] = _affordable_units(layers, problem)
        options = options.completed_by(defaults)
        return _annealed(options, problem) if options.anneal else options

    def forecast(self, proposal: Proposal[MlpOptions], problem: Problem) -> float:
        # The constants are rough fits to measured times.
        options, schema = proposal.options, problem.schema
        units, layers = settled(options.units), settled(options.layers)
        width = max(min(15 * len(schema.columns), 1_000), len(schema.columns))
        width += problem.encoding.width * bool(schema.sparse_width)
        per_row = 1.5e-6 + units * (width + layers * units + len(problem.classes)) * 1.2e-10
        return 0.03 + (options.passes or 16) * len(problem.labels) * per_row

    def propose(self, options: MlpOptions, problem: Problem) -> Proposals[MlpOptions]:
        climber = Climber(options, (yield Proposal(self.settle(options, problem))))
        first = climber.options
        if problem.max_bytes is not None:
            yield from climber.shrink("units", ladder(settled(first.units), 0.8, 2))
            return
        if climber.best.summary["passes"] >= _SLOW_PASSES:
            yield from climber.climb("units", ladder(settled(first.units), 2.5, _MOST_UNITS))
            yield from climber.climb("regularization", [settled(first.regularization) / 5])
        else:
            yield from climber.climb("dropout", [0.3])
        if options.anneal is None and not first.anneal and not problem.judged_by_probabilities:
            cooled = _annealed(climber.options, problem)
            yield from climber.follow([{"anneal": True, "schedule": cooled.schedule}])


def _annealed(options: MlpOptions, problem: Problem) -> MlpOptions:
    usual = schedule.from_clusters(len(problem.classes))
    return options.model_copy(update={"schedule": schedule.complete(options.schedule, usual)})


def _affordable_units(layers: int, problem: Problem) -> int:
    """The most units that fit, at a byte a weight, and two for a bias or a row's scale."""
    width, classes = problem.encoding.width, len(problem.classes)
    for units in range(_MOST_LIMITED_UNITS, 2, -1):
        weights = (width + (layers - 1) * units) * (units + 2) + units * (2 * layers + classes + 2)
        if weights <= problem.spare_bytes:
            return units
    return 2
