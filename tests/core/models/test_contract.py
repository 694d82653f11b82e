"""What every family must do, whatever its loss."""

from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
import pytest
from scipy.signal import lfilter

from driftfit.core import fit
from driftfit.core.fitting import conclude, read_model, settle
from driftfit.core.models.families import FAMILIES
from driftfit.core.runtime import Runtime
from driftfit.core.spec.fit import FitRequest
from driftfit.core.tables import as_table
from tests.core.simulation.support import simulated
from tests.core.support import by_name, covers, estimates, is_share

MINUTES, THOUSANDS, SHIFT = 60.0, 1000.0, 5.0


@dataclass(frozen=True)
class Example:
    """The first of the `values` is a slope on `column`, and `absent` is a candidate that is zero."""

    model: dict
    values: dict
    absent: str
    powers: dict
    """By coefficient, the powers of the unit of time and of `column` that it is in."""
    column: str | None = None
    constant: str | None = None
    """That of the equation which `column` drives."""
    sampling: dict = field(default_factory=lambda: {"dt": 0.1, "horizon": 400})

    @property
    def slope(self):
        return next(iter(self.values))


EXAMPLES = {
    "dictionary": Example(
        {"kind": "dictionary"},
        {"y:x": 0.8, "x:x": -1, "y:y": -1, "y:1": 1},
        "x:y",
        {"y:x": (-1, -1), "x:x": (-1, 0), "y:y": (-1, 0), "y:1": (-1, 0)},
        "x",
        "y:1",
    ),
    "sde": Example(
        {"kind": "sde", "drift": {"x": "c*y + m - a*x", "y": "k + b*x - r*y"}, "diffusion": {"x": "s", "y": "u"}},
        {"b": 0.8, "c": 0, "m": 2, "a": 1, "k": 1, "r": 1, "s": 1, "u": 0.5},
        "c",
        {"b": (-1, -1), "m": (-1, 1), "a": (-1, 0), "k": (-1, 0), "r": (-1, 0), "s": (-0.5, 1), "u": (-0.5, 0)},
        "x",
        "k",
    ),
    "cox": Example(
        {"kind": "cox", "counts": "n"}, {"light": 0.8, "heat": 0, "1": 1}, "heat", {"light": (0, -1)}, "light", "1"
    ),
    "hawkes": Example(
        {"kind": "hawkes", "mark": "side", "decay": 2},
        {"sell:buy": 0.6, "buy:buy": 0.4, "buy:1": 0.5, "sell:1": 0.2},
        "buy:sell",
        {"sell:buy": (0, 0), "buy:buy": (0, 0), "buy:1": (-1, 0), "sell:1": (-1, 0)},
        sampling={"horizon": 1000},
    ),
    "quadratic": Example(
        {
            "kind": "quadratic",
            "names": ["dose", "age", "weight"],
            "estimate": [1.1, 0.5, 0.08],
            "covariance": [[0.04, 0.002, 0], [0.002, 0.01, -0.004], [0, -0.004, 0.01]],
        },
        {"dose": 1.1, "age": 0.5},
        "weight",
        {"dose": (0, -1), "age": (0, 0)},
    ),
}
WITH_DATA = [kind for kind in EXAMPLES if kind != "quadratic"]


@cache
def record(kind):
    """The columns of a simulation, and a request that leaves as much as it can to the fit."""
    example = EXAMPLES[kind]
    model = {key: value for key, value in example.model.items() if key != "decay"}
    if kind not in WITH_DATA:
        return None, {"model": model}
    drawn = simulated(model=example.model, values=example.values, **example.sampling)
    columns = {series.name: series.to_numpy() for series in drawn.table.frame.collect()}
    return columns, {"model": model, "data": drawn.selection.model_dump(exclude_defaults=True)}


def changed(kind, time=lambda t: t, column=lambda x: x, **request):
    (columns, plain), name = record(kind), EXAMPLES[kind].column
    columns = columns and columns | {"t": time(columns["t"])} | ({name: column(columns[name])} if name else {})
    return fit(columns, plain | request)


def test_every_family_has_an_example():
    assert EXAMPLES.keys() == FAMILIES.keys()


@pytest.mark.parametrize("kind", EXAMPLES)
def test_units_change_only_the_units_of_the_answer(kind):
    example, request, plain = EXAMPLES[kind], {}, changed(kind)
    if kind not in WITH_DATA:
        model, units = example.model, np.array([1 / THOUSANDS, 1, 1])
        estimate, covariance = units * model["estimate"], np.outer(units, units) * model["covariance"]
        request = {"model": model | {"estimate": estimate.tolist(), "covariance": covariance.tolist()}}
    scaled = changed(kind, lambda t: t * MINUTES, lambda x: x * THOUSANDS, **request)
    assert scaled["support"] == plain["support"]
    assert example.slope in plain["support"] and example.absent not in plain["support"]
    for name, (time, size) in example.powers.items():
        before, after = by_name(plain)[name], by_name(scaled)[name]
        expected = np.array([before["estimate"], *before["ci"]]) * MINUTES**time * THOUSANDS**size
        assert [after["estimate"], *after["ci"]] == pytest.approx(expected, rel=1e-3), name


@pytest.mark.parametrize("kind", WITH_DATA)
def test_the_origin_of_time_changes_nothing(kind):
    plain, later = by_name(changed(kind)), by_name(changed(kind, lambda t: t + 10_000))
    assert later.keys() == plain.keys()
    for name, each in plain.items():
        assert later[name]["ci"] == pytest.approx(each["ci"], rel=1e-4), name


@pytest.mark.parametrize("kind", [kind for kind, example in EXAMPLES.items() if example.column])
def test_a_shifted_column_moves_the_constant_by_its_slope(kind):
    example = EXAMPLES[kind]
    plain = changed(kind, contrasts={"moved": {example.constant: 1, example.slope: -SHIFT}})
    shifted, (expected,) = by_name(changed(kind, column=lambda x: x + SHIFT)), plain["contrasts"]
    assert shifted[example.slope]["wald_ci"] == pytest.approx(by_name(plain)[example.slope]["wald_ci"], rel=1e-3)
    assert shifted[example.constant]["estimate"] == pytest.approx(expected["estimate"], rel=1e-3)
    assert shifted[example.constant]["std_error"] == pytest.approx(expected["std_error"], rel=1e-3)
    assert shifted[example.constant]["ci"] == pytest.approx(expected["ci"], rel=0.01)


@pytest.mark.parametrize("kind", EXAMPLES)
def test_no_interval_passes_a_bound(kind):
    (columns, request), slope = record(kind), EXAMPLES[kind].slope
    request = FitRequest.model_validate(request | {"contrasts": {"negated": {slope: -2}}})
    free = by_name(changed(kind))[slope]
    bound = free["estimate"] - free["std_error"]
    model = read_model(columns and as_table(columns), request, Runtime())
    lower = np.where(np.array(model.parameters.names[:]) == slope, bound, model.parameters.lower)
    model = replace(model, parameters=replace(model.parameters, lower=lower))
    result = conclude(settle(model, request.estimator), request).result.model_dump()
    assert by_name(result)[slope]["ci"] == pytest.approx([bound, free["ci"][1]], rel=1e-2)
    assert by_name(result)[slope]["wald_ci"][0] < bound == by_name(result)[slope]["ci"][0]
    assert result["contrasts"][0]["ci"][1] == -2 * bound


@pytest.mark.parametrize("kind", ["sde", "cox", "hawkes"])
def test_a_coefficient_that_cannot_be_negative_has_no_negative_limit(kind):
    example, found = EXAMPLES[kind], []
    bounds = {} if kind == "hawkes" else {"parameters": {example.absent: {"lower": 0}}}
    for seed in range(6):
        simulation = {"model": example.model, "values": example.values, "seed": seed, **example.sampling}
        request = {"model": example.model | bounds, "estimator": {"keep": [example.absent]}}
        found.append(by_name(fit(None, {"data": {"simulation": simulation}, **request})).get(example.absent))
    straddling = [each for each in found if each and each["ci"] and each["wald_ci"][0] < 0]
    assert straddling and all(each["ci"][0] == 0 for each in straddling)


@pytest.mark.parametrize("kind", EXAMPLES)
def test_keep_and_exclude(kind):
    example = EXAMPLES[kind]
    assert example.slope not in by_name(changed(kind, estimator={"exclude": [example.slope]}))
    overruled = {"weights": {example.slope: 1e6}}
    assert example.slope not in changed(kind, estimator=overruled)["support"]
    assert changed(kind, estimator=overruled | {"keep": [example.slope]})["settings"]["forced"].count(example.slope)


SPELLINGS = {
    "shared fields": ({"polynomial": None, "shared": ["-self", {"y": "x"}]}, {"-self": 1, "{y: x}": 0.8}, ["x", "y"]),
    "products": ({"polynomial": 2}, {"x:x": -1, "y:y": -2, "y: y * x": 0.5, "y:x": 1}, None),
    "odd columns": ({"terms": ["sin( `a b` )"]}, {"`a b`:`a b`": -1, "y:y": -1, "y:sin(`a b`)": 2}, None),
}
SIMULATIONS = {
    **{kind: {"model": EXAMPLES[kind].model, "values": EXAMPLES[kind].values} for kind in WITH_DATA},
    **{name: dict(zip(("model", "values", "columns"), each, strict=True)) for name, each in SPELLINGS.items()},
}


@pytest.mark.parametrize("name", SIMULATIONS)
def test_names_survive_from_a_fit_to_a_simulation_and_back(name):
    sampling = EXAMPLES[name].sampling if name in EXAMPLES else {"dt": 0.05, "horizon": 1000}
    simulation = SIMULATIONS[name] | sampling | {"seed": 1}
    first = fit(None, {"data": {"simulation": simulation}})
    # A formula's parameters all need a value, so those that the fit dropped stay at zero.
    sure = {name: value for name, value in estimates(first).items() if name not in first["settings"]["doubtful"]}
    values = {key: 0 for key, value in simulation["values"].items() if not value} | sure
    second = fit(None, {"data": {"simulation": simulation | {"values": values, "seed": 2}}})
    assert first["truth"]["support_errors"] == second["truth"]["support_errors"] == 0
    assert second["support"] == first["support"]
    assert second["truth"]["values"] == pytest.approx(sure)


def twins(rng, rows=2000):
    """Nearly the same series, but for their means. The first drives the outcome."""
    first = lfilter([0.6], [1, -0.8], rng.standard_normal(rows))
    return {"a": first, "b": first + 0.03 * rng.standard_normal(rows) + SHIFT}


def counts(rng):
    table = twins(rng)
    return table | {"n": rng.poisson(np.exp(1 + 0.5 * table["a"]))}, {"model": {"kind": "cox", "counts": "n"}}, "1"


def chain(rng):
    table = twins(rng)
    table["y"] = lfilter([0, 1], [1, -0.5], 1 + 0.5 * table["a"] + rng.standard_normal(2000))
    return table, {"data": {"columns": ["y"], "inputs": ["a", "b"]}, "estimator": {"scheme": "euler"}}, "y:1"


@pytest.mark.parametrize("draw", [counts, chain])
def test_a_constant_is_covered_whichever_of_two_twins_is_selected(draw):
    cases = [draw(np.random.default_rng(seed)) for seed in range(60)]
    results = [(fit(table, request), constant) for table, request, constant in cases]
    assert sum(any(name.endswith("b") for name in estimates(result)) for result, _ in results) >= 10
    assert is_share([covers(by_name(result)[constant], 1) for result, constant in results])
