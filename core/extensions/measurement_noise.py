"""Allows for measurement noise: instruments come from the row before, and curved terms lose the shift that it gives."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from driftfit.core.arrays import Mask, Vector
from driftfit.core.extensions import Proposal
from driftfit.core.sampling.lag_one import LagOne, clear_z
from driftfit.core.sampling.scheme import Scheme
from driftfit.core.sampling.steps import LEAST_PERSISTENCE

_GROSS_BIAS = 0.5
_LIKELY_Z, CHEAP_PERSISTENCE, _FEWEST_PAIRS = 1.5, 0.5, 100


@dataclass(frozen=True)
class Instruments:
    """What decides whether earlier rows can serve as instruments, and whether they must."""

    persistence: Vector
    """For each equation, the share of its drift that is left at the next row."""
    memoryless: Mask
    """The equations with a term of which the row before says nothing."""
    truncation: float
    """The rule's predictable error over the noise of one step. It too makes residuals follow one another."""
    inputs_z: Vector
    """For each input, the z-value of its own lag-one autocovariance."""
    is_linear: bool


class HasInstruments(Protocol):
    @property
    def scheme(self) -> Scheme: ...
    def lag_one(self) -> LagOne: ...
    def instruments(self) -> Instruments: ...


def measurement_noise(pilot: HasInstruments) -> Proposal | None:
    scheme, found, instruments = pilot.scheme, pilot.lag_one(), pilot.instruments()
    if instruments.truncation > _GROSS_BIAS or not (scheme.lag or _wants_lag(scheme, found, instruments)):
        return None
    variance = np.where(found.z < -2, -found.mean, 0)
    change = variance - (scheme.measurement_variance if len(scheme.measurement_variance) else 0)
    if not instruments.is_linear and (np.abs(change) > 2.5 * found.std_error).any():
        return Proposal({"lag": 1, "measurement_variance": variance})
    return None if scheme.lag else Proposal({"lag": 1})


def has_noisy_inputs(inputs_z: Vector, equations: int) -> bool:
    return bool((inputs_z < -clear_z(equations + len(inputs_z))).any())


def _wants_lag(scheme: Scheme, found: LagOne, instruments: Instruments) -> bool:
    """A lag would lose the terms that do not persist."""
    resolved = (instruments.persistence >= LEAST_PERSISTENCE) & ~instruments.memoryless
    noisy, smooth = found.noisy & resolved, found.smooth
    if not resolved.all():
        return bool(noisy.any() and smooth.sum() <= noisy.sum())
    needed, likely = clear_z(len(resolved) + len(instruments.inputs_z)), False
    # Noise that is not clear still biases. While the drift persists, the lag costs less variance than that.
    if instruments.persistence.min() > CHEAP_PERSISTENCE and scheme.order <= 4 and found.pairs > _FEWEST_PAIRS:
        likely = np.mean(np.minimum(found.z, 0) ** 2) > _LIKELY_Z**2
        # An outlier is measurement noise too, but swells the standard error so that only the correlation shows it.
        noisy |= found.correlation * np.sqrt(found.pairs) < -2 * needed
    in_inputs = has_noisy_inputs(instruments.inputs_z, len(resolved))
    return bool(in_inputs or ((noisy.any() or likely) and smooth.sum() <= noisy.sum()))
