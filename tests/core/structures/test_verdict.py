"""The one verdict of a fit, and the warnings that it speaks for."""

import numpy as np
import pytest
from scipy import signal, stats

from benchmarks import records
from driftfit.core import fit
from driftfit.core.checks.residuals import residual_checks
from tests.core.forecasts.support import relaxing
from tests.core.support import by_name, covers, draw, fit_case, is_share


def written(drift, diffusion="s"):
    return {"model": {"kind": "sde", "drift": {"x": drift}, "diffusion": {"x": diffusion}}, "data": {"dt": 1}}


def test_a_model_that_implies_twice_the_variance_is_a_misfit():
    result = fit({"x": relaxing(20_000)}, written(f"{np.log(0.9) / 2}*x"))
    verdict = result["verdict"]
    assert (verdict["status"], verdict["columns"]) == ("misfit", ["x"])
    assert verdict["factor"] == pytest.approx(2, rel=0.2) and "too large" in verdict["reason"]


def test_a_misfit_claims_no_more_than_its_factor_allows():
    case = draw(records.wells(20_000))
    result = fit_case(case, model={"polynomial": 1})
    rate, factor = by_name(result)["x1:x1"], result["verdict"]["factor"]
    assert result["verdict"]["status"] == "misfit" and "`polynomial`" in result["verdict"]["advice"]
    assert rate["ci"] == pytest.approx([rate["estimate"] * factor, rate["estimate"] / factor], rel=0.1)
    assert not covers(rate, 0) and fit_case(case)["verdict"]["status"] == "fits"


def test_a_slight_departure_in_a_long_record_still_fits_and_warns_of_nothing():
    shocks = np.random.default_rng(0).standard_t(12, 400_000)
    result = fit({"x": signal.lfilter([1], [1, -0.9], shocks)})
    assert result["diagnostics"]["normality"]["values"]["p_value"] < 1e-6
    assert result["verdict"]["status"] == "fits" and result["diagnostics"]["normality"]["status"] == "ok"


def test_a_rate_that_changes_halfway_is_no_fit():
    verdict = fit({"x": np.append(relaxing(5000, 0.95), relaxing(5000, 0.6, seed=1))})["verdict"]
    assert verdict["status"] == "misfit" and "halves" in verdict["reason"] and "`start`" in verdict["advice"]


def test_a_table_too_wide_to_simulate_is_judged_by_its_residuals():
    table = {f"x{k}": relaxing(4000, seed=k) for k in range(50)}
    assert fit(table)["verdict"]["status"] == "fits"
    table["x7"] = np.append(relaxing(2000, 0.98), relaxing(2000, 0.3, seed=1))
    assert fit(table)["verdict"]["columns"] == ["x7"]


def test_a_forbidden_structure_is_the_first_thing_to_try():
    result = fit_case(draw(records.STRUCTURED["A trend"][0]), model={"structure": {"trend": False}})
    assert result["verdict"]["advice"].startswith("Try allowing `structure.trend`")


def test_events_too_regular_for_any_excitation_are_a_misfit():
    times = np.random.default_rng(0).gamma(4, size=2000).cumsum()
    verdict = fit({"t": times}, {"model": {"kind": "hawkes"}})["verdict"]
    assert verdict["status"] == "misfit" and verdict["factor"] == pytest.approx(4, rel=0.15)


@pytest.mark.parametrize("keep", [0.0, 0.1, -0.5])
def test_the_two_schemes_never_advise_each_other(keep):
    table = {f"x{k}": relaxing(2000, keep, seed=k) for k in range(40)}
    said = {scheme: str(fit(table, {"estimator": {"scheme": scheme}})["diagnostics"]) for scheme in ("auto", "euler")}
    assert 'scheme: "euler"' in said["auto"] and '"auto"' not in said["euler"]


def test_normality_is_tested_as_scipy_does():
    sample = np.random.default_rng(0).standard_t(9, (1, 300))
    expected = 2 * min(test(sample[0]).pvalue for test in (stats.skewtest, stats.kurtosistest))
    assert residual_checks(["x"], sample)[0]["normality"].values["p_value"] == pytest.approx(expected)


def test_normal_tables_get_a_warning_once_in_a_hundred():
    rng, names = np.random.default_rng(0), [f"x{k}" for k in range(31)]
    checks = (residual_checks(names, rng.standard_normal((31, 250)))[0] for _ in range(1000))
    assert is_share([each["normality"].status == "warning" for each in checks], 0.01)


def test_trajectories_that_disagree_are_not_to_be_split_in_time():
    x = np.concatenate([relaxing(1000, keep, seed) for seed, keep in enumerate([0.95] * 4 + [0.6] * 4)])
    verdict = fit({"x": x, "run": np.arange(8).repeat(1000)}, {"estimator": {"keep": ["x:x"]}})["verdict"]
    assert "trajectories disagree" in verdict["reason"] and "`start`" not in verdict["advice"]


def test_a_wrong_known_noise_is_the_first_thing_to_drop():
    assert fit({"x": relaxing(3000)}, {"model": {"noise": 2}})["verdict"]["advice"].startswith(
        "Try leaving `noise` out"
    )
