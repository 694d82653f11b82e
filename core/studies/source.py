"""The process that a study takes as true: a simulation spec, or the model that a fit found."""

import math
import re
from dataclasses import dataclass, field
from typing import Any

from pydantic import TypeAdapter

from driftfit.core.errors import InputError
from driftfit.core.models.families import simulation_fields
from driftfit.core.models.stored import fitted_process
from driftfit.core.process import TIME, Process
from driftfit.core.process.fitted import Fitted
from driftfit.core.process.hidden import added_states, with_white_noise
from driftfit.core.process.writing import driving_process
from driftfit.core.result.base import listing
from driftfit.core.result.data import DataSummary
from driftfit.core.result.fit import Fit
from driftfit.core.simulation.simulator import roles
from driftfit.core.spec.estimator import Estimator
from driftfit.core.spec.fit import FitRequest
from driftfit.core.spec.simulation import ProcessModel, SimulationSpec
from driftfit.core.spec.study import Initial, StudyRequest

_PROCESS_MODEL: TypeAdapter[ProcessModel] = TypeAdapter(ProcessModel)


@dataclass(frozen=True)
class Source:
    """All but `simulation` come from a finished fit."""

    simulation: SimulationSpec
    model: ProcessModel | None = None
    process: Process | None = None
    """What is simulated, of which `simulation` then gives only the sampling and an account for the reader."""
    clock: str = TIME
    """The name of the time column, by which the formulas of `model` may call time."""
    roles: dict[str, Any] = field(default_factory=dict)
    """The `columns` and `inputs` of the fit, in its order, on which the names of products depend."""
    estimator: Estimator = field(default_factory=Estimator)
    notes: list[str] = field(default_factory=list)


def fitted_source(fit_request: FitRequest, fit: Fit, request: StudyRequest) -> Source:
    saved, data = fit.details.process, fit.result.data
    if saved is None or data is None:
        raise InputError("This fit does not describe a process that can be simulated. Give a `simulation` instead.")
    fitted, driving = fitted_process(saved, fit.result), driving_process(request.covariates)
    process = fitted.process
    if idle := [name for name in process.inputs if name not in driving.states]:
        raise InputError(
            f"The fit does not say how {listing(idle)} move{'s' * (len(idle) == 1)}. "
            "Give each a `drift` and a `diffusion` in `covariates`."
        )
    if computed := [name for name in data.columns if name in process.modelled and name not in process.measured]:
        raise InputError(
            f"The column {computed[0]!r} is the difference of another, which a simulated record would not hold."
            " Fit the record without it, which gives the same model, and study that fit."
        )
    model = _PROCESS_MODEL.validate_python(fit.result.settings["model"])
    horizon = max(data.duration / data.trajectories, data.step or 0)
    first_times = (each.time[0] for each in fit.details.series if each.name in data.columns)
    first_time, clock = next(first_times, fitted.end_time - horizon), data.time or TIME
    start, start_note = _start(fit, fitted, request)
    sampling = {
        "covariates": request.covariates,
        "dt": fitted.step,
        "horizon": horizon,
        "paths": data.trajectories,
        "initial": start,
        "start_time": first_time
        if _mentions_time(clock, model, request.model) or fit.result.structure.keys() & {"season", "trend"}
        else 0,
        "measurement_noise": {each.column: each.noise for each in process.observed if each.noise} or 0.0,
        "scheme": "euler" if fitted.is_chain else "auto",
    }
    simulation = SimulationSpec.model_validate(simulation_fields(process, model) | sampling)
    notes = _notes(data, fit.result.settings) + start_note
    if added_states(with_white_noise(process)):
        notes.append("It is taken as known which columns have a velocity. A short record might not show that.")
    return Source(simulation, model, process.driven_by(driving), clock, roles(process), fit_request.estimator, notes)


def _mentions_time(clock: str, *models: ProcessModel | None) -> bool:
    """Other records count from zero, where steps lose nothing to rounding. A false alarm does no harm."""
    pattern = rf"(?<!\w)({TIME}|{re.escape(clock)})(?!\w)"
    return any(re.search(pattern, model.model_dump_json()) for model in models if model)


def _start(fit: Fit, fitted: Fitted, request: StudyRequest) -> tuple[Initial | None, list[str]]:
    """The record's own first state, since a transient can tell more about the terms than all that follows it."""
    recorded = [each.column for each in fitted.process.observed]
    if request.initial is not None or not recorded:
        return request.initial, []
    firsts = {each.name: each.values[0] for each in fit.details.series if each.values[0] is not None}
    note = "Every simulated trajectory starts where the fitted record {}. `initial` sets another start."
    if fitted.first:
        return dict(fitted.first), [note.format("began")]
    if all(name in firsts for name in recorded):
        return {name: firsts[name] for name in recorded}, [note.format("began")]
    return {name: fitted.last[name] for name in recorded}, [note.format("ended")]


def _notes(data: DataSummary, settings: dict[str, Any]) -> list[str]:
    notes = [
        "The best model is taken as the truth. A term that the fit missed is not in it, and a term that is in doubt "
        "is likely weaker than estimated, or absent, and then needs a longer record than this study says.",
        f"The unit of time is the fit's: {data.time_unit}.",
    ]
    if data.trajectories > 1:
        notes.append(f"Each record has {data.trajectories:,} trajectories, as the fit had; the horizon is that of one.")
    has_holes = settings["chosen"].get("cells", math.inf) < data.rows * len(data.columns)
    if data.step and (not data.regular or data.incomplete_rows or has_holes):
        notes.append("The simulated records are evenly spaced and complete, which the fitted one was not.")
    return notes
