"""What the theory promises: exact gradients, the paper's objective, and descent."""

from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.sparse import csr_array

from annealed_engine.learners.annealing import clusters, growth
from annealed_engine.learners.annealing.descent import descend, draw_batches
from annealed_engine.learners.annealing.free_energy import Loss, OutputCosts
from annealed_engine.learners.annealing.metric_learning import round_metric
from annealed_engine.learners.annealing.mlp_design import MlpDesign
from annealed_engine.learners.annealing.objective import BlockMapper, Objective
from annealed_engine.learners.annealing.options import (
    MlpOptions,
    PrototypeOptions,
    RbfOptions,
    Schedule,
)
from annealed_engine.learners.annealing.prototype_design import PrototypeDesign
from annealed_engine.learners.annealing.rbf_design import RbfDesign
from annealed_engine.learners.annealing.rbf_network import RbfNetwork
from annealed_engine.learners.annealing.schedule import Stage, betas, complete
from annealed_engine.learners.annealing.training_set import TrainingSet
from annealed_engine.numerics.softmax import softmax
from annealed_engine.samples import wall

RUNNER = BlockMapper(map, lambda: True)
FORMS = ("euclidean", "diagonal", "full")
DESIGNS = {
    "paper": (PrototypeDesign, PrototypeOptions(prototypes=7, metric="euclidean", preset="paper")),
    **{
        f"prototype-{form}": (
            PrototypeDesign,
            PrototypeOptions(prototypes=7, metric=form, regularization=0.5),
        )
        for form in FORMS
    },
    **{
        f"rbf-{form}": (RbfDesign, RbfOptions(units=5, metric=form, regularization=0.5))
        for form in FORMS
    },
    **{
        f"mlp-{name}": (MlpDesign, MlpOptions(units=5, activation=name, regularization=0.5))
        for name in ("tanh", "relu")
    },
}


def training_set(matrix, labels, rng, weights=None, costs=None):
    """From rows that are encoded already, and so need no more of a `Problem` than this."""
    problem = SimpleNamespace(matrix=matrix, labels=labels, weights=weights, costs=costs)
    problem.classes, problem.targets, problem.real = np.unique(labels), None, problem
    return TrainingSet(problem, rng)


def task_of(width=4, as_matrix=np.asarray):
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=60)
    matrix = (rng.normal(size=(60, width)) + np.eye(3, width)[labels]).astype(np.float32)
    costs = np.array([[0, 1, 4], [2, 0, 1], [1, 3, 0]], np.float32)
    return training_set(as_matrix(matrix), labels, rng, rng.uniform(0.5, 2, 60), costs)


def headline_spec(name, beta, data):
    make, options = DESIGNS[name]
    design, rng = make(data, options, RUNNER), np.random.default_rng(1)
    return design.objective(beta, design.assess(design.seed(rng)), rng)


def assert_gradient_matches_differences(objective):
    rng = np.random.default_rng(2)
    point = objective.start + 0.3 * objective.scales * rng.normal(size=objective.start.size)
    places = rng.permutation(point.size)[:60]
    steps = 1e-6 * np.eye(point.size)[places]
    differences = [
        (objective(point + step)[0] - objective(point - step)[0]) / 2e-6 for step in steps
    ]
    np.testing.assert_allclose(objective(point)[1][places], differences, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("as_matrix", [np.asarray, csr_array])
@pytest.mark.parametrize("beta", [None, 3.0])
@pytest.mark.parametrize("name", DESIGNS)
def test_gradients_match_finite_differences(name, beta, as_matrix):
    assert_gradient_matches_differences(headline_spec(name, beta, task_of(as_matrix=as_matrix)))


@pytest.mark.parametrize("name", ["prototype-full", "rbf-full"])
def test_a_full_metric_on_wide_rows_has_low_rank_and_an_exact_gradient(name):
    objective = headline_spec(name, 3.0, task_of(width=50))
    assert objective.structure(objective.start).metric.factors.shape == (40, 50)
    assert_gradient_matches_differences(objective)


@pytest.mark.parametrize("form", FORMS)
def test_radial_units_penalised_in_turns_give_the_whole_objective_on_average(form):
    whole = headline_spec(f"rbf-{form}", 3.0, task_of())
    rbf = whole.structure(descend(whole, Stage(3.0, 5), np.random.default_rng(0)))

    def mean_over(turns):
        network = RbfNetwork(rbf, rbf.centres, ridge=0.01, deviation=1, turns=turns)
        objective = Objective(network, whole.loss, whole.rows, RUNNER)
        return np.mean([np.append(*objective(objective.start)) for _ in range(turns)], axis=0)

    np.testing.assert_allclose(mean_over(3), mean_over(1), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", DESIGNS)
def test_the_fitted_structure_scores_as_the_network_did(name):
    data = task_of()
    objective = headline_spec(name, 3.0, data)
    point = descend(objective, Stage(3.0, 5), np.random.default_rng(0))
    trained, _ = objective.network.sweep(objective.unflatten(point)).score(data.rows.matrix)
    fitted = objective.structure(point).scores(data.rows.matrix)
    np.testing.assert_allclose(fitted, trained.T, atol=1e-4)


def test_the_free_energy_is_the_papers_lagrangian_over_beta():
    rng, beta = np.random.default_rng(0), 2.5
    output_classes, labels = np.array([0, 0, 1, 2, 2]), rng.integers(3, size=20)
    scores, costs = rng.normal(size=(5, 20)), 1 - np.eye(3)
    chances = np.eye(3)[output_classes].T @ softmax(scores, axis=0)
    expected_error = np.mean(1 - chances[labels, range(20)])
    entropy = -np.sum(chances * np.log(chances)) / 20
    value, _ = Loss(OutputCosts(output_classes, costs), beta)(scores, labels, np.full(20, 1 / 20))
    assert beta * value == pytest.approx(beta * expected_error - entropy)


@pytest.mark.parametrize("name", DESIGNS)
def test_the_free_energy_never_rises_at_a_fixed_temperature(name):
    objective = headline_spec(name, 8.0, task_of())
    values = [
        objective(descend(objective, Stage(8.0, iterations), np.random.default_rng(0)))[0]
        for iterations in range(15)
    ]
    assert np.diff(values).max() <= 1e-7
    assert values[-1] < values[0]


def test_a_schedule_ends_exactly_at_its_end_and_open_fields_yield_to_given_ones():
    assert betas(Schedule(beta_start=1, beta_end=10, factor=2)) == [1, 2, 4, 8, 10]
    usual = Schedule(beta_start=4, beta_end=16, factor=2)
    assert betas(complete(Schedule(beta_end=3), usual)) == [3]
    assert betas(complete(Schedule(beta_start=50), usual)) == [50]


def test_a_sample_keeps_rare_classes_and_every_class_its_weight():
    labels = np.repeat([0, 1, 2], [9_000, 997, 3])
    rng = np.random.default_rng(0)
    rows = training_set(np.zeros((10_000, 1), np.float32), labels, rng).rows
    sample = rows.thin(500, rng)
    assert len(sample) < 600
    assert np.count_nonzero(sample.labels == 2) == 3
    np.testing.assert_allclose(
        np.bincount(sample.labels, sample.weights), [0.9, 0.0997, 3e-4], 1e-4
    )


@pytest.fixture
def wall_task():
    rng = np.random.default_rng(0)
    points, labels = wall().draw(1_000, rng)
    return training_set(points.astype(np.float32), labels, rng)


def prototypes_at(centres, classes):
    return growth.assemble(np.array(centres, np.float32), np.array(classes), round_metric(1.0))


def test_k_means_finds_every_component_within_its_class(wall_task):
    rng = np.random.default_rng(0)
    centres, classes = clusters.cluster_classes(wall_task.sample, np.array([3, 3]), rng)
    distances = np.linalg.norm(wall().means[:, None] - centres, axis=2)
    assert distances.min(axis=1).max() < 0.4
    assert classes[distances.argmin(axis=1)].tolist() == wall().labels.tolist()


def test_a_split_puts_a_prototype_behind_the_wall(wall_task):
    before = prototypes_at([(-2, -2), (1.3, 1.3)], [0, 1])
    after = growth.split(before, wall_task, 1, np.array([1, 1]), np.random.default_rng(0))
    assert after.output_classes.tolist() == [0, 0, 1]
    assert after.centres[1] == pytest.approx([4.2, 4.2], abs=0.5)


def test_pruning_removes_one_of_two_twins_and_merging_sees_them(wall_task):
    twins = prototypes_at([(-2, -2), (-2, -2), (4.2, 4.2), (1.3, 1.3)], [0, 0, 0, 1])
    assert growth.distinct(twins, wall_task).tolist() == [True, False, True, True]
    pruned = growth.prune(twins, wall_task, total=3, floor=1)
    np.testing.assert_array_equal(pruned.centres, twins.centres[1:])


def test_a_prototype_that_wins_no_row_stays_only_if_a_probability_rests_on_it():
    # Both classes have a heap of equal rows at 10, where the second comes a close second.
    points = np.repeat([-1, 10, 1, 10], 25).astype(np.float32)[:, None]
    data = training_set(points, np.repeat([0, 1], 50), np.random.default_rng(0))
    design = PrototypeDesign(data, PrototypeOptions(prototypes=5), RUNNER)
    finished = design.finish(prototypes_at([[-1], [10], [1], [9], [30]], [0, 0, 1, 1, 1]))
    assert finished.centres.ravel().tolist() == [-1, 10, 1, 9]
    assert finished.support.tolist() == [25, 50, 25, 0]


def test_batches_share_out_a_sorted_table_and_leave_no_row_out():
    batches = np.array(list(islice(draw_batches(1_030, 100, np.random.default_rng(0)), 100)))
    assert len(np.unique(batches[:10])) == 1_000
    assert np.array_equal(np.unique(batches), np.arange(1_030))
    assert ((batches < 515).sum(axis=1) == 50).all()
