"""Draws of the coefficients under the supports that the best model leaves aside, for forecasts and derived figures."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from driftfit.core.arrays import Indices, Matrix
from driftfit.core.factorisation import pivoted_root
from driftfit.core.inference.averaging import Average
from driftfit.core.inference.constraints import block_positions
from driftfit.core.result.base import Quantity

# A forecast has about a thousand paths, of which these supports get their share.
_PATHS = 1000
_FEWEST_DRAWS, _MOST_NUMBERS = 8, 100_000


class BlockDraws(NamedTuple):
    share: float
    """The weight of the block's other supports."""
    indices: Indices
    values: Matrix
    """Draws × `indices`."""


def alternative_draws(average: Average) -> list[BlockDraws]:
    """For each block that is in doubt. Where those are many, each has fewer draws, since they combine freely."""
    rng, found = np.random.default_rng(0), []
    blocks = [(block, share) for block in average.blocks if (share := float(block.other_weights.sum())) > 1 / _PATHS]
    numbers = sum(share * _PATHS * len(block.indices) for block, share in blocks)
    for block, share in blocks:
        values = block.draws(max(math.ceil(share * _PATHS * min(_MOST_NUMBERS / numbers, 1)), _FEWEST_DRAWS), rng)
        used = values.any(axis=0) | block.is_fitted
        found.append(BlockDraws(share, block.indices[used], values[:, used]))
    return found


def averaged_derived(
    derived: Mapping[str, Quantity], average: Average, alternatives: Callable[[], list[BlockDraws]], level: float
) -> dict[str, Quantity]:
    """With intervals that also reach as far as the other supports take these figures."""
    refit, pilot, found = average.refit, average.evidence.pilot, dict(derived)
    if not (derived and alternatives()):
        return found
    rng, size = np.random.default_rng(0), len(pilot.parameters)
    values = np.zeros((max(min(_PATHS, _MOST_NUMBERS * 10 // size), _FEWEST_DRAWS), size))
    for block in block_positions(refit, pilot.loss, refit.estimate != 0):
        root = pivoted_root(np.nan_to_num(refit.covariance(block), posinf=0, neginf=0))
        values[:, refit.indices[block]] = (
            refit.estimate[block] + rng.standard_normal((len(values), root.shape[1])) @ root.T
        )
    for share, indices, draws in alternatives():
        rows = np.flatnonzero(rng.random(len(values)) < share)
        values[rows[:, None], indices] = draws[rng.integers(len(draws), size=len(rows))]
    for name, figures in pilot.derived(values).items():
        own, (lower, upper) = derived[name], np.quantile(figures, [(1 - level) / 2, (1 + level) / 2]).tolist()
        if own.ci:
            found[name] = own.model_copy(update={"ci": [min(own.ci[0], lower), max(own.ci[1], upper)]})
        elif own.estimate == 0 < upper:
            found[name] = Quantity(estimate=0, ci=[0, upper])
    return found
