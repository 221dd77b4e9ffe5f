import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from scipy.special import softmax
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.linear_model import LogisticRegression

from annealed_engine.learners.maxent.audit import audit
from annealed_engine.learners.maxent.hessian import hessian
from annealed_engine.learners.maxent.likelihood import Likelihood, Prior
from annealed_engine.learners.maxent.sample import Sample
from annealed_engine.learners.maxent.solver import Effort, solve
from annealed_engine.numerics.blocks import block_threads

EXACT = Effort(tolerance=1e-9, max_iterations=2_000)
SHAPES = {
    "dense": (300, 8, None),
    "broad": (150, 120, None),
    "sparse": (400, 30, 0.2),
    "wide": (200, 1_000, 0.02),  # solved in the dual, but for two classes
}


def generated(rows, width, density, classes, weighted=False, seed=0):
    rng = np.random.default_rng(seed)
    if density is None:
        matrix = (rng.normal(size=(rows, width)) + rng.normal(size=(rows, 1))).astype(np.float32)
        matrix /= np.float32(np.sqrt(width / 8))
    else:
        matrix = sparse.random_array((rows, width), density=density, rng=rng, dtype="f").tocsr()
    scores = matrix @ rng.normal(size=(width, classes)) + rng.gumbel(size=(rows, classes))
    weights = rng.uniform(0.2, 3, rows).astype(np.float32) if weighted else None
    return Sample(matrix, (scores - scores.mean(axis=0)).argmax(axis=1), classes, weights)


def probabilities(sample, prior, effort=EXACT):
    solution = solve(sample, prior, effort)
    assert solution.stop_reason == "converged"
    return sample.probabilities(solution.table).T


def reference(sample, prior):
    strength = prior.l1 + prior.l2
    model = LogisticRegression(
        C=1 / strength,
        l1_ratio=prior.l1 / strength,
        solver="saga" if prior.l1 else "newton-cg",
        fit_intercept=prior.intercept,
        tol=1e-6,
        max_iter=20_000,
        random_state=0,
    )
    matrix = sample.matrix.astype(np.float64)
    return model.fit(matrix, sample.labels, sample.weights).predict_proba(matrix)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("shape", ["dense", "sparse"])
def test_the_gradient_matches_finite_differences(shape, classes):
    likelihood = Likelihood(generated(*SHAPES[shape], classes, weighted=True), Prior(l2=0.7))
    rng = np.random.default_rng(1)
    point, *directions = rng.normal(size=(4, np.prod(likelihood.shape))).astype(np.float32) / 3
    for direction in directions:
        rise = likelihood(point + 0.01 * direction)[0] - likelihood(point - 0.01 * direction)[0]
        assert rise / 0.02 == pytest.approx(likelihood(point)[1] @ direction, rel=2e-3, abs=0.01)


@pytest.mark.parametrize("classes", [2, 3, 9])
@pytest.mark.parametrize("shape", ["dense", "sparse"])
def test_the_hessian_matches_finite_differences(shape, classes):
    sample = generated(*SHAPES[shape], classes, weighted=True)
    likelihood = Likelihood(sample, Prior())
    table, direction = np.random.default_rng(1).normal(size=(2, *likelihood.shape)).astype("f") / 3
    above, below = (likelihood((table + step * direction).ravel())[1] for step in (0.01, -0.01))
    by_class = ((above - below) / 0.02).reshape(table.shape).T.ravel()
    np.testing.assert_allclose(hessian(sample, table) @ direction.T.ravel(), by_class, atol=0.02)


@pytest.mark.parametrize(
    "prior",
    [Prior(l2=0.3), Prior(l2=1, intercept=False), Prior(l1=1), Prior(l1=0.5, l2=0.5)],
    ids=["l2", "no intercept", "l1", "both"],
)
@pytest.mark.parametrize(("classes", "weighted"), [(2, True), (3, False)])
@pytest.mark.parametrize("shape", SHAPES)
def test_probabilities_agree_with_scikit_learn(shape, classes, weighted, prior):
    sample = generated(*SHAPES[shape], classes, weighted)
    np.testing.assert_allclose(probabilities(sample, prior), reference(sample, prior), atol=1e-3)


@pytest.mark.parametrize("load", [load_breast_cancer, load_digits])
def test_unscaled_collinear_columns_agree_with_scikit_learn(load):
    matrix, labels = load(return_X_y=True)
    sample = Sample(matrix[:600].astype(np.float32), labels[:600], labels.max() + 1)
    prior = Prior(l2=1)
    np.testing.assert_allclose(probabilities(sample, prior), reference(sample, prior), atol=1e-3)


def test_a_wide_table_of_correlated_columns_needs_few_iterations():
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=(150, 6))
    matrix = (hidden @ rng.normal(size=(6, 1_200)) + rng.normal(size=(150, 1_200))).astype("f")
    sample, prior = Sample(matrix, hidden[:, :3].argmax(axis=1), 3), Prior(l2=10)
    solution = solve(sample, prior, EXACT)
    assert solution.iterations < 70
    found = sample.probabilities(solution.table).T
    np.testing.assert_allclose(found, reference(sample, prior), atol=1e-3)


def rectified(classes, width, weighted=False):
    """Correlated columns that are mostly zero, as pixels are, and classes in three groups."""
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(3, 8))[np.arange(classes) % 3] + 0.6 * rng.normal(size=(classes, 8))
    labels = rng.integers(classes, size=2_000)
    hidden = centres[labels] + rng.normal(size=(len(labels), 8))
    matrix = np.maximum(hidden @ rng.normal(size=(8, width)) - 3, 0)
    weights = rng.uniform(0.2, 3, len(labels)).astype(np.float32) if weighted else None
    return Sample((matrix / matrix.std(axis=0)).astype(np.float32), labels, classes, weights)


@pytest.mark.parametrize(
    ("classes", "width", "weighted", "prior"),
    [
        (9, 80, False, Prior(l2=0.3)),
        (9, 80, True, Prior(1, intercept=False)),
        (2, 500, True, Prior(1)),
    ],
)
def test_a_slow_dense_fit_is_finished_by_contrasts(classes, width, weighted, prior):
    sample = rectified(classes, width, weighted)
    solution = solve(sample, prior, EXACT)
    assert solution.iterations < 120  # Along the axes alone it takes several times as many.
    assert audit(sample, prior, solution.table)[1]["max_violation_beyond_penalty"] < 2e-5
    with block_threads(3) as map_blocks:
        threaded = solve(sample, prior, replace(EXACT, map_blocks=map_blocks))
    np.testing.assert_array_equal(threaded.table, solution.table)


def test_a_large_table_starts_from_a_sketch_and_ends_at_the_same_minimum():
    sample, prior = generated(20_000, 5, None, 3, weighted=True), Prior(l2=1)
    np.testing.assert_allclose(probabilities(sample, prior), reference(sample, prior), atol=1e-3)


@pytest.mark.parametrize("shape", ["dense", "sparse"])
def test_without_a_penalty_the_expectations_match(shape):
    sample = generated(*SHAPES[shape], 3, weighted=True)
    table = solve(sample, Prior(), EXACT).table
    modelled = softmax(sample.matrix @ table[:-1].astype(float) + table[-1], axis=1)
    shares = sample.weights[:, None] / sample.weights.sum()
    empirical = sample.matrix.T @ (np.eye(3)[sample.labels] * shares)
    np.testing.assert_allclose(sample.matrix.T @ (modelled * shares), empirical, atol=1e-5)

    ledger, summary = audit(sample, Prior(), table)
    np.testing.assert_allclose(ledger.empirical, empirical.take(ledger.positions), atol=1e-5)
    assert summary["max_constraint_violation"] < 1e-5
    # The duality of maximum entropy and maximum likelihood.
    assert summary["conditional_entropy"] == pytest.approx(-summary["log_likelihood"], abs=1e-4)


@pytest.mark.parametrize("prior", [Prior(), Prior(l2=1e-6), Prior(l1=1e-3)])
@pytest.mark.parametrize("classes", [2, 3])
def test_separable_classes_converge(classes, prior):
    rng = np.random.default_rng(0)
    labels = np.arange(120) % classes
    matrix = (rng.normal(size=(120, 3)) + 10 * np.eye(3)[labels]).astype(np.float32)
    found = probabilities(Sample(matrix, labels, classes), prior)
    assert found[np.arange(120), labels].min() > 0.99


@pytest.mark.parametrize("classes", [2, 4])
def test_copied_constant_and_badly_scaled_columns_change_nothing_without_a_penalty(classes):
    plain = generated(500, 4, None, classes)
    a, b, c, d = (np.round(plain.matrix * 8) / 8).T
    awkward = np.stack([a * 1e6, b * 1e-6, c + 1e5, d, d, 2 * d - a, 0 * a, 0 * a + 7], axis=1)
    plain = Sample(np.stack([a, b, c, d], axis=1), plain.labels, classes)
    found = probabilities(Sample(awkward, plain.labels, classes), Prior())
    # A weight times 100,000 leaves float32 scores about two decimals.
    np.testing.assert_allclose(found, probabilities(plain, Prior()), atol=0.02)


@pytest.mark.parametrize("rows", [4, 300])
@pytest.mark.parametrize("seed", range(5))
def test_l1_reaches_the_minimum_among_nearly_identical_columns(rows, seed):
    rng = np.random.default_rng(seed)
    labels = np.arange(rows) % 2
    matrix = 2 * labels[:, None] + rng.normal(size=(rows, 1)) + 0.01 * rng.normal(size=(rows, 40))
    sample, prior = Sample(matrix.astype(np.float32), labels, 2), Prior(l1=1)
    _, summary = audit(sample, prior, solve(sample, prior, EXACT).table)
    assert summary["max_violation_beyond_penalty"] < 1e-4


@pytest.mark.parametrize("shape", ["dense", "wide"])
@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_a_weight_is_a_repeated_row_in_any_unit(shape, unit):
    sample = generated(*SHAPES[shape], 3)
    repeats = np.arange(len(sample)) % 3
    repeated = sample.take(np.repeat(np.arange(len(sample)), repeats))
    weighted = Sample(sample.matrix, sample.labels, 3, (unit * repeats).astype(np.float32))
    expected = sample.probabilities(solve(repeated, Prior(l2=1), EXACT).table).T
    np.testing.assert_allclose(probabilities(weighted, Prior(l2=unit)), expected, atol=1e-3)


@pytest.mark.parametrize("shape", ["dense", "broad", "wide"])
def test_a_class_without_rows_is_never_likely(shape):
    sample = generated(*SHAPES[shape], 3)
    found = probabilities(Sample(sample.matrix, sample.labels, 4), Prior(l2=1))
    assert found[:, 3].max() < 1e-4
    np.testing.assert_allclose(found[:, :3], probabilities(sample, Prior(l2=1)), atol=1e-3)


@pytest.mark.parametrize("shape", ["dense", "wide"])
@pytest.mark.parametrize("tolerance", [1e-2, 1e-4])
def test_the_tolerance_bounds_the_distance_to_the_minimum(shape, tolerance):
    sample, prior = generated(*SHAPES[shape], 5), Prior(l2=0.1)
    rough, exact = (solve(sample, prior, effort) for effort in (Effort(tolerance), EXACT))
    value, least = (Likelihood(sample, prior)(each.table.ravel())[0] for each in (rough, exact))
    assert value <= least * (1 + tolerance)
    assert rough.iterations < exact.iterations


@pytest.mark.parametrize("shape", ["dense", "wide"])
def test_a_warm_start_saves_iterations(shape):
    sample, effort = generated(*SHAPES[shape], 5), Effort(1e-4)
    near = solve(sample, Prior(l2=0.12), effort).table
    cold, warm = (solve(sample, Prior(l2=0.1), effort, start) for start in (None, near))
    assert warm.iterations < cold.iterations


def test_threads_do_not_change_a_bit():
    sample = generated(30_000, 4, None, 3)
    with block_threads(3) as map_blocks:
        threaded = solve(sample, Prior(l2=1), Effort(map_blocks=map_blocks)).table
    np.testing.assert_array_equal(threaded, solve(sample, Prior(l2=1), Effort()).table)


@pytest.mark.parametrize(
    ("classes", "prior"), [(2, Prior(l2=1)), (3, Prior(l2=1)), (2, Prior(l1=1))]
)
def test_memory_follows_the_entries_of_a_sparse_matrix(classes, prior):
    sample = generated(20_000, 100_000, 1e-4, classes)
    tracemalloc.start()
    solve(sample, prior, Effort(1e-2))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200 * sample.entries
