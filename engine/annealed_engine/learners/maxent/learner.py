"""Maximum entropy as a `Learner`."""

from collections.abc import Mapping

from annealed_engine.columns.schema import Schema
from annealed_engine.errors import InvalidSettings
from annealed_engine.features.conditions import describe
from annealed_engine.features.encoders import DEFAULT_ENCODERS, EncodingStyle, check_max_terms
from annealed_engine.learners.base import Context, Fit, Learner, Problem, Proposal
from annealed_engine.learners.maxent import path
from annealed_engine.learners.maxent.fitting import Fitting
from annealed_engine.learners.maxent.indicators import read_indicators
from annealed_engine.learners.maxent.likelihood import rule_sign
from annealed_engine.learners.maxent.options import Induction, MaxEntOptions
from annealed_engine.numerics.blocks import block_threads

_FEW_RULES = 256
"""A longer list is not meant to be read, and would take long to teach."""
_TAUGHT_CONDITIONS = 4
"""One more than the default, since a teacher's probabilities are less noisy than labels."""


class MaxEntLearner(Learner[MaxEntOptions]):
    """Fits probabilities alone: costs are left to the classifier's decision."""

    options = MaxEntOptions
    keeps_monotone = True
    settle, propose = staticmethod(path.settle), staticmethod(path.propose)

    def auto_lanes(self) -> list[MaxEntOptions]:
        return [MaxEntOptions(), MaxEntOptions(induce=Induction())]

    def embedding_lanes(self, options: MaxEntOptions, *, must_embed: bool) -> list[MaxEntOptions]:
        if options.text or not options.has_columns:
            return [options]
        # Fitted apart and then pooled, n-grams and embeddings do a little better than together.
        texts = "both" if must_embed else None, "embeddings"
        return [options.model_copy(update={"text": text}) for text in texts]

    def gains_by_teacher(self, options: MaxEntOptions) -> bool:
        # Whoever gives a penalty or indicators expects their constraints to hold exactly.
        is_open = options.is_penalty_open and not options.indicators
        return is_open and not options.has_columns and 0 < options.max_rules <= _FEW_RULES

    def as_student(
        self, asked: MaxEntOptions, best: MaxEntOptions, problem: Problem
    ) -> MaxEntOptions:
        student = best
        if asked.induce and best.induce:
            # A teacher's probabilities bear more rules, longer ones and less penalty than labels.
            size = min(asked.max_rules or best.max_rules, max(best.max_rules, _FEW_RULES))
            conditions = asked.induce.max_conditions or _TAUGHT_CONDITIONS
            induce = Induction(max_features=size, max_conditions=conditions)
            student = self.settle(asked.model_copy(update={"induce": induce}), problem)
        return student.model_copy(update={"distil": True})

    def style(self, options: MaxEntOptions) -> EncodingStyle:
        encoders = DEFAULT_ENCODERS if options.has_columns else ()
        return EncodingStyle(
            options.scaling or "standard", encoders, options.max_terms, text=options.text
        )

    def forecast(self, proposal: Proposal[MaxEntOptions], problem: Problem) -> float:
        # The constants are rough fits to measured times.
        options, encoding, rows = proposal.options, problem.encoding, len(problem.labels)
        outputs = len(problem.classes) if len(problem.classes) > 2 else 1
        columns = encoding.width * 2e-6 + rows * problem.row_multiplications * 2e-9
        seconds = 0.01 + outputs * (options.has_columns * columns + rows * 1e-7)
        inherited = proposal.after.options.max_rules if proposal.after else 0
        candidates = min(encoding.width, 100) * 2e-5
        per_rule = 0.004 + rows * encoding.fill * 3e-8 + outputs * (rows * 6e-8 + candidates)
        return seconds + max(options.max_rules - inherited, 0) * per_rule

    def check(self, options: MaxEntOptions, schema: Schema, classes: tuple[str, ...]) -> None:
        check_max_terms(options.max_terms, schema)
        read_indicators(options.indicators, schema, classes)

    def check_monotone(
        self,
        options: MaxEntOptions,
        schema: Schema,
        classes: tuple[str, ...],
        directions: Mapping[str, int],
    ) -> None:
        for rule in read_indicators(options.indicators, schema, classes)[0] if directions else ():
            if rule_sign(rule, directions) is None:
                raise InvalidSettings(
                    "invalid_indicator",
                    f"No weight for the indicator '{describe(rule)}' would keep to "
                    "features.monotone. Test monotone columns by <, <=, >, >= or missing, and "
                    "only in ways that all raise the probability or all lower it.",
                )

    def fit(
        self, problem: Problem, options: MaxEntOptions, context: Context, start: Fit | None = None
    ) -> Fit:
        with block_threads(context.threads) as map_blocks:
            return Fitting(problem, options, context, map_blocks, start).run()
