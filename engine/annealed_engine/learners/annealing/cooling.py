"""The annealing loop: minimise the free energy, lower the temperature, repeat.

A run is a list of stages. Each takes a structure to a structure, and draws its random numbers
from the seed and its own place in the list, so a run resumed between two stages ends exactly as
if it had never stopped.
"""

from dataclasses import replace
from functools import partial
from itertools import chain, repeat
from typing import Any, cast

import numpy as np

from annealed_engine.learners.annealing import schedule
from annealed_engine.learners.annealing.design import Design, State, StructureT
from annealed_engine.learners.annealing.free_energy import RowMeans
from annealed_engine.learners.annealing.objective import BlockMapper
from annealed_engine.learners.annealing.options import AnnealingOptions, OptionsT
from annealed_engine.learners.annealing.schedule import Stage
from annealed_engine.learners.annealing.snapshot import snapshot_maker
from annealed_engine.learners.annealing.training_set import TrainingSet
from annealed_engine.learners.base import Context, Fit, Learner, Problem, Step, StopReason
from annealed_engine.numerics.blocks import block_threads

_GRACE_STEPS = 12
"""A cold start may take so many steps after its deadline, to become better than a guess."""
_QUANTISE_FROM = 200
"""The number of parameters from which half precision saves enough to be worth trying."""
_HARMLESS_RISE, _HARMFUL_RISE = 0.25, 0.02
"""How far clipping or rounding may raise the expected cost, without more errors and with them."""


class AnnealedLearner(Learner[OptionsT]):
    """A learner of any structure that has a `Design`."""

    fits_costs = True
    design: type[Design[Any, OptionsT]]

    def fit(
        self, problem: Problem, options: OptionsT, context: Context, start: Fit | None = None
    ) -> Fit:
        seed = context.seed % 2**64
        rng = np.random.default_rng([seed, 0])
        with block_threads(context.threads) as map_blocks:
            grace = chain(repeat(True, 0 if start else _GRACE_STEPS), repeat(False))
            mapper = BlockMapper(map_blocks, lambda: context.has_time() or next(grace))
            design = self.design(TrainingSet(problem, rng), options, mapper)
            snapshot = snapshot_maker(problem)
            structure, stages, trace = _begin(design, start, rng)
            state = design.assess(structure)
            resumption = {
                "options": options.model_dump(mode="json"),
                "rows": len(problem.labels),
                "stages": [list(stage) for stage in stages],
            }

            def as_fit(structure: StructureT, trace: tuple[Step, ...], reason: StopReason) -> Fit:
                summary = _summarise(trace)
                return Fit(problem.encoding, structure, reason, trace, resumption, summary)

            reason: StopReason = "cooled" if options.schedule else "iteration_limit"
            for stage in stages[len(trace) :]:
                rng = np.random.default_rng([seed, 1, len(trace)])
                state = design.take_stage(state, stage, rng)
                step = _describe(stage, state.means) | design.describe(state.structure)
                if snapshot is not None:
                    step["snapshot"] = snapshot(state.structure)
                trace += (step,)
                context.report(step | {"progress": len(trace) / len(stages)})
                if not context.has_time():
                    reason = "time_limit"
                    break
                context.save(partial(as_fit, state.structure, trace, "paused"))
            fit = as_fit(design.finish(_clip_and_round(state, design)), trace, reason)
            return replace(fit, held_out_scores=design.held_out_scores)


def _begin(
    design: Design[StructureT, OptionsT], start: Fit | None, rng: np.random.Generator
) -> tuple[StructureT, list[Stage], tuple[Step, ...]]:
    """The structure to set out from, every stage, and a step for each that is already done.

    It resumes `start`, cools it further, or adapts it; failing those, it starts cold.
    """
    options = design.options
    plan = partial(schedule.plan, options.schedule, exchanges=design.exchanges)
    cold = schedule.CENTROID_START if design.from_centroid else schedule.COLD_START
    if start is not None:
        structure = cast(StructureT, start.structure)
        before = type(options).model_validate(start.state["options"])
        has_same_rows = start.state["rows"] == len(design.data.rows)
        if has_same_rows:
            stages = [Stage(*stage) for stage in start.state["stages"]]
            if start.stop_reason == "paused" and before == options:
                return structure, stages, start.trace
            if start.stop_reason == "cooled" and (further := _further(before, options)):
                stages += schedule.cool(further, cold)
                return structure, stages, start.trace
        if (
            not design.from_centroid
            and before.scaling == options.scaling
            and np.array_equal(np.unique(structure.output_classes), design.data.classes)
        ):
            positions = design.data.problem.encoding.positions_in(start.encoding)
            if (adapted := design.adapt(structure, positions, rng)) is not None:
                iterations = schedule.WARM_START if has_same_rows else schedule.ON_MORE_ROWS
                return adapted, plan(iterations), ()
    return design.seed(rng), plan(cold), ()


def _further(before: AnnealingOptions, options: AnnealingOptions) -> list[float]:
    """The temperatures still to go through, if `options` only carries on the same cooling."""
    if not (before.schedule and options.schedule):
        return []
    passed, wanted = schedule.betas(before.schedule), schedule.betas(options.schedule)
    same_otherwise = before.model_copy(update={"schedule": options.schedule}) == options
    return wanted[len(passed) :] if same_otherwise and wanted[: len(passed)] == passed else []


def _clip_and_round(state: State[StructureT], design: Design[StructureT, Any]) -> StructureT:
    """Clip the structure to the data and round it, each unless that harms the fit."""
    touches = [design.clip_to_data]
    if state.structure.parameter_count >= _QUANTISE_FROM:
        touches.append(design.quantise)
    for touch in touches:
        if (structure := touch(state.structure)) is not state.structure:
            touched = design.assess(structure)
            before, after = state.means, touched.means
            allowance = _HARMLESS_RISE if after.error <= before.error else _HARMFUL_RISE
            if after.expected_cost <= (1 + allowance) * before.expected_cost + 1e-4:
                state = touched
    return state.structure


def _describe(stage: Stage, means: RowMeans) -> Step:
    step: Step = {"phase": "exchange" if stage.exchange else "anneal" if stage.beta else "start"}
    if stage.beta:
        step |= {
            "beta": stage.beta,
            "temperature": 1 / stage.beta,
            "free_energy": means.free_energy(stage.beta),
        }
    return step | means._asdict()


def _summarise(trace: tuple[Step, ...]) -> dict[str, Any]:
    summary = {name: trace[-1].get(name) for name in ("beta", "entropy", "expected_error")}
    return summary | {"passes": trace[0]["passes"]} if "passes" in trace[0] else summary
