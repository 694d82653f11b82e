import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import Lasso, lars_path_gram

from driftfit.core.selection.lasso import lasso_path, optimality_residual


def regression(seed, rows, terms, likeness=0.5):
    rng = np.random.default_rng(seed)
    design = likeness * rng.standard_normal((rows, 1)) + (1 - likeness) * rng.standard_normal((rows, terms))
    response = design[:, :3].sum(axis=1) + 0.3 * rng.standard_normal(rows)
    return design, response, rng.uniform(0.2, 3, terms)


@pytest.mark.parametrize(("rows", "terms"), [(200, 12), (30, 80)])
def test_agrees_with_coordinate_descent(rows, terms):
    design, response, weights = regression(1, rows, terms)
    penalties = np.array([0.5, 0.1, 0.01])
    path = lasso_path(design.T @ design / rows, design.T @ response / rows, weights, penalties, terms)
    for theta, penalty in zip(path, penalties, strict=True):
        other = Lasso(penalty, fit_intercept=False, tol=1e-14, max_iter=10**6).fit(design / weights, response)
        np.testing.assert_allclose(theta, other.coef_ / weights, atol=1e-8)


def test_agrees_with_least_angle_regression_at_every_knot():
    design, response, _ = regression(2, 60, 20, likeness=0.8)
    gram, target = design.T @ design, design.T @ response
    knots, _, expected = lars_path_gram(target, gram, n_samples=1, method="lasso")
    np.testing.assert_allclose(lasso_path(gram, target, np.ones(20), knots[:-1], 20), expected.T[:-1], atol=1e-8)


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(
    seed=st.integers(0, 10**6),
    rows=st.integers(2, 40),
    terms=st.integers(1, 30),
    likeness=st.sampled_from([0, 0.5, 0.99]),
    share=st.floats(1e-3, 1.5),
    twin=st.booleans(),
)
def test_meets_the_optimality_conditions(seed, rows, terms, likeness, share, twin):
    design, response, weights = regression(seed, rows, terms, likeness)
    if twin:
        design[:, -1] = design[:, 0]
    gram, target = design.T @ design, design.T @ response
    penalty = share * np.abs(target / weights).max()
    (theta,) = lasso_path(gram, target, weights, np.array([penalty]), terms)
    slope, tolerance = target - gram @ theta, 1e-7 * np.abs(target).max()
    assert (np.abs(slope) <= penalty * weights + tolerance).all()
    active = theta != 0
    np.testing.assert_allclose(slope[active], (penalty * weights * np.sign(theta))[active], atol=tolerance)


def test_an_infinite_weight_excludes_its_term():
    (theta,) = lasso_path(np.eye(2), np.array([5.0, 3.0]), np.array([np.inf, 1.0]), np.ones(1), 2)
    assert theta.tolist() == [0, 2]


def test_the_residual_tells_a_solution_from_a_near_one():
    problem = np.eye(2), np.array([4.0, 0.5]), np.ones(2)
    assert optimality_residual(*problem, np.array([3.0, 0])) == 0
    assert optimality_residual(*problem, np.array([2.9, 0])) == pytest.approx(0.025)
    assert optimality_residual(*problem, np.zeros(2)) == pytest.approx(0.75)
