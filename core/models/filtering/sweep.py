"""One compiled pass of the filter over a record: the loss, its scores and its information."""

import math
from typing import NamedTuple

import numpy as np

from driftfit.core.arrays import Indices, Mask, Matrix, Vector
from driftfit.core.formulas.compiled import inlined, kernel
from driftfit.core.models.filtering.lanes import WIDTH, load, nothing, plus, store
from driftfit.core.models.filtering.tape import Code, run

SETUP, START, FLOW, TRANSITION = range(4)
UPDATE = TRANSITION + 2
"""The programs. The transition, and each column's update, is followed by its part that moves only the mean."""

_STEADY, STEADY_ROWS = 1e-11, 3


class Places(NamedTuple):
    """Addresses. The moments are the means and then the lower triangle of the covariance, row by row."""

    states: int
    moments: int
    spare: int
    """Room for two more sets of moments."""
    time: int
    """The inputs follow it, and then their changes since the row before."""
    cell: int
    transition: int
    outputs: Indices
    """Of each program. An update gives the moments, the innovation and its variance."""
    loops: Indices
    """Rows of i and the addresses of Fᵢⱼ and Fⱼᵢ, by ascending i, for the drift's Jacobian F."""


class Rows(NamedTuple):
    cells: Matrix
    """Rows × columns, with NaN where nothing was measured."""
    time: Vector
    steps: Vector
    """The time since the row before; zero at the first row of a trajectory."""
    inputs: Matrix
    moving: Mask
    """The inputs that move evenly through a step. The others are held."""
    jumps: Matrix
    """Rows × states, or no states: the mean square of a jump since the row before."""
    kinds: Indices
    """Which of the tabulated transitions leads to the row, or -1."""
    repeats: Mask
    """Whether the row has the kind and the missing cells of the one before."""
    batches: Indices


class Settings(NamedTuple):
    transitions: Matrix
    transition_slopes: Vector
    """By kind, block, entry and lane."""
    fineness: float
    """The longest substep, times the local rate. Below ½ it divides every step."""
    most_substeps: int
    gate: float
    """A lone cell whose innovation is past so many standard deviations is passed over."""
    parameters: int


class Sums(NamedTuple):
    innovations: Matrix
    spreads: Matrix
    scores: Vector
    """By batch and lane."""
    information: Vector
    """Its upper triangle, by row and lane."""
    scratch: Vector
    runs: Vector
    """How often each program ran."""


@inlined
def combine(memory: Vector, slopes: Vector, target: int, base: int, scale: float, other: int, count: int) -> None:
    """target = base + scale · other, for so many addresses."""
    for k in range(count):
        memory[np.uint64(target + k)] = memory[np.uint64(base + k)] + scale * memory[np.uint64(other + k)]
    for shift in range(0, len(slopes), len(memory) * WIDTH):
        for k in range(shift, shift + count * WIDTH, WIDTH):
            total = plus(load(slopes, k + base * WIDTH), scale, load(slopes, k + other * WIDTH))
            store(slopes, k + target * WIDTH, total)


@inlined
def _copy(memory: Vector, slopes: Vector, target: int, source: int, count: int) -> None:
    for k in range(count):
        memory[np.uint64(target + k)] = memory[np.uint64(source + k)]
    for shift in range(0, len(slopes), len(memory) * WIDTH):
        for k in range(shift, shift + count * WIDTH, WIDTH):
            store(slopes, k + target * WIDTH, load(slopes, k + source * WIDTH))


@inlined
def take(memory: Vector, slopes: Vector, places: Places, program: int, count: int) -> None:
    """The first so many outputs of a program become the moments."""
    _copy(memory, slopes, places.moments, places.outputs[program], count)


@inlined
def set_row(memory: Vector, places: Places, rows: Rows, row: int) -> None:
    memory[places.time] = rows.time[row]
    for k in range(len(rows.moving)):
        memory[places.time + 1 + k] = rows.inputs[row, k]
        memory[places.time + 1 + len(rows.moving) + k] = 0.0


@inlined
def add_jumps(memory: Vector, places: Places, rows: Rows, row: int) -> None:
    for i in range(rows.jumps.shape[1]):
        memory[places.moments + places.states + i * (i + 3) // 2] += rows.jumps[row, i]


@inlined
def set_clock(memory: Vector, places: Places, rows: Rows, row: int, left: float) -> None:
    """The time and the inputs, when so much is `left` of the step to this row."""
    memory[places.time] = rows.time[row] - left
    count = len(rows.moving)
    for k in range(count):
        before = rows.inputs[row - 1, k]
        change = (rows.inputs[row, k] - before) * (1 - left / rows.steps[row])
        memory[places.time + 1 + k] = before + change * rows.moving[k]
        memory[places.time + 1 + count + k] = change


@inlined
def _local_rate(memory: Vector, loops: Indices) -> float:
    """The largest √Σⱼ|FᵢⱼFⱼᵢ|, in which the units of the states cancel."""
    largest = total = 0.0
    for k in range(len(loops)):
        total = total if k and loops[k, 0] == loops[k - 1, 0] else 0.0
        total += abs(memory[loops[k, 1]] * memory[loops[k, 2]])
        largest = max(largest, total)
    return math.sqrt(largest)


@inlined
def integrate(
    code: Code,
    memory: Vector,
    slopes: Vector,
    places: Places,
    rows: Rows,
    row: int,
    span: float,
    early: float,
    fineness: float,
    most: int,
) -> int:
    """Runge-Kutta steps over a `span` that ends so `early` before this row, and how many.

    Only the last is cut short, which keeps the loss continuous.
    """
    count = places.states * (places.states + 3) // 2
    moments, base, total, flow = places.moments, places.spare, places.spare + count, places.outputs[FLOW]
    left, taken, length = span, 0, 0.0
    while left > 0 and taken <= most:
        _copy(memory, slopes, base, moments, count)
        for stage in range(4):
            set_clock(memory, places, rows, row, early + left - length * ((stage + 1) // 2) / 2)
            run(code, FLOW, memory, slopes)
            if stage == 0:
                length = min(left, fineness * min(1 / _local_rate(memory, places.loops), 2 * rows.steps[row]))
            weight = length / (3 if 0 < stage < 3 else 6)
            combine(memory, slopes, total if stage < 3 else moments, total if stage else base, weight, flow, count)
            if stage < 3:
                combine(memory, slopes, moments, base, length / (1 if stage == 2 else 2), flow, count)
        left, taken = left - length, taken + 1
    return taken


@inlined
def load_transition(memory: Vector, slopes: Vector, places: Places, settings: Settings, kind: int) -> None:
    count, blocks = settings.transitions.shape[1], len(slopes) // (len(memory) * WIDTH)
    for k in range(count):
        memory[places.transition + k] = settings.transitions[kind, k]
    for block in range(blocks):
        source, target = (kind * blocks + block) * count * WIDTH, (block * len(memory) + places.transition) * WIDTH
        for k in range(0, count * WIDTH, WIDTH):
            store(slopes, target + k, load(settings.transition_slopes, source + k))


@inlined
def _add_cell(memory: Vector, slopes: Vector, sums: Sums, innovation: int, batch: int, parameters: int) -> None:
    """The score and the information of one normal innovation, whose variance has the next address."""
    blocks, scratch = len(slopes) // (len(memory) * WIDTH), sums.scratch
    width, precision = blocks * WIDTH, 1 / memory[innovation + 1]
    pull = memory[innovation] * precision
    for block in range(blocks):
        at, lane = (block * len(memory) + innovation) * WIDTH, block * WIDTH
        of_mean, of_variance = load(slopes, at), plus(nothing(), precision, load(slopes, at + WIDTH))
        store(scratch, lane, of_mean)
        store(scratch, width + lane, of_variance)
        score = plus(load(sums.scores, batch * width + lane), pull, of_mean)
        store(sums.scores, batch * width + lane, plus(score, (1 - pull * memory[innovation]) / 2, of_variance))
    for block in range(blocks):
        lane = block * WIDTH
        of_mean, of_variance = load(scratch, lane), load(scratch, width + lane)
        for i in range(min(parameters, lane + WIDTH)):
            total = plus(load(sums.information, i * width + lane), scratch[np.uint64(i)] * precision, of_mean)
            store(sums.information, i * width + lane, plus(total, scratch[np.uint64(width + i)] / 2, of_variance))


@inlined
def has_settled(memory: Vector, places: Places) -> bool:
    """Whether the variances are what they were at the last call."""
    settled, at = True, places.moments + places.states - 1
    for i in range(places.states):
        at += i + 1
        settled &= abs(memory[at] - memory[places.spare + i]) <= _STEADY * memory[at]
        memory[places.spare + i] = memory[at]
    return settled


@kernel
def set_up(code: Code, memory: Vector, slopes: Vector) -> None:
    run(code, SETUP, memory, slopes)


@kernel
def sweep(
    code: Code, memory: Vector, slopes: Vector, places: Places, rows: Rows, settings: Settings, sums: Sums
) -> float:
    """The negative log-likelihood less its constant, or ∞ where the filter breaks down.

    The cells of a row are taken one at a time. Once the covariance of a linear model has settled, only the mean moves.
    """
    count = places.states * (places.states + 3) // 2
    loss, loaded, calm, substeps = 0.0, -1, 0, 0
    for row in range(len(rows.steps)):
        calm = calm if rows.repeats[row] else 0
        steady, kind = int(calm >= STEADY_ROWS), rows.kinds[row]
        moved = places.states if steady else count
        if rows.steps[row] > 0 and kind < 0:
            allowed, step = settings.most_substeps - substeps, rows.steps[row]
            substeps += integrate(code, memory, slopes, places, rows, row, step, 0.0, settings.fineness, allowed)
            sums.runs[FLOW] = 4 * substeps
            if substeps > settings.most_substeps:
                return math.inf
        else:
            if kind >= 0 and kind != loaded:
                load_transition(memory, slopes, places, settings, kind)
                loaded = kind
            if kind < 0:
                set_row(memory, places, rows, row)
            program = TRANSITION + steady if kind >= 0 else START
            run(code, program, memory, slopes)
            sums.runs[program] += 1
            take(memory, slopes, places, program, moved)
        set_row(memory, places, rows, row)
        add_jumps(memory, places, rows, row)
        for column in range(rows.cells.shape[1]):
            if math.isnan(rows.cells[row, column]):
                continue
            memory[places.cell], program = rows.cells[row, column], UPDATE + 2 * column + steady
            run(code, program, memory, slopes)
            sums.runs[program] += 1
            innovation = places.outputs[program] + count
            spread = math.sqrt(memory[innovation + 1])
            ratio = memory[innovation] / spread
            if not (abs(ratio) < math.inf and spread < math.inf):
                return math.inf
            sums.innovations[row, column], sums.spreads[row, column] = ratio, spread
            if settings.gate < math.inf:
                is_lone = abs(sums.scratch[column]) <= settings.gate
                sums.scratch[column] = ratio
                if is_lone and abs(ratio) > settings.gate:
                    continue
            loss += math.log(spread) + ratio * ratio / 2
            _add_cell(memory, slopes, sums, innovation, rows.batches[row], settings.parameters)
            take(memory, slopes, places, program, moved)
        if kind >= 0 and not steady:
            calm = calm + 1 if has_settled(memory, places) else 0
    return loss
