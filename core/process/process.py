"""States that drift, diffuse and jump, and what is recorded of them."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from driftfit.core.errors import InputError
from driftfit.core.formulas import Formula, Node
from driftfit.core.formulas.tree import ONE, ZERO, add, multiply, node, variable
from driftfit.core.process.dictionary import Dictionary, Names

TIME = "t"
"""In a formula, unless a column has that name."""


class NoiseTerm(NamedTuple):
    """weight · factor · dW, where `source` numbers the Brownian motion W."""

    source: int
    weight: float
    factor: Formula


class Events(NamedTuple):
    """One type of event."""

    name: str
    intensity: Formula = Formula(ZERO)
    jumps: Mapping[str, Formula] = {}
    """By state, what each event adds to it."""


class Jump(NamedTuple):
    """At the times of a Poisson process the state moves by a normal amount, times the `scale` there."""

    state: str
    rate: float
    mean: float
    spread: float
    scale: Formula = Formula(ONE)


class Cascade(NamedTuple):
    """What a process whose events excite each other has beside its coefficients and its one decay."""

    speeds: tuple[float, ...] = (1.0,)
    """The decay on each time scale, over the first."""
    shares: tuple[float, ...] = (1.0,)
    """Of the offspring, on each."""
    sizes: tuple[tuple[float, float], ...] = ()
    """Equally likely sizes of an event, each with a factor on its offspring. The mean of those is one."""
    period: float | None = None
    season: tuple[tuple[float, ...], ...] = ()
    """For each type, the factor on its baseline at even times through the `period`."""
    span: tuple[float, float] = (0.0, 1.0)
    trend: tuple[tuple[float, ...], ...] = ()
    """Likewise through the `span`, both ends included. Outside it the factor stays."""


class Observed(NamedTuple):
    """A column of the record: a formula of the states, plus independent errors with the standard deviation `noise`."""

    column: str
    formula: Formula
    noise: float = 0.0

    @property
    def is_direct(self) -> bool:
        return self.formula.tree is variable(self.column)

    @classmethod
    def directly(cls, states: Sequence[str]) -> tuple["Observed", ...]:
        return tuple(cls(name, Formula(variable(name))) for name in states)


@dataclass(frozen=True)
class Process:
    """dXᵢ = driftᵢ dt + Σ noiseᵢ + its own `jumps` and those of the `events`, seen through the `observed` columns.

    A coefficient is a name in the formulas that is no state, input or time, or it belongs to the `dictionary`.
    """

    states: tuple[str, ...] = ()
    drift: tuple[Formula, ...] = ()
    noise: tuple[tuple[NoiseTerm, ...], ...] = ()
    inputs: tuple[str, ...] = ()
    """They drive the process, and a fit takes them as given. In a simulation they are states as well."""
    events: tuple[Events, ...] = ()
    observed: tuple[Observed, ...] = ()
    dictionary: Dictionary | None = None
    values: Mapping[str, float] = field(default_factory=dict)
    """Those that are known. A coefficient of the dictionary is zero without one."""
    bounds: Mapping[str, tuple[float | None, float | None]] = field(default_factory=dict)
    """The lower and upper limits of the coefficients that have any."""
    nuisance: tuple[str, ...] = ()
    """Names in the formulas that need a value and are no coefficients, since selection has no say in them."""
    forcing: tuple[str, ...] = ()
    """The dictionary's values that make up a season or a trend. They too are no coefficients."""
    jumps: tuple[Jump, ...] = ()
    delays: Mapping[str, tuple[str, int]] = field(default_factory=dict)
    """The names that stand for an earlier row: of which state or input, and how many rows back."""
    scattered: Mapping[str, float] = field(default_factory=dict)
    """The hidden states that start at random in each trajectory, with their standard deviations."""
    cascade: Cascade = field(default_factory=Cascade)

    @cached_property
    def names(self) -> Sequence[str]:
        """Of the coefficients, in the order of a fit's parameter vector."""
        written = [name for name in self.free_names if name not in self.nuisance]
        return tuple(written) if self.dictionary is None else Names(self.dictionary, written)

    @cached_property
    def formulas(self) -> list[Formula]:
        """Each once, without the dictionary's."""
        noise = (term.factor for row in self.noise for term in row)
        events = (formula for each in self.events for formula in (each.intensity, *each.jumps.values()))
        others = *(each.formula for each in self.observed), *(each.scale for each in self.jumps)
        return list(dict.fromkeys([*self.drift, *noise, *events, *others]))

    @cached_property
    def free_names(self) -> tuple[str, ...]:
        """The names in its formulas that are no state, input or time, in order of appearance."""
        known = {*self.states, *self.inputs, *self.delays, TIME}
        return tuple(dict.fromkeys(name for each in self.formulas for name in each.names if name not in known))

    @cached_property
    def modelled(self) -> tuple[str, ...]:
        """The states whose equations a fit is about."""
        inputs = set(self.inputs)
        return tuple(name for name in self.states if name not in inputs)

    @property
    def measured(self) -> tuple[str, ...]:
        """The columns that show those states."""
        return tuple(each.column for each in self.observed if each.column not in self.inputs)

    @property
    def is_seen_whole(self) -> bool:
        """Whether the columns are just the states."""
        return all(each.is_direct for each in self.observed) and len(self.observed) == len(self.states)

    @cached_property
    def sources(self) -> int:
        return 1 + max((term.source for row in self.noise for term in row), default=-1)

    @cached_property
    def event_types(self) -> tuple[str, ...]:
        return tuple(each.name for each in self.events)

    @property
    def is_cascade(self) -> bool:
        """Whether its events move its states."""
        return any(each.jumps for each in self.events)

    @property
    def coefficients(self) -> dict[str, float]:
        """The values that are not zero, of the coefficients in the modelled equations."""
        rows = [row for row, name in enumerate(self.states) if name not in self.inputs]
        own = replace(self, drift=tuple(self.drift[row] for row in rows), noise=tuple(self.noise[row] for row in rows))
        others = {*self.free_names} - {*own.free_names} | {*self.nuisance, *self.forcing}
        return {name: value for name, value in self.values.items() if value and name not in others}

    def given(self, values: Mapping[str, float]) -> "Process":
        return replace(self, values={**self.values, **values})

    def measured_with(self, noise: Mapping[str, float]) -> "Process":
        """With errors of these standard deviations in the observed columns."""
        return replace(self, observed=tuple(o._replace(noise=noise.get(o.column, o.noise)) for o in self.observed))

    def without_noise(self) -> "Process":
        return replace(self, noise=((),) * len(self.states), jumps=())

    def without_delays(self) -> "Process":
        """With the present in place of each earlier row, as it is at rest."""
        return replace(self.substituted({name: column for name, (column, _) in self.delays.items()}), delays={})

    def driven_by(self, other: "Process") -> "Process":
        """With the other's states as inputs that follow its equations, and have noise of their own."""
        if twice := set(self.states) & set(other.states):
            raise InputError(f"The column {min(twice)!r} is defined twice. Give each column one equation.")
        shifted = tuple(tuple(term._replace(source=term.source + self.sources) for term in row) for row in other.noise)
        return replace(
            self,
            states=self.states + other.states,
            drift=self.drift + other.drift,
            noise=self.noise + shifted,
            inputs=tuple(dict.fromkeys(self.inputs + other.states)),
            observed=self.observed + other.observed,
        )

    def with_time(self, clock: str | None) -> "Process":
        """With `TIME` in place of the name of the time column, unless another column hides that."""
        if clock is None or (clock != TIME and TIME in (*self.states, *self.inputs)):
            return self
        return replace(self.substituted({clock: TIME}), inputs=tuple(name for name in self.inputs if name != clock))

    def symbol(self, name: str) -> str:
        """What stands for a coefficient in `written_out`. A dictionary's may be named just like a column."""
        return name if name in self.free_names else f"the coefficient {name}"

    def written_out(self, unknown: Collection[str] = ()) -> "Process":
        """The same in formulas alone, with numbers for the values, but a `symbol` for each of the `unknown`."""
        numbers = {self.symbol(name): value for name, value in self.values.items() if name not in unknown}
        return replace(self._with_terms().substituted(numbers), values={})

    def _with_terms(self) -> "Process":
        if (dictionary := self.dictionary) is None:
            return self
        terms: dict[str, list[Node]] = defaultdict(list)
        for name in self.values:
            for equation, formula in {} if name in self.free_names else dictionary.entries(name).items():
                terms[equation].append(multiply([variable(self.symbol(name)), formula.tree]))

        def total(equation: str, own: Formula) -> Formula:
            tree = add([own.tree, *terms[equation]])
            return Formula(node("exp", tree) if dictionary.part == "log_intensity" else tree)

        if dictionary.part == "drift":
            return replace(self, drift=tuple(map(total, self.states, self.drift)), dictionary=None)
        events = tuple(each._replace(intensity=total(each.name, each.intensity)) for each in self.events)
        return replace(self, events=events, dictionary=None)

    def substituted(self, replacements: Mapping[str, str | float]) -> "Process":
        """With other names, or numbers, for these names in its formulas."""
        new = {formula: formula.substitute(replacements) for formula in self.formulas}
        noise = (
            tuple(NoiseTerm(source, weight, new[old]) for source, weight, old in row if new[old].tree is not ZERO)
            for row in self.noise
        )
        events = (
            Events(name, new[intensity], {state: new[size] for state, size in jumps.items()})
            for name, intensity, jumps in self.events
        )
        return replace(
            self,
            drift=tuple(new[formula] for formula in self.drift),
            noise=tuple(noise),
            events=tuple(events),
            observed=tuple(each._replace(formula=new[each.formula]) for each in self.observed),
            jumps=tuple(each._replace(scale=new[each.scale]) for each in self.jumps),
        )
