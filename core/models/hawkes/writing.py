"""A `hawkes` model as a process.

Each type has a hidden state, the excitation left by its events, which jumps at each of them and decays in between.
Intensities are linear in those states.
"""

from collections.abc import Mapping, Sequence

from pydantic import JsonValue

from driftfit.core.errors import InputError
from driftfit.core.formulas import Formula, quote
from driftfit.core.formulas.tree import multiply, negative, variable
from driftfit.core.process import Dictionary, Events, Process
from driftfit.core.process.dictionary import own_name, required_parts, unquote
from driftfit.core.spec.model import ModelBase
from driftfit.core.spec.point_process import HawkesModel
from driftfit.core.spec.simulation import SimulationSpec

# Labels lose their outer blanks when they are read, so no type has this name.
DECAY = " decay"


def write(types: Sequence[str], decay: float | None) -> Process:
    states, rate = tuple(types), variable(DECAY)
    return Process(
        states,
        tuple(Formula(negative(multiply([rate, variable(name)]))) for name in states),
        ((),) * len(states),
        events=tuple(Events(name, jumps={name: Formula(rate)}) for name in states),
        dictionary=Dictionary(states, states, 1, part="intensity"),
        values={} if decay is None else {DECAY: decay},
        nuisance=(DECAY,),
    )


def with_values(values: Mapping[str, float], decay: float, more_types: Sequence[str] = ()) -> Process:
    """Its types are those that the coefficients name, with backticks or without."""
    pairs = {name: required_parts(name) for name in values}
    sources = {name: unquote(term) for name, (_, term) in pairs.items() if term != "1"}
    types = dict.fromkeys([*(target for target, _ in pairs.values()), *sources.values(), *more_types])
    for name, value in values.items():
        if value < 0:
            raise InputError(f"{name!r} is {value:g}, but a Hawkes baseline or excitation cannot be negative.")
    terms = {name: quote(sources[name]) if name in sources else "1" for name in values}
    return write(list(types), decay).given({own_name(pairs[name][0], terms[name]): values[name] for name in values})


def to_simulate(spec: SimulationSpec, driving: Process) -> Process:
    assert isinstance(spec.model, HawkesModel)
    if spec.model.decay is None:
        raise InputError("To simulate a `hawkes` model, give its `decay`.")
    return with_values(spec.values, spec.model.decay)


def as_simulation(process: Process, model: ModelBase) -> dict[str, JsonValue]:
    values: dict[str, JsonValue] = {**process.values}
    return {"model": model.model_dump(mode="json") | {"decay": values.pop(DECAY)}, "values": values}
