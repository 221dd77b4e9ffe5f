"""A fitted classifier measured on a labelled table, a batch at a time."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from annealed_engine.classifier.fitted import Classifier
from annealed_engine.classifier.ranges import Finding
from annealed_engine.columns.labels import UNKNOWN_CLASS, UNLABELLED, read_labels
from annealed_engine.columns.names import quote
from annealed_engine.columns.segments import Segmentation, read_segments
from annealed_engine.columns.table import Table, TableSource
from annealed_engine.errors import InvalidData, Notice
from annealed_engine.metrics.headline import HeadlineSpec, warn_if_guessing
from annealed_engine.metrics.summary import measure
from annealed_engine.numerics.arrays import Flags, Floats, Indices
from annealed_engine.settings import Decision

Answers: TypeAlias = tuple[Indices, Floats, Counter[Finding]]
"""Some rows' decisions and probabilities, and how many of the rows had each finding."""


def evaluate(
    classifier: Classifier,
    source: TableSource,
    decision: Decision | None = None,
    check_cancelled: Callable[[], None] = lambda: None,
    skipped: Flags | None = None,
    weights: Floats | None = None,
    segment_by: Sequence[str] = (),
) -> tuple[dict[str, Any], list[Notice]]:
    """The metrics, and what the user should know of the rows."""

    def answer(table: Table) -> Answers:
        check_cancelled()
        values = classifier.schema.parse(table)
        found = Counter({each: len(rows) for each, rows in classifier.findings(values)})
        return *classifier.answer(values, decision), found

    answers = (answer(table) for table in classifier.schema.batches(source))
    return evaluate_answers(classifier, source, answers, decision, skipped, weights, segment_by)


def evaluate_answers(
    classifier: Classifier,
    source: TableSource,
    answers: Iterable[Answers],
    decision: Decision | None = None,
    skipped: Flags | None = None,
    weights: Floats | None = None,
    segment_by: Sequence[str] = (),
) -> tuple[dict[str, Any], list[Notice]]:
    """`evaluate`, for a caller that has its own way to score all the rows in order."""
    settings = classifier.settings
    labels = read_labels(source, settings.target, settings.labels, classifier.classes)
    if skipped is not None:
        labels.codes[skipped] = UNLABELLED
    if (labels.codes == UNLABELLED).all():
        raise InvalidData("no_labels", f"No row has a label in {quote(settings.target)}.")

    decisions = np.empty(source.row_count, dtype=np.intp)
    probabilities = np.empty((source.row_count, len(classifier.classes)), dtype=np.float32)
    findings: Counter[Finding] = Counter()
    rows = slice(0)
    for own_decisions, own_probabilities, found in answers:
        rows = slice(rows.stop, rows.stop + len(own_decisions))
        decisions[rows], probabilities[rows] = own_decisions, own_probabilities
        findings += found

    segments = segments_for(classifier, source, segment_by)
    metrics = measure_classifier(
        classifier, labels.codes, decisions, probabilities, decision, weights, segments
    )
    notices = [*labels.notices, *warn_if_guessing(metrics, "rows")]
    if count := np.count_nonzero(labels.codes == UNKNOWN_CLASS):
        notices.append(
            Notice(
                "unknown_classes",
                f"Rows of a class that the model does not know count as errors: {count:,} of "
                f"{metrics['rows']:,}. Retrain on data that holds the class.",
            )
        )
    return metrics, notices + counted_notices(findings, source.row_count)


def measure_classifier(
    classifier: Classifier,
    labels: Indices,
    decisions: Indices,
    probabilities: Floats,
    decision: Decision | None = None,
    weights: Floats | None = None,
    segments: Sequence[Segmentation] = (),
    before: dict[str, Any] | None = None,
) -> dict[str, Any]:
    """`measure`, on the classifier's terms. `decision` is the request's, if it had one."""
    return measure(
        labels,
        decisions,
        probabilities,
        classifier.classes,
        costs=classifier.cost_matrix(decision),
        weights=weights,
        positive=classifier.positive,
        spec=headline_spec(classifier, decision),
        segments=segments,
        before=before,
    )


def headline_spec(classifier: Classifier, decision: Decision | None = None) -> HeadlineSpec:
    """What the classifier was optimised for, unless it now decides by something else."""
    settings, classes = classifier.settings, classifier.classes
    for asked in filter(None, (decision, settings.decision)):
        if asked.costs is not None:
            return HeadlineSpec.of("cost", classes, asked.costs)
    has_costs = settings.costs or settings.class_weight
    criterion = classifier.criterion or settings.optimize or ("cost" if has_costs else "log_loss")
    if criterion == "error" and classifier.decision_rule(decision).decision.threshold is not None:
        # A threshold gives up some error on purpose.
        criterion = "log_loss"
    return HeadlineSpec.of(criterion, classes, settings.costs, settings.class_weight)


def segments_for(
    classifier: Classifier, source: TableSource, names: Sequence[str]
) -> tuple[Segmentation, ...]:
    """The rows' segments by each column. Numbers that the job takes for categories are such."""
    declared = classifier.settings.features.types.items()
    categorical = [name for name, kind in declared if kind == "categorical"]
    return read_segments(source, names, {*categorical, *(c.name for c in classifier.schema.words)})


def counted_notices(findings: Counter[Finding], row_count: int) -> list[Notice]:
    return [each.notice(f"{count:,} of {row_count:,} rows") for each, count in findings.items()]
