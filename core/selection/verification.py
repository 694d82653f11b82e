"""Where a quadratic holds only near one support, the true loss has the last word on the others that it favours."""

import numpy as np

from driftfit.core.arrays import Indices, mask_of
from driftfit.core.factorisation import pseudo_inverse
from driftfit.core.models.contract import LocalPilot
from driftfit.core.selection.problem import Problem
from driftfit.core.selection.weighing import Weighing

_MOST_REFITS = 6
# A rival with less weight than this cannot take a term out of the support.
_SLIGHT = 0.01


def verified(pilot: LocalPilot, block: Weighing) -> None:
    """Refits the best support, and the rivals that trade terms. What one falls short by is charged to its changes."""
    is_term = ~pilot.parameters.constant[block.problem.indices]
    own = mask_of(len(is_term), positions_of(block.problem, pilot.support))
    tried = {(own & is_term).tobytes()}
    for refits in range(_MOST_REFITS + 1):
        members, weights = block.supports.members & is_term, block.supports.weights
        leaving, joining = own & is_term & ~members, members & ~own
        is_far = joining.any(axis=1) & leaving.any(axis=1) & (weights > _SLIGHT)
        is_far[0] = joining[0].any()
        row = next((row for row in np.flatnonzero(is_far) if members[row].tobytes() not in tried), None)
        if row is None or (refits == _MOST_REFITS and row > 0):
            return
        if refits == _MOST_REFITS:
            # No other term has proved itself, so none may be likelier than not.
            gains = np.where(own, 0, 2 * np.maximum(block.supports.conditionals.log_odds.max(axis=0), 0))
            block.charge(gains, own)
            return
        tried.add(members[row].tobytes())
        constants = pilot.support[pilot.parameters.constant[pilot.support]]
        shortfall = _shortfall(pilot, np.union1d(block.indices_of(members[row]), constants)) * block.tempering**2
        changes = -1.0 * leaving[row] if leaving[row].any() else 1.0 * joining[row]
        block.charge(changes * shortfall / np.abs(changes).sum(), own)


def positions_of(problem: Problem, support: Indices) -> Indices:
    return np.flatnonzero(np.isin(problem.indices, support))


def _shortfall(pilot: LocalPilot, support: Indices) -> float:
    """How far the deviance of a support lies above what the pilot's own quadratic gives for it."""
    (block,) = pilot.loss

    def explained(indices: Indices) -> float:
        part = block.restricted(np.flatnonzero(np.isin(block.indices, indices)))
        return float(part.target @ pseudo_inverse(part.hessian) @ part.target)

    promised = pilot.deviance + explained(pilot.support) - explained(support)
    # A fit that breaks down has an infinite deviance.
    return float(np.clip(pilot.around(support).deviance - promised, 0, 1e6)) / pilot.dispersion
