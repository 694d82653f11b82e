"""What a fit takes its record to hold beside the terms of a linear drift."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from driftfit.core.arrays import Indices, Matrix, Vector
from driftfit.core.tables import Rows

MOST_DRIVERS = 3


class ShownDriver(NamedTuple):
    """A hidden driver as the columns show it: the `reading` times their departures from their `means`."""

    loadings: Vector
    reading: Vector
    means: Vector
    rate: float

    def values(self, states: Matrix) -> Vector:
        return np.asarray(self.reading @ states[: len(self.reading)] - self.reading @ self.means)


class JumpLaw(NamedTuple):
    """Sizes are those at a typical state."""

    rate: float
    mean: float
    spread: float
    number: int


@dataclass(frozen=True, eq=False)
class Jumps:
    laws: Mapping[str, JumpLaw]
    """By column."""
    rows: Indices
    """Ascending: the rows of the table at which a step with a jump ends."""
    columns: Indices
    """Places among the `laws`."""
    sizes: Vector

    def at(self, source_row: Indices, names: Sequence[str]) -> Matrix:
        """Columns × these rows of the table: how far each has jumped since the row before."""
        first = np.searchsorted(self.rows, source_row)
        counts = np.searchsorted(self.rows, source_row, "right") - first
        found = np.repeat(first - counts.cumsum() + counts, counts) + np.arange(counts.sum())
        places, sizes = {name: place for place, name in enumerate(names)}, np.zeros((len(names) + 1, len(source_row)))
        own = np.array([places.get(name, -1) for name in self.laws])
        sizes[own[self.columns[found]], np.repeat(np.arange(len(counts)), counts)] = self.sizes[found]
        return sizes[:-1]


@dataclass(frozen=True, eq=False)
class Form:
    """A change of it gives other candidates or other rows to fit, so the fit starts again."""

    degree: int = 1
    frequencies: tuple[float, ...] = ()
    """The season's, in radians per unit of time."""
    trend: bool = False
    is_forced: bool = False
    """Whether the season and the trend push on the state. Otherwise they are added to what is measured."""
    weights: Matrix | None = None
    """Those of the background, where a fit has found better ones than least squares."""
    group_means: bool = False
    means: Matrix | None = None
    """Columns × trajectories, where a fit has found better ones than their averages."""
    jumps: Jumps | None = None
    drivers: tuple[ShownDriver, ...] = ()
    """For the sums. A filter only starts from them."""
    evidence: Mapping[str, float] = field(default_factory=dict)
    """By structure, in squared standard errors. There is none for those that the request forces."""

    @property
    def follows_time(self) -> bool:
        return bool(self.frequencies or self.trend)

    @property
    def is_plain(self) -> bool:
        return self.degree == 1 and not (self.follows_time or self.group_means or self.jumps or self.drivers)

    def displacements(self, rows: Rows, names: Sequence[str]) -> Matrix:
        """Columns × rows: how far the jumps and the drivers have moved each since the row before."""
        moved = self.jumps.at(rows.source_row, names) if self.jumps else np.zeros(rows.values.shape)
        lengths = np.diff(rows.time) * (np.diff(rows.track) == 0)
        for driver in self.drivers:
            values = driver.values(rows.values)
            moved[: len(driver.loadings), 1:] += np.outer(driver.loadings, (values[1:] + values[:-1]) / 2 * lengths)
        return moved
