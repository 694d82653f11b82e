"""A model of any kind, as one system of stochastic differential equations."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from driftfit.core.errors import InputError
from driftfit.core.formulas import Formula, Node, parse, quote
from driftfit.core.formulas.tree import ONE, ZERO, add, multiply, node, variable
from driftfit.core.spec.dictionary import DictionaryModel, VectorField
from driftfit.core.spec.point_process import CoxModel
from driftfit.core.spec.sde import SdeModel
from driftfit.core.spec.simulation import Covariates

_EQUATION_AND_TERM = re.compile(r"(`(?:[^`]|``)+`|[^`:]+):(.+)", re.DOTALL)
_SCALED = re.compile(r"(-?[0-9]+\.?[0-9]*(?:[eE][-+]?[0-9]+)?)(?:\*\((.*)\))?")


class NoiseTerm(NamedTuple):
    """weight · factor · dW, where `source` numbers the Brownian motion W."""

    source: int
    weight: float
    factor: Node


@dataclass(frozen=True)
class Process:
    """dXᵢ = driftᵢ dt + Σ noiseᵢ. The columns are the state, then the covariates, then any integrated intensity."""

    columns: tuple[str, ...] = ()
    drift: tuple[Node, ...] = ()
    noise: tuple[tuple[NoiseTerm, ...], ...] = ()
    states: int = 0
    counter: str | None = None
    """The column that integrates the intensity of events, under the name of their counts."""

    @cached_property
    def sources(self) -> int:
        return 1 + max((term.source for row in self.noise for term in row), default=-1)

    @cached_property
    def formulas(self) -> list[Node]:
        return list(dict.fromkeys([*self.drift, *(term.factor for row in self.noise for term in row)]))

    @cached_property
    def free_names(self) -> set[str]:
        """The names in its formulas that are neither columns nor time."""
        return set().union(*(formula.names for formula in self.formulas)) - {*self.columns, "t"}

    def given(self, values: Mapping[str, float]) -> "Process":
        """With numbers in place of these names."""
        known = {tree: Formula(tree).substitute(values).tree for tree in self.formulas}
        noise = tuple(
            tuple(NoiseTerm(source, weight, known[tree]) for source, weight, tree in row if known[tree] is not ZERO)
            for row in self.noise
        )
        return replace(self, drift=tuple(known[tree] for tree in self.drift), noise=noise)

    def modelled(self) -> "Process":
        """The equations that a fit is about: all but those of the covariates."""
        rows = [row for row, name in enumerate(self.columns) if row < self.states or name == self.counter]
        columns, drift = tuple(self.columns[row] for row in rows), tuple(self.drift[row] for row in rows)
        return replace(self, columns=columns, drift=drift, noise=tuple(self.noise[row] for row in rows))

    def without_noise(self) -> "Process":
        return replace(self, noise=((),) * len(self.columns))

    def then(self, other: "Process") -> "Process":
        """Both systems together, with independent noise."""
        if twice := set(self.columns) & set(other.columns):
            raise InputError(f"The column {min(twice)!r} is defined twice. Give each column one equation.")
        shifted = tuple(tuple(term._replace(source=term.source + self.sources) for term in row) for row in other.noise)
        columns, drift = self.columns + other.columns, self.drift + other.drift
        return Process(columns, drift, self.noise + shifted, self.states, other.counter)


def build_process(
    model: DictionaryModel | SdeModel | CoxModel,
    coefficients: Collection[str],
    covariates: Covariates | None = None,
    columns: Sequence[str] | None = None,
    inputs: Sequence[str] = (),
) -> Process:
    """The model's equations, in which each of the `coefficients`, and of the `inputs`, is still a name."""
    driving = written_process(covariates) if covariates else Process()
    others = (*driving.columns, *inputs)
    if isinstance(model, SdeModel):
        return written_process(model, others).then(driving)
    own = [name for name in coefficients if name not in driving.free_names]
    if isinstance(model, DictionaryModel):
        return _dictionary_process(model, own, columns, others).then(driving)
    if model.intensity:
        intensity = parse(model.intensity).among(others).tree
    else:
        terms = (variable(coefficient_symbol(name)) for name in own)
        factors = (ONE if name == "1" else variable(unquote(name)) for name in own)
        intensity = node("exp", add([multiply(pair) for pair in zip(terms, factors, strict=True)]))
    counts = model.counts or "events"
    return Process().then(driving).then(Process((counts,), (intensity,), ((),), counter=counts))


def coefficient_symbol(name: str) -> str:
    """What stands for a coefficient that is named after a column or a formula, so that the two cannot be confused."""
    return f"the coefficient {name}"


def symbols(process: Process, coefficients: Collection[str]) -> dict[str, str]:
    """For each coefficient, its name in the process's formulas."""
    return {name: s if (s := coefficient_symbol(name)) in process.free_names else name for name in coefficients}


def written_process(model: SdeModel | Covariates, others: Sequence[str] = ()) -> Process:
    if unmatched := set(model.drift) ^ set(model.diffusion):
        raise InputError(f'The column {min(unmatched)!r} needs both a `drift` and a `diffusion`; write "0" for none.')
    columns = tuple(model.drift)
    visible = {*columns, *others}
    noise = []
    for place, column in enumerate(columns):
        row = model.diffusion[column]
        entries = [(place, row)] if isinstance(row, str) else enumerate(row)
        terms = (NoiseTerm(source, *_weight_and_factor(text, column, visible)) for source, text in entries)
        noise.append(tuple(term for term in terms if term.weight))
    drift = tuple(in_equation(model.drift[column], column, visible) for column in columns)
    return Process(columns, drift, tuple(noise), len(columns))


def _weight_and_factor(text: str, column: str, columns: Collection[str]) -> tuple[float, Node]:
    """A large matrix mostly holds numbers, or multiples of one formula in each row; these need no parsing each."""
    if (scaled := _SCALED.fullmatch(text)) and math.isfinite(weight := float(scaled[1])):
        with suppress(InputError):  # In 2*(a) + (b), the outer brackets are not a pair.
            return weight, ONE if scaled[2] is None else in_equation(scaled[2], column, columns)
    return 1.0, in_equation(text, column, columns)


def in_equation(text: str, column: str, columns: Collection[str]) -> Node:
    """A formula as it reads in the equation of one column."""
    formula = parse(text).among(columns)
    return formula.tree if "self" in columns else formula.substitute({"self": column}).tree


def field_entries(vector_field: VectorField | None, columns: Collection[str]) -> dict[str, Node]:
    """By column, what a shared field or an offset adds to its drift."""
    texts = dict.fromkeys(columns, vector_field) if isinstance(vector_field, str) else vector_field or {}
    return {column: in_equation(text, column, columns) for column, text in texts.items()}


def field_name(vector_field: VectorField) -> str:
    """The name of a shared field's coefficient."""
    if isinstance(vector_field, str):
        return vector_field
    return ", ".join(f"{quote(column)}:{text}" for column, text in vector_field.items())


def split_name(name: str) -> tuple[str, str]:
    """The equation and the term of a coefficient such as `y:x*z`."""
    if not (parts := _EQUATION_AND_TERM.fullmatch(name)):
        raise InputError(f"{name!r} in `values` is not a coefficient of the model. Names look like 'y:x' and 'y:1'.")
    return unquote(parts[1]), parts[2].strip()


def unquote(name: str) -> str:
    name = name.strip()
    return name[1:-1].replace("``", "`") if len(name) > 2 and name[0] == name[-1] == "`" else name


def _dictionary_process(
    model: DictionaryModel, coefficients: Sequence[str], columns: Sequence[str] | None, covariates: Sequence[str]
) -> Process:
    shared = {field_name(vector_field): vector_field for vector_field in model.shared}
    own = {name: split_name(name) for name in coefficients if name not in shared}
    mapped = [
        column for part in (*model.shared, model.offset, model.noise) if isinstance(part, dict) for column in part
    ]
    named = [equation for equation, _ in own.values()] + mapped
    in_terms = [
        name for _, term in own.values() for name in parse(term).names if name not in ("t", "self", *covariates)
    ]
    terms: dict[str, list[Node]] = {column: [] for column in columns or named + in_terms or "x"}
    if unknown := [column for column in named if column not in terms]:
        raise InputError(f"The model or its `values` name the column {unknown[0]!r}, which is not in `columns`.")

    for column, entry in field_entries(model.offset, terms).items():
        terms[column].append(entry)
    for name in coefficients:
        entries = field_entries(shared[name] if name in shared else dict([own[name]]), terms)
        for column, entry in entries.items():
            terms[column].append(multiply([variable(coefficient_symbol(name)), entry]))
    levels = model.noise if isinstance(model.noise, dict) else dict.fromkeys(terms, model.noise or 1.0)
    noise = tuple((NoiseTerm(source, levels.get(column, 1.0), ONE),) for source, column in enumerate(terms))
    return Process(tuple(terms), tuple(add(parts) for parts in terms.values()), noise, len(terms))
