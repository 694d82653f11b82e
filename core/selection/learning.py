"""What the terms of one class teach each other: which share of them is true, and how large those are."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from driftfit.core.arrays import Matrix, Vector, compiled
from driftfit.core.loss import LARGE
from driftfit.core.selection.supports import RATIOS

_MOST_ITERATIONS, _SETTLED = 200, 1e-4


class TermClass(NamedTuple):
    """The share of true terms has the prior Beta(`true`, `false`)."""

    true: float
    false: float
    least_size: float
    even_terms: float
    """The prior that all sizes are as common as each other weighs as much as so many terms."""


def among_look_alikes(charges: Vector, errors: Vector, log_odds: Vector) -> Vector:
    """As far as others can stand in for a term, its ratio says little of its size, so it pays what true terms do.

    `errors` are relative to those without look-alikes. A larger one spans more of the plausible sizes, and so raises
    the odds. Only a factor of two is allowed, since the same charge serves where the term takes a rival's place.
    """
    if not len(charges):
        return charges
    usual, errors = np.average(charges, weights=special.expit(np.maximum(log_odds, -500))), np.maximum(errors, 1)
    return np.asarray(np.maximum(usual + (charges - usual) / errors**2 - 2 * np.log(np.minimum(errors, 2)), 0))


def size_densities(ratios: Vector, kind: TermClass) -> Matrix:
    """`RATIOS` × sizes: the density of the ratio at each size, times √(2π).

    The large sizes are spread evenly, over a range as wide as the typical one among the class's `ratios`.
    """
    sizes, large = np.outer(np.arange(kind.least_size, LARGE - 0.5), [-1, 1]), ratios[ratios >= LARGE]
    small = np.exp(-((RATIOS[:, None, None] - sizes) ** 2) / 2).mean(axis=2)
    typical = np.exp(np.log(large).mean()) if len(large) else LARGE
    return np.column_stack([small, special.ndtr(RATIOS - LARGE + 0.5) * math.sqrt(2 * math.pi) / (2 * typical)])


@compiled
def shared_out(fits: Matrix, factors: Vector, counts: Vector, kind: TermClass) -> tuple[Matrix, float]:
    """Each term's density of size and its odds, given the other terms, and how many are true in all.

    This is collapsed variational Bayes: in turn, each term is shared out among the sizes and absence.
    """
    terms, sizes = fits.shape
    shares, totals, found = np.zeros((terms, sizes)), np.zeros(sizes), np.zeros((2, terms))
    everyone, densities = counts.sum(), np.empty(sizes)
    for _ in range(_MOST_ITERATIONS):
        before = totals.sum()
        for term in range(terms):
            itself, present = min(counts[term], 1), 0.0
            for size in range(sizes):
                others = max(totals[size] - itself * shares[term, size], 0.0)
                densities[size], present = (kind.even_terms / sizes + others) * fits[term, size], present + others
            total = densities.sum()
            found[0, term] = total / (kind.even_terms + present)
            found[1, term] = (kind.true + present) / (kind.false + max(everyone - 1 - present, 0.0))
            odds = found[0, term] * found[1, term] * factors[term]
            for size in range(sizes):
                share = odds / (1 + odds) * densities[size] / total
                totals[size] += counts[term] * (share - shares[term, size])
                shares[term, size] = share
        if abs(totals.sum() - before) < _SETTLED * (1 + before):
            break
    return found, totals.sum()
