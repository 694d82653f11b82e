"""The filter's pass over rows that it only predicts: without derivatives, and with what a smoother needs."""

import math
from typing import NamedTuple

from driftfit.core.arrays import Indices, Matrix, Vector
from driftfit.core.formulas.compiled import inlined, kernel
from driftfit.core.models.filtering.sweep import (
    FLOW,
    START,
    STEADY_ROWS,
    TRANSITION,
    UPDATE,
    Places,
    Rows,
    Settings,
    combine,
    has_settled,
    integrate,
    load_transition,
    set_clock,
    set_row,
    take,
)
from driftfit.core.models.filtering.tape import Code, run

INTEGRATED, AFRESH, EULER = -1, -2, -3
"""The kinds of step that have no tabulated transition."""
# In standard deviations. It is far above rounding, and far below where the drift bends.
_NUDGE = 0.01


class Leaps(NamedTuple):
    """By column."""

    states: Indices
    """Which state its jumps move."""
    jump_rates: Vector
    jump_squares: Vector
    outlier_shares: Vector
    outlier_squares: Vector
    was_outlier: Indices


class Trail(NamedTuple):
    """By row. The last three have no rows unless the states are to be smoothed."""

    errors: Matrix
    variances: Matrix
    predicted: Matrix
    filtered: Matrix
    slopes: Matrix
    """Of the predicted means by each of the means before, one after another."""


@inlined
def _is_wide(error: float, variance: float, chance: float, square: float) -> bool:
    """Whether the error more likely holds a leap that has this chance and this mean square."""
    if chance == 0:
        return False
    return error * error / variance * square / (variance + square) > math.log((1 + square / variance) / chance**2)


@inlined
def _is_sound(memory: Vector, places: Places) -> bool:
    is_sound = True
    for i in range(places.states):
        variance = memory[places.moments + places.states + i * (i + 3) // 2]
        is_sound &= abs(memory[places.moments + i]) < math.inf and abs(variance) < math.inf
    return is_sound


@inlined
def _predict(
    code: Code,
    memory: Vector,
    none: Vector,
    places: Places,
    rows: Rows,
    settings: Settings,
    typical: float,
    row: int,
    steady: int,
) -> bool:
    """Whether the state was carried on. If not, it is as unknown as at the start of a trajectory."""
    kind, step, count = rows.kinds[row], rows.steps[row], places.states * (places.states + 3) // 2
    is_carried = kind != AFRESH
    if kind >= 0:
        run(code, TRANSITION + steady, memory, none)
        take(memory, none, places, TRANSITION, places.states if steady else count)
    elif kind == EULER:
        set_clock(memory, places, rows, row, step)
        run(code, FLOW, memory, none)
        combine(memory, none, places.moments, places.moments, step, places.outputs[FLOW], count)
    elif kind == INTEGRATED:
        most = int(settings.most_substeps * max(step / typical, 1))
        is_carried = integrate(code, memory, none, places, rows, row, step, 0.0, settings.fineness, most) <= most
    set_row(memory, places, rows, row)
    if is_carried and _is_sound(memory, places):
        return True
    run(code, START, memory, none)
    take(memory, none, places, START, count)
    return False


@kernel
def follow(
    code: Code,
    memory: Vector,
    none: Vector,
    places: Places,
    rows: Rows,
    settings: Settings,
    typical: float,
    leaps: Leaps,
    trail: Trail,
) -> None:
    """From the second row on. The `memory` has the state at the first, and is left with that at the last.

    The most substeps are for each `typical` step.
    """
    size, moments, count = places.states, places.moments, places.states * (places.states + 3) // 2
    keeps, loaded, calm = len(trail.filtered) > 0, -1, 0
    for k in range(count * keeps):
        trail.filtered[0, k] = memory[moments + k]
    for row in range(1, len(rows.steps)):
        calm = calm if rows.repeats[row] else 0
        steady, kind = int(calm >= STEADY_ROWS), rows.kinds[row]
        if kind >= 0 and kind != loaded:
            load_transition(memory, none, places, settings, kind)
            loaded = kind
        # The step is first made from each nudged mean, and last from the true ones.
        for j in range(size * (not keeps), size + 1):
            for k in range(count * keeps):
                memory[moments + k] = trail.filtered[row - 1, k]
            if j < size:
                memory[moments + j] += _NUDGE * math.sqrt(abs(memory[moments + size + j * (j + 3) // 2]))
            is_carried = _predict(code, memory, none, places, rows, settings, typical, row, steady)
            for i in range(size * (j < size)):
                trail.slopes[row, j * size + i] = memory[moments + i] if is_carried else math.nan
        for k in range(count * keeps):
            trail.predicted[row, k] = memory[moments + k]
        for j in range(size * keeps):
            nudge = _NUDGE * math.sqrt(abs(trail.filtered[row - 1, size + j * (j + 3) // 2]))
            for i in range(size):
                slope = (trail.slopes[row, j * size + i] - memory[moments + i]) / nudge
                trail.slopes[row, j * size + i] = slope if is_carried and abs(slope) < math.inf else 0.0

        for column in range(rows.cells.shape[1]):
            if math.isnan(rows.cells[row, column]):
                continue
            memory[places.cell], program = rows.cells[row, column], UPDATE + 2 * column + steady
            run(code, program, memory, none)
            error, variance = memory[places.outputs[program] + count], memory[places.outputs[program] + count + 1]
            trail.errors[row, column], trail.variances[row, column] = error, variance
            share, square = leaps.outlier_shares[column], leaps.outlier_squares[column]
            leaps.was_outlier[column] = not leaps.was_outlier[column] and _is_wide(error, variance, share, square)
            if leaps.was_outlier[column] or not (0 < variance < math.inf and abs(error) < math.inf):
                continue
            if _is_wide(error, variance, leaps.jump_rates[column] * rows.steps[row], leaps.jump_squares[column]):
                at, added = size + leaps.states[column] * (leaps.states[column] + 3) // 2, leaps.jump_squares[column]
                memory[moments + at] += max(added, error * error)
                if keeps:
                    trail.predicted[row, at] += max(added, error * error)
                run(code, program, memory, none)
            take(memory, none, places, program, size if steady else count)
        for k in range(count * keeps):
            trail.filtered[row, k] = memory[moments + k]
        if kind >= 0 and not steady:
            calm = calm + 1 if has_settled(memory, places) else 0
