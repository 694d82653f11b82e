"""Probabilities, the best model and the support, as a user meets them."""

import numpy as np
import pytest
from scipy import optimize, stats

from benchmarks import evidence, systems
from benchmarks.accuracy import cases
from driftfit.core import fit
from driftfit.core.errors import InputError
from tests.core.support import by_name, covers, draw, estimates, fit_case

WEAK = systems.network(0.2, 400, size=12)


def given(estimate, covariance=None, **estimator):
    names = [f"b{place}" for place in range(len(estimate))]
    covariance = np.eye(len(names)) if covariance is None else covariance
    model = {"kind": "quadratic", "names": names, "estimate": list(estimate), "covariance": covariance.tolist()}
    return fit(None, {"model": model, "estimator": estimator, "include": ["candidates"]})


def sparse_draws(runs, **estimator):
    """A fifth of sixty independent terms are true, at two to five standard errors."""
    rng = np.random.default_rng(0)
    for _ in range(runs):
        truth = (rng.random(60) < 0.2) * rng.uniform(2, 5, 60) * rng.choice([-1, 1], 60)
        yield {f"b{place}" for place in np.flatnonzero(truth)}, given(truth + rng.standard_normal(60), **estimator)


def test_probabilities_are_calibrated_and_the_support_holds_alpha():
    runs = [*sparse_draws(150)]
    terms = np.array(
        [(each["probability"], each["name"] in true) for true, found in runs for each in found["candidates"]]
    )
    for stated, actual, count in evidence.calibration(*terms.T):
        assert abs(stated - actual) < 0.025 + 3 * np.sqrt(stated * (1 - stated) / count)
    assert sum(bool({*found["support"]} - true) for true, found in runs) <= stats.binom.ppf(0.99, 150, 0.05)
    assert sum(len(found["support"]) for _, found in runs) > 0.35 * sum(len(true) for true, _ in runs)


def test_a_false_discovery_rate_holds_and_finds_more():
    runs = [*sparse_draws(60, tuning="fdr", alpha=0.1)]
    assert (
        0.04 < np.mean([len({*found["support"]} - true) / max(len(found["support"]), 1) for true, found in runs]) < 0.13
    )
    assert all({*found["support"]} <= estimates(found).keys() for _, found in runs)
    assert sum(len(found["support"]) for _, found in runs) > 1.3 * sum(len(f["support"]) for _, f in sparse_draws(60))


def test_links_are_ranked_better_than_by_an_autoregression():
    own, theirs = map(float, evidence.network_row(systems.network(0.2, 400, size=30), 4, seed=0)[-2:])
    assert own > theirs + 0.04


@pytest.mark.parametrize("level", [0.8, 0.95])
@pytest.mark.parametrize("estimator", [{}, {"tuning": "bic"}, {"method": "mle"}, {"tuning": "fdr"}])
def test_no_part_of_an_answer_contradicts_another(estimator, level):
    for case in cases(WEAK, 3, seed=1):
        result = fit_case(case, estimator=estimator, level=level)
        terms, chances = by_name(result), [each["probability"] for each in result["candidates"]]
        assert all(covers(each, 0) == (each["p_value"] >= 1 - level) for each in terms.values())
        assert all(covers(each, each["estimate"]) for each in (*terms.values(), *result["candidates"]))
        assert chances == sorted(chances, reverse=True) and {*result["support"]} <= terms.keys()
        doubts = [1 - terms[name]["probability"] for name in result["support"]]
        if not estimator:
            assert result["settings"]["doubtful"] and not any(covers(terms[name], 0) for name in result["support"])
            assert sum(doubts) <= 0.05
        elif estimator == {"tuning": "fdr"}:
            assert np.mean(doubts) <= 0.05 < sum(doubts)
        else:
            assert result["support"] == [name for name in terms if not name.endswith(":1")]


def test_every_candidate_is_listed_on_request_and_answers_repeat():
    case = draw(systems.network(0.2, 400, size=40))
    few, every = fit_case(case), fit_case(case, include=["candidates"])
    assert len(every["candidates"]) == 40 * 40 and few["coefficients"] == every["coefficients"]
    assert len(few["candidates"]) == len(few["coefficients"]) - 40 + 20
    assert few["candidates"][:40] == every["candidates"][:40]


def test_constants_compete_among_powers():
    def result(seed):
        rng, x = np.random.default_rng(seed), [1.0]
        for shock in rng.standard_normal(60_000) * 0.3 * 0.005**0.5:
            x.append(x[-1] * np.exp((0.955 - x[-1]) * 0.005 + shock))
        return by_name(fit({"x": x[::10]}, {"data": {"dt": 0.05}, "model": {"polynomial": 3}}))

    assert sum("x:1" not in found or covers(found["x:1"], 0) for found in map(result, range(10))) >= 9
    assert "x:1" not in estimates(fit_case(draw(systems.double_well(0.1, 20_000))))


@pytest.mark.parametrize("drift", ["a - b*x", "b*(a - x)"])
def test_a_written_reversion_stays_in_the_best_model_with_its_level(drift):
    model = {"kind": "sde", "drift": {"x": drift}, "diffusion": {"x": "s"}}
    for seed in range(10):
        x = 100 + evidence.relaxing_columns(np.random.default_rng(seed), 8, 1)["x1"]
        assert estimates(fit({"x": x}, {"data": {"dt": 1}, "model": model})).keys() == {"a", "b", "s"}


def test_weights_raise_and_lower_the_odds():
    chances = [
        by_name(given([3, 9, 0], weights={"b0": each}), "candidates")["b0"]["probability"] for each in (0.5, 1, 3)
    ]
    assert chances[0] > chances[1] + 0.05 > chances[2] + 0.5


def test_bounds_give_the_constrained_least_squares_fit():
    rng = np.random.default_rng(1)
    root = rng.standard_normal((8, 4)) + 1
    estimate, bounds = np.array([15.0, -6, 7, 4]), {"b0": [None, 3], "b1": [-5, None], "b2": [-9, 20]}
    result = given(estimate, np.linalg.inv(root.T @ root), method="mle", bounds=bounds)
    expected = optimize.lsq_linear(
        root, root @ estimate, ([-np.inf, -5, -9, -np.inf], [3, np.inf, 20, np.inf]), "bvls"
    ).x
    assert [estimates(result).get(f"b{place}", 0) for place in range(4)] == pytest.approx(expected)
    assert "bound" in by_name(result)["b0"]["reason"] and expected[0] == 3


def test_a_known_sign_rules_a_term_out_or_makes_it_likelier():
    plain, signed = (given([-20, 2.5, 9], bounds=each) for each in ({}, {"b0": [0, None], "b1": [0, None]}))
    assert "b0" in plain["support"] and "b0" not in estimates(signed)
    assert by_name(signed, "candidates")["b0"]["probability"] < 0.01
    plain, signed = (by_name(given([2.5, 9], bounds=each), "candidates")["b0"] for each in ({}, {"b0": [0, None]}))
    assert signed["probability"] > plain["probability"] + 0.1 and signed["ci"][0] == 0


@pytest.mark.parametrize(
    ("model", "name"),
    [
        ({}, "x1:x1"),
        ({"order": 1, "structure": {"coloured_noise": True}}, "x1:x1"),
        ({"kind": "sde", "drift": {"x1": "a + b*x1"}, "diffusion": {"x1": "s"}}, "b"),
    ],
)
def test_bounds_hold_for_every_way_to_fit(model, name):
    table = evidence.relaxing_columns(np.random.default_rng(0), 50, 1)
    result = fit(table, {"data": {"dt": 0.002}, "model": model, "estimator": {"bounds": {name: [-20, -10]}}})
    assert (
        estimates(result)[name] == -20
        and name in result["support"]
        and "-20*x1" in result["equations"][0].replace("- ", "-")
    )


def test_a_bound_on_a_constant_is_in_the_users_units():
    table = {"x": 5e5 + evidence.relaxing_columns(np.random.default_rng(0), 50, 1)["x1"]}
    found = estimates(fit(table, {"data": {"dt": 0.002}, "estimator": {"bounds": {"x:1": [None, 1e7]}}}))
    assert found["x:1"] == 1e7 and found["x:x"] == pytest.approx(-20, rel=0.1)


def test_bounds_that_cannot_hold_are_refused():
    with pytest.raises(InputError, match="lower limit of 'b0'"):
        given([1], bounds={"b0": [2, 1]})
    with pytest.raises(InputError, match="`bounds` names 'c'"):
        given([1], bounds={"c": [0, 1]})
    with pytest.raises(InputError, match="`exclude` sets 'b0' to zero"):
        given([1, 1], bounds={"b0": [1, 2]}, exclude=["b0"])


@pytest.mark.parametrize("tuning", ["error_control", 50.0])
def test_a_term_whose_bounds_exclude_zero_is_in_and_has_no_p_value(tuning):
    found = by_name(given([1, 9], tuning=tuning, bounds={"b0": [0.01, None]}))["b0"]
    assert (found["probability"], found["p_value"], found["ci"][0]) == (1, None, 0.01)


def test_a_term_that_makes_up_for_an_active_bound_is_selected():
    covariance = np.linalg.inv([[1, 0.8, 0], [0.8, 1, 0], [0, 0, 1]])
    result = given([20, 0, 0], covariance, bounds={"b0": [1, 10]})
    assert result["support"] == ["b0", "b1"] and estimates(result) == pytest.approx({"b0": 10, "b1": 8})


def test_a_filtered_fit_has_contrasts():
    table = evidence.relaxing_columns(np.random.default_rng(0), 50, 1)
    result = fit(table, {"model": {"structure": {"coloured_noise": True}}, "contrasts": {"twice": {"x1:x1": 2}}})
    assert result["contrasts"][0]["ci"] == pytest.approx(2 * np.array(by_name(result)["x1:x1"]["ci"]), rel=0.05)
