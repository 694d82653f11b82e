"""An `sde` model as a process."""

from collections.abc import Collection
from dataclasses import replace

from pydantic import JsonValue

from driftfit.core.process import Process
from driftfit.core.process.writing import diffusion_texts, written_bounds, written_diffusion
from driftfit.core.spec.sde import SdeModel
from driftfit.core.spec.simulation import SimulationSpec


def write(model: SdeModel, columns: Collection[str]) -> Process:
    """A name in the formulas is a column if it is among these, else time if it is `t`, else a parameter."""
    return replace(written_diffusion(model.drift, model.diffusion, columns), bounds=written_bounds(model.parameters))


def to_simulate(spec: SimulationSpec, driving: Process) -> Process:
    assert isinstance(spec.model, SdeModel)
    return write(spec.model, driving.states).driven_by(driving).given(spec.values)


def as_simulation(process: Process, model: object) -> dict[str, JsonValue]:
    return {"model": {"kind": "sde", **diffusion_texts(process)}, "values": {**process.values}}
