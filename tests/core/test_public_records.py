"""Public records against what is known of them, where a copy lies beside the checkout."""

import numpy as np
import polars as pl
import pytest

from driftfit.core import fit, score
from driftfit.core.tables import read_file
from tests.core.forecasts.support import band, fitted, forecast
from tests.core.scores.support import sde
from tests.core.support import by_name, covers, estimates
from tests.core.tables.test_public_files import FOLDER

pytestmark = pytest.mark.skipif(not FOLDER.is_dir(), reason="the public files are not here")


@pytest.mark.parametrize("drift", ["a - b*v", "b*(a - v)"])
def test_the_squared_vix_reverts_within_months_and_is_not_forecast_to_vanish(drift):
    variance = (pl.read_csv(FOLDER / "vix-daily.csv")["CLOSE"].to_numpy() / 100) ** 2
    model = {"kind": "sde", "drift": {"v": drift}, "diffusion": {"v": "s*sqrt(v)"}}
    found = fitted({"v": variance}, data={"dt": 1 / 252}, model=model)
    assert 2 < estimates(found.result.model_dump())["b"] < 8
    lower, middle, upper = band(forecast(found, horizon=2).columns[0])[1:4, -1]
    assert 0 < lower < np.median(variance) < upper and middle < 2 * variance.mean()


def test_the_short_rate_keeps_a_drift_that_is_in_doubt():
    model = {"kind": "sde", "drift": {"r1": "k*(m - r1)"}, "diffusion": {"r1": "s"}}
    result = fit(read_file(FOLDER / "us_short_rate.csv"), {"data": {"dt": 1 / 12}, "model": model})
    found = by_name(result)
    assert result["support"] == ["s"] and found["k"]["estimate"] > 0 and covers(found["k"], 0)
    assert 6 < found["m"]["estimate"] < 8


@pytest.mark.parametrize("noise", [{"Hare": "s", "Lynx": "u"}, {"Hare": "s*Hare", "Lynx": "u*Lynx"}])
def test_the_lynx_and_the_hare_have_the_published_rates(noise):
    drift = {"Hare": "a*Hare - b*Hare*Lynx", "Lynx": "-c*Lynx + d*Hare*Lynx"}
    model = {"kind": "sde", "drift": drift, "diffusion": noise}
    found = by_name(fit(read_file(FOLDER / "hudson-bay-lynx-hare.csv"), {"model": model}))
    for name, published in {"a": 0.55, "b": 0.028, "c": 0.80, "d": 0.024}.items():
        assert covers(found[name], published) and not covers(found[name], 0)


def test_the_glacial_climate_has_two_levels():
    data = {"time": "Age_BP", "columns": ["d18O"], "reverse_time": True, "start": 27_000, "end": 59_000}
    modes = fit(read_file(FOLDER / "NGRIP_10yr.csv"), {"data": data})["modes"]
    cold, _, mild = (each["location"]["d18O"]["estimate"] for each in modes)
    assert [each["stability"] for each in modes] == ["stable", "unstable", "stable"]
    assert -45 < cold < -42 and -41 < mild < -38


def test_the_shortest_yield_follows_the_longer_ones():
    columns = [f"RIFLGFC{name}_N.B" for name in ("M03", "Y02", "Y10")]
    result = fit(read_file(FOLDER / "FRB_H15.csv"), {"data": {"columns": columns}})
    names = [f"`{columns[0]}`:`{name}`" for name in columns]
    assert result["support"][:2] == names[:2] and by_name(result)[names[2]]["probability"] > 0.9


def test_the_tracked_spots_are_confined_each_to_its_own_place():
    data = {"time": "POSITION_T", "group": "TRACK_ID", "columns": ["POSITION_X", "POSITION_Y"]}
    result = fit(read_file(FOLDER / "Cropped_spots_cell3.csv"), {"data": data})
    assert "group_means" in result["structure"] and result["support"] == [f"{each}:{each}" for each in data["columns"]]


def test_the_pendulum_needs_no_options():
    result = fit(read_file(FOLDER / "pendulum.csv"))
    found = estimates(result)
    assert found["angle':angle"] == pytest.approx(-64.2, rel=0.02) and result["verdict"]["status"] == "fits"
    assert found["angle':angle^3"] == pytest.approx(64.2 / 6, rel=0.15)


def test_the_vix_jumps_upwards_and_its_volatility_clusters():
    structure = fit(read_file(FOLDER / "vix-daily.csv"), {"data": {"columns": ["CLOSE"]}})["structure"]
    assert structure["jumps"]["estimates"]["mean(CLOSE)"]["ci"][0] > 0 and "clustered_volatility" in structure


def test_a_neuron_that_rests_after_each_spike_is_no_hawkes_process():
    result = fit(read_file(FOLDER / "grasshopper_spike_times1.txt"), {"model": {"kind": "hawkes"}})
    assert result["verdict"]["status"] == "misfit" and not result["support"]


def test_held_out_rows_of_the_vix_prefer_the_three_halves_model_to_the_square_root_by_hundreds():
    index, found = pl.read_csv(FOLDER / "vix-daily.csv")["CLOSE"].to_numpy(), []
    for model in (sde("k*(m - x)", "s*sqrt(x)"), sde("k*x*(m - x)", "s*x^1.5")):
        found.append(score(fit({"x": index[:7000]}, {"model": model}), {"x": index[7000:]})["log_likelihood"])
    assert found[1] > found[0] + 200
