"""The penalties λ Σ wⱼ|xⱼ|^q on one problem, a class for each way of minimising them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from driftfit.core.arrays import Indices, Mask, Matrix, Vector
from driftfit.core.selection.bridge import shrink, solve_bridge
from driftfit.core.selection.lasso import lasso_path, optimality_residual
from driftfit.core.selection.problem import Problem, ridge, standard_errors
from driftfit.core.spec.estimator import Estimator

_OPTIMAL = 1e-7
_POINTS_A_DECADE = 12
# Below this many standard errors, a penalty no longer changes anything that the data could tell.
_FAINTEST_PENALTY = 0.02
# A search starts from the path at these multiples of the λ whose threshold is the one wanted.
_STARTS = np.array([10, 1, 0.1, 0.01])


@dataclass(frozen=True)
class Minimum:
    standard: Vector
    converged: bool = True
    is_global: bool = True


@dataclass(frozen=True)
class Penalty(ABC):
    """The weights are wⱼ = |θ̃ⱼ|^-γ, with θ̃ the `first` estimate. A strength is a value of λ."""

    problem: Problem
    q: float
    gamma: float
    first: Vector
    unit: Vector
    """Of each term, in the standard form: that in which θ and θ̃ are measured."""
    weights: Vector

    @classmethod
    def on(cls, problem: Problem, q: float, gamma: float, first: Vector, in_user_units: bool) -> Self:
        unit = problem.units if in_user_units else cls._standard_unit(problem)
        with np.errstate(divide="ignore", over="ignore"):
            weights = problem.factors * np.abs(first / unit) ** -gamma * unit**-q
        if gamma != 0:
            weights[first == 0] = np.inf
        return cls(problem, q, gamma, first, unit, weights)

    @abstractmethod
    def solve(self, strength: float, start: Vector | None = None, exhaustive: bool = True) -> Minimum: ...

    def path(self, strengths: Vector, most_terms: int) -> Matrix:
        """One solution for each of the falling `strengths`, ending early once more than `most_terms` are active."""
        rows = [np.zeros(len(self.weights))]
        for strength in strengths:
            row = self.solve(strength, rows[-1], exhaustive=False).standard
            if np.count_nonzero(row) > most_terms:
                break
            rows.append(row)
        return np.array(rows)[1:]

    def largest_strength(self) -> float:
        """About that at which the first term enters."""
        return float((np.abs(self.problem.target) ** (2 - self.q) / self.weights).max(initial=0))

    def shrunk(self, chosen: Indices, needed: float) -> Vector:
        """The penalised estimate on the chosen terms, with that λ lowered until none of them vanishes."""
        weights = np.full(len(self.weights), np.inf)
        # The search can add a term that the pre-estimate left out.
        weights[chosen] = np.where(self.weights[chosen] < np.inf, self.weights[chosen], 1.0)
        restricted, strength = replace(self, weights=weights), self._matching_strength(needed)
        for _ in range(60):
            standard = restricted.solve(strength, exhaustive=False).standard
            if standard[chosen].all():
                break
            strength /= 2
        return standard

    @staticmethod
    def _standard_unit(problem: Problem) -> Vector:
        return np.ones(len(problem.target))

    def _matching_strength(self, needed: float) -> float:
        """About that at which a lone term needs so many standard errors."""
        return float(needed ** (2 - self.q + self.gamma))

    def _strengths(self, strength: float) -> Vector:
        """On each term. An excluded one stays so at λ = 0."""
        return np.multiply(strength, self.weights, out=self.weights.copy(), where=self.weights < np.inf)


class Lasso(Penalty):
    """q = 1: convex, with a path that is followed exactly."""

    def solve(self, strength: float, start: Vector | None = None, exhaustive: bool = True) -> Minimum:
        standard = np.zeros(len(self.weights))
        if not (self.weights < np.inf).any():
            return Minimum(standard)
        for row in self.path(np.array([strength]), len(standard)):
            standard = row
        breach = optimality_residual(self.problem.correlation, self.problem.target, self._strengths(strength), standard)
        return Minimum(standard, breach < _OPTIMAL)

    def path(self, strengths: Vector, most_terms: int) -> Matrix:
        return lasso_path(self.problem.correlation, self.problem.target, self.weights, strengths, most_terms)


class Bridge(Penalty):
    """q < 1: almost every support has a local minimum, so the start matters."""

    def solve(self, strength: float, start: Vector | None = None, exhaustive: bool = True) -> Minimum:
        standard, allowed = np.zeros(len(self.weights)), np.flatnonzero(self.weights < np.inf)
        if not len(allowed):
            return Minimum(standard)
        found = solve_bridge(
            self.problem.correlation[allowed[:, None], allowed],
            self.problem.target[allowed],
            strength * self.weights[allowed],
            self.q,
            [(self.first if start is None else start)[allowed]],
            exhaustive,
        )
        standard[allowed] = found.theta
        return Minimum(standard, found.converged, found.is_global)


class Separable(Penalty):
    """The P-O estimator. The loss is replaced by ½‖θ - θ̃‖², so each term is decided alone and nothing is searched."""

    def solve(self, strength: float, start: Vector | None = None, exhaustive: bool = True) -> Minimum:
        return Minimum(shrink(self.first, self._strengths(strength) * self.unit**2, self.q))

    def largest_strength(self) -> float:
        return float((np.abs(self.first) ** (2 - self.q) / self.unit**2 / self.weights).max(initial=0))

    @staticmethod
    def _standard_unit(problem: Problem) -> Vector:
        return standard_errors(problem)


def path_starts(problem: Problem, charges: Vector) -> Mask:
    """Supports on the adaptive Lasso's path, round the λ that matches these charges."""
    needed = np.sqrt(np.maximum(charges, 1)).mean() if len(charges) else 1.0
    return Lasso.on(problem, 1.0, 1.0, ridge(problem), False).path(_STARTS * needed**2, len(charges)).astype(bool)


def penalty_class(estimator: Estimator) -> type[Penalty]:
    return Separable if estimator.method == "po" else Lasso if estimator.exponent == 1 else Bridge


def strength_grid(penalties: Sequence[Penalty]) -> Vector:
    """Falling values of λ, from where every term is out to where the penalty is too faint to matter."""
    weights = np.concatenate([each.weights for each in penalties])
    top = 1.001 * max(each.largest_strength() for each in penalties)
    if top == 0:
        return np.ones(1)
    bottom = min(_FAINTEST_PENALTY / float(np.median(weights[weights < np.inf])), top / 100)
    return np.geomspace(top, bottom, min(int(_POINTS_A_DECADE * np.log10(top / bottom)), 150))
