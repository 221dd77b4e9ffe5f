"""A dataset scored into a Parquet file, in order and a block of rows at a time."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from annealed.predictions.schemas import BatchRequest
from annealed_engine.classifier.decision import ABSTAINED
from annealed_engine.classifier.fitted import Classifier, Prediction
from annealed_engine.classifier.ranges import Finding
from annealed_engine.columns.schema import Problems
from annealed_engine.columns.table import TableSource
from annealed_engine.columns.values import MISSING, Values
from annealed_engine.errors import Notice
from annealed_engine.explanations import find_reasons
from annealed_engine.metrics.drift import DriftCounter
from annealed_engine.metrics.evaluation import counted_notices
from annealed_engine.numerics.arrays import Flags

BLOCK_PROBABILITIES = 2_000_000
"""Bounds the memory of a block, however many classes the model has."""
_REASON_PARTS = {"column": pa.string(), "value": pa.string(), "effect": pa.float32()}
_PROBABILITIES_PER_REASON = 10
"""What one reason takes of that memory."""


class Scorer:
    """Writes one batch's result, and counts what is to be warned of."""

    def __init__(self, classifier: Classifier, source: TableSource, request: BatchRequest) -> None:
        self._classifier, self._source, self._request = classifier, source, request
        self._reports_errors = request.on_error == "report"
        self._labels = pa.array(classifier.classes, pa.string())
        features = len(classifier.schema.names) + classifier.schema.sparse_width
        self._reason_count = min(request.reasons or 0, features)
        self._findings: Counter[Finding] = Counter()
        self.failed_rows = 0
        self.drift = DriftCounter(classifier.profile)

    def write(self, path: Path, report: Callable[[float], None]) -> None:
        """`report` is told the share of the rows that is done."""
        schema, done = self._result_schema(), 0
        # Probabilities neither repeat nor compress, and trying would double the job's time.
        texts = [field.name for field in schema if field.type == pa.string()]
        with pq.ParquetWriter(
            path,
            schema,
            use_dictionary=["label"],
            compression=dict.fromkeys(texts, "snappy"),
            write_statistics=False,
        ) as writer:
            for columns in self._blocks():
                writer.write_batch(pa.record_batch(columns, schema=schema))
                done += len(columns[0])
                report(done / self._source.row_count)

    def notices(self) -> list[Notice]:
        rows = self._source.row_count
        notices = counted_notices(self._findings, rows)
        if self.failed_rows:
            detail = f"{self.failed_rows:,} of {rows:,} rows could not be read; see their `error`."
            notices.append(Notice("failed_rows", detail))
        return notices

    def _result_schema(self) -> pa.Schema:
        own = {"label": pa.string()}
        own |= {f"probability_{label}": pa.float32() for label in self._classifier.classes}
        for rank in range(1, self._reason_count + 1):
            own |= {f"reason_{rank}_{part}": type for part, type in _REASON_PARTS.items()}
        if self._reports_errors:
            own["error"] = pa.string()
        kept = _apart_from(list(own), self._request.keep_columns)
        return pa.schema(dict.fromkeys(kept, pa.string()) | own)

    def _blocks(self) -> Iterator[list[pa.Array]]:
        schema, request = self._classifier.schema, self._request
        per_row = len(self._labels) + _PROBABILITIES_PER_REASON * self._reason_count
        block_rows = BLOCK_PROBABILITIES // per_row + 1
        for table in schema.batches(self._source, request.absent, request.keep_columns):
            problems: Problems | None = {} if self._reports_errors else None
            values = schema.parse(table, absent=request.absent, problems=problems)
            errors = None
            if problems:
                errors = np.full(len(table), None)
                errors[list(problems)] = list(problems.values())
                self.failed_rows += len(problems)
            for rows in values.slices(block_rows):
                block = values if len(values) <= block_rows else values.take(rows)
                kept = [table.cells[name][rows] for name in request.keep_columns]
                yield kept + self._score(block, None if errors is None else errors[rows])

    def _score(self, values: Values, errors: NDArray[np.object_] | None) -> list[pa.Array]:
        prediction = self._classifier.predict(values, self._request.decision)
        decisions, probabilities, notices = prediction
        failed = None if errors is None else errors.astype(bool)
        for finding, rows in self._classifier.findings(values) if notices else ():
            self._findings += {finding: len(rows if failed is None else rows[~failed[rows]])}
        read = slice(None) if failed is None else np.flatnonzero(~failed)
        scored = values if failed is None else values.take(read)
        self.drift.add(scored, decisions[read], probabilities[read])
        reasons = list(self._reasons(values, prediction, failed)) if self._reason_count else []
        if failed is not None:
            decisions[failed] = ABSTAINED
        columns = [self._labels.take(pa.array(decisions, mask=decisions == ABSTAINED))]
        columns += [pa.array(column, mask=failed) for column in probabilities.T.copy()]
        columns += reasons
        if self._reports_errors:
            told = pa.nulls(len(values)) if errors is None else pa.array(errors)
            columns.append(told.cast(pa.string()))
        return columns

    def _reasons(
        self, values: Values, prediction: Prediction, failed: Flags | None
    ) -> Iterator[pa.Array]:
        count, decision = self._reason_count, self._request.decision
        found = find_reasons(self._classifier, values, count, prediction, decision)
        names, texts = pa.array(found.names, pa.string()), pa.array(found.texts, pa.string())
        for rank in range(count):
            if rank >= found.columns.shape[1]:
                yield from (pa.nulls(len(values), type) for type in _REASON_PARTS.values())
                continue
            is_empty = (found.columns[:, rank] == MISSING) | (False if failed is None else failed)
            yield names.take(pa.array(found.columns[:, rank], mask=is_empty))
            codes, numbers = found.codes[:, rank], found.numbers[:, rank]
            yield pc.coalesce(
                texts.take(pa.array(codes, mask=is_empty | (codes == MISSING))),
                pa.array(numbers, mask=is_empty | np.isnan(numbers)).cast(pa.string()),
            )
            yield pa.array(found.effects[:, rank], mask=is_empty)


def _apart_from(taken: Sequence[str], names: Sequence[str]) -> list[str]:
    """The result's own columns keep their names, so a kept `label` becomes `input_label`."""
    used, renamed = {*taken, *names}, []
    for name in names:
        if name in taken:
            while name in used:
                name = f"input_{name}"
            used.add(name)
        renamed.append(name)
    return renamed
