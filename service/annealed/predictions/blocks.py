"""A stored dataset scored a block of rows at a time, on every free worker."""

import math
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from annealed.cluster.lending import Round
from annealed.datasets.row_groups import RowGroup, list_row_groups
from annealed.datasets.stored import StoredSource
from annealed.jobs.attempt import Attempt
from annealed.predictions.schemas import BatchRequest
from annealed_engine.classifier.fitted import Classifier, Prediction
from annealed_engine.classifier.ranges import Finding
from annealed_engine.columns.schema import BadRows
from annealed_engine.columns.values import MISSING, Values
from annealed_engine.explanations import find_reasons
from annealed_engine.learners.base import Context
from annealed_engine.metrics.drift import measure_drift
from annealed_engine.numerics.arrays import Doubles, Flags, Floats, Indices
from annealed_engine.numerics.blocks import slices

REASON_PARTS = {"column": pa.string(), "value": pa.string(), "effect": pa.float32()}
SUBTASK_US = 300_000
"""Some twenty times what lending a subtask costs, and short enough for workers to end together."""
SUBTASK_PROBABILITIES = 2_000_000
"""Bounds the memory of a subtask's result, however many classes the model has."""
MAX_HELD_SUBTASKS = 16
"""Results that may wait for a slower worker's. It is enough to keep a dozen workers busy."""
_SUBTASKS_IN_THE_REST = 4
"""Subtasks shrink to one in so many of the rows that are left, so that workers end together."""
_PROBABILITIES_PER_REASON = 10
"""What one reason takes of that memory."""
_SLOWDOWN_BY_REASONS = 5
"""A rough figure will do, since it only sizes subtasks."""
_READING_US = {"numeric": 0.02, "categorical": 0.05, "datetime": 0.1, "text": 30}
"""To read a cell and count it for drift."""


class Block(NamedTuple):
    """Some rows of one row group."""

    group: int
    rows: slice


class ScoredBlock(NamedTuple):
    decisions: Indices
    probabilities: Floats
    reasons: list[pa.Array]
    """For each rank, the `REASON_PARTS`."""
    errors: NDArray[np.object_] | None
    """Why each row could not be read, if any could not."""
    findings: Counter[Finding]
    drift_counts: Doubles | None


class BlockScorer:
    """Scores any subtask, which is a run of blocks. Every worker that helps builds the same one."""

    def __init__(
        self,
        classifier: Classifier,
        source: StoredSource,
        request: BatchRequest,
        *,
        with_blank_rows: bool,
    ) -> None:
        self.classifier, self.source, self.request = classifier, source, request
        self.groups = list_row_groups(source, with_blank_rows=with_blank_rows)
        self.row_count = sum(each.row_count for each in self.groups)
        features = len(classifier.schema.names) + classifier.schema.sparse_width
        self.reason_count = min(request.reasons or 0, features)
        self._parsed: dict[int, tuple[Values, NDArray[np.object_] | None]] = {}
        """The last row group, which may have more blocks."""

    def __call__(self, subtask: Sequence[Block], context: Context) -> list[ScoredBlock]:
        scored = []
        for group, rows in subtask:
            context.check_cancelled()
            if group not in self._parsed:
                self._parsed = {group: self._parse(self.groups[group])}
            values, errors = self._parsed[group]
            scored.append(self._score(values.take(rows), None if errors is None else errors[rows]))
        return scored

    def plan(self) -> list[list[Block]]:
        """The subtasks. They follow from the model and the rows alone, and so do the answers."""
        most_rows = self._count_subtask_rows()
        subtasks: list[list[Block]] = []
        room, left = 0, self.row_count
        for number, group in enumerate(self.groups):
            size = math.ceil(group.row_count / math.ceil(group.row_count / most_rows))
            for rows in slices(group.row_count, size):
                if size > room:
                    subtasks.append([])
                    room = min(most_rows, left // _SUBTASKS_IN_THE_REST)
                subtasks[-1].append(Block(number, rows))
                room, left = room - size, left - size
        return subtasks

    def _count_subtask_rows(self) -> int:
        classifier = self.classifier
        row_us = 0.1 + classifier.ensemble.row_microseconds
        row_us *= _SLOWDOWN_BY_REASONS if self.reason_count else 1
        row_us += sum(_READING_US[column.type] for column in classifier.schema.columns)
        size = len(classifier.classes) + _PROBABILITIES_PER_REASON * self.reason_count
        return min(int(SUBTASK_US / row_us), SUBTASK_PROBABILITIES // size) + 1

    def _parse(self, group: RowGroup) -> tuple[Values, NDArray[np.object_] | None]:
        """Parse a whole row group, since any of its cells may prove a convention for the rest."""
        schema, absent = self.classifier.schema, self.request.absent
        bad_rows: BadRows | None = {} if self.request.on_error == "report" else None
        (table,) = schema.batches(group, absent)
        values = schema.parse(table, absent=absent, bad_rows=bad_rows)
        if not bad_rows:
            return values, None
        errors = np.full(len(table), None)
        errors[list(bad_rows)] = list(bad_rows.values())
        return values, errors

    def _score(self, values: Values, errors: NDArray[np.object_] | None) -> ScoredBlock:
        classifier = self.classifier
        prediction = classifier.predict(values, self.request.decision)
        decisions, probabilities, notices = prediction
        failed = np.zeros(len(values), bool) if errors is None else errors.astype(bool)
        found = classifier.findings(values) if notices else []
        findings = Counter({each: int(np.count_nonzero(~failed[rows])) for each, rows in found})
        counts = None
        if classifier.profile is not None:
            read = slice(None) if errors is None else np.flatnonzero(~failed)
            counts = classifier.profile.count(
                values.take(read), decisions[read], probabilities[read]
            )
        reasons = list(self._reasons(values, prediction, failed)) if self.reason_count else []
        return ScoredBlock(decisions, probabilities, reasons, errors, findings, counts)

    def _reasons(self, values: Values, prediction: Prediction, failed: Flags) -> Iterator[pa.Array]:
        count, decision = self.reason_count, self.request.decision
        found = find_reasons(self.classifier, values, count, prediction, decision)
        names, texts = pa.array(found.names, pa.string()), pa.array(found.texts, pa.string())
        for rank in range(count):
            if rank >= found.columns.shape[1]:
                yield from (pa.nulls(len(values), type) for type in REASON_PARTS.values())
                continue
            is_empty = (found.columns[:, rank] == MISSING) | failed
            yield names.take(pa.array(found.columns[:, rank], mask=is_empty))
            codes, numbers = found.codes[:, rank], found.numbers[:, rank]
            yield pc.coalesce(
                texts.take(pa.array(codes, mask=is_empty | (codes == MISSING))),
                pa.array(numbers, mask=is_empty | np.isnan(numbers)).cast(pa.string()),
            )
            yield pa.array(found.effects[:, rank], mask=is_empty)


class ScoringPass:
    """One job's pass over its dataset, and what it has counted on the way."""

    def __init__(self, attempt: Attempt, scorer: BlockScorer) -> None:
        self._attempt, self._scorer = attempt, scorer
        self._drift_counts: Doubles | float = 0.0
        self.findings: Counter[Finding] = Counter()
        self.failed_rows = 0

    def blocks(self) -> Generator[tuple[Block, ScoredBlock], None, None]:
        """Every block in order, with progress reported."""
        subtasks, done = self._scorer.plan(), 0
        shared = Round(self._attempt, self._scorer, subtasks, max_held=MAX_HELD_SUBTASKS)
        with closing(shared.results()) as results:
            for subtask, result in zip(subtasks, results, strict=True):
                for block, scored in zip(subtask, result, strict=True):
                    self._count(scored)
                    yield block, scored
                    done += len(scored.decisions)
                self._attempt.report({"phase": "score", "progress": done / self._scorer.row_count})

    def measure_drift(self) -> dict[str, object] | None:
        if (profile := self._scorer.classifier.profile) is None:
            return None
        return measure_drift(profile, np.asarray(self._drift_counts)).model_dump()

    def _count(self, scored: ScoredBlock) -> None:
        self.findings += scored.findings
        if scored.errors is not None:
            self.failed_rows += int(np.count_nonzero(scored.errors))
        if scored.drift_counts is not None:
            self._drift_counts += scored.drift_counts
