"""Training from end to end: search, choose, refit on every row, measure."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from annealed_engine.classifier.fitted import Classifier
from annealed_engine.columns.leaks import find_leaks
from annealed_engine.columns.table import TableSource
from annealed_engine.errors import InvalidSettings, Notice, OutOfTime
from annealed_engine.export import native
from annealed_engine.learners.base import Context, Fit, Step
from annealed_engine.learners.kinds import LEARNERS
from annealed_engine.selection.assembly import assemble, with_importance
from annealed_engine.selection.candidates import (
    Candidate,
    size_frontier,
)
from annealed_engine.selection.checkpoint import Checkpoint
from annealed_engine.selection.comparison import choose
from annealed_engine.selection.lanes import starting_options
from annealed_engine.selection.search import SEARCH_SHARE, Findings, MapTrials, search
from annealed_engine.selection.study import Study
from annealed_engine.selection.time_limit import FITTING_ENDS, SEARCH_ENDS
from annealed_engine.selection.trials import Trial, TrialResult, run_trial
from annealed_engine.selection.validation import check_splits
from annealed_engine.settings import LearnerOptions, TrainingSettings
from annealed_engine.training import report
from annealed_engine.training.finalists import Finalist, fits_own_rows, validate_winner

SaveCheckpoint: TypeAlias = Callable[[Callable[[], bytes]], None]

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


def check(
    source: TableSource,
    settings: TrainingSettings,
    *,
    validation_source: TableSource | None = None,
    like: Classifier | None = None,
) -> Study:
    """Raise whatever can be seen to be wrong without reading the features."""
    study = Study(source, settings, validation_source=validation_source, like=like)
    _check(study)
    return study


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
    _check(study)
    resumed = Checkpoint.load(checkpoint)
    trainer = _Trainer(study, context or Context(), resumed, save_checkpoint, count_threads)
    findings = trainer.search(map_trials) if study.held_out else Findings([], ran_out_of_time=False)
    limit = study.max_bytes
    eligible = [each for each in findings.candidates if limit is None or each.bytes <= limit]
    models = trainer.refits(eligible) if study.held_out else trainer.default_fits()
    model, classifier = _first_within(study, models, limit, [c.bytes for c in findings.candidates])

    metrics: dict[str, report.Metrics | None] = {
        "train": report.measure_on(classifier, study.examples),
        "validation": model.validation,
    }
    if model.candidate is not None and not model.candidate.was_cut_short:
        metrics |= report.measure_stricter_splits(
            study, model.options, model.tuning, trainer.until(FITTING_ENDS)
        )
    notices = [
        *study.notices,
        *find_leaks(study.schema, study.examples.values, study.examples.labels, study.identities),
        *study.plan.notices,
        *model.fit.notices,
        *model.notices,
        *report.warn_of(metrics),
    ]
    if study.second is None and model.candidate and model.fit is model.candidate.fits[0]:
        notices.append(_NOT_REFITTED)
    if out_of_time := findings.ran_out_of_time or trainer.ran_out_of_time:
        notices.append(_OUT_OF_TIME)
    trace = {
        "steps": list(model.fit.trace),
        "candidates": [
            each.describe() | {"chosen": each is model.candidate} for each in findings.candidates
        ],
        "sizes": size_frontier(findings.candidates),
        "optimize": study.criterion.name if findings.candidates else None,
        "stop_reason": "time_limit" if out_of_time else model.fit.stop_reason,
    }
    return Outcome(classifier, metrics, trace, notices)


class _Trainer:
    """One attempt at a job: its clock and its checkpoints."""

    def __init__(
        self,
        study: Study,
        context: Context,
        resumed: Checkpoint,
        save: SaveCheckpoint | None,
        count_threads: Callable[[], int] | None,
    ) -> None:
        self._study = study
        self._context = replace(context, seed=study.settings.seed)
        self._resumed = resumed
        self._save = save or (lambda _: None)
        self._count_threads = count_threads or (lambda: context.threads)
        self._limit = replace(study.time_limit, started=study.time_limit.started - resumed.seconds)
        self._candidates: Sequence[Candidate] = ()
        self.ran_out_of_time = False

    def until(self, share: float) -> Context:
        """A silent context that ends at this share of the time limit."""
        deadlines = self._context.deadline, self._limit.deadline(share)
        deadline = min(filter(None, deadlines), default=None)
        return Context(
            self._context.seed, self._count_threads(), deadline, self._context.check_cancelled
        )

    def search(self, map_trials: MapTrials | None) -> Findings:
        context = replace(self.until(SEARCH_ENDS), report=self._context.report)

        def save(candidates: list[Candidate]) -> None:
            self._candidates = tuple(candidates)
            self._offer_checkpoint(lambda: None)

        def run_here(trials: Sequence[Trial]) -> list[TrialResult | None]:
            return [run_trial(self._study, trial, context) for trial in trials]

        known, last_deadline = self._resumed.candidates, self.until(FITTING_ENDS).deadline
        findings = search(self._study, context, map_trials or run_here, known, save, last_deadline)
        if not findings.candidates:
            raise self._too_short(fold=0)
        return findings

    def refits(self, candidates: list[Candidate]) -> Iterator[Finalist]:
        """Models, best first. A refit may outgrow `max_bytes`, so the caller may ask for more."""
        remaining = list(candidates)
        while remaining:
            winner = choose(remaining, by_size=self._study.is_auto)
            validated = validate_winner(self._study, winner, remaining)
            remaining.remove(winner)
            # Only a whole fit shares the calibration and the metrics of another whole fit.
            if self._study.second is None and not winner.was_cut_short:
                try:
                    refit = self._fit_every_row(winner.options, validated.fit, SEARCH_SHARE)
                except OutOfTime:
                    self.ran_out_of_time = True
                else:
                    if not refit.was_cut_short:
                        yield replace(validated, fit=refit)
            yield validated

    def default_fits(self) -> Iterator[Finalist]:
        for options in starting_options(self._study):
            settled = LEARNERS[options.kind].settle(options, self._study.problem(options))
            fit = self._fit_every_row(settled, None, 0.0)
            if fit.was_cut_short and not fits_own_rows(self._study, fit, settled):
                raise self._too_short(fold=None)
            yield Finalist(fit, settled)

    def _too_short(self, fold: int | None) -> OutOfTime:
        options = starting_options(self._study)[0]
        learner, problem = LEARNERS[options.kind], self._study.problem(options, fold)
        seconds = learner.forecast(next(learner.propose(options, problem)), problem)
        return self._limit.too_short(fit_seconds=seconds)

    def _fit_every_row(self, options: LearnerOptions, start: Fit | None, progress: float) -> Fit:
        steps = 0

        def report(step: Step) -> None:
            nonlocal steps
            steps += 1
            done = progress + (0.98 - progress) * steps / (steps + 10)
            self._context.report(step | {"progress": done})

        context = replace(self.until(FITTING_ENDS), report=report, save=self._offer_checkpoint)
        paused, self._resumed = self._resumed.final, Checkpoint()
        if paused is not None and paused.structure.kind == options.kind:
            start = paused
        fit = LEARNERS[options.kind].fit(self._study.problem(options), options, context, start)
        self.ran_out_of_time |= fit.was_cut_short
        return fit

    def _offer_checkpoint(self, make_fit: Callable[[], Fit | None]) -> None:
        seconds = time.monotonic() - self._limit.started
        self._save(lambda: Checkpoint(tuple(self._candidates), make_fit(), seconds).dump())


def _check(study: Study) -> None:
    starting_options(study)
    check_splits(study.labelled, study.settings.validation, study.settings.seed)


def _first_within(
    study: Study, models: Iterable[Finalist], limit: int | None, sizes: list[int]
) -> tuple[Finalist, Classifier]:
    for model in models:
        classifier = assemble(study, model.fit, model.options, model.tuning)
        classifier = with_importance(study, classifier)
        if limit is None:
            return model, classifier
        sizes.append(len(native.dump(classifier)))
        if sizes[-1] <= limit:
            return model, classifier
    smallest = min(size for size in sizes if size > (limit or 0))
    raise InvalidSettings(
        "max_bytes_too_small",
        f"No model fits max_bytes of {limit:,}; the smallest found takes about {smallest:,} bytes.",
    )
