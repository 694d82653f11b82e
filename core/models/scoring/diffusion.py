"""Rows → a normal prediction of each cell → its density → their sum.

Every fit is charged for the same cells: all that were measured, but for each column's first in a trajectory.
"""

from itertools import chain

import numpy as np
import polars as pl
from scipy import special

from driftfit.core.arrays import Matrix, Vector
from driftfit.core.errors import InputError
from driftfit.core.formulas import evaluator
from driftfit.core.models.scores import Score, Scoring
from driftfit.core.models.scoring.density import Mixture, normal_densities, straightened
from driftfit.core.models.scoring.direct import Exact, Trapezoid, is_direct
from driftfit.core.models.scoring.filtered import Filtered
from driftfit.core.models.scoring.parts import Parts
from driftfit.core.models.scoring.record import Record, Stretch, filled
from driftfit.core.models.scoring.states import state_columns
from driftfit.core.process import TIME
from driftfit.core.tables.labels import labels
from driftfit.core.tables.names import unique_names

# Of a record that was fitted without a filter. These keep the filter's time near that of the fit.
_MOST_STATES, _MOST_WORK = 24, 1e8
_MOST_NUMBERS = 100_000_000
"""That are held for the residuals and the states."""


@np.errstate(all="ignore")
def score(scoring: Scoring) -> Score:
    parts = Parts.of(scoring.fitted, scoring.origin)
    record, size, progress = Record.of(scoring, parts), len(parts.core.states), scoring.task.runtime.progress
    exact, work = Exact.of(record), record.observations.rows * (size + 2) ** 3
    is_cheap = size <= _MOST_STATES and work <= _MOST_WORK
    is_filtered = not exact and (is_cheap or parts.fitted.spread is not None or not is_direct(parts))
    record = record if is_filtered else record.complete()
    data, stretches = record.observations, record.stretches()
    has_rows = scoring.task.wants_details and data.rows * size * (8 * size if is_filtered else 4) <= _MOST_NUMBERS
    first = next(stretches)
    predictor = exact or (Filtered(record, first, has_rows) if is_filtered else Trapezoid(record, first))
    mixed = {*parts.jumps, *parts.swings, *parts.fitted.filtering.outliers}
    mixtures = {name: Mixture(parts, name, has_rows) for name in parts.columns if name in mixed}

    total, rows, steps, duration, kept = 0.0, 0, 0, 0.0, list[tuple[Stretch, Matrix]]()
    for stretch in chain([first], stretches):
        errors, variances, of_rows = predictor.errors(stretch)
        logs, residuals = _densities(parts, stretch, errors, variances, mixtures, has_rows)
        if data.summary.transform == "log":
            logs -= [
                each + stretch.backgrounds.get(name, 0)
                for name, each in zip(parts.columns, stretch.values, strict=True)
            ]
        is_counted = stretch.is_predicted.any(axis=0) & stretch.is_scored
        total += float((logs.sum(axis=0, where=stretch.is_predicted) + of_rows)[is_counted].sum())
        rows, steps = rows + int(stretch.is_scored.sum()), steps + int(is_counted.sum())
        duration += float(stretch.steps[stretch.is_scored].sum())
        kept += [(stretch, residuals)] * has_rows
        progress(0.9 * stretch.stop / data.rows, "scoring")
    if not steps:
        raise InputError("No row is left to score. Check `start` and `end`.")
    outside = data.summary.rows_outside_window + data.rows - rows
    summary = data.summary.model_copy(update={"rows": rows, "rows_outside_window": outside, "duration": duration})
    notes = ["Rows with a missing cell were passed over, since the record is too large for a filter."] * bool(
        data.required and data.summary.incomplete_rows
    )
    if not has_rows:
        notes += ["The record is too large for its residuals to be kept. Score a part."] * scoring.task.wants_details
        return Score(total, steps, summary, None, notes)
    states = predictor.states() if isinstance(predictor, Filtered) else None
    if not states and not (parts.core.is_seen_whole and not any(each.noise for each in parts.core.observed)):
        notes.append("The record is too large for a filter, so its states are not smoothed.")
    swings = {name: mixtures[name].volatility() for name in parts.swings}
    reach, stretched = float(-special.ndtri((1 - scoring.level) / 2)), [each for each, _ in kept]
    columns = dict(
        zip((f"residual({name})" for name in parts.columns), np.hstack([each[:, 1:] for _, each in kept]), strict=True)
    )
    columns |= state_columns(record, stretched, states, swings, reach)
    return Score(total, steps, summary, _frame(record, stretched, columns), notes)


def _densities(
    parts: Parts, stretch: Stretch, errors: Matrix, variances: Matrix, mixtures: dict[str, Mixture], has_rows: bool
) -> tuple[Matrix, Matrix]:
    """The logarithm of each cell's, and if asked its normal score."""
    logs = normal_densities(errors, variances)
    residuals = errors / np.sqrt(variances) if has_rows else errors
    for place, name in enumerate(parts.columns):
        if name not in parts.own_noise_sizes and name not in mixtures:
            continue
        error = np.where(stretch.is_predicted[place], errors[place], np.nan)
        variance, of_scale = np.broadcast_to(variances[place], error.shape), np.zeros(len(error))
        if size := parts.own_noise_sizes.get(name):
            error, variance, of_scale = straightened(size, name, stretch.values[place], error, variance)
        own, residuals[place] = (
            mixtures[name].densities(error, variance, stretch.steps, _jump_scales(parts, stretch, name))
            if name in mixtures
            else (normal_densities(error, variance), error / np.sqrt(variance))
        )
        logs[place] = own + of_scale
    return logs, np.where(stretch.is_predicted, residuals, np.nan) if has_rows else residuals


def _jump_scales(parts: Parts, stretch: Stretch, column: str) -> Vector:
    """At the start of the step to each row. A state that no column shows has its last value."""
    if not (jump := parts.jumps.get(column)):
        return np.ones(len(stretch))
    named = {TIME: stretch.time, **dict(zip(parts.columns, stretch.values, strict=True)), **stretch.inputs}
    track = np.zeros(len(stretch), np.int64)
    before = {
        name: np.roll(filled(named[name], stretch.time, track, parts.last.get(name, 0.0), True), 1)
        if name in named
        else np.float64(parts.last[name])
        for name in jump.scale.names
    }
    return np.asarray(np.nan_to_num(evaluator([jump.scale])(before)[0] * np.ones(len(stretch))))


def _frame(record: Record, stretches: list[Stretch], columns: dict[str, Vector]) -> pl.DataFrame:
    leading = labels(record.observations, 0, record.observations.rows)
    every = [*leading[1:], leading[0], *(pl.Series(name, each, nan_to_null=True) for name, each in columns.items())]
    # The user's own columns keep their names.
    named = [each.alias(name) for each, name in zip(every, unique_names([each.name for each in every]), strict=True)]
    return pl.DataFrame(named).filter(np.concatenate([each.is_scored[1:] for each in stretches]))
