"""Shortens the steps of the filter's integrator until their error is small beside the standard errors."""

import math
from typing import Protocol

from driftfit.core.extensions import Proposal, Trial
from driftfit.core.extensions.rule_order import TOLERATED_BIAS
from driftfit.core.sampling.lag_one import clear_z
from driftfit.core.sampling.scheme import Scheme

# Each halving cuts the error sixteenfold, so here it is below the least noise that a fit claims.
_FINEST = 2.0**-5


class HasIntegrator(Protocol):
    @property
    def scheme(self) -> Scheme: ...
    @property
    def integration_bias(self) -> float:
        """How far halving the steps would move the estimates, in standard errors."""


def substeps(pilot: HasIntegrator) -> Proposal | None:
    fineness = pilot.scheme.fineness
    if fineness <= _FINEST or pilot.integration_bias <= TOLERATED_BIAS:
        return None
    halvings = math.ceil(math.log(min(pilot.integration_bias / TOLERATED_BIAS, 1e3), 16))
    return Proposal({"fineness": max(fineness / 2**halvings, _FINEST)})


def substeps_first(pilot: HasIntegrator) -> list[Trial]:
    """An error that is clear by itself could pass for some structure, so it goes before any is tried."""
    proposal = substeps(pilot) if pilot.integration_bias > clear_z(1) else None
    return [Trial(proposal.changes, -math.inf)] if proposal else []
