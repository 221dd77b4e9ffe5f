"""A fitted classifier measured on a labelled table, a batch at a time."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from annealed_engine.classifier.fitted import Classifier
from annealed_engine.classifier.ranges import Finding
from annealed_engine.columns.labels import UNKNOWN_CLASS, UNLABELLED, read_labels
from annealed_engine.columns.names import quote
from annealed_engine.columns.table import TableSource
from annealed_engine.errors import InvalidData, Notice
from annealed_engine.metrics.summary import measure
from annealed_engine.numerics.arrays import Flags, Floats
from annealed_engine.settings import Decision


def evaluate(
    classifier: Classifier,
    source: TableSource,
    decision: Decision | None = None,
    check_cancelled: Callable[[], None] = lambda: None,
    skipped: Flags | None = None,
    weights: Floats | None = None,
) -> tuple[dict[str, Any], list[Notice]]:
    """The metrics, and what the user should know of the rows."""
    schema, settings = classifier.schema, classifier.settings
    costs = classifier.cost_matrix(decision)
    labels = read_labels(source, settings.target, settings.labels, classifier.classes)
    if skipped is not None:
        labels.codes[skipped] = UNLABELLED
    if (labels.codes == UNLABELLED).all():
        raise InvalidData("no_labels", f"No row has a label in {quote(settings.target)}.")

    decisions = np.empty(source.row_count, dtype=np.intp)
    probabilities = np.empty((source.row_count, len(classifier.classes)), dtype=np.float32)
    findings: Counter[Finding] = Counter()
    for table in schema.batches(source):
        check_cancelled()
        values = schema.parse(table)
        rows = slice(table.first_row, table.first_row + len(table))
        decisions[rows], probabilities[rows], notices = classifier.predict(values, decision)
        if notices:
            findings += {each: len(found) for each, found in classifier.findings(values)}

    metrics = measure(
        labels.codes,
        decisions,
        probabilities,
        classifier.classes,
        costs=costs,
        weights=weights,
        positive=classifier.positive,
    )
    notices = [*labels.notices]
    if count := np.count_nonzero(labels.codes == UNKNOWN_CLASS):
        notices.append(
            Notice(
                "unknown_classes",
                f"Rows of a class that the model does not know count as errors: {count:,} of "
                f"{metrics['rows']:,}. Retrain on data that holds the class.",
            )
        )
    return metrics, notices + counted_notices(findings, source.row_count)


def counted_notices(findings: Counter[Finding], row_count: int) -> list[Notice]:
    return [each.notice(f"{count:,} of {row_count:,} rows") for each, count in findings.items()]
