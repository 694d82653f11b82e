"""What true terms that were too weak to be selected may have done to the estimates of those that were."""

import numpy as np
from scipy import special

from driftfit.core.arrays import Vector
from driftfit.core.selection.problem import Problem
from driftfit.core.selection.search import Candidate

_NARROWLY = 1.5


def narrow_passes(chosen: Candidate, needed: Vector) -> int:
    """About as many true terms fall narrowly short of their threshold as pass it narrowly."""
    ratios = np.abs(chosen.estimate) / np.sqrt(chosen.covariance.diagonal())
    return int(np.count_nonzero(ratios < needed[chosen.positions] + _NARROWLY))


def omission_effects(problem: Problem, chosen: Candidate, needed: Vector, share: float) -> tuple[Vector, Vector]:
    """The posterior mean and standard deviation of the change in each chosen estimate, were all true terms put in.

    Before the data, each other term is true with chance `share`, and then normal with about its threshold's size.
    """
    rows = problem.correlation[chosen.positions]
    loadings = chosen.covariance @ rows
    slopes, rests = problem.target - chosen.estimate @ rows, np.maximum(1 - (rows * loadings).sum(axis=0), 0)
    variances = needed**2 / (1 + needed**2 * rests)
    means = slopes * variances
    chances = special.expit(special.logit(share) + (slopes * means - np.log1p(needed**2 * rests)) / 2)
    chances[chosen.positions] = 0
    spreads = np.sqrt(loadings**2 @ (chances * (variances + (1 - chances) * means**2)))
    units = problem.units[chosen.positions]
    return -loadings @ (chances * means) / units, spreads / units
