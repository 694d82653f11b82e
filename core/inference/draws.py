"""Joint draws of the coefficients that agree with their intervals, and the intervals of what is computed from them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from driftfit.core.arrays import Indices, Mask, Matrix, Vector
from driftfit.core.factorisation import pivoted_root
from driftfit.core.inference.alternatives import BlockDraws
from driftfit.core.inference.averaging import Average
from driftfit.core.inference.constraints import block_positions
from driftfit.core.models.contract import Refit
from driftfit.core.result.base import Figure

# Past so many coefficients, those of different blocks are taken as independent.
_MOST_JOINT = 200
# A limit rests on at least so many draws beyond it. One that lies further out is extrapolated.
_FEWEST_BEYOND = 10
_ONE_SIGMA = float(special.ndtr(-1))


@dataclass(frozen=True, eq=False)
class Draws:
    """From all plausible models, each as often as it is likely."""

    average: Average
    alternatives: Callable[[], list[BlockDraws]]
    level: float

    def of(self, wanted: Indices | None, count: int) -> tuple[Indices, Matrix]:
        """Some parameters, with all the `wanted` ones that any model has; and those × draws. None wants every one."""
        refit, pilot, rng = self.average.refit, self.average.evidence.pilot, np.random.default_rng(0)
        others = [each for each in self.alternatives() if wanted is None or np.isin(each.indices, wanted).any()]
        is_wanted = np.isin(refit.indices, refit.indices if wanted is None else wanted)
        for each in others:
            is_wanted |= np.isin(refit.indices, each.indices)
        blocks = [*block_positions(refit, pilot.calibrated_loss, is_wanted)]
        places = np.sort(np.concatenate([refit.indices[:0], *blocks]))
        indices = np.unique(np.concatenate([refit.indices[places], *(each.indices for each in others)]))
        rows, values = np.searchsorted(indices, refit.indices), np.zeros((len(indices), count))
        tail = (1 - self.level) / 2
        students = special.stdtrit(np.zeros(len(rows)) + refit.dof, tail) / special.ndtri(tail)
        for block in [places] if len(places) <= _MOST_JOINT else blocks:
            if len(block := block[refit.estimate[block] != 0]):
                root = pivoted_root(np.nan_to_num(refit.covariance(block), posinf=0, neginf=0)) * students[block, None]
                values[rows[block]] = refit.estimate[block, None] + root @ normal_scores(root.shape[1], count, rng)
        for share, own, draws in others:
            chosen = rng.choice(count, round(share * count), replace=False)
            at = np.searchsorted(indices, own)[:, None]
            values[at, chosen] = draws[rng.permutation(len(chosen) + len(draws))[: len(chosen)] % len(draws)].T
        parameters = pilot.parameters
        values += parameters.to_user(indices, _skews(refit, places, rows, values, parameters.constant)) * (values != 0)
        return indices, np.clip(values, parameters.lower[indices, None], parameters.upper[indices, None])


def normal_scores(size: int, count: int, rng: np.random.Generator) -> Matrix:
    """Independent rows, each of which has the normal quantiles exactly."""
    return rng.permuted(np.tile(special.ndtri((np.arange(count) + 0.5) / count), (size, 1)), axis=1)


def limits(values: Vector, centre: float, below: float, above: float) -> list[float]:
    """With these shares of the draws beyond them, and stretched to hold the `centre`. Draws may be infinite."""
    ordered, found = np.sort(values[~np.isnan(values)]), []
    for tail, side in ((below, ordered), (above, ordered[::-1])):
        used = max(tail, _FEWEST_BEYOND / len(values))
        reach = float(side[int(used * len(side))]) - centre if len(side) else np.nan
        found.append(centre + reach * float(special.ndtri(tail) / special.ndtri(used)))
    return [min(found[0], centre), max(found[1], centre)]


def figure(estimate: float, values: Matrix, level: float, reason: str) -> Figure:
    """Its interval holds that of each row of draws. The `reason` is given if they set no limit."""
    tails, rows = ((1 - level) / 2, _ONE_SIGMA), np.atleast_2d(values)
    found = np.array([[limits(row, estimate, tail, tail) for row in rows] for tail in tails])
    ends, (low, high) = np.column_stack([found[..., 0].min(axis=1), found[..., 1].max(axis=1)]).tolist()
    if not np.isfinite(ends).any():
        return Figure(estimate=estimate, reason=reason)
    return Figure(estimate=estimate, std_error=(high - low) / 2 if np.isfinite(ends).all() else None, ci=ends)


def _skews(refit: Refit, places: Indices, rows: Indices, values: Matrix, is_constant: Mask) -> Matrix:
    """What the lopsided intervals add to each draw. A centred constant gets its share from its slopes."""
    added, centres = np.zeros(values.shape), refit.estimate[places, None]
    errors = wider = values[rows[places]] - centres
    if refit.widening is not None:
        factors = np.where(is_constant[refit.indices[places], None], 1.0, refit.widening[places])
        wider = errors * np.where(errors < 0, factors[:, :1], factors[:, 1:])
    if refit.log_scale is not None:
        scales, wider = refit.log_scale[places] & (centres[:, 0] != 0), wider.copy()
        wider[scales] = centres[scales] * np.expm1(np.clip(wider[scales] / centres[scales], -100, 100))
    added[rows[places]] = (wider - errors) * (values[rows[places]] != 0)
    return added
