"""The unpenalised fit on a support, with its sandwich covariance."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import uniform_filter1d

from driftfit.core.arrays import Indices, Mask, Matrix, Vector
from driftfit.core.factorisation import Spectrum, generalized_inverse
from driftfit.core.models.dictionary.chunks import Regression
from driftfit.core.models.dictionary.scores import Scored


@dataclass(frozen=True)
class BlockFit:
    """A block's estimate in the user's units. It is `influence` times the score of the terms at `positions`."""

    scored: Scored
    positions: Indices
    influence: Matrix
    estimate: Vector
    covariance: Matrix
    identified: Mask


def fit_block(record: Regression, scored: Scored, indices: Indices) -> BlockFit:
    """Only the support's own terms multiply the residuals: many more would pull the estimate towards Stratonovich's."""
    positions = np.searchsorted(scored.indices, indices)
    variance = scored.variance.matrix[positions[:, None], positions]
    inverse, identified = generalized_inverse(scored.design[positions[:, None], positions], variance)
    influence = uncentring(record, indices) @ inverse
    estimate = influence @ scored.target[positions]
    return BlockFit(scored, positions, influence, estimate, influence @ variance @ influence.T, identified)


def joint_covariance(fits: Sequence[BlockFit], positions: Indices, independent: bool) -> Matrix:
    """Of the estimates at these positions of the blocks laid end to end.

    Between blocks it comes from their scores over time, recoloured so that each block keeps its own covariance.
    """
    starts = np.cumsum([0, *(len(fit.estimate) for fit in fits)])
    owners = np.searchsorted(starts, positions, side="right") - 1
    members = {int(owner): np.flatnonzero(owners == owner) for owner in np.unique(owners)}
    covariance = np.zeros((len(positions), len(positions)))
    if len(members) > 1 and not independent:
        window = 1 + 4 * max(fits[owner].scored.variance.lags for owner in members)
        series = np.zeros((len(positions), fits[0].scored.scores.shape[1]))
        for owner, places in members.items():
            series[places] = _coloured_scores(fits[owner], window)[positions[places] - starts[owner]]
        covariance = series @ series.T
    for owner, places in members.items():
        own = positions[places] - starts[owner]
        covariance[places[:, None], places] = fits[owner].covariance[own[:, None], own]
    return covariance


def _coloured_scores(fit: BlockFit, window: int) -> Matrix:
    scores = fit.scored.scores[fit.positions]
    variance = Spectrum.of(fit.scored.variance.matrix[fit.positions[:, None], fit.positions])
    standard = (scores - scores.mean(axis=1, keepdims=True)) / variance.scales[:, None]
    left, _, right = np.linalg.svd(uniform_filter1d(standard, window, axis=1, mode="constant"), full_matrices=False)
    coloured: Matrix = fit.influence @ variance.root() @ left @ right
    return coloured


def uncentring(record: Regression, indices: Indices) -> Matrix:
    """Centred terms have the same slopes; each constant loses the slopes times the centres."""
    matrix, common = np.eye(len(indices)), record.layout.terms.common
    if record.centre.any():
        own = np.flatnonzero(indices < common * len(record.layout.equations))
        rows = indices[own] % common
        matrix[np.searchsorted(indices, indices[own] - rows), own] -= record.centre[rows]
    return matrix
