"""Takes a cell as missing if it lies far from its prediction, and the next one is back on course.

After a jump of the process the next cell stays away too, so jumps are kept. Whatever else the innovations show may
come from those cells alone, so this goes before any structure is tried.
"""

from typing import Protocol

import numpy as np
from scipy import special

from driftfit.core.arrays import Matrix
from driftfit.core.extensions import Trial
from driftfit.core.sampling.lag_one import clear_z
from driftfit.core.sampling.scheme import Scheme

_MOST_REVISIONS = 3
# A jump leaves the next innovation about 1/√2 as large, and an outlier leaves it nothing.
_BACK_ON_COURSE = 2**-0.5 / 2


class HasGate(Protocol):
    @property
    def scheme(self) -> Scheme: ...
    @property
    def innovations(self) -> Matrix:
        """Standardised, by row and column."""

    def gated(self, gate: float) -> Matrix:
        """The same for all cells, where the filter passes over each lone one that is past the gate."""


class Outliers:
    def __init__(self, ends: frozenset[tuple[int, int]]) -> None:
        """A filter cannot judge the `ends` of a trajectory."""
        self._ends, self._revisions = ends, 0

    def __call__(self, pilot: HasGate) -> list[Trial]:
        present, sizes = pilot.scheme.outliers, np.abs(pilot.innovations)
        # Outliers swell the fitted variance, but not the median.
        scales = np.nanmedian(sizes, axis=0) / special.ndtri(0.75)
        gate = clear_z(2 * int(np.isfinite(sizes).sum())) * scales.max()
        if self._revisions == _MOST_REVISIONS or not (present - self._ends or np.nanmax(sizes) > gate > 0):
            return []
        found = {*self._ends}
        for column, innovations in enumerate(np.abs(pilot.gated(gate)).T):
            rows = np.flatnonzero(~np.isnan(innovations))
            own, before, after = innovations[rows], *(np.roll(innovations[rows], shift) for shift in (1, -1))
            lone = (own > gate) & (before <= gate) & (after < np.minimum(_BACK_ON_COURSE * own, gate))
            found |= {(row, column) for row in rows[:-1][lone[:-1]].tolist()}
        if found == present:
            return []
        self._revisions += 1
        return [Trial({"outliers": frozenset(found)}, -np.inf)]
