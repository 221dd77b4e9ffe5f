"""The contract between a learner and the search that drives it.

A learner does two things. `fit` is mathematics: every option is settled, and it learns from no
held-out row. `propose` is strategy: a generator that yields options to try, each warm-started from
an earlier trial, and is told how each did. The search owns the splits, so it can run folds and
learners side by side, and can allow for every choice that was made when it reports an error.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Generic, Literal, TypeAlias, TypeVar

import numpy as np

from annealed_engine.columns.schema import Schema
from annealed_engine.errors import Notice
from annealed_engine.features.base import TrainingRows
from annealed_engine.features.encoders import EncodingStyle
from annealed_engine.features.encoding import Encoding
from annealed_engine.learners.stopping import StoppingRows
from annealed_engine.numerics.arrays import Floats, Indices, Matrix
from annealed_engine.options import KindOptions, settled
from annealed_engine.structures.base import Structure

OptionsT = TypeVar("OptionsT", bound=KindOptions)
Step: TypeAlias = dict[str, Any]
"""One entry of a trace, as plain JSON values; its `phase` says what the other keys are."""
UNACCEPTABLE = 1e20
"""A loss that turns a learner back from options that are too dear or too large."""
StopReason: TypeAlias = Literal["converged", "cooled", "iteration_limit", "time_limit", "paused"]


@dataclass(frozen=True, eq=False, kw_only=True)
class Problem(TrainingRows):
    """Training rows, with an encoding fitted on them alone. Weights include those of classes."""

    labels: Indices
    encoding: Encoding
    classes: tuple[str, ...]
    costs: Floats | None = None
    """(true, predicted); without them every error costs 1."""
    max_bytes: int | None = None
    """The most that the model file may take, where the size is the learner's to choose."""
    judged_by_probabilities: bool = False
    """Whether validation looks at probabilities, and not at decisions."""
    stopping_rows: StoppingRows | None = None
    """Held-out rows, by which a learner that `stops_early` may choose the length of its fit."""
    targets: Floats | None = None
    """(rows, classes): a teacher's probabilities, to be learned in place of the labels."""
    spare_bytes: int = 0
    """What `max_bytes` leaves for the structure."""
    untaught: "Problem | None" = None
    """With made-up rows: the problem of the real rows, which come first here, and their labels."""
    monotone: Mapping[str, int] = field(default_factory=dict)
    """By column, 1 if the second of two classes may only gain as it rises, and -1 if only lose."""

    @property
    def real(self) -> "Problem":
        """The problem without made-up rows, for whatever a model reports of its training rows."""
        return self.untaught or self

    @cached_property
    def matrix(self) -> Matrix:
        """The encoded rows. A student's are encoded like new rows, since most are made up."""
        if self.targets is not None:
            return self.encoding.transform(self.values, self.allocate, self.check_time)
        return self.encoding.training_matrix(self)

    @cached_property
    def stopping_matrix(self) -> Matrix:
        return self.encoding.transform(settled(self.stopping_rows).values, self.allocate)

    def targets_by_class(self) -> Floats:
        """(classes, rows): what the probabilities should be."""
        if self.targets is not None:
            return self.targets.T
        return np.asarray(self.labels == np.arange(len(self.classes))[:, None], np.float32)

    @property
    def row_multiplications(self) -> float:
        """What a product with one row costs; a sparse entry costs what several dense ones do."""
        return self.encoding.width if self.encoding.is_dense else 8 * self.encoding.fill


@dataclass(frozen=True, eq=False)
class Fit:
    """A fitted structure. It is also the state from which a later fit goes on."""

    encoding: Encoding
    structure: Structure
    stop_reason: StopReason
    trace: tuple[Step, ...] = ()
    """Every step since the cold start, those of the fits that this one continued included."""
    state: dict[str, Any] = field(default_factory=dict)
    """JSON values that the learner needs in order to go on, such as the temperature reached."""
    summary: dict[str, Any] = field(default_factory=dict)
    """JSON values that the model reports about its fit."""
    notices: tuple[Notice, ...] = ()
    held_out_scores: Floats | None = None
    """If held-out rows stopped the fit, their scores without that advantage: (rows, outputs)."""

    @property
    def was_cut_short(self) -> bool:
        return self.stop_reason == "time_limit"


def _ignore(*_: object) -> None:
    pass


@dataclass(frozen=True)
class Context:
    """What a fit may use, and whom it tells."""

    seed: int = 0
    threads: int = 1
    deadline: float | None = None
    """On the clock of `time.monotonic`."""
    check_cancelled: Callable[[], None] = _ignore
    """Called several times a second; it cancels the fit by raising."""
    report: Callable[[Step], None] = _ignore
    save: Callable[[Callable[[], Fit]], None] = _ignore
    """Offered a maker of the fit so far, wherever the fit could resume from it."""

    def has_time(self, seconds: float = 0.0) -> bool:
        self.check_cancelled()
        return self.deadline is None or time.monotonic() + seconds < self.deadline


@dataclass(frozen=True, eq=False)
class Feedback(Generic[OptionsT]):
    """How one set of options did on held-out rows, over all folds."""

    number: int
    options: OptionsT
    loss: float
    """By the user's `optimize`; lower is better."""
    standard_error: float
    log_loss: float
    """After calibration. It is steadier than an error rate on few rows."""
    units: int
    summary: Mapping[str, Any]
    """`Fit.summary` of the first fold."""


@dataclass(frozen=True)
class Proposal(Generic[OptionsT]):
    """Settled options that a learner wants tried."""

    options: OptionsT
    after: Feedback[OptionsT] | None = None
    """The trial whose fit, fold by fold, is the warm start."""


Proposals: TypeAlias = Generator[Proposal[OptionsT], Feedback[OptionsT], None]


class Learner(ABC, Generic[OptionsT]):
    """Fits one kind of model."""

    options: type[OptionsT]
    fits_costs: ClassVar[bool] = False
    """Whether costs enter the fit. If not, they are left to the classifier's decision."""
    is_compiled: ClassVar[bool] = False
    """Whether a process's first fit compiles or loads code. Workers make one as they start."""
    keeps_monotone: ClassVar[bool] = False
    """Whether every fit obeys `Problem.monotone`, on any input. If not, it is never given one."""
    length_option: ClassVar[str | None] = None
    """The option that stopping rows choose, if any. `Fit.summary` gives it under the same name."""

    def variant(self, options: OptionsT) -> "Learner[OptionsT]":
        """The learner for these options: this one, unless they ask for another way of fitting."""
        return self

    def auto_lanes(self) -> Sequence[OptionsT]:
        """The open options that a search over kinds starts from, the cheapest first."""
        return [self.options.model_validate({})]

    def small_lanes(self) -> Sequence[OptionsT]:
        """The open options that a search under `max_bytes` starts from."""
        return self.auto_lanes()

    def auto_embedding_lanes(self) -> Sequence[OptionsT]:
        """Further lanes for a committee's search, where there is a sentence encoder."""
        return []

    def embedding_lanes(self, options: OptionsT, *, must_embed: bool) -> Sequence[OptionsT]:
        """What a lane becomes where there is a sentence encoder, the safest first."""
        return [options]

    def can_be_taught(self, options: OptionsT) -> bool:
        """Whether a fit would learn from `Problem.targets`, and gain by it."""
        return options.distils() or self.stops_early

    def gains_by_teacher(self, options: OptionsT) -> bool:
        """Whether the model asked for is small enough to try `distil`, if that is left open."""
        return False

    def as_student(self, asked: OptionsT, best: OptionsT, problem: Problem) -> OptionsT:
        """Settled options to learn from a teacher with, given the `best` found without one."""
        raise NotImplementedError

    @property
    def stops_early(self) -> bool:
        """Whether `Problem.stopping_rows` end the fit. A committee adds such fits up over folds."""
        return self.length_option is not None

    def with_length(self, options: OptionsT, fits: Sequence[Fit]) -> OptionsT:
        """Options that go on as long as these fits did, for a fit without stopping rows."""
        if (name := self.length_option) is None:
            return options
        mean = sum(fit.summary[name] for fit in fits) / len(fits)
        return options.completed_by({name: max(round(mean), 1)})

    def add_up(self, structures: Sequence[Structure]) -> Structure:
        """One structure for the sum of several that stopped early, all over one encoding."""
        raise NotImplementedError

    def style(self, options: OptionsT) -> EncodingStyle:
        """How columns are to be encoded under these options, open or settled."""
        return EncodingStyle()

    def check(self, options: OptionsT, schema: Schema, classes: tuple[str, ...]) -> None:
        """Raise `Declined` if the table is beyond the learner, or `InvalidSettings` for a slip."""

    def check_monotone(
        self,
        options: OptionsT,
        schema: Schema,
        classes: tuple[str, ...],
        directions: Mapping[str, int],
    ) -> None:
        """Raise `InvalidSettings` if these options cannot go with these directions."""

    def check_encoded(self, options: OptionsT, problem: Problem) -> None:
        """Raise `Declined` for settled options that the encoded table puts beyond the learner."""

    def settle(self, options: OptionsT, problem: Problem) -> OptionsT:
        """Fill the open options with fixed defaults, for when nothing is held out."""
        return options

    @abstractmethod
    def forecast(self, proposal: Proposal[OptionsT], problem: Problem) -> float:
        """What one fit should cost, in nominal seconds of one core.

        A search budgets by this and never by the clock, so that a busy machine gives the same
        model as an idle one. `problem` has the columns encoded as the first lane wants them.
        """

    def propose(self, options: OptionsT, problem: Problem) -> Proposals[OptionsT]:
        """Yield settled options, cheapest and most promising first, while they keep paying.

        The same trials must bring the same proposals: that is how a search resumes.
        """
        yield Proposal(self.settle(options, problem))

    @abstractmethod
    def fit(
        self, problem: Problem, options: OptionsT, context: Context, start: Fit | None = None
    ) -> Fit:
        """Fit with settled options, returning the best so far once `context` runs out of time.

        `start` is a fit of these rows under other options, a paused fit, or a fit of a subset of
        the rows under its own encoding (see `Encoding.positions_in`).
        """
