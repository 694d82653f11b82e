"""Where the loss is far from quadratic, its profile says how much further an interval must reach."""

from dataclasses import dataclass

import numpy as np

from driftfit.core.arrays import Matrix
from driftfit.core.models.likelihood.newton import minimize
from driftfit.core.models.likelihood.solution import Solution
from driftfit.core.models.likelihood.space import Space

# The loss is close to quadratic in a parameter that stands this many standard errors from zero.
_CLEAR = 6.0
_PLAUSIBLE_RATIO = 9.0
# Past the first widening, a parameter's own profile is too flat to say where it ends. Past the second, so is another's.
_MOST_OWN_WIDENING, _MOST_WIDENING = 1.6, 6.0


@dataclass(frozen=True)
class Skewness:
    widening: Matrix
    """For each parameter, how many times further than Wald's its interval reaches, below and above."""
    unbounded: dict[int, int]
    """The parameters whose interval has no end in sight, each with the loose parameter to blame."""


def skewness(solution: Solution, space: Space) -> Skewness:
    """Each loose parameter that shares a term with others is moved by two standard errors, and the rest are refitted.

    The quadratic says that no parameter can then have moved by more standard errors than the root of the likelihood
    ratio. Scales are measured in their logarithms, as their intervals are.
    """
    structure, theta, regular = space.structure, solution.theta, solution.regular
    errors, widening = np.sqrt(solution.covariance.diagonal()), np.ones((len(theta), 2))
    unbounded: dict[int, int] = {}
    for position, index in enumerate(regular.tolist()):
        nonlinear = index in structure.dependants_of or (structure.dependants[index] and not structure.linear[index])
        if not nonlinear or abs(theta[index]) > _CLEAR * errors[position]:
            continue
        free = solution.free & ~solution.undetermined & (np.arange(len(theta)) != index)
        # Towards zero it stops short, for its term changes in kind there.
        for shift in (2 * errors[position], -min(2 * errors[position], 0.9 * abs(theta[index]))):
            start = theta.copy()
            start[index] += shift * np.sign(theta[index])
            profile = minimize(
                solution.likelihood, np.where(solution.free, space.clip(start), theta), free, space, 0.1, 20
            )
            ratio = 2 * (profile.expansion.value - solution.value)
            if not ratio < _PLAUSIBLE_RATIO:
                continue
            with np.errstate(all="ignore"):
                moves = np.where(structure.essential, theta * np.log(profile.theta / theta), profile.theta - theta)
            reach, sides = np.abs(moves[regular]) / errors / np.sqrt(max(ratio, 1)), (moves[regular] > 0).astype(int)
            widening[regular, sides] = np.fmax(widening[regular, sides], reach)
            most = _MOST_OWN_WIDENING if reach[position] > _MOST_OWN_WIDENING else _MOST_WIDENING
            unbounded |= dict.fromkeys(regular[reach > most].tolist(), index)
    return Skewness(widening, unbounded)
