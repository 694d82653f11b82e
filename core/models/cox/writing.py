"""A `cox` model as a process: one type of event, whose intensity follows the inputs."""

from collections.abc import Sequence

from pydantic import JsonValue

from driftfit.core.formulas import Formula, parse, quote
from driftfit.core.formulas.tree import ONE, variable
from driftfit.core.process import Dictionary, Events, Field, Process
from driftfit.core.process.dictionary import unquote
from driftfit.core.process.writing import written_bounds, written_diffusion
from driftfit.core.spec.model import ModelBase
from driftfit.core.spec.point_process import CoxModel
from driftfit.core.spec.simulation import SimulationSpec

CONSTANT = "1"


def write(model: CoxModel, inputs: Sequence[str]) -> Process:
    """Without a written intensity, its logarithm is linear in the inputs."""
    name, bounds = model.counts or "events", written_bounds(model.parameters)
    if model.intensity is not None:
        return Process(
            inputs=tuple(inputs), events=(Events(name, parse(model.intensity).among(inputs)),), bounds=bounds
        )
    terms = {CONSTANT: ONE} | {quote(column): variable(column) for column in inputs}
    fields = tuple(Field(term, {name: Formula(tree)}) for term, tree in terms.items())
    dictionary = Dictionary((name,), shared=fields, part="log_intensity")
    return Process(inputs=tuple(inputs), events=(Events(name),), dictionary=dictionary, bounds=bounds)


def to_simulate(spec: SimulationSpec, driving: Process) -> Process:
    model, values = spec.model, spec.values
    assert isinstance(model, CoxModel)
    if model.intensity is None:
        columns = {name: unquote(name) for name in values if name not in (CONSTANT, *driving.free_names)}
        values = {quote(columns[name]) if name in columns else name: value for name, value in values.items()}
        if idle := [column for column in columns.values() if column not in driving.states]:
            drift, diffusion = (spec.covariates.drift, spec.covariates.diffusion) if spec.covariates else ({}, {})
            driving = written_diffusion(
                drift | dict.fromkeys(idle, "-self"), diffusion | dict.fromkeys(idle, "sqrt(2)")
            )
    return write(model, driving.states).driven_by(driving).given(values)


def as_simulation(process: Process, model: ModelBase) -> dict[str, JsonValue]:
    named = model.with_events_in(process.events[0].name)
    return {"model": named.model_dump(mode="json"), "values": {**process.values}}
