"""The likeliest supports, by a search that adds, drops and swaps terms. Each support is a row of flags."""

import math
from typing import NamedTuple

import numpy as np

from driftfit.core.arrays import Indices, Mask, Matrix, Vector, compiled, compiled_step
from driftfit.core.factorisation import COLLINEAR
from driftfit.core.selection.stepwise import (
    Landscape,
    Stepwise,
    bound_cost,
    bounds_change,
    bounds_cost,
    charge_of,
    empty_fit,
    flip_change,
    move_to,
    without,
)

# Trading one term for two takes the cube of their number.
_MOST_FOR_TRADES = 100
_DESCENT_WIDTH = 4


class _Frontier(NamedTuple):
    """The best supports that have been scored but not visited. An empty place has an infinite score."""

    supports: Mask
    scores: Vector
    unbounded: Vector
    """The scores without the cost of bounds, which is only roughly known before a visit."""
    keys: Indices
    """Of those waiting, and then of all that were visited."""
    known: Indices
    term_keys: Indices
    limits: Vector
    """What a newcomer must beat: the worst that waits, and the edge of the margin."""


@compiled
def likeliest(landscape: Landscape, starts: Mask, most: int, margin: float) -> tuple[Mask, Vector]:
    """Up to `most` supports within `margin` of the best, with their scores, best first.

    It descends from every start, and then visits the best neighbour of all that it has seen.
    """
    ends = starts.copy()
    for place in range(len(starts)):
        ends[place] = around(landscape, starts[place : place + 1], _DESCENT_WIDTH, 0.0)[0][0]
    return around(landscape, ends, most, margin)


@compiled
def around(landscape: Landscape, starts: Mask, most: int, margin: float) -> tuple[Mask, Vector]:
    """The second half of `likeliest`, for starts that are already good."""
    fit, size = empty_fit(landscape), len(landscape.target)
    limit = len(starts) + 4 * (most + size)
    frontier = _Frontier(
        np.zeros((most, size), np.bool_),
        np.full(most, np.inf),
        np.zeros(most),
        np.full(most + limit, -1),
        np.full(1, most),
        term_keys(size),
        np.full(2, np.inf),
    )
    for start in starts:
        move_to(fit, landscape, start)
        _offer(frontier, fit, fit.tally[0] + bounds_cost(fit, landscape), fit.tally[0], (-1, -1, -1))
    supports, scores = np.zeros((limit, size), np.bool_), np.full(limit, np.inf)
    best, count, since_best = np.inf, 0, 0
    while count < limit:
        place = frontier.scores.argmin()
        promised, unbounded = frontier.scores[place], frontier.unbounded[place]
        if not promised < best + margin or (since_best >= most and promised >= best):
            break
        frontier.keys[frontier.known[0]] = frontier.keys[place]
        frontier.known[0] += 1
        frontier.scores[place], frontier.limits[0] = np.inf, np.inf
        if not move_to(fit, landscape, frontier.supports[place]):
            unbounded = fit.tally[0]
        # A score that is built up from changes keeps more digits than one that is computed afresh.
        score = unbounded + bounds_cost(fit, landscape)
        supports[count], scores[count] = fit.inside, score
        count, since_best, best = count + 1, 1 if score < best else since_best + 1, min(best, score)
        frontier.limits[1] = best + margin
        _offer_neighbours(frontier, fit, landscape, score, unbounded)
        if score == best and frontier.scores.min() >= best:
            _offer_pairs(frontier, fit, landscape, score, unbounded)
    kept = np.argsort(scores[:count], kind="mergesort")[:most]
    kept = kept[scores[kept] <= best + margin]
    return supports[kept], scores[kept]


@compiled
def term_keys(size: int) -> Indices:
    """Random numbers, from a fixed generator. The exclusive or of its terms' numbers identifies a support."""
    keys, state = np.empty(size, np.int64), 1
    for term in range(size):
        high = state * 48271 % 2147483647
        state = high * 48271 % 2147483647
        keys[term] = (high << 31) + state
    return keys


@compiled_step
def key_of(support: Mask, keys: Indices) -> int:
    key = 0
    for term in range(len(support)):
        key ^= keys[term] if support[term] else 0
    return key


@compiled_step
def _offer(frontier: _Frontier, fit: Stepwise, score: float, unbounded: float, flips: tuple[int, int, int]) -> None:
    if not score < min(frontier.limits[0], frontier.limits[1]):
        return
    key = key_of(fit.inside, frontier.term_keys)
    for term in flips:
        key ^= frontier.term_keys[term] if term >= 0 else 0
    for known in frontier.keys[: frontier.known[0]]:
        if known == key:
            return
    place = 0
    for other in range(len(frontier.scores)):
        place = other if frontier.scores[other] > frontier.scores[place] else place
    frontier.scores[place], frontier.unbounded[place], frontier.keys[place] = score, unbounded, key
    for term in range(len(fit.inside)):
        frontier.supports[place, term] = fit.inside[term]
    for term in flips:
        if term >= 0:
            frontier.supports[place, term] = not fit.inside[term]
    frontier.limits[0] = score
    for waiting in frontier.scores:
        frontier.limits[0] = max(frontier.limits[0], waiting)


@compiled_step
def _leaving(fit: Stepwise, landscape: Landscape, place: int) -> tuple[int, float, float]:
    """The term at a place inside, or -1 past the last, with the changes in the score and in the cost of bounds."""
    if place == fit.size[0]:
        return -1, 0.0, 0.0
    term = fit.order[place]
    return (
        term,
        flip_change(fit, landscape, term),
        -bound_cost(landscape, term, fit.x[term], fit.covariance[term, term]),
    )


@compiled_step
def _offer_neighbours(frontier: _Frontier, fit: Stepwise, landscape: Landscape, score: float, unbounded: float) -> None:
    for term in range(len(fit.x)):
        change = flip_change(fit, landscape, term)
        if change < math.inf:
            cost = bounds_change(fit, landscape, term, score - unbounded)
            _offer(frontier, fit, score + change + cost, unbounded + change, (term, -1, -1))
    for place in range(fit.size[0]):
        leaving, rise, relief = _leaving(fit, landscape, place)
        for term in range(len(fit.x) if rise < math.inf else 0):
            slope, rest = without(fit, leaving, term)
            if not fit.inside[term] and rest > COLLINEAR:
                change = rise + charge_of(fit, landscape, term, leaving, -1) - slope**2 / rest
                if score + relief + change < min(frontier.limits[0], frontier.limits[1]):
                    cost = relief + bound_cost(landscape, term, slope / rest, 1 / rest)
                    _offer(frontier, fit, score + change + cost, unbounded + change, (leaving, term, -1))


@compiled
def _offer_pairs(frontier: _Frontier, fit: Stepwise, landscape: Landscape, score: float, unbounded: float) -> None:
    """Two terms may matter only together, as the sides of a spread do, or only together replace a third."""
    size, count, rests = len(fit.x), fit.size[0], _unexplained(fit, landscape.correlation)
    slopes, own = np.empty(size), np.empty(size)
    for place in range(0 if size <= _MOST_FOR_TRADES else count, count + 1):
        leaving, rise, relief = _leaving(fit, landscape, place)
        for one in range(size if rise < math.inf else 0):
            slopes[one], own[one] = without(fit, leaving, one)
            if fit.inside[one] or not own[one] > COLLINEAR:
                own[one] = 0.0
                continue
            lever = fit.loadings[leaving, one] / fit.covariance[leaving, leaving] if leaving >= 0 else 0.0
            first = rise + charge_of(fit, landscape, one, leaving, -1) - slopes[one] ** 2 / own[one]
            for other in range(one):
                shared = rests[one, other] + (lever * fit.loadings[leaving, other] if leaving >= 0 else 0.0)
                rest, slope = own[other] - shared**2 / own[one], slopes[other] - shared * slopes[one] / own[one]
                if rest > COLLINEAR:
                    change = first + charge_of(fit, landscape, other, leaving, one) - slope**2 / rest
                    if score + relief + change < min(frontier.limits[0], frontier.limits[1]):
                        value = (slopes[one] - shared * slope / rest) / own[one]
                        cost = bound_cost(landscape, other, slope / rest, 1 / rest)
                        cost += bound_cost(landscape, one, value, own[other] / own[one] / rest)
                        _offer(frontier, fit, score + change + relief + cost, unbounded + change, (leaving, one, other))


@compiled
def _unexplained(fit: Stepwise, correlation: Matrix) -> Matrix:
    """What the terms inside leave of the correlation, below its diagonal."""
    rests = correlation.copy()
    for one in range(len(rests)):
        for inside in fit.order[: fit.size[0]]:
            for other in range(one):
                rests[one, other] -= correlation[one, inside] * fit.loadings[inside, other]
    return rests
