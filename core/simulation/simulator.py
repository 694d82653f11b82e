"""From a simulation spec to a table."""

import math
import secrets
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from driftfit.core.arrays import Indices, Matrix, Vector, single_threaded_blas
from driftfit.core.errors import InputError, LimitError
from driftfit.core.formulas import Values, evaluator
from driftfit.core.models.families import process_to_simulate
from driftfit.core.process import TIME, Observed, Process
from driftfit.core.runtime import Runtime
from driftfit.core.simulation.domain import find_bounds, no_bounds
from driftfit.core.simulation.events import as_hawkes, draw_counts, draw_hawkes, place_events
from driftfit.core.simulation.linear import as_linear, sample_linear
from driftfit.core.simulation.paths import Breakdown, Paths, Run, integrable, integrate
from driftfit.core.simulation.presets import spell_out
from driftfit.core.simulation.simulated import Simulated
from driftfit.core.simulation.start import default_start
from driftfit.core.simulation.structures import by_column, with_structures, written_states
from driftfit.core.spec.data import Selection
from driftfit.core.spec.simulation import ProcessModel, SimulationSpec
from driftfit.core.tables import Table, as_table

MAX_CELLS = 250_000_000
MAX_COLUMNS = 2000


def draw_seed() -> int:
    """Small enough to survive a JSON reader that holds numbers as doubles."""
    return secrets.randbits(48)


def simulate(spec: SimulationSpec, runtime: Runtime | None = None) -> Simulated:
    """The same spec and seed give the same table, whatever the runtime."""
    seed = draw_seed() if spec.seed is None else spec.seed
    plain = spell_out(spec, _streams(seed)[0]).model_copy(update={"seed": seed})
    require_within_limits(plain.cells, plain.width)
    process = process_to_simulate(plain)
    columns = [each.column for each in process.observed]
    noise = by_column(plain.measurement_noise, "measurement_noise", process.measured, columns)
    simulated = simulate_process(with_structures(process, plain).measured_with(noise), plain, runtime or Runtime())
    sampling = {"dt", "horizon", "start_time", "paths", "scheme", "measurement_noise", "coloured_noise"}
    resolved = plain.model_dump(include=sampling | ({"structure"} if plain.structure.used else set()))
    preset = {"preset": spec.preset.model_dump()} if spec.preset else {}
    simulated = replace(simulated, settings={"seed": seed, **preset, **resolved, **simulated.settings})
    if spec.structure.time_scales:
        return replace(simulated, model=simulated.model.model_copy(update={"decay": None}))
    if spec.preset and spec.preset.fits_noise:
        return replace(simulated, model=simulated.model.model_copy(update={"noise": None}))
    return simulated


def simulate_process(process: Process, spec: SimulationSpec, runtime: Runtime, clock: str = TIME) -> Simulated:
    """Sampled as the spec says, with the times in the column `clock`. The spec's `model` is only the one to fit."""
    assert spec.model and spec.seed is not None
    _require_values(process)
    with single_threaded_blas():
        draw = _draw_cascades if process.is_cascade else _draw_paths
        return draw(process, spec, spec.model, clock, _streams(spec.seed)[1], runtime)


def roles(process: Process) -> dict[str, Any]:
    """The `columns` and `inputs` of a fit that has the process's own terms. Formulas name theirs."""
    if process.modelled and process.dictionary and not process.is_cascade:
        return {"columns": list(process.measured), "inputs": list(process.inputs)}
    return {"columns": list(process.inputs)} if process.inputs and not process.modelled else {}


def require_within_limits(cells: int, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise LimitError(f"The model has {columns:,} columns, past the limit of {MAX_COLUMNS:,} for a simulation.")
    if cells > MAX_CELLS:
        raise LimitError(
            f"The simulation would hold more than the limit of {MAX_CELLS:,} numbers. "
            "Raise `dt`, shorten the `horizon` or ask for fewer `paths`."
        )


def _streams(seed: int) -> list[np.random.Generator]:
    """One for a preset's truth, and one for the data."""
    return np.random.default_rng(seed).spawn(2)


def _require_values(process: Process) -> None:
    if process.dictionary is None and (unused := [name for name in process.values if name not in process.free_names]):
        raise InputError(
            f"{unused[0]!r} in `values` is not a parameter of the model. Remove it, or check its spelling."
        )
    symbols = {process.symbol(name) for name in process.values}
    if missing := {*process.written_out(unknown=process.values).free_names} - symbols:
        raise InputError(
            f"The model uses {', '.join(map(repr, sorted(missing)[:8]))} without a value. Give a parameter a number "
            "in `values`, and a column that drives the model an equation in `covariates`."
        )


def _draw_paths(
    process: Process, spec: SimulationSpec, model: ProcessModel, clock: str, rng: np.random.Generator, runtime: Runtime
) -> Simulated:
    equations, origin = integrable(process), spec.start_time
    given = by_column(spec.initial, "initial", written_states(process), process.states)
    start, size = default_start(equations.without_delays(), given, spec.duration, origin), len(equations.states)
    counter = next(iter(process.event_types), None)
    # The last row's count is of the step after it.
    steps = spec.steps + (counter is not None and not spec.event_times)
    require_within_limits((steps + 1) * spec.paths * size, size)
    euler = spec.scheme == "euler"
    bounds = no_bounds(equations) if euler else find_bounds(equations.without_delays(), start, {TIME: origin})
    starts = np.tile(start, (spec.paths, 1))
    for state in (state for state in process.scattered if state not in given):
        starts[:, equations.states.index(state)] = process.scattered[state] * rng.standard_normal(spec.paths)
    run = Run(equations, starts, spec.spacing, steps, bounds, origin, euler_steps=int(euler))
    paths, method = _solve(run, rng, runtime)
    taken = {*equations.states, *(each.column for each in process.observed)}
    time, group = _unused(clock, taken), _unused("path", {*taken, clock}) if spec.paths > 1 else None

    values, counted, events = paths.values, {}, None
    if counter is not None and spec.event_times:
        values, (path, times) = _with_event_times(run, paths, rng, runtime)
        events, counter = _table({group: path + 1, time: origin + times}), None
    elif counter is not None:
        counted = {counter: draw_counts(np.diff(values[-1]), run.dt, rng).ravel()}

    rows = spec.steps + 1
    moments = np.tile(origin + np.arange(rows) * run.dt, spec.paths)
    there = {**process.values, TIME: moments} | {
        name: values[place, :, :rows].ravel() for place, name in enumerate(process.states)
    }
    columns = {each.column: observe(each, there, rng) for each in process.observed}
    table = _table({group: np.arange(spec.paths).repeat(rows) + 1, time: moments} | counted | columns)
    settings: dict[str, Any] = {
        "initial": dict(zip(process.states, start.tolist(), strict=False)),
        "method": method,
        "steps_per_row": round(paths.steps_per_row, 2),
    }
    selection = Selection(time=time, group=group, **roles(process))
    return Simulated(table, selection, model.with_events_in(counter), process, settings, events)


def observe(column: Observed, there: Values, rng: np.random.Generator) -> Matrix:
    """What is recorded, given the time, the states and the coefficients."""
    exact: Matrix = evaluator([column.formula])(there)[0]
    return exact + column.noise * rng.standard_normal(exact.shape) if column.noise else exact


def _solve(run: Run, rng: np.random.Generator, runtime: Runtime) -> tuple[Paths, str]:
    if not run.euler_steps and (system := as_linear(run.process)):
        paths, method = sample_linear(system, run, rng, runtime), "exact"
    else:
        paths, method = integrate(run, rng, runtime), "euler" if run.euler_steps else "adaptive"
    if paths.failure:
        raise InputError(_failure_message(paths.failure, method))
    return paths, method


def _failure_message(failure: Breakdown, method: str) -> str:
    if failure.blew_up:
        what, remedy = "blew up", "The model is unstable: check the signs of its values, or shorten the `horizon`."
    else:
        what = "reached a point where the model is undefined"
        remedy = "Change `initial` or the values, or keep the formula defined there, as with sqrt(max(x, 0))."
    chain = ' The Euler chain can do this where the process does not: lower `dt`, or use `scheme: "auto"`.'
    return f"The simulation {what} at t = {failure.time:.6g}: {failure.cause}. {remedy}{chain * (method == 'euler')}"


def _with_event_times(
    run: Run, trial: Paths, rng: np.random.Generator, runtime: Runtime
) -> tuple[Matrix, tuple[Indices, Vector]]:
    """Events are placed on a grid as fine as the steps that the trial needed, not on that of `dt`."""
    finer = 1 if run.euler_steps else min(math.ceil(trial.steps_per_row), max(1, MAX_CELLS // 4 // trial.values.size))
    fine = replace(run, dt=run.dt / finer, steps=run.steps * finer)
    values = (_solve(fine, rng, runtime)[0] if finer > 1 else trial).values
    return values[:, :, ::finer], place_events(draw_counts(np.diff(values[-1]), fine.dt, rng), fine.dt, rng)


def _draw_cascades(
    process: Process, spec: SimulationSpec, model: ProcessModel, clock: str, rng: np.random.Generator, runtime: Runtime
) -> Simulated:
    hawkes = as_hawkes(process)
    if not hawkes.baseline.any():
        raise InputError("A `hawkes` model needs a baseline above zero in `values`, such as 'event:1'.")
    if (ratio := hawkes.branching_ratio) >= 1:
        raise InputError(
            f"The simulation would blow up: its branching ratio is {ratio:.4g}, so each event begets at least one "
            "more. Lower the excitations until the ratio is under 1."
        )
    excitation = hawkes.excitation(by_column(spec.initial, "initial", hawkes.kinds, hawkes.kinds))
    require_within_limits(int(min(3 * hawkes.rates.sum() * spec.duration * spec.paths, 1e18)), len(hawkes.kinds))
    path, times, kind, size = draw_hawkes(hawkes, excitation, spec.start_time, spec.duration, spec.paths, rng)
    if not len(times):
        raise InputError("No event fell within the `horizon`. Lengthen it, or raise the baselines.")
    mark = model.event_column or (None if hawkes.kinds == ["event"] else "type")
    time, group = _unused(clock, [mark]), _unused("path", [mark, clock]) if spec.paths > 1 else None
    columns = {group: path + 1, time: spec.start_time + times, mark: np.array(hawkes.kinds)[kind]}
    if process.cascade.sizes:
        name = model.size_column or _unused("size", columns)
        model, columns[name] = model.model_copy(update={"size": name}), np.array(process.cascade.sizes)[size, 0]
    table = _table(columns)
    settings: dict[str, Any] = {"method": "exact", "branching_ratio": ratio}
    return Simulated(table, Selection(time=time, group=group), model.with_events_in(mark), process, settings)


def _unused(name: str, taken: Collection[str | None]) -> str:
    return _unused(name + "_", taken) if name in taken else name


def _table(columns: dict[str | None, Any]) -> Table:
    return as_table({name: values for name, values in columns.items() if name is not None})
