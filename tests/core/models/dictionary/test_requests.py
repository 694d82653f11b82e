"""Units, prior knowledge, degenerate dictionaries, and sharing out the rows."""

import json

import numpy as np
import pytest
from scipy.signal import lfilter

from benchmarks import processes, systems
from driftfit.core import fit
from driftfit.core.fitting import fit_part, run_fit
from driftfit.core.models.dictionary import passes
from driftfit.core.runtime import Runtime
from driftfit.core.spec.fit import FitRequest
from driftfit.core.tables import as_table
from tests.core.support import by_name, covers, draw, estimates, fit_case
from tests.documents import code_blocks

MATRIX = np.array([[-1.0, 0, 0], [0.8, -1.5, 0], [0, -0.7, -1]])
TRUTH = systems.links(MATRIX)


@pytest.fixture(scope="module")
def table():
    return systems.named(processes.linear_path(np.random.default_rng(0), MATRIX, 0.1, 6000))


def fitted(table, data=None, model=None, **estimator):
    return fit(table, {"data": {"dt": 0.1} | (data or {}), "model": model or {}, "estimator": estimator})


@pytest.mark.parametrize("tuning", ["error_control", "fdr", "cv", "bic", "rate"])
@pytest.mark.parametrize("method", ["adaptive_lasso", "bridge", "po"])
def test_units_and_origins_change_only_the_numbers(method, tuning):
    case = draw(systems.network(0.1, 1500, size=4, strengths=(0.2, 0.6)))
    scales = dict(zip(case.table, [1e-5, 3, 1e4, -0.02], strict=True))
    moved = {name: (column + 700) * scales[name] for name, column in case.table.items()}
    plain = fitted(case.table, method=method, tuning=tuning)
    other = fitted(moved, {"dt": 360}, method=method, tuning=tuning)
    assert other["support"] == plain["support"]
    for name in plain["support"]:
        equation, term = name.split(":")
        factor = scales[equation] / scales[term] / 3600
        expected = sorted(limit * factor for limit in by_name(plain)[name]["ci"])
        assert by_name(other)[name]["ci"] == pytest.approx(expected, rel=1e-4, abs=1e-5 * abs(factor))


def test_units_do_not_change_a_nonlinear_fit():
    case = draw(systems.SYSTEMS["Van der Pol"])
    plain = fit_case(case)
    other = fit({"x": case.table["x"] * 1000, "y": case.table["y"] / 10}, case.request | {"data": {"dt": 6}})
    assert other["support"] == plain["support"]
    assert other["settings"]["chosen"]["stiff_steps"] == plain["settings"]["chosen"]["stiff_steps"] > 0
    assert estimates(other)["y:x^2*y"] == pytest.approx(estimates(plain)["y:x^2*y"] / 60e6)


def test_terms_can_be_forced_in_or_out_or_weighted(table):
    assert set(fitted(table)["support"]) == TRUTH.keys()
    result = fitted(table, keep=["x1:x3"], exclude=["x2:x1"], weights={"x3:x2": 1000})
    assert "x1:x3" in result["support"] and not {"x2:x1", "x3:x2"} & set(result["support"])
    assert covers(by_name(result)["x1:x3"], 0)


def test_an_input_drives_the_system_and_has_no_equation(table):
    result = fitted(table, {"inputs": ["x1"]})
    assert set(result["support"]) == TRUTH.keys() - {"x1:x1"}
    assert len(result["equations"]) == 2


def test_the_log_transform_fits_the_logarithms(table):
    result = fitted({name: np.exp(column) for name, column in table.items()}, {"transform": "log"})
    assert estimates(result) == pytest.approx(estimates(fitted(table)), abs=1e-9)


def test_formula_terms_and_time():
    time = np.arange(0, 300, 0.05)
    forced = processes.linear_path(np.random.default_rng(0), -np.eye(1), 0.05, len(time))[:, 0] + np.sin(time)
    model = {"terms": ["sin(t)", "cos(t)", "sin(2*t)", "tanh(x)^2"]}
    found = estimates(fit({"t": time, "x": forced}, {"model": model}))
    del found["x:1"]
    assert found == pytest.approx({"x:x": -1, "x:sin(t)": 1, "x:cos(t)": 1}, abs=0.25)


def test_debiased_intervals_tell_absent_from_unknown(table):
    twin = table["x1"] + 1e-3 * processes.linear_path(np.random.default_rng(1), -np.eye(1), 0.1, 6000)[:, 0]
    found = by_name(fit(table | {"twin": twin}, {"data": {"dt": 0.1}, "include": ["debiased"]}), "debiased")
    assert covers(found["x1:x3"], 0) and np.ptp(found["x1:x3"]["ci"]) < 0.3
    assert covers(found["x3:twin"], 0) and np.ptp(found["x3:twin"]["ci"]) > 100


def test_repeated_terms_are_dropped_with_the_reason(table):
    result = fitted(table, model={"terms": ["2*x1", "x2 - x3"]})
    reasons = {each["name"]: each["reason"] for each in result["dropped"]}
    assert "multiple of x1" in reasons["x2:2*x1"] and "combination of x2, x3" in reasons["x1:x2-x3"]
    assert estimates(result) == pytest.approx(estimates(fitted(table)))


def test_a_constant_column_is_dropped_with_the_reason(table):
    result = fitted(table | {"flat": np.full(6000, 3.3)}, {"columns": ["x1", "x2", "x3", "flat"]})
    assert set(result["support"]) == TRUTH.keys()
    assert "does not vary" in by_name(result, "dropped")["x1:flat"]["reason"]


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"tuning": True}, "cannot be true or false"),
        ({"keep": ["x1:x9"]}, "not a coefficient"),
        ({"model": {"terms": ["log(x1)"]}}, r"log\(x1\).* row \d+"),
        ({"model": {"terms": ["k*x1"]}}, "kind `sde`"),
        ({"model": {"polynomial": None}}, "no candidates"),
        ({"model": {"noise": {"y": 1}}}, "not a fitted column"),
        ({"data": {"transform": "log"}}, "positive"),
    ],
)
def test_a_bad_request_names_its_fault(table, parts, message):
    with pytest.raises(ValueError, match=message):
        fitted(table, **parts)


def test_too_few_rows_are_refused():
    with pytest.raises(ValueError, match="usable steps"):
        fit({"x": [0.3, 0.1, 0.4]})


def with_held_input(rng):
    case = systems.network(0.1, 70_000, size=2)(rng)
    u = rng.standard_normal(70_000)
    table = case.table | {"u": u, "y": lfilter([0, 1], [1, -0.9], u + rng.standard_normal(len(u)))}
    return systems.Case(table, {"data": {"dt": 0.1, "inputs": ["u"]}}, {})


@pytest.mark.parametrize("system", [systems.network(0.1, 70_000, size=4, measurement_noise=0.1), with_held_input])
def test_threads_change_no_bit_and_workers_only_the_last(monkeypatch, system):
    case = draw(system)
    stored, request, sent = as_table(case.table), FitRequest.model_validate(case.request), []

    def scatter(parts):
        sent.extend(parts)
        return [fit_part(stored, request, part, Runtime()) for part in parts]

    def limits(runtime):
        return [each.ci for each in run_fit(stored, request, runtime).result.coefficients]

    alone = limits(Runtime(threads=1))
    assert limits(Runtime(threads=3)) == alone
    monkeypatch.setattr(passes, "_LEAST_WORK_A_PART", 1)
    np.testing.assert_allclose(limits(Runtime(scatter=scatter, workers=3)), alone, rtol=1e-8, atol=1e-12)
    assert len(sent) >= 12


def test_the_documented_request():
    result = fit(None, json.loads(code_blocks("fits.md", "json")[0]))
    assert set(result["support"]) == systems.LORENZ.keys()
    assert covers(result["contrasts"][0], 0)
