"""Checks a covariance matrix, and minimises its quadratic on a support."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from driftfit.core.arrays import Indices, Matrix, Vector
from driftfit.core.errors import InputError
from driftfit.core.factorisation import Spectrum
from driftfit.core.loss import Block, Loss, Shortlist
from driftfit.core.models.contract import FitDescription, Model, Pilot, Refit, Task
from driftfit.core.process import Dictionary, Field, Process
from driftfit.core.process.parameters import Parameters
from driftfit.core.spec.quadratic import QuadraticModel

# In units of correlation. A matrix printed to three digits differs from its transpose by less.
_ROUNDING = 0.01
_LEAST_EIGENVALUE = 1e-13
_EXTREME = 1e100


def read(task: Task) -> "GivenEstimate":
    assert isinstance(task.spec, QuadraticModel)
    process = Process(dictionary=Dictionary((), shared=tuple(Field(name, {}) for name in task.spec.names)))
    return GivenEstimate(task=task, process=process, parameters=Parameters.of(process), spec=task.spec)


@dataclass(frozen=True, kw_only=True, eq=False)
class GivenEstimate(Model["QuadraticPilot"]):
    spec: QuadraticModel

    def pilot(self, shortlists: Sequence[Shortlist], earlier: "QuadraticPilot | None") -> "QuadraticPilot":
        names, estimate = self.spec.names, np.array(self.spec.estimate)
        spread, correlation = _standardised(np.array(self.spec.covariance), names)
        if (huge := np.abs(estimate) > _EXTREME * spread).any():
            raise InputError(f"The estimate of {names[huge.argmax()]!r} is over 1e100 standard errors; check it.")
        precision = _inverse(correlation, names)
        return QuadraticPilot(self, spread, precision, precision @ (estimate / spread))


@dataclass(frozen=True, eq=False)
class QuadraticPilot(Pilot):
    """`precision` and `target` are in units of the standard errors, `spread`."""

    model: GivenEstimate
    spread: Vector
    precision: Matrix
    target: Vector

    @cached_property
    def loss(self) -> Loss:
        spread = self.spread
        whole = Block(np.arange(len(spread)), self.precision / spread / spread[:, None], self.target / spread)
        return [whole.restricted(np.flatnonzero(self.parameters.allowed))]

    def sample_sizes(self) -> tuple[Vector, float]:
        if (size := self.model.spec.sample_size) is None:
            raise InputError(
                "The tunings `bic` and `rate` depend on the number of observations behind the estimate. "
                "Give it as `model.sample_size`, or use `error_control`, `fdr`, `aic` or a number."
            )
        return np.full(len(self.spread), float(size)), size

    def folds(self) -> Sequence[Loss]:
        raise InputError(
            "Cross-validation needs data, and a `quadratic` model has none. Use a `tuning` other than `cv`, "
            "such as `error_control`, and a `pre_estimator` other than `lasso`."
        )

    def refit(self, support: Indices) -> Refit:
        inverse, spread = np.linalg.inv(self.precision[np.ix_(support, support)]), self.spread[support]
        covariance = (inverse + inverse.T) / 2 * spread * spread[:, None]
        estimate = inverse @ self.target[support] * spread
        return Refit(support, estimate, np.sqrt(np.diag(covariance)), lambda at: covariance[np.ix_(at, at)])

    def describe(self, refit: Refit, reported: Vector, level: float) -> FitDescription:
        spec, values = self.model.spec, zip(refit.indices, reported, strict=True)
        equations = [f"{spec.names[index]} = {value:.4g}" for index, value in values if value]
        return FitDescription(equations, settings={"sample_size": spec.sample_size})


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
