"""Encoders are chosen per column, and may show a learner other values than they later give."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from annealed_engine.features.base import TrainingRows
from annealed_engine.features.encoders import (
    Assignment,
    EncodingStyle,
    fit_encoding,
    one_hot,
    scaled,
)
from annealed_engine.features.numbers import Numbers
from annealed_engine.numerics.arrays import as_dense
from tests.engine.tables import blobs, study_of


@dataclass(frozen=True, eq=False)
class Peeking(Numbers):
    def training_block(self, rows):
        return rows.labels[:, None].astype(np.float32)


def study_and_rows(levels):
    study = study_of(blobs(900) | {"shop": [f"s{n % levels}" for n in range(900)]})
    return study, TrainingRows(study.schema, study.examples.values, study.examples.labels)


def test_a_column_may_have_several_encoders_or_none():
    _, rows = study_and_rows(3)
    chosen = Assignment(scaled, "numeric", without=("y",)), Assignment(scaled, ("x",))
    encoding = fit_encoding(rows, EncodingStyle(encoders=chosen))
    assert [column.sources for column in encoding.columns] == [("x",), ("x",)]


@pytest.mark.parametrize(("levels", "is_dense"), [(3, True), (150, False)])
def test_a_learner_sees_the_training_block(levels, is_dense):
    def peeking(names, rows, style):
        yield from (Peeking(**vars(part)) for part in scaled(names, rows, style))

    study, rows = study_and_rows(levels)
    chosen = Assignment(peeking, ("x",)), Assignment(one_hot, "categorical")
    encoding = fit_encoding(rows, EncodingStyle(encoders=chosen))
    problem = replace(study.problem(study.settings.algorithm), encoding=encoding)
    seen, later = as_dense(problem.matrix), as_dense(encoding.transform(rows.values))
    assert encoding.is_dense == is_dense
    np.testing.assert_array_equal(seen[:, 0], rows.labels)
    np.testing.assert_array_equal(seen[:, 1:], later[:, 1:])
    assert later[:, 0].std() == pytest.approx(1, abs=1e-3)
