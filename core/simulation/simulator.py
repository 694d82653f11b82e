"""From a simulation spec to a table."""

import math
import secrets
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from driftfit.core.arrays import Indices, Matrix, Vector, single_threaded_blas
from driftfit.core.errors import InputError, LimitError
from driftfit.core.runtime import Runtime
from driftfit.core.simulation.domain import find_bounds, no_bounds
from driftfit.core.simulation.events import draw_counts, draw_hawkes, hawkes_process, place_events
from driftfit.core.simulation.linear import as_linear, sample_linear
from driftfit.core.simulation.paths import Failure, Paths, Run, integrate
from driftfit.core.simulation.presets import spell_out
from driftfit.core.simulation.process import Process, build_process, symbols, unquote, written_process
from driftfit.core.simulation.simulated import Simulated
from driftfit.core.simulation.start import default_start
from driftfit.core.simulation.truth import own_truth
from driftfit.core.spec.data import Selection
from driftfit.core.spec.dictionary import DictionaryModel
from driftfit.core.spec.point_process import CoxModel, HawkesModel
from driftfit.core.spec.sde import SdeModel
from driftfit.core.spec.simulation import Covariates, SimulationSpec
from driftfit.core.tables import Table, as_table

MAX_CELLS = 250_000_000
MAX_COLUMNS = 2000


def draw_seed() -> int:
    """Small enough to survive a JSON reader that holds numbers as doubles."""
    return secrets.randbits(48)


def simulate(spec: SimulationSpec, runtime: Runtime | None = None) -> Simulated:
    """The same spec and seed give the same table, whatever the runtime."""
    seed = draw_seed() if spec.seed is None else spec.seed
    truth_rng, rng = np.random.default_rng(seed).spawn(2)
    plain = spell_out(spec, truth_rng)
    require_within_limits(plain.cells, plain.width)
    assert plain.model
    with single_threaded_blas():
        if isinstance(plain.model, HawkesModel):
            simulated = _simulate_hawkes(plain, plain.model, rng)
        else:
            simulated = _simulate_diffusion(plain, plain.model, rng, runtime or Runtime())
    resolved = plain.model_dump(include={"dt", "horizon", "start_time", "paths", "scheme", "measurement_noise"})
    preset = {"preset": spec.preset.model_dump()} if spec.preset else {}
    simulated = replace(simulated, settings={"seed": seed, **preset, **resolved, **simulated.settings})
    if spec.preset and spec.preset.name == "lorenz":
        # Users of this benchmark do not know the noise.
        return replace(simulated, model=plain.model.model_copy(update={"noise": None}))
    return simulated


def require_within_limits(cells: int, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise LimitError(f"The model has {columns:,} columns, past the limit of {MAX_COLUMNS:,} for a simulation.")
    if cells > MAX_CELLS:
        raise LimitError(
            f"The simulation would hold more than the limit of {MAX_CELLS:,} numbers. "
            "Raise `dt`, shorten the `horizon` or ask for fewer `paths`."
        )


def _simulate_diffusion(
    spec: SimulationSpec, model: DictionaryModel | SdeModel | CoxModel, rng: np.random.Generator, runtime: Runtime
) -> Simulated:
    process, truth = _process_and_truth(spec, model)
    observed = [name for name in process.columns if name != process.counter]
    states, covariates = observed[: process.states], observed[process.states :]
    origin, given = spec.start_time, by_column(spec.initial, "initial", states, observed)
    start = default_start(process, given, spec.duration, origin)
    blur = by_column(spec.measurement_noise, "measurement_noise", states, observed)
    # The last row's count is of the step after it.
    steps = spec.steps + (process.counter is not None and not spec.event_times)
    require_within_limits((steps + 1) * spec.paths * len(process.columns), len(process.columns))

    euler = spec.scheme == "euler"
    bounds = no_bounds(process) if euler else find_bounds(process, start, {"t": origin})
    run = Run(process, np.tile(start, (spec.paths, 1)), spec.spacing, steps, bounds, origin, euler_steps=int(euler))
    paths, method = _solve(run, rng, runtime)
    time, group = _unused("t", process.columns), _unused("path", process.columns) if spec.paths > 1 else None
    values, counted, events = paths.values, {}, None
    if isinstance(model, CoxModel) and spec.event_times:
        values, (path, times) = _with_event_times(run, paths, rng, runtime)
        events, model = (
            _table({group: path + 1, time: origin + times}),
            model.model_copy(update={"counts": None, "events": None}),
        )
    elif isinstance(model, CoxModel):
        counted = {process.counter: draw_counts(np.diff(values[-1]), run.dt, rng).ravel()}
        model = model.model_copy(update={"counts": process.counter, "events": None})

    rows = spec.steps + 1
    columns = {name: values[place, :, :rows].ravel() for place, name in enumerate(observed)}
    for name in (name for name in observed if blur.get(name)):
        columns[name] += blur[name] * rng.standard_normal(len(columns[name]))
    axes = {group: np.arange(spec.paths).repeat(rows) + 1, time: np.tile(origin + np.arange(rows) * run.dt, spec.paths)}
    inputs = covariates if isinstance(model, DictionaryModel) else []
    named = None if isinstance(model, SdeModel) else states or covariates or None
    selection = Selection(time=time, group=group, columns=named, inputs=inputs)
    settings: dict[str, Any] = {
        "initial": dict(zip(observed, start.tolist(), strict=False)),
        "method": method,
        "steps_per_row": round(paths.steps_per_row, 2),
    }
    return Simulated(_table(axes | counted | columns), selection, model, truth, settings, process, events)


def _process_and_truth(
    spec: SimulationSpec, model: DictionaryModel | SdeModel | CoxModel
) -> tuple[Process, dict[str, float]]:
    covariates = spec.covariates
    driving = written_process(covariates) if covariates else Process()
    if isinstance(model, CoxModel) and not model.intensity:
        known = {"1", *driving.free_names}
        if idle := [unquote(n) for n in spec.values if n not in known and unquote(n) not in driving.columns]:
            covariates = Covariates(
                drift=(covariates.drift if covariates else {}) | dict.fromkeys(idle, "-self"),
                diffusion=(covariates.diffusion if covariates else {}) | dict.fromkeys(idle, "sqrt(2)"),
            )
    process = build_process(model, spec.values, covariates, spec.columns)
    names = symbols(process, spec.values)
    if unused := [name for name in spec.values if names[name] not in process.free_names]:
        raise InputError(
            f"{unused[0]!r} in `values` is not a parameter of the model. Remove it, or check its spelling."
        )
    if missing := process.free_names - set(names.values()):
        raise InputError(
            f"The model uses {', '.join(map(repr, sorted(missing)[:8]))} without a value. Give a parameter a number "
            "in `values`, and a column that drives the model an equation in `covariates`."
        )
    used = {name for tree in process.modelled().formulas for name in tree.names}
    coefficients = {name: value for name, value in spec.values.items() if names[name] in used}
    process = process.given({names[name]: value for name, value in spec.values.items()})
    return process, own_truth(model, coefficients, process)


def _solve(run: Run, rng: np.random.Generator, runtime: Runtime) -> tuple[Paths, str]:
    if not run.euler_steps and (system := as_linear(run.process)):
        paths, method = sample_linear(system, run, rng, runtime), "exact"
    else:
        paths, method = integrate(run, rng, runtime), "euler" if run.euler_steps else "adaptive"
    if paths.failure:
        raise InputError(_failure_message(paths.failure, method))
    return paths, method


def _failure_message(failure: Failure, method: str) -> str:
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


def _simulate_hawkes(spec: SimulationSpec, model: HawkesModel, rng: np.random.Generator) -> Simulated:
    if model.decay is None:
        raise InputError("To simulate a `hawkes` model, give its `decay`.")
    process = hawkes_process(spec.values, model.decay)
    if not process.baseline.any():
        raise InputError("A `hawkes` model needs a baseline above zero in `values`, such as 'event:1'.")
    if (ratio := process.branching_ratio) >= 1:
        raise InputError(
            f"The simulation would blow up: its branching ratio is {ratio:.4g}, so each event begets at least one "
            "more. Lower the excitations until the ratio is under 1."
        )
    excitation = process.excitation(by_column(spec.initial, "initial", process.kinds, process.kinds))
    require_within_limits(int(min(3 * process.rates.sum() * spec.duration * spec.paths, 1e18)), len(process.kinds))
    path, times, kind = draw_hawkes(process, excitation, spec.duration, spec.paths, rng)
    if not len(times):
        raise InputError("No event fell within the `horizon`. Lengthen it, or raise the baselines.")
    mark = model.mark or (None if process.kinds == ["event"] else "type")
    time, group = _unused("t", [mark]), _unused("path", [mark]) if spec.paths > 1 else None
    table = _table({group: path + 1, time: spec.start_time + times, mark: np.array(process.kinds)[kind]})
    settings: dict[str, Any] = {"method": "exact", "branching_ratio": ratio}
    truth = {name: value for name, value in spec.values.items() if value}
    return Simulated(table, Selection(time=time, group=group), model.model_copy(update={"mark": mark}), truth, settings)


def by_column(
    given: float | list[float] | dict[str, float] | None, field: str, states: Sequence[str], columns: Sequence[str]
) -> dict[str, float]:
    """A number is for each column of the state, and a list is in the state's order."""
    if isinstance(given, dict):
        if unknown := [name for name in given if name not in columns]:
            raise InputError(f"`{field}` names {unknown[0]!r}, but can only name {list(columns[:12])}.")
        return given
    names = states or columns
    if isinstance(given, list):
        if len(given) != len(names):
            raise InputError(f"`{field}` has {len(given)} values, but needs one for each of {list(names[:12])}.")
        return dict(zip(names, given, strict=True))
    return {} if given is None else dict.fromkeys(names, given)


def _unused(name: str, taken: Collection[str | None]) -> str:
    return _unused(name + "_", taken) if name in taken else name


def _table(columns: dict[str | None, Any]) -> Table:
    return as_table({name: values for name, values in columns.items() if name is not None})
