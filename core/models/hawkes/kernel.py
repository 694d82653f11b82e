"""Events with the windows in which they were observed, and the sums of exponential kernels over them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from driftfit.core.arrays import Indices, Matrix, Vector, compiled

_GAPS_FOR_TICK = 50
_FASTEST_PER_TICK = 500


@dataclass(frozen=True)
class EventHistory:
    """Events in order of track, then time.

    Nothing says when the observation of a track began or ended, so its window is the open interval between its first
    and last events. Those two excite but are not explained: counting them would add an event to every track.
    """

    time: Vector
    track: Indices
    kind: Indices
    types: int
    expected: Matrix | None = None
    """Where times are rounded: each type's intensity given earlier ticks alone, as coefficients of their regressors."""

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
    """The regressors of a linear intensity at one decay β: first 1, then Σ β exp(-β(t - tₖ)) for each source type.

    Where times are rounded, some of an event's offspring share its tick, and no order among them can be seen. A
    source's regressor then gains that share of its `expected` intensity, as in two-stage least squares. Without this
    the earlier causes of the source would get the credit.
    """

    record: EventHistory
    decay: float

    def regressors(self, events: Indices) -> Matrix:
        """A row for each of these events, in ascending order, from strictly earlier events."""
        return self._with_own_tick(self._from_earlier_ticks(events))

    @cached_property
    def exposure(self) -> Vector:
        """The integral of each regressor over all windows."""
        record = self.record
        return self._with_own_tick(np.append(record.clock[-1], np.bincount(record.kind, self._masses, record.types)))

    def compensator(self, events: Indices, theta: Vector) -> Vector:
        """∫λ up to each of these events, or the end of its tick: all that earlier ones excite, less what is to come."""
        record, theta = self.record, self._with_own_tick(np.eye(len(theta))) @ theta
        launched = np.append(0, np.cumsum(self._masses * theta[1:][record.kind]))[record.earlier[events]]
        pending = self._from_earlier_ticks(events)[:, 1:] @ theta[1:] * self._masses[events] / self.decay
        integral: Vector = theta[0] * record.clock[events] + launched - pending
        return integral

    def exposure_between(self, cuts: Indices) -> Matrix:
        """The integral of each regressor from each of these events to the next. They run from the first to the last."""
        record, starts = self.record, self.record.earlier[cuts]
        cells = (np.searchsorted(starts[:-1], np.arange(len(record.time)), "right") - 1) * record.types + record.kind
        launched = np.bincount(cells, self._masses, (len(cuts) - 1) * record.types).reshape(-1, record.types)
        pending = self._from_earlier_ticks(cuts)[:, 1:] * self._masses[cuts, None] / self.decay
        return self._with_own_tick(np.column_stack([np.diff(record.clock[cuts]), launched - np.diff(pending, axis=0)]))

    @property
    def own_tick_share(self) -> float:
        """The share of an event's offspring that the regressors take to have its own time."""
        return 0.0 if self.record.expected is None else float(1 + np.expm1(-self._per_tick) / self._per_tick)

    def _from_earlier_ticks(self, events: Indices) -> Matrix:
        rows = _faded_counts(self._fades, self.record.kind, self.record.earlier[events], self.record.types)
        rows *= self.decay
        rows[:, 0] = 1
        return rows

    def _with_own_tick(self, regressors: Matrix) -> Matrix:
        if self.record.expected is None:
            return regressors
        # Parents lie anywhere in their tick, so later ticks get more of the kernel than its values there suggest.
        change = np.diag(np.append(1, np.full(self.record.types, (1 - self.own_tick_share) / self._at_later_ticks)))
        change[:, 1:] += self.own_tick_share * self.record.expected.T
        mixed: Matrix = regressors @ change
        return mixed

    @property
    def _per_tick(self) -> float:
        return min(self.decay * self.record.tick, _FASTEST_PER_TICK)

    @property
    def _at_later_ticks(self) -> float:
        """The sum of the kernel over later ticks, times the tick."""
        return float(self._per_tick / np.expm1(self._per_tick)) if self._per_tick else 1.0

    @cached_property
    def _fades(self) -> Vector:
        return np.exp(-self.decay * self.record.gaps)

    @cached_property
    def _masses(self) -> Vector:
        """The share of each event's kernel that can be seen: inside the window, and at later ticks of the clock."""
        record = self.record
        return -self._at_later_ticks * np.expm1(-self.decay * np.maximum(record.remaining - record.tick, 0))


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


def warm_up() -> None:
    """Runs the compiled loop once."""
    zeros = np.zeros(3, np.int64)
    Kernel(EventHistory(np.arange(3.0), zeros, zeros, 1), 1.0).regressors(np.arange(3))
