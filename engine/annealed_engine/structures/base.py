"""What a fitted structure provides: scores, their explanation, and its graph for exports."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, Self, TypeAlias

import numpy as np
from pydantic import Field

from annealed_engine.errors import CannotExport
from annealed_engine.features.base import DENSE_SHARE
from annealed_engine.features.encoding import Encoding
from annealed_engine.numerics.arrays import Doubles, Floats, Indices, Matrix, Sparse
from annealed_engine.numerics.graph import Node
from annealed_engine.numerics.precision import Bits
from annealed_engine.numerics.tagged import Tagged
from annealed_engine.structures.background import Background, paths_from
from annealed_engine.structures.paths import Contest, Paths

_MULTIPLICATIONS_PER_MICROSECOND = 40_000

OutputClasses: TypeAlias = Annotated[Indices, Field(alias="cell_classes")]
"""The type of a structure's `output_classes`, with the name that model files give it."""
Explainer: TypeAlias = Callable[[Matrix, Contest], Matrix]
"""From encoded rows to each of the user's columns' effects on their margins."""


class Points(NamedTuple):
    """A structure's prototypes: for each output, the point of the encoded space that it scores."""

    centres: Floats
    """(outputs, width)."""
    support: Indices
    """How many training rows each stands for."""


class Wording(NamedTuple):
    """What it takes to put a structure's evidence on some rows in the user's terms."""

    encoding: Encoding
    classes: Sequence[str]
    listed: Sequence[Sequence[str]]
    """For each row, the user's columns that its contributions name."""
    texts: Sequence[dict[str, str]]
    """For each prototype, its typical example's embedded texts, if there are any to show."""


class Structure(Tagged, ABC):
    """Fitted parameters that give encoded rows a score for each output, which has a class.

    An output is a prototype or, in the other structures, a class itself. A class's score is
    that of its highest output. A subclass is a frozen dataclass with a `kind` of its own.
    """

    # Either a field or a property will do for these.
    if TYPE_CHECKING:

        @property
        def kind(self) -> str: ...

        @property
        def output_classes(self) -> Indices:
            """Each output's class, ascending. A class that had no training row may have none."""

    @property
    def method(self) -> str:
        """What an explanation calls the way in which `contributions` works."""
        return "substitution"

    @property
    @abstractmethod
    def units(self) -> int:
        """Its size, in whatever its kind counts, such as trees."""

    @property
    @abstractmethod
    def parameter_count(self) -> int: ...

    @abstractmethod
    def scores(self, matrix: Matrix) -> Floats:
        """Each output's score, (rows, outputs): finite, and up to a constant per row."""

    def scores_rows_alone(self, matrix: Matrix) -> bool:
        """Whether `scores` gives each of these rows, to the last bit, what it would get alone."""
        return False

    def row_microseconds(self, encoding: Encoding) -> float:
        """A rough cost of scoring one encoded row."""
        share = 1 if encoding.is_dense else min(encoding.fill / encoding.width / DENSE_SHARE, 1)
        return self.parameter_count * share / _MULTIPLICATIONS_PER_MICROSECOND

    def reference(self, matrix: Matrix, contest: Contest) -> tuple[Matrix, Doubles]:
        """The points that these rows are explained against, and the margin at each."""
        blank = np.zeros if isinstance(matrix, np.ndarray) else Sparse
        start = blank(matrix.shape, dtype=np.float32)
        return start, contest.lead(self.scores(start[:1])[0].astype(np.float64))

    def contributions(self, paths: Paths, contest: Contest) -> Matrix:
        """Each column's share of the change in each row's margin, for `/explain` and for reasons.

        This way needs only `scores`, twice for each column. It substitutes the columns one by one,
        first to last and then last to first, and takes the mean of what each step changes.
        """
        paths = paths.dense()
        amounts = np.zeros_like(paths.end)
        moved = np.flatnonzero((paths.start != paths.end).any(axis=0))
        for order in (moved, moved[::-1]):
            points = np.broadcast_to(paths.start, paths.end.shape).copy()
            before = contest.margins(self.scores(paths.matrix(points)))
            for column in order:
                points[:, column] = paths.end[:, column]
                after = contest.margins(self.scores(paths.matrix(points)))
                amounts[:, column] += (after - before) / 2
                before = after
        return paths.by_owner(amounts)

    def background(self, matrix: Matrix) -> Background | None:
        """What `explainer` needs to know of the training rows, of which these are a sample."""
        return Background.of(matrix)

    def explainer(self, background: Background | None, owners: Matrix) -> Explainer:
        """The function that gives rows' reasons: `contributions` from the background, by owner.

        Override it only to give reasons by another method than `/explain` uses. `contributions`
        is then left to serve `/explain` and importance, so it may ignore the paths' owners.
        """
        paths_to = paths_from(background, owners)
        return lambda matrix, contest: self.contributions(paths_to(matrix), contest)

    @property
    def explainer_bytes(self) -> int:
        """The memory of any large tables that `explainer` makes."""
        return 0

    def evidence(self, matrix: Matrix, contest: Contest, wording: Wording) -> list[dict[str, Any]]:
        """What each row's explanation adds to the contributions, if this is the one member."""
        return [{} for _ in contest.outputs]

    @property
    def prototypes(self) -> Points | None:
        """The points that its outputs stand for, if any. They are listed, drawn and illustrated."""
        return None

    def list_weights(
        self, page: slice, encoding: Encoding, classes: Sequence[str]
    ) -> list[dict[str, Any]] | None:
        """A page of its weights, largest effect first, if each belongs to a feature and a class."""
        return None

    def rounded(self, bits: Bits) -> Self:
        """The structure with its weights rounded to so many bits, in which a file can keep them."""
        return self

    def graph(self, row: Node) -> Node:
        """`scores` for an export."""
        raise CannotExport(f"A structure of {self.kind} cannot be exported.")

    def probes(self, count: int, width: int, rng: np.random.Generator) -> Doubles:
        """Encoded rows on which to measure rounding, best drawn near where the classes meet."""
        return rng.normal(size=(count, width))
