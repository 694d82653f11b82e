import numpy as np
import pytest
from scipy import stats

from driftfit.core import fit
from driftfit.core.checks.residuals import residual_checks
from driftfit.core.inference.intervals import Mixture, averaged
from tests.core.support import by_name, covers


@pytest.mark.parametrize("absent", [0, 0.01, 0.04, 0.6])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_mixtures_interval_and_p_value_are_those_of_draws_from_it(absent, sign):
    rng, weights, means, errors = np.random.default_rng(0), [0.7, 0.25, 0.05], sign * np.array([4, 7, 1.0]), [1, 2, 1.0]
    rows = rng.choice(3, 2_000_000, p=weights)
    draws = rng.normal(means[rows], np.array(errors)[rows]) * (rng.random(len(rows)) >= absent)
    mixture = Mixture(absent, np.array(weights), means, np.array(errors))
    found = averaged([mixture], means[:1], np.ones((1, 2)), np.array([np.inf]), 0.95)
    np.testing.assert_allclose(found.limits[0], np.quantile(draws, [0.025, 0.975]), atol=0.02)
    assert found.p_values[0] == pytest.approx(min(2 * np.mean(sign * draws <= 0), 1), abs=0.002)


@pytest.mark.parametrize("dof", [4, np.inf])
def test_one_support_gets_the_papers_interval(dof):
    one, value = np.ones(1), np.array([3.0])
    found = averaged([Mixture(0.0, one, value, one)], value, np.ones((1, 2)), np.array([dof], float), 0.9)
    np.testing.assert_allclose(found.limits[0], stats.t.interval(0.9, dof, 3))
    assert found.p_values[0] == pytest.approx(2 * stats.t.sf(3, dof))


def test_look_alike_terms_are_named_and_widen_the_interval():
    covariance = np.linalg.inv([[1, 0.995, 0], [0.995, 1, 0], [0, 0, 1]])
    model = {"kind": "quadratic", "names": list("abc"), "estimate": [7, 5, 20], "covariance": covariance.tolist()}
    found = by_name(fit(None, {"model": model}))
    assert found.keys() == {"a", "c"}
    assert found["a"]["rivals"] == ["b"] and covers(found["a"], 0) and found["a"]["wald_ci"][0] > 9
    assert found["c"]["rivals"] == [] and found["c"]["ci"] == pytest.approx(found["c"]["wald_ci"])


def test_a_forced_term_is_widened_by_the_rivals_of_another():
    """Whether a or b is in decides the estimate of c, which resembles a more than b."""
    covariance = np.linalg.inv([[1, 0.9, 0.4], [0.9, 1, 0], [0.4, 0, 1]])
    model = {"kind": "quadratic", "names": list("abc"), "estimate": [7, 5, 20], "covariance": covariance.tolist()}
    with_a, with_b = (
        by_name(fit(None, {"model": model, "estimator": {"keep": [*pair], "exclude": [other]}}))["c"]
        for pair, other in (("ac", "b"), ("bc", "a"))
    )
    found = by_name(fit(None, {"model": model, "estimator": {"keep": ["c"]}}))["c"]
    assert not covers(with_a, with_b["estimate"])
    assert covers(found, with_a["estimate"]) and covers(found, with_b["estimate"])


def test_residual_checks_name_the_column_at_fault():
    rng = np.random.default_rng(0)
    white = rng.standard_normal(2001)
    residuals = np.array([white[1:], white[1:] + 0.4 * white[:-1], rng.standard_t(4, 2000)])
    checks, _ = residual_checks(["fine", "smooth", "wild"], residuals)
    assert checks["whiteness"].values["columns"] == ["smooth"]
    assert checks["normality"].values["columns"] == ["wild"]


def test_a_term_that_was_probably_missed_widens_the_interval_towards_its_fit():
    """b falls short of its threshold and resembles a. Only where others pass narrowly is b likely to be true."""
    information = np.eye(12)
    information[0, 1] = information[1, 0] = 0.6

    def lower_limit(others):
        estimate = [20, 2.5, *[others] * 5, *[0] * 5]
        model = {"kind": "quadratic", "names": list("abcdefghijkl"), "estimate": estimate}
        result = fit(None, {"model": model | {"covariance": np.linalg.inv(information).tolist()}})
        assert "b" not in result["support"]
        return by_name(result)["a"]["ci"][0]

    with_b, without_b = 20 - 1.96 / 0.8, 21.5 - 1.96
    assert with_b < lower_limit(others=3.5) < lower_limit(others=15) - 0.3 < without_b
