import numpy as np
import pytest

from annealed_engine.columns.inference.memory import as_source
from annealed_engine.errors import CannotExport, Declined
from annealed_engine.export import native
from annealed_engine.features import interactions, statistics
from annealed_engine.features.base import TrainingRows
from annealed_engine.features.encoders import fit_encoding
from annealed_engine.features.tabular import tabular_style
from annealed_engine.learners.annealing import options as annealing_options
from annealed_engine.learners.base import Context
from annealed_engine.learners.climbing import ladder
from annealed_engine.learners.kinds import learner_for
from annealed_engine.learners.trees import bins
from annealed_engine.learners.trees.options import TreeOptions
from annealed_engine.metrics.evaluation import evaluate
from annealed_engine.numerics.softmax import softmax
from annealed_engine.selection import validation
from annealed_engine.selection.sizing import Sizing
from annealed_engine.selection.stacking import ModelScores, choose_weights
from annealed_engine.selection.study import UNCOMPRESSED, Compression
from annealed_engine.selection.trials import run_trial
from annealed_engine.training import train
from annealed_engine.training.trainer import Trainer
from tests.engine.fitted import as_rows
from tests.engine.tables import study_of, trained

AUTO = {"kind": "auto"}


def shops(rows, seed=0):
    """A skewed number with a bend, and two categories that tell only together."""
    rng = np.random.default_rng(seed)
    shop, till, spend = (
        rng.integers(12, size=rows),
        rng.integers(8, size=rows),
        rng.lognormal(size=rows),
    )
    odds = 2 * np.random.default_rng(9).choice([-1, 1], (12, 8))[shop, till] + 2 * (spend > 2) - 0.5
    return {
        "shop": [f"shop {each}" for each in shop],
        "till": [f"till {each}" for each in till],
        "town": [f"town {each}" for each in rng.integers(30, size=rows)],
        "spend": spend,
        "label": np.where(rng.logistic(size=rows) < odds, "yes", "no").tolist(),
    }


def log_loss(outcome):
    return evaluate(outcome.classifier, as_source(shops(5_000, seed=1)))[0]["log_loss"]


def encoded(cells):
    study = study_of(cells)
    rows = TrainingRows(study.schema, study.examples.values, study.examples.labels)
    return fit_encoding(rows, tabular_style(ramps=False, interactions=True, max_terms=None)), rows


@pytest.fixture(scope="module")
def pooled():
    algorithm = {"kind": "committee", "members": [{"kind": "trees"}, {"kind": "mlp", "layers": 3}]}
    classifier = trained(shops(1_000), algorithm=algorithm).classifier
    assert {each.structure.kind for each in classifier.members} == {"trees", "mlp"}
    return classifier


def test_only_the_pair_that_pays_gets_statistics():
    encoding, _ = encoded(shops(2_000))
    assert {each.sources for each in encoding.columns if len(each.sources) > 1} in (
        {("shop", "till")},
        {("till", "shop")},
    )


def test_a_training_row_never_sees_its_own_label():
    rng = np.random.default_rng(0)
    cells = {
        "customer": [f"c{each}" for each in rng.integers(700, size=2_000)],
        "label": rng.choice(["a", "b"], 2_000).tolist(),
    }
    encoding, rows = encoded(cells)
    (odds,) = [at for at, each in enumerate(encoding.columns) if "odds" in each.text]
    assert np.corrcoef(encoding.transform(rows.values)[:, odds], rows.labels)[0, 1] > 0.4
    assert abs(np.corrcoef(encoding.training_matrix(rows)[:, odds], rows.labels)[0, 1]) < 0.07


def test_the_pool_finds_the_true_weights_and_drops_noise():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(3, 2, 20_000)).astype(np.float32)
    chances = softmax(0.7 * scores[0] + 0.3 * scores[1], axis=0)[1]
    model_scores = ModelScores(
        scores, (rng.random(20_000) < chances).astype(int), np.ones(20_000, "f")
    )
    assert choose_weights(model_scores, [0, 1, 2], [0, 0, 0]) == pytest.approx(
        [0.7, 0.3, 0], abs=0.03
    )


@pytest.mark.slow
def test_the_default_beats_a_line_and_a_student_keeps_most_of_it():
    cells = shops(2_000)
    committee = trained(cells, algorithm=AUTO)
    student = trained(cells, algorithm=AUTO | {"max_bytes": 12_000})
    assert committee.classifier.kind == "committee"
    assert committee.trace["sizes"][-1]["kind"] == "committee"
    assert log_loss(committee) < 0.75 * log_loss(trained(cells, algorithm={"kind": "maxent"}))
    assert log_loss(committee) == pytest.approx(
        committee.metrics["validation"]["log_loss"], rel=0.1
    )
    assert len(native.dump(student.classifier)) <= 12_000
    assert [each["distilled"] for each in student.trace["candidates"] if each["chosen"]] == [True]
    assert log_loss(student) < 1.1 * log_loss(committee)


def test_a_committee_reports_chance_on_random_labels():
    members = [{"kind": "trees", "depth": depth, "interactions": True} for depth in (2, 5)]
    members += [{"kind": "maxent", "l2": 1}, {"kind": "mlp", "layers": 2, "units": 8}]
    algorithm, figures = {"kind": "committee", "members": members}, []
    for seed in range(6):
        cells = shops(500, seed)
        cells["label"] = np.random.default_rng(seed).permutation(["yes", "no"] * 250).tolist()
        figures.append(trained(cells, algorithm=algorithm).metrics["validation"])
    assert np.mean([each["auc"] for each in figures]) < 0.52
    assert np.mean([each["error"] for each in figures]) > 0.48


@pytest.mark.parametrize(("start", "factor", "limit"), [(3, 0.8, 1), (1, 1.2, 4)])
def test_a_ladder_of_small_numbers_ends(start, factor, limit):
    assert list(ladder(start, factor, limit))[-1] == limit


@pytest.mark.parametrize("sizes", [[1] * 16, [2, 1, 7, 3], [1] * 20 + [9]])
def test_calls_that_are_scored_together_get_the_bits_that_they_would_alone(sizes, pooled):
    rows = as_rows(shops(sum(sizes), seed=2))
    parts = [slice(end - size, end) for size, end in zip(sizes, np.cumsum(sizes), strict=True)]
    together = pooled.predict_apart(pooled.schema.parse_rows(rows), parts)
    for part, prediction in zip(parts, together, strict=True):
        alone = pooled.predict(pooled.schema.parse_rows(rows[part]))
        np.testing.assert_array_equal(prediction.probabilities, alone.probabilities)


def test_the_trace_counts_the_units_of_every_fold_that_is_added_up():
    members = [{"kind": "trees", "trees": 10, "depth": 2}]
    outcome = trained(shops(400), algorithm={"kind": "committee", "members": members})
    (chosen,) = (each for each in outcome.trace["candidates"] if each["chosen"])
    assert chosen["units"] == outcome.classifier.size["units"] == 50


def test_statistics_are_the_same_when_rows_are_grouped_in_blocks(monkeypatch):
    def matrix():
        problem = study_of(shops(3_000), algorithm={"kind": "trees"}).problem(TreeOptions())
        assert "joint_statistics" in {part.kind for part in problem.encoding.parts}
        return problem.matrix

    whole = matrix()
    for module in statistics, interactions:
        monkeypatch.setattr(module, "BLOCK_ROWS", 400)
    assert np.array_equal(matrix(), whole)


def test_trees_are_the_same_when_rows_are_binned_in_blocks(monkeypatch):
    def model():
        return native.dump(
            trained(shops(1_000), algorithm={"kind": "trees", "depth": 3}).classifier
        )

    whole = model()
    monkeypatch.setattr(bins, "_BLOCK_ROWS", 150)
    assert model() == whole


def test_progress_rises_through_every_fit_of_a_table_too_large_to_search_whole(monkeypatch):
    monkeypatch.setattr(validation, "SEARCH_ROWS", 500)
    monkeypatch.setattr(validation, "ROWS_ALL_HELD_OUT", 100)
    members = [{"kind": "trees"}]
    study = study_of(shops(1_500), algorithm={"kind": "committee", "members": members})
    progress, by_trial = [], []
    context = Context(report=lambda step: progress.append(step["progress"]))

    def run(trial):
        before = len(progress)
        result = run_trial(study, trial, context)
        by_trial.append((trial.fold, set(progress[before:])))
        return result

    train(study, context, map_trials=lambda trials: list(map(run, trials)))
    assert by_trial[-1][0] in study.plan.final
    assert all(len(reported) > 1 for _, reported in by_trial)
    assert progress == sorted(progress)
    assert 0.5 < progress[-1] < 1


def test_each_member_that_is_fitted_on_every_row_moves_the_progress_as_far():
    members = [{"kind": "trees", "depth": depth, "trees": 100} for depth in (2, 3, 4)]
    algorithm, steps = {"kind": "committee", "members": members}, []
    study = study_of(shops(300), algorithm=algorithm, validation={"method": "none"})
    train(study, Context(report=steps.append))
    ends = [step["progress"] for step in steps if step["units"] == 100]
    assert np.diff([0, *ends]) == pytest.approx([ends[-1] / 3] * 3)


def test_a_single_model_is_delivered_if_the_committee_cannot_be_exported(monkeypatch):
    refused = []

    def admits(sizing, classifier):
        if classifier.kind == "committee":
            refused.append(classifier)
            raise CannotExport("Rounding moves its probabilities too far.")
        return True

    monkeypatch.setattr(Sizing, "admits", admits)
    algorithm = {"kind": "auto", "kinds": ["trees", "committee"], "export": "c"}
    outcome = trained(shops(2_000), algorithm=algorithm)
    assert refused
    assert outcome.classifier.kind == "trees"
    assert outcome.metrics["validation"]["rows"] == 2_000


def test_a_paused_fit_is_resumed_by_its_own_member_and_by_no_other_of_its_kind():
    members = [{"kind": "prototype", "prototypes": count} for count in (3, 5)]
    asked = {
        "algorithm": {"kind": "committee", "members": members},
        "validation": {"method": "none"},
    }
    cells, saved = shops(300), []
    whole = train(study_of(cells, **asked), save_checkpoint=lambda make: saved.append(make()))
    for checkpoint in saved[1], saved[-2]:
        resumed = train(study_of(cells, **asked), checkpoint=checkpoint)
        assert native.dump(resumed.classifier) == native.dump(whole.classifier)


LINE, NETWORK = {"kind": "maxent", "l2": 1}, {"kind": "mlp", "layers": 2}


def test_a_paused_student_is_not_resumed_by_a_fit_without_its_teacher():
    algorithm = {"kind": "prototype", "prototypes": 3, "distil": True}
    study, saved = study_of(shops(300), algorithm=algorithm, validation={"method": "none"}), []
    asked = study.settings.algorithm
    options = learner_for(asked).settle(asked, study.problem(asked))

    def fit(compression, checkpoint=None, save=None):
        trainer = Trainer(study, Context(), checkpoint, None, save, None)
        return trainer.fit_every_row(options, None, (0, 1), compression).structure

    teacher = trained(shops(300), algorithm=LINE).classifier
    fit(Compression(teachers={None: teacher}), save=lambda make: saved.append(make()))
    resumed, whole = fit(UNCOMPRESSED, saved[1]), fit(UNCOMPRESSED)
    assert np.array_equal(resumed.centres, whole.centres)


@pytest.mark.parametrize("method", ["holdout", "none"])
@pytest.mark.parametrize(
    "algorithm",
    [
        {"kind": "auto", "kinds": ["maxent", "mlp", "committee"]},
        {"kind": "prototype", "prototypes": 2, "distil": True},
    ],
)
def test_a_model_that_proves_too_large_once_the_table_is_encoded_is_passed_over(
    monkeypatch, algorithm, method
):
    monkeypatch.setattr(annealing_options, "MAX_PARAMETERS", 1_000)
    outcome = trained(shops(300), algorithm=algorithm, validation={"method": method})
    members = outcome.classifier.members
    assert max(each.structure.parameter_count for each in members) < 1_000


@pytest.mark.parametrize("method", ["holdout", "none"])
@pytest.mark.parametrize("members", [[NETWORK], [LINE, NETWORK], [NETWORK, LINE]])
def test_a_model_that_was_named_and_proves_too_large_is_refused(monkeypatch, members, method):
    monkeypatch.setattr(annealing_options, "MAX_PARAMETERS", 1_000)
    algorithm = {"kind": "committee", "members": members} if members[1:] else members[0]
    with pytest.raises(Declined, match="exceed the limit"):
        trained(shops(300), algorithm=algorithm, validation={"method": method})
