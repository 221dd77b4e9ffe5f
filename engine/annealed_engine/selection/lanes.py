"""A lane is one learner's sequence of proposals."""

from typing import Any

from annealed_engine.errors import Declined
from annealed_engine.learners.base import UNACCEPTABLE, Feedback, Problem, Proposal
from annealed_engine.learners.kinds import learner_for
from annealed_engine.selection.candidates import Candidate
from annealed_engine.selection.study import Compression, Study
from annealed_engine.settings import LearnerOptions


class Lane:
    """One learner's sequence of proposals, and the candidates that came of it."""

    def __init__(
        self, study: Study, number: int, options: LearnerOptions, compression: Compression
    ) -> None:
        self.number = number
        self._max_bytes = compression.max_bytes
        self.is_bagged = study.portfolio.is_bagged(options)
        self._is_required = number == 0 or study.portfolio.names_members
        """The user asked for it, or it is the safest there is, and there must be a model."""
        self.is_taught = compression.teaches(options)
        self.is_unbudgeted = number > 0 and learner_for(options).style(options).text == "embeddings"
        """Fits to embeddings are cheap beside making them, so they take no other lane's turn."""
        self.problem = study.problem(options, study.folds[0], compression)
        self._proposals = learner_for(options).propose(options, self.problem)
        self.proposal: Proposal[Any] | None = next(self._proposals)
        if self.is_bagged and number and compression.max_bytes and not self.problem.spare_bytes:
            # Its encoding alone takes all the room.
            self.proposal = None
        self.candidates: list[Candidate] = []
        self._skip_if_declined()

    @property
    def is_oversized(self) -> bool:
        """Whether it has candidates, and none within `max_bytes`."""
        sizes = [each.bytes for each in self.candidates]
        return self._max_bytes is not None and min(sizes, default=0) > self._max_bytes

    def forecast(self, problem: Problem) -> float:
        """The nominal seconds that its proposal should take on one fold, if it has one left."""
        if self.proposal is None:
            return 0.0
        return learner_for(self.proposal.options).forecast(self.proposal, problem)

    def advance(self, candidate: Candidate) -> None:
        """Tell the learner how its proposal did, and take its next."""
        self.candidates.append(candidate)
        is_oversized = self._max_bytes is not None and candidate.bytes > self._max_bytes
        self._answer(candidate, candidate.options, UNACCEPTABLE * candidate.bytes * is_oversized)

    def skip(self) -> None:
        """Pass over the proposal. The lane ends if that was its first."""
        if self.candidates and self.proposal is not None:
            self._answer(self.candidates[-1], self.proposal.options, UNACCEPTABLE**2)
        else:
            self.proposal = None

    def _answer(self, candidate: Candidate, options: LearnerOptions, penalty: float) -> None:
        losses = candidate.losses
        feedback = Feedback(
            number=candidate.number,
            options=options,
            loss=losses.criterion.value + penalty,
            standard_error=losses.criterion.standard_error,
            log_loss=losses.log_loss + penalty,
            units=candidate.units,
            summary=candidate.fits[0].summary,
        )
        try:
            self.proposal = self._proposals.send(feedback)
        except StopIteration:
            self.proposal = None
        self._skip_if_declined()

    def _skip_if_declined(self) -> None:
        if self.proposal is None:
            return
        try:
            learner_for(self.proposal.options).check_encoded(self.proposal.options, self.problem)
        except Declined:
            if self._is_required and not self.candidates:
                raise
            self.skip()


def start_lanes(study: Study, compression: Compression) -> list[Lane]:
    """The portfolio's lanes, each with its first proposal."""
    starts = study.portfolio.lanes(is_small=compression.max_bytes is not None)
    return [Lane(study, number, options, compression) for number, options in enumerate(starts)]
