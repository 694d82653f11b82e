from itertools import product

import numpy as np
import pytest
from scipy.optimize import minimize

from driftfit.core.selection import bridge
from driftfit.core.selection.bridge import bridge_threshold, shrink, solve_bridge


def objective(theta, hessian, target, strengths, q):
    return theta @ hessian @ theta / 2 - target @ theta + strengths @ np.abs(theta) ** q


def least_over_orthants(hessian, target, strengths, q):
    def inside(size, hessian, target, strengths):
        slope = hessian @ size - target + q * strengths * size ** (q - 1)
        return objective(size, hessian, target, strengths, q), slope

    least = 0.0
    for signs in map(np.array, product((-1, 0, 1), repeat=len(target))):
        if signs.any():
            basis = np.diag(signs)[signs != 0]
            part = basis @ hessian @ basis.T, basis @ target, strengths[signs != 0]
            bounds = [(1e-12, None)] * len(basis)
            least = min(least, minimize(inside, np.full(len(basis), 5.0), part, jac=True, bounds=bounds).fun)
    return least


def regression(rng, rows, size, shared=2.0):
    design = rng.standard_normal((rows, size)) + shared * rng.standard_normal((rows, 1))
    response = design @ rng.standard_normal(size) + rng.standard_normal(rows)
    return design.T @ design, design.T @ response, rng.exponential(2, size)


@pytest.mark.parametrize("q", [0.05, 0.5, 0.95, 1])
def test_shrink_beats_every_point_of_a_grid(q):
    z, strength = np.linspace(-4, 4, 41), np.resize([0, 0.3, 2.0], 41)
    x, grid = shrink(z, strength, q), np.linspace(-4, 4, 8001)[:, None]
    least = ((grid - z) ** 2 / 2 + strength * np.abs(grid) ** q).min(axis=0)
    assert np.all((x - z) ** 2 / 2 + strength * np.abs(x) ** q <= least + 1e-12)


def test_thresholds_have_their_closed_forms():
    assert bridge_threshold(0.7, 1) == pytest.approx(0.7)
    assert bridge_threshold(0.7, 0.5) == pytest.approx(1.5 * 0.7 ** (2 / 3))
    assert bridge_threshold(0.7, 1e-12) == pytest.approx(np.sqrt(1.4))


@pytest.mark.parametrize(("q", "rows"), list(product([0.1, 0.5, 0.9], [3, 6])))
def test_no_orthant_holds_a_lower_point(q, rows):
    hessian, target, strengths = regression(np.random.default_rng(rows), rows, 4)
    strengths[0] *= q == 0.5
    found = solve_bridge(hessian, target, strengths, q)
    assert found.is_global and found.converged
    least = least_over_orthants(hessian, target, strengths, q)
    assert objective(found.theta, hessian, target, strengths, q) == pytest.approx(least, abs=1e-5)


def test_the_proof_finds_the_minimum_without_a_good_start(monkeypatch):
    rng = np.random.default_rng(0)
    problems = [(*regression(rng, 9, 8), q) for q in (0.2, 0.5, 0.8) * 3]
    expected = [solve_bridge(*problem).theta for problem in problems]
    monkeypatch.setattr(bridge, "_search", lambda problem, start: (0 * start, True))
    for problem, theta in zip(problems, expected, strict=True):
        assert solve_bridge(*problem).theta == pytest.approx(theta, abs=1e-6)


def test_units_do_not_matter():
    hessian, target, strengths = regression(np.random.default_rng(1), 12, 7)
    units = 10.0 ** np.arange(-9, 12, 3)
    scaled = solve_bridge(hessian * units * units[:, None], target * units, strengths * units**0.5, 0.5)
    assert scaled.theta * units == pytest.approx(solve_bridge(hessian, target, strengths, 0.5).theta)


def test_a_wide_problem_is_searched_and_called_local():
    rng = np.random.default_rng(2)
    design = rng.standard_normal((80, 300))
    response = design[:, :4] @ [3, -2, 2, 4] + 0.1 * rng.standard_normal(80)
    found = solve_bridge(design.T @ design, design.T @ response, np.full(300, 10.0), 0.5)
    assert list(np.flatnonzero(found.theta)) == [0, 1, 2, 3]
    assert found.converged and not found.is_global


def test_a_swap_leaves_a_look_alike():
    hessian = np.array([[1, 0.99], [0.99, 1]])
    found = solve_bridge(hessian, hessian @ [10.0, 0], np.ones(2), 0.5, [np.array([0, 9.7])], exhaustive=False)
    assert found.theta[1] == 0


def test_free_empty_and_forbidden_parameters():
    found = solve_bridge(np.diag([2.0, 0, 1]), np.array([4.0, 0, 9]), np.array([0, 1, np.inf]), 0.5)
    assert found.theta == pytest.approx([2, 0, 0])
