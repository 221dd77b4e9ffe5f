"""Storing a decision with a fitted model, at the end of a job or at any time after."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from annealed_engine.classifier.decision import check_decision
from annealed_engine.classifier.fitted import Classifier
from annealed_engine.classifier.predictions import LabelledPredictions
from annealed_engine.errors import InvalidSettings, Notice
from annealed_engine.numerics.arrays import Indices
from annealed_engine.settings import SettledDecision, StoredDecision
from annealed_engine.training.delivered import as_delivered
from annealed_engine.training.goals import find_threshold

OUT_OF_REACH = "goal_out_of_reach"


def with_decision(
    classifier: Classifier,
    asked: StoredDecision | None,
    held_out: LabelledPredictions | None,
    predict_training: Callable[[], LabelledPredictions | None] = lambda: None,
) -> tuple[Classifier, list[Notice]]:
    """The same fit with this decision in place of any other, and a warning if a goal is missed.

    `predict_training` gives its answers for its training rows, which only a goal of rate needs.
    """
    fields = {name: value for name, value in asked or () if value is not None}
    settings = classifier.settings.model_copy(update={"decision": asked if fields else None})
    if asked is None or not fields:
        return replace(classifier, settings=settings, decision=None), []
    check_decision(asked, classifier.classes)
    notices = []
    if asked.goal is not None:
        check_goal_can_be_sought(None if held_out is None else held_out.labels)
        assert held_out is not None, "there are held-out rows"
        assert classifier.positive is not None, "there are two classes"
        split = settings.validation
        # Other periods, groups or datasets differ from the training rows on purpose.
        is_shuffled = not (split.order_by or split.group_by or split.dataset_id)
        if asked.goal.rate is not None and is_shuffled and (training := predict_training()):
            held_out = as_delivered(held_out, training)
        threshold, shortfall = find_threshold(asked.goal, held_out, classifier.positive)
        fields |= {"threshold": threshold, "goal_met": shortfall is None}
        notices = [] if shortfall is None else [Notice(OUT_OF_REACH, shortfall)]
    return replace(classifier, settings=settings, decision=SettledDecision(**fields)), notices


def check_goal_can_be_sought(held_out_labels: Indices | None) -> None:
    if held_out_labels is None or not np.ptp(held_out_labels):
        raise InvalidSettings(
            "no_held_out_rows",
            "decision.goal needs held-out rows of both classes, and this model has none: its "
            "table is too small, or it was not validated. Give decision.threshold or "
            "decision.costs, or train on more rows.",
        )
