"""One fit: where it starts, what it reports on the way, and how it can be taken up again."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, repeat
from typing import Any, Generic, cast

import numpy as np

from annealed_engine.learners.annealing import schedule
from annealed_engine.learners.annealing.cooling import Design, State, StructureT, anneal, assess
from annealed_engine.learners.annealing.objective import BlockMapper
from annealed_engine.learners.annealing.options import AnnealingOptions, OptionsT
from annealed_engine.learners.annealing.schedule import Stage
from annealed_engine.learners.annealing.snapshot import SnapshotGrid
from annealed_engine.learners.annealing.training_set import TrainingSet
from annealed_engine.learners.base import Context, Fit, Problem, Step, StopReason
from annealed_engine.numerics.blocks import block_threads

_GRACE_STEPS = 12
"""A cold start may take so many steps after its deadline, to become better than a guess."""
_QUANTISE_FROM = 200
"""The number of parameters from which half precision saves enough to be worth trying."""
_HARMLESS_RISE, _HARMFUL_RISE = 0.25, 0.02
"""How far clipping or rounding may raise the expected cost, without more errors and with them."""


@dataclass(frozen=True, eq=False)
class _Origin(Generic[StructureT]):
    """Where a fit sets out from, and every stage of its schedule."""

    structure: StructureT
    stages: list[Stage]
    trace: tuple[Step, ...] = ()
    """A step for each stage that is already done."""


def fit_annealed(
    make_design: Callable[[TrainingSet, OptionsT], Design[StructureT]],
    problem: Problem,
    options: OptionsT,
    context: Context,
    start: Fit | None,
) -> Fit:
    """`Learner.fit` for any structure that has a `Design`."""
    seed = context.seed % 2**64
    rng = np.random.default_rng([seed, 0])
    with block_threads(context.threads) as map_blocks:
        grace = chain(repeat(True, 0 if start else _GRACE_STEPS), repeat(False))
        mapper = BlockMapper(map_blocks, lambda: context.has_time() or next(grace))
        data = TrainingSet.of(
            problem.matrix,
            problem.labels,
            len(problem.classes),
            rng,
            problem.weights,
            problem.costs,
            problem.targets,
        )
        data = replace(data, real_rows=len(problem.real.labels))
        design, grid = make_design(data, options), SnapshotGrid.of(problem)
        origin = _begin(design, problem, options, start, rng)
        state, trace = assess(origin.structure, design, mapper), origin.trace

        def as_fit(structure: StructureT, trace: tuple[Step, ...], reason: StopReason) -> Fit:
            progress = {
                "options": options.model_dump(mode="json"),
                "rows": len(data.rows),
                "stages": [list(stage) for stage in origin.stages],
            }
            return Fit(problem.encoding, structure, reason, trace, progress, _summarise(trace))

        reason: StopReason = "cooled" if options.schedule else "iteration_limit"
        states = anneal(design, state, origin.stages, mapper, seed, done=len(trace))
        for stage, state in states:
            step = _describe(stage, state, design.count_units(state.structure)) | design.summary()
            if grid is not None:
                step["snapshot"] = grid.snapshot(state.structure)
            trace += (step,)
            context.report(step | {"progress": len(trace) / len(origin.stages)})
            if not context.has_time():
                reason = "time_limit"
                break
            context.save(partial(as_fit, state.structure, trace, "paused"))
        fit = as_fit(design.finish(_clip_and_round(state, design, mapper), mapper), trace, reason)
        return replace(fit, held_out_scores=design.held_out_scores)


def _begin(
    design: Design[StructureT],
    problem: Problem,
    options: AnnealingOptions,
    start: Fit | None,
    rng: np.random.Generator,
) -> _Origin[StructureT]:
    """Resume `start`, cool it further, or adapt it; failing those, start cold."""
    plan = partial(schedule.plan, options.schedule, exchanges=design.exchanges)
    cold = schedule.CENTROID_START if design.from_centroid else schedule.COLD_START
    if start is not None:
        structure = cast(StructureT, start.structure)
        before = type(options).model_validate(start.state["options"])
        has_same_rows = start.state["rows"] == len(design.data.rows)
        if has_same_rows:
            stages = [Stage(*stage) for stage in start.state["stages"]]
            if start.stop_reason == "paused" and before == options:
                return _Origin(structure, stages, start.trace)
            if start.stop_reason == "cooled" and (further := _further(before, options)):
                stages += schedule.cool(further, cold)
                return _Origin(structure, stages, start.trace)
        if (
            not design.from_centroid
            and before.scaling == options.scaling
            and np.array_equal(np.unique(structure.output_classes), design.data.classes)
        ):
            positions = problem.encoding.positions_in(start.encoding)
            if (adapted := design.adapt(structure, positions, rng)) is not None:
                iterations = schedule.WARM_START if has_same_rows else schedule.ON_MORE_ROWS
                return _Origin(adapted, plan(iterations))
    return _Origin(design.seed(rng), plan(cold))


def _further(before: AnnealingOptions, options: AnnealingOptions) -> list[float]:
    """The temperatures still to go through, if `options` only carries on the same cooling."""
    if not (before.schedule and options.schedule):
        return []
    passed, wanted = schedule.betas(before.schedule), schedule.betas(options.schedule)
    same_otherwise = before.model_copy(update={"schedule": options.schedule}) == options
    return wanted[len(passed) :] if same_otherwise and wanted[: len(passed)] == passed else []


def _clip_and_round(
    state: State[StructureT], design: Design[StructureT], mapper: BlockMapper
) -> StructureT:
    """Clip the structure to the data and round it, each unless that harms the fit."""
    touches = [design.clip_to_data]
    if state.structure.parameter_count >= _QUANTISE_FROM:
        touches.append(design.quantise)
    for touch in touches:
        if (structure := touch(state.structure)) is not state.structure:
            touched = assess(structure, design, mapper)
            before, after = state.means, touched.means
            allowance = _HARMLESS_RISE if after.error <= before.error else _HARMFUL_RISE
            if after.expected_cost <= (1 + allowance) * before.expected_cost + 1e-4:
                state = touched
    return state.structure


def _describe(stage: Stage, state: State[StructureT], units: int) -> Step:
    step: Step = {"phase": "exchange" if stage.exchange else "anneal" if stage.beta else "start"}
    if stage.beta:
        step |= {
            "beta": stage.beta,
            "temperature": 1 / stage.beta,
            "free_energy": state.means.free_energy(stage.beta),
        }
    return step | state.means._asdict() | {"units": units}


def _summarise(trace: tuple[Step, ...]) -> dict[str, Any]:
    summary = {name: trace[-1].get(name) for name in ("beta", "entropy", "expected_error")}
    return summary | {name: trace[0][name] for name in {"passes"} & trace[0].keys()}
