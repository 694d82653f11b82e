"""The states at each row given the whole record, by the backward pass of Rauch, Tung and Striebel."""

from typing import NamedTuple

import numpy as np

from driftfit.core.arrays import Matrix, compiled
from driftfit.core.factorisation import COLLINEAR


class Moments(NamedTuple):
    means: Matrix
    """Rows × states."""
    covariances: Matrix

    @classmethod
    def of(cls, packed: Matrix, size: int) -> "Moments":
        """From the means and then the lower triangle, for each row."""
        covariances, (rows, columns) = np.zeros((len(packed), size, size)), np.tril_indices(size)
        covariances[:, rows, columns] = covariances[:, columns, rows] = packed[:, size:]
        return cls(np.ascontiguousarray(packed[:, :size]), covariances)


def smoothed(predicted: Moments, filtered: Moments, slopes: Matrix) -> Moments:
    """`slopes` are those of each row's predicted means by the filtered ones before: zero where a trajectory starts."""
    sizes = np.sqrt(np.abs(np.einsum("rii->ri", predicted.covariances)))
    inverses = 1 / np.where(sizes > 0, sizes, np.inf)
    units = inverses[:, :, None] * inverses[:, None]
    precisions = np.linalg.pinv(predicted.covariances * units, COLLINEAR, hermitian=True) * units
    gains = np.ascontiguousarray(filtered.covariances[:-1] @ slopes[1:].mT @ precisions[1:])
    found = Moments(filtered.means.copy(), filtered.covariances.copy())
    _pass_back(gains, *predicted, *found)
    return found


@compiled
def _pass_back(gains: Matrix, expected: Matrix, spreads: Matrix, means: Matrix, covariances: Matrix) -> None:
    size = means.shape[1]
    for row in range(len(gains) - 1, -1, -1):
        for i in range(size):
            for k in range(size):
                means[row, i] += gains[row, i, k] * (means[row + 1, k] - expected[row + 1, k])
                moved = 0.0
                for m in range(size):
                    moved += gains[row, i, m] * (covariances[row + 1, m, k] - spreads[row + 1, m, k])
                for j in range(size):
                    covariances[row, i, j] += moved * gains[row, j, k]
