"""The forward rule on a window's steps, with each node named."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from driftfit.core.arrays import Indices, Mask, Matrix
from driftfit.core.models.sde.transitions import Window

# With three nodes the variance's integrand is followed no better than with two.
_FEWEST_FOR_HIGH_ORDER = 4


@dataclass(frozen=True)
class Rule:
    """∫ g(X) ds over step i ≈ Σₖ weights[k, i] · g(point nodes[k, i]). Nodes 0 and 1 are the step's ends."""

    window: Window
    nodes: Indices
    weights: Matrix
    elapsed: Matrix
    """The time from the step's start to each node. A node that is absent has no weight, and repeats the last time."""
    trapezoid: Mask
    """The steps that have no nodes but their ends."""

    def combine(self, weights: Matrix, values: Matrix) -> Matrix:
        """Σₖ weights[k] · values[…, nodes[k]], without an array as large as all the terms."""
        order, count = self.nodes.shape
        layout = (weights.T.ravel(), self.nodes.T.ravel(), np.arange(0, order * count + 1, order))
        matrix = sparse.csr_array(layout, shape=(count, values.shape[-1]))
        combined: Matrix = (matrix @ values.reshape(-1, values.shape[-1]).T).T.reshape(*values.shape[:-1], count)
        return combined


def forward_rule(window: Window, order: int) -> Rule:
    steps, left = window.steps, window.left
    weights = steps.weights(order, 0, left[-1] + 1).take(left, axis=1)
    present = np.logical_or.accumulate(weights[::-1] != 0)[::-1]
    trapezoid = ~present[_FEWEST_FOR_HIGH_ORDER - 1]
    present[2:, trapezoid], weights[2:, trapezoid], weights[:2, trapezoid] = False, 0, window.length[trapezoid] / 2
    rows = left + np.arange(order)[:, None]
    nodes, elapsed = np.where(present, rows, left), np.zeros(rows.shape)
    nodes[1], elapsed[1:] = steps.ends[left], np.cumsum(steps.spans[rows[:-1]] * present[1:], axis=0)
    return Rule(window, nodes, weights, elapsed, trapezoid)
