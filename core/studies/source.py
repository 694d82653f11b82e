"""The process that a study takes as true: a simulation spec, or the model that a fit found."""

import re
from dataclasses import dataclass, field

from pydantic import TypeAdapter

from driftfit.core.errors import InputError
from driftfit.core.formulas import parse
from driftfit.core.result.base import listing
from driftfit.core.result.data import DataSummary
from driftfit.core.result.fit import Fit
from driftfit.core.spec.dictionary import DictionaryModel
from driftfit.core.spec.estimator import Estimator
from driftfit.core.spec.fit import FitRequest
from driftfit.core.spec.point_process import CoxModel
from driftfit.core.spec.sde import SdeModel
from driftfit.core.spec.simulation import ProcessModel, SimulationSpec
from driftfit.core.spec.study import Initial, StudyRequest

_PROCESS_MODEL: TypeAdapter[ProcessModel] = TypeAdapter(ProcessModel)


@dataclass(frozen=True)
class Source:
    """All but `simulation` come from a finished fit."""

    simulation: SimulationSpec
    model: ProcessModel | None = None
    truth: dict[str, float] | None = None
    """The coefficients of `model` at which it is the simulated process."""
    roles: dict[str, list[str]] = field(default_factory=dict)
    """The `columns` and `inputs` of the fit, in its order, on which the names of products depend."""
    estimator: Estimator = field(default_factory=Estimator)
    notes: list[str] = field(default_factory=list)


def fitted_source(fit_request: FitRequest, fit: Fit, request: StudyRequest) -> Source:
    process, data = fit.details.process, fit.result.data
    if process is None or data is None:
        raise InputError("This fit does not describe a process that can be simulated. Give a `simulation` instead.")
    moving = request.covariates.drift if request.covariates else {}
    if idle := [name for name in process.covariates if name not in moving]:
        raise InputError(
            f"The fit does not say how {listing(idle)} move{'s' * (len(idle) == 1)}. "
            "Give each a `drift` and a `diffusion` in `covariates`."
        )
    model = _on_simulated_clock(_PROCESS_MODEL.validate_python(fit.result.settings["model"]), data.time)
    horizon = max(data.duration / data.trajectories, data.step or 0)
    fitted = SimulationSpec.model_validate(process.simulation)
    first_times = (each.time[0] for each in fit.details.series if each.name in data.columns)
    first_time = next(first_times, process.end_time - horizon)
    start, start_note = _start(fit, fitted, request)
    changes = {
        "model": fitted.model and _on_simulated_clock(fitted.model, data.time),
        "covariates": request.covariates,
        "paths": data.trajectories,
        "horizon": horizon,
        "initial": start,
        "start_time": first_time if _mentions_time(model, request.model) else 0,
    }
    simulation = SimulationSpec.model_validate(dict(fitted) | changes)
    truth = {name: fitted.values[key] for name, key in process.value_names.items() if fitted.values[key]}
    roles = {}
    if isinstance(model, DictionaryModel):
        roles = {"columns": data.columns, "inputs": data.inputs}
    elif isinstance(model, CoxModel) and process.covariates and not model.intensity:
        roles = {"columns": list(process.covariates)}
    return Source(simulation, model, truth, roles, fit_request.estimator, _notes(data) + start_note)


def _on_simulated_clock(model: ProcessModel, clock: str | None) -> ProcessModel:
    """Formulas may call time by the name of its column, which in a simulated table is `t`."""

    def renamed(text: str) -> str:
        return parse(text).substitute({clock or "t": "t"}).text

    if clock in (None, "t"):
        return model
    if isinstance(model, CoxModel) and model.intensity:
        return model.model_copy(update={"intensity": renamed(model.intensity)})
    if isinstance(model, SdeModel):
        drift = {name: renamed(text) for name, text in model.drift.items()}
        diffusion = {
            name: renamed(row) if isinstance(row, str) else [*map(renamed, row)]
            for name, row in model.diffusion.items()
        }
        return model.model_copy(update={"drift": drift, "diffusion": diffusion})
    return model


def _mentions_time(*models: ProcessModel | None) -> bool:
    """Other records count from zero, where steps lose nothing to rounding. A false alarm does no harm."""
    return any(re.search(r"\bt\b", model.model_dump_json()) for model in models if model)


def _start(fit: Fit, fitted: SimulationSpec, request: StudyRequest) -> tuple[Initial | None, list[str]]:
    """The record's own first state, since a transient can tell more about the terms than all that follows it."""
    if request.initial is not None or not isinstance(fitted.model, SdeModel):
        return request.initial, []
    firsts = {each.name: each.values[0] for each in fit.details.series if each.values[0] is not None}
    note = "Every simulated trajectory starts where the fitted record {}. `initial` sets another start."
    if all(name in firsts for name in fitted.model.drift):
        return {name: firsts[name] for name in fitted.model.drift}, [note.format("began")]
    return fitted.initial, [note.format("ended")]


def _notes(data: DataSummary) -> list[str]:
    notes = [
        "The fitted model is taken as the truth. A term that the fit missed is not in it, and a term that it found "
        "narrowly is likely weaker than estimated, and then needs a longer record than this study says.",
        f"The unit of time is the fit's: {data.time_unit}.",
    ]
    if data.trajectories > 1:
        notes.append(f"Each record has {data.trajectories:,} trajectories, as the fit had; the horizon is that of one.")
    if data.step and (not data.regular or data.incomplete_rows):
        notes.append("The simulated records are evenly spaced and complete, which the fitted one was not.")
    return notes
