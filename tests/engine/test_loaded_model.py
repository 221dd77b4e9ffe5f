from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.sparse import csr_array

from annealed_engine import EngineError, Model, load
from tests.engine.fitted import EVERYTHING, NUMERIC, as_rows, fit, fitted, table

CELLS = table(30, seed=3)


def test_every_form_of_rows_gets_one_answer(tmp_path):
    Model(fitted("maxent", EVERYTHING)).save(tmp_path / "model")
    model = load(tmp_path / "model")
    expected = model.predict(as_rows(CELLS))
    lists = [[row[name] for name in model.features] for row in as_rows(CELLS)]
    answers = [
        model.predict(lists),
        model.predict(np.array(lists, object)),
        model.predict([row[::-1] for row in lists], columns=model.features[::-1]),
        model.predict(np.array(lists, object), columns=pd.Index(model.features)),
        model.predict(pd.DataFrame(CELLS).iloc[:, ::-1]),
        model.predict(pl.DataFrame(CELLS)),
    ]
    for answer in answers:
        assert answer.labels == expected.labels
        np.testing.assert_allclose(answer.probabilities, expected.probabilities, atol=1e-6)
    assert [found["label"] for found in model.explain(lists)] == expected.labels


def test_a_decision_may_abstain():
    model = Model(fitted("maxent", NUMERIC))
    labels, probabilities, _ = model.predict(as_rows(CELLS), decision={"min_confidence": 0.9})
    assert None in labels
    assert [label is None for label in labels] == (probabilities.max(axis=1) < 0.9).tolist()


@pytest.mark.parametrize(
    ("rows", "message"),
    [([{"width": 1}], "lacks"), (np.zeros((2, 3)), "3 columns"), ({"width": 1}, "list of rows")],
)
def test_rows_that_do_not_fit_are_refused(rows, message):
    with pytest.raises(EngineError, match=message):
        Model(fitted("maxent", NUMERIC)).predict(rows)


def test_a_matrix_may_be_sparse_or_dense_whichever_training_had():
    matrix = np.array([CELLS["width"], CELLS["noise"]]).T
    named = {"a": matrix[:, 0], "b": matrix[:, 1]}
    for cells, block in (named, None), ({}, csr_array(matrix)):
        model = Model(fit(cells | {"label": CELLS["label"]}, {"kind": "maxent"}, block))
        dense, sparse = model.predict(matrix), model.predict(csr_array(matrix))
        np.testing.assert_array_equal(dense.probabilities, sparse.probabilities)


@pytest.mark.parametrize("count", [1, 3, 4, 32])
def test_cells_of_other_types_are_read_alike_in_any_number_of_rows(count):
    model = Model(fitted("maxent", NUMERIC))
    row = dict.fromkeys(model.features, 1.5)
    first = model.features[0]
    exact = model.predict([row | {first: Decimal("1.5")}] * count)
    assert np.array_equal(exact.probabilities, model.predict([row] * count).probabilities)
    with pytest.raises(EngineError, match="not a finite number"):
        model.predict([row | {first: np.True_}] * count)
