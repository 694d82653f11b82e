"""A fit of one support that is updated as terms join and leave, and what each such move would cost.

A support's score is twice its refitted loss plus its charges. Its weight is exp(-score/2).
"""

import math
from typing import NamedTuple

import numpy as np

from driftfit.core.arrays import Indices, Mask, Matrix, Vector, compiled, compiled_step
from driftfit.core.factorisation import COLLINEAR

# An update through a smaller pivot loses over six digits, so the next support is fitted afresh.
_SAFE_PIVOT = 1e-6
# Further out than this, the normal tail is taken from its asymptote, since it soon underflows.
_FAR_TAIL = 30.0
# Bounds cost less than this while every estimate is some three standard errors inside them.
_SLACK = 0.003


class Landscape(NamedTuple):
    """½xᵀRx - zᵀx in standard form, with the prior over its supports."""

    correlation: Matrix
    target: Vector
    charges: Vector
    fixed: Mask
    """These are in every support."""
    sets: Indices
    set_charges: Vector
    """Paid once by a support that has any term of the set."""
    classes: Indices
    class_charges: Matrix
    """By class: what a term pays beside so many others of its class."""
    lower: Vector
    upper: Vector

    @classmethod
    def plain(cls, correlation: Matrix, target: Vector, charges: Vector) -> "Landscape":
        size = len(target)
        none, first, far = np.zeros(size, bool), np.zeros(size, np.int64), np.full(size, np.inf)
        return cls(correlation, target, charges, none, first, np.zeros(1), first, np.zeros((1, size + 1)), -far, far)


class Stepwise(NamedTuple):
    """Arrays run over all terms. Of the matrices, only the rows of the terms inside mean anything."""

    inside: Mask
    order: Indices
    """The terms inside come first."""
    size: Indices
    set_counts: Indices
    class_counts: Indices
    x: Vector
    covariance: Matrix
    loadings: Matrix
    """Each term's regression on those inside."""
    slopes: Vector
    rests: Vector
    """The curvature that the terms inside leave unexplained."""
    tally: Vector
    """The score without the cost of any bounds, and the least pivot so far."""


@compiled
def empty_fit(landscape: Landscape) -> Stepwise:
    size = len(landscape.target)
    fit = Stepwise(
        np.zeros(size, np.bool_),
        np.zeros(size, np.int64),
        np.zeros(1, np.int64),
        np.zeros(len(landscape.set_charges), np.int64),
        np.zeros(len(landscape.class_charges), np.int64),
        np.zeros(size),
        np.empty((size, size)),
        np.empty((size, size)),
        np.empty(size),
        np.empty(size),
        np.zeros(2),
    )
    _clear(fit, landscape)
    return fit


@compiled_step
def _clear(fit: Stepwise, landscape: Landscape) -> None:
    for j in range(len(fit.x)):
        fit.inside[j], fit.slopes[j], fit.rests[j] = False, landscape.target[j], 1.0
    fit.set_counts[:] = 0
    fit.class_counts[:] = 0
    fit.size[0], fit.tally[0], fit.tally[1] = 0, 0.0, 1.0


@compiled_step
def charge_of(fit: Stepwise, landscape: Landscape, term: int, leaving: int, joining: int) -> float:
    """For a term beside those inside, once one has left and another joined. Either may be -1, for none."""
    sets, classes = landscape.sets, landscape.classes
    in_set, in_class = fit.set_counts[sets[term]], fit.class_counts[classes[term]]
    for other, change in ((leaving, -1), (joining, 1)):
        if other >= 0:
            in_set += change if sets[other] == sets[term] else 0
            in_class += change if classes[other] == classes[term] else 0
    shared = landscape.class_charges[classes[term], in_class] + (0.0 if in_set else landscape.set_charges[sets[term]])
    return float(landscape.charges[term] + shared)


@compiled_step
def can_join(fit: Stepwise, term: int) -> bool:
    """Whether no term would then be a combination of the others, to rounding."""
    largest = 1.0
    for inside in fit.order[: fit.size[0]]:
        largest = max(largest, fit.loadings[inside, term] ** 2)
    return bool(fit.rests[term] > COLLINEAR * largest)


@compiled_step
def flip_change(fit: Stepwise, landscape: Landscape, term: int) -> float:
    """In the score without bounds, if the term joins or leaves. It is infinite if the term cannot."""
    if not fit.inside[term]:
        if not can_join(fit, term):
            return math.inf
        return float(charge_of(fit, landscape, term, -1, -1) - fit.slopes[term] ** 2 / fit.rests[term])
    if landscape.fixed[term]:
        return math.inf
    return float(fit.x[term] ** 2 / fit.covariance[term, term] - charge_of(fit, landscape, term, term, -1))


@compiled_step
def without(fit: Stepwise, leaving: int, term: int) -> tuple[float, float]:
    """The slope and the rest of a term outside, were `leaving` outside too. That may be -1."""
    if leaving < 0:
        return fit.slopes[term], fit.rests[term]
    lever = fit.loadings[leaving, term] / fit.covariance[leaving, leaving]
    return fit.slopes[term] + lever * fit.x[leaving], fit.rests[term] + lever * fit.loadings[leaving, term]


@compiled_step
def flip(fit: Stepwise, landscape: Landscape, term: int) -> None:
    if fit.inside[term]:
        fit.tally[0] += flip_change(fit, landscape, term)
        _drop(fit, term)
    else:
        fit.tally[0] += charge_of(fit, landscape, term, -1, -1) - fit.slopes[term] ** 2 / fit.rests[term]
        _add(fit, landscape.correlation, term)
    fit.inside[term] = not fit.inside[term]
    fit.set_counts[landscape.sets[term]] += 1 if fit.inside[term] else -1
    fit.class_counts[landscape.classes[term]] += 1 if fit.inside[term] else -1


@compiled_step
def _add(fit: Stepwise, correlation: Matrix, term: int) -> None:
    count, size, row, rest = fit.size[0], len(fit.x), fit.loadings[term], fit.rests[term]
    value = fit.slopes[term] / rest
    for j in range(size):
        row[j] = correlation[term, j]
    for i in fit.order[:count]:
        overlap, other = correlation[term, i], fit.loadings[i]
        for j in range(size):
            row[j] -= overlap * other[j]
    for j in range(size):
        fit.slopes[j] -= row[j] * value
        fit.rests[j] -= row[j] ** 2 / rest
        row[j] /= rest
    for i in fit.order[:count]:
        for j in fit.order[:count]:
            fit.covariance[i, j] += fit.loadings[i, term] * fit.loadings[j, term] / rest
    for i in fit.order[:count]:
        loading, other = fit.loadings[i, term], fit.loadings[i]
        fit.x[i] -= loading * value
        fit.covariance[i, term] = fit.covariance[term, i] = -loading / rest
        for j in range(size):
            other[j] -= loading * row[j]
    fit.x[term], fit.covariance[term, term], fit.order[count] = value, 1 / rest, term
    fit.size[0], fit.tally[1] = count + 1, min(fit.tally[1], rest)


@compiled_step
def _drop(fit: Stepwise, term: int) -> None:
    count, size, row, variance = fit.size[0] - 1, len(fit.x), fit.loadings[term], fit.covariance[term, term]
    for place in range(count):
        if fit.order[place] == term:
            fit.order[place] = fit.order[count]
    for j in range(size):
        fit.slopes[j] += row[j] * fit.x[term] / variance
        fit.rests[j] += row[j] ** 2 / variance
    for i in fit.order[:count]:
        share, other = fit.covariance[i, term] / variance, fit.loadings[i]
        fit.x[i] -= share * fit.x[term]
        for j in range(size):
            other[j] -= share * row[j]
        for j in fit.order[:count]:
            fit.covariance[i, j] -= share * fit.covariance[term, j]
    fit.size[0] = count


@compiled_step
def move_to(fit: Stepwise, landscape: Landscape, support: Mask) -> bool:
    """Whether it got there. A term that cannot join stays outside."""
    if fit.tally[1] < _SAFE_PIVOT:
        _clear(fit, landscape)
    for term in range(len(support)):
        if fit.inside[term] and not (support[term] or landscape.fixed[term]):
            flip(fit, landscape, term)
    for term in range(len(support)):
        if landscape.fixed[term] and not fit.inside[term] and can_join(fit, term):
            flip(fit, landscape, term)
    arrived = True
    for term in range(len(support)):
        if support[term] and not fit.inside[term]:
            if can_join(fit, term):
                flip(fit, landscape, term)
            arrived &= fit.inside[term]
    return arrived


@compiled_step
def bound_cost(landscape: Landscape, term: int, value: float, variance: float) -> float:
    """-2 log of the chance that a coefficient with this estimate is within its bounds."""
    lower, upper = landscape.lower[term], landscape.upper[term]
    if lower == -math.inf and upper == math.inf:
        return 0.0
    error = math.sqrt(variance)
    near, far = max(lower - value, value - upper) / error, max(upper - value, value - lower) / error
    if near > _FAR_TAIL:
        return float(near**2 + math.log(2 * math.pi * near**2))
    return -2 * math.log(max(math.erfc(near / math.sqrt(2)) - math.erfc(far / math.sqrt(2)), 1e-300) / 2)


@compiled_step
def bounds_cost(fit: Stepwise, landscape: Landscape) -> float:
    total = 0.0
    for term in fit.order[: fit.size[0]]:
        total += bound_cost(landscape, term, fit.x[term], fit.covariance[term, term])
    return total


@compiled_step
def bounds_change(fit: Stepwise, landscape: Landscape, term: int, cost: float) -> float:
    """In their `cost`, if a term that can do so joins or leaves. Others move too, which matters near their bounds."""
    if cost < _SLACK:
        if fit.inside[term]:
            return -bound_cost(landscape, term, fit.x[term], fit.covariance[term, term])
        return bound_cost(landscape, term, fit.slopes[term] / fit.rests[term], 1 / fit.rests[term])
    flip(fit, landscape, term)
    change = bounds_cost(fit, landscape) - cost
    flip(fit, landscape, term)
    return change
