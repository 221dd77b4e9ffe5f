"""Training from end to end: search, choose, refit on every row, measure."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from annealed_engine.classifier.decision import check_decision
from annealed_engine.classifier.fitted import Classifier
from annealed_engine.classifier.predictions import LabelledPredictions
from annealed_engine.classifier.profile import TrainingProfile
from annealed_engine.columns.leaks import find_leaks
from annealed_engine.errors import CannotExport, InvalidSettings, Notice
from annealed_engine.explanations import column_effects
from annealed_engine.explanations.medians import median_rows
from annealed_engine.export.program import check_exportable
from annealed_engine.learners.base import Context
from annealed_engine.selection.assembly import with_importance
from annealed_engine.selection.candidates import size_frontier
from annealed_engine.selection.examples import Examples
from annealed_engine.selection.search import MapTrials, SaveCheckpoint
from annealed_engine.selection.study import Study
from annealed_engine.selection.time_limit import FITTING_ENDS
from annealed_engine.selection.validation import check_splits
from annealed_engine.training import report
from annealed_engine.training.deciding import check_goal_can_be_sought, with_decision
from annealed_engine.training.embedding import embed_texts, plan_embedding, warn_of_unused
from annealed_engine.training.familiarity import check_familiarity_can_be_found, find_familiarity
from annealed_engine.training.finalists import Finalist
from annealed_engine.training.refitting import validate_on_spare_folds
from annealed_engine.training.strategy import finalists, smallest
from annealed_engine.training.trainer import Trainer
from annealed_engine.training.typical import find_typical

_NOT_REFITTED = Notice(
    "not_refitted",
    "The model is the one that was validated, fitted without the held-out rows: a refit on every "
    "row did not keep within the limit on time or size.",
)
_OUT_OF_TIME = Notice(
    "time_limit", "Training reached its time limit, and this is the best model found by then."
)


@dataclass(frozen=True, eq=False)
class Outcome:
    """What a job delivers: the model, its metrics, its trace and any warnings."""

    classifier: Classifier
    metrics: dict[str, report.Metrics | None]
    trace: dict[str, Any]
    notices: list[Notice]
    predictions: dict[str, LabelledPredictions]
    """Those behind the metrics of each split."""
    examples: Examples
    """The training rows."""

    @property
    def held_out(self) -> LabelledPredictions | None:
        return self.predictions.get("validation")

    @cached_property
    def effects(self) -> list[dict[str, Any]]:
        """Each column's effect across its range."""
        return column_effects(self.classifier, self.examples.values)

    @cached_property
    def medians(self) -> list[dict[str, Any] | None]:
        """The median row of each prototype, if the model has any."""
        return median_rows(self.classifier, self.examples.values, self.examples.labels)


def train(
    study: Study,
    context: Context | None = None,
    *,
    map_trials: MapTrials | None = None,
    checkpoint: bytes | None = None,
    save_checkpoint: SaveCheckpoint | None = None,
    count_threads: Callable[[], int] | None = None,
) -> Outcome:
    """Train the study's classifier, and measure it.

    `save_checkpoint` is often offered a maker of a checkpoint, and calls it when it likes.
    `count_threads` is asked before each stage, for a caller whose share of the cores changes.
    """
    check(study)
    if study.settings.decision and study.settings.decision.goal:
        check_goal_can_be_sought(study.evaluator.labels if study.folds else None)
    if study.settings.decision and study.settings.decision.min_familiarity:
        check_familiarity_can_be_found(study)
    context = context or Context()
    trainer = Trainer(study, context, checkpoint, map_trials, save_checkpoint, count_threads)
    unembedded = embed_texts(study, replace(context, threads=trainer.until(1).threads))
    model, classifier, missed = _first_within(trainer)
    # A limit on size leaves no room for typical examples.
    if study.max_bytes is None and (typical := find_typical(classifier, study.examples)):
        classifier = replace(classifier, typical=typical)
    lead, winner, candidates = model.members[0][0], model.candidate, trainer.candidates
    study.release()

    splits = {"train": report.SplitPredictions(report.predict_on(classifier, study.examples))}
    if model.validation is not None:
        splits["validation"] = model.validation
    splits = report.with_segments(study, classifier, splits)
    if winner is not None and not winner.was_cut_short:
        context = trainer.until(FITTING_ENDS)
        splits |= report.predict_stricter_splits(study, winner, model.postprocessing, context)
    familiarity, splits = find_familiarity(study, classifier, splits)
    metrics: dict[str, report.Metrics | None] = {"train": None, "validation": None}
    metrics |= {name: report.measure_split(classifier, each) for name, each in splits.items()}
    measured = report.warn_of(metrics)
    notices = [
        *study.notices,
        *unembedded,
        *warn_of_unused(study, classifier),
        *find_leaks(study.schema, study.examples.values, study.examples.labels, study.identities),
        *study.plan.notices,
        *(notice for fit, _ in model.members for notice in fit.notices),
        *(each for each in model.notices if all(each.code != x.code for x in measured)),
        *missed,
        *measured,
    ]
    if not model.has_every_row:
        notices.append(_NOT_REFITTED)
    if trainer.ran_out_of_time:
        notices.append(_OUT_OF_TIME)
    trace = {
        "steps": list(lead.trace),
        "candidates": [
            each.describe() | {"chosen": winner is not None and each.number == winner.number}
            for each in candidates
        ],
        "sizes": size_frontier(candidates),
        "optimize": study.criterion.name if candidates else None,
        "stop_reason": "time_limit" if trainer.ran_out_of_time else lead.stop_reason,
    }
    predictions = {name: each.predictions for name, each in splits.items()}
    answers = predictions.get("validation", predictions["train"])
    profile = TrainingProfile.of(
        classifier.schema,
        study.examples.values,
        study.classes,
        answers.decided(classifier.decision_rule()),
        answers.probabilities,
    )
    classifier = replace(classifier, profile=replace(profile, familiarity=familiarity))
    return Outcome(classifier, metrics, trace, notices, predictions, study.examples)


def check(study: Study) -> None:
    """Raise whatever can be seen to be wrong without reading the features."""
    plan_embedding(study)
    study.portfolio.lanes()
    if study.settings.decision is not None:
        check_decision(study.settings.decision, study.classes)
        if study.sizing.export is not None:
            check_exportable(study.settings.decision)
    check_splits(study.labelled, study.settings.validation, study.settings.seed)


def _first_within(trainer: Trainer) -> tuple[Finalist, Classifier, list[Notice]]:
    """The best model that keeps to `max_bytes` and `export`, with its decision and any warning."""
    study = trainer.study
    sizing, limit = study.sizing, study.max_bytes
    limits: list[int] = []
    refusals: list[CannotExport] = []
    stages = partial(finalists, trainer), partial(smallest, trainer, study.folds)
    for is_last_resort, models in enumerate(stages):
        for model in models():
            classifier = with_importance(study, model.assemble(study))
            try:
                if not (is_last_resort or sizing.admits(classifier)):
                    continue
                validated = validate_on_spare_folds(trainer, model)
                held_out = validated.validation.predictions if validated.validation else None
                classifier, missed = with_decision(
                    classifier,
                    study.settings.decision,
                    held_out,
                    partial(report.predict_on, classifier, study.examples),
                )
                if sizing.admits(classifier):
                    return validated, classifier, missed
                # No other model is sure to be found again under another limit.
                if is_last_resort:
                    limits.append(sizing.least_limit(classifier))
            except CannotExport as refusal:
                refusals.append(refusal)
    if not limits:
        raise refusals[0]
    raise InvalidSettings(
        "max_bytes_too_small",
        f"No model fits max_bytes of {limit:,}; the smallest found takes {min(limits):,} bytes.",
    )
