"""Boosted trees as a `Learner`."""

from collections.abc import Sequence
from typing import Any, cast

from annealed_engine.columns.schema import Schema
from annealed_engine.features.encoders import EncodingStyle, check_max_terms
from annealed_engine.features.tabular import tabular_style
from annealed_engine.learners.base import (
    UNACCEPTABLE,
    Context,
    Fit,
    Learner,
    Problem,
    Proposal,
    Proposals,
)
from annealed_engine.learners.climbing import Climber, ladder, rescaled
from annealed_engine.learners.trees.options import TreeOptions
from annealed_engine.options import settled
from annealed_engine.structures.base import Structure
from annealed_engine.structures.trees import Trees

_USUAL = {"depth": 6, "learning_rate": 0.09, "regularization": 2.0, "interactions": True}
"""A middling depth, from which the search goes either way."""
_DEEP = TreeOptions(depth=8, learning_rate=0.12, regularization=1.0, interactions=False)
"""Unlike the usual trees in every way, and so the better partner for them in a committee."""
_STUDENT = TreeOptions(depth=4, learning_rate=0.2, interactions=False)
"""A shallow tree does most for its bytes."""
_FEWEST_TREES, _MOST_TREES = 100, 1_500
"""Bounds on the cap that size sets: room to learn many classes, and a limit on the time."""
_OPEN_BYTES = 400_000
"""A number of trees that we choose keeps the leaves within this."""
_UNVALIDATED_TREES = 200
"""The most with no rows to stop by, where nothing would show that the fit has begun to overfit."""


class TreeLearner(Learner[TreeOptions]):
    """Fits probabilities alone: costs are left to the classifier's decision."""

    options = TreeOptions
    is_compiled = True
    keeps_monotone = True
    length_option = "trees"

    def auto_lanes(self) -> list[TreeOptions]:
        return [TreeOptions(), _DEEP]

    def small_lanes(self) -> list[TreeOptions]:
        return [_STUDENT]

    def style(self, options: TreeOptions) -> EncodingStyle:
        return tabular_style(
            ramps=False, interactions=options.interactions is not False, max_terms=options.max_terms
        )

    def check(self, options: TreeOptions, schema: Schema, classes: tuple[str, ...]) -> None:
        check_max_terms(options.max_terms, schema)

    def add_up(self, structures: Sequence[Structure]) -> Structure:
        return Trees.sum_of(cast(Sequence[Trees], structures))

    def settle(self, options: TreeOptions, problem: Problem) -> TreeOptions:
        defaults: dict[str, Any] = dict(_USUAL)
        if problem.targets is not None:
            defaults["trees"] = _most_trees(options.completed_by(defaults), problem)
        elif problem.stopping_rows is None:
            defaults["trees"] = min(len(problem.labels) // 10 + 10, _UNVALIDATED_TREES)
        return options.completed_by(defaults)

    def forecast(self, proposal: Proposal[TreeOptions], problem: Problem) -> float:
        # The constants are rough fits to measured times.
        options, rows, classes = proposal.options, len(problem.labels), len(problem.classes)
        columns = min(problem.encoding.width, 3 * len(problem.schema.columns) + 50)
        visits = rows + 12 * 2 ** settled(options.depth)
        per_tree = 2e-4 + visits * (columns * (1 + (classes > 2)) * 1.5e-9 + classes * 5e-9)
        return float(0.02 + (options.trees or 40 + rows**0.5 * 1.5) * per_tree)

    def propose(self, options: TreeOptions, problem: Problem) -> Proposals[TreeOptions]:
        climber = Climber(options, (yield Proposal(self.settle(options, problem))))
        if problem.targets is not None or climber.best.loss >= UNACCEPTABLE:
            yield from climber.shrink("trees", ladder(climber.best.units or 1, 0.8, 1))
            return
        depth = settled(climber.options.depth)
        if not (yield from climber.climb("depth", range(depth - 2, 1, -2))):
            yield from climber.climb("depth", range(depth + 2, 9, 2))
        start = settled(climber.options.regularization)
        yield from climber.climb("regularization", rescaled(start, 5, 2))
        yield from climber.choose("interactions", [not climber.options.interactions])

    def fit(
        self, problem: Problem, options: TreeOptions, context: Context, start: Fit | None = None
    ) -> Fit:
        # Numba takes a while to load, and a process that only predicts never needs it.
        from annealed_engine.learners.trees.boosting import Booster

        is_paused = start is not None and start.stop_reason == "paused"
        is_same = start is not None and start.state["options"] == options.model_dump(mode="json")
        booster = Booster(problem, options, context.seed % 2**64)
        most = options.trees or _most_trees(options, problem)
        return booster.run(most, context, start if is_paused and is_same else None)


def _most_trees(options: TreeOptions, problem: Problem) -> int:
    depth, outputs = settled(options.depth), len(problem.classes) if len(problem.classes) > 2 else 1
    tree_bytes = (outputs << depth) + 2 * depth + 1
    if problem.max_bytes is None:
        return min(max(_OPEN_BYTES // tree_bytes, _FEWEST_TREES), _MOST_TREES)
    # Each distinct question takes three or four bytes, and most levels of a few trees ask one.
    return min(max(problem.spare_bytes // (tree_bytes + 2 * depth), 1), _MOST_TREES)
