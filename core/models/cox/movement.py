"""Whether covariates hold from one row to the next or move in between, and the likelihood for those that move.

Holding a covariate that moves shrinks its coefficient, and credits the rest to whatever drives that covariate. The
counts tell the two cases apart: only if it moves do they follow its change towards the next row.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from driftfit.core.arrays import Indices, Matrix, Vector
from driftfit.core.factorisation import pseudo_inverse
from driftfit.core.models.cox.intervals import CountedIntervals
from driftfit.core.models.cox.poisson import Poisson
from driftfit.core.models.likelihood import Solution

_EVIDENT, _DOUBT = 3.0, 2.5
# The counts' response to a change, over what the fit expects: 0 if held, and from 1 to 2 as the steps grow coarse.
# A covariate that the events themselves push, such as a past count, seems to have a response far outside that.
_LEAST_RESPONSE, _MOST_RESPONSE = 0.5, 2.0
_COLLINEAR = 1e-8


@dataclass(frozen=True)
class Movement:
    """The covariates that move between rows."""

    covariates: Indices = field(default_factory=lambda: np.zeros(0, np.int64))
    bias: float = 0.0
    """About the most that interpolating one of them leaves in its coefficient, in standard errors."""

    @property
    def is_resolved(self) -> bool:
        return self.bias <= 1


def find_movement(likelihood: Poisson, held: Solution) -> Movement:
    """The covariates that could be moving, if together they evidently are. `held` is the optimum with all held."""
    covariates, score, curvature, variance = _response_to_changes(likelihood, held)
    inverse = np.linalg.inv(curvature + _COLLINEAR * np.diag(curvature.diagonal()))
    response, errors = inverse @ score, np.sqrt(np.abs(np.einsum("ij,ji->i", inverse @ variance, inverse)))
    could = (response + _DOUBT * errors > _LEAST_RESPONSE) & (response - _DOUBT * errors < _MOST_RESPONSE)
    needed = max(_EVIDENT * np.sqrt(abs(could @ variance @ could)), _LEAST_RESPONSE * (could @ curvature @ could))
    if not could @ score > needed:
        return Movement()
    clear = np.flatnonzero(could & (response > _EVIDENT * errors))
    biases = (_remaining_bias(likelihood.intervals, covariates[j], response[j] / errors[j]) for j in clear)
    return Movement(covariates[could], max(biases, default=0.0))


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
def _response_to_changes(likelihood: Poisson, held: Solution) -> tuple[Indices, Vector, Matrix, Matrix]:
    """The covariates whose changes say something new, and those changes' score, its slope and its variance."""
    means, fitted = likelihood.means(held.theta), len(held.regular)
    residuals, weights = likelihood.intervals.counts - means, likelihood.information_weights(means)
    size = fitted + len(likelihood.intervals.names)
    score, (gram, squares) = np.zeros(size), np.zeros((2, size, size))
    for rows in likelihood.chunks():
        slopes = likelihood.log_slopes(held.theta, rows)[held.regular]
        terms = np.vstack([slopes, likelihood.log_changes(held.theta, rows)])
        score += terms @ residuals[rows]
        for total, factor in ((gram, np.sqrt(weights[rows])), (squares, residuals[rows])):
            weighted = terms * factor
            total += weighted @ weighted.T
    beyond = np.hstack([-gram[fitted:, :fitted] @ pseudo_inverse(gram[:fitted, :fitted]), np.eye(size - fitted)])
    new = np.flatnonzero(((beyond @ gram) * beyond).sum(axis=1) > _COLLINEAR * gram.diagonal()[fitted:])
    beyond = beyond[new]
    return new, beyond @ score, beyond @ gram @ beyond.T, beyond @ squares @ beyond.T


def _remaining_bias(intervals: CountedIntervals, covariate: int, change_z: float) -> float:
    """For a covariate that relaxes by x in a step, the mean of its ends overstates its average by x/2 / tanh(x/2)."""
    spread = max(intervals.covariates[covariate].var(), 1e-300)
    lost = min(np.mean(intervals.changes[covariate] ** 2) / (2 * spread), 0.99)
    half = -np.log1p(-lost) / 2
    # The covariate's own z follows from that of half its change, which has lost/2 of its variance.
    return float((1 - np.tanh(half) / half) * change_z * np.sqrt(2 / lost))
