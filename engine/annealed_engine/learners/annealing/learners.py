"""The three learners that anneal: their defaults, and the order in which they try others."""

import math
from abc import abstractmethod
from typing import Any, ClassVar

from annealed_engine.columns.schema import Schema
from annealed_engine.errors import InvalidSettings
from annealed_engine.features.encoders import EncodingStyle, check_max_terms
from annealed_engine.learners.annealing import heuristics, schedule
from annealed_engine.learners.annealing.cooling import AnnealedLearner
from annealed_engine.learners.annealing.layered_learner import LayeredLearner
from annealed_engine.learners.annealing.mlp_design import MlpDesign
from annealed_engine.learners.annealing.neighbours import NeighboursLearner
from annealed_engine.learners.annealing.options import (
    MAX_BETA,
    PAPER_PRESET,
    AnnealingOptions,
    MlpOptions,
    OptionsT,
    PrototypeOptions,
    RbfOptions,
    Schedule,
    check_size,
    least_width,
)
from annealed_engine.learners.annealing.prototype_design import PrototypeDesign
from annealed_engine.learners.annealing.rbf_design import RbfDesign
from annealed_engine.learners.base import Learner, Problem, Proposal, Proposals
from annealed_engine.learners.climbing import (
    Attempts,
    Climber,
    blend,
    ladder,
    rescaled,
    round_roughly,
)
from annealed_engine.options import settled

_ROWS_PER_PARAMETER_TO_GROW = 20
"""Growth places prototypes by the training error, which few rows would let it overfit."""
_MANY_ROWS = 5_000
"""From here on, the search tries sizes before penalties. It changes no default."""
_PENALTY_ROWS, _TINY_ROWS = (2_500, 10_000), (600, 1_350)
"""Default penalties ease off over these spans, so that one more row changes little."""
_MINIBATCH_ROWS = 12_000
"""Beyond this, annealing makes fewer passes the more rows there are."""
_NOISY_ERROR = 0.08
"""Above this training error the classes overlap, and more restraint is tried before less."""
_ROWS_PER_UNIT = 6
"""A size that we choose leaves each centre so many rows, lest it only repeat them."""
_SMALL_CLASS = 50
"""Below so many rows a class, the default penalty falls in proportion, or it would drown them."""
_PROTOTYPE_PENALTIES, _RBF_PENALTIES, _MLP_PENALTIES = (0.012, 0.002), (1.0, 0.03), (1.0, 0.25)
"""Where the search starts, on few rows and on many. That of prototypes is for each column."""
_PENALTY_FACTOR, _PENALTY_STEPS = 5, 3
"""Coarse, since each step costs a fit. Three either way span four orders of magnitude."""
_COUNTED_COLUMNS = (10, 40)
"""A tiny table is restrained as if it had the first, and none as if it had over the second."""
_MOST_FIRST_UNITS = 128
"""In a network's first fit, so that a model comes soon. The search goes on from there."""
_MOST_PROTOTYPES, _MOST_RBF_UNITS, _MOST_MLP_UNITS = 2_000, 800, 512
"""Where the search stops, which bounds the time of its dearest fit. A user may ask for more."""
_SIZE_MARGIN = 0.02
"""The relative gain that a larger model must bring, and the loss that a smaller one may."""


class _ClimbingLearner(AnnealedLearner[OptionsT]):
    """The search over options that the annealed kinds share."""

    _size: ClassVar[str] = "units"
    _size_factor: ClassVar[float]
    """Between the sizes tried. A larger factor takes fewer fits, but may step over the best."""
    _cost_factor: ClassVar[float] = 1
    """The time that a unit takes for a row, against a prototype's."""

    @abstractmethod
    def _defaults(self, options: OptionsT, problem: Problem) -> dict[str, Any]:
        """A value for each option of this kind that is open."""

    @abstractmethod
    def _size_range(self, problem: Problem) -> tuple[int, int]:
        """The sizes to search between, where the size is open."""

    def _choose_form(self, climber: Climber[OptionsT], problem: Problem) -> Attempts[OptionsT]:
        return climber.choose("metric", heuristics.metrics(problem)[1:])

    def style(self, options: OptionsT) -> EncodingStyle:
        most = options.max_terms or heuristics.MOST_TERMS
        return EncodingStyle(options.scaling or "standard", max_terms=most, min_count=2)

    def check(self, options: OptionsT, schema: Schema, classes: tuple[str, ...]) -> None:
        check_max_terms(options.max_terms, schema)
        check_size(self._count(options, len(classes)) or 1, least_width(schema))

    def check_encoded(self, options: OptionsT, problem: Problem) -> None:
        check_size(settled(self._count(options, len(problem.classes))), problem.encoding.width)

    def forecast(self, proposal: Proposal[OptionsT], problem: Problem) -> float:
        # The constants are rough fits to measured times.
        rows, class_count = len(problem.labels), len(problem.classes)
        units = settled(self._count(proposal.options, class_count))
        visited = min(rows, math.sqrt(rows * _MINIBATCH_ROWS))
        per_score = (0.7e-6 + problem.row_multiplications * 3e-9) * self._cost_factor
        seconds = 0.03 + units * (problem.encoding.width * 4e-6 + visited * per_score)
        is_warm = proposal.after and self._count(proposal.after.options, class_count) == units
        return 0.6 * seconds if is_warm else seconds

    def _count(self, options: OptionsT, class_count: int) -> int | None:
        """The units in all, if that is settled."""
        count: int | None = getattr(options, self._size)
        return count

    def settle(self, options: OptionsT, problem: Problem) -> OptionsT:
        defaults: dict[str, Any] = {"scaling": heuristics.scalings(problem)[0], "anneal": True}
        if problem.schema.words:
            defaults["max_terms"] = heuristics.most_terms(problem)
        defaults |= self._defaults(options, problem)
        if options.anneal is False:
            return options.completed_by(defaults)
        usual = defaults.get("schedule") or schedule.from_clusters(len(problem.classes))
        cooling = schedule.complete(options.schedule, usual)
        return options.completed_by(defaults).model_copy(update={"schedule": cooling})

    def propose(self, options: OptionsT, problem: Problem) -> Proposals[OptionsT]:
        climber = Climber(options, (yield Proposal(self.settle(options, problem))))
        yield from self._explore(climber, problem)

    def _explore(self, climber: Climber[OptionsT], problem: Problem) -> Proposals[OptionsT]:
        sizes = not self._count(climber.asked, len(problem.classes)) and self._size_range(problem)

        def resize(factor: float, limit: int, margin: float) -> Attempts[OptionsT]:
            rungs = ladder(getattr(climber.options, self._size), factor, limit)
            return climber.climb(self._size, rungs, margin)

        # What pays most comes first: on few rows that is restraint, and on many it is size.
        has_many_rows = len(problem.labels) >= _MANY_ROWS
        if problem.judged_by_probabilities and _may_skip_annealing(climber.asked):
            yield from climber.follow([{"anneal": False, "schedule": None}])
        if not has_many_rows:
            yield from self._choose_regularization(climber, likelier=_PENALTY_FACTOR)
            yield from self._choose_form(climber, problem)
        has_grown = sizes and (yield from resize(self._size_factor, sizes[1], _SIZE_MARGIN))
        if has_many_rows:
            is_noisy = climber.best.summary["expected_error"] > _NOISY_ERROR
            likelier = _PENALTY_FACTOR if is_noisy else 1 / _PENALTY_FACTOR
            yield from self._choose_regularization(climber, likelier)
            yield from self._choose_form(climber, problem)
        yield from climber.choose("scaling", heuristics.scalings(problem)[1:])
        if sizes and not has_grown:
            yield from resize(1 / self._size_factor, sizes[0], -_SIZE_MARGIN)
        yield from self._choose_last_temperature(climber)

    def _choose_regularization(
        self, climber: Climber[OptionsT], likelier: float
    ) -> Proposals[OptionsT]:
        start = settled(climber.options.regularization)
        for factor in (likelier, 1 / likelier):
            rungs = rescaled(start, factor, _PENALTY_STEPS)
            if (yield from climber.climb("regularization", rungs)):
                break

    def _choose_last_temperature(self, climber: Climber[OptionsT]) -> Proposals[OptionsT]:
        asked, current = climber.asked.schedule or Schedule(), climber.options.schedule
        if current is None or asked.beta_end is not None:
            return
        passed = schedule.betas(current)
        # Four times colder, then warmer: the span of the default schedule.
        for end in (min(passed[-1] * 4, MAX_BETA), max(passed[-1] / 4, passed[0])):
            change = {"schedule": current.model_copy(update={"beta_end": end})}
            if (yield from climber.follow([change])):
                break


class PrototypeLearner(_ClimbingLearner[PrototypeOptions]):
    """Nearest prototypes under a learned metric."""

    options = PrototypeOptions
    design = PrototypeDesign
    _size, _size_factor = "prototypes", 3.0

    def variant(self, options: PrototypeOptions) -> Learner[PrototypeOptions]:
        return NeighboursLearner() if options.preset == "neighbours" else self

    def auto_embedding_lanes(self) -> list[PrototypeOptions]:
        return [PrototypeOptions(preset="neighbours")]

    def gains_by_teacher(self, options: PrototypeOptions) -> bool:
        is_open = _with_preset(options).regularization is None
        return is_open and bool(options.prototypes or options.prototypes_per_class)

    def as_student(
        self, asked: PrototypeOptions, best: PrototypeOptions, problem: Problem
    ) -> PrototypeOptions:
        # With made-up rows there are enough for growth.
        # The penalty and the last temperature were chosen against the noise of the labels.
        kept = best.model_dump(include={"prototypes", "metric", "scaling", "anneal"})
        student = _with_preset(asked).completed_by(kept | {"growth": True, "distil": True})
        return self.settle(student, problem)

    def style(self, options: PrototypeOptions) -> EncodingStyle:
        return super().style(_with_preset(options))

    def check(self, options: PrototypeOptions, schema: Schema, classes: tuple[str, ...]) -> None:
        total = self._count(options, len(classes)) or len(classes)
        if total < len(classes):
            raise InvalidSettings(
                "too_few_prototypes",
                f"algorithm.prototypes is {total}, but each of {len(classes)} classes needs one.",
            )
        super().check(options.model_copy(update={"prototypes": total}), schema, classes)

    def forecast(self, proposal: Proposal[PrototypeOptions], problem: Problem) -> float:
        if proposal.options.growth:  # Each round of exchange descends twice.
            return 4 * super().forecast(Proposal(proposal.options), problem)
        return super().forecast(proposal, problem)

    def _count(self, options: PrototypeOptions, class_count: int) -> int | None:
        per_class = options.prototypes_per_class
        return per_class * class_count if per_class else options.prototypes

    def _defaults(self, options: PrototypeOptions, problem: Problem) -> dict[str, Any]:
        schema, (fewest, most) = problem.schema, _COUNTED_COLUMNS
        on_few, on_many = _PROTOTYPE_PENALTIES
        columns = min(len(schema.columns) + schema.sparse_width, most)
        freedom = blend(len(problem.labels), _TINY_ROWS, max(columns, fewest), columns)
        defaults: dict[str, Any] = {
            "metric": heuristics.metrics(problem)[0],
            "start": "clusters",
            "regularization": _penalty(problem, on_few * freedom, on_many * columns),
        }
        if not (total := self._count(options, len(problem.classes))):
            usual = max(4 * len(problem.classes), round(math.sqrt(len(problem.labels)) / 2))
            total = defaults["prototypes"] = min(usual, self._size_range(problem)[1])
        defaults["growth"] = len(problem.labels) >= _ROWS_PER_PARAMETER_TO_GROW * total * columns
        if options.preset == "paper":
            return defaults | PAPER_PRESET | {"schedule": schedule.PAPER}
        if options.start == "centroid":
            return defaults | {"schedule": schedule.FROM_CENTROID}
        return defaults

    def _size_range(self, problem: Problem) -> tuple[int, int]:
        # A prototype's class and support take the bytes of four values.
        most = min(
            len(problem.labels) // _ROWS_PER_UNIT,
            heuristics.most_units(problem, 4),
            _MOST_PROTOTYPES,
        )
        return len(problem.classes), max(most, len(problem.classes))

    def propose(self, options: PrototypeOptions, problem: Problem) -> Proposals[PrototypeOptions]:
        # Growth costs several plain fits, so it waits until the other options are chosen.
        asked = _with_preset(options)
        plain = asked.model_copy(update={"growth": asked.growth or False})
        climber = Climber(asked, (yield Proposal(self.settle(plain, problem))))
        yield from self._explore(climber, problem)
        yield from climber.choose("growth", [True])


class RbfLearner(_ClimbingLearner[RbfOptions]):
    """A network of radial basis functions."""

    options = RbfOptions
    design = RbfDesign
    _size_factor = 2.5

    def _defaults(self, options: RbfOptions, problem: Problem) -> dict[str, Any]:
        return {
            "units": min(_MOST_FIRST_UNITS, self._size_range(problem)[1]),
            "metric": heuristics.metrics(problem)[0],
            "regularization": _penalty(problem, *_RBF_PENALTIES),
        }

    def _size_range(self, problem: Problem) -> tuple[int, int]:
        rows = len(problem.labels)
        by_rows = max(rows // _ROWS_PER_UNIT, min(rows // 2 + 1, 64))
        return 4, min(
            by_rows, heuristics.most_units(problem, len(problem.classes) + 1), _MOST_RBF_UNITS
        )


class MlpLearner(_ClimbingLearner[MlpOptions]):
    """A perceptron with one hidden layer."""

    options = MlpOptions
    design = MlpDesign
    _cost_factor = 0.5
    _size_factor = 2.0

    def variant(self, options: MlpOptions) -> Learner[MlpOptions]:
        return LayeredLearner() if options.layers else self

    def auto_lanes(self) -> list[MlpOptions]:
        return [MlpOptions(), MlpOptions(layers=3)]

    def small_lanes(self) -> list[MlpOptions]:
        return [
            MlpOptions(),
            MlpOptions(layers=2, interactions=False),
            MlpOptions(layers=2, interactions=False, ramps=False),
        ]

    def _defaults(self, options: MlpOptions, problem: Problem) -> dict[str, Any]:
        usual = 8 * round(math.sqrt(len(problem.labels)) / 8)
        return {
            "units": min(max(usual, 8), _MOST_FIRST_UNITS, self._size_range(problem)[1]),
            "activation": "relu",
            "regularization": _penalty(problem, *_MLP_PENALTIES),
        }

    def _size_range(self, problem: Problem) -> tuple[int, int]:
        return 4, min(heuristics.most_units(problem, len(problem.classes) + 1), _MOST_MLP_UNITS)

    def _choose_form(self, climber: Climber[MlpOptions], problem: Problem) -> Attempts[MlpOptions]:
        return climber.choose("activation", ["tanh"])


def _penalty(problem: Problem, on_few_rows: float, on_many: float) -> float:
    """A default regularization, between its values on few rows and on many."""
    rows = len(problem.labels)
    usual = blend(rows, _PENALTY_ROWS, on_few_rows, on_many)
    return round_roughly(usual * min(rows / len(problem.classes) / _SMALL_CLASS, 1))


def _may_skip_annealing(asked: AnnealingOptions) -> bool:
    is_open = asked.anneal is None and asked.schedule is None
    return is_open and getattr(asked, "start", None) != "centroid"


def _with_preset(options: PrototypeOptions) -> PrototypeOptions:
    return options.model_copy(update=PAPER_PRESET) if options.preset == "paper" else options
