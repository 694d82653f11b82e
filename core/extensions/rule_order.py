"""Raises the order of the quadrature rule while that takes away a bias that matters."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from driftfit.core.arrays import Mask, Vector
from driftfit.core.extensions import Proposal
from driftfit.core.sampling.lag_one import LagOne
from driftfit.core.sampling.scheme import Scheme

LARGE_TRUNCATION = 0.1
"""Past this share of the residual variance, residuals tell more of the rule than of the noise."""
_HIGHEST_ORDER = 8
TOLERATED_BIAS, MOST_BIAS = 0.4, 2.0
"""In standard errors. Up to the second, a bias can be judged well enough to be added to them."""
# Past this share of a low rule's residual, residuals that follow one another are the rule's doing.
_COARSE_TRUNCATION = 0.75


@dataclass(frozen=True)
class Truncation:
    """The error of the rule, measured against the next."""

    biases: Vector
    """For each block, its square in standard errors."""
    resolved: Mask
    """For each block, whether anything is left of its drift after a step. If not, higher rules only add noise."""
    shares: Vector
    """For each equation, the share of its residual variance that the next rule would change."""


class HasTruncation(Protocol):
    @property
    def scheme(self) -> Scheme: ...
    def truncation(self) -> Truncation: ...
    def lag_one(self) -> LagOne: ...


class RuleOrder:
    """Rules converge only where a step is short beside an oscillation, so a higher one must prove better.

    Where most residuals follow one another the data are no diffusion, and get the trapezoid rule.
    """

    def __init__(self) -> None:
        self._trials: dict[tuple[bytes, frozenset[str]], _Trials] = defaultdict(_Trials)
        self._is_coarse = False

    def __call__(self, pilot: HasTruncation) -> Proposal | None:
        scheme, found = pilot.scheme, pilot.truncation()
        # Biases on other steps, or with other inputs held, cannot be compared.
        trials = self._trials[scheme.stiff_drift.tobytes(), scheme.held]
        self._is_coarse |= scheme.order <= 4 and found.shares.max() > _COARSE_TRUNCATION
        trials.is_final |= not found.resolved.any()
        following = pilot.lag_one().smooth & (found.shares < LARGE_TRUNCATION)
        smooth = not self._is_coarse and (scheme.smooth or bool(following.mean() >= 0.5))
        order = 2 if smooth or not found.resolved.any() else trials.next_order(scheme, found.biases * found.resolved)
        if (order, smooth) == (scheme.order, scheme.smooth):
            return None
        return Proposal({"order": order, "smooth": smooth})


@dataclass
class _Trials:
    costs: dict[tuple[int, int], float] = field(default_factory=dict)
    """By order and lag."""
    is_final: bool = False

    def next_order(self, scheme: Scheme, biases: Vector) -> int:
        if self.is_final:
            return scheme.order
        self.costs[scheme.order, scheme.lag] = cost = float(np.log1p(biases).sum())
        if cost > self.costs.get((scheme.order - 2, scheme.lag), np.inf):
            self.is_final = True
            return scheme.order - 2
        return min(scheme.order + 2, _HIGHEST_ORDER) if biases.max() > TOLERATED_BIAS**2 else scheme.order
