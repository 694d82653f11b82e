"""The compiled integrator.

A step has two halves. The first is an Euler step to a midpoint. The second uses twice the drift and the noise variance
at that midpoint, less those at the start. That gives Itô moments to second order in the step, with no derivatives.
(Correlations that depend on the state are right to first order, so they get shorter steps.)

The next step's length comes from how much drift and noise changed in the last, relative to each column's own movement,
so units do not matter. A step that proves far too long is halved along its own Brownian path: new draws would bias it.
"""

import math
from typing import NamedTuple, cast

import numpy as np

from driftfit.core.arrays import Indices, Mask, Matrix, Vector
from driftfit.core.formulas.compiled import inlined, kernel
from driftfit.core.simulation.machine import Program, execute

RUNNING, FAILED, TOO_SLOW = range(3)
LARGEST = 1e100

_HALVINGS = 60
_OPENING_STEPS = 16
_MOST_SETBACKS, _INSTANT = 4 * _HALVINGS, 1e-6
_FAR_TOO_LONG = 6.0**2
# Not Python integers, for each of which numba would compile a function again.
_START, _MIDDLE, _END = cast(list[int], np.arange(3))


class Plan(NamedTuple):
    """Row k of the output is at time `origin` + k·`dt`."""

    origin: float
    dt: float
    euler_steps: int
    """Plain Euler steps for each row; 0 for the adaptive scheme."""
    drift_tolerance: Vector
    noise_tolerance: float
    bounds: Matrix
    """For each column, the interval in which the formulas are defined."""
    waits: Mask
    """The columns that wait at a bound. Coloured noise, for one, vanishes too late to keep a column within them."""
    inputs: Matrix
    """The values of the program's last names, for each row."""
    delays: Indices
    """For the names after those: a state, and how many rows back."""
    history: Matrix
    """States × the rows before the first. Without any, each path has stood at its start."""
    steps_per_row: float
    spare_steps: float
    """A call gives up once it is this far behind `steps_per_row`."""


class PathBlock(NamedTuple):
    """Paths that share a random stream. Calls to `advance` carry them on from row to row."""

    first_path: int
    state: Matrix
    """It may lie past a bound. Formulas then see the bound, and the overshoot is paid back, which keeps means exact."""
    parameters: Matrix
    time: Vector
    fate: Indices
    """Where a path has failed, `state` and `time` are the point at fault."""


class _Work(NamedTuple):
    """Scratch space. The first four have a row for each of a step's start, middle and end."""

    memory: Matrix
    point: Matrix
    drift: Matrix
    variance: Matrix
    shocks: Matrix
    """A stack of Brownian increments that are drawn but not yet used, with the nearest in time on top."""
    lengths: Vector
    kick: Vector
    change: Vector
    """The squared change of each row of σ in the first half of the step."""
    roughness: Vector
    """Near 0 for a drift that has lately been smooth in time, and over a half for one that jitters."""
    mean_speed: Vector
    mean_variance: Vector


def advance(
    program: Program, plan: Plan, block: PathBlock, rng: np.random.Generator, out: Matrix, rows: Indices
) -> int:
    """Fills `out[column, path, row]` after row `rows[0]` and up to `rows[1]`. Returns the number of steps tried."""
    size, depth = len(program.drift), _HALVINGS + 3
    stack = np.zeros((depth, program.sources)), np.zeros(depth)
    work = _Work._make([np.tile(program.memory, (3, 1)), *np.zeros((3, 3, size)), *stack, *np.zeros((5, size))])
    return _advance(program, plan, block, work, rng, out, rows)


@kernel
def _advance(
    program: Program, plan: Plan, block: PathBlock, work: _Work, rng: np.random.Generator, out: Matrix, rows: Indices
) -> int:
    size, dt, euler = len(program.drift), plan.dt, plan.euler_steps > 0
    first_input = size + 1 + block.parameters.shape[1]
    tried = done = 0
    for path in range(len(block.state)):
        if block.fate[path] != RUNNING:
            continue
        for i in range(size):
            work.point[_START, i], work.roughness[i] = block.state[path, i], 0.5
            work.mean_speed[i] = work.mean_variance[i] = 0.0
        _load(work.memory, size + 1, block.parameters, path)
        wanted = dt / plan.euler_steps if euler else dt * 0.5**_OPENING_STEPS
        fate, taken, elapsed, mean_step, time, shortest = RUNNING, 0, 0.0, 0.0, 0.0, 0.0
        setbacks, first_setback = 0, 0.0

        for row in range(rows[0], rows[1]):
            time, remaining, pending = plan.origin + row * dt, dt, 0
            _load(work.memory, first_input, plan.inputs, row)
            _load_delayed(work.memory, first_input + plan.inputs.shape[1], plan, out, block.first_path + path, row)
            if (row == rows[0] or plan.inputs.size + plan.delays.size > 0) and not _evaluate(
                program, plan, work, _START, time
            ):
                fate = FAILED
            while fate == RUNNING and (remaining > 0 or pending > 0):
                tried += 1
                if tried > plan.spare_steps + plan.steps_per_row * (done + 1 - remaining / dt):
                    fate = TOO_SLOW
                    break
                if pending == 0:
                    step = remaining / np.ceil(remaining / wanted * (1 - 1e-9))
                    remaining, shortest = remaining - step, step * 0.5**_HALVINGS
                    for half in range(euler, 2):
                        for j in range(program.sources):
                            work.shocks[half, j] = math.sqrt(step if euler else step / 2) * rng.standard_normal()
                else:
                    pending -= 1
                    step = work.lengths[pending]
                    for j in range(program.sources):
                        mean, swing = work.shocks[pending, j] / 2, math.sqrt(step) / 2 * rng.standard_normal()
                        work.shocks[pending, j], work.shocks[pending + 1, j] = mean - swing, mean + swing

                reached, reach = (_END, step) if euler else (_MIDDLE, step / 2)
                _euler_step(program, work, pending + 1, reach, reached)
                finite, drift_error, noise_error = _evaluate(program, plan, work, reached, time + reach), 0.0, 0.0
                if finite and not euler:
                    reached = _END
                    _second_half(program, work, pending, step)
                    finite = _evaluate(program, plan, work, _END, time + step)
                    drift_error, noise_error = _errors(plan, work, step, max(mean_step, shortest))
                if not finite:
                    # At the edge of what is finite, steps too short to move the state would succeed for ever.
                    if elapsed > first_setback + _INSTANT * dt:
                        setbacks, first_setback = 0, elapsed
                    setbacks += 1
                final = drift_error < _FAR_TOO_LONG and step < 2 * wanted if finite else setbacks > _MOST_SETBACKS
                if not euler and step > shortest and not final:
                    work.lengths[pending] = work.lengths[pending + 1] = step / 2
                    pending += 2
                    continue

                time, taken, elapsed = time + step, taken + 1, elapsed + step
                mean_step += step / elapsed * (step - mean_step)
                if not (_accept(program, plan, work, reached, step, step / elapsed) and finite) or (
                    _jump(program, plan, work, step, rng) and not _evaluate(program, plan, work, _START, time)
                ):
                    fate = FAILED
                elif not euler:
                    gain = 0.75 if taken <= _OPENING_STEPS else 0.1
                    error = min(max(drift_error, noise_error), 1e3)
                    wanted = min(dt, min(wanted, 2 * step) / math.sqrt(1 - gain + gain * error))
            if fate != RUNNING:
                break
            done += 1
            for i in range(size):
                out[i, block.first_path + path, row + 1] = work.memory[_START, i]

        block.fate[path], block.time[path] = fate, time
        for i in range(size):
            block.state[path, i] = work.point[_START, i]
        if fate == TOO_SLOW:
            break
    return tried


@inlined
def _load(memory: Matrix, first: int, values: Matrix, row: int) -> None:
    for at in range(3):
        for j in range(values.shape[1]):
            memory[at, first + j] = values[row, j]


@inlined
def _load_delayed(memory: Matrix, first: int, plan: Plan, out: Matrix, path: int, row: int) -> None:
    """A continuous process feels, through a step, the mean of the two rows between which the delay falls."""
    for j in range(len(plan.delays)):
        state, total = plan.delays[j, 0], 0.0
        for end in range(2):
            earlier = row - plan.delays[j, 1] + (0 if plan.euler_steps else end)
            is_before = earlier < 0 and plan.history.size > 0
            total += plan.history[state, earlier] if is_before else out[state, path, max(earlier, 0)]
        for at in range(3):
            memory[at, first + j] = total / 2


@inlined
def _jump(program: Program, plan: Plan, work: _Work, step: float, rng: np.random.Generator) -> bool:
    """Adds those of a step at its end, and says whether there were any. None carries a state past its bounds."""
    has_jumped = False
    for k in range(len(program.jumps)):
        state, wait = program.jumps[k, 0], rng.standard_exponential()
        while wait < program.jump_laws[k, 0] * step:
            size = program.jump_laws[k, 1] + program.jump_laws[k, 2] * rng.standard_normal()
            landed = work.point[_START, state] + size * work.memory[_END, program.jumps[k, 1]]
            work.point[_START, state] = min(max(landed, plan.bounds[state, 0]), plan.bounds[state, 1])
            has_jumped, wait = True, wait + rng.standard_exponential()
    return has_jumped


@inlined
def _evaluate(program: Program, plan: Plan, work: _Work, at: int, time: float) -> bool:
    """Finds drift and variance at one of the points, and says whether all is finite."""
    size = len(program.drift)
    for i in range(size):
        work.memory[at, i] = min(max(work.point[at, i], plan.bounds[i, 0]), plan.bounds[i, 1])
        work.variance[at, i] = 0.0
    work.memory[at, size] = time
    execute(program.code, work.memory, at)
    for k in range(len(program.runs)):
        work.variance[at, program.runs[k, 0]] += program.squares[k] * work.memory[at, program.runs[k, 1]] ** 2
    finite = True
    for i in range(size):
        work.drift[at, i] = work.memory[at, program.drift[i]]
        finite &= (abs(work.point[at, i]) < LARGEST) & (abs(work.drift[at, i]) + work.variance[at, i] < np.inf)
    return finite


@inlined
def _apply_noise(program: Program, work: _Work, top: int, at: int) -> None:
    """Multiplies a shock by twice σ at the point, less σ at the start."""
    runs = program.runs
    for i in range(len(work.kick)):
        work.kick[i] = work.change[i] = 0.0
    for k in range(len(runs)):
        total = 0.0
        for j in range(runs[k, 4]):
            total += program.weights[runs[k, 3] + j] * work.shocks[top, runs[k, 2] + j]
        difference = work.memory[at, runs[k, 1]] - work.memory[_START, runs[k, 1]]
        work.kick[runs[k, 0]] += total * (work.memory[at, runs[k, 1]] + difference)
        work.change[runs[k, 0]] += program.squares[k] * difference**2


@inlined
def _euler_step(program: Program, work: _Work, top: int, step: float, to: int) -> None:
    _apply_noise(program, work, top, _START)
    for i in range(len(work.kick)):
        work.point[to, i] = work.point[_START, i] + step * work.drift[_START, i] + work.kick[i]


@inlined
def _second_half(program: Program, work: _Work, top: int, step: float) -> None:
    _apply_noise(program, work, top, _MIDDLE)
    for i in range(len(work.kick)):
        if work.change[i] > 0:
            # Extrapolating σ overshoots the extrapolated variance by twice the squared change.
            target = max(2 * work.variance[_MIDDLE, i] - work.variance[_START, i], 0.0)
            work.kick[i] *= math.sqrt(target / (target + 2 * work.change[i]))
        push = step * (work.drift[_MIDDLE, i] - work.drift[_START, i] / 2)
        work.point[_END, i] = work.point[_MIDDLE, i] + push + work.kick[i]


@inlined
def _errors(plan: Plan, work: _Work, step: float, mean_step: float) -> tuple[float, float]:
    """The largest squared relative changes of drift and of noise, over their tolerances."""
    # A relative change has no bound where a drift or a noise passes through zero. So in steps that are much shorter
    # than the average, changes are taken relative to the average sizes.
    drift_floor, noise_floor = 1 - 2 * step / mean_step, 1 - 4 * step / mean_step
    drift_error = noise_error = 0.0
    for i in range(len(work.kick)):
        first, middle, last = work.drift[_START, i], work.drift[_MIDDLE, i], work.drift[_END, i]
        variance = (work.variance[_START, i] + work.variance[_MIDDLE, i]) / 2
        travel = step * max(abs(first), abs(middle), drift_floor * work.mean_speed[i])
        spread = math.sqrt(step * variance)
        if math.sqrt(work.mean_variance[i] / step) <= 0.1 * work.mean_speed[i] and spread < 0.1 * travel:
            # A drift that jitters with another column's noise changes as √step, and most of that is no error.
            rough = abs(first + last - 2 * middle) / (abs(middle - first) + abs(last - middle) + 1e-300)
            work.roughness[i] += 0.2 * (rough**2 - work.roughness[i])
            travel *= 1 + 6 * work.roughness[i]
        unit = step / (plan.drift_tolerance[i] * (travel + spread + 1e-9 * abs(work.point[_START, i])) + 1e-290)
        drift_error = max(drift_error, (((middle - first) * unit) ** 2 + ((last - middle) * unit) ** 2) / 2)
        if work.change[i] > 0:
            noise_error = max(noise_error, work.change[i] / max(variance, noise_floor * work.mean_variance[i]))
    return drift_error, noise_error / plan.noise_tolerance**2


@inlined
def _accept(program: Program, plan: Plan, work: _Work, reached: int, step: float, share_of_time: float) -> bool:
    """Makes the point reached the next start. False if it is past a bound that the process itself would cross."""
    for k in range(len(program.runs)):
        work.memory[_START, program.runs[k, 1]] = work.memory[reached, program.runs[k, 1]]
    contained = True
    for i in range(len(work.kick)):
        drift, variance, seen = work.drift[reached, i], work.variance[reached, i], work.memory[reached, i]
        work.point[_START, i], work.memory[_START, i] = work.point[reached, i], seen
        work.drift[_START, i], work.variance[_START, i] = drift, variance
        work.mean_speed[i] += share_of_time * (abs(drift) - work.mean_speed[i])
        work.mean_variance[i] += share_of_time * (variance - work.mean_variance[i])
        overshoot = work.point[reached, i] - seen
        if overshoot != 0 and not plan.waits[i]:
            contained &= step * drift * np.sign(overshoot) + math.sqrt(step * variance) <= 1e-6 * abs(seen)
    return contained
