import json

import numpy as np
import pytest

from driftfit.core import fit
from tests.documents import code_blocks, run_python

NAMES = ["a", "b", "c", "d"]


def request(estimate, covariance, names=NAMES, sample_size=None, **estimator):
    model = {"kind": "quadratic", "names": names, "estimate": list(estimate), "sample_size": sample_size}
    return {"model": {**model, "covariance": np.asarray(covariance).tolist()}, "estimator": estimator}


@pytest.fixture
def regression():
    rng = np.random.default_rng(0)
    design = rng.standard_normal((200, 4)) + rng.standard_normal((200, 1))
    response = design @ [1, 0, -0.7, 0] + rng.standard_normal(200)
    return design, response, np.linalg.lstsq(design, response)[0], np.linalg.inv(design.T @ design)


@pytest.mark.parametrize("units", [np.ones(4), 10.0 ** np.array([-20, 5, 20, 0])])
def test_the_refit_is_least_squares_on_the_support_in_any_units(regression, units):
    design, response, estimate, covariance = regression
    result = fit(None, request(estimate * units, covariance * np.outer(units, units)))
    kept = design[:, [0, 2]]
    assert result["support"] == ["a", "c"]
    found = np.array([[c["estimate"], c["std_error"]] for c in result["coefficients"]]).T / units[[0, 2]]
    assert found[0] == pytest.approx(np.linalg.lstsq(kept, response)[0])
    assert found[1] == pytest.approx(np.sqrt(np.diag(np.linalg.inv(kept.T @ kept))))


def test_a_fixed_penalty_has_the_scale_of_the_paper():
    # (θ - 3)²/4 + λ|θ|/3 is least at 3 - 2λ/3.
    result = fit(None, request([3.0], [[4.0]], ["a"], tuning=1.5, refit=False))
    assert result["coefficients"][0]["estimate"] == pytest.approx(2)


def test_exclude_and_keep(regression):
    assert fit(None, request(*regression[2:], exclude=["a", "d"], keep=["b"]))["support"] == ["b", "c"]


def test_rounding_by_another_program_is_no_asymmetry(regression):
    estimate, covariance = regression[2:]
    printed = np.where(np.tri(4), covariance, np.vectorize(lambda value: float(f"{value:.3g}"))(covariance))
    assert fit(None, request(estimate, printed))["support"] == ["a", "c"]


@pytest.mark.parametrize("tuning", ["bic", "rate"])
def test_two_tunings_need_a_sample_size(regression, tuning):
    with pytest.raises(ValueError, match="sample_size"):
        fit(None, request(*regression[2:], tuning=tuning))
    assert fit(None, request(*regression[2:], sample_size=200, tuning=tuning))["support"] == ["a", "c"]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (request([1, 2], np.eye(2), ["a", "a"]), "'a' stands 2 times"),
        (request([1], np.eye(2), ["a", "b"]), "1 values for 2"),
        (request([1, 2], np.ones((1, 2)), ["a", "b"]), "1 rows for 2"),
        (request([1, 2], np.ones((2, 1)), ["a", "b"]), "row of 'a'"),
        (request([1, 2], [[1, 0], [0, 0]], ["a", "b"]), "variance of 'b'"),
        (request([1, 2], [[1e-20, 0], [5e-21, 1e-20]], ["a", "b"]), "not symmetric"),
        (request([1, 2, 3], [[1, 0, 0], [0, 1, 2e9], [0, 2e9, 4e18]], ["a", "b", "c"]), "combination of 'b', 'c'"),
        (request([1, 2], np.eye(2), ["a", "b"], tuning="cv"), "needs data"),
    ],
)
def test_bad_input_is_named(spec, message):
    with pytest.raises(ValueError, match=message):
        fit(None, spec)


def test_the_examples_in_the_docs():
    result = fit(spec=json.loads(*code_blocks("quadratic.md", "json")))
    assert result["support"] == ["age", "dose"]
    assert result["coefficients"][0]["estimate"] == pytest.approx(0.552)

    example = run_python("quadratic.md")
    refitted = example["full"].fit(example["design"][:, [0, 1, 3]], example["outcome"]).coef_[0]
    assert [each["estimate"] for each in example["result"]["coefficients"]] == pytest.approx(refitted, abs=0.005)
