"""Events with the windows in which they were observed, and the sums of exponential kernels over them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from driftfit.core.arrays import Indices, Matrix, Vector, compiled
from driftfit.core.models.hawkes.baseline import Baseline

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
    baseline: Baseline = field(default_factory=Baseline)
    sizes: Vector | None = None
    """Standardised."""
    known_tick: float = 0.0
    """That of other events on the same clock. These may be too few to show it."""

    def under(self, baseline: Baseline, expected: Matrix | None = None) -> "EventHistory":
        """What follows from the times alone is not computed again."""
        other = replace(self, baseline=baseline, expected=expected)
        vars(other).update(
            {name: getattr(self, name) for name in ("gaps", "earlier", "remaining", "explained", "tick", "clock")}
        )
        return other

    @property
    def width(self) -> int:
        """The number of regressors."""
        return len(self.baseline) + self.types

    @cached_property
    def baseline_terms(self) -> Matrix:
        return self.baseline.at(self.time) if len(self.baseline) > 1 else np.ones((len(self.time), 1))

    @cached_property
    def baseline_clocks(self) -> Matrix:
        """The integral of each term of the baseline along the `clock`."""
        if len(self.baseline) == 1:
            return self.clock[:, None]
        return np.cumsum(self.baseline.means_before(self.time) * np.diff(self.clock, prepend=0)[:, None], axis=0)

    @property
    def baseline_shares(self) -> Vector:
        """The mean of each of those terms."""
        return np.asarray(self.baseline_clocks[-1] / self.clock[-1])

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
        if self.known_tick and _whole_multiples(gaps, self.known_tick) is not None:
            return self.known_tick
        multiples = _whole_multiples(gaps, gaps.min(initial=np.inf))
        if multiples is None or len(multiples) < 10:
            return 0.0
        return float(gaps.min() * multiples.sum() / np.round(multiples).sum())

    @cached_property
    def clock(self) -> Vector:
        """The observed time up to each event, with the windows laid end to end."""
        passed = np.where(np.isfinite(self.gaps), self.gaps, 0)
        return np.cumsum(passed - self.tick * ((passed > 0) & (self.remaining == 0)))


def _whole_multiples(gaps: Vector, step: float) -> Vector | None:
    """The short gaps in steps, if all of them are nearly whole."""
    multiples = gaps[gaps < _GAPS_FOR_TICK * step] / step
    return None if (np.abs(multiples - np.maximum(np.round(multiples), 1)) > 0.05).any() else multiples


class Shape(NamedTuple):
    """Of the kernel Σ share·β·exp(-βt), which is scaled by exp(`power`·size) for an event that has a size."""

    decays: tuple[float, ...]
    shares: tuple[float, ...] = (1.0,)
    power: float = 0.0

    @property
    def decay(self) -> float:
        """That with most offspring."""
        return self.decays[int(np.argmax(self.shares))]

    @property
    def vector(self) -> Vector:
        """The logarithms of the decays and of each later share over the first, and the power."""
        return np.concatenate([np.log(self.decays), np.log(self.shares[1:]) - np.log(self.shares[0]), [self.power]])

    def moved(self, change: Vector) -> "Shape":
        """By a change of the `vector`."""
        count = len(self.decays)
        shares = self.shares * np.exp(np.append(0, change[count:-1]))
        decays = np.exp(change[:count]) * self.decays
        return Shape(tuple(decays.tolist()), tuple((shares / shares.sum()).tolist()), self.power + float(change[-1]))


@dataclass(frozen=True)
class Kernel:
    """The regressors of a linear intensity: the terms of the baseline, then the kernel summed over each source type.

    Where times are rounded, some of an event's offspring share its tick, and no order among them can be seen. A
    source's regressor then gains that share of its `expected` intensity, as in two-stage least squares. Without this
    the earlier causes of the source would get the credit.
    """

    record: EventHistory
    shape: Shape
    offspring: Vector | None = None
    """Of each event, in place of the `factors` that the record's sizes give."""

    def regressors(self, events: Indices) -> Matrix:
        """A row for each of these events, in ascending order, from strictly earlier events."""
        return self._mixed(lambda scale: scale.from_earlier_ticks(events))

    @cached_property
    def exposure(self) -> Vector:
        """The integral of each regressor over all windows."""
        record = self.record
        clocks = record.baseline_clocks[-1]
        return self._mixed(lambda scale: np.append(clocks, np.bincount(record.kind, scale.masses, record.types)))

    def compensator(self, events: Indices, theta: Vector) -> Vector:
        """∫λ up to each of these events, or the end of its tick: all that earlier ones excite, less what is to come."""
        record, first, integral = self.record, len(self.record.baseline), np.zeros(len(events))
        for share, scale in zip(self.shape.shares, self._scales, strict=True):
            own = share * self._with_own_tick(scale, np.eye(len(theta))) @ theta
            launched = np.append(0, np.cumsum(scale.masses * own[first:][record.kind]))[record.earlier[events]]
            integral += record.baseline_clocks[events] @ own[:first] + launched - scale.pending(events) @ own[first:]
        return integral

    def exposure_between(self, cuts: Indices) -> Matrix:
        """The integral of each regressor from each of these events to the next. They run from the first to the last."""
        record, starts = self.record, self.record.earlier[cuts]
        cells = (np.searchsorted(starts[:-1], np.arange(len(record.time)), "right") - 1) * record.types + record.kind

        def of_scale(scale: _Scale) -> Matrix:
            launched = np.bincount(cells, scale.masses, (len(cuts) - 1) * record.types).reshape(-1, record.types)
            return np.hstack(
                [np.diff(record.baseline_clocks[cuts], axis=0), launched - np.diff(scale.pending(cuts), axis=0)]
            )

        return self._mixed(of_scale)

    @property
    def own_tick_share(self) -> float:
        """The share of an event's offspring that the regressors take to have its own time."""
        return float(np.dot(self.shape.shares, [scale.own_tick_share for scale in self._scales]))

    @cached_property
    def factors(self) -> Vector:
        """On each event's offspring. Their mean is one."""
        if self.record.sizes is None:
            return np.ones(len(self.record.time))
        logs = self.shape.power * self.record.sizes
        factors = np.exp(logs - logs.max())
        return np.asarray(factors / factors.mean())

    @cached_property
    def _scales(self) -> list["_Scale"]:
        factors = self.factors if self.offspring is None else self.offspring
        return [_Scale(self.record, decay, factors) for decay in self.shape.decays]

    def _mixed(self, part: Callable[["_Scale"], Matrix]) -> Matrix:
        first, *rest = (self._with_own_tick(scale, part(scale)) for scale in self._scales)
        if rest:
            first *= self.shape.shares[0]
        return sum((share * each for share, each in zip(self.shape.shares[1:], rest, strict=True)), first)

    def _with_own_tick(self, scale: "_Scale", regressors: Matrix) -> Matrix:
        if self.record.expected is None:
            return regressors
        # Parents lie anywhere in their tick, so later ticks get more of the kernel than its values there suggest.
        first, later = len(self.record.baseline), (1 - scale.own_tick_share) / scale.at_later_ticks
        change = np.diag(np.append(np.ones(first), np.full(self.record.types, later)))
        change[:, first:] += self.own_tick_share * self.record.expected.T
        mixed: Matrix = regressors @ change
        return mixed


@dataclass(frozen=True)
class _Scale:
    """One exponential of a kernel."""

    record: EventHistory
    decay: float
    factors: Vector

    def from_earlier_ticks(self, events: Indices) -> Matrix:
        record, first = self.record, len(self.record.baseline)
        rows = _faded_counts(self._fades, record.kind + first, self.factors, record.earlier[events], record.width)
        rows *= self.decay
        rows[:, :first] = record.baseline_terms[events]
        return rows

    def pending(self, events: Indices) -> Matrix:
        """By source, what earlier events will still excite after each of these."""
        sources = self.from_earlier_ticks(events)[:, len(self.record.baseline) :]
        return sources * self._seen_shares[events, None] / self.decay

    @property
    def own_tick_share(self) -> float:
        return 0.0 if self.record.expected is None else float(1 + np.expm1(-self._per_tick) / self._per_tick)

    @property
    def at_later_ticks(self) -> float:
        """The sum of the kernel over later ticks, times the tick."""
        return float(self._per_tick / np.expm1(self._per_tick)) if self._per_tick else 1.0

    @cached_property
    def masses(self) -> Vector:
        return self._seen_shares * self.factors

    @property
    def _per_tick(self) -> float:
        return min(self.decay * self.record.tick, _FASTEST_PER_TICK)

    @cached_property
    def _fades(self) -> Vector:
        return np.exp(-self.decay * self.record.gaps)

    @cached_property
    def _seen_shares(self) -> Vector:
        """Of each event's kernel: inside the window, and at later ticks of the clock."""
        record = self.record
        return -self.at_later_ticks * np.expm1(-self.decay * np.maximum(record.remaining - record.tick, 0))


@compiled
def _faded_counts(fades: Vector, column: Indices, factors: Vector, stops: Indices, width: int) -> Matrix:
    """Σ factor·exp(-β(t - tₖ)) in each event's column, just before each of the events `stops`."""
    rows = np.zeros((len(stops), width))
    # All sums fade alike, so one factor stands for that and an event costs the same for any number of types.
    sums, factor, row = np.zeros(width), 1.0, 0
    for event in range(len(fades)):
        factor *= fades[event]
        if factor < 1e-100:
            for source in range(width):
                sums[source] = sums[source] * factor if sums[source] * factor > 1e-30 else 0.0
            factor = 1.0
        while row < len(stops) and stops[row] == event:
            for source in range(width):
                # Subnormal numbers would slow every product that follows.
                rows[row, source] = sums[source] * factor if sums[source] * factor > 1e-30 else 0.0
            row += 1
        sums[column[event]] += factors[event] / factor
    return rows


def warm_up() -> None:
    """Runs the compiled loop once."""
    zeros = np.zeros(3, np.int64)
    Kernel(EventHistory(np.arange(3.0), zeros, zeros, 1), Shape((1.0,))).regressors(np.arange(3))
