"""Where a nonlinear drift is too fast for the step.

A polynomial is fastest far out, in the very rows that weigh most in the sums. No rule integrates it there, and higher
rules change so little that they seem to agree. Leaving out steps by the state at which they start adds no bias.
"""

from collections import defaultdict

import numpy as np

from driftfit.core.arrays import Matrix, Vector
from driftfit.core.models.dictionary.terms import Features

TOO_FAST, FAST = 2.0, 1.5
"""Rates times steps. Once a step passes the first, all that pass the second are left out, so that revisions settle."""


def local_rates(terms: Features, drift: Matrix, columns: Matrix, time: Vector) -> Vector:
    """For each row of data, the largest √Σⱼ|JᵢⱼJⱼᵢ| of the drift's Jacobian, in which the columns' units cancel.

    Each row of `drift` holds an equation, a term and its coefficient.
    """
    jacobian: dict[tuple[int, int], Vector | float] = defaultdict(float)
    for state, row, value in drift.tolist():
        for column, slope in terms.slopes(int(row), columns, time):
            jacobian[int(state), column] = jacobian[int(state), column] + value * slope
    squares = np.zeros((len(terms.states), len(time)))
    for (state, column), slope in jacobian.items():
        if (column, state) in jacobian:
            squares[state] += np.abs(slope * jacobian[column, state])
    rates: Vector = np.sqrt(squares.max(axis=0))
    return rates
