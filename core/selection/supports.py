"""A weighted set of supports that stands for all of them, and what each says of every term.

The likeliest have their exact weights. Where the rest matter together, a seeded Gibbs sampler stands in for them.
"""

import math
from typing import NamedTuple

import numpy as np

from driftfit.core.arrays import Mask, Matrix, Vector, compiled, compiled_step
from driftfit.core.factorisation import COLLINEAR
from driftfit.core.loss import LARGE
from driftfit.core.selection.search import key_of, term_keys
from driftfit.core.selection.stepwise import (
    Landscape,
    Stepwise,
    bounds_change,
    bounds_cost,
    can_join,
    charge_of,
    empty_fit,
    flip,
    flip_change,
    move_to,
    without,
)

RATIOS = np.linspace(0, LARGE + 2, 4 * (LARGE + 2) + 1)
"""The values of |t| at which priors are worked out. Any larger one counts as the last."""

_SWEEPS = 256
# A share of the weight that so many sweeps could not tell from none.
_UNSEEN = 4 / _SWEEPS
# exp(-x/2) is nil beside one past this.
_NIL = 60.0


class Conditionals(NamedTuple):
    """Supports × terms: given which other terms are in, a term's log odds, and its estimate if it is in."""

    log_odds: Matrix
    means: Matrix
    errors: Matrix


class Marginals(NamedTuple):
    """For each term, over all supports. All but `log_odds` take it to be in."""

    log_odds: Vector
    ratios: Vector
    """The mean of |t|."""
    means: Vector
    errors: Vector
    profiles: Matrix
    """Terms × `RATIOS`: the shares of |t| at each. A look-alike is faint beside its rival and clear in its place."""


class Supports(NamedTuple):
    """The best comes first."""

    members: Mask
    weights: Vector
    conditionals: Conditionals
    marginals: Marginals

    @classmethod
    def of(cls, landscape: Landscape, members: Mask, weights: Vector) -> "Supports":
        """Averaging a term's odds given the others, in place of counting it, leaves little error from those missed."""
        weights = weights / weights.sum()
        found = Conditionals(*conditionals(landscape, members, np.zeros((0, len(landscape.target))))[:3])
        return cls(members, weights, found, Marginals(*_marginals(weights, *found)))

    def completed(self, landscape: Landscape, equations: int = 1) -> "Supports":
        """With a sample of the supports that it lacks, unless its own already show all the doubt that there is."""
        if _lacking(self.members, self.weights, self.marginals.log_odds) < _UNSEEN * equations:
            return self
        sample = _others(landscape, self.members, self.weights.cumsum(), np.random.default_rng(0))
        own = max(_SWEEPS - len(sample), 1) * self.weights
        return self.of(landscape, np.vstack([self.members, sample]), np.append(own, np.ones(len(sample))))


def warm_up() -> None:
    """The loops that only doubtful evidence reaches."""
    landscape, members = Landscape.plain(np.eye(2), np.ones(2), np.ones(2)), np.zeros((1, 2), bool)
    Supports.of(landscape, members, np.ones(1)).completed(landscape)
    minima(landscape, members, np.ones((1, 2)))


@compiled
def conditionals(landscape: Landscape, members: Mask, sums: Matrix) -> tuple[Matrix, Matrix, Matrix, Matrix, Matrix]:
    """The parts of `Conditionals`, and then the mean and the variance under each support of some weighted `sums`."""
    fit = empty_fit(landscape)
    log_odds, means, errors = np.zeros(members.shape), np.zeros(members.shape), np.ones(members.shape)
    sum_means, sum_variances = np.zeros((len(members), len(sums))), np.zeros((len(members), len(sums)))
    for row in range(len(members)):
        move_to(fit, landscape, members[row])
        cost = bounds_cost(fit, landscape)
        for term in range(len(fit.x)):
            change = flip_change(fit, landscape, term)
            change += bounds_change(fit, landscape, term, cost) if change < math.inf else 0.0
            if fit.inside[term]:
                mean, variance, change = fit.x[term], fit.covariance[term, term], -change
            elif change < math.inf:
                mean, variance = fit.slopes[term] / fit.rests[term], 1 / fit.rests[term]
            else:
                mean, variance = 0.0, 1.0
            log_odds[row, term] = -change / 2
            means[row, term], errors[row, term] = mean, math.sqrt(variance)
        for place in range(len(sums)):
            for one in fit.order[: fit.size[0]]:
                sum_means[row, place] += sums[place, one] * fit.x[one]
                for other in fit.order[: fit.size[0]]:
                    sum_variances[row, place] += sums[place, one] * fit.covariance[one, other] * sums[place, other]
    return log_odds, means, errors, sum_means, sum_variances


@compiled
def minima(landscape: Landscape, members: Mask, targets: Matrix) -> Matrix:
    """The best x on each support, for a target of its own."""
    fit, found = empty_fit(landscape), np.zeros(members.shape)
    for row in range(len(members)):
        move_to(fit, landscape, members[row])
        for one in fit.order[: fit.size[0]]:
            for other in fit.order[: fit.size[0]]:
                found[row, one] += fit.covariance[one, other] * targets[row, other]
    return found


@compiled_step
def _chance(log_odds: float) -> float:
    """It stays above zero, so that every average has some weight."""
    return 1 / (1 + math.exp(min(-log_odds, 700.0)))


@compiled
def _marginals(weights: Vector, log_odds: Matrix, means: Matrix, errors: Matrix) -> tuple[Vector, ...]:
    found, profiles = np.zeros((4, means.shape[1])), np.zeros((means.shape[1], len(RATIOS)))
    for term in range(means.shape[1]):
        present, absent, ratio, shift, square = 0.0, 0.0, 0.0, 0.0, 0.0
        for row in range(len(weights)):
            weight, gap = weights[row] * _chance(log_odds[row, term]), means[row, term] - means[0, term]
            present, absent = present + weight, absent + weights[row] * _chance(-log_odds[row, term])
            own = abs(means[row, term]) / errors[row, term]
            place = min(own, RATIOS[-1]) / RATIOS[1]
            below = min(int(place), len(RATIOS) - 2)
            profiles[term, below] += weight * (below + 1 - place)
            profiles[term, below + 1] += weight * (place - below)
            ratio += weight * own
            shift, square = shift + weight * gap, square + weight * (gap**2 + errors[row, term] ** 2)
        found[0, term], found[1, term] = math.log(present) - math.log(absent), ratio / present
        found[2, term] = means[0, term] + shift / present
        found[3, term] = math.sqrt(max(square / present - (shift / present) ** 2, 0.0))
        profiles[term] /= present
    return found[0], found[1], found[2], found[3], profiles


@compiled
def _lacking(members: Mask, weights: Vector, log_odds: Vector) -> float:
    """How far the shares of the supports that have each term are from its probability, added up."""
    total = 0.0
    for term in range(len(log_odds)):
        total += abs((weights * members[:, term]).sum() - _chance(log_odds[term]))
    return total


@compiled
def _others(landscape: Landscape, known: Mask, shares: Vector, rng: np.random.Generator) -> Mask:
    """The supports at which sweeps of the sampler end, but for the `known`, whose weights add up to `shares`.

    From any known support it jumps to one drawn by those weights, and so crosses between modes that are far apart.
    """
    fit, size = empty_fit(landscape), known.shape[1]
    numbers, chances = term_keys(size), np.empty(size)
    keys = np.array([key_of(support, numbers) for support in known])
    sample, count, is_known = np.zeros((_SWEEPS, size), np.bool_), 0, True
    for _ in range(_SWEEPS):
        start = known[np.searchsorted(shares, rng.random() * shares[-1])] if is_known else sample[count - 1]
        move_to(fit, landscape, start)
        for term in range(size):
            change = flip_change(fit, landscape, term)
            if change < _NIL and rng.random() < _chance(-change / 2):
                _try(fit, landscape, term, -1, rng)
        for _ in range(fit.size[0]):
            leaving = fit.order[int(rng.random() * fit.size[0])]
            term = leaving if landscape.fixed[leaving] else _stand_in(fit, landscape, leaving, chances, rng.random())
            if term != leaving:
                _try(fit, landscape, leaving, term, rng)
        is_known = bool((keys == key_of(fit.inside, numbers)).any())
        if not is_known:
            sample[count] = fit.inside
            count += 1
    return sample[:count]


@compiled_step
def _stand_in(fit: Stepwise, landscape: Landscape, leaving: int, chances: Vector, uniform: float) -> int:
    """Draws which term takes a place. It may be the one that has it."""
    rise, total = flip_change(fit, landscape, leaving), 0.0
    for term in range(len(chances)):
        slope, rest = without(fit, leaving, term)
        if term == leaving:
            total += 1.0
        elif not fit.inside[term] and rest > COLLINEAR:
            change = rise + charge_of(fit, landscape, term, leaving, -1) - slope**2 / rest
            total += math.exp(min(-change, _NIL) / 2) if change < _NIL else 0.0
        chances[term] = total
    term = 0
    while chances[term] <= uniform * total:
        term += 1
    return term


@compiled
def _try(fit: Stepwise, landscape: Landscape, one: int, other: int, rng: np.random.Generator) -> None:
    """Flips one term or two, and undoes that as often as the bounds ask."""
    before = bounds_cost(fit, landscape)
    flip(fit, landscape, one)
    if other >= 0:
        flip(fit, landscape, other if can_join(fit, other) else one)
        if fit.inside[one]:
            return
    rise = bounds_cost(fit, landscape) - before
    if rise > 0 and rng.random() > math.exp(-rise / 2):
        if other >= 0:
            flip(fit, landscape, other)
        flip(fit, landscape, one)
