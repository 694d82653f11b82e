"""Rules that integrate over a step from the values at its start and at later rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from driftfit.core.arrays import Indices, Mask, Matrix
from driftfit.core.formulas import Values
from driftfit.core.models.sde.transitions import LOOKAHEAD, Transitions, Window

# Nodes closer than this share of the mean spacing before them would get large weights of opposite signs.
_LEAST_SPACING = 0.7071
# With three nodes the variance's integrand is followed no better than with two.
_FEWEST_FOR_HIGH_ORDER = 4
_GAUSS_POINTS, _GAUSS_WEIGHTS = np.polynomial.legendre.leggauss(4)


@dataclass(frozen=True)
class Rule:
    """∫ g(X) ds over step i ≈ Σₖ weights[k, i] · g(points[nodes[k, i]]). Nodes 0 and 1 are the step's ends."""

    window: Window
    points: Values
    states: Matrix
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


def forward_rule(record: Transitions, window: Window, order: int, held: Sequence[str]) -> Rule:
    """Up to `order` nodes for each step. It reaches past no track's end, gap or jump of a `held` covariate."""
    rows, left, states = window.rows, window.left, window.rows.values[: len(window.increments)]
    regular, breaks = (
        record.observations.regular,
        (rows.track[1:] != rows.track[:-1]) | (np.diff(rows.time) > 2 * record.longest),
    )
    clock = np.r_[0, np.where(breaks, 0, np.diff(rows.time)).cumsum()]
    for name in held:
        breaks |= np.diff(window.points[name]) != 0
    segment = np.r_[0, breaks.cumsum()]
    last = np.minimum(np.searchsorted(segment, segment[left], side="right") - 1, left + LOOKAHEAD)

    nodes = left + np.arange(order)[:, None]
    for k in range(2, 0 if regular else order):
        reached = clock.take(nodes[k - 1], mode="clip")
        wanted = reached + _LEAST_SPACING * (reached - clock[left]) / (k - 1)
        nodes[k] = np.maximum(np.searchsorted(clock, wanted), nodes[k - 1] + 1)
    counts = (nodes <= last).sum(axis=0)
    counts[counts < _FEWEST_FOR_HIGH_ORDER] = 2
    present = np.arange(order)[:, None] < counts
    nodes = np.where(present, nodes, left)
    if regular:
        offsets = np.arange(order, dtype=float)[:, None]
        weights = _lagrange_weights(offsets.repeat(order + 1, axis=1), offsets < np.arange(order + 1))[:, counts]
    else:
        offsets = (rows.time[nodes] - rows.time[left]) / window.length
        weights = _lagrange_weights(offsets, present)

    # Where a held covariate jumps, the step ends at a point of its own, with the value from before the jump.
    points, jumps = window.points, np.flatnonzero(last == left)
    if len(jumps):
        nodes[1, jumps] = len(rows.time) + np.arange(len(jumps))
        points = {name: np.r_[each, each[left[jumps] + (name not in held)]] for name, each in points.items()}
        states = np.hstack([states, states[:, left[jumps] + 1]])
    return Rule(
        window,
        points,
        states,
        nodes,
        weights * window.length,
        np.maximum.accumulate(offsets * present) * window.length,
        counts == 2,
    )


def _lagrange_weights(offsets: Matrix, present: Mask) -> Matrix:
    """The integrals over [0, 1] of the Lagrange polynomials of the nodes that are `present`."""
    weights, where = np.zeros(offsets.shape), (_GAUSS_POINTS[:, None] + 1) / 2
    with np.errstate(all="ignore"):
        # The product over the other nodes is that over all of them, less one factor.
        whole = np.where(present[:, None], where - offsets[:, None], 1).prod(axis=0)
        for k, node in enumerate(offsets):
            others = present & (np.arange(len(offsets)) != k)[:, None]
            integral = _GAUSS_WEIGHTS / 2 @ (whole / (where - node))
            weights[k] = np.where(present[k], integral / np.where(others, node - offsets, 1).prod(axis=0), 0)
    return weights
