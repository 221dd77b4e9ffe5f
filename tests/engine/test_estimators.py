import pickle
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.datasets import load_iris, make_blobs
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    check_estimator,
)

from annealed_engine import (
    AutoClassifier,
    CommitteeClassifier,
    MaxEntClassifier,
    MLPClassifier,
    ModelWarning,
    PrototypeClassifier,
    RBFClassifier,
    TreeClassifier,
)
from annealed_engine.learners.annealing.options import MlpOptions, PrototypeOptions, RbfOptions
from annealed_engine.learners.maxent.options import MaxEntOptions
from annealed_engine.learners.trees.options import TreeOptions
from annealed_engine.settings import AutoOptions, CommitteeOptions, TrainingSettings
from tests.engine.fitted import EVERYTHING, table

pytestmark = [
    pytest.mark.filterwarnings("ignore::annealed_engine.ModelWarning"),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning"),
]

OPTIONS = {
    PrototypeClassifier: PrototypeOptions,
    RBFClassifier: RbfOptions,
    MLPClassifier: MlpOptions,
    MaxEntClassifier: MaxEntOptions,
    TreeClassifier: TreeOptions,
    CommitteeClassifier: CommitteeOptions,
    AutoClassifier: AutoOptions,
}
X, y = load_iris(return_X_y=True)


def quick(**parameters):
    return MaxEntClassifier(validation="none", **parameters)


@pytest.mark.parametrize(
    "estimator",
    [
        quick(),
        TreeClassifier(validation="none"),
        MLPClassifier(layers=2, validation="none"),
        pytest.param(CommitteeClassifier(validation="none"), marks=pytest.mark.slow),
        # The search of `AutoClassifier` validates those three too.
        *(
            pytest.param(each(), marks=[pytest.mark.slow, pytest.mark.timeout(1800)])
            for each in OPTIONS
            if each not in (TreeClassifier, CommitteeClassifier)
        ),
    ],
    ids=repr,
)
def test_scikit_learns_own_checks(estimator):
    unequal = "Weights are relative, and columns are scaled and rows held out without them."
    repeats = (f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse"))
    check_estimator(estimator, expected_failed_checks=dict.fromkeys(repeats, unequal))
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@pytest.mark.parametrize("estimator", OPTIONS)
def test_every_setting_of_a_job_is_a_parameter(estimator):
    settings = {*OPTIONS[estimator].model_fields, *TrainingSettings.model_fields}
    expected = settings - {"kind", "target", "algorithm", "labels", "seed"}
    assert set(estimator().get_params()) == expected | {"random_state", "threads"}


@pytest.mark.parametrize("estimator", OPTIONS)
def test_each_learns_iris(estimator):
    assert estimator(validation="none").fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.88


def test_a_grid_search_over_a_pipeline():
    grid = {"maxentclassifier__l2": [1e5, 0.1]}
    search = GridSearchCV(make_pipeline(PCA(2), quick()), grid, cv=3, scoring="neg_log_loss")
    assert search.fit(X, y).best_params_ == {"maxentclassifier__l2": 0.1}


def test_every_sort_of_frame_gives_one_model():
    cells = table()
    labels = cells.pop("label")
    in_pandas = pd.DataFrame(cells, index=range(300, 0, -1))
    typed = in_pandas.astype(
        {
            "noise": "Sparse[float]",
            "colour": "category",
            "height": "Float64",
            "opened": "datetime64[s]",
        }
    )
    in_polars = pl.DataFrame(cells).with_columns(pl.col("opened").str.to_date())
    frames = [in_pandas, in_pandas.astype(object), typed, in_polars, pa.table(cells)]
    models = [quick().fit(frame, labels) for frame in frames]
    expected = models[0].predict_proba(in_pandas)
    for model, frame in zip(models, frames, strict=True):
        assert model.model_.features == list(EVERYTHING)
        np.testing.assert_allclose(model.predict_proba(frame), expected, atol=1e-6)
        np.testing.assert_allclose(models[0].predict_proba(frame), expected, atol=1e-6)


@pytest.mark.parametrize("name", ["column_names", "get_columns", "sparse", "type", "index"])
def test_a_column_may_be_named_like_an_attribute_of_a_frame(name):
    rows, labels = load_iris(return_X_y=True)
    frame = pd.DataFrame(rows, columns=[name, "b", "c", "d"])
    estimator = MaxEntClassifier(l2=1, validation="none").fit(frame, labels)
    expected = MaxEntClassifier(l2=1, validation="none").fit(rows, labels).predict_proba(rows)
    np.testing.assert_allclose(estimator.predict_proba(frame), expected, atol=1e-5)
    np.testing.assert_allclose(estimator.model_.predict(frame).probabilities, expected, atol=1e-5)


def test_no_rows_have_no_effects():
    rows, labels = load_iris(return_X_y=True, as_frame=True)
    assert MaxEntClassifier(l2=1, validation="none").fit(rows, labels).effects(rows[:0]) == []


def test_a_frames_categories_stay_categories_though_they_are_numbers():
    codes = np.tile([10, 20, 30], 30)
    frame = pd.DataFrame({"shop": pd.Categorical(codes)})
    assert quick().fit(frame, codes == 20).score(frame, codes == 20) == 1


def test_an_array_may_hold_words():
    rows = np.array([["red", 1.5], ["green", None], ["red", 2], ["green", 3]] * 5, object)
    model = quick().fit(rows, ["a", "b"] * 10)
    assert model.predict(rows[:2]).tolist() == ["a", "b"]
    with pytest.warns(ModelWarning, match="column1"):
        model.predict(np.array([["mauve", 1]], object))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, sparse.coo_array])
def test_sparse_and_dense_rows_get_one_answer(form):
    model = quick().fit(form(X), y)
    np.testing.assert_allclose(model.predict_proba(sparse.csc_array(X)), model.predict_proba(X))
    assert model.feature_importances_.argmax() in (2, 3)


def test_classes_keep_their_type_and_order_though_the_model_sorts_them_as_text():
    points, labels = make_blobs(240, centers=12, cluster_std=0.05, random_state=0)
    model = quick(l2=0.01).fit(points, labels)
    assert model.model_.classes[:3] == ["0", "1", "10"]
    assert model.predict(points).tolist() == labels.tolist()
    assert model.predict_proba(points).argmax(axis=1).tolist() == labels.tolist()


def test_costs_are_keyed_by_the_values_of_y():
    wary = quick(costs={2: {1: 1000}}).fit(X, y)
    assert (wary.predict(X) == 2).sum() > (quick().fit(X, y).predict(X) == 2).sum()


def test_a_second_dataset_validates():
    model = MaxEntClassifier().fit(X[::3], y[::3], X_val=X[1::3], y_val=y[1::3])
    assert model.metrics_["validation"]["rows"] == 50


@pytest.mark.parametrize(
    ("estimator", "labels", "message"),
    [
        (quick(), np.array(["a", " ", "b"])[y], "no label"),
        (quick(), np.array(["1", "1.0", "2"])[y], "another class"),
        (quick(l2=-1), y, "l2"),
        (quick(threads=0), y, "threads"),
        (MaxEntClassifier(validation="dataset"), y, "X_val"),
        (MaxEntClassifier(validation={"dataset_id": "abc"}), y, "X_val"),
    ],
)
def test_what_cannot_apply_is_refused(estimator, labels, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(X, labels)


def test_a_model_that_has_predicted_can_be_pickled():
    frame = pd.DataFrame(table())
    labels = frame.pop("label")
    model = quick().fit(frame, labels)
    expected = model.predict_proba(frame)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(frame), expected)


def test_a_saved_model_predicts_without_scikit_learn(tmp_path):
    quick().fit(X, y).model_.save(tmp_path / "iris")
    program = (
        "import sys, annealed_engine\n"
        "print(annealed_engine.load('iris').predict([[5, 3.5, 1.4, 0.2]]).labels)\n"
        "print('sklearn' in sys.modules)"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path) == b"['0']\nFalse\n"
    )


def test_sample_weight_is_a_weight_column():
    weights = np.random.default_rng(0).integers(0, 4, len(y))
    frame = pd.DataFrame(X, columns=["a", "b", "c", "sample_weight"])
    given = MaxEntClassifier(l2=1).fit(frame, y, sample_weight=weights)
    named = MaxEntClassifier(l2=1, weight_column="w").fit(frame.assign(w=weights), y)
    assert given.model_.features == list(frame)
    assert given.metrics_ == named.metrics_
    np.testing.assert_array_equal(
        given.predict_proba(frame), named.predict_proba(frame.assign(w=1))
    )


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_sample_weight_reaches_validation_and_calibration(form):
    noise, labels = np.random.default_rng(0).random((400, 1)), np.arange(400) % 2
    model = MaxEntClassifier(l2=1).fit(form(noise), labels, 1 + 8 * labels)
    assert model.metrics_["validation"]["baseline_error"] == pytest.approx(0.1, abs=0.01)
    assert model.predict_proba(form(noise))[:, 1].mean() == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("estimator", OPTIONS)
def test_every_kind_follows_the_heavier_of_two_labels(estimator):
    rows, labels = np.tile(X[:100:2], (2, 1)), np.r_[y[:100:2], 1 - y[:100:2]]
    model = estimator(validation="none").fit(rows, labels, np.repeat([1, 9], 50))
    assert model.score(rows[50:], labels[50:]) > 0.9


@pytest.mark.parametrize("is_feature", [True, False])
def test_segments_are_measured_on_held_out_rows(is_feature):
    rows = pd.DataFrame({"length": X[:, 2], "plot": np.resize(["north", "south", None], 150)})
    features = {"exclude": [] if is_feature else ["plot"]}
    model = MaxEntClassifier(l2=1, segment_by=["plot"], features=features).fit(rows, y == 1)
    assert ("plot" in model.model_.features) == is_feature
    held_out = model.held_out()
    rates = pd.Series(held_out["predicted"], held_out["row"]).groupby(rows["plot"].fillna(""))
    segments = model.metrics_["validation"]["segments"]
    assert [each["rows"] for each in segments] == [50] * 3
    found = {each["value"] or "": each["positive_rate"] for each in segments}
    assert found == pytest.approx(rates.mean().to_dict())
    with pytest.raises(ValueError, match="segment_by"):
        model.set_params(segment_by=["field"]).fit(rows, y == 1)


def test_a_second_dataset_has_weights_of_its_own():
    second = {"X_val": X[1::3], "y_val": y[1::3]}
    for weights, first_class in (({"sample_weight": 2}, 17), ({"sample_weight_val": 3}, 51)):
        model = MaxEntClassifier(l2=1).fit(X[::3], y[::3], **second, **weights)
        assert model.metrics_["validation"]["per_class"][0]["support"] == first_class


@pytest.mark.parametrize(
    ("estimator", "weights", "message"),
    [
        (quick(), {"sample_weight": np.ones(3)}, "for 150 rows"),
        (quick(), {"sample_weight": np.arange(150) - 1}, "sample_weight"),
        (quick(), {"sample_weight": np.full(150, np.nan)}, "sample_weight contains NaN"),
        (quick(), {"sample_weight_val": np.ones(150)}, "X_val"),
        (quick(weight_column="column1"), {"sample_weight": np.ones(150)}, "not both"),
    ],
)
def test_weights_that_cannot_apply_are_refused(estimator, weights, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(X, y, **weights)


@pytest.mark.parametrize(
    "form",
    [
        list,
        tuple,
        partial(np.array, dtype=object),
        pd.Series,
        partial(pd.Series, dtype="string"),
        pl.Series,
    ],
)
def test_a_plain_list_of_texts(form):
    texts = ["good film", "bad film", "good plot", "bad plot", None, "so bad"] * 5
    model = quick().fit(form(texts), ["up", "down"] * 15)
    assert model.model_.features == ["text"]
    assert model.predict(form(["Good acting", "bad acting"])).tolist() == ["up", "down"]
    assert model.predict_proba(form([None])).shape == (1, 2)


def test_one_text_or_one_row_is_not_taken_for_a_list_of_texts():
    with pytest.raises(ValueError, match="2D array"):
        quick().fit(["good film", "bad film"] * 5, [0, 1] * 5).predict("good film")
    with pytest.raises(ValueError, match="features"):
        quick().fit(X, y).predict(["5", "3", "1", "0"])
