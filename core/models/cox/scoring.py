"""The log-likelihood of counts, or of event times, under a fitted Cox process."""

import numpy as np
from scipy import special

from driftfit.core.arrays import Mask, Vector
from driftfit.core.checks.rescaling import event_rows
from driftfit.core.errors import InputError
from driftfit.core.formulas import Formula, require_defined
from driftfit.core.models.cox.intervals import (
    INTERVALS_FOR_TIME,
    CountedIntervals,
    Placed,
    counted_intervals,
    placed_events,
    require_events,
    split,
)
from driftfit.core.models.cox.movement import interpolated
from driftfit.core.models.cox.poisson import Written
from driftfit.core.models.scores import Score, Scoring
from driftfit.core.process import TIME, Process
from driftfit.core.result.data import DataSummary
from driftfit.core.spec.point_process import CoxModel
from driftfit.core.tables import Table
from driftfit.core.tables.labels import labelled_rows, labels
from driftfit.core.tables.timeline import make_timeline

_MOST_PARTS = 5 * 10**6


def score(scoring: Scoring) -> Score:
    """The history says nothing of the intensity. It is read since a few rows alone do not show their clock."""
    task, spec = scoring.task, scoring.task.spec
    assert isinstance(spec, CoxModel) and task.table is not None
    selection, columns = scoring.with_history or task.selection, scoring.origin.columns
    if spec.counts is not None:
        if task.events is not None:
            raise InputError(f"This model was fitted to the counts in column {spec.counts!r}. Leave `events` out.")
        return _of_counts(scoring, counted_intervals(task.table, selection, columns, spec.counts), spec.counts)
    if task.events is None:
        raise InputError("This model was fitted to event times. Give those beside the covariates, in `events`.")
    return _of_times(scoring, *placed_events(task.table, selection, columns, task.events), task.events)


def _of_counts(scoring: Scoring, intervals: CountedIntervals, name: str) -> Score:
    is_scored, data = _window(scoring, intervals)
    intervals = intervals.take(np.flatnonzero(is_scored))
    counts, means = intervals.counts, _means(scoring, intervals)
    total = special.xlogy(counts, means).sum() - means.sum() - special.gammaln(counts + 1).sum()
    rows = None
    if scoring.task.wants_details:
        figures = {
            "observed": counts,
            "expected": means,
            "residual": _quantile_residuals(counts, means),
            "rescaled_time": means.cumsum(),
        }
        leading = [each[intervals.position] for each in labels(intervals.observations, 0, intervals.observations.rows)]
        rows = labelled_rows(leading, {f"{label}({name})": values for label, values in figures.items()})
    data = data.model_copy(update={"inputs": [each for each in data.inputs if each != name]})
    return Score(float(total), len(counts), data, rows)


def _of_times(scoring: Scoring, intervals: CountedIntervals, placed: Placed, events: Table) -> Score:
    """As in the fit, the intensity is constant within an interval, and intervals are short if it follows the time."""
    (is_scored, data), selection, notes = _window(scoring, intervals), scoring.task.selection, []
    if selection.start is None and selection.end is None:
        require_events(placed)
        if intervals.unmatched:
            notes.append(f"Events where no covariates are known were left out: {intervals.unmatched:,}.")
    intervals, placed = intervals.take(np.flatnonzero(is_scored)), placed.within(is_scored)
    parts = np.ones(len(intervals.length))
    if _follows_time(scoring):
        longest = max(scoring.origin.duration / INTERVALS_FOR_TIME, intervals.length.sum() / _MOST_PARTS)
        # A whole number of parts must not gain one by rounding.
        parts = np.ceil(intervals.length / longest * (1 - 1e-9))
    intervals, placed = split(intervals, placed, parts.astype(np.int64))
    means = _means(scoring, intervals)
    rates = (means / intervals.length)[placed.interval]
    with np.errstate(divide="ignore"):
        total = np.log(rates).sum() - means.sum()
    rows = None
    if scoring.task.wants_details and len(rates):
        order = np.lexsort((placed.phase, placed.interval))
        times = (np.append(0, means.cumsum())[placed.interval] + placed.phase * means[placed.interval])[order]
        rows = event_rows(events, placed.columns, placed.row[order], rates[order], times, np.diff(times, prepend=0))
    return Score(float(total), len(rates), data, rows, notes)


def _window(scoring: Scoring, intervals: CountedIntervals) -> tuple[Mask, DataSummary]:
    """The intervals whose rows are to be scored, and the summary of those rows."""
    read = intervals.observations
    own = make_timeline(read.ordered, read.axes, read.required, scoring.task.selection)
    rows = own.rows(0, own.size) if own.size else np.zeros(0, np.int64)
    is_scored = np.isin(read.timeline.rows(0, read.rows)[intervals.position], rows)
    if not is_scored.any():
        raise InputError("No complete row in the window has a next row, so none is scored. Check `start` and `end`.")
    last_date, last_time = own.clock.dated(read.ordered.table, read.axes.time, int(rows[-1]))
    changes = {
        "rows": own.size,
        "incomplete_rows": read.ordered.table.rows - own.size - own.outside,
        "rows_outside_window": own.outside,
        "trajectories": len(own.track_positions),
        "duration": own.duration,
        "last_date": last_date,
        "last_time": last_time,
    }
    return is_scored, read.summary.model_copy(update=changes)


def _intensity(process: Process) -> Formula:
    return process.written_out().events[0].intensity


def _follows_time(scoring: Scoring) -> bool:
    process = scoring.fitted.process
    return TIME not in process.inputs and TIME in process.events[0].intensity.names


@np.errstate(all="ignore")
def _means(scoring: Scoring, intervals: CountedIntervals) -> Vector:
    """The expected count of each interval."""
    process, recording = scoring.fitted.process, scoring.fitted.recording
    formula, first = _intensity(process), _intensity(process.given(recording.held_values))
    data, no_parameters = dict(zip(intervals.names, intervals.covariates, strict=True)), np.zeros(0)
    if _follows_time(scoring) and TIME in (*formula.names, *first.names):
        data[TIME] = intervals.moments(recording.is_plain) + scoring.shift(intervals.observations.summary)
    held = Written(intervals, formula, (), data)
    means = held.means(no_parameters)
    if (undefined := np.isnan(means)).any():
        there = {name: each[undefined] for name, each in data.items()}
        require_defined(formula, there, intervals.source_row[undefined])
    if len(moving := np.flatnonzero([name in recording.interpolated for name in intervals.names])):
        moved = interpolated(Written(intervals, first, (), data), no_parameters, moving).intervals
        between = held.on(moved).means(no_parameters)
        # A formula that is undefined between two rows can only be meant at the rows.
        means = np.where(np.isnan(between), means, between)
    return np.asarray(np.minimum(means, np.finfo(float).max))


@np.errstate(all="ignore")
def _quantile_residuals(counts: Vector, means: Vector) -> Vector:
    """Dunn and Smyth's: the normal score of a point drawn within each count's step of its distribution function."""
    draws = np.random.default_rng(0).random(len(counts))
    chances = np.exp(special.xlogy(counts, means) - means - special.gammaln(counts + 1))
    below = np.where(counts > 0, special.pdtr(counts - 1, means), 0) + draws * chances
    above = special.pdtrc(counts, means) + (1 - draws) * chances
    scores = np.where(below < above, special.ndtri(below), -special.ndtri(above))
    # Where a tail underflows, the signed root of the deviance is close to that score.
    roots = np.sign(counts - means) * np.sqrt(2 * special.kl_div(counts, means))
    return np.asarray(np.where(np.isfinite(scores), scores, roots))
