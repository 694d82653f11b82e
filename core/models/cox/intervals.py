"""The data of a Cox model: for each row, its covariates, the time until the next row, and the events in between."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from driftfit.core.arrays import Indices, Mask, Matrix, Vector
from driftfit.core.errors import InputError, LimitError
from driftfit.core.spec.data import Selection
from driftfit.core.tables import Observations, Table, event_times, observations_of
from driftfit.core.tables.long_form import as_labels
from driftfit.core.tables.timeline import Timeline

MOST_CELLS = 10**8
INTERVALS_FOR_TIME = 50_000
"""Where the intensity depends on time itself, event times are resolved to at least this many intervals."""


@dataclass(frozen=True)
class CountedIntervals:
    """The time from each row to the next, or equal parts of it."""

    observations: Observations
    names: list[str]
    covariates: Matrix
    """Covariates × intervals."""
    changes: Matrix
    """From each interval's row to the next; zero where that one is incomplete."""
    phase: Vector
    """How far each interval's middle lies from its row to the next."""
    start: Vector
    length: Vector
    exposure: Vector
    """What turns an intensity into an expected count: the length, corrected where covariates move."""
    counts: Vector
    source_row: Indices
    position: Indices
    """Of each interval's row, among the observations."""
    unmatched: int = 0
    """The number of listed events that fall in no interval."""

    @property
    def rate(self) -> float:
        return float(self.counts.sum() / self.length.sum())

    def moments(self, is_plain: bool) -> Vector:
        """The times at which a formula is read. Its value at the middle gives its integral to second order."""
        return self.start if is_plain else self.start + self.length / 2

    def take(self, places: Indices) -> "CountedIntervals":
        arrays = {name: each.take(places, -1) for name, each in vars(self).items() if isinstance(each, np.ndarray)}
        return replace(self, **arrays)  # type: ignore[arg-type]


class Placed(NamedTuple):
    """The listed events that fall in an interval."""

    columns: list[str]
    """Their time, and their group if they have one."""
    row: Indices
    """In their own table, from 0."""
    interval: Indices
    phase: Vector
    """How far through it each one lies."""

    def within(self, kept: Mask) -> "Placed":
        """Those in the `kept` intervals, which are numbered anew."""
        own = kept[self.interval]
        return Placed(self.columns, self.row[own], (kept.cumsum() - 1)[self.interval[own]], self.phase[own])


def counted_intervals(
    table: Table, selection: Selection, columns: Sequence[str] | None, counts: str
) -> CountedIntervals:
    table.column(counts, "counts")
    if columns is None and selection.columns is not None:
        columns = [name for name in selection.columns if name != counts]
    observations = observations_of(table, selection, columns=columns, extra=[counts], dynamic=False).complete()
    intervals, _ = _intervals(observations, selection)
    position = intervals.names.index(counts)
    values = intervals.covariates[position].copy()
    if (bad := (values < 0) | (values > 1e15) | (np.abs(values - np.rint(values)) > 1e-6)).any():
        raise InputError(
            f"Column {counts!r} holds {values[bad][0]:g} in row {intervals.source_row[bad][0]:,}, which is no number "
            "of events. Give whole counts from each row to the next, not rates, and leave unknown ones empty."
        )
    names = [name for name in intervals.names if name != counts]
    covariates, changes = (np.delete(each, position, 0) for each in (intervals.covariates, intervals.changes))
    return replace(intervals, names=names, covariates=covariates, changes=changes, counts=values.round())


def timed_intervals(
    table: Table, selection: Selection, columns: Sequence[str] | None, events: Table, fewest: int
) -> CountedIntervals:
    """Counts the `events` by row. Rows are cut into equal parts until there are `fewest` intervals."""
    intervals, placed = placed_events(table, selection, columns, events)
    require_events(placed)
    rows = len(intervals.length)
    return split(intervals, placed, np.full(rows, -(-fewest // rows)))[0]


def require_events(placed: Placed) -> None:
    if not len(placed.row):
        raise InputError(
            f"No event in column {placed.columns[0]!r} lies between two rows of the covariates. Check that both tables "
            "use the same unit and origin of time, and the same group labels. With `dt`, time starts at 0."
        )


def split(intervals: CountedIntervals, placed: Placed, parts: Indices) -> tuple[CountedIntervals, Placed]:
    """Cuts each interval into so many equal parts, and counts the events in those."""
    whole, firsts = np.repeat(np.arange(len(parts)), parts), parts.cumsum() - parts
    cut, rank = intervals.take(whole), np.arange(len(whole)) - firsts[whole]
    length, reach = cut.length / parts[whole], placed.phase * parts[placed.interval]
    part = np.minimum(reach.astype(np.int64), parts[placed.interval] - 1)
    placed = placed._replace(interval=firsts[placed.interval] + part, phase=reach - part)
    return replace(
        cut,
        phase=(rank + 0.5) / parts[whole],
        start=cut.start + length * rank,
        length=length,
        exposure=length,
        counts=np.bincount(placed.interval, minlength=len(whole)).astype(float),
    ), placed


def placed_events(
    table: Table, selection: Selection, columns: Sequence[str] | None, events: Table
) -> tuple[CountedIntervals, Placed]:
    """The intervals, still without counts, and where in them the `events` fall."""
    observations = observations_of(table, selection, columns=columns, dynamic=False).complete()
    intervals, rows = _intervals(observations, selection)
    timeline, summary = observations.timeline, observations.summary
    if summary.trajectories > 1 and summary.group not in events.by_name:
        raise InputError(
            f"The covariates fall into {summary.trajectories:,} trajectories, so each event must say to which it "
            "belongs. Give both tables a column of the same name, and name it in `group`."
        )
    group = summary.group if summary.group in events.by_name else None
    named = summary.time if summary.time in events.by_name else None
    time = event_times(events, Selection(time=named, group=group, restarts=False)).summary.time
    assert time is not None
    (moments,) = events.cells.views([time], 0, events.rows)

    # Both tables are compared as they were saved, so an event at the time of a row belongs to that row exactly.
    on_column = summary.time is not None and (selection.dt is None or named or events.by_name[time].type != "number")
    if events.by_name[time].type != (table.by_name[summary.time or ""].type if on_column else "number"):
        raise InputError(
            f"The events' times, in column {time!r}, are not of the same kind as the covariates' times. "
            "Give dates in both tables, or numbers in the same unit."
        )
    starts, ends = intervals.start, intervals.start + intervals.length
    if on_column:
        sign = -1.0 if selection.reverse_time else 1.0
        saved = sign * timeline.ordered.table.cells.views([summary.time or ""], 0, timeline.ordered.table.rows)[0]
        starts, ends, moments = saved[rows], saved[rows + 1], sign * moments
    else:
        moments = moments + 1e-9 * observations.step
    row_groups, event_groups = np.zeros(len(rows)), np.zeros(events.rows)
    if group is not None:
        codes: dict[str, int] = {}
        row_groups, event_groups = _codes(timeline.ordered.table, group, codes)[rows], _codes(events, group, codes)

    # Complex numbers sort by their real part first: here by group, then by time.
    order = np.lexsort((starts, row_groups))
    found = order[np.searchsorted((row_groups + 1j * starts)[order], event_groups + 1j * moments, "right") - 1]
    inside = (row_groups[found] == event_groups) & (starts[found] <= moments) & (moments < ends[found])
    found = found[inside]
    phase = (moments[inside] - starts[found]) / (ends - starts)[found]
    placed = Placed([time] if group is None else [time, group], np.flatnonzero(inside), found, phase)
    return replace(intervals, unmatched=int(np.count_nonzero(~inside))), placed


def _codes(table: Table, column: str, codes: dict[str, int]) -> Vector:
    """A number for each row's label, the same in every table that shares `codes`."""
    labels = table.cells.slice([column], 0, table.rows).to_series()
    distinct = labels.drop_nulls().unique()
    numbers = [codes.setdefault(label, len(codes)) for label in as_labels(distinct)]
    return np.asarray(labels.replace_strict(distinct, numbers, default=-1), np.float64)


def _intervals(observations: Observations, selection: Selection) -> tuple[CountedIntervals, Indices]:
    """The complete rows that have a next row, still without counts, and their places in the ordered table."""
    columns = len(observations.names)
    if observations.rows * (columns + 4) > MOST_CELLS:
        raise LimitError(
            f"A Cox model with {columns} columns can have {MOST_CELLS // (columns + 4):,} rows, not "
            f"{observations.rows:,}. Add up the counts over longer steps, or name fewer `columns`."
        )
    timeline, read = observations.timeline, observations.read(0, observations.rows)
    rows = timeline.rows(0, observations.rows)
    kept = np.flatnonzero(~np.isin(rows + 1, [*timeline.ordered.starts, timeline.ordered.table.rows]))
    if selection.dt is not None or observations.summary.time is None:
        length = np.full(len(kept), selection.dt or 1.0)
    elif observations.regular and not observations.summary.incomplete_rows:
        # Evenly spaced times that were saved with few digits are better known from their grid.
        length = np.full(len(kept), observations.step)
    else:
        length = _until_next_row(timeline, rows[kept], observations.summary.time)
    kept, length = kept[length > 0], length[length > 0]
    covariates = read.values[:, kept]
    changes = _next_values(observations, rows[kept])
    changes -= covariates
    changes[:, ~np.isfinite(changes).all(axis=0)] = 0
    return CountedIntervals(
        observations,
        observations.names,
        covariates,
        changes,
        phase=np.full(len(kept), 0.5),
        start=read.time[kept],
        length=length,
        exposure=length,
        counts=np.zeros(len(kept)),
        source_row=read.source_row[kept],
        position=kept,
    ), rows[kept]


@np.errstate(all="ignore")
def _next_values(observations: Observations, rows: Indices) -> Matrix:
    """From the table, so that an interval is the same wherever the window ends."""
    values, states = observations.ordered.table.cells.take(observations.names, rows + 1), len(observations.states)
    if observations.summary.transform == "log":
        np.log(values[:states], out=values[:states])
    return values


def _until_next_row(timeline: Timeline, rows: Indices, time: str) -> Vector:
    """The next row ends an interval even if it is incomplete. The length is NaN where that row has no time."""
    table = timeline.ordered.table
    (saved,) = table.cells.views([time], 0, table.rows)
    known, length = ~np.isnan(saved[rows + 1]), np.full(len(rows), np.nan)
    length[known] = timeline.clock.ticks(saved[rows[known] + 1]) - timeline.clock.ticks(saved[rows[known]])
    length /= timeline.clock.ticks_per_unit
    return length
