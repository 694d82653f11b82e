"""The process that a study takes as true: a simulation spec, or the model that a fit found."""

from dataclasses import dataclass, field
from typing import Any

from pydantic import TypeAdapter

from driftfit.core.errors import InputError
from driftfit.core.result.base import listing
from driftfit.core.result.data import DataSummary
from driftfit.core.result.fit import Fit
from driftfit.core.spec.dictionary import DictionaryModel
from driftfit.core.spec.estimator import Estimator
from driftfit.core.spec.fit import FitRequest
from driftfit.core.spec.simulation import ProcessModel, SimulationSpec
from driftfit.core.spec.study import StudyRequest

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
    model = _PROCESS_MODEL.validate_python(fit.result.settings["model"])
    changes: dict[str, Any] = {
        "paths": data.trajectories,
        "horizon": max(data.duration / data.trajectories, data.step or 0),
        "covariates": request.covariates,
    }
    if request.initial is not None:
        changes["initial"] = request.initial
    simulation = SimulationSpec.model_validate(process.simulation | changes)
    truth = {name: simulation.values[key] for name, key in process.value_names.items() if simulation.values[key]}
    roles = {"columns": data.columns, "inputs": data.inputs} if isinstance(model, DictionaryModel) else {}
    return Source(simulation, model, truth, roles, fit_request.estimator, _notes(data, request))


def _notes(data: DataSummary, request: StudyRequest) -> list[str]:
    notes = [
        "The fitted model is taken as the truth. A term that the fit missed is not in it, and a term that it found "
        "narrowly is likely weaker than estimated, and then needs a longer record than this study says.",
        f"The unit of time is the fit's: {data.time_unit}.",
    ]
    if data.trajectories > 1:
        notes.append(f"Each record has {data.trajectories:,} trajectories, as the fit had; the horizon is that of one.")
    if request.initial is None:
        notes.append("Each trajectory starts where the fitted record ended. `initial` sets another start.")
    if data.step and (not data.regular or data.incomplete_rows):
        notes.append("The simulated records are evenly spaced and complete, which the fitted one was not.")
    return notes
