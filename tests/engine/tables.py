"""Small generated tables, and training on them."""

import numpy as np

from annealed_engine.columns.inference.memory import as_source
from annealed_engine.settings import TrainingSettings
from annealed_engine.training import Study, train

MAXENT = {"kind": "maxent"}


def blobs(rows=300, seed=0, gap=2.0, share=0.5):
    rng = np.random.default_rng(seed)
    positive = rng.random(rows) < share
    return {
        "x": rng.normal(size=rows) + gap * positive,
        "y": rng.normal(size=rows),
        "label": np.where(positive, "yes", "no").tolist(),
    }


def study_of(cells, *, like=None, second=None, **settings):
    return Study(
        as_source(cells),
        TrainingSettings.model_validate({"target": "label", "algorithm": MAXENT} | settings),
        like=like,
        validation_source=second and as_source(second),
    )


def trained(cells, **settings):
    return train(study_of(cells, **settings))


def predicted(classifier, rows, decision=None):
    return classifier.predict(classifier.schema.parse_rows(rows), decision)


def codes(outcome):
    return [notice.code for notice in outcome.notices]
