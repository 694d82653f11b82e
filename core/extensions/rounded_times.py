"""Allows for events whose times are so coarsely rounded that some share a time with their cause."""

from typing import Protocol

from driftfit.core.extensions import Proposal
from driftfit.core.sampling.scheme import Scheme

# Below this, under a thousandth of an event's offspring share its time.
_FINE = 0.002


class HasTicks(Protocol):
    @property
    def scheme(self) -> Scheme: ...
    def decay_per_tick(self) -> float:
        """How fast an excitation fades, times the grid on which the times lie."""


def rounded_times(pilot: HasTicks) -> Proposal | None:
    is_needed = not pilot.scheme.rounded_times and pilot.decay_per_tick() > _FINE
    return Proposal({"rounded_times": True}) if is_needed else None
