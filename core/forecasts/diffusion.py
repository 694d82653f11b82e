"""The future of a fitted diffusion, or of the events that an intensity drives."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from driftfit.core.arrays import Mask, Matrix, Vector
from driftfit.core.errors import InputError
from driftfit.core.forecasts.question import Futures, Question, require_known
from driftfit.core.forecasts.stability import growth_notes, range_notes, survivors
from driftfit.core.forecasts.uncertainty import Draws, draw_factors, draw_values, uncertainty_notes
from driftfit.core.formulas import Formula, evaluator
from driftfit.core.formulas.tree import ZERO, multiply, node, variable
from driftfit.core.result.base import listing
from driftfit.core.runtime import Runtime
from driftfit.core.simulation.domain import find_bounds
from driftfit.core.simulation.events import draw_counts
from driftfit.core.simulation.paths import Run, integrate
from driftfit.core.simulation.process import Process, build_process, symbols
from driftfit.core.spec.point_process import CoxModel
from driftfit.core.spec.sde import SdeModel

# The sampling error of a quantile far outweighs the integrator's, so its steps may be longer than a simulation's.
_SLACK = 2.0


def diffusion_futures(
    question: Question, model: SdeModel | CoxModel, rng: np.random.Generator, runtime: Runtime
) -> Futures:
    request, spec = question.request, question.spec
    process = _equations(question, model)
    reported = question.reported(process.columns, len(spec.values), len(question.process.covariates))
    names, inputs, start = symbols(process, spec.values), _inputs(question), _start(question, process)
    estimates = {names[key]: value for key, value in spec.values.items()}
    first_inputs = {name: float(values[0]) for name, values in inputs.items()}
    fitted, now = process.given(estimates), {"t": question.process.end_time, **first_inputs}

    # An Euler fit is a chain with the record's step, and only that chain has the fitted moments.
    euler_steps = math.ceil(question.dt / spec.spacing * (1 - 1e-6)) if spec.scheme == "euler" else 0
    notes = growth_notes(question, fitted.given(first_inputs), question.dt / euler_steps if euler_steps else None)
    bounds = find_bounds(fitted, start, now)
    blur = np.array([_measurement_noise(question, name) for name in process.columns])
    # The last row was measured with error too, so the true state is only near it.
    doubt = np.where([name in request.initial for name in process.columns], 0.0, blur)
    starts = np.clip(start + doubt * rng.standard_normal((request.paths, len(start))), *bounds.T)
    plain = Run(fitted, starts, question.dt, question.steps, bounds, now["t"], euler_steps, {}, inputs, _SLACK)

    run, draws = plain, {}
    if request.parameter_uncertainty:
        there = estimates | now | dict(zip(process.columns, start.tolist(), strict=True))
        draws = draw_values(question, request.paths, rng, partial(_is_admissible, question, process, there))
        drawn = {names[key]: values for key, values in draws.items()}
        uncertain = process.given({name: value for name, value in estimates.items() if name not in drawn})
        run = _with_uncertain_noise(question, replace(plain, process=uncertain, parameters=drawn), rng)
    follow = partial(integrate, rng=rng, stop_at_failure=False)
    paths = follow(run, runtime=runtime.stage(0, 0.9))
    alive, losses = survivors(question, paths, partial(follow, plain, runtime=runtime.stage(0.9, 1)))

    notes += losses + range_notes(question, dict(zip(process.columns, paths.values[:, alive, -1], strict=True)))
    notes += uncertainty_notes(question, draws) + _assumptions(question, process, bool(blur.any()))

    # Each column has its own stream, so that asking for fewer of them changes no number.
    columns, streams = {}, rng.spawn(len(start))
    for name in reported:
        place = process.columns.index(name)
        values = paths.values[place, alive]
        if process.counter:
            columns[name] = _counts(question, values, streams[place])
            continue
        if blur[place]:
            values += blur[place] * streams[place].standard_normal(values.shape)
        values[:, 0] = start[place]
        columns[name] = _in_data_units(question, name, values)
    initial = dict(zip(process.columns[: process.states], start.tolist(), strict=False))
    settings: dict[str, Any] = {
        field: {name: _in_data_units(question, name, np.array(value)).tolist() for name, value in own.items()} | given
        for field, own, given in (
            ("initial", initial, request.initial),
            ("inputs", question.process.covariates, request.inputs),
        )
    }
    return Futures(columns, notes, {**settings, "scheme": spec.scheme})


def _equations(question: Question, model: SdeModel | CoxModel) -> Process:
    inputs, clock = list(question.process.covariates), question.data.time
    if isinstance(model, SdeModel):
        return build_process(model, question.spec.values, inputs=inputs)
    process = build_process(model, question.spec.values, inputs=[*inputs, clock or "t"])
    intensity = Formula(process.drift[0]).substitute({clock: "t"} if clock and clock not in inputs else {})
    return replace(process, drift=(node("max", intensity.tree, ZERO),))


def _start(question: Question, process: Process) -> Vector:
    given, last = question.request.initial, question.spec.initial
    require_known("initial", given, process.columns[: process.states])
    start = dict(last) if isinstance(last, dict) else {}
    start |= {name: float(_as_fitted(question, "initial", name, value)) for name, value in given.items()}
    return np.array([start.get(name, 0.0) for name in process.columns])


def _inputs(question: Question) -> dict[str, Vector]:
    require_known("inputs", question.request.inputs, question.process.covariates)
    inputs = {name: np.full(question.steps, value) for name, value in question.process.covariates.items()}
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


def _measurement_noise(question: Question, name: str) -> float:
    blur = question.spec.measurement_noise
    return blur.get(name, 0.0) if isinstance(blur, dict) else blur


def _is_admissible(question: Question, process: Process, there: dict[str, float], draws: Draws) -> Mask:
    """Within the user's bounds, and with every formula defined at the start."""
    names = symbols(process, draws)
    point = {name: np.float64(value) for name, value in there.items()} | {names[key]: draws[key] for key in draws}
    good = np.array(True)
    for values in evaluator(map(Formula, process.formulas))(point):
        good = good & np.isfinite(values)
    for key, limit in question.setting("model").get("parameters", {}).items():
        if key in draws:
            good = good & (np.clip(draws[key], limit["lower"], limit["upper"]) == draws[key])
    return good


def _with_uncertain_noise(question: Question, run: Run, rng: np.random.Generator) -> Run:
    """A dictionary's σ is estimated beside its coefficients, so each path scales it by a factor of its own."""
    noise = question.fit.result.noise
    if noise is None or noise.known:
        return run
    rows, factors = [], {}
    for name, row in zip(run.process.columns, run.process.noise, strict=True):
        symbol = f"the noise factor of {name}"
        factors[symbol] = draw_factors(noise.sigma[name], len(run.start), rng)
        scaled = {tree: multiply([variable(symbol), tree]) for tree in {term.factor for term in row}}
        rows.append(tuple(term._replace(factor=scaled[term.factor]) for term in row))
    return replace(run, process=replace(run.process, noise=tuple(rows)), parameters={**run.parameters, **factors})


def _counts(question: Question, integrated: Matrix, rng: np.random.Generator) -> Matrix:
    """Events since the record's end. Where the record's counts clearly vary more than Poisson's, so do these."""
    expected = np.maximum(np.diff(integrated), 0)
    check = question.fit.result.diagnostics.get("dispersion")
    ratio = check.values.get("ratio") if check and check.status == "warning" else None
    if isinstance(ratio, float) and ratio > 1:
        expected = rng.gamma(expected / (ratio - 1), ratio - 1)
    return np.pad(draw_counts(expected, question.dt, rng).cumsum(axis=1, dtype=float), ((0, 0), (1, 0)))


def _assumptions(question: Question, process: Process, blurred: bool) -> list[str]:
    notes = []
    used = {name for formula in process.formulas for name in formula.names}
    if held := [name for name in question.process.covariates if name in used and name not in question.request.inputs]:
        notes.append(
            f"The last value of {listing(held)} is held, and the bands do not allow for any change in it. "
            "Give its future in `inputs`."
        )
    steps = question.dt / question.spec.spacing
    if question.spec.scheme == "euler" and process.states and not math.isclose(steps, round(steps), rel_tol=1e-3):
        notes.append(f"The fit is of an Euler chain with step {question.spec.spacing:g}, of which `dt` is no multiple.")
    if blurred:
        notes.append("The forecast is of future measurements, so it includes the measurement noise.")
    return notes
