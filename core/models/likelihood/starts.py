"""The search for a start from which the lowest optimum is in reach."""

from collections.abc import Iterator, Mapping
from itertools import product

import numpy as np

from driftfit.core.arrays import Mask, Vector
from driftfit.core.models.likelihood.newton import minimize
from driftfit.core.models.likelihood.objective import Likelihood
from driftfit.core.models.likelihood.space import Space

_FACTORS = (4.0, 0.25, 16.0, -1.0)
_MOST_VARIED_ALONE = 4
_RANDOM_TRIES = 200
_ROUGH = 0.3


def ranked_starts(
    likelihood: Likelihood, space: Space, start: Vector, varied: Mask, hints: Mapping[int, Vector] | None = None
) -> list[Vector]:
    """Starts near `start`, best first; none if the likelihood is undefined wherever it was tried.

    The `varied` parameters, in which the loss may have several minima, are set to their `hints`, or else to several
    sizes, and for each the plain parameters are roughly fitted. A user's start value is not varied.
    """
    defined = next((each for each in _repairs(start, space) if _is_defined(likelihood, each)), None)
    if defined is None:
        return []
    plain = space.allowed & ((space.structure.periods > 0) | ~(varied | space.structure.dependants))
    if (plain == space.allowed).all():
        return [defined]
    first = minimize(likelihood, defined, plain, space, _ROUGH, 12)
    # The first start is favoured a little, and negative values held back, so that mirror images keep the usual signs.
    fits = [(first.expansion.value - 1, first.theta)]

    # Left at its start, a trend inside k·(m + b·t + a·sin(w·t) - x) would hide the right frequency.
    adjusted = plain | (space.allowed & space.structure.linear & ~space.structure.shapes & ~varied)

    def attempt(base: Vector, group: Mask, values: Vector, handicap: float = 0.0) -> None:
        moved = np.where(group, space.inside(values), base)
        if (moved != base).any():
            fit = minimize(likelihood, moved, adjusted, space, _ROUGH, 8)
            fits.extend([] if fit.outcome == "undefined" else [(fit.expansion.value + handicap, fit.theta)])

    varied, alone = varied & space.allowed & ~plain & np.isnan(space.given), np.eye(len(start), dtype=bool)
    hinted = [(index, values) for index, values in (hints or {}).items() if varied[index]]
    # Two at a time, so that two terms of one kind can find which of them goes where.
    for pair in (dict(hinted[at : at + 2]) for at in range(0, len(hinted), 2)):
        base = min(fits, key=lambda fit: fit[0])[1]
        for values in product(*pair.values()):
            attempt(base, np.isin(np.arange(len(start)), list(pair)), np.array(values) @ alone[list(pair)])
    base = min(fits, key=lambda fit: fit[0])[1]
    for group in [varied, *(alone[varied] if 1 < varied.sum() <= _MOST_VARIED_ALONE else ())]:
        for factor in _FACTORS:
            attempt(base, group, base * factor, handicap=factor < 0)
    return [_unwound(likelihood, space, theta) for _, theta in sorted(fits, key=lambda fit: fit[0])] + [defined]


def _unwound(likelihood: Likelihood, space: Space, theta: Vector) -> Vector:
    """With amplitudes made positive and whole turns taken out of the phases, where that changes nothing."""
    periods, places = space.structure.periods, np.arange(len(theta))

    def if_no_worse(changed: Vector) -> Vector:
        changed = space.clip(changed)
        return changed if likelihood.value(changed) <= likelihood.value(theta) + 1e-3 else theta

    for factor, inside in space.structure.dependants_of.items():
        if theta[factor] < 0 and periods[inside].any():
            theta = if_no_worse(np.where(places == factor, -theta, theta + np.isin(places, inside) * periods / 2))
    turns = np.rint(np.divide(theta, periods, where=periods > 0, out=np.zeros(len(theta))))
    return if_no_worse(theta - turns * periods) if turns.any() else theta


def _is_defined(likelihood: Likelihood, theta: Vector) -> bool:
    with np.errstate(all="ignore"):
        return bool(np.isfinite(likelihood.value(theta))) and likelihood.expand(theta, False).is_finite


def _repairs(start: Vector, space: Space) -> Iterator[Vector]:
    """The start, and then ever wilder changes to it, in a fixed order."""
    yield start
    movable = space.allowed & np.isnan(space.given)
    yield np.where(movable, space.inside(start / 2), start)
    random = np.random.default_rng(0)
    for attempt in range(_RANDOM_TRIES if movable.any() else 0):
        factors = np.exp(random.normal(0, 1 + attempt / 40, len(start)))
        signs = np.where(random.random(len(start)) < attempt / _RANDOM_TRIES / 2, -1, 1)
        yield np.where(movable, space.inside(start * factors * signs), start)
