"""Lets the noises of a filter's equations be correlated.

A filter without that would explain columns that move together by ever faster links between them.
"""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from driftfit.core.arrays import Matrix
from driftfit.core.extensions import Trial
from driftfit.core.sampling.lag_one import clear_gain
from driftfit.core.sampling.scheme import Scheme

# Errors of measurement alone correlate residuals a little, by way of the drift.
_STRONG = 0.5


class HasCorrelations(Protocol):
    @property
    def scheme(self) -> Scheme: ...
    def clear_noises(self) -> Sequence[str]:
        """The equations that clearly have noise."""

    def correlation_score(self) -> tuple[float, int]:
        """The score statistic for the pairs of equations that both have noise, and how many those are."""


class CorrelatedNoise:
    def __init__(self) -> None:
        self._tried = set[bool]()

    def __call__(self, pilot: HasCorrelations) -> list[Trial]:
        if (other := not pilot.scheme.correlated) in self._tried:
            return []
        if other:
            statistic, pairs = pilot.correlation_score()
            trials = [Trial({"correlated": True}, 0.0)] if pairs and statistic > clear_gain(pairs) else []
        else:
            trials = [Trial({"correlated": False}, -clear_gain(1))] if len(pilot.clear_noises()) < 2 else []
        self._tried |= {other} if trials else set()
        return trials


def strong_correlations(residuals: Matrix) -> Matrix | None:
    """Those of the residuals of the sums, equations × steps, where a filter must start with them."""
    residuals = residuals[:, np.isfinite(residuals).all(axis=0)]
    size, count = residuals.shape
    if not 1 < size < count or not residuals.std(axis=1).all():
        return None
    matrix = np.atleast_2d(np.corrcoef(residuals))
    values = np.linalg.eigvalsh(matrix)
    if not 1e-12 < values[0] < _STRONG:
        return None
    # Bartlett's test of independence.
    statistic = -(count - 1 - (2 * size + 5) / 6) * np.log(values).sum()
    return matrix if statistic > clear_gain(size * (size - 1) // 2) else None
