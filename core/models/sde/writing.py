"""An `sde` model as a process."""

from collections.abc import Collection

from pydantic import JsonValue

from driftfit.core.errors import InputError
from driftfit.core.formulas import Formula, parse
from driftfit.core.formulas.tree import variable
from driftfit.core.process import Observed, Process
from driftfit.core.process.hidden import moving_columns, velocity
from driftfit.core.process.writing import diffusion_texts, written_bounds, written_diffusion
from driftfit.core.spec.sde import SdeModel
from driftfit.core.spec.simulation import SimulationSpec


def write(model: SdeModel, columns: Collection[str]) -> Process:
    """A name in the formulas is a column if it is among these, else time if it is `t`, else a parameter.

    The equation of a column is that of its velocity under `order: 2`, or if it holds that velocity.
    """
    may_move = [name for name in model.drift if name not in model.hidden] if model.order != 1 else []
    typed = [name.removesuffix("'") for name in may_move if name.endswith("'") and name not in columns]
    seen = [name for name in dict.fromkeys([*typed, *may_move]) if name.removesuffix("'") not in typed or name in typed]
    free = [name for name in seen if velocity(name) not in columns and velocity(name) not in model.drift]
    process = written_diffusion(model.drift, model.diffusion, {*columns, *seen, *map(velocity, free)})
    known = {*process.states, *columns, *seen, *map(velocity, free)}
    observed = {column: parse(text).among(known) for column, text in model.observed.items()}
    names = [name for formula in (*process.formulas, *observed.values()) for name in formula.names]
    raised = free if model.order == 2 else moving_columns(names, free)

    positions = [name for name in seen if name in raised or name not in model.drift]
    equations = tuple(velocity(state) if state in raised else state for state in process.states)
    states, unseen = (*equations, *positions), {*model.hidden, *map(velocity, seen)} - {*columns} | {*model.hidden}
    direct = Observed.directly([state for state in states if state not in unseen and state not in observed])
    inputs = tuple(dict.fromkeys(name for name in names if name in known and name not in states))
    if twice := [name for name in observed if name in inputs]:
        raise InputError(f"The column {twice[0]!r} is in `observed`, so no formula may use it. Use the states.")
    if not direct and not any(formula.tree.names & {*states} for formula in observed.values()):
        raise InputError("No formula in `observed` holds a state, so the record would say nothing of any.")
    return Process(
        states,
        (*process.drift, *(Formula(variable(velocity(name))) for name in positions)),
        (*process.noise, *((),) * len(positions)),
        inputs,
        observed=(*direct, *(Observed(column, formula) for column, formula in observed.items())),
        bounds=written_bounds({name: each for name, each in model.parameters.items() if name not in states}),
    )


def to_simulate(spec: SimulationSpec, driving: Process) -> Process:
    assert isinstance(spec.model, SdeModel)
    return write(spec.model, driving.states).driven_by(driving).given(spec.values)


def as_simulation(process: Process, model: object) -> dict[str, JsonValue]:
    return {"model": {"kind": "sde", **diffusion_texts(process)}, "values": {**process.values}}
