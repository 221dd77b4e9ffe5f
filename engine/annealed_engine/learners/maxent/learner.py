"""Maximum entropy as a `Learner`."""

from annealed_engine.columns.schema import Schema
from annealed_engine.features.encoding import EncodingStyle
from annealed_engine.learners.base import Context, Fit, Problem, Proposals
from annealed_engine.learners.maxent import path
from annealed_engine.learners.maxent.fitting import Fitting
from annealed_engine.learners.maxent.indicators import read_indicators
from annealed_engine.learners.maxent.options import MaxEntOptions
from annealed_engine.numerics.blocks import block_threads


class MaxEntLearner:
    """Fits probabilities alone: costs are left to the classifier's decision."""

    def style(self, options: MaxEntOptions) -> EncodingStyle:
        return EncodingStyle(options.scaling or "standard", options.has_columns, options.max_terms)

    def check(self, options: MaxEntOptions, schema: Schema, classes: tuple[str, ...]) -> None:
        read_indicators(options.indicators, schema, classes)

    def settle(self, options: MaxEntOptions, problem: Problem) -> MaxEntOptions:
        return path.settle(options, problem)

    def propose(self, options: MaxEntOptions, problem: Problem) -> Proposals[MaxEntOptions]:
        return path.propose(options, problem)

    def fit(
        self, problem: Problem, options: MaxEntOptions, context: Context, start: Fit | None = None
    ) -> Fit:
        with block_threads(context.threads) as map_blocks:
            return Fitting(problem, options, context, map_blocks, start).run()
