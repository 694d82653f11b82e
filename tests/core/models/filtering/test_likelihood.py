"""The filter's likelihood and its derivatives, by routes that share no code with it."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import linalg, stats
from scipy.integrate import solve_ivp

from driftfit.core.fitting import read_model
from driftfit.core.formulas import evaluator
from driftfit.core.models.filtering.transitions import transitions
from driftfit.core.runtime import Runtime
from driftfit.core.spec.fit import FitRequest
from driftfit.core.tables import as_table

LINEAR = {
    "kind": "sde",
    "hidden": ["m"],
    "drift": {"x": "c + a*(m - x)", "m": "-b*m - k*x"},
    "diffusion": {"x": ["s"], "m": ["r", "u"]},
    "observed": {"y": "2*m + x"},
}
VALUES = {"c": 0.3, "a": 1.5, "b": 0.4, "k": 0.8, "s": 0.9, "r": 0.2, "u": 0.6}
NUISANCE = {"the error variance of x": 0.05, "the error variance of y": 0.2, "the first value of m": 0.7}


def record(rows, is_even, missing):
    rng = np.random.default_rng(0)
    time = np.arange(rows) * 0.7 if is_even else np.cumsum(rng.uniform(0.05, 0.9, rows))
    cells = rng.standard_normal((rows, 2)).cumsum(axis=0) / 5 + rng.standard_normal((rows, 2))
    cells[1:][rng.random((rows - 1, 2)) < missing] = np.nan
    used = ~np.isnan(cells).all(axis=1)
    return time[used], cells[used]


def likelihood_of(table, model, values, fineness=2**-5):
    request = FitRequest.model_validate({"data": {"time": "t"}, "model": model})
    filtered = read_model(as_table(table), request, Runtime())
    scheme = replace(filtered.scheme, noisy=frozenset(filtered.cells.columns), outliers=frozenset(), fineness=fineness)
    filtered = filtered.under(scheme)
    theta = np.array([values[name] for name in filtered.names])
    return filtered, filtered.likelihood(np.ones(len(theta), bool)), theta


def numbers(formulas, values):
    return np.array(evaluator(formulas)({name: np.float64(value) for name, value in values.items()}), float)


def exact_step(matrix, constant, noise, length):
    """Van Loan's block exponentials."""
    size = len(matrix)
    block = linalg.expm(length * np.block([[-matrix, noise], [np.zeros((size, size)), matrix.T]]))
    shift = linalg.expm(length * np.block([[matrix, constant[:, None]], [np.zeros((1, size + 1))]]))[:size, size]
    return block[size:, size:].T, shift, block[size:, size:].T @ block[:size, size:]


def kalman(time, cells, mean, covariance, move, loadings, errors):
    """The log-likelihood, with each row's cells taken together, and the last moments."""
    total = 0.0
    for row, seen in enumerate(~np.isnan(cells)):
        if row:
            mean, covariance = move(mean, covariance, time[row] - time[row - 1])
        spread = loadings[seen] @ covariance @ loadings[seen].T + np.diag(errors[seen])
        total += stats.multivariate_normal.logpdf(cells[row, seen], loadings[seen] @ mean, spread)
        gain = covariance @ loadings[seen].T @ np.linalg.inv(spread)
        mean, covariance = mean + gain @ (cells[row, seen] - loadings[seen] @ mean), covariance - gain @ spread @ gain.T
    return total, mean, covariance


def assert_agrees(filtered, likelihood, theta, time, cells, move, loadings, tolerance):
    values, system = dict(zip(filtered.names, theta, strict=True)), filtered.system
    first = numbers(system.first_means, values), np.diag(numbers(system.first_variances, values))
    expected, mean, covariance = kalman(time, cells, *first, move, loadings, numbers(system.errors, values))
    found, constant = likelihood.at(theta), np.isfinite(cells).sum() * np.log(2 * np.pi) / 2
    assert -found.value - constant == pytest.approx(expected, rel=tolerance)
    assert found.last[0] == pytest.approx(mean, rel=100 * tolerance)
    assert found.last_covariance == pytest.approx(covariance, rel=100 * tolerance)


@pytest.mark.parametrize(
    ("is_even", "missing", "tolerance"),
    [(True, 0, 1e-10), (True, 0.3, 1e-10), (False, 0.3, 1e-8)],
    ids=["steady gain", "missing cells", "own clocks"],
)
def test_a_linear_model_has_the_likelihood_of_a_kalman_filter(is_even, missing, tolerance):
    time, cells = record(300, is_even, missing)
    values = VALUES | NUISANCE
    filtered, likelihood, theta = likelihood_of({"t": time, "x": cells[:, 0], "y": cells[:, 1]}, LINEAR, values)
    matrix, root = np.array([[-1.5, 1.5], [-0.8, -0.4]]), np.array([[0.9, 0], [0.2, 0.6]])
    noise = root @ root.T + np.diag(numbers(filtered.system.forgetting, values))

    def move(mean, covariance, length):
        transition, shift, added = exact_step(matrix, np.array([0.3, 0]), noise, length)
        return transition @ mean + shift, transition @ covariance @ transition.T + added

    assert_agrees(filtered, likelihood, theta, time, cells, move, np.array([[1.0, 0], [1, 2]]), tolerance)


DUFFING = {"kind": "sde", "drift": {"x'": "a*x - b*x^3 - g*x'"}, "diffusion": {"x'": "s"}}
DUFFING_VALUES = {"a": 1.0, "b": 0.7, "g": 0.5, "s": 0.8, "the error variance of x": 0.3}


def test_a_cubic_drift_moves_the_moments_of_a_normal_law():
    time, cells = record(60, False, 0)
    filtered, likelihood, theta = likelihood_of({"t": time, "x": cells[:, 0]}, DUFFING, DUFFING_VALUES)
    assert filtered.process.states == ("x'", "x")
    noise = np.diag([0.64, 0]) + np.diag(numbers(filtered.system.forgetting, DUFFING_VALUES))

    def slopes(_, moments):
        (v, x), covariance = moments[:2], moments[2:].reshape(2, 2)
        jacobian = np.array([[-0.5, 1 - 2.1 * (x**2 + covariance[1, 1])], [1, 0]])
        force = x - 0.7 * (x**3 + 3 * x * covariance[1, 1]) - 0.5 * v
        return [force, v, *(jacobian @ covariance + covariance @ jacobian.T + noise).ravel()]

    def move(mean, covariance, length):
        end = solve_ivp(slopes, (0, length), [*mean, *covariance.ravel()], rtol=1e-10, atol=1e-12).y[:, -1]
        return end[:2], end[2:].reshape(2, 2)

    assert_agrees(filtered, likelihood, theta, time, cells[:, :1], move, np.array([[0.0, 1]]), 1e-6)


@pytest.mark.parametrize(
    ("model", "values", "is_even"),
    [(LINEAR, VALUES | NUISANCE, True), (LINEAR, VALUES | NUISANCE, False), (DUFFING, DUFFING_VALUES, True)],
    ids=["transitions", "integrated", "cubic"],
)
def test_the_score_is_the_slope_of_the_loss(model, values, is_even):
    time, cells = record(100, is_even, 0.2)
    _, likelihood, theta = likelihood_of({"t": time, "x": cells[:, 0], "y": cells[:, 1]}, model, values)
    steps = 1e-5 * np.eye(len(theta))
    slopes = [(likelihood.value(theta + step) - likelihood.value(theta - step)) / 2e-5 for step in steps]
    assert likelihood.expand(theta).gradient == pytest.approx(slopes, rel=1e-4, abs=1e-4)


def test_on_records_drawn_from_a_linear_model_the_score_has_no_mean_and_the_information_for_its_variance():
    time, cells = record(400, False, 0.3)
    table = {"t": time, "x": cells[:, 0], "y": cells[:, 1]}
    _, likelihood, theta = likelihood_of(table, LINEAR, VALUES | NUISANCE, fineness=0.25)
    rng, count = np.random.default_rng(0), len(VALUES)
    scores = np.array([likelihood.drawn_score(theta, rng)[:count] for _ in range(200)])
    assert np.abs(scores.mean(axis=0) / stats.sem(scores)).max() < 3.5
    # The information for the constant does not depend on the cells.
    assert scores[:, 0].var() == pytest.approx(likelihood.expand(theta).information[0, 0], rel=0.3)


@pytest.mark.parametrize("scale", [0.01, 1, 2.5])
def test_transitions_are_matrix_exponentials(scale):
    rng = np.random.default_rng(0)
    matrix, constant, root = rng.standard_normal((3, 3)) - np.eye(3), rng.standard_normal(3), rng.random((3, 3))
    found = transitions(np.column_stack([matrix, constant, root @ root.T])[None], np.array([scale]))[0, 0]
    transition, shift, added = exact_step(matrix, constant, root @ root.T, scale)
    expected = np.append(np.column_stack([transition, shift]), added[np.tril_indices(3)])
    assert found == pytest.approx(expected, rel=1e-6, abs=1e-12)


def test_a_stiff_transition_reaches_the_stationary_law():
    matrix = np.array([[-1e6, 1e6], [0, -2.0]])
    found = transitions(np.column_stack([matrix, np.zeros(2), np.eye(2)])[None], np.array([50.0]))[0, 0]
    assert found[6:] == pytest.approx(linalg.solve_continuous_lyapunov(-matrix, np.eye(2))[np.tril_indices(2)])
