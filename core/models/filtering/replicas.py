"""Draws records like the user's from a fitted model: at the same times, with the same inputs and missing cells.

The filter's own moments are followed over a piece of a step, from a known state, and the next state is drawn from them.
What a normal law misses of a transition falls with the square of its length.
"""

import math

import numpy as np

from driftfit.core.arrays import Matrix, Vector
from driftfit.core.formulas.compiled import inlined, kernel
from driftfit.core.models.filtering.sweep import START, UPDATE, Places, Rows, add_jumps, integrate, set_row, take
from driftfit.core.models.filtering.tape import Code, run

PIECES = 6
"""Of a typical step."""
_ROUNDING = 1e-12


@inlined
def _draw_state(memory: Vector, places: Places, root: Matrix, rng: np.random.Generator) -> None:
    """Replaces the moments by those of one draw. The covariance may be singular."""
    size = places.states
    for j in range(size):
        normal = rng.standard_normal()
        for i in range(j, size):
            at = places.moments + size + i * (i + 1) // 2 + j
            rest = memory[at]
            for k in range(j):
                rest -= root[i, k] * root[j, k]
            if i == j:
                root[j, j] = math.sqrt(rest) if rest > _ROUNDING * abs(memory[at]) else 0.0
            else:
                root[i, j] = rest / root[j, j] if root[j, j] else 0.0
            memory[places.moments + i] += root[i, j] * normal
            memory[at] = 0.0


@kernel
def draw_cells(
    code: Code,
    memory: Vector,
    places: Places,
    rows: Rows,
    fineness: float,
    most_substeps: int,
    piece: float,
    rng: np.random.Generator,
    root: Matrix,
    cells: Matrix,
) -> bool:
    """Fills the `cells`, unless a path runs away. Each trajectory starts where its real first row allows.

    `root` is room for states × states numbers.
    """
    count, none, substeps = places.states * (places.states + 3) // 2, memory[:0], 0
    for row in range(len(rows.steps)):
        pieces = math.ceil(rows.steps[row] / piece * (1 - _ROUNDING))
        for later in range(pieces - 1, -1, -1):
            length, allowed = rows.steps[row] / pieces, PIECES * most_substeps - substeps
            substeps += integrate(code, memory, none, places, rows, row, length, later * length, fineness, allowed)
            if substeps > PIECES * most_substeps:
                return False
            if later == 0:
                add_jumps(memory, places, rows, row)
            _draw_state(memory, places, root, rng)
        set_row(memory, places, rows, row)
        if not pieces:
            run(code, START, memory, none)
            take(memory, none, places, START, count)
            for column in range(cells.shape[1]):
                if not math.isnan(rows.cells[row, column]):
                    memory[places.cell] = rows.cells[row, column]
                    run(code, UPDATE + 2 * column, memory, none)
                    take(memory, none, places, UPDATE + 2 * column, count)
            _draw_state(memory, places, root, rng)
        for column in range(cells.shape[1]):
            if not math.isnan(rows.cells[row, column]):
                # For a cell of zero and a known state, the innovation is minus what is measured.
                memory[places.cell] = 0.0
                run(code, UPDATE + 2 * column, memory, none)
                innovation = places.outputs[UPDATE + 2 * column] + count
                cells[row, column] = math.sqrt(memory[innovation + 1]) * rng.standard_normal() - memory[innovation]
                if not math.isfinite(cells[row, column]):
                    return False
    return True
