"""A lane is one learner's line of proposals."""

from dataclasses import replace
from itertools import zip_longest
from typing import Any

from annealed_engine.errors import Declined
from annealed_engine.features.encoders import check_scaling
from annealed_engine.learners.base import Proposal
from annealed_engine.learners.kinds import LEARNERS
from annealed_engine.selection.candidates import Candidate
from annealed_engine.selection.study import Study
from annealed_engine.settings import AutoOptions, LearnerOptions

_UNACCEPTABLE = 1e20
"""A loss that turns a learner back from options that are too dear or too large."""


class Lane:
    """One learner's line of proposals, and the candidates that came of it."""

    def __init__(self, study: Study, options: LearnerOptions) -> None:
        self._max_bytes = study.max_bytes
        self.problem = study.problem(options, fold=0)
        self._proposals = LEARNERS[options.kind].propose(options, self.problem)
        self.proposal: Proposal[Any] | None = next(self._proposals)
        self.candidates: list[Candidate] = []

    def advance(self, candidate: Candidate) -> None:
        self.candidates.append(candidate)
        is_oversized = self._max_bytes is not None and candidate.bytes > self._max_bytes
        self._answer(candidate, candidate.options, _UNACCEPTABLE * candidate.bytes * is_oversized)

    def decline(self) -> None:
        """Pass over the proposal. The lane ends if that was its first."""
        if self.candidates and self.proposal is not None:
            self._answer(self.candidates[-1], self.proposal.options, _UNACCEPTABLE**2)
        else:
            self.proposal = None

    def _answer(self, candidate: Candidate, options: LearnerOptions, penalty: float) -> None:
        feedback = candidate.feedback
        loss, log_loss = feedback.loss + penalty, feedback.log_loss + penalty
        try:
            self.proposal = self._proposals.send(
                replace(feedback, options=options, loss=loss, log_loss=log_loss)
            )
        except StopIteration:
            self.proposal = None


def starting_options(study: Study) -> list[LearnerOptions]:
    """The options, still open, of each lane that suits the table."""
    algorithm = study.settings.algorithm
    lanes = _auto_lanes(algorithm) if isinstance(algorithm, AutoOptions) else [algorithm]
    # What a model was once trained with stays acceptable for one like it.
    if not study.inherits_algorithm:
        check_scaling(getattr(algorithm, "scaling", None), study.schema)
    suited, refusals = [], []
    for options in lanes:
        try:
            LEARNERS[options.kind].check(options, study.schema, study.classes)
            suited.append(options)
        except Declined as refusal:
            refusals.append(refusal)
    if not suited:
        raise refusals[0]
    return suited


def _auto_lanes(auto: AutoOptions) -> list[LearnerOptions]:
    """Every kind's first lane, in the order of the table of kinds; then their second, and so on."""
    by_kind = [learner.auto_lanes() for kind, learner in LEARNERS.items() if kind in auto.kinds]
    return [lane for rank in zip_longest(*by_kind) for lane in rank if lane is not None]
