"""The states that a process gets when its columns have inertia, or its noise has memory."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from driftfit.core.formulas import Formula, Node
from driftfit.core.formulas.tree import add, multiply, negative, node, variable
from driftfit.core.process.process import NoiseTerm, Process


def velocity(column: str) -> str:
    return f"{column}'"


def delays_of(columns: Iterable[str], lags: int) -> dict[str, tuple[str, int]]:
    return {f"{column}[-{back}]": (column, back) for column in columns for back in range(1, lags + 1)}


def moving_columns(names: Iterable[str], columns: Iterable[str]) -> list[str]:
    """The columns whose velocity is among the names, unless that is a column itself."""
    mentioned, known = set(names), dict.fromkeys(columns)
    return [column for column in known if velocity(column) in mentioned and velocity(column) not in known]


def noise_state(state: str) -> str:
    return f"noise({state})"


def with_coloured_noise(process: Process, times: Mapping[str, Node]) -> Process:
    """The noise σ dW of each of these states becomes η dt, with τ dη = -η dt + σ dW for its correlation time τ."""
    drift, noise = list(process.drift), list(process.noise)
    for state, time in times.items():
        row, own, rate = process.states.index(state), variable(noise_state(state)), node("reciprocal", time)
        drift.append(Formula(negative(multiply([own, rate]))))
        noise.append(_times(noise[row], rate))
        drift[row], noise[row] = Formula(add([drift[row].tree, own])), ()
    return replace(process, states=(*process.states, *map(noise_state, times)), drift=tuple(drift), noise=tuple(noise))


def with_white_noise(process: Process) -> Process:
    """Undoes `with_coloured_noise`."""
    drift = dict(zip(process.states, process.drift, strict=True))
    noise = dict(zip(process.states, process.noise, strict=True))
    for state in (state for state in process.states if noise_state(state) in drift):
        own = noise_state(state)
        time = negative(node("reciprocal", drift.pop(own).derivative(own).tree))
        noise[state] = _times(noise.pop(own), time)
        drift[state] = drift[state].substitute({own: 0.0})
    return replace(process, states=tuple(drift), drift=tuple(drift.values()), noise=tuple(noise.values()))


def added_states(process: Process) -> set[str]:
    """The velocities and the noises that no column shows."""
    derived = {name for state in process.states for name in (velocity(state), noise_state(state))}
    return derived.intersection(process.states).difference(each.column for each in process.observed)


def driven_state(process: Process, name: str) -> str:
    """The state on which a column's drift and noise act: its velocity if it has one."""
    return velocity(name) if velocity(name) in added_states(process) else name


def _times(noise: Iterable[NoiseTerm], factor: Node) -> tuple[NoiseTerm, ...]:
    return tuple(term._replace(factor=Formula(multiply([term.factor.tree, factor]))) for term in noise)
