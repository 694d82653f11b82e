"""Intervals that keep their level after selection, and become Wald's where the evidence is clear."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from driftfit.core.arrays import Matrix, Vector
from driftfit.core.selection.choice import Rivalry

_BISECTIONS = 30
# This far above its threshold, a term would have been selected whatever the noise had been.
_CLEAR_MARGIN = 7.0


@dataclass(frozen=True)
class Intervals:
    limits: Matrix
    """Estimates × (lower, upper)."""
    p_values: Vector


def wald(estimate: Vector, std_error: Vector, dof: Vector | float, level: float) -> Intervals:
    """Theorem 2.6 of the first paper, with Student's quantile where the variance is itself estimated."""
    half = -special.stdtrit(dof, (1 - level) / 2) * std_error
    return Intervals(np.column_stack([estimate - half, estimate + half]), _tail(dof, _ratio(estimate, std_error)))


def selective(estimate: Vector, std_error: Vector, dof: Vector | float, thresholds: Vector, level: float) -> Intervals:
    """Given that its ratio passed a threshold, an estimate is a truncated normal. This inverts that distribution.

    Only the limit nearer zero moves. The other would move inwards, past the estimate itself; it stays where it is.
    """
    plain, ratio = wald(estimate, std_error, dof, level), _ratio(estimate, std_error)
    thresholds = np.minimum(thresholds, ratio)
    widening = np.broadcast_to(special.stdtrit(dof, (1 - level) / 2) / special.ndtri((1 - level) / 2), ratio.shape)
    near = np.flatnonzero((thresholds > 0) & (ratio < thresholds + _CLEAR_MARGIN * widening))
    inner = _inner_limit(ratio[near] / widening[near], thresholds[near] / widening[near], (1 - level) / 2)
    limits = plain.limits.copy()
    limits[near, (estimate[near] < 0).astype(int)] = np.sign(estimate[near]) * inner * widening[near] * std_error[near]
    return Intervals(limits, np.minimum(plain.p_values / np.maximum(_tail(dof, thresholds), 1e-300), 1))


def across_rivals(rivalry: Rivalry, level: float) -> tuple[Matrix, Vector, Vector]:
    """For each term of the chosen support: the central interval of its estimates, mixed over the rival supports by
    their weights; the weight of the supports that do without it; and the mixture's share at or beyond zero."""
    chosen = np.flatnonzero(rivalry.std_errors[0])
    estimates, errors = rivalry.estimates[:, chosen, None], rivalry.std_errors[:, chosen, None]
    spreads = np.where(errors > 0, errors, 1e-9 * errors[0])
    tails = np.array([1 - level, 1 + level]) / 2
    quantiles = estimates + special.ndtri(tails) * errors
    low, high = quantiles.min(axis=0), quantiles.max(axis=0)
    for _ in range(_BISECTIONS // 2):
        middle = (low + high) / 2
        below = np.einsum("r,rjk->jk", rivalry.weights, special.ndtr((middle - estimates) / spreads)) < tails
        low, high = np.where(below, middle, low), np.where(below, high, middle)
    absent = errors[:, :, 0] == 0
    beyond = np.where(absent, 1, special.ndtr(-np.sign(estimates[0]) * estimates / spreads)[:, :, 0])
    return np.column_stack([low[:, 0], high[:, 1]]), rivalry.weights @ absent, rivalry.weights @ beyond


def _ratio(estimate: Vector, std_error: Vector) -> Vector:
    return np.abs(estimate) / np.where(std_error > 0, std_error, np.inf)


def _tail(dof: Vector | float, ratio: Vector) -> Vector:
    chance: Vector = 2 * special.stdtr(dof, -ratio)
    return chance


def _inner_limit(ratio: Vector, threshold: Vector, tail: float) -> Vector:
    """The mean μ at which P(Z > ratio, given |Z| > threshold) = tail, for Z normal with variance one."""
    high: Vector = ratio + special.ndtri(tail)
    low = np.minimum(high, 0) - 10
    for _ in range(_BISECTIONS if len(ratio) else 0):
        mean = (low + high) / 2
        selected = np.logaddexp(special.log_ndtr(mean - threshold), special.log_ndtr(-mean - threshold))
        below = special.log_ndtr(mean - ratio) - selected < np.log(tail)
        low, high = np.where(below, mean, low), np.where(below, high, mean)
    return high
