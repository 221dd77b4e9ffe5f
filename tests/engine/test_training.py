import pickle
from dataclasses import dataclass, replace

import numpy as np
import pytest

from annealed_engine.classifier.calibration import fit_calibration
from annealed_engine.columns.inference.memory import as_source
from annealed_engine.errors import InvalidData, InvalidSettings
from annealed_engine.export import native
from annealed_engine.learners.base import Context, Fit
from annealed_engine.metrics.evaluation import evaluate
from annealed_engine.numerics.softmax import softmax
from annealed_engine.selection.candidates import assess, choose, predict_nested
from annealed_engine.selection.comparison import Estimate, Losses
from annealed_engine.selection.lanes import start_lanes
from annealed_engine.selection.race import Race
from annealed_engine.selection.study import UNCOMPRESSED
from annealed_engine.selection.trials import Trial, TrialResult, run_trial, score_fold
from annealed_engine.settings import Decision
from annealed_engine.training import train
from tests.engine.tables import blobs, codes, predicted, study_of, trained

AUTO = {"kind": "auto"}


def ring(rows=300):
    x, y = np.random.default_rng(0).normal(size=(2, rows))
    return {"x": x, "y": y, "label": np.where(np.hypot(x, y) > 1.2, "out", "in").tolist()}


@pytest.fixture(scope="module")
def searched():
    """A search on the ring, with every checkpoint and step that it gave."""
    checkpoints, steps = [], []
    outcome = train(
        study_of(ring(), algorithm=AUTO, validation={"folds": 2}),
        Context(report=steps.append),
        save_checkpoint=lambda make: checkpoints.append(make()),
    )
    return outcome, checkpoints, steps


def test_auto_tries_every_kind_and_finds_a_curved_boundary(searched):
    outcome, _, steps = searched
    candidates = outcome.trace["candidates"]
    kinds = {"maxent", "trees", "prototype", "rbf", "mlp", "committee"}
    assert {each["kind"] for each in candidates} == kinds
    assert [each["kind"] for each in candidates if each["chosen"]] == [outcome.classifier.kind]
    assert outcome.metrics["validation"]["error"] < 0.08
    assert outcome.metrics["train"]["rows"] == 300
    single = [each["error"] for each in outcome.trace["sizes"] if each["kind"] != "committee"]
    assert (np.diff(single) < 0).all()
    assert (np.diff([step["progress"] for step in steps]) >= 0).all()


def test_a_search_resumes_without_fitting_again_what_it_had_fitted(searched):
    outcome, checkpoints, _ = searched
    study, numbers = study_of(ring(), algorithm=AUTO, validation={"folds": 2}), []
    elsewhere = study_of(ring(), algorithm=AUTO, validation={"folds": 2})

    def map_trials(trials):
        numbers.extend(trial.candidate for trial in trials)
        results = [
            run_trial(elsewhere, trial, Context()) for trial in pickle.loads(pickle.dumps(trials))
        ]
        return pickle.loads(pickle.dumps(results))

    resumed = train(study, map_trials=map_trials, checkpoint=checkpoints[1])
    assert min(numbers) >= 8
    assert native.dump(resumed.classifier) == native.dump(outcome.classifier)


def test_max_bytes_is_never_exceeded(searched):
    limit = len(native.dump(searched[0].classifier)) - 1
    outcome = trained(ring(), algorithm=AUTO | {"max_bytes": limit}, validation={"folds": 2})
    assert len(native.dump(outcome.classifier)) <= limit


def test_under_max_bytes_the_validation_metrics_are_the_delivered_models():
    numbers = np.random.default_rng(0).normal(size=(60, 600))
    cells = {f"m{n}": column for n, column in enumerate(numbers)}
    cells["label"] = np.where(numbers.sum(axis=0) > 0, "a", "b").tolist()
    # The linear model fits this limit only until its columns' importance is added.
    algorithm = AUTO | {"kinds": ["maxent"], "max_bytes": 3_400}
    outcome = trained(cells, algorithm=algorithm, validation={"method": "holdout"})
    (chosen,) = [each for each in outcome.trace["candidates"] if each["chosen"]]
    assert outcome.metrics["validation"]["error"] >= chosen["error"] - 0.05


def test_an_impossible_max_bytes_is_refused_with_what_is_possible():
    with pytest.raises(InvalidSettings, match=r"smallest found takes [\d,]+ bytes"):
        trained(blobs(), algorithm=AUTO | {"max_bytes": 100, "kinds": ["maxent"]})


def test_a_raising_check_cancels():
    def check_cancelled():
        raise InterruptedError

    with pytest.raises(InterruptedError):
        train(study_of(blobs()), Context(check_cancelled=check_cancelled))


def test_on_random_labels_the_reported_error_stays_at_chance_however_many_compete():
    winners, reported = [], []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        cells = {f"x{n}": rng.normal(size=200) for n in range(50)} | {"label": ["a", "b"] * 100}
        study = study_of(cells, validation={"folds": 2})
        model = trained(cells, validation={"method": "none"}).classifier
        candidates = []
        for number in range(100):
            weights = rng.normal(size=model.members[0].structure.weights.shape).astype(np.float32)
            fit = Fit(
                model.encoding, replace(model.members[0].structure, weights=weights), "converged"
            )
            results = [TrialResult(fit, score_fold(study, fit, fold), 0.0) for fold in range(2)]
            candidates.append(assess(study, Trial(number, 0, 0, model.algorithm), results))
        winners.append(choose(candidates).losses.error)
        reported.append(np.mean(predict_nested(study, candidates)[0] != study.evaluator.labels))
    assert np.mean(winners) < 0.44
    assert np.mean(reported) == pytest.approx(0.5, abs=0.04)


def test_auto_reports_chance_on_random_labels():
    rng = np.random.default_rng(1)
    cells = {f"x{n}": rng.normal(size=400) for n in range(5)} | {"label": ["a", "b"] * 200}
    outcome = trained(cells, algorithm=AUTO, validation={"folds": 2})
    assert 0.45 < outcome.metrics["validation"]["error"] < 0.6


@dataclass(eq=False)
class Contender:
    bytes: int
    errors: np.ndarray
    is_favoured: bool = False

    @property
    def losses(self):
        estimate = Estimate(self.errors.mean(), self.errors)
        return Losses(estimate, estimate, estimate.value, estimate.value)


def test_the_smallest_wins_only_where_validation_cannot_tell():
    noise = np.tile([0.05, -0.05], 10)
    large, small = Contender(9_000, 0.1 + noise), Contender(1_000, 0.101 - noise)
    assert choose([large, small, Contender(500, 0.2 - noise)]) is small


def test_calibration_recovers_the_temperature_and_the_tilt():
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(20_000, 3)).astype(np.float32)
    labels = (softmax(logits).cumsum(axis=1) < rng.random((20_000, 1))).sum(axis=1).clip(max=2)
    scores = 4 * (logits + np.float32([1, 0, -1]))
    calibration = fit_calibration(scores, labels, np.ones(20_000, np.float32), np.eye(3))
    assert calibration.sharpness == pytest.approx(0.25, rel=0.05)
    np.testing.assert_allclose(calibration.bias, [-1, 0, 1], atol=0.06)


@pytest.mark.parametrize("kind", ["maxent", "prototype"])
@pytest.mark.parametrize("tilt", [{"costs": {"yes": {"no": 9}}}, {"class_weight": "balanced"}])
def test_costs_and_class_weights_move_the_decision_and_not_the_probabilities(kind, tilt):
    outcome = trained(blobs(3000, share=0.1), algorithm={"kind": kind}, **tilt)
    assert outcome.trace["optimize"] == "cost"
    # At x = 1.5 the true probability of "yes" is 0.23, and the tilted boundary lies at 1.
    decisions, probabilities, _ = predicted(outcome.classifier, [{"x": 1.5, "y": 0}])
    assert decisions.tolist() == [1]
    assert probabilities[0, 1] == pytest.approx(0.23, abs=0.1)


def test_skewed_classes_are_judged_by_log_loss_and_a_silent_class_is_explained():
    outcome = trained(blobs(600, gap=0.2, share=0.05))
    assert outcome.trace["optimize"] == "log_loss"
    assert "class_never_predicted" in codes(outcome)


@pytest.mark.parametrize("objective", ["cost", "log_loss", "macro_f1", "average_precision"])
def test_every_objective_is_what_the_trace_reports(objective):
    outcome = trained(blobs(), algorithm={"kind": "maxent", "l2": 1}, optimize=objective)
    measured = outcome.metrics["validation"]["mean_cost" if objective == "cost" else objective]
    expected = measured if objective in ("cost", "log_loss") else 1 - measured
    assert outcome.trace["candidates"][0]["loss"] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("weight", "class_weight", "message"), [(1e-50, None, "1e-12"), (1e11, {"yes": 1e12}, "times")]
)
def test_weights_beyond_the_arithmetic_are_refused(weight, class_weight, message):
    cells = blobs() | {"w": np.full(300, weight)}
    with pytest.raises((InvalidData, InvalidSettings), match=message):
        study_of(cells, weight_column="w", class_weight=class_weight)


def test_rows_of_weight_zero_change_nothing():
    cells, noise = blobs(), blobs(100, seed=1, gap=-5)
    both = {name: [*cells[name], *noise[name]] for name in cells} | {"w": [1] * 300 + [0] * 100}
    rows = [{"x": 0.3, "y": 1}]
    np.testing.assert_allclose(
        predicted(trained(both, weight_column="w").classifier, rows).probabilities,
        predicted(trained(cells).classifier, rows).probabilities,
        atol=1e-3,
    )


def test_a_decision_is_made_anew_from_costs_and_confidence():
    classifier = trained(blobs()).classifier
    rows = [{"x": 0.5, "y": 0}, {"x": 5, "y": 0}]

    def decided(**decision):
        return predicted(classifier, rows, Decision(**decision)).decisions.tolist()

    assert decided() == [0, 1]
    assert decided(costs={"yes": {"no": 20}}) == [1, 1]
    assert decided(min_confidence=0.95) == [-1, 1]


def test_empty_costs_in_a_decision_undo_those_of_training():
    classifier, rows = trained(blobs(), costs={"yes": {"no": 50}}).classifier, [{"x": 0, "y": 0}]
    assert predicted(classifier, rows).decisions.tolist() == [1]
    assert predicted(classifier, rows, Decision(costs={})).decisions.tolist() == [0]


def test_costs_never_decide_for_a_class_that_has_no_prototype():
    cells = blobs(120) | {"w": [0] * 10 + [1] * 110}
    cells["label"][:10] = ["absent"] * 10
    classifier = trained(
        cells, algorithm={"kind": "prototype"}, weight_column="w", validation={"method": "none"}
    ).classifier
    decision = Decision(costs={"yes": {"no": 50}, "no": {"yes": 50}})
    assert predicted(classifier, [{"x": 1, "y": 0}], decision).decisions[0] != 0


def test_like_keeps_the_columns_and_their_types():
    zips = (np.arange(300) % 3).tolist()
    first = trained(blobs() | {"zip": zips}, features={"types": {"zip": "categorical"}}).classifier
    cells = blobs(seed=1) | {"zip": zips, "extra": np.arange(300) % 7}
    second = trained(cells, like=first, **first.settings.model_dump()).classifier
    assert second.schema == first.schema


def test_like_heeds_a_targets_type_that_is_given_in_another_letter_case():
    cells = blobs() | {"label": (np.arange(300) % 60 / 4).tolist()}
    asked = {"features": {"types": {"Label": "categorical"}}, "validation": {"method": "none"}}
    first = trained(cells, **asked).classifier
    assert study_of(cells, like=first, **asked).classes == first.classes


@pytest.mark.parametrize("change", [{"y": None}, {"y": ["red", "blue", "green"] * 100}])
def test_like_refuses_a_dataset_that_cannot_meet_the_contract(change):
    cells = {name: column for name, column in (blobs() | change).items() if column is not None}
    with pytest.raises(InvalidData, match="'y'"):
        study_of(cells, like=trained(blobs()).classifier)


def test_like_a_model_without_rules_is_refused_with_the_reason():
    cells = {"x": np.arange(200) % 2, "label": ["a"] * 100 + ["b"] * 100}
    empty = trained(cells, algorithm={"kind": "maxent", "induce": {}}).classifier
    with pytest.raises(InvalidSettings, match="no rule was worth keeping"):
        study_of(blobs(), like=empty)


def test_a_model_of_rules_is_not_charged_for_columns_that_it_leaves_out():
    noise = np.random.default_rng(1).normal(size=(150, 200))
    cells = blobs(200, gap=6) | {f"noise{n}": column for n, column in enumerate(noise)}
    rule = {"when": [{"column": "x", "op": ">", "value": 3}]}
    outcome = trained(cells, algorithm={"kind": "maxent", "indicators": [rule], "l2": 1})
    size = len(native.dump(replace(outcome.classifier, profile=None)))
    assert outcome.trace["candidates"][0]["bytes"] == pytest.approx(size, rel=0.05)


def test_a_model_of_rules_asks_only_for_their_columns():
    rule = {"when": [{"column": "y", "op": ">", "value": 0}]}
    classifier = trained(blobs(), algorithm={"kind": "maxent", "indicators": [rule]}).classifier
    assert classifier.schema.names == ("y",)
    assert predicted(classifier, [{"y": 1}]).probabilities.sum() == pytest.approx(1)


def test_a_tight_time_limit_still_tries_more_than_a_line():
    study = study_of(ring(3000), algorithm=AUTO, time_limit_s=0.1)
    lanes = start_lanes(study, UNCOMPRESSED)
    admitted = Race(study, lanes[0].problem).admit(lanes)
    assert {lane.proposal.options.kind for lane in admitted} == {"maxent", "trees"}


def test_macro_f1_moves_the_decision_toward_a_rare_class():
    rows, unseen = blobs(3000, gap=1.5, share=0.04), blobs(20_000, seed=1, gap=1.5, share=0.04)
    scores = {
        objective: evaluate(trained(rows, optimize=objective).classifier, as_source(unseen))[0]
        for objective in ("error", "macro_f1")
    }
    assert scores["macro_f1"]["macro_f1"] > scores["error"]["macro_f1"] + 0.04
    assert scores["macro_f1"]["calibration_error"] < 0.02


@pytest.mark.parametrize("kind", ["maxent", "prototype", "rbf", "mlp"])
def test_max_terms_is_refused_where_there_are_no_terms(kind):
    with pytest.raises(InvalidSettings, match="max_terms"):
        trained(blobs(), algorithm={"kind": kind, "max_terms": 5})
