"""A fitted process at the end of its record, and the form in which it is stored."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

from driftfit.core.formulas import Formula, parse
from driftfit.core.process.dictionary import Dictionary, Field
from driftfit.core.process.process import TIME, Cascade, Events, Jump, NoiseTerm, Observed, Process
from driftfit.core.result.fit import FitResult
from driftfit.core.result.process import StoredDictionary, StoredProcess
from driftfit.core.tables import Observations


class Spread(NamedTuple):
    """How uncertain a filter leaves the last state."""

    covariance: list[list[float]]
    """Given the coefficients."""
    slopes: dict[str, list[float]]
    """By coefficient, how the estimate of the state changes with it."""


class Filtering(NamedTuple):
    """What a filter's likelihood has beside the process. Formulas hold no coefficients."""

    errors: Mapping[str, Formula] = {}
    """By column, the variance of its errors."""
    forgetting: Mapping[str, Formula] = {}
    first_means: Mapping[str, Formula] = {}
    first_variances: Mapping[str, Formula] = {}
    outliers: Mapping[str, tuple[float, float]] = {}
    """By column, their share of its cells and their mean square."""


class EventSampling(NamedTuple):
    """What the likelihood of events has beside the process."""

    is_plain: bool = False
    """Whether the intensity keeps, through a row or a tick, the value that it has at the start."""
    interpolated: tuple[str, ...] = ()
    """The covariates that move between rows."""
    tick: float = 0.0
    """The step to which times were rounded."""
    pauses: tuple[float, float] | None = None
    """The chance that a gap between events is one, and their mean length."""
    size_law: tuple[float, float, bool] | None = None
    """The p and c of the factor exp(p·size - c) on an event's offspring, and whether the size is logged first."""
    held_values: Mapping[str, float] = {}
    """The coefficients of the fit with every covariate held. They set the allowance for paths that are not straight."""


@dataclass(frozen=True)
class Fitted:
    """All that a forecast or a study needs in order to carry on."""

    process: Process
    end_time: float
    last: Mapping[str, float]
    """The states and the inputs at that time."""
    step: float | None = None
    """The record's typical step, where it has any."""
    is_chain: bool = False
    """Whether the fit is of the Euler chain with that step, and not of the continuous process."""
    spread: Spread | None = None
    first: Mapping[str, float] = field(default_factory=dict)
    """Roughly, the states at the start of the record, where the first row does not show them."""
    history: Mapping[str, list[float]] = field(default_factory=dict)
    """For each column that acts with a delay, its rows before the last. For a type of event, its excitations on
    the further time scales.
    """
    held: frozenset[str] = frozenset()
    """The inputs that keep their value through each step."""
    filtering: Filtering = field(default_factory=Filtering)
    recording: EventSampling = field(default_factory=EventSampling)


def fitted_at_end(process: Process, observations: Observations, is_chain: bool = False) -> Fitted | None:
    """None where the time column is an input, since another column `t` hides the simulator's own clock."""
    clock = observations.summary.time
    if clock in process.inputs and TIME in (*process.states, *process.inputs):
        return None
    row = observations.read(observations.rows - 1, observations.rows)
    values = dict(zip(observations.names, row.values[:, 0].tolist(), strict=True))
    last = {name: values[name] for name in (*process.states, *process.inputs)}
    history: dict[str, list[float]] = {}
    for name, (column, _) in process.delays.items():
        history.setdefault(column, []).insert(0, values[name])
    end = values.get(clock or "", float(row.time[0]))
    return Fitted(process, end, last, observations.step, is_chain, history=history)


def as_reported(fitted: Fitted, result: FitResult) -> Fitted:
    """With the result's coefficients. Without `refit`, the process has other ones."""
    process, kept = fitted.process, {*fitted.process.forcing, *fitted.process.nuisance}
    values = {name: value * (name in kept) for name, value in process.values.items()}
    return replace(fitted, process=process.given(values | {each.name: each.estimate for each in result.coefficients}))


def stored(fitted: Fitted) -> StoredProcess:
    process, text = fitted.process, cache(_text)
    return StoredProcess(
        states=process.states,
        drift=[*map(text, process.drift)],
        noise=[[(source, weight, text(factor)) for source, weight, factor in row] for row in process.noise],
        inputs=process.inputs,
        events=[(name, text(intensity), _texts(jumps)) for name, intensity, jumps in process.events],
        observed=[(column, text(formula), noise) for column, formula, noise in process.observed],
        dictionary=None if process.dictionary is None else _stored_dictionary(process.dictionary),
        values=dict(process.values),
        bounds=dict(process.bounds),
        nuisance=process.nuisance,
        forcing=process.forcing,
        jumps=[(state, rate, mean, spread, text(scale)) for state, rate, mean, spread, scale in process.jumps],
        delays=dict(process.delays),
        scattered=dict(process.scattered),
        cascade=process.cascade,
        history=dict(fitted.history),
        end_time=fitted.end_time,
        last=dict(fitted.last),
        step=fitted.step,
        is_chain=fitted.is_chain,
        spread=fitted.spread,
        first=dict(fitted.first),
        held=sorted(fitted.held),
        filtering=[*map(_texts, fitted.filtering[:-1])],
        outliers=dict(fitted.filtering.outliers),
        recording=fitted.recording,
    )


def restored(saved: StoredProcess) -> Fitted:
    process = Process(
        saved.states,
        tuple(map(parse, saved.drift)),
        tuple(tuple(NoiseTerm(source, weight, parse(text)) for source, weight, text in row) for row in saved.noise),
        saved.inputs,
        tuple(Events(name, parse(intensity), _formulas(jumps)) for name, intensity, jumps in saved.events),
        tuple(Observed(column, parse(text), noise) for column, text, noise in saved.observed),
        None if saved.dictionary is None else _restored_dictionary(saved.dictionary),
        saved.values,
        saved.bounds,
        saved.nuisance,
        saved.forcing,
        tuple(Jump(state, rate, mean, spread, parse(scale)) for state, rate, mean, spread, scale in saved.jumps),
        saved.delays,
        saved.scattered,
        Cascade(*saved.cascade) if saved.cascade else Cascade(),
    )
    spread = saved.spread and Spread(*saved.spread)
    errors, forgetting, means, variances = map(_formulas, saved.filtering)
    return Fitted(
        process,
        saved.end_time,
        saved.last,
        saved.step,
        saved.is_chain,
        spread,
        saved.first,
        saved.history,
        frozenset(saved.held),
        Filtering(errors, forgetting, means, variances, saved.outliers),
        EventSampling(*saved.recording) if saved.recording else EventSampling(),
    )


def _stored_dictionary(dictionary: Dictionary) -> StoredDictionary:
    return StoredDictionary(
        equations=dictionary.equations,
        columns=dictionary.columns,
        degree=dictionary.degree,
        formulas=[*map(_text, dictionary.formulas)],
        shared={name: _texts(entries) for name, entries in dictionary.shared},
        part=dictionary.part,
    )


def _restored_dictionary(saved: StoredDictionary) -> Dictionary:
    shared = tuple(Field(name, _formulas(entries)) for name, entries in saved.shared.items())
    return Dictionary(
        saved.equations, saved.columns, saved.degree, tuple(map(parse, saved.formulas)), shared, saved.part
    )


def _text(formula: Formula) -> str:
    """From the tree, since typed text can mean something else beside other columns."""
    return Formula(formula.tree).text


def _texts(formulas: Mapping[str, Formula]) -> dict[str, str]:
    return {name: _text(formula) for name, formula in formulas.items()}


def _formulas(texts: Mapping[str, str]) -> dict[str, Formula]:
    return {name: parse(text) for name, text in texts.items()}
