import pickle
from dataclasses import replace

import numpy as np
import pytest
from pydantic import ValidationError

from annealed_engine.export import native
from annealed_engine.features.conditions import Condition, describe
from annealed_engine.learners.base import Context
from annealed_engine.learners.kinds import LEARNERS
from annealed_engine.learners.maxent.induction.rounds import Inducer
from annealed_engine.learners.maxent.likelihood import Prior
from annealed_engine.learners.maxent.sample import Sample
from annealed_engine.learners.maxent.solver import Effort, solve
from annealed_engine.selection.trials import run_trial
from annealed_engine.training import train
from tests.engine.tables import blobs, study_of, trained

RULES = {"kind": "maxent", "induce": {"max_features": 6}}
PROTOTYPES = {"kind": "prototype", "prototypes": 4}
HOLDOUT, NONE = {"method": "holdout"}, {"method": "none"}


def kinds_tried(outcome):
    return {(each["kind"], each["distilled"]) for each in outcome.trace["candidates"]}


def test_targets_fit_as_weighted_copies_of_each_row_would():
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(200, 3)).astype(np.float32)
    targets = rng.dirichlet(np.ones(3), 200).T.astype(np.float32)
    soft = Sample(matrix, targets.argmax(axis=0), 3, targets=np.ascontiguousarray(targets))
    copies = Sample(np.tile(matrix, (3, 1)), np.repeat(np.arange(3), 200), 3, targets.ravel())
    tables = [solve(each, Prior(l2=1), Effort()).table for each in (soft, copies)]
    np.testing.assert_allclose(*tables, atol=2e-3)


def test_a_revision_moves_a_threshold_and_drops_an_idle_condition():
    x, y = np.random.default_rng(0).integers(10, size=(2, 2_000))
    study = study_of({"x": x + 0.5, "y": y + 0.5, "label": np.where(x >= 5, "b", "a").tolist()})
    rows = study.examples
    targets = np.array([0.7 - 0.4 * rows.labels, 0.3 + 0.4 * rows.labels], np.float32)
    fixed = Sample(np.empty((2_000, 0), np.float32), rows.labels, 2, targets=targets)
    poor = Condition("x", "numeric", ">=", (7.0,)), Condition("y", "numeric", "<", (9.0,))
    inducer = Inducer(study.schema, rows.values, fixed, Prior(l2=1), Effort(), 2, [poor], None)
    for _ in range(2):
        inducer._revise()
    assert list(map(describe, inducer.rules)) in (["x >= 5"], ["x < 5"])


def test_a_student_names_sets_among_many_categories():
    codes = np.arange(3_000) % 200
    labels = np.where(codes < 12, "b", "a").tolist()
    study = study_of({"shop": [f"s{code}" for code in codes], "label": labels}, algorithm=RULES)
    asked = study.settings.algorithm
    problem = study.problem(asked)
    taught = replace(problem, targets=problem.targets_by_class().T * 0.9 + 0.05)
    fit = LEARNERS["maxent"].fit(taught, LEARNERS["maxent"].settle(asked, problem), Context())
    ((condition,),) = fit.encoding.parts[-1].rules
    assert set(condition.strings) == {f"s{code}" for code in range(12)}


def test_a_short_list_is_tried_with_a_teacher_and_resumes_on_other_workers():
    def study():
        return study_of(blobs(600), algorithm=RULES, validation=HOLDOUT)

    checkpoints, elsewhere, fitted = [], study(), []
    outcome = train(study(), save_checkpoint=lambda make: checkpoints.append(make()))
    assert {("maxent", False), ("committee", False), ("maxent", True)} <= kinds_tried(outcome)
    assert outcome.classifier.kind == "maxent"
    assert outcome.classifier.summary["induced_rules"] <= 6

    def map_trials(trials):
        fitted.extend(trial.candidate for trial in trials)
        return [
            run_trial(elsewhere, each, Context()) for each in pickle.loads(pickle.dumps(trials))
        ]

    resumed = train(study(), map_trials=map_trials, checkpoint=checkpoints[1])
    assert min(fitted) == 2
    assert native.dump(resumed.classifier) == native.dump(outcome.classifier)


@pytest.mark.parametrize(
    ("rows", "algorithm"),
    [
        (600, RULES | {"distil": False}),
        (600, RULES | {"l2": 1}),
        (600, RULES | {"induce": {}}),
        (600, PROTOTYPES | {"preset": "paper"}),
        (300, RULES),
    ],
)
def test_no_teacher_is_trained_where_none_is_wanted(rows, algorithm):
    outcome = trained(blobs(rows), algorithm=algorithm, validation=HOLDOUT)
    assert kinds_tried(outcome) == {(algorithm["kind"], False)}


@pytest.mark.parametrize(("distil", "is_taught"), [(None, False), (True, True)])
def test_a_solved_table_gets_a_teacher_only_if_one_is_asked_for(distil, is_taught):
    x = np.random.default_rng(0).normal(size=600)
    table = {"x": x + np.sign(x), "label": np.where(x > 0, "b", "a").tolist()}
    outcome = train(study_of(table, algorithm=PROTOTYPES | {"distil": distil}, validation=HOLDOUT))
    assert (("prototype", True) in kinds_tried(outcome)) == is_taught
    assert any(kind == "committee" for kind, _ in kinds_tried(outcome)) == is_taught


def test_a_table_with_few_errors_gets_a_teacher_if_its_rare_classes_count():
    rng = np.random.default_rng(0)
    labels = np.concatenate([rng.integers(4, size=2000), 4 + np.arange(30) % 2])
    x = 10 * labels.clip(max=4) + rng.normal(size=len(labels))
    table = {"x": x, "label": [f"c{each}" for each in labels]}
    asked = {"algorithm": {"kind": "prototype", "prototypes": 6}, "validation": HOLDOUT}
    for optimize, is_taught in ("error", False), ("macro_f1", True):
        outcome = train(study_of(table, optimize=optimize, **asked))
        assert (("prototype", True) in kinds_tried(outcome)) == is_taught


def test_a_model_that_beats_its_student_is_refitted_without_a_teacher(monkeypatch):
    learner = type(LEARNERS["prototype"])
    fit = learner.fit

    def fit_students_badly(self, problem, options, context, start=None):
        if options.distil:
            problem = replace(problem.real, labels=np.roll(problem.real.labels, 1))
        return fit(self, problem, options, context, start)

    monkeypatch.setattr(learner, "fit", fit_students_badly)
    monkeypatch.setattr(learner, "can_be_taught", lambda self, options: True)
    outcome = trained(blobs(600), algorithm=PROTOTYPES, validation=HOLDOUT)
    assert ("prototype", True) in kinds_tried(outcome)
    assert not outcome.classifier.algorithm.distil


@pytest.mark.parametrize("validation", [HOLDOUT, NONE])
def test_a_taught_ledger_speaks_of_the_real_rows(validation):
    cells = blobs()
    model = trained(cells, algorithm=RULES | {"distil": True}, validation=validation).classifier
    assert model.algorithm.distil
    (member,) = model.members
    rows = study_of(cells).examples
    means = member.encoding.parts[-1].holds(rows.values) @ rows.labels / len(rows)
    ledger = member.structure.ledger
    np.testing.assert_allclose(ledger.empirical, means[ledger.positions], atol=1e-5)
    assert model.summary["max_violation_beyond_penalty"] > 1e-4


def test_taught_prototypes_count_the_real_rows_as_their_support():
    outcome = trained(blobs(), algorithm=PROTOTYPES | {"distil": True}, validation=HOLDOUT)
    assert [each["distilled"] for each in outcome.trace["candidates"] if each["chosen"]] == [True]
    assert outcome.classifier.members[0].structure.support.sum() == 300
    assert outcome.metrics["train"]["error"] < 0.2


def test_a_committee_refuses_a_student_among_its_members():
    with pytest.raises(ValidationError, match="distil does not apply"):
        study_of(blobs(), algorithm={"kind": "committee", "members": [RULES | {"distil": True}]})
