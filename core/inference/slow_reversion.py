"""Estimates without the bias of a slow pull, and intervals that hold down to a random walk.

The law of the pull's t-ratio is inverted rate by rate, so the estimate is median-unbiased.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import optimize, special

from driftfit.core.arrays import Indices, Mask, mask_of
from driftfit.core.inference.constraints import block_positions
from driftfit.core.loss import Loss
from driftfit.core.models.contract import Refit
from driftfit.core.reversion import Reversion, ratio_law

# A bias of this many standard errors takes a tenth of a point from the coverage.
_NEGLIGIBLE = 0.1


def unbiased(refit: Refit, loss: Loss, reversions: Sequence[Reversion], level: float) -> Refit:
    """Every coefficient of a block moves, and its interval is skewed, as far as it is correlated with the rate."""
    size, usable = len(refit.indices), (refit.std_error > 0) & np.isfinite(refit.std_error)
    usable[np.searchsorted(refit.indices, np.intersect1d(refit.indices, [*refit.no_interval]))] = False
    own = [(each, *_fitted(refit, each, usable)) for each in reversions if size]
    own = [(each, places, terms) for each, places, terms in own if each.pulls[terms].any()]
    firsts = [places[0] for _, places, _ in own]
    blocks = {int(place): block for block in block_positions(refit, loss, mask_of(size, firsts)) for place in block}
    estimate, skews = refit.estimate.copy(), np.ones((size, 2))
    quantile = float(-special.ndtri((1 - level) / 2))
    for reversion, places, terms in own:
        block = np.union1d(blocks[places[0]][usable[blocks[places[0]]]], places)
        pulls = np.zeros(len(block))
        pulls[np.searchsorted(block, places)] = reversion.pulls[terms]
        shared = refit.covariance(block) @ pulls
        rate, error = float(pulls @ refit.estimate[block]), max(float(pulls @ shared), 0) ** 0.5
        if not error > 0 or not rate > 0:
            continue
        slow = reversion.slow_terms(rate, mask_of(len(reversion.terms), terms).astype(float))
        if ratio_law(rate, rate, error, slow, reversion.tracks)[0] < _NEGLIGIBLE:
            continue
        middle, least = map(partial(_rate_at, rate, error, slow, reversion.tracks), (0.0, quantile))
        # The far limit stays Wald's, which holds too where the state follows a trend.
        reaches = np.array([middle - least, rate + quantile * error - middle]) / (quantile * error)
        estimate[block] += shared * (middle - rate) / error**2
        correlations = np.clip(shared / error / refit.std_error[block], -1, 1)[:, None]
        skews[block] = np.maximum(
            skews[block], 1 + correlations**2 * (np.where(correlations > 0, reaches, reaches[::-1]) - 1)
        )
    return replace(refit, estimate=estimate, widening=skews if refit.widening is None else skews * refit.widening)


def _fitted(refit: Refit, reversion: Reversion, usable: Mask) -> tuple[Indices, Indices]:
    """The equation's terms that have a variance: their positions in the refit, and among its own."""
    places = np.minimum(np.searchsorted(refit.indices, reversion.terms), len(usable) - 1)
    terms = np.flatnonzero((refit.indices[places] == reversion.terms) & usable[places])
    return places[terms], terms


def _rate_at(estimate: float, error: float, slow_terms: float, tracks: float, quantile: float) -> float:
    """The least rate at which the estimate is no more than this normal quantile of its law."""

    def excess(rate: float) -> float:
        centre, spread = ratio_law(rate, estimate, error, slow_terms, tracks)
        return (estimate - rate) / error - centre - quantile * spread

    # Below zero the law stays that of a random walk.
    return excess(0) * error if excess(0) <= 0 else float(optimize.brentq(excess, 0, estimate))
