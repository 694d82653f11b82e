import numpy as np
import pytest
from scipy import stats

from driftfit.core.errors import InputError
from tests.core.simulation.support import assert_mean, column, simulated

HAWKES = {"kind": "hawkes", "decay": 2}


@pytest.mark.parametrize("dt", [0.1, 4])
def test_cox_counts_have_the_mean_and_variance_of_the_integrated_intensity(dt):
    made = simulated(model={"kind": "cox"}, values={"1": 1, "u": 0.5}, dt=dt, horizon=3e4)
    counts, rate = column(made.table, "events"), np.exp(1 + 0.125)
    lags = (np.arange(2000) + 0.5) * dt / 2000
    extra = 2 * rate**2 * dt * ((dt - lags) * np.expm1(0.25 * np.exp(-lags))).mean()
    assert_mean(counts, rate * dt, resolution=0.01)
    assert_mean((counts - rate * dt) ** 2, rate * dt + extra, resolution=0.03)


def test_cox_event_times_follow_the_intensity_within_a_step():
    model = {"kind": "cox", "intensity": "a*(1 + sin(t))"}
    made = simulated(model=model, values={"a": 2000}, dt=5, horizon=10, event_times=True)
    times = column(made.events, "t")
    total = 11 - np.cos(10)
    assert abs(len(times) - 2000 * total) < 3.5 * np.sqrt(2000 * total)
    assert stats.kstest((times + 1 - np.cos(times)) / total, "uniform").pvalue > 0.001


def test_hawkes_events_are_poisson_in_rescaled_time():
    values = {"a:1": 0.5, "b:1": 0.1, "a:a": 0.4, "b:a": 0.7, "a:b": 0.2}
    table = simulated(model=HAWKES, values=values, horizon=4000).table
    times, kinds = column(table, "t"), np.array(table.cells.slice(["type"], 0, table.rows).to_series())
    left, integrals, total = np.zeros(2), [], np.zeros(2)
    for gap, kind in zip(np.diff(times, prepend=0), kinds, strict=True):
        total = total + np.array([0.5, 0.1]) * gap + [[0.4, 0.2], [0.7, 0]] @ left * -np.expm1(-2 * gap)
        left = left * np.exp(-2 * gap) + [kind == "a", kind == "b"]
        integrals.append(total)
    for place, kind in enumerate("ab"):
        assert stats.kstest(np.diff(np.array(integrals)[kinds == kind, place]), "expon").pvalue > 0.001


def test_initial_excitation_adds_its_expected_events():
    values = {"event:1": 1, "event:event": 0.5}
    table = simulated(model=HAWKES, values=values, initial=10, horizon=1, paths=20_000).table
    # The mean intensity relaxes from 1 + 0.5·10 to 2, at the rate 2·(1 - 0.5).
    assert_mean(np.bincount(column(table, "path").astype(int))[1:], 2 + 4 * (1 - np.exp(-1)), resolution=0.01)


@pytest.mark.parametrize(
    ("model", "values", "message"),
    [
        (HAWKES, {"event:1": 1, "event:event": 1.2}, "branching ratio is 1.2"),
        (HAWKES, {"event:1": 1, "event:event": -0.1}, "cannot be negative"),
        (HAWKES, {"event:event": 0.1}, "needs a baseline"),
        ({"kind": "hawkes"}, {"event:1": 1}, "give its `decay`"),
        ({"kind": "cox", "intensity": "a - t"}, {"a": 1}, "It must be at least 0"),
    ],
)
def test_an_impossible_point_process_is_explained(model, values, message):
    with pytest.raises(InputError, match=message):
        simulated(model=model, values=values)
