"""What a process gets from the structures of a record. Fits and simulations add them in the same way."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from driftfit.core.formulas import Formula, Node
from driftfit.core.formulas.tree import ONE, ZERO, add, multiply, negative, node, number, variable
from driftfit.core.process.hidden import driven_state, noise_state
from driftfit.core.process.process import TIME, NoiseTerm, Process

_ADDED = re.compile(r"(driver|offset|volatility)\(.+\)", re.DOTALL)


def driver_state(place: int) -> str:
    return f"driver({place + 1})"


def offset_state(column: str) -> str:
    return f"offset({column})"


def volatility_state(column: str) -> str:
    return f"volatility({column})"


def structure_states(process: Process) -> list[str]:
    return [state for state in process.scattered if _ADDED.fullmatch(state)]


def time_terms(frequencies: Sequence[float], middle: float | None) -> list[Node]:
    """The sine and the cosine of each frequency, and last, for a trend, the time since the `middle`."""
    time = variable(TIME)
    waves = [node(wave, multiply([number(each), time])) for each in frequencies for wave in ("sin", "cos")]
    return waves if middle is None else [*waves, add([time, number(-middle)])]


def weighted(weights: Sequence[float], terms: Sequence[Node]) -> Node:
    return add([multiply([number(weight), term]) for weight, term in zip(weights, terms, strict=True)])


def with_added(process: Process, parts: Mapping[str, Node]) -> Process:
    """Each of these columns measures so much more."""
    observed = (
        each._replace(formula=Formula(add([each.formula.tree, parts.get(each.column, ZERO)])))
        if each.column in parts
        else each
        for each in process.observed
    )
    return replace(process, observed=tuple(observed))


def added_in_time(process: Process) -> dict[str, Formula]:
    """What each column that is a state measures beside it, where that is a formula of time alone."""
    parts = {each.column: each.formula.substitute({each.column: 0.0}) for each in process.observed}
    return {column: part for column, part in parts.items() if column in process.states and {*part.names} == {TIME}}


def with_offsets(process: Process, loadings: Mapping[str, Mapping[str, Node]]) -> Process:
    """A constant, standard normal state for each column. `loadings` say what a column measures of each."""
    for column in loadings:
        process = _with_state(process, offset_state(column), ZERO, None, 1.0)
    sums = {
        column: add([multiply([loading, variable(offset_state(source))]) for source, loading in own.items()])
        for column, own in loadings.items()
    }
    return with_added(process, sums)


def with_driver(process: Process, rate: Node, loadings: Mapping[str, Node]) -> Process:
    """A hidden state of unit variance that relaxes at the `rate`, and is in the drift of each of these columns."""
    name = next(each for each in map(driver_state, range(len(process.states) + 1)) if each not in process.states)
    pushes = {driven_state(process, column): multiply([each, variable(name)]) for column, each in loadings.items()}
    drift = (
        Formula(add([own.tree, pushes[state]])) if state in pushes else own
        for state, own in zip(process.states, process.drift, strict=True)
    )
    return _with_relaxing(replace(process, drift=tuple(drift)), name, rate, 1.0)


def with_volatility(process: Process, column: str, time: float, spread: float) -> Process:
    """The column's noise is scaled by exp(h), for a hidden h of this spread. Its mean variance stays."""
    if (row := noise_row(process, column)) is None:
        return process
    factor = node("exp", add([variable(volatility_state(column)), number(-(spread**2))]))
    scaled = tuple(term._replace(factor=Formula(multiply([term.factor.tree, factor]))) for term in process.noise[row])
    process = replace(process, noise=(*process.noise[:row], scaled, *process.noise[row + 1 :]))
    return _with_relaxing(process, volatility_state(column), number(1 / time), spread)


def noise_row(process: Process, column: str) -> int | None:
    """That of the state by which noise reaches a column, if any does."""
    driven = driven_state(process, column)
    rows = (process.states.index(each) for each in (noise_state(driven), driven) if each in process.states)
    return next((row for row in rows if process.noise[row]), None)


def noise_size(process: Process, state: str) -> Formula:
    """The standard deviation of a state's own noise, or one if it has none."""
    terms = [
        multiply([number(weight), factor.tree]) for _, weight, factor in process.noise[process.states.index(state)]
    ]
    return Formula(node("sqrt", add([multiply([each, each]) for each in terms])) if terms else ONE)


def without_structures(process: Process) -> Process:
    """The equations alone, as a fit that found every structure would report them."""
    added = structure_states(process)
    values = {name: value for name, value in process.values.items() if name not in process.forcing}
    plain = process.substituted(dict.fromkeys(added, 0.0))
    rows = [row for row, state in enumerate(plain.states) if state not in added]
    return replace(
        plain,
        states=tuple(plain.states[row] for row in rows),
        drift=tuple(plain.drift[row] for row in rows),
        noise=tuple(plain.noise[row] for row in rows),
        values=values,
        jumps=(),
        scattered={},
    )


def _with_relaxing(process: Process, name: str, rate: Node, spread: float) -> Process:
    noise = NoiseTerm(process.sources, spread, Formula(node("sqrt", multiply([number(2.0), rate]))))
    return _with_state(process, name, negative(multiply([rate, variable(name)])), noise, spread)


def _with_state(process: Process, name: str, drift: Node, noise: NoiseTerm | None, spread: float) -> Process:
    return replace(
        process,
        states=(*process.states, name),
        drift=(*process.drift, Formula(drift)),
        noise=(*process.noise, (noise,) if noise else ()),
        scattered={**process.scattered, name: spread},
    )
