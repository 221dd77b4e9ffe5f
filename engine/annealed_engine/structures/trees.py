"""A sum of oblivious decision trees: s = b + sum_t leaves[t, leaf_t(x)].

    leaf_t(x) = sum_l 2^l [x[column of q_tl] > threshold of q_tl]        q: `questions`

A tree asks one question across each level, so its answers spell the number of the leaf, and all
trees are scored with comparisons and one look-up.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array

from annealed_engine.features.encoding import Encoding
from annealed_engine.numerics.arrays import Doubles, Floats, Indices, Matrix, Sparse, as_dense
from annealed_engine.numerics.blocks import slices
from annealed_engine.numerics.graph import Node, join, zero
from annealed_engine.numerics.precision import Bits, round_to
from annealed_engine.structures.background import Background
from annealed_engine.structures.base import Explainer, OutputClasses, Structure
from annealed_engine.structures.leaf_shares import share_leaves
from annealed_engine.structures.paths import Contest, Paths

MAX_DEPTH = 8
"""A leaf's number fits a byte."""
_CHANCE_STEPS = 64
"""The largest power of two that a signed byte can count up to."""
_BLOCK_LEAVES = 2**16
"""The leaves that are looked up at a time, so as to stay in cache."""
_UNBUFFERED_ROWS = 512
"""Where its buffer is longer than the last axis, NumPy copies a broadcast operand out to fill it.
From so many rows up, a buffer of this size avoids that, and saves a quarter of the time."""


@dataclass(frozen=True, eq=False)
class Trees(Structure):
    """Oblivious trees of one depth, whose leaves add up."""

    columns: Indices
    """The column of each distinct question, ascending, as are `thresholds` within a column."""
    thresholds: Floats
    questions: Indices
    """(trees, depth), positions among the distinct questions."""
    leaves: Floats
    """(trees, 2^depth * `leaf_width`). Of two outputs only the second has a value."""
    bias: Floats
    output_classes: OutputClasses
    kind: Literal["trees"] = "trees"

    def __post_init__(self) -> None:
        if not (
            self.questions.ndim == 2
            and self.depth <= MAX_DEPTH
            and self.columns.shape == self.thresholds.shape == (self.columns.size,)
            and self.bias.shape == self.output_classes.shape == (self.bias.size,)
            and self.leaves.shape == (self.units, 2**self.depth * self.leaf_width)
        ):
            raise ValueError("the trees' arrays do not match in shape")
        if not np.isfinite(self.leaves).all():
            raise ValueError("a leaf is not finite")
        if np.any((self.questions < 0) | (self.questions >= len(self.columns))):
            raise ValueError("a tree asks a question that does not exist")
        if np.any(np.diff(self.columns, prepend=0) < 0):
            raise ValueError("the questions' columns are not in order")

    @classmethod
    def of(
        cls, columns: Indices, thresholds: Floats, leaves: Floats, bias: Floats, classes: Indices
    ) -> "Trees":
        """Trees from a column and a threshold for each level of each, both (trees, depth)."""
        asked = np.rec.fromarrays([columns.ravel(), thresholds.ravel()])
        distinct, questions = np.unique(asked, return_inverse=True)
        return cls(
            distinct["f0"].astype(np.int32),
            distinct["f1"].astype(np.float32),
            questions.reshape(columns.shape).astype(np.int32),
            leaves,
            bias,
            classes,
        )

    @classmethod
    def sum_of(cls, terms: Sequence["Trees"]) -> "Trees":
        """One structure whose scores are the sum of those of `terms`, which have one depth."""
        return cls.of(
            np.concatenate([each.columns[each.questions] for each in terms]),
            np.concatenate([each.thresholds[each.questions] for each in terms]),
            np.concatenate([each.leaves for each in terms]),
            np.sum([each.bias for each in terms], axis=0),
            terms[0].output_classes,
        )

    @property
    def units(self) -> int:
        return len(self.questions)

    @property
    def depth(self) -> int:
        return int(self.questions.shape[1])

    @property
    def leaf_width(self) -> int:
        return 1 if len(self.bias) == 2 else len(self.bias)

    @property
    def parameter_count(self) -> int:
        return self.leaves.size + self.questions.size + self.bias.size

    @property
    def explainer_bytes(self) -> int:
        return 2 * self.depth * self.leaves.size

    def scores_rows_alone(self, matrix: Matrix) -> bool:
        # Boosting rounds leaves so that their sums are exact.
        return True

    def row_microseconds(self, encoding: Encoding) -> float:
        return self.units * (1 + self.leaf_width / 2) / 1_000

    def scores(self, matrix: Matrix) -> Floats:
        if matrix.shape[0] < _UNBUFFERED_ROWS:
            return self._scores(matrix)
        with np.errstate():  # which also restores the buffer's size
            np.setbufsize(_UNBUFFERED_ROWS)
            return self._scores(matrix)

    def _scores(self, matrix: Matrix) -> Floats:
        answers = self._answer(matrix)
        rows = answers.shape[1]
        sums = np.zeros(rows * self.leaf_width, np.float32)
        for trees in self._blocks(rows * self.leaf_width):
            places = self._firsts[trees] + self._leaf_numbers(answers, trees)
            found = self._leaf_table.take(places, axis=0, mode="wrap").reshape(len(places), -1)
            sums += np.ones(len(found), np.float32) @ found
        scores = np.empty((rows, len(self.bias)), np.float32)
        scores[:] = self.bias
        scores[:, -self.leaf_width :] += sums.reshape(rows, self.leaf_width)
        return scores

    def contributions(self, paths: Paths, contest: Contest) -> Matrix:
        """The same substitution as any structure's, but made within each tree."""
        rows = len(paths.end)
        starts, ends = (self._answer(paths.matrix(each)) for each in (paths.start, paths.end))
        by_question = np.zeros((len(self.columns), rows))
        for trees in self._blocks(rows):
            first, last = self._leaf_numbers(starts, trees), self._leaf_numbers(ends, trees)
            questions, changed = self.questions[trees], first ^ last
            forwards = questions.argsort(axis=1)
            for order in (forwards, forwards[:, ::-1]):
                leaf = first
                before = self._margins(leaf, trees, contest)
                for levels in order.T:
                    leaf = leaf ^ (changed & (1 << levels).astype(np.uint8)[:, None])
                    after = self._margins(leaf, trees, contest)
                    asked = questions[np.arange(len(levels)), levels]
                    by_question += _add_rows(after - before, asked, len(self.columns))
                    before = after
        # A question about a column outside the paths has one answer at both ends.
        inside = np.isin(self.columns, paths.columns)
        places = np.searchsorted(paths.columns, self.columns[inside])
        return paths.by_owner(_add_rows(by_question[inside], places, len(paths.columns)).T / 2)

    def background(self, matrix: Matrix) -> Background:
        """How often each question is answered yes, in steps that a byte holds."""
        chances = self._answer(matrix).mean(axis=1, dtype=np.float32)
        return Background(np.rint(chances[None] * _CHANCE_STEPS) / _CHANCE_STEPS)

    def explainer(self, background: Background | None, owners: Matrix) -> Explainer:
        """Tabled shares. A mean row would answer each question one way, unlike training rows."""
        chances = (self.thresholds < 0) if background is None else background.means[0]
        counts, scales = share_leaves(self.leaves, chances[self.questions].astype(np.float32))
        used, places = self._used_columns
        asked, owners = places[self._levels], owners[used]

        def explain(matrix: Matrix, contest: Contest) -> Matrix:
            answers = self._answer(matrix)
            rows = answers.shape[1]
            sums = np.zeros((len(used), rows), np.float32)
            for trees in self._blocks(rows):
                leaves = self._firsts[trees] + self._leaf_numbers(answers, trees)
                if self.leaf_width == 1:
                    found = counts.take(leaves, axis=1, mode="wrap")
                else:
                    leaves *= self.leaf_width
                    found = counts.take(leaves + contest.outputs, axis=1, mode="wrap")
                    found -= counts.take(leaves + contest.rivals, axis=1, mode="wrap")
                factors, groups = np.tile(scales[trees], self.depth), asked[:, trees].ravel()
                sums += _add_rows(found.reshape(-1, rows), groups, len(used), factors)
            if self.leaf_width == 1:
                sums *= (contest.outputs - contest.rivals).astype(np.float32)
            is_wide = not isinstance(matrix, np.ndarray) and not isinstance(owners, np.ndarray)
            return (Sparse(sums.T) if is_wide else sums.T) @ owners

        return explain

    def rounded(self, bits: Bits) -> Self:
        """The trees with 16-bit thresholds, as all columns share a scale. Leaves are bytes."""
        return replace(self, thresholds=round_to(self.thresholds, 16))

    def graph(self, row: Node) -> Node:
        if not self.questions.size:
            return zero(row.dtype) + self.scores(np.zeros((1, row.width), np.float32))
        # In single precision whatever the export's, or a row at a threshold could go either way.
        answers = row.take(self.columns).cast(np.float32).compare(">", self.thresholds)
        leaf, *lower = (answers.take(level).cast(np.int32) for level in self.questions.T[::-1])
        for bit in lower:
            leaf = leaf * 2 + bit
        sums = leaf.pick(self.leaves, self.leaf_width).cast(row.dtype)
        if self.leaf_width < len(self.bias):
            sums = join([zero(row.dtype), sums])
        return sums + self.bias

    def probes(self, count: int, width: int, rng: np.random.Generator) -> Doubles:
        """Rows already in float32, since an export rounds a row as the engine does, then asks."""
        return super().probes(count, width, rng).astype(np.float32).astype(np.float64)

    def _answer(self, matrix: Matrix) -> NDArray[np.uint8]:
        """1 for yes and 0 for no: (distinct questions, rows)."""
        if matrix.shape[0] == 1 and isinstance(matrix, np.ndarray):
            return (matrix.take(self.columns) > self.thresholds).view(np.uint8)[:, None]
        used, places = self._used_columns
        by_column = np.ascontiguousarray(as_dense(matrix[:, used]).T)
        return (by_column.take(places, axis=0) > self.thresholds[:, None]).view(np.uint8)

    def _leaf_numbers(self, answers: NDArray[np.uint8], trees: slice) -> NDArray[np.uint8]:
        """The leaf that each row reaches: (trees, rows)."""
        bits = answers.take(self._levels[:, trees], axis=0, mode="clip")
        bits *= self._place_values
        numbers: NDArray[np.uint8] = np.bitwise_or.reduce(bits, axis=0)
        return numbers

    def _margins(self, leaf: NDArray[np.uint8], trees: slice, contest: Contest) -> Floats:
        places = self._firsts[trees] + leaf
        values = self._leaf_table.ravel()
        if self.leaf_width == 1:
            return values.take(places) * (contest.outputs - contest.rivals).astype(np.float32)
        places *= self.leaf_width
        return values.take(places + contest.outputs) - values.take(places + contest.rivals)

    def _blocks(self, leaves_per_tree: int) -> list[slice]:
        return slices(self.units, _BLOCK_LEAVES // max(leaves_per_tree, 1) + 1)

    @cached_property
    def _used_columns(self) -> tuple[Indices, Indices]:
        return np.unique(self.columns, return_inverse=True)

    @cached_property
    def _levels(self) -> Indices:
        return np.ascontiguousarray(self.questions.T, np.intp)

    @cached_property
    def _place_values(self) -> NDArray[np.uint8]:
        return (1 << np.arange(self.depth)).astype(np.uint8)[:, None, None]

    @cached_property
    def _firsts(self) -> Indices:
        """(trees, 1): where each tree starts in the table of leaves."""
        return np.arange(self.units)[:, None] << self.depth

    @cached_property
    def _leaf_table(self) -> Floats:
        return self.leaves.reshape(-1, self.leaf_width)


def _add_rows(
    rows: NDArray[Any], groups: Indices, count: int, factors: Floats | None = None
) -> NDArray[Any]:
    """(count, columns): the sum of the rows of each group, each times its factor."""
    entries = np.ones(len(groups)) if factors is None else factors
    members = csc_array((entries, groups, np.arange(len(groups) + 1)), (count, len(groups)))
    return np.asarray(members @ rows.astype(entries.dtype, copy=False))
