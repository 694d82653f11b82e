"""The likelihood of counts whose covariates move from one row to the next, and the bias that it leaves."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np

from driftfit.core.arrays import Indices, Vector
from driftfit.core.extensions.held_inputs import EVIDENT, Responses
from driftfit.core.models.cox.intervals import CountedIntervals
from driftfit.core.models.cox.poisson import Poisson
from driftfit.core.models.likelihood import Solution
from driftfit.core.sampling.steps import persistence


@dataclass(frozen=True)
class Movement:
    """The covariates that move between rows."""

    covariates: Indices = field(default_factory=lambda: np.zeros(0, np.int64))
    bias: float = 0.0
    """About the most that interpolating one of them leaves in its coefficient, in standard errors."""

    @property
    def is_resolved(self) -> bool:
        return self.bias <= 1


@np.errstate(all="ignore")
def interpolated(likelihood: Poisson, theta: Vector, moving: Indices) -> Poisson:
    """With the `moving` covariates on a straight line between their rows."""
    intervals = likelihood.intervals

    def at(phase: Vector | float, exposure: Vector) -> Poisson:
        covariates = intervals.covariates.copy()
        covariates[moving] += phase * intervals.changes[moving]
        return likelihood.on(replace(intervals, covariates=covariates, exposure=exposure))

    # A path strays from that line, which raises a convex intensity. For a diffusion the trapezoid rule has it right.
    first, middle, last = (at(phase, intervals.length).means(theta) for phase in (0.0, 0.5, 1.0))
    ratio = np.nan_to_num((first + last) / (2 * middle), nan=1.0)
    return at(intervals.phase, intervals.length * np.clip(ratio, 0.5, 2))


@np.errstate(all="ignore")
def responses_of(likelihood: Poisson, solution: Solution) -> Responses:
    """For every covariate, from the optimum with all of them held."""
    means, fitted = likelihood.means(solution.theta), len(solution.regular)
    residuals, weights = likelihood.intervals.counts - means, likelihood.information_weights(means)
    size = fitted + len(likelihood.intervals.names)
    score, (gram, squares) = np.zeros(size), np.zeros((2, size, size))
    for rows in likelihood.chunks():
        slopes = likelihood.log_slopes(solution.theta, rows)[solution.regular]
        terms = np.vstack([slopes, likelihood.log_changes(solution.theta, rows)])
        score += terms @ residuals[rows]
        for total, factor in ((gram, np.sqrt(weights[rows])), (squares, residuals[rows])):
            weighted = terms * factor
            total += weighted @ weighted.T
    return Responses.beyond(fitted, score, gram, squares)


def movement_of(intervals: CountedIntervals, held: Collection[str], responses: Responses) -> Movement:
    moving, z = np.flatnonzero([name not in held for name in intervals.names]), np.divide(*responses.estimates)
    biases = (_remaining_bias(intervals, each, z[each]) for each in moving.tolist() if z[each] > EVIDENT)
    return Movement(moving, max(biases, default=0.0))


def _remaining_bias(intervals: CountedIntervals, covariate: int, change_z: float) -> float:
    """For a covariate that relaxes by x in a step, the mean of its ends overstates its average by x/2 / tanh(x/2)."""
    lost = min(1 - persistence(intervals.covariates[covariate], intervals.changes[covariate]), 0.99)
    half = -np.log1p(-lost) / 2
    # The covariate's own z follows from that of half its change, which has lost/2 of its variance.
    return float((1 - np.tanh(half) / half) * change_z * np.sqrt(2 / lost))
