"""Each scored event with its intensity, and its time on the clock of that intensity."""

import numpy as np
import polars as pl

from driftfit.core.arrays import Mask, Vector
from driftfit.core.checks.rescaling import event_rows, gaps_between_ticks
from driftfit.core.models.hawkes.intensity import FittedIntensity
from driftfit.core.tables import Table


def residual_rows(
    intensity: FittedIntensity, is_scored: Mask, ends_pause: Mask, table: Table, mark: str | None
) -> pl.DataFrame:
    """Each type's clock runs on through the trajectories, and stands still in a pause."""
    record, events, random = intensity.record, intensity.events, np.random.default_rng(0)
    rates, times, gaps = np.full((3, len(is_scored)), np.nan)
    for kind in np.unique(events.kind[is_scored]).tolist():
        course, own = intensity.course(kind), np.flatnonzero(is_scored & (events.kind == kind))
        clock = np.cumsum(course.steps * (is_scored & ~ends_pause))
        rates[own], times[own] = course.rates[own], clock[own]
        # Of a type's events at one time only the first has a gap, for the others may be its offspring.
        own = own[(np.diff(record.earlier[own], prepend=-1) > 0) & ~ends_pause[record.earlier[own]]]
        ends, widths = (_from_zero(each[own]) * intensity.first_share(kind) for each in (clock, course.rates))
        gaps[own] = gaps_between_ticks(ends, widths * record.tick, random)
    summary = events.summary
    names = [name for name in (summary.time, summary.group, mark) if name]
    rows = events.source_row[is_scored] - 1
    return event_rows(table, names, rows, rates[is_scored], times[is_scored], gaps[is_scored])


def _from_zero(values: Vector) -> Vector:
    return np.append(0, values)
