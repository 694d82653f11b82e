"""Fits of every kind, made once."""

from functools import cache

import numpy as np

from driftfit.core.fitting import run_fit
from driftfit.core.result.fit import Coefficient
from driftfit.core.spec.fit import FitRequest
from driftfit.core.tables import as_table
from tests.jobs import driven_pair

ODD_NAMES = ['<script>alert("x")</script> $\\frac{$', "=SUM(A1) [bold]価格 & {{7*7}}"]


def fit_of(table=None, **request):
    return run_fit(None if table is None else as_table(table), FitRequest.model_validate(request))


def quadratic(names=("a", "b", "c"), **estimator):
    model = {"kind": "quadratic", "names": names, "estimate": [1, 0.01, -3], "covariance": (np.eye(3) / 100).tolist()}
    return fit_of(model=model | {"sample_size": 100}, estimator=estimator)


def changed(fit, **fields):
    return fit.model_copy(update={"result": fit.result.model_copy(update=fields)})


def _simulated(preset, horizon, **request):
    return fit_of(data={"simulation": {"preset": preset, "horizon": horizon, "seed": 1}}, **request)


def _counted_pair():
    pair = driven_pair()
    return pair.with_columns(events=np.random.default_rng(0).poisson(0.2 * np.exp(pair["x"].to_numpy())))


def _large(size=1000):
    """A small fit, widened by hand: it is the page that is under test."""
    fit, names = example("pair"), [f"v{i}" for i in range(size)]
    terms = [f"{name}:{names[(i * step) % size]}" for i, name in enumerate(names) for step in (1, 7) if i or step == 1]
    terms = list(dict.fromkeys(terms))
    return changed(
        fit,
        support=terms,
        coefficients=[Coefficient(name=name, estimate=-1, std_error=0.1, ci=[-1.2, -0.8]) for name in terms],
        equations=[f"d{name} = (-1*{name}) dt + 1.00 dW" for name in names],
        data=fit.result.data.model_copy(update={"columns": names}),
    )


_SDE = {"kind": "sde", "drift": {"y": "a*x - b*y"}, "diffusion": {"y": "s"}}
EXAMPLES = {
    "pair": lambda: fit_of(driven_pair(), contrasts={"sum": {"y:x": 1, "y:y": 1}}, include=["debiased"]),
    "odd": lambda: fit_of(driven_pair().rename(dict(zip("xy", ODD_NAMES, strict=True)))),
    "empty": lambda: fit_of({"walk": np.random.default_rng(0).standard_normal(300).cumsum()}),
    "null": lambda: fit_of(driven_pair().with_columns(white=np.random.default_rng(1).normal(size=len(driven_pair())))),
    "shared": lambda: fit_of(
        driven_pair(), model={"shared": ["-self", {"y": "x"}], "polynomial": None}, estimator={"tuning": "bic"}
    ),
    "sde": lambda: fit_of(driven_pair(), model=_SDE),
    "cox": lambda: fit_of(_counted_pair(), model={"kind": "cox", "counts": "events"}),
    "hawkes": lambda: _simulated({"name": "hawkes", "variables": 3}, 800),
    "quadratic": quadratic,
    "large": _large,
}


@cache
def example(name):
    return EXAMPLES[name]()
