"""A finished model's metrics, and the warnings that they call for."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from annealed_engine.classifier.fitted import Classifier
from annealed_engine.classifier.predictions import LabelledPredictions
from annealed_engine.columns.names import listing, quote
from annealed_engine.columns.segments import Segmentation
from annealed_engine.errors import Notice, OutOfTime
from annealed_engine.learners.base import Context
from annealed_engine.learners.kinds import fit_model
from annealed_engine.metrics.evaluation import measure_classifier, segments_for
from annealed_engine.metrics.headline import GUESSING, warn_if_guessing
from annealed_engine.numerics.arrays import Floats, Indices
from annealed_engine.selection.assembly import assemble
from annealed_engine.selection.candidates import Candidate
from annealed_engine.selection.criterion import Postprocessing
from annealed_engine.selection.examples import Examples
from annealed_engine.selection.study import Study
from annealed_engine.selection.validation import plan_splits, stricter_validations

Metrics = dict[str, Any]
WARNINGS = ("class_never_predicted", GUESSING, "optimistic_validation")
"""The codes that `warn_of` may give."""


class SplitPredictions(NamedTuple):
    """Predictions for some rows and, if the rows were held out, how."""

    predictions: LabelledPredictions
    description: dict[str, object] | None = None


def predict_on(classifier: Classifier, examples: Examples) -> LabelledPredictions:
    decisions, probabilities = replace(classifier, decision=None).answer(examples.values)
    return LabelledPredictions(
        examples.rows, examples.labels, probabilities, decisions, examples.weights
    )


def on_held_out(
    study: Study, folds: Sequence[int], decisions: Indices, probabilities: Floats
) -> SplitPredictions:
    """Predictions for the held-out rows of these folds, end to end."""
    parts = [study.held_out(fold) for fold in folds]
    predictions = LabelledPredictions(
        np.concatenate([each.rows for each in parts]),
        np.concatenate([each.labels for each in parts]),
        probabilities,
        decisions,
        None if parts[0].weights is None else np.concatenate([x.row_weights for x in parts]),
    )
    return SplitPredictions(predictions, study.describe_split(folds))


def with_segments(
    study: Study, classifier: Classifier, splits: dict[str, SplitPredictions]
) -> dict[str, SplitPredictions]:
    """The splits, each with the segment that its rows lie in for every column of `segment_by`."""
    names = study.settings.segment_by
    own = segments_for(classifier, study.labelled.source, names)
    second = own if study.second is None else segments_for(classifier, study.second.source, names)

    def divided(split: SplitPredictions, whole: Sequence[Segmentation]) -> SplitPredictions:
        segments = tuple(each.take(split.predictions.rows) for each in whole)
        return split._replace(predictions=replace(split.predictions, segments=segments))

    return {
        name: divided(each, own if name == "train" else second) for name, each in splits.items()
    }


def measure_split(
    classifier: Classifier, split: SplitPredictions, before: Metrics | None = None
) -> Metrics:
    """`before` are the split's metrics under another decision, which save most of the work."""
    predictions = split.predictions
    metrics = measure_classifier(
        classifier,
        predictions.labels,
        predictions.decided(classifier.decision_rule()),
        predictions.probabilities,
        weights=predictions.weights,
        segments=predictions.segments,
        before=before,
    )
    return metrics if split.description is None else metrics | {"split": split.description}


def predict_stricter_splits(
    study: Study, winner: Candidate, postprocessing: Postprocessing | None, context: Context
) -> dict[str, SplitPredictions]:
    """The winner's options, fitted afresh on earlier rows and on other groups."""
    found, options = {}, winner.with_length()
    stricter = stricter_validations(study.labelled, study.settings, study.schema)
    for name, validation in stricter.items():
        plan = plan_splits(study.labelled, study.identities, validation, study.settings.seed)
        if not plan.splits or not context.has_time(winner.refit_seconds(study)):
            continue
        split = plan.splits[0]
        try:
            fits = [
                fit_model(study.problem_on(split.training, each), each, context)
                for each in options.models()
            ]
        except OutOfTime:
            break
        if not any(fit.was_cut_short for fit in fits):
            parts = list(zip(fits, winner.members.values(), strict=True))
            classifier = assemble(study, parts, options, postprocessing)
            held_out = study.examples.take(split.held_out, study.allocate)
            found[name] = SplitPredictions(predict_on(classifier, held_out), plan.description)
    return found


def warn_of(metrics: Mapping[str, Metrics | None]) -> list[Notice]:
    validation = metrics.get("validation")
    if (training := metrics.get("train") or validation) is None:
        return []
    notices = warn_if_guessing(validation or training, "held-out rows" if validation else "rows")
    if silent := [c["label"] for c in training["per_class"] if c["support"] and not c["predicted"]]:
        detail = (
            f"The model never predicts {listing(silent)}. To catch a rare class, make a version "
            'with another "decision", or train with "class_weight": "balanced" or with "costs".'
        )
        notices.append(Notice("class_never_predicted", detail))
    for name, setting, case in (
        ("validation_by_time", "order_by", "on later rows"),
        ("validation_by_group", "group_by", "on rows with new values of it"),
    ):
        strict = metrics.get(name)
        # A split in which every row abstains has no error.
        if not (strict and validation) or None in (strict["error"], validation["error"]):
            continue
        if strict["error_interval"][0] > validation["error_interval"][1]:
            detail = (
                f"The error is {validation['error']:.1%} on shuffled rows, but "
                f"{strict['error']:.1%} when split by {quote(strict['split'][setting])}. Expect "
                f"the latter {case}, and set validation.{setting} to choose a model for that."
            )
            notices.append(Notice("optimistic_validation", detail))
    return notices
