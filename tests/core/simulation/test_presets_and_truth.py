import json

import numpy as np
import pytest
from scipy import linalg

from driftfit.core import fit
from tests.core.simulation.support import assert_mean, column, scalar, simulated
from tests.documents import code_blocks, run_python

LORENZ = {"x:x": -10, "x:y": 10, "y:x": 28, "y:y": -1, "y:x*z": -1, "z:z": -8 / 3, "z:x*y": 1}


def test_the_papers_model_has_its_stationary_law():
    made = simulated(preset={"name": "paper", "candidates": 10}, dt=0.2, horizon=1500)
    assert len(made.truth) == 2 and all(2 <= value <= 3 for value in made.truth.values())
    grid = np.linspace(-3, 3, 4001)
    waves = {int(name.removeprefix("-cos(").partition("*")[0]): value for name, value in made.truth.items()}
    density = np.exp(-2 * (3 * grid**2 + sum(value * np.sin(k * grid) / k for k, value in waves.items())))
    x = np.concatenate([column(made.table, f"x{number}")[5:] for number in range(1, 6)])
    for power in (1, 2):
        assert_mean(x**power, density @ grid**power / density.sum(), resolution=0.03)


def test_the_network_has_the_covariance_of_its_truth():
    made = simulated(preset={"name": "ornstein_uhlenbeck", "variables": 4}, dt=2, horizon=2e6)
    names = ["x1", "x2", "x3", "x4"]
    matrix = np.array([[made.truth.get(f"{row}:{other}", 0) for other in names] for row in names])
    assert (np.count_nonzero(matrix, axis=1) == 3).all()
    exact = linalg.solve_continuous_lyapunov(matrix, -np.eye(4))
    np.testing.assert_allclose(np.cov([column(made.table, name) for name in names]), exact, atol=0.005 * exact.max())


def test_lorenz_balances_its_moments_at_a_coarse_step():
    made = simulated(preset="lorenz", dt=0.13, horizon=3000)
    x, y, z = (column(made.table, name)[50:] for name in "xyz")
    assert made.truth == pytest.approx(LORENZ)
    # In the stationary state the means of z, x² and y² + z² do not move.
    assert (x * y).mean() == pytest.approx(8 / 3 * z.mean(), rel=0.005)
    assert (x * x).mean() == pytest.approx((x * y).mean() + 0.2, rel=0.005)
    assert (y * y + 8 / 3 * z * z).mean() == pytest.approx(28 * (x * y).mean() + 4, rel=0.005)


@pytest.mark.parametrize(
    "simulation",
    [
        {"preset": {"name": "paper", "candidates": 10}, "horizon": 2000},
        {"preset": {"name": "ornstein_uhlenbeck", "variables": 4}},
        {"preset": "lorenz", "horizon": 60, "measurement_noise": 0.05},
        {"preset": {"name": "cox", "candidates": 10}},
        {"preset": {"name": "cox", "candidates": 3}, "event_times": True},
        {"preset": {"name": "volatility", "candidates": 6}},
        {"preset": {"name": "hawkes", "variables": 3}},
        {"model": scalar("a - b*x", "s*sqrt(x)"), "values": {"a": 2, "b": 1, "s": 0.5}, "dt": 0.1, "paths": 5},
    ],
)
def test_a_fit_of_a_simulation_reports_its_errors(simulation):
    result = fit(spec={"data": {"simulation": {**simulation, "seed": 1}}})
    errors, truth = result["truth"], simulated(**simulation).truth
    found = {term["name"]: term["estimate"] for term in result["coefficients"]}
    assert errors["values"] == truth
    assert errors["support_errors"] == len(errors["missed_terms"]) + len(errors["false_terms"])
    assert not errors["false_terms"] and len(truth.keys() - found.keys()) <= 1
    terms = {name for name in (*truth, *found) if name.rpartition(":")[2] != "1"}
    assert set(errors["missed_terms"]) == (terms & truth.keys()) - {*result["support"]}
    misses = [found.get(name, 0) - truth.get(name, 0) for name in terms]
    assert errors["l2_error"] == pytest.approx(np.linalg.norm(misses))
    assert errors["l2_error"] < 0.35 * np.linalg.norm([*truth.values()])


@pytest.mark.parametrize(
    ("model", "truth"),
    [
        ({"polynomial": 3}, {"x:x": 2, "x:x^3": -2}),
        ({"polynomial": None, "shared": ["self - self^3", "self^2"]}, {"self - self^3": 2}),
        ({"polynomial": 1, "offset": "-2*self^3"}, {"x:x": 2}),
        ({"polynomial": 1}, None),
    ],
)
def test_the_truth_is_stated_in_the_fitted_models_terms(model, truth):
    simulation = {"model": scalar("a*x*(1 - x^2)", "1"), "values": {"a": 2}, "horizon": 20, "seed": 1}
    errors = fit(spec={"data": {"simulation": simulation}, "model": model})["truth"]
    assert (errors and errors["values"]) == truth


def test_the_documented_examples_run():
    for block in code_blocks("simulation.md", "json"):
        assert simulated(**json.loads(block)).table.rows > 100
    assert run_python("simulation.md")["result"]["truth"]["support_errors"] == 0


def test_a_model_without_monomials_is_fitted_as_such():
    simulation = {"model": {"polynomial": None, "shared": ["-self"]}, "values": {"-self": 1}, "seed": 1}
    assert [term["name"] for term in fit(spec={"data": {"simulation": simulation}})["coefficients"]] == ["-self"]
