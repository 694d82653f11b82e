"""The branching ratio: the spectral radius of the matrix of excitations."""

import numpy as np
from scipy.linalg import eig
from scipy.sparse.csgraph import connected_components
from scipy.special import ndtri

from driftfit.core.arrays import Matrix
from driftfit.core.models.hawkes.information import Uncertainty
from driftfit.core.result.base import Quantity


def branching_ratio(theta: Matrix, uncertainty: Uncertainty, level: float) -> Quantity:
    """The largest radius among the loops of excitation, each with its error by the delta method."""
    count, loop_of = connected_components(theta[:, 1:] > 0, connection="strong")
    loops = []
    for loop in range(count):
        members = np.flatnonzero(loop_of == loop)
        matrix = theta[np.ix_(members, members + 1)]
        if not matrix.any():
            continue
        values, left, right = eig(matrix, left=True)
        top = values.real.argmax()
        left, right = left[:, top].real, right[:, top].real
        gradient = np.zeros(theta.shape)
        gradient[np.ix_(members, members + 1)] = np.outer(left, right) / (left @ right)
        loops.append((values[top].real, uncertainty.error_of(gradient)))
    if not loops:
        return Quantity(estimate=0, reason="No type was found to excite itself, directly or through others.")
    radii, errors = np.array(loops).T
    tail = (1 - level) / 2
    upper = radii - ndtri(tail) * errors
    # The largest of several similar estimates is too large, so the lower limit must hold for all that could be it.
    contenders = np.count_nonzero(upper >= (radii + ndtri(tail) * errors).max())
    lower = max((radii + ndtri(tail / contenders) * errors).max(), 0)
    return Quantity(estimate=radii.max(), std_error=errors[radii.argmax()], ci=[lower, upper.max()])
