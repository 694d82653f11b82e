"""Checks a covariance matrix, and minimises its quadratic on a support."""

from collections.abc import Sequence

import numpy as np

from driftfit.core.arrays import Indices, Matrix, Vector
from driftfit.core.errors import InputError
from driftfit.core.factorisation import Spectrum
from driftfit.core.loss import Block, Loss, Parameters
from driftfit.core.models.contract import FitDescription, Model, Refit, Task
from driftfit.core.process import Dictionary, Field, Process
from driftfit.core.spec.quadratic import QuadraticModel

# In units of correlation. A matrix printed to three digits differs from its transpose by less.
_ROUNDING = 0.01
_LEAST_EIGENVALUE = 1e-13
_EXTREME = 1e100


def read(task: Task) -> Model:
    spec, estimator = task.request.model, task.request.estimator
    assert isinstance(spec, QuadraticModel)
    if spec.sample_size is None and estimator.tuning in ("bic", "rate"):
        raise InputError(
            f"The tuning `{estimator.tuning}` depends on the number of observations behind the estimate. "
            "Give it as `model.sample_size`, or use `error_control`, `fdr`, `aic` or a number."
        )
    return _Quadratic(spec, estimator.exclude)


class _Quadratic(Model):
    def __init__(self, spec: QuadraticModel, exclude: Sequence[str]) -> None:
        size, estimate = len(spec.names), np.array(spec.estimate)
        spread, correlation = _standardised(np.array(spec.covariance), spec.names)
        if (huge := np.abs(estimate) > _EXTREME * spread).any():
            raise InputError(f"The estimate of {spec.names[huge.argmax()]!r} is over 1e100 standard errors; check it.")
        self._spec, self._spread = spec, spread
        self._precision = _inverse(correlation, spec.names)
        self._target = self._precision @ (estimate / spread)
        self.process = Process(dictionary=Dictionary((), shared=tuple(Field(name, {}) for name in spec.names)))
        none = np.zeros(size, dtype=bool)
        self.parameters = Parameters(self.process.names, none, none, none, np.full(size, spec.sample_size or np.nan))
        whole = Block(np.arange(size), self._precision / spread / spread[:, None], self._target / spread)
        self.loss = self.calibrated_loss = [whole.restricted(np.flatnonzero(~np.isin(spec.names, list(exclude))))]

    def folds(self) -> Sequence[Loss]:
        raise InputError(
            "Cross-validation needs data, and a `quadratic` model has none. Use a `tuning` other than `cv`, "
            "such as `error_control`, and a `pre_estimator` other than `lasso`."
        )

    def refit(self, support: Indices) -> Refit:
        inverse, spread = np.linalg.inv(self._precision[np.ix_(support, support)]), self._spread[support]
        covariance = (inverse + inverse.T) / 2 * spread * spread[:, None]
        estimate = inverse @ self._target[support] * spread
        return Refit(support, estimate, np.sqrt(np.diag(covariance)), lambda at: covariance[np.ix_(at, at)])

    def describe(self, refit: Refit, reported: Vector) -> FitDescription:
        values = zip(refit.indices, reported, strict=True)
        equations = [f"{self._spec.names[index]} = {value:.4g}" for index, value in values if value]
        return FitDescription(equations, settings={"sample_size": self._spec.sample_size})


def _standardised(covariance: Matrix, names: Sequence[str]) -> tuple[Vector, Matrix]:
    """Standard errors and correlations, on which every check is free of units."""
    variance = np.diag(covariance)
    if (bad := (variance < 1 / _EXTREME) | (variance > _EXTREME)).any():
        raise InputError(
            f"The variance of {names[int(bad.argmax())]!r}, on the diagonal of `covariance`, is {variance[bad][0]:g}, "
            "but must be positive, between 1e-100 and 1e100. Leave out parameters that were fixed."
        )
    spread = np.sqrt(variance)
    # Far past ±1 the exact value no longer matters, and it could overflow.
    correlation = np.clip(covariance, -2 * np.outer(spread, spread), 2 * np.outer(spread, spread))
    correlation /= np.outer(spread, spread)
    asymmetry = np.abs(correlation - correlation.T)
    i, j = divmod(int(asymmetry.argmax()), len(names))
    if asymmetry[i, j] > _ROUNDING:
        raise InputError(
            f"`covariance` is not symmetric: it has {covariance[i, j]:g} for {names[i]!r} with {names[j]!r}, but "
            f"{covariance[j, i]:g} the other way round. Give the full matrix, in the order of `names`."
        )
    return spread, (correlation + correlation.T) / 2


def _inverse(correlation: Matrix, names: Sequence[str]) -> Matrix:
    spectrum = Spectrum.of(correlation)
    if spectrum.values[0] <= _LEAST_EIGENVALUE * spectrum.values[-1]:
        shares = np.abs(spectrum.vectors[:, 0])
        involved = [names[j] for j in np.flatnonzero(shares > 0.3 * shares.max())[:6]]
        raise InputError(
            f"`covariance` is not positive definite: a combination of {', '.join(map(repr, involved))} has no positive "
            "variance. Export the matrix with all its digits, or leave out a parameter that the others determine."
        )
    return spectrum.inverse()
