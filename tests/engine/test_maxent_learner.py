import pickle
import time

import numpy as np
import pytest
from sklearn.datasets import load_wine

from annealed_engine.explanations.listings import list_weights
from annealed_engine.export import native
from annealed_engine.learners.base import Context
from annealed_engine.learners.maxent import audit
from annealed_engine.learners.maxent.learner import MaxEntLearner
from annealed_engine.learners.maxent.options import MAX_PENALTY, MaxEntOptions
from tests.engine.tables import blobs, codes, predicted, study_of, trained

UNVALIDATED = {"method": "none"}
LEARNER = MaxEntLearner()


def wine():
    bundle = load_wine()
    return dict(zip(bundle.feature_names, bundle.data.T, strict=True)) | {"label": bundle.target}


def notes(rows=300, vocabulary=400):
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=rows)
    words = ["".join(rng.choice(list("abcdefghijklmnop"), 6)) for _ in range(vocabulary)]
    texts = [" ".join([*rng.choice(words, 5), *rng.choice(words[each::30], 2)]) for each in labels]
    return {"note": texts, "label": labels}


def settled(cells, **asked):
    options = MaxEntOptions(**asked)
    problem = study_of(cells).problem(options)
    return problem, LEARNER.settle(options, problem)


CASES = {
    "dense": (wine, {"l2": 0.1}),
    "text": (notes, {"l2": 0.1}),
    "rules": (wine, {"l2": 0.1, "induce": {"max_features": 6}}),
}


def test_expectations_differ_by_the_penalty_and_come_largest_effect_first():
    outcome = trained(wine(), algorithm={"kind": "maxent", "l2": 2}, validation=UNVALIDATED)
    weights = list_weights(outcome.classifier, 0, 100)
    assert len(weights) == 13 * 3
    for each in weights:
        surplus = 178 * (each["empirical"] - each["expected"])
        assert surplus == pytest.approx(2 * each["weight"], abs=2e-3)
        assert each["gain"] > 0
    effects = [each["effect"] for each in weights]
    assert effects == sorted(effects, reverse=True)
    summary = outcome.classifier.summary
    largest = max(abs(each["empirical"] - each["expected"]) for each in weights)
    assert summary["max_constraint_violation"] == pytest.approx(largest, rel=1e-3)
    assert summary["max_violation_beyond_penalty"] < 1e-5
    assert 0 < summary["conditional_entropy"] < np.log(3)


def test_pages_run_on_past_the_ledger(monkeypatch):
    monkeypatch.setattr(audit, "LEDGER_LENGTH", 10)
    classifier = trained(wine(), validation=UNVALIDATED).classifier
    pages = [each for offset in range(0, 49, 7) for each in list_weights(classifier, offset, 7)]
    assert pages == list_weights(classifier, 0, 100)
    assert len({(each["feature"], each["label"]) for each in pages}) == len(pages) == 39
    assert [each["gain"] is None for each in pages] == [False] * 10 + [True] * 29


def test_l1_lists_only_what_it_kept():
    cells = blobs(gap=3) | {f"noise{seed}": blobs(seed=seed)["y"] for seed in range(1, 6)}
    classifier = trained(cells, algorithm={"kind": "maxent", "l1": 20}).classifier
    assert [each["feature"] for each in list_weights(classifier, 0, 100)] == ["x"]
    assert (classifier.algorithm.l1, classifier.algorithm.l2) == (20, 0)


def test_the_path_weakens_the_penalty_where_the_signal_is_a_small_difference():
    rng = np.random.default_rng(0)
    common, signal = rng.normal(size=(2, 300))
    cells = {"a": common, "b": common + 0.01 * signal, "c": rng.normal(size=300)}
    outcome = trained(cells | {"label": (signal > 0).tolist()})
    assert outcome.classifier.algorithm.l2 < 0.1
    assert outcome.metrics["validation"]["error"] < 0.1


def test_a_fit_that_meets_its_iteration_limit_says_so():
    outcome = trained(wine(), algorithm={"kind": "maxent", "l2": 0.01, "max_iterations": 2})
    assert "iteration_limit" in codes(outcome)
    assert outcome.trace["stop_reason"] == "iteration_limit"


@pytest.mark.parametrize(("columns", "l2"), [(64, 1), (127, 2), (128, 2), (640, 10)])
def test_many_numeric_columns_start_from_a_stronger_penalty(columns, l2):
    numbers = np.random.default_rng(0).normal(size=(columns, 20))
    cells = {f"x{place}": column for place, column in enumerate(numbers)}
    assert settled(cells | {"label": np.arange(20) % 2})[1].l2 == l2


def test_the_default_tolerance_eases_with_the_weights_and_never_jumps():
    def tolerance(categories):
        rows = np.arange(2 * categories)
        cells = {"code": [f"c{row // 2}" for row in rows], "label": rows % 50}
        return settled(cells)[1].tolerance

    tolerances = [tolerance(categories) for categories in (150, 300, 600, 1_200, 1_950, 2_050)]
    assert (tolerances[0], tolerances[-1]) == (1e-4, 1e-2)
    assert tolerances == sorted(tolerances)
    assert tolerances[-1] < 1.2 * tolerances[-2]


def test_text_shrinks_to_fit_max_bytes():
    algorithm = {"kind": "auto", "kinds": ["maxent"], "max_bytes": 20_000}
    outcome = trained(notes(), algorithm=algorithm, validation={"method": "holdout"})
    assert len(native.dump(outcome.classifier)) <= 20_000
    assert outcome.metrics["validation"]["error"] < 0.3


@pytest.mark.parametrize("case", CASES)
def test_a_paused_fit_resumes_to_a_model_as_good(case):
    make, asked = CASES[case]
    problem, options = settled(make(), **asked)
    saved = []
    context = Context(save=lambda make_fit: saved.append(pickle.dumps(make_fit())))
    whole = LEARNER.fit(problem, options, context)
    for paused in map(pickle.loads, (saved[0], saved[len(saved) // 2], saved[-1])):
        assert paused.stop_reason == "paused"
        resumed = LEARNER.fit(problem, options, Context(), paused)
        assert resumed.stop_reason == "converged"
        assert resumed.trace[: len(paused.trace)] == paused.trace
        slack = 0.02 if case == "rules" else 1e-4
        expected = pytest.approx(whole.summary["log_likelihood"], abs=slack)
        assert resumed.summary["log_likelihood"] == expected
    assert resumed.summary["iterations"] < max(whole.summary["iterations"], 3)


@pytest.mark.parametrize("case", CASES)
def test_a_passed_deadline_gives_a_usable_model(case):
    make, asked = CASES[case]
    problem, options = settled(make(), **asked)
    fit = LEARNER.fit(problem, options, Context(deadline=time.monotonic() - 1))
    assert fit.stop_reason == "time_limit"
    assert np.isfinite(fit.structure.scores(fit.encoding.transform(problem.values))).all()


@pytest.mark.parametrize("case", CASES)
def test_a_pulse_can_cancel(case):
    make, asked = CASES[case]
    pulses = iter(range(3))

    def check_cancelled():
        if next(pulses, None) is None:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        LEARNER.fit(*settled(make(), **asked), Context(check_cancelled=check_cancelled))


@pytest.mark.parametrize("unit", [1e-11, 1e11])
def test_the_unit_of_the_row_weights_changes_no_default(unit):
    def probabilities(weight):
        cells = blobs() | {"w": weight * np.resize([1.0, 3.0], 300)}
        loaded = native.load(native.dump(trained(cells, weight_column="w").classifier))
        return predicted(loaded, [{"x": 0.5, "y": 1}]).probabilities

    np.testing.assert_allclose(probabilities(unit), probabilities(1), atol=1e-3)


@pytest.mark.parametrize("penalty", ["l1", "l2"])
@pytest.mark.parametrize("make", [wine, notes])
def test_the_largest_penalty_leaves_the_class_frequencies(make, penalty):
    problem, options = settled(make(), **{penalty: MAX_PENALTY})
    fit = LEARNER.fit(problem, options, Context())
    shares = np.bincount(problem.labels) / len(problem.labels)
    assert fit.summary["conditional_entropy"] == pytest.approx(-shares @ np.log(shares), abs=1e-4)
