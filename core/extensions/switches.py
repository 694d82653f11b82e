"""Leaves out the steps in which a stepwise input switches, if it may have done so between the two rows.

That adds no bias while the switches owe nothing to the noise. A thermostat's do, and then its response lies far outside
the range of a moving input, so its steps stay.
"""

from itertools import compress
from typing import Protocol

import numpy as np

from driftfit.core.extensions import Proposal
from driftfit.core.extensions.held_inputs import HELD, MOVING, HasInputs
from driftfit.core.sampling.scheme import Scheme
from driftfit.core.sampling.steps import FEWEST_STEPS, LEAST_PERSISTENCE, sampled_runs
from driftfit.core.tables import Observations


class HasSwitches(HasInputs, Protocol):
    @property
    def observations(self) -> Observations: ...


class Switches:
    def __init__(self, stepwise: frozenset[str]) -> None:
        self._open = set(stepwise)

    def __call__(self, pilot: HasSwitches) -> Proposal | None:
        present = pilot.scheme.switching
        inputs = [name for name in pilot.acting_inputs() if name in self._open - present] if self._open else []
        if not inputs:
            return None
        found, persistence = pilot.responses(inputs)
        # A switch just after a row acts in full, and holding it back has shrunk the effect to the input's persistence.
        could_be_late = found.could_be((MOVING[0], MOVING[1] / np.maximum(persistence, LEAST_PERSISTENCE)))
        # Where the fit takes up the whole of a switch, the term rests on that step.
        doubtful = frozenset(compress(inputs, could_be_late & np.isfinite(found.estimates[1])))
        if not (doubtful and _can_be_spared(pilot.observations, present | doubtful)):
            doubtful = frozenset()
        self._open -= {*inputs} - doubtful
        held = pilot.scheme.held - doubtful.intersection(compress(inputs, ~found.could_be(HELD)))
        return Proposal({"switching": present | doubtful, "held": held}) if doubtful else None


def _can_be_spared(observations: Observations, inputs: frozenset[str]) -> bool:
    """Only steps that follow another count as left, since measurement noise would leave no others."""
    runs = list(sampled_runs(observations, Scheme(switching=inputs)))
    left = sum(np.count_nonzero(run.spans[1:] * run.spans[:-1]) for run in runs)
    return bool(left >= max(sum(run.switched.sum() for run in runs), 2 * FEWEST_STEPS))
