"""Start values for unknown frequencies, which no local search would find."""

import numpy as np
from scipy import fft

from driftfit.core.arrays import Vector
from driftfit.core.formulas import Formula, evaluator
from driftfit.core.models.likelihood import Space
from driftfit.core.models.sde.record import Record
from driftfit.core.models.sde.sampling import Survey

_PEAKS = 4
_OVERSAMPLING = 8
_MOST_BINS = 2**19


def frequency_starts(record: Record, surveyed: Survey, space: Space, start: Vector) -> dict[int, Vector]:
    """For each parameter that sets how fast an angle in the drift turns with time: values at the spectrum's peaks."""
    system, found = record.system, {}
    for column, drift in enumerate(system.drift):
        for angle in space.structure.angles:
            for clock in angle.names.intersection(record.clocks) if angle.names <= drift.tree.names else ():
                speed = Formula(angle).derivative(clock)
                if len(speed.names) == 1 and (name := speed.names[0]) in system.parameters:
                    index = system.parameters.index(name)
                    if not (space.allowed[index] and np.isnan(space.given[index])):
                        continue
                    value, slope = evaluator([speed, speed.derivative(name)])({name: start[index]})
                    # The speed is some power of the parameter: the first for a frequency, minus that for a period.
                    power = slope * start[index] / value
                    found[index] = start[index] * (_peaks(record, surveyed, column, clock) / abs(value)) ** (1 / power)
    return found


def _peaks(record: Record, surveyed: Survey, column: int, clock: str) -> Vector:
    """The strongest angular frequencies in a column's increments, less their pull to the mean."""
    state = record.system.states[column]
    centre, levels = surveyed.start[state].mean(), surveyed.start[state]
    pull = surveyed.changes[state] @ (levels - centre) / (levels.var() * len(levels) or 1)
    ranges = np.array([(window.start[clock].min(), window.start[clock].max()) for window in record])
    first, span = ranges.min(), np.ptp(ranges)
    width = max(np.median(np.abs(surveyed.changes[clock])), span / _MOST_BINS)
    sums, mean = np.zeros(round(span / width) + 1), surveyed.changes[state].mean()
    for window in record:
        pushes = window.increments[column] - mean - pull * (window.start[state] - centre)
        sums += np.bincount(np.rint((window.start[clock] - first) / width).astype(int), pushes, len(sums))
    size = fft.next_fast_len(_OVERSAMPLING * len(sums))
    power, peaks = np.abs(fft.rfft(sums, size)), []
    power[0] = 0
    for _ in range(_PEAKS):
        peaks.append(max(int(power.argmax()), 1))
        power[max(peaks[-1] - 2 * _OVERSAMPLING, 0) : peaks[-1] + 2 * _OVERSAMPLING] = 0
    frequencies: Vector = 2 * np.pi * np.array(peaks) / (size * width)
    return frequencies
