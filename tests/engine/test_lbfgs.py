import numpy as np
import pytest
from scipy.optimize import rosen, rosen_der

from annealed_engine.numerics.lbfgs import minimize


def rosenbrock(point):
    return rosen(point), rosen_der(point)


def bowl(curvatures, centre):
    def objective(point):
        slope = curvatures * (point - centre)
        return 0.5 * float(slope @ (point - centre)), slope

    return objective


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_finds_the_end_of_a_curved_valley_in_the_precision_given(dtype):
    found = minimize(rosenbrock, np.zeros(10, dtype), max_iterations=200, tolerance=1e-10)
    assert found.stop_reason == "converged"
    assert found.point.dtype == dtype
    np.testing.assert_allclose(found.point, 1, atol=1e-3)


def test_an_exact_preconditioner_needs_one_step():
    curvatures, centre = np.logspace(-4, 4, 30), np.arange(30.0)
    found = minimize(
        bowl(curvatures, centre),
        np.zeros(30),
        max_iterations=1,
        tolerance=0,
        precondition=lambda gradient: gradient / curvatures,
    )
    np.testing.assert_allclose(found.point, centre, atol=1e-9)


def test_l1_shrinks_to_exact_zeros_and_spares_what_is_free():
    centre, l1 = np.array([3.0, -2.0, 0.5, -0.2, 0.3]), np.array([1.0, 1.0, 1.0, 1.0, 0.0])
    found = minimize(bowl(np.ones(5), centre), -centre, max_iterations=50, tolerance=1e-12, l1=l1)
    np.testing.assert_allclose(found.point, [2, -1, 0, 0, 0.3], atol=1e-6)
    assert np.count_nonzero(found.point) == 3


def test_backs_away_from_where_the_objective_is_undefined():
    def barrier(point):
        if point[0] <= 0:
            return np.nan, np.full(1, np.nan)
        return float(100 * point[0] - np.log(point[0])), 100 - 1 / point

    found = minimize(barrier, np.array([0.5]), max_iterations=100, tolerance=1e-12)
    assert found.point[0] == pytest.approx(0.01, rel=1e-3)


def test_says_which_limit_stopped_it():
    start, answers = np.zeros(10), iter([True, True, False])
    limited = minimize(rosenbrock, start, max_iterations=3, tolerance=0)
    late = minimize(rosenbrock, start, max_iterations=9, tolerance=0, keep_going=answers.__next__)
    assert (limited.stop_reason, limited.iterations) == ("iteration_limit", 3)
    assert (late.stop_reason, late.iterations) == ("time_limit", 2)
    assert limited.value < late.value < rosen(start)


def test_the_preconditioner_is_not_improved_after_the_last_step():
    stiffness, adapted = np.arange(1.0, 30), []
    minimize(
        lambda point: (point @ (stiffness * point) / 2, stiffness * point),
        np.ones(29),
        max_iterations=3,
        tolerance=0,
        adapt=lambda iteration, _: bool(adapted.append(iteration)),
    )
    assert adapted == [1, 2]
