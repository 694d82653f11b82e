import numpy as np
import pytest
from scipy import integrate, linalg, special, stats

from driftfit.core.errors import InputError, LimitError
from driftfit.core.simulation.linear import LinearSystem, transition
from tests.core.simulation.moments import relative_squares
from tests.core.simulation.support import assert_mean, column, path, scalar, simulated

HALF_A_PERCENT = 0.005


@pytest.mark.parametrize("dt", [0.2, 3, 1e6])
def test_a_linear_process_has_its_stationary_moments_at_any_step(dt):
    x = path("2*(3 - x)", "0.8", dt=dt, horizon=2e6 * dt) - 3
    assert x.var() == pytest.approx(0.16, rel=HALF_A_PERCENT)
    assert abs(x.mean()) < 0.002
    assert x[1:] @ x[:-1] / (x @ x) == pytest.approx(np.exp(-2 * dt), abs=0.003)


@pytest.mark.parametrize("dt", [1e-7, 0.3, 50])
@pytest.mark.parametrize("stiffness", [1, 1e6])
def test_linear_transitions_match_lyapunovs_equation(dt, stiffness):
    matrix, noise = np.array([[-0.5, 2], [-1, -stiffness]]), np.array([[1, 0], [0.5, 2]])
    forward, shift, covariance = transition(LinearSystem(("x", "y"), matrix, np.array([1.0, -2]), noise), dt)
    stationary = linalg.solve_continuous_lyapunov(matrix, -noise @ noise.T)
    rest = np.linalg.solve(matrix, [-1, 2])
    np.testing.assert_allclose(forward, linalg.expm(matrix * dt), rtol=1e-6, atol=1e-12)
    np.testing.assert_allclose(shift, rest - forward @ rest, rtol=1e-6)
    np.testing.assert_allclose(covariance, stationary - forward @ stationary @ forward.T, rtol=1e-5)


@pytest.mark.parametrize("dt", [0.2, 2])
def test_a_double_well_has_its_stationary_variance_at_any_step(dt):
    assert relative_squares("double well", dt, 5e5).mean() == pytest.approx(1, rel=HALF_A_PERCENT)


@pytest.mark.parametrize("law", ["square root", "logistic"])
def test_noise_that_depends_on_the_state_gives_the_stationary_variance(law):
    assert_mean(relative_squares(law, 2, 2e5), 1, resolution=0.008)


@pytest.mark.parametrize(
    ("drift", "diffusion", "mean", "square", "top"),
    [("1 - x", "1.5*sqrt(x)", 1, 2.125, np.inf), ("0.5 - x", "sqrt(x*(1 - x))", 0.5, 1 / 3, 1)],
)
def test_a_process_that_touches_its_bounds_stays_within_them(drift, diffusion, mean, square, top):
    x = path(drift, diffusion, dt=0.5, horizon=3e4)
    assert 0 <= x.min() < 1e-3 and x.max() <= top
    assert_mean(x, mean)
    assert_mean(x**2, square, resolution=0.03)


def test_noise_is_read_as_ito_reads_it():
    ends = path("0.3*x", "0.5*x", initial=2, dt=1, horizon=1, paths=40_000)[1::2]
    assert_mean(ends, 2 * np.exp(0.3), resolution=0.004)
    assert stats.kstest(np.log(ends / 2), stats.norm(0.3 - 0.125, 0.5).cdf).pvalue > 0.001


def test_units_do_not_change_the_path():
    plain = path("x - x^3", "1", initial=1, dt=0.5, horizon=5)
    scaled = path("1e6*(x - 1e18*x^3)", "1e-6", initial=1e-9, dt=0.5e-6, horizon=5e-6)
    np.testing.assert_allclose(scaled * 1e9, plain, atol=1e-5)


def test_without_noise_it_agrees_with_an_ode_solver():
    model = {"drift": {"x": "v", "v": "-sin(x) - 0.2*v + 0.5*cos(t)"}, "diffusion": {"x": "0", "v": "0"}}
    table = simulated(model=model, initial=[2, 0], dt=2, horizon=10).table

    def field(t, y):
        return y[1], -np.sin(y[0]) - 0.2 * y[1] + 0.5 * np.cos(t)

    exact = integrate.solve_ivp(field, (0, 10), [2, 0], t_eval=column(table, "t"), rtol=1e-10, atol=1e-12)
    np.testing.assert_allclose([column(table, "x"), column(table, "v")], exact.y, atol=0.005)


@pytest.mark.parametrize(
    "name",
    [
        "abs",
        "sign",
        "sqrt",
        "exp",
        "log",
        "sin",
        "cos",
        "tan",
        "asin",
        "acos",
        "atan",
        "sinh",
        "cosh",
        "tanh",
        "asinh",
        "atanh",
        "erf",
        "log10",
        "log2",
        "log1p",
        "expm1",
    ],
)
def test_each_function_is_the_one_named(name):
    function = special.erf if name == "erf" else getattr(np, name)
    step = path(f"{name}(x) + max(x, 2)/min(x, 1) - x^2.5", "0", initial=0.4, dt=0.01, horizon=0.01, scheme="euler")
    assert 100 * (step[1] - 0.4) == pytest.approx(function(0.4) + 5 - 0.4**2.5)


def test_the_euler_scheme_is_the_euler_chain():
    x = path("-x", "1", dt=0.5, horizon=2e5, scheme="euler")
    assert_mean(x**2, 0.5 / (1 - 0.25), resolution=0.004)
    assert_mean(x[1:] * x[:-1], 0.5 * 0.5 / (1 - 0.25))


def test_a_full_diffusion_matrix_that_depends_on_the_state():
    model = {"drift": {"x": "0", "y": "0"}, "diffusion": {"x": ["0.4*x"], "y": ["-0.3*y", "0.2*y"]}}
    table = simulated(model=model, initial=1, dt=1, horizon=1, paths=30_000).table
    logs = np.log([column(table, name)[1::2] for name in "xy"])
    np.testing.assert_allclose(np.cov(logs), [[0.16, -0.12], [-0.12, 0.13]], rtol=0.025)


def test_covariates_drive_the_state_with_noise_of_their_own():
    covariates = {"drift": {"u": "-k*u"}, "diffusion": {"u": "1"}}
    made = simulated(
        model=scalar("-x", "exp(b*u)"), values={"b": 0.5, "k": 1}, covariates=covariates, dt=1, horizon=1e5
    )
    x, u = column(made.table, "x"), column(made.table, "u")
    assert_mean(x**2, np.exp(0.25) / 2, resolution=0.01)
    assert_mean(x * u, 0)
    assert made.truth == {"b": 0.5}


def test_measurement_noise_is_added_to_the_same_path():
    spec = {"preset": "lorenz", "horizon": 50}
    clean, noisy = simulated(**spec).table, simulated(**spec, measurement_noise={"y": 0.3}).table
    errors = column(noisy, "y") - column(clean, "y")
    assert stats.kstest(errors, stats.norm(0, 0.3).cdf).pvalue > 0.001
    assert_mean(errors[1:] * errors[:-1], 0)
    assert np.array_equal(column(noisy, "x"), column(clean, "x"))


@pytest.mark.parametrize("preset", ["paper", "ornstein_uhlenbeck", "lorenz", "cox", "volatility", "hawkes"])
def test_the_seed_alone_decides_the_data(preset):
    def data(**changes):
        made = simulated(preset=preset, horizon=5 if preset == "hawkes" else 0.5, paths=3, **changes)
        names = [each.name for each in made.table.by_name.values() if each.type == "number"]
        return np.concatenate([column(made.table, name) for name in names]), made.settings["seed"]

    drawn, seed = data(seed=None)
    assert np.array_equal(drawn, data(seed=seed, threads=3)[0])
    assert not np.array_equal(drawn, data(seed=seed + 1)[0])


def test_paths_are_independent_and_told_apart():
    table = simulated(model=scalar("-x^3", "1"), dt=0.1, horizon=0.3, paths=100).table
    assert column(table, "path").tolist() == np.repeat(np.arange(1, 101), 4).tolist()
    assert column(table, "t") == pytest.approx(np.tile([0, 0.1, 0.2, 0.3], 100))
    assert len(set(column(table, "x")[3::4])) == 100


@pytest.mark.parametrize(
    ("drift", "diffusion", "start"), [("5 - x", "1", 5), ("x*(3 - x)", "0.1*x", 3), ("0.1*x", "x", 1), ("0", "1", 0)]
)
def test_the_default_start(drift, diffusion, start):
    assert path(drift, diffusion, horizon=1)[0] == pytest.approx(start)


@pytest.mark.parametrize(
    ("drift", "diffusion", "more", "message"),
    [
        ("x^2", "0", {}, r"blew up at t = 1(\.00\d*)?:"),
        ("x^3", "1", {}, "blew up"),
        ("exp(x)", "1", {}, "blew up"),
        ("5*x", "1", {}, "x grows without bound"),
        ("5*x + sin(x)", "1", {}, "x grows without bound"),
        ("-x^3", "3", {"scheme": "euler", "dt": 1}, "The Euler chain can do this"),
        ("-1", "sqrt(x)", {}, r"undefined at t = .*sqrt\(x\)"),
        ("log(2 - t)", "1", {}, "undefined at t = 2:"),
        ("log(x - 3)", "1", {}, "undefined at t = 0: .* where x = 1"),
    ],
)
def test_a_path_that_cannot_go_on_says_when_and_why(drift, diffusion, more, message):
    with pytest.raises(InputError, match=message):
        path(drift, diffusion, initial=1, horizon=100, **more)


def test_a_blow_up_of_several_columns_does_not_stall_at_the_largest_number():
    model = {
        "drift": {"x": "11*(y - x)", "y": "15*y - 1.5*x^2", "z": "x*y - 3*z"},
        "diffusion": dict.fromkeys("xyz", "2"),
    }
    with pytest.raises(InputError, match="blew up"):
        simulated(model=model, initial=[-10, -12, 25], horizon=1e4)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"model": scalar("-a*x", "1")}, "uses 'a' without a value"),
        ({"model": scalar("-x", "1"), "values": {"b": 1}}, "'b' in `values` is not a parameter"),
        ({"model": scalar("-x", "1"), "initial": {"y": 1}}, "`initial` names 'y'"),
        ({"model": scalar("-x", "1"), "initial": [1, 2]}, "`initial` has 2 values"),
        ({"model": scalar("__import__('os')", "1")}, "__import__"),
        ({"model": {"polynomial": 2}, "values": {"x:x^3": -1}}, "Raise `polynomial`"),
        ({"model": {}, "values": {"a": -1}}, "Names look like"),
        ({"preset": "lorenz", "model": {}}, "not both"),
        ({"preset": "lorenz", "dt": 2, "horizon": 1}, "shorter than one step"),
    ],
)
def test_bad_specs_name_their_fault(spec, message):
    with pytest.raises(ValueError, match=message):
        simulated(**spec)


@pytest.mark.parametrize("spec", [{"preset": "lorenz", "horizon": 1e12}, {"preset": "hawkes", "horizon": 1e12}])
def test_too_large_a_simulation_is_refused(spec):
    with pytest.raises(LimitError, match="limit"):
        simulated(**spec)


def test_time_can_start_anywhere():
    table = simulated(model=scalar("1/t", "0"), initial=0, start_time=10, dt=5, horizon=10).table
    assert column(table, "t").tolist() == [10, 15, 20]
    assert column(table, "x") == pytest.approx(np.log([1, 1.5, 2]), rel=0.001)
