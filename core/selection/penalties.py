"""Penalised estimators on one problem: their weights, and their solutions as λ falls."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from driftfit.core.arrays import Matrix, Vector
from driftfit.core.factorisation import pseudo_inverse
from driftfit.core.selection.bridge import bridge_threshold, shrink, solve_bridge
from driftfit.core.selection.lasso import lasso_path, optimality_residual
from driftfit.core.selection.pre_estimates import standard_errors
from driftfit.core.selection.problem import Problem

_OPTIMAL = 1e-7
_POINTS_A_DECADE = 12
# Below this many standard errors, a penalty no longer changes anything that the data could tell.
_FAINTEST_PENALTY = 0.02


@dataclass(frozen=True)
class Minimum:
    standard: Vector
    converged: bool = True
    is_global: bool = True


@dataclass(frozen=True)
class Penalty:
    """Σ wⱼ|θⱼ|^q with wⱼ = |θ̃ⱼ|^-γ, where θ is in standard errors, or in the user's own units if `in_user_units`.

    With `separable` the loss is replaced by ½‖θ - θ̃‖², as for the P-O estimator.
    """

    q: float
    gamma: float
    pre_estimate: Callable[[Problem], Vector]
    in_user_units: bool = False
    separable: bool = False

    def on(self, problem: Problem) -> "Penalized":
        first = self.pre_estimate(problem)
        if self.in_user_units:
            unit = problem.units
        else:
            unit = standard_errors(problem) if self.separable else np.ones(len(first))
        with np.errstate(divide="ignore", over="ignore"):
            weights = problem.factors * np.abs(first / unit) ** -self.gamma * unit**-self.q
        if self.gamma != 0:
            weights[first == 0] = np.inf
        return Penalized(problem, self.q, weights, first, unit if self.separable else None)


@dataclass(frozen=True)
class Penalized:
    """A problem with the penalty λ Σ weightsⱼ |xⱼ|^q."""

    problem: Problem
    q: float
    weights: Vector
    first: Vector
    separable_unit: Vector | None

    def largest_penalty(self) -> float:
        """About the λ at which the first term enters."""
        if self.separable_unit is None:
            entries = np.abs(self.problem.target) ** (2 - self.q)
        else:
            entries = np.abs(self.first) ** (2 - self.q) / self.separable_unit**2
        return float((entries / self.weights).max(initial=0))

    def path(self, penalties: Vector, most_terms: int) -> Matrix:
        """One solution for each of the falling `penalties`, ending early once more than `most_terms` are active."""
        if self.q == 1 and self.separable_unit is None:
            return lasso_path(self.problem.correlation, self.problem.target, self.weights, penalties, most_terms)
        rows = [np.zeros(len(self.weights))]
        for penalty in penalties:
            row = self.solve(penalty, rows[-1], exhaustive=False).standard
            if np.count_nonzero(row) > most_terms:
                break
            rows.append(row)
        return np.array(rows)[1:]

    def solve(self, penalty: float, start: Vector | None = None, exhaustive: bool = True) -> Minimum:
        correlation, target = self.problem.correlation, self.problem.target
        allowed = np.flatnonzero(self.weights < np.inf)
        strengths = np.full(len(target), np.inf)
        strengths[allowed] = penalty * self.weights[allowed]
        standard = np.zeros(len(target))
        if not len(allowed):
            return Minimum(standard)
        if self.separable_unit is not None:
            standard[allowed] = shrink(self.first[allowed], (strengths * self.separable_unit**2)[allowed], self.q)
            return Minimum(standard)
        if self.q == 1:
            for row in lasso_path(correlation, target, self.weights, np.array([penalty]), len(target)):
                standard = row
            return Minimum(standard, optimality_residual(correlation, target, strengths, standard) < _OPTIMAL)
        found = solve_bridge(
            correlation[allowed[:, None], allowed],
            target[allowed],
            strengths[allowed],
            self.q,
            [(self.first if start is None else start)[allowed]],
            exhaustive,
        )
        standard[allowed] = found.theta
        return Minimum(standard, found.converged, found.is_global)

    def implied_thresholds(self, standard: Vector, penalty: float, gamma: float) -> Vector:
        """For each active term, the |z| at which this penalty would have removed it, with the others held in."""
        chosen = np.flatnonzero(standard)
        if self.separable_unit is None:
            covariance = pseudo_inverse(self.problem.correlation[chosen[:, None], chosen])
            errors, refitted = np.sqrt(covariance.diagonal()), covariance @ self.problem.target[chosen]
            strengths = penalty * self.weights[chosen] * errors**self.q
        else:
            errors, refitted = standard_errors(self.problem)[chosen], self.first[chosen]
            strengths = penalty * self.weights[chosen] * errors ** (self.q - 2) * self.separable_unit[chosen] ** 2
        # A smaller estimate would have had a larger weight, so solve for where the two meet.
        scaled = bridge_threshold(1.0, self.q) ** (2 - self.q) * strengths * np.abs(refitted / errors) ** gamma
        needed: Vector = scaled ** (1 / (2 - self.q + gamma))
        return needed


def penalty_grid(penalized: Sequence[Penalized]) -> Vector:
    """Falling values of λ, from where every term is out to where the penalty is too faint to matter."""
    weights = np.concatenate([each.weights for each in penalized])
    top = 1.001 * max(each.largest_penalty() for each in penalized)
    if top == 0:
        return np.ones(1)
    bottom = min(_FAINTEST_PENALTY / float(np.median(weights[weights < np.inf])), top / 100)
    return np.geomspace(top, bottom, min(int(_POINTS_A_DECADE * np.log10(top / bottom)), 150))
