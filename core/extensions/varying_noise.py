"""Where the size of the innovations changes with the state, tries a varying noise, and a varying error.

A filter that took them as constant would explain their size by false terms in the drift.
"""

from collections.abc import Mapping
from typing import Protocol

import numpy as np

from driftfit.core.arrays import Vector
from driftfit.core.extensions import Trial
from driftfit.core.extensions.noise_weights import varies
from driftfit.core.sampling.lag_one import clear_gain
from driftfit.core.sampling.scheme import Scheme


class HasPredictions(Protocol):
    @property
    def scheme(self) -> Scheme: ...
    def predictions(self) -> Mapping[str, tuple[Vector, Vector]]:
        """By column, the standardised innovations and the predicted values."""

    def affords(self, trial: Trial) -> bool: ...


class VaryingNoise:
    def __init__(self, estimated: frozenset[str]) -> None:
        """Only the columns whose noise is `estimated` may have it vary."""
        self._estimated, self._tried = estimated, set[tuple[str, frozenset[str]]]()

    def __call__(self, pilot: HasPredictions) -> list[Trial]:
        scheme, columns, trials = pilot.scheme, pilot.predictions(), []
        uneven = frozenset(
            name
            for name, (innovations, predicted) in columns.items()
            if varies(np.abs(innovations)[None], predicted[None], len(columns))[0]
        )
        for field, allowed in (("varying_noise", self._estimated), ("varying_errors", scheme.noisy)):
            present = getattr(scheme, field)
            if (new := uneven & allowed - present) and (field, new) not in self._tried:
                self._tried.add((field, new))
                trials.append(Trial({field: present | new}, clear_gain(2 * len(new))))
        return [*filter(pilot.affords, trials)]
