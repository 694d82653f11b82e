"""Algebra on many small matrices at once. The last axis runs over steps."""

import numpy as np

from driftfit.core.arrays import Matrix

_SINGULAR = 1e-12


def whitener(variance: Matrix) -> Matrix:
    """The lower triangular W with W a Wᵀ = I. It is not finite where a is not positive definite."""
    if len(variance) == 1:
        return 1 / np.sqrt(variance)
    rest, result = variance.copy(), np.zeros_like(variance)
    for j in range(len(variance)):
        result[j, j] = 1
        result[j] /= np.sqrt(np.where(rest[j, j] > _SINGULAR * variance[j, j], rest[j, j], np.nan))
        column = rest[j + 1 :, j] * result[j, j]
        result[j + 1 :] -= column[:, None] * result[j]
        rest[j + 1 :, j + 1 :] -= column[:, None] * column
    return result


def times(matrix: Matrix, vectors: Matrix) -> Matrix:
    """M v. Either may have more axes in front."""
    if matrix.shape[-2] == 1:
        return matrix[..., 0, :] * vectors
    product: Matrix = np.einsum("...ijn,...jn->...in", matrix, vectors)
    return product


def sandwiched(outer: Matrix, inner: Matrix) -> Matrix:
    """M A Mᵀ for symmetric A, which may have more axes in front."""
    return times(outer, times(outer, inner).swapaxes(-2, -3))


def transposed(matrix: Matrix) -> Matrix:
    return matrix.swapaxes(0, 1)


def excess(residual: Matrix) -> Matrix:
    """e eᵀ - I."""
    return residual[:, None] * residual - np.eye(len(residual))[:, :, None]


def flat(array: Matrix) -> Matrix:
    """One row for each entry of the first axis, even if there are none."""
    return array.reshape(len(array), -1) if len(array) else np.empty((0, array.sum(axis=0).size))


def by_step(weights: Matrix, values: Matrix) -> Matrix:
    """The inner product of each of the `weights` with `values`, step by step."""
    count = values.shape[-1]
    product: Matrix = np.einsum(
        "pin,in->pn", weights.reshape(len(weights), values.size // count, count), values.reshape(-1, count)
    )
    return product
