"""The process of a finished fit, whichever format it was stored in."""

from dataclasses import replace
from typing import Any, cast

from driftfit.core.models import cox, dictionary, hawkes, sde
from driftfit.core.process import Process
from driftfit.core.process.fitted import EventSampling, Fitted, restored
from driftfit.core.process.writing import written_bounds
from driftfit.core.result.fit import FitResult, FittedProcess
from driftfit.core.result.process import StoredProcess
from driftfit.core.spec.dictionary import DictionaryModel
from driftfit.core.spec.point_process import CoxModel, HawkesModel
from driftfit.core.spec.sde import SdeModel
from driftfit.core.spec.simulation import SimulationSpec


def fitted_process(saved: StoredProcess | FittedProcess, result: FitResult) -> Fitted:
    if isinstance(saved, StoredProcess):
        return restored(saved)
    spec = SimulationSpec.model_validate(saved.simulation)
    last = (spec.initial if isinstance(spec.initial, dict) else {}) | saved.covariates
    chosen, estimator = (cast(dict[str, Any], result.settings[part]) for part in ("chosen", "estimator"))
    held, moving = frozenset(chosen.get("held_covariates", ())), tuple(chosen.get("interpolated", ()))
    events = EventSampling(estimator["scheme"] == "euler", moving, chosen.get("tick") or 0.0)
    process = _of_first_format(saved, spec, result)
    return Fitted(process, saved.end_time, last, spec.dt, spec.scheme == "euler", held=held, recording=events)


def _of_first_format(saved: FittedProcess, spec: SimulationSpec, result: FitResult) -> Process:
    """It stored a simulation spec, in which a dictionary was written as an `sde` with parameters of other names."""
    assert result.data is not None
    model, inputs, asked = spec.model, list(saved.covariates), cast(dict[str, Any], result.settings["model"])
    values = {name: spec.values[key] for name, key in saved.value_names.items()}
    if isinstance(model, HawkesModel):
        assert model.decay and isinstance(spec.initial, dict)
        return hawkes.with_values(values, model.decay, list(spec.initial))
    if isinstance(model, CoxModel):
        return cox.write(model, inputs).with_time(result.data.time).given(values)
    assert isinstance(model, SdeModel)
    process = sde.write(model, inputs)
    if asked["kind"] == "sde":
        return replace(process, bounds=written_bounds(SdeModel(**asked).parameters)).given(values)
    assert isinstance(spec.measurement_noise, dict)
    written = dictionary.write(DictionaryModel(**asked), process.states, inputs, result.data.time)
    return replace(written, noise=process.noise).measured_with(spec.measurement_noise).given(values)
