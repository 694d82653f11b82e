"""The future of a fitted diffusion, or of the events that an intensity drives."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from driftfit.core.arrays import Mask, Matrix, Vector
from driftfit.core.errors import InputError
from driftfit.core.factorisation import pivoted_root
from driftfit.core.forecasts.question import Futures, Question, require_known
from driftfit.core.forecasts.stability import growth_notes, range_notes, survivors
from driftfit.core.forecasts.uncertainty import Draws, draw_factors, draw_values, uncertainty_notes
from driftfit.core.formulas import Formula, evaluator
from driftfit.core.formulas.tree import ZERO, multiply, node, variable
from driftfit.core.process import TIME, Observed, Process
from driftfit.core.process.hidden import noise_state
from driftfit.core.result.base import listing
from driftfit.core.runtime import Runtime
from driftfit.core.simulation.domain import find_bounds
from driftfit.core.simulation.events import draw_counts
from driftfit.core.simulation.paths import Run, integrable, integrate
from driftfit.core.simulation.simulator import observe

# The sampling error of a quantile far outweighs the integrator's, so its steps may be longer than a simulation's.
_SLACK = 2.0
_TAKEN_AS_KNOWN = "season", "trend", "group_means", "hidden_drivers", "jumps", "clustered_volatility"


def diffusion_futures(question: Question, rng: np.random.Generator, runtime: Runtime) -> Futures:
    request, process, equations = question.request, question.process, _equations(question.process)
    recorded, hidden = question.recorded, question.hidden
    reported = question.reported(recorded, len(process.values), len(process.inputs), hidden)
    inputs, start = _inputs(question), _start(question, equations)
    first_inputs = {name: float(values[0]) for name, values in inputs.items()}
    origin, euler_steps = question.fitted.end_time, _euler_steps(question)
    now = {TIME: origin, **first_inputs}
    at_first = equations.substituted(first_inputs)
    notes = growth_notes(question, at_first, question.dt / euler_steps if euler_steps else None)
    bounds = find_bounds(equations.without_delays(), start, now)

    starts = np.clip(start + _start_errors(question, equations.states, rng), *bounds.T)
    plain = Run(
        equations,
        starts,
        question.dt,
        question.steps,
        bounds,
        origin,
        euler_steps,
        {},
        inputs,
        _SLACK,
        question.fitted.history,
    )
    run, draws = plain, {}
    if request.parameter_uncertainty:
        there = now | dict(zip(equations.states, start.tolist(), strict=True))
        draws = draw_values(question, request.paths, rng, partial(_is_admissible, process, there))
        drawn = {process.symbol(name): values for name, values in draws.items()}
        moved = np.clip(starts + _start_shifts(question, equations.states, draws), *bounds.T)
        run = replace(plain, process=_equations(process, draws), start=moved, parameters=drawn)
        run = _with_uncertain_noise(question, run, rng)

    follow = partial(integrate, rng=rng, stop_at_failure=False)
    paths = follow(run, runtime=runtime.stage(0, 0.9))
    alive, losses = survivors(question, paths, partial(follow, plain, runtime=runtime.stage(0.9, 1)))
    notes += losses + range_notes(question, dict(zip(equations.states, paths.values[:, alive, -1], strict=True)))
    notes += uncertainty_notes(question, draws) + _assumptions(question)

    # The first row shows the start as it was given, and not each path's draw near it.
    paths.values[:, :, 0] = start[:, None]
    states = dict(zip(equations.states, paths.values if alive.all() else paths.values[:, alive], strict=True))
    states |= {name: np.append(question.last_inputs[name], values) for name, values in inputs.items()}
    # Each column has its own stream, so that asking for fewer of them changes no number.
    streams = dict(zip(recorded + hidden, rng.spawn(len(recorded + hidden)), strict=True))
    ranges = dict(zip(equations.states, bounds, strict=True))
    columns = {name: _recorded(question, name, states, ranges, streams[name]) for name in reported}
    initial = dict(zip(process.states, start.tolist(), strict=False))
    settings: dict[str, Any] = {
        field: {name: _in_data_units(question, name, np.array(value)).tolist() for name, value in own.items()} | given
        for field, own, given in (
            ("initial", initial, request.initial),
            ("inputs", question.last_inputs, request.inputs),
        )
    }
    return Futures(columns, notes, {**settings, "scheme": "euler" if question.fitted.is_chain else "auto"})


def _equations(process: Process, unknown: Collection[str] = ()) -> Process:
    """A fit takes an intensity as zero where its formula is negative."""
    plain = process.written_out(unknown)
    events = tuple(each._replace(intensity=Formula(node("max", each.intensity.tree, ZERO))) for each in plain.events)
    return integrable(replace(plain, events=events))


def _euler_steps(question: Question) -> int:
    """An Euler fit is a chain with the record's step, and only that chain has the fitted moments."""
    fitted = question.fitted
    return math.ceil(question.dt / fitted.step * (1 - 1e-6)) if fitted.is_chain and fitted.step else 0


def _recorded(
    question: Question, name: str, states: dict[str, Matrix], ranges: dict[str, Vector], rng: np.random.Generator
) -> Matrix:
    """Errors of measurement do not take a column out of the range in which its formulas are defined."""
    if name in question.process.event_types:
        return _counts(question, states[name], rng)
    column = next((each for each in question.process.observed if each.column == name), *Observed.directly([name]))
    there = {**question.process.values, TIME: question.times, **states}
    values = np.clip(observe(column, there, rng), *(ranges[name] if column.is_direct else (None, None)))
    values[:, 0] = observe(column._replace(noise=0.0), there, rng)[:, 0]
    return _in_data_units(question, name, values)


def _start(question: Question, equations: Process) -> Vector:
    given, states = question.request.initial, question.process.states
    require_known("initial", given, states)
    start = {name: question.fitted.last[name] for name in states}
    start |= {name: float(_as_fitted(question, "initial", name, value)) for name, value in given.items()}
    # What is given is the column, which may hold a season or a subject's mean beside its state.
    there = {name: np.float64(value) for name, value in {**start, TIME: question.fitted.end_time}.items()}
    for column in (each for each in question.process.observed if each.column in given and not each.is_direct):
        if column.formula.derivative(column.column).constant == 1 and there.keys() >= {*column.formula.names}:
            start[column.column] -= float(evaluator([column.formula])(there)[0]) - start[column.column]
    return np.array([start.get(name, 0.0) for name in equations.states])


def _start_errors(question: Question, states: Sequence[str], rng: np.random.Generator) -> Matrix:
    """Paths × states: how far the true state may be from the start. One that the request gives is exact."""
    process, spread, paths = question.process, question.fitted.spread, question.request.paths
    if spread is None:
        noise = {each.column: each.noise for each in process.observed}
        errors = np.array([noise.get(name, 0.0) for name in states]) * rng.standard_normal((paths, len(states)))
    else:
        root = pivoted_root(np.array(spread.covariance))
        errors = rng.standard_normal((paths, root.shape[1])) @ root.T
    return np.where([name in question.request.initial for name in states], 0.0, errors)


def _start_shifts(question: Question, states: Sequence[str], draws: Draws) -> Matrix:
    """Under other coefficients, the filter would have ended at another state."""
    spread, shifts = question.fitted.spread, np.zeros((question.request.paths, len(states)))
    for name, slopes in spread.slopes.items() if spread else ():
        if name in draws:
            shifts += np.outer(draws[name] - question.process.values[name], slopes)
    return np.where([name in question.request.initial for name in states], 0.0, shifts)


def _inputs(question: Question) -> dict[str, Vector]:
    require_known("inputs", question.request.inputs, question.process.inputs)
    inputs = {name: np.full(question.steps, value) for name, value in question.last_inputs.items()}
    for name, values in question.request.inputs.items():
        if isinstance(values, list) and len(values) != question.steps:
            raise InputError(
                f"`inputs` has {len(values):,} values for {name!r}, but the forecast has {question.steps:,} steps of "
                f"{question.dt:g}. Give one for each step or a single number, or change `horizon` and `dt`."
            )
        inputs[name][:] = _as_fitted(question, "inputs", name, values)
    return inputs


def _is_logged(question: Question, name: str) -> bool:
    return question.data.transform == "log" and name in question.data.columns


def _as_fitted(question: Question, field: str, name: str, given: float | list[float]) -> Vector:
    """From the units of the data to those of the equations."""
    values = np.array(given, float)
    if not _is_logged(question, name):
        return values
    if (values <= 0).any():
        raise InputError(f"`{field}` must be above zero for {name!r}, since the fit is of its logarithm.")
    return np.asarray(np.log(values))


@np.errstate(over="ignore")
def _in_data_units(question: Question, name: str, values: Matrix) -> Matrix:
    return np.exp(values) if _is_logged(question, name) else values


def _is_admissible(process: Process, there: dict[str, float], draws: Draws) -> Mask:
    """Within the bounds, and with every formula defined at the start."""
    point: dict[str, Any] = {name: np.float64(value) for name, value in there.items()}
    point |= {process.symbol(name): values for name, values in draws.items()}
    good = np.array(True)
    for values in evaluator(_equations(process, draws).without_delays().formulas)(point):
        good = good & np.isfinite(values)
    for name in process.bounds.keys() & draws.keys():
        good = good & (np.clip(draws[name], *process.bounds[name]) == draws[name])
    return good


def _with_uncertain_noise(question: Question, run: Run, rng: np.random.Generator) -> Run:
    """A dictionary's σ is estimated beside its coefficients, so each path scales it by a factor of its own."""
    noise = question.fit.result.noise
    if noise is None or noise.known or question.setting("model").get("variance"):
        return run
    rows, factors = dict(zip(run.process.states, run.process.noise, strict=True)), {}
    for name, sigma in noise.sigma.items():
        symbol, state = f"the noise factor of {name}", noise_state(name) if noise_state(name) in rows else name
        factors[symbol] = draw_factors(sigma, len(run.start), rng)
        own = {term.factor for term in rows[state]}
        scaled = {each: Formula(multiply([variable(symbol), each.tree])) for each in own}
        rows[state] = tuple(term._replace(factor=scaled[term.factor]) for term in rows[state])
    process = replace(run.process, noise=tuple(rows.values()))
    return replace(run, process=process, parameters={**run.parameters, **factors})


def _counts(question: Question, integrated: Matrix, rng: np.random.Generator) -> Matrix:
    """Events since the record's end. Where the record's counts clearly vary more than Poisson's, so do these."""
    expected = np.maximum(np.diff(integrated), 0)
    check = question.fit.result.diagnostics.get("dispersion")
    ratio = check.values.get("ratio") if check and check.status == "warning" else None
    if isinstance(ratio, float) and ratio > 1:
        expected = rng.gamma(expected / (ratio - 1), ratio - 1)
    return np.pad(draw_counts(expected, question.dt, rng).cumsum(axis=1, dtype=float), ((0, 0), (1, 0)))


def _assumptions(question: Question) -> list[str]:
    notes, process, step = [], question.process, question.fitted.step or question.dt
    used = {name for formula in process.written_out(process.values).formulas for name in formula.names}
    if held := [name for name in process.inputs if name in used and name not in question.request.inputs]:
        notes.append(
            f"The last value of {listing(held)} is held, and the bands do not allow for any change in it. "
            "Give its future in `inputs`."
        )
    steps = question.dt / step
    if question.fitted.is_chain and process.states and not math.isclose(steps, round(steps), rel_tol=1e-3):
        notes.append(f"The fit is of an Euler chain with step {step:g}, of which `dt` is no multiple.")
    if carried := [name.replace("_", " ") for name in question.fit.result.structure if name in _TAKEN_AS_KNOWN]:
        notes.append(f"The bands take these to go on just as they were estimated: {listing(carried)}.")
    if any(each.noise for each in process.observed):
        notes.append("The forecast is of future measurements, so it includes the measurement noise.")
    return notes
