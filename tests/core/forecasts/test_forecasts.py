import json

import numpy as np
import pytest
from scipy import linalg, stats

from driftfit.core.errors import InputError, LimitError
from tests.core.forecasts.support import MLE, band, estimates, fitted, forecast, relaxing, says
from tests.documents import code_blocks
from tests.jobs import result_of, run, submit
from tests.processes import Server

EULER = {"method": "mle", "scheme": "euler"}
EXACT = {"parameter_uncertainty": False, "paths": 20_000}
COUNTS = {"kind": "cox", "counts": "n"}


@pytest.fixture(scope="module")
def plain():
    return fitted({"x": 5 + relaxing(2000)}, data={"dt": 0.5})


@pytest.fixture(scope="module")
def driven():
    u = relaxing(2000, 0.8, seed=1)
    return fitted({"x": relaxing(2000, push=np.r_[0, u[:-1]]), "u": u}, data={"inputs": ["u"]}, estimator=EULER)


@pytest.fixture(scope="module")
def hawkes():
    simulation = {"preset": {"name": "hawkes", "variables": 2}, "horizon": 2000, "seed": 1}
    return fitted(None, data={"simulation": simulation})


def test_a_linear_fit_gives_its_gaussian_transition(plain):
    result = forecast(plain, horizon=8, dt=4, initial={"x": 12}, **EXACT)
    rate, sigma = -estimates(plain)["x:x"], plain.result.noise.sigma["x"].estimate
    rest, time = estimates(plain)["x:1"] / rate, np.array([0, 4, 8])
    mean, std = rest + (12 - rest) * np.exp(-rate * time), sigma * np.sqrt(-np.expm1(-2 * rate * time) / 2 / rate)
    (x,) = result.columns
    assert result.time == (999.5 + time).tolist()
    assert x.mean == pytest.approx(mean, abs=0.05)
    assert x.std == pytest.approx(std, rel=0.015)
    assert band(x) == pytest.approx(mean + np.outer(stats.norm.ppf([0.025, 0.25, 0.5, 0.75, 0.975]), std), abs=0.13)


def test_an_uncertain_trend_adds_its_variance():
    fit = fitted({"x": relaxing(200, 1)}, model={"polynomial": 0, "noise": 1}, estimator=EULER)
    (trend,) = fit.result.coefficients
    spread = forecast(fit, horizon=400, dt=400, paths=10_000).columns[0].std[1]
    assert spread == pytest.approx(np.hypot(20, 400 * trend.std_error), rel=0.025)


def test_defaults_and_the_seed(plain):
    result = forecast(plain, seed=None)
    assert len(result.time) == 51 and result.dates is None
    assert np.shape(result.columns[0].paths) == (5, 51)
    assert set(band(result.columns[0])[:, 0]) == {5 + relaxing(2000)[-1]}
    assert result == forecast(plain, seed=result.settings["seed"], threads=3)
    assert result.columns != forecast(plain, seed=result.settings["seed"] + 1).columns
    assert forecast(plain, horizon=1000, paths=1).settings["dt"] == 2


def test_columns_keep_their_correlation_and_their_numbers():
    x, other = relaxing(3000), relaxing(3000, seed=1)
    fit = fitted({"a b": x, "pi": 0.8 * x + 0.6 * other})
    result = forecast(fit, horizon=1, sample_paths=1000)
    assert np.corrcoef([np.array(each.paths)[:, 1] for each in result.columns])[0, 1] == pytest.approx(0.8, abs=0.04)
    assert forecast(fit, horizon=1, sample_paths=1000, columns=["pi"]).columns == result.columns[1:]


def test_inputs_are_followed_step_by_step_or_held(driven):
    values, pushes = estimates(driven), [10, 0, -20]
    expected = [1.0]
    for push in pushes:
        expected.append(values["x:1"] + (1 + values["x:x"]) * expected[-1] + values["x:u"] * push)
    result = forecast(driven, inputs={"u": pushes}, initial={"x": 1}, **EXACT)
    assert result.columns[0].mean == pytest.approx(expected, abs=0.04)
    assert not says(result, "is held")
    held = forecast(driven)
    assert says(held, "last value of u is held")
    assert held.columns == forecast(driven, inputs={"u": relaxing(2000, 0.8, seed=1)[-1]}).columns


def test_a_log_fit_is_forecast_in_the_units_of_the_data(plain):
    fit = fitted({"x": np.exp(5 + relaxing(2000))}, data={"dt": 0.5, "transform": "log"})
    logs, levels = forecast(plain, initial={"x": 2}), forecast(fit, initial={"x": np.exp(2)})
    assert np.log(levels.columns[0].paths) == pytest.approx(np.array(logs.columns[0].paths), abs=1e-6)
    with pytest.raises(InputError, match="above zero"):
        forecast(fit, initial={"x": 0})


@pytest.mark.parametrize(
    "model",
    [
        {"polynomial": None, "terms": ["cos(t)"]},
        {"kind": "sde", "drift": {"x": "a*cos(t)"}, "diffusion": {"x": "s"}},
        {"kind": "sde", "drift": {"x": "a*cos(day)"}, "diffusion": {"x": "s"}},
    ],
)
def test_time_goes_on_from_the_end_of_the_record(model):
    day = 100 + np.arange(1000) * 0.05
    x = np.sin(day) + 0.001 * relaxing(1000, 1)
    result = forecast(fitted({"day": day, "x": x}, data={"time": "day"}, model=model), paths=50)
    assert result.columns[0].mean == pytest.approx(x[-1] - np.sin(day[-1]) + np.sin(result.time), abs=0.01)


def test_the_last_trajectory_is_continued():
    x = relaxing(900)
    result = forecast(fitted({"id": np.repeat([1, 2, 3], 300), "x": x}, data={"group": "id"}), paths=5)
    assert (result.time[0], result.columns[0].mean[0]) == (299, x[-1])
    assert says(result, "3 trajectories")


@pytest.mark.parametrize(
    ("unit", "data", "dates"),
    [
        ("D", {}, ["2020-10-26", "2020-10-27"]),
        ("D", {"time_unit": "year"}, ["2020-10-26", "2020-10-27"]),
        ("h", {}, ["2020-01-13T11:00:00", "2020-01-13T12:00:00"]),
        ("M", {"calendar": "months"}, ["2044-12", "2045-01"]),
        ("D", {"calendar": "business_days"}, ["2020-10-26", "2020-10-27"]),
    ],
)
def test_dates_go_on(unit, data, dates):
    moments = (np.datetime64("2020-01-01", unit) + np.arange(300)).astype("datetime64[us]")
    result = forecast(fitted({"date": moments, "x": relaxing(300)}, data=data), paths=5)
    assert (result.dates and result.dates[:2]) == dates


def test_drawn_coefficients_stay_where_the_model_allows():
    model = {"kind": "sde", "drift": {"x": "a"}, "diffusion": {"x": "1"}, "parameters": {"a": {"lower": 0}}}
    walk = relaxing(100, 1)
    fit = fitted({"x": walk + (0.05 - np.diff(walk).mean()) * np.arange(100)}, model=model, estimator=MLE)
    assert 0 < estimates(fit)["a"] < fit.result.coefficients[0].std_error
    assert band(forecast(fit, horizon=1e6, dt=1e6).columns[0])[0, 1] > 0


@pytest.mark.parametrize("clock", ["t", "day"])
def test_a_cox_intensity_is_integrated_over_time(clock):
    day = np.arange(1000) * 0.1
    counts = np.random.default_rng(0).poisson(3 + 2 * np.sin(day + 0.05))
    model = COUNTS | {"intensity": f"a + b*sin({clock})"}
    fit = fitted({"day": day, "n": counts}, data={"time": "day"}, model=model)
    (a, b), (n,) = estimates(fit).values(), forecast(fit, horizon=2, dt=2, **EXACT).columns
    expected = 2 * a + b * (np.cos(99.9) - np.cos(101.9))
    assert (n.mean[1], n.std[1] ** 2) == pytest.approx((expected, expected), rel=0.03)
    assert n.mean[1] == pytest.approx(expected, rel=0.005)


def test_overdispersed_counts_stay_so():
    rng = np.random.default_rng(0)
    counts, u = rng.negative_binomial(5, 0.25, 3000), np.exp(rng.standard_normal(3000))
    fit = fitted({"n": counts, "u": u}, data={"transform": "log"}, model=COUNTS)
    result = forecast(fit, horizon=1, **EXACT)
    assert result.columns[0].std[1] == pytest.approx(counts.std(), rel=0.03)
    assert result.settings["inputs"] == pytest.approx({"u": u[-1]})


def test_hawkes_counts_follow_the_mean_intensity(hawkes):
    kinds, values, decay = ["x1", "x2"], estimates(hawkes), hawkes.result.derived["decay"].estimate
    baseline, *branching = np.array([[values.get(f"{i}:{j}", 0) for i in kinds] for j in ["1", *kinds]])
    # The state is the excitations, the counts and a constant.
    rate = np.hstack([np.transpose(branching), np.zeros((2, 2)), baseline[:, None]])
    flow = np.vstack([decay * (rate - np.eye(2, 5)), rate, np.zeros(5)])
    result = forecast(hawkes, horizon=2, dt=1, initial={"x1": 20, "x2": 0}, columns=kinds, **EXACT)
    expected = [(linalg.expm(flow * time) @ [20, 0, 0, 0, 1])[2:4] for time in range(3)]
    assert np.transpose([each.mean for each in result.columns]) == pytest.approx(np.array(expected), rel=0.02)


def test_linear_growth_is_noted_and_absurd_growth_refused():
    fit = fitted({"x": relaxing(200, 1.03)}, estimator=MLE)
    rate = estimates(fit)["x:x"]
    assert says(
        forecast(fit), f"unstable: it does not settle, and departures double in a time of {np.log(2) / rate:.3g}"
    )
    with pytest.raises(InputError, match=f"unstable.*`horizon` under {np.log(1e9) / rate:.3g}"):
        forecast(fit, horizon=5000)


def test_a_model_that_blows_up_says_how_far_it_can_be_followed():
    time = np.linspace(0, 0.8, 400)
    model = {"polynomial": None, "terms": ["x^2"]}
    fit = fitted({"t": time, "x": 1 / (1 - time) + 0.001 * relaxing(400, 1)}, model=model)
    with pytest.raises(InputError, match=r"is unstable: 100% of the paths blow up .* last for 0\.19"):
        forecast(fit, horizon=0.5, paths=50)
    assert forecast(fit, horizon=0.1).columns[0].mean[-1] == pytest.approx(10, rel=0.01)


def test_paths_that_only_a_drawn_coefficient_blows_up_are_left_out():
    fit = fitted({"x": relaxing(60, 0.95, seed=3)}, model={"polynomial": None, "terms": ["x^3"]}, estimator=MLE)
    (term,) = fit.result.coefficients
    assert -2 < term.estimate / term.std_error < -0.8
    result = forecast(fit, horizon=500, dt=100, paths=300)
    assert says(result, "paths blow up before the horizon")
    assert np.isfinite(band(result.columns[0])).all()


def test_a_mean_that_rests_on_a_few_paths_is_noted():
    fit = fitted({"x": np.exp(relaxing(200, 1))}, data={"transform": "log"}, model={"polynomial": 0})
    assert says(forecast(fit, horizon=100), "A few far paths sway")
    assert not says(forecast(fit, horizon=0.1), "A few far paths sway")


def test_bands_far_beyond_the_record_are_noted(plain):
    assert not says(forecast(plain), "far beyond")
    walk = fitted({"x": relaxing(500, 0.5)}, model={"polynomial": 0, "structure": {"measurement_noise": False}})
    assert says(forecast(walk), "paths of x spread far beyond")


@pytest.mark.parametrize(
    ("request_", "error", "message"),
    [
        ({"columns": ["u"]}, InputError, "`columns` names 'u', but can only name 'x'"),
        ({"initial": {"y": 1}}, InputError, "`initial` names 'y'"),
        ({"inputs": {"x": 1}}, InputError, "`inputs` names 'x'"),
        ({"inputs": {"u": [1, 2]}, "horizon": 3}, InputError, "2 values for 'u', but the forecast has 3 steps"),
        ({"horizon": 1, "dt": 2}, InputError, "shorter than one step"),
        ({"horizon": 1e100, "dt": 1e-100}, LimitError, "paths would hold more"),
        ({"horizon": 1e6, "dt": 1, "paths": 1}, LimitError, "result would hold more"),
        ({"horizon": 1e100}, LimitError, "operations"),
    ],
)
def test_bad_requests_name_their_fault(driven, request_, error, message):
    with pytest.raises(error, match=message):
        forecast(driven, **request_)


def test_a_quadratic_fit_has_no_future():
    model = {"kind": "quadratic", "names": ["a"], "estimate": [3], "covariance": [[1]]}
    with pytest.raises(InputError, match="no dynamics"):
        forecast(fitted(None, model=model))


def test_the_documented_requests_through_the_service(tmp_path):
    fit_request, request = map(json.loads, code_blocks("forecasts.md", "json"))
    with Server(tmp_path) as server:
        job = submit(server.http, "fits", fit_request)
        result_of(server.http, job)
        result = run(server.http, "forecasts", request | {"fit": job})
        refusal = server.http.post("/v1/forecasts", json={"fit": job, "columns": ["w"]})
    local = forecast(fitted(None, **fit_request), **request)
    assert result["columns"][0]["quantiles"][0]["values"] == pytest.approx(local.columns[0].quantiles[0].values)
    assert "`columns` names 'w'" in refusal.json()["detail"] and refusal.status_code == 422


def test_a_likely_pull_holds_paths_back_though_the_model_lacks_it():
    x = relaxing(600, 0.9, np.random.default_rng(0))
    fit = fitted({"x": x}, estimator={"tuning": 1e4, "weights": {"x:1": 0}})
    assert not fit.result.support
    limits = band(forecast(fit, horizon=100, paths=2000).columns[0])[[0, -1], -1]
    assert limits == pytest.approx(1.96 * x.std() * np.array([-1, 1]), rel=0.25)


def test_a_square_root_with_coloured_noise_and_errors_stays_at_or_above_zero():
    rng, x = np.random.default_rng(0), [0.2]
    for _ in range(3000):
        x.append(0.0125 * rng.noncentral_chisquare(2, x[-1] * 0.95 / 0.0125))
    table = {"x": np.convolve(x, [0.5, 0.3, 0.2], "valid") * rng.lognormal(0, 0.05, 2999)}
    model = {"kind": "sde", "drift": {"x": "a - b*x"}, "diffusion": {"x": "s*sqrt(x)"}}
    fit = fitted(table, model=model | {"structure": {"coloured_noise": True, "measurement_noise": True}})
    lowest, *_, middle, _, _ = band(forecast(fit, horizon=100).columns[0])[:, -1]
    assert 0 <= lowest < middle < 1
