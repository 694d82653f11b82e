"""Events with the windows in which they were observed, and the sums of exponential kernels over them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from driftfit.core.arrays import Indices, Matrix, Vector, compiled

_GAPS_FOR_TICK = 50


@dataclass(frozen=True)
class Record:
    """Events in order of track, then time.

    Nothing says when the observation of a track began or ended, so its window is the open interval between its first
    and last events. Those two excite but are not explained: counting them would add an event to every track.
    """

    time: Vector
    track: Indices
    kind: Indices
    types: int

    @cached_property
    def gaps(self) -> Vector:
        """The time since the event before; infinite at the start of a track."""
        return np.where(np.diff(self.track, prepend=-1) == 0, np.diff(self.time, prepend=self.time[0]), np.inf)

    @cached_property
    def earlier(self) -> Indices:
        """For each event, how many come before it and before all that are tied with it."""
        return np.maximum.accumulate(np.where(self.gaps > 0, np.arange(len(self.time)), 0))

    @cached_property
    def remaining(self) -> Vector:
        """The time until the end of each event's track."""
        return self.time[np.searchsorted(self.track, self.track, "right") - 1] - self.time

    @cached_property
    def explained(self) -> list[Indices]:
        """For each type, its events inside a window."""
        inside = np.isfinite(self.gaps[self.earlier]) & (self.remaining > 0)
        return [np.flatnonzero(inside & (self.kind == kind)) for kind in range(self.types)]

    @cached_property
    def tick(self) -> float:
        """The step of the clock where times were evidently rounded to one, else zero."""
        gaps = self.gaps[(self.gaps > 0) & np.isfinite(self.gaps)]
        multiples = gaps[gaps < _GAPS_FOR_TICK * gaps.min()] / gaps.min()
        if len(multiples) < 10 or np.abs(multiples - np.round(multiples)).max() > 0.05:
            return 0.0
        return float(gaps.min() * multiples.sum() / np.round(multiples).sum())

    @cached_property
    def clock(self) -> Vector:
        """The observed time up to each event, with the windows laid end to end."""
        passed = np.where(np.isfinite(self.gaps), self.gaps, 0)
        return np.cumsum(passed - self.tick * ((passed > 0) & (self.remaining == 0)))


@dataclass(frozen=True)
class Kernel:
    """The regressors of a linear intensity at one decay β: first 1, then Σ β exp(-β(t - tₖ)) for each source type."""

    record: Record
    decay: float

    def regressors(self, events: Indices) -> Matrix:
        """A row for each of these events, in ascending order, from strictly earlier events."""
        rows = _faded_counts(self._fades, self.record.kind, self.record.earlier[events], self.record.types)
        rows *= self.decay
        rows[:, 0] = 1
        return rows

    @cached_property
    def exposure(self) -> Vector:
        """The integral of each regressor over all windows."""
        return np.append(self.record.clock[-1], np.bincount(self.record.kind, self._masses, self.record.types))

    def compensator(self, events: Indices, theta: Vector) -> Vector:
        """∫λ up to each of these events: all that earlier ones excite, less what is still to come."""
        record = self.record
        launched = np.append(0, np.cumsum(self._masses * theta[1:][record.kind]))[record.earlier[events]]
        pending = self.regressors(events)[:, 1:] @ theta[1:] * self._masses[events] / self.decay
        integral: Vector = theta[0] * record.clock[events] + launched - pending
        return integral

    def exposure_between(self, cuts: Indices) -> Matrix:
        """The integral of each regressor from each of these events to the next. They run from the first to the last."""
        record, starts = self.record, self.record.earlier[cuts]
        cells = (np.searchsorted(starts[:-1], np.arange(len(record.time)), "right") - 1) * record.types + record.kind
        launched = np.bincount(cells, self._masses, (len(cuts) - 1) * record.types).reshape(-1, record.types)
        pending = self.regressors(cuts)[:, 1:] * self._masses[cuts, None] / self.decay
        return np.column_stack([np.diff(record.clock[cuts]), launched - np.diff(pending, axis=0)])

    @cached_property
    def _fades(self) -> Vector:
        return np.exp(-self.decay * self.record.gaps)

    @cached_property
    def _masses(self) -> Vector:
        """The share of each event's kernel that can be seen: inside the window, and at later ticks of the clock."""
        tick = self.record.tick
        per_tick = min(self.decay * tick, 500)
        at_later_ticks = per_tick / np.expm1(per_tick) if per_tick else 1.0
        return -at_later_ticks * np.expm1(-self.decay * np.maximum(self.record.remaining - tick, 0))


@compiled
def _faded_counts(fades: Vector, kind: Indices, stops: Indices, types: int) -> Matrix:
    """Σ exp(-β(t - tₖ)) by type, from column 1 on, just before each of the events `stops`."""
    rows = np.zeros((len(stops), types + 1))
    # All sums fade alike, so one factor stands for that and an event costs the same for any number of types.
    sums, factor, row = np.zeros(types), 1.0, 0
    for event in range(len(fades)):
        factor *= fades[event]
        if factor < 1e-100:
            for source in range(types):
                sums[source] = sums[source] * factor if sums[source] * factor > 1e-30 else 0.0
            factor = 1.0
        while row < len(stops) and stops[row] == event:
            for source in range(types):
                # Subnormal numbers would slow every product that follows.
                rows[row, source + 1] = sums[source] * factor if sums[source] * factor > 1e-30 else 0.0
            row += 1
        sums[kind[event]] += 1 / factor
    return rows
