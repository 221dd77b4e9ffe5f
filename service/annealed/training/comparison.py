"""Whether a new version does no worse than the present one on a labelled table."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import get_args

import numpy as np

from annealed.errors import Invalid
from annealed.models.schemas import Json, Metric, Promote, Score
from annealed_engine.classifier.decision import without_abstention
from annealed_engine.classifier.fitted import Classifier
from annealed_engine.columns.labels import UNKNOWN_CLASS, UNLABELLED, read_labels
from annealed_engine.columns.names import listing, match_names
from annealed_engine.columns.table import TableSource
from annealed_engine.metrics.evaluation import evaluate
from annealed_engine.numerics.arrays import Flags, Floats
from annealed_engine.selection.examples import read_weights
from annealed_engine.selection.study import Study
from annealed_engine.settings import Costs

# How much worse is clearly worse. Two sound fits of one table seldom differ by more.
MAX_AUC_DROP = 0.02
MAX_LOG_LOSS_RISE = 0.1
"""As a share of the present version's."""
NEGLIGIBLE_LOG_LOSS = 0.005
"""In nats. Between two all but perfect models, a ratio means nothing."""
_NEVER = -1e30
"""A bias that leaves a class no probability."""


@dataclass(frozen=True)
class Verdict:
    """Whether the new version wins, and by which figures."""

    wins: bool
    reason: str
    metric: Metric | None = None
    candidate_value: float | None = None
    incumbent_value: float | None = None
    candidate_metrics: Json | None = None
    """As an evaluation of the candidate would give them."""


@dataclass(eq=False)
class Comparison:
    """Measures a candidate, and any incumbent, on the rows of a table that are not skipped."""

    study: Study
    candidate: Classifier
    source: TableSource
    skipped: Flags
    check_cancelled: Callable[[], None]

    def __post_init__(self) -> None:
        self._weights = _read_row_weights(self.study, self.source)

    def decide(self, incumbent: Classifier | None, ref: str, promote: Promote) -> Verdict:
        """Whether the candidate takes the alias from the incumbent, which `ref` names."""
        candidate, metric = self.candidate, promote.metric or _optimised_metric(self.study)
        own, _ = evaluate(candidate, self.source, None, self.check_cancelled, self.skipped)
        if own["unknown_class_rows"] == own["rows"]:
            # With labels spelt another way both versions get every row wrong, which is not a tie.
            detail = f"No row of the dataset has one of the classes {listing(candidate.classes)}."
            raise Invalid("promotion_classes_differ", detail)
        stored_costs = candidate.decision.costs if candidate.decision else None
        ours, costs = own, candidate.settings.costs if stored_costs is None else stored_costs
        by_class = not promote.metric and metric == "mean_cost" and candidate.settings.class_weight
        if is_reweighted := by_class and stored_costs is None:
            costs = _weighted_costs(self.study)
        if is_reweighted or self._weights is not None or own["abstained_rows"]:
            ours = self._measure(self._on_candidates_terms(candidate, costs), self.skipped)
        if incumbent is None:
            return Verdict(True, "No version had the alias.", metric, ours[metric], None, own)
        incumbent = self._on_candidates_terms(incumbent, costs)
        theirs = self._measure(incumbent, self.skipped)

        # Only the error counts in full the rows whose class a model does not know.
        is_undefined = ours[metric] is None or theirs[metric] is None
        if is_undefined or ours["unknown_class_rows"] != theirs["unknown_class_rows"]:
            metric = "error"
        new, old = ours[metric], theirs[metric]
        if new is None:
            return Verdict(False, "No labelled row of the dataset has any weight.")
        gain = new - old if metric in get_args(Score) else old - new
        wins = gain >= promote.min_gain
        reason = (
            f"Its {metric} on {ours['rows']:,} rows is {new:.4g}, "
            f"{'no worse' if gain >= 0 else 'worse'} than the {old:.4g} of {ref}."
        )
        if gain >= 0 and not wins:
            reason += f" But it gains less than the min_gain of {promote.min_gain:g}."
        if wins and not promote.metric and (flaw := self._find_flaw(incumbent, ours, theirs)):
            wins = False
            reason += f" But {flaw}. To go by one metric alone, give promote.metric."
        return Verdict(wins, reason, metric, new, old, own)

    def _find_flaw(self, incumbent: Classifier, ours: Json, theirs: Json) -> str | None:
        """Why a candidate that wins by its metric should lose all the same, if it should."""
        candidate = self.candidate
        if candidate.decision and candidate.decision.goal_met is False:
            return "its goal is out of reach"
        if set(candidate.classes) != set(incumbent.classes):
            ours, theirs = self._measure_on_shared_classes(candidate, incumbent)
        return _find_clear_loss(ours, theirs)

    def _measure(self, classifier: Classifier, skipped: Flags) -> Json:
        """Its metrics without abstention, or a version could win by passing over the hard rows."""
        firm, weights = without_abstention(None), self._weights
        return evaluate(classifier, self.source, firm, self.check_cancelled, skipped, weights)[0]

    def _on_candidates_terms(self, classifier: Classifier, costs: Costs | None) -> Classifier:
        """The classifier, deciding as it does today but measured on the candidate's terms."""
        known, candidate = set(classifier.classes), self.candidate
        known_costs = {
            true: {predicted: cost for predicted, cost in row.items() if predicted in known}
            for true, row in (costs or {}).items()
            if true in known
        }
        terms = {"costs": known_costs, "decision": None, "labels": candidate.settings.labels}
        settings = classifier.settings.model_copy(update=terms)
        if classifier.classes != candidate.classes:
            return replace(classifier, settings=settings)
        decision = classifier.decision
        if (
            decision
            and decision.threshold is not None
            and classifier.positive != candidate.positive
        ):
            decision = decision.model_copy(update={"threshold": 1 - decision.threshold})
        return replace(
            classifier, settings=settings, positive=candidate.positive, decision=decision
        )

    def _measure_on_shared_classes(self, *pair: Classifier) -> list[Json]:
        """Measure both on the rows of the classes that both know, as if neither knew another."""
        shared = set(pair[0].classes) & set(pair[1].classes)
        settings = self.candidate.settings
        labels = read_labels(self.source, settings.target, settings.labels, tuple(sorted(shared)))
        skipped = self.skipped | (labels.codes == UNKNOWN_CLASS)
        if skipped[labels.codes >= 0].all():
            return [{"auc": None, "log_loss": None}] * len(pair)

        def narrowed(classifier: Classifier) -> Classifier:
            is_shared = [label in shared for label in classifier.classes]
            bias = np.where(is_shared, classifier.calibration.bias, np.float32(_NEVER))
            calibration = replace(classifier.calibration, bias=bias)
            return replace(classifier, calibration=calibration, positive=None, decision=None)

        return [self._measure(narrowed(each), skipped) for each in pair]


def _read_row_weights(study: Study, source: TableSource) -> Floats | None:
    """The weights in the job's `weight_column`, if it has one and this table has it too."""
    settings, name = study.settings, study.settings.weight_column
    if name is None or not match_names([name], [column.name for column in source.columns]):
        return None
    labels = read_labels(source, settings.target, settings.labels, study.classes)
    is_labelled = labels.codes != UNLABELLED
    return np.where(is_labelled, read_weights(source, name, is_labelled), 0).astype(np.float32)


def _optimised_metric(study: Study) -> Metric:
    decision = study.settings.decision
    if decision and decision.costs is not None and study.settings.optimize is None:
        return "mean_cost"
    if study.criterion.name != "cost":
        return study.criterion.name
    is_balance = study.settings.class_weight == "balanced" and not study.settings.costs
    return "balanced_accuracy" if is_balance else "mean_cost"


def _weighted_costs(study: Study) -> Costs:
    rows = zip(study.classes, study.criterion.weighted_costs.tolist(), strict=True)
    return {true: dict(zip(study.classes, row, strict=True)) for true, row in rows}


def _find_clear_loss(ours: Json, theirs: Json) -> str | None:
    """How the candidate is clearly worse at ranking or in its probabilities, if it is."""
    new, old = ours["auc"], theirs["auc"]
    if None not in (new, old) and new < old - MAX_AUC_DROP:
        return f"it ranks rows clearly worse, with an auc of {new:.4g} against {old:.4g}"
    new, old = ours["log_loss"], theirs["log_loss"]
    if None not in (new, old) and new > old + max(MAX_LOG_LOSS_RISE * old, NEGLIGIBLE_LOG_LOSS):
        return f"its probabilities are clearly worse: a log_loss of {new:.4g} against {old:.4g}"
    return None
