"""From fits to the classifier that is delivered."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from annealed_engine.classifier.fitted import Classifier
from annealed_engine.classifier.members import Member
from annealed_engine.explanations import column_importance
from annealed_engine.features.encoders import scales_anything
from annealed_engine.learners.base import Fit
from annealed_engine.learners.kinds import learner_for
from annealed_engine.selection.criterion import Postprocessing
from annealed_engine.selection.study import Study
from annealed_engine.settings import ModelOptions

WeightedFit: TypeAlias = tuple[Fit, float]
"""A member before it is assembled."""

_BACKGROUND_ROWS = 1024
"""These give a category's share to about a hundredth."""


def assemble(
    study: Study,
    members: Sequence[WeightedFit],
    options: ModelOptions,
    postprocessing: Postprocessing | None = None,
) -> Classifier:
    """The classifier that adds up these fits' scores."""
    schema, fit = study.schema, members[0][0]
    postprocessing = postprocessing or study.criterion.uncalibrated(options)
    for each, _ in members:
        study.encoders.connect(each.encoding)
    if not options.is_committee and not learner_for(options).style(options).encoders:
        # Rules ask for the columns that they mention, and no others.
        used = {name for column in fit.encoding.columns for name in column.sources}
        schema = replace(schema, columns=tuple(c for c in schema.columns if c.name in used))
    if (scaling := options.asked_scaling()) and not scales_anything(scaling, schema):
        # The settled options must be fit to ask for again.
        options = options.without_scaling()
    return Classifier(
        schema=schema,
        members=tuple(Member(fit.encoding, fit.structure, weight) for fit, weight in members),
        classes=study.classes,
        calibration=postprocessing.calibration,
        decision_costs=postprocessing.decision_costs,
        settings=study.settings,
        algorithm=options,
        summary={} if options.is_committee else fit.summary,
        positive=study.criterion.positive,
        criterion=study.criterion.name,
        ranges=study.ranges.among(study.schema, schema),
    )


def with_importance(study: Study, classifier: Classifier) -> Classifier:
    """The classifier with what explanations need of training: importance, and backgrounds."""
    rows, rng = study.examples, np.random.default_rng(study.settings.seed)
    importance = column_importance(classifier, rows.values, rows.labels, rng)
    sample = rng.choice(len(rows), min(len(rows), _BACKGROUND_ROWS), replace=False)
    matrices = classifier.ensemble.encode(rows.values.take(sample))
    members = tuple(
        replace(member, background=member.structure.background(matrix))
        for member, matrix in zip(classifier.members, matrices, strict=True)
    )
    return replace(classifier, members=members, importance=importance)
