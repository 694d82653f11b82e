"""The exact transitions of a linear model over steps of any length, with their derivatives.

Each array is steps × (1 + parameters) × a matrix, and holds a value followed by its derivatives.
"""

import math

import numpy as np

from driftfit.core.arrays import Matrix, Vector

# Where the rate times the step is under the first, so many terms of the series are exact to rounding.
_SHORT, _TERMS = 0.125, 11
_MOST_DOUBLINGS = 80


def transitions(coefficients: Matrix, lengths: Vector) -> Matrix:
    """From the rows of [A c σσᵀ], for each length: those of [Φ c] and then the lower triangle of the added covariance.

    A series gives a short step, and that is doubled. The usual exponential of one block matrix holds exp(-A·dt), which
    overflows for a stiff A.
    """
    size = coefficients.shape[1]
    matrix = coefficients[0, :, :size]
    # Powers bound the rate in whatever units the states are.
    rate = np.abs(np.linalg.eigvals(np.abs(matrix))).max() if np.isfinite(matrix).all() else 0.0
    doublings = min(max(math.ceil(math.log2(max(rate * lengths.max(), _SHORT) / _SHORT)), 0), _MOST_DOUBLINGS)
    scaled = coefficients * (lengths / 2**doublings)[:, None, None, None]
    drift = scaled[..., :size]
    change, added = term, spread = scaled[..., : size + 1], scaled[..., size + 1 :]
    for order in range(2, _TERMS + 1):
        term, spread = _times(drift, term) / order, _times(drift, spread) / order
        spread = spread + spread.mT
        change, added = change + term, added + spread
    # Φ - I is carried in place of Φ, in which a slow mode would be lost to rounding.
    for _ in range(doublings):
        moved = added + _times(change[..., :size], added)
        added = added + moved + _times(moved, change[..., :size].mT)
        change = 2 * change + _times(change[..., :size], change)
    change[:, 0, :, :size] += np.eye(size)
    return np.concatenate([change.reshape(*change.shape[:2], -1), added[(..., *np.tril_indices(size))]], axis=2)


def _times(left: Matrix, right: Matrix) -> Matrix:
    product = left[:, :1] @ right
    product[:, 1:] += left[:, 1:] @ right[:, :1]
    return product
