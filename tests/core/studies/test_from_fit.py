"""How long must I record?"""

from functools import cache

import numpy as np
import pytest

from driftfit.core.errors import InputError
from driftfit.core.fitting import run_fit
from driftfit.core.result.fit import Fit
from driftfit.core.spec.fit import FitRequest
from driftfit.core.spec.study import StudyRequest
from driftfit.core.tables import as_table
from tests.core.studies.support import PAIR, scattered, study

RELAXING = {"drift": {"u": "-u"}, "diffusion": {"u": "1.4"}}


def fitted(table=None, **request):
    request = FitRequest.model_validate(request)
    fit = run_fit(None if table is None else as_table(table), request)
    return request, Fit.model_validate_json(fit.model_dump_json())


def simulated(**simulation):
    return fitted(data={"simulation": simulation | {"seed": 3}})


def euler_path(drift, start, times, noise):
    path, step = [start], times[1] - times[0]
    for time, draw in zip(times[:-1], np.random.default_rng(0).standard_normal(len(times) - 1), strict=True):
        path.append(path[-1] + drift(path[-1], time) * step + noise * step**0.5 * draw)
    return np.array(path)


def assert_repeats_the_fit(origin, **request):
    """At the fit's own horizon, the simulated fits find its terms, with errors the size of its standard errors."""
    result = origin[1].result
    horizon = result.data.duration / result.data.trajectories
    point = study(origin, sweep={"horizon": [horizon]}, **request).points[0]
    terms = {each.name: each for each in result.coefficients if each.name in result.support}
    assert terms
    truth = {name: value for name, value in point.example_truth.items() if value}
    assert truth == pytest.approx({name: each.estimate for name, each in terms.items()})
    outcome = point.outcomes[0]
    assert outcome.all_true_terms.mean == 1, outcome
    assert 0.15 < outcome.l2_error.mean / np.linalg.norm([each.std_error for each in terms.values()]) < 3


@cache
def pair():
    return simulated(**PAIR | {"horizon": 200})


def test_the_weakest_term_needs_the_longest_record():
    result = study(pair(), replicates=10)
    assert [point.value for point in result.points] == [50, 100, 200, 400, 800]
    (length,) = result.record_lengths
    assert length.terms.keys() == PAIR["values"].keys()
    assert length.all_terms >= length.terms["y:x"] > length.terms["y:y"]
    assert "taken as the truth" in result.notes[0]


def test_other_workers_give_the_same_answer():
    request = {"fit": "an id", "replicates": 2, "seed": 1, "model": {"polynomial": 2}}
    apart = scattered(StudyRequest.model_validate(request), 2, [], origin=pair())
    assert apart == study(pair(), **request)
    assert len(apart.points[0].example_truth) == 10


def test_many_trajectories_stay_many():
    assert_repeats_the_fit(simulated(**PAIR | {"horizon": 20, "paths": 30}))


def test_a_transient_is_repeated_from_its_start():
    times = np.arange(1500) * 0.01
    growth = euler_path(lambda x, _: x - 0.1 * x**2, 0.5, times, 0.05)
    assert_repeats_the_fit(fitted({"t": times, "size": growth}, model={"polynomial": 2}))


def test_a_fit_of_logarithms_is_studied_in_logarithms():
    times = np.arange(3000) * 0.05
    price = np.exp(euler_path(lambda x, _: 3 - x, 3, times, 0.3))
    assert_repeats_the_fit(fitted({"t": times, "the price": price}, data={"transform": "log"}))


def test_formulas_of_time_keep_the_records_clock():
    years = 1990 + np.arange(2000) * 0.01
    x = euler_path(lambda x, year: 0.3 * (year - 2000) - 2 * x, -1.5, years, 0.5)
    model = {"kind": "sde", "drift": {"x": "b*(year - 2000) - a*x"}, "diffusion": {"x": "s"}}
    assert_repeats_the_fit(fitted({"year": years, "x": x}, data={"time": "year"}, model=model))


def test_a_trend_in_a_dictionary_keeps_the_records_clock():
    times = 100 + np.arange(2000) * 0.01
    x = euler_path(lambda x, time: 40 - 0.05 * time * x, 8, times, 0.2)
    assert_repeats_the_fit(fitted({"t": times, "x": x}, model={"polynomial": 0, "terms": ["t*x"]}))


@pytest.mark.parametrize(
    "simulation",
    [
        {"model": {}, "values": {"x:x": -1, "x:u": 1}},
        {"model": {"kind": "cox"}, "values": {"1": 1, "u": 0.7}},
    ],
    ids=["dictionary", "cox"],
)
def test_covariates_need_their_motion(simulation):
    origin = simulated(**simulation, covariates=RELAXING, dt=0.05, horizon=200)
    with pytest.raises(InputError, match=r"does not say how u moves\. .* `covariates`"):
        study(origin)
    assert_repeats_the_fit(origin, covariates=RELAXING)


def test_a_hawkes_fit_is_studied():
    assert_repeats_the_fit(simulated(preset={"name": "hawkes", "variables": 3}, horizon=3000))


def test_a_fit_without_dynamics_is_refused():
    origin = fitted(model={"kind": "quadratic", "names": ["a"], "estimate": [5], "covariance": [[1]]})
    with pytest.raises(InputError, match="can be simulated"):
        study(origin)


def test_a_term_that_calls_time_by_the_name_of_its_column():
    seconds = 5 + np.arange(3000) / 10
    table = {"seconds": seconds, "x": euler_path(lambda x, t: 2 * np.sin(t) - x, 0.0, seconds, 0.5)}
    request = {"model": {"terms": ["sin(seconds)"]}, "estimator": {"scheme": "euler"}}
    assert_repeats_the_fit(fitted(table, **request))
