"""Leaves out the steps that start where a nonlinear drift is too fast for them.

A polynomial is fastest far out, in the very rows that weigh most in the sums. No rule integrates it there, and higher
rules change so little that they seem to agree. Leaving out steps by the state at which they start adds no bias.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from driftfit.core.arrays import Matrix
from driftfit.core.extensions import Proposal
from driftfit.core.sampling.steps import LEAST_PERSISTENCE

TOO_FAST, FAST = 2.0, 1.5
"""Rates times steps. Once a step passes the first, all that pass the second are left out, so that revisions settle."""
_MOST_REVISIONS, _LEAST_SLOW_SHARE = 3, 0.1


@dataclass(frozen=True)
class Stiffness:
    drift: Matrix
    """As `Scheme.stiff_drift` holds it."""
    too_fast: int
    """How many of the steps in use are past `TOO_FAST`."""
    slow_share: float
    """The share of all steps that would be left."""
    persistence: float
    """The least share of an equation's drift that is left after a step."""


class HasStiffness(Protocol):
    def stiffness(self) -> Stiffness: ...


class StiffSteps:
    def __init__(self) -> None:
        self._revisions = 0

    def __call__(self, pilot: HasStiffness) -> Proposal | None:
        found = pilot.stiffness()
        if not found.too_fast or found.slow_share < _LEAST_SLOW_SHARE or self._revisions == _MOST_REVISIONS:
            return None
        # If the steps that are left lead straight into the fast places, leaving out more would only hide that.
        if self._revisions and found.persistence < LEAST_PERSISTENCE:
            return None
        self._revisions += 1
        # Whatever else the residuals show may come from those steps alone.
        return Proposal({"stiff_drift": found.drift}, evidence=np.inf)
