"""The simulated values, under the coefficient names of whichever model is fitted."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from driftfit.core.errors import InputError
from driftfit.core.formulas import Formula, Node, parse, quote
from driftfit.core.formulas.tree import add, multiply, negative, number
from driftfit.core.simulation.expansion import Monomial, expand
from driftfit.core.simulation.process import (
    Process,
    build_process,
    field_entries,
    field_name,
    in_equation,
    split_name,
    symbols,
    unquote,
)
from driftfit.core.simulation.simulated import Simulated
from driftfit.core.spec.data import Selection
from driftfit.core.spec.dictionary import DictionaryModel
from driftfit.core.spec.point_process import CoxModel, HawkesModel
from driftfit.core.spec.quadratic import QuadraticModel
from driftfit.core.spec.sde import SdeModel
from driftfit.core.spec.simulation import ProcessModel

Terms = dict[tuple[str, Monomial], float]
"""A vector field, multiplied out: a value for each column and monomial."""


def own_truth(
    model: DictionaryModel | SdeModel | CoxModel, values: Mapping[str, float], process: Process
) -> dict[str, float]:
    """The values that are not zero, named as a fit of the same model names them."""
    if isinstance(model, CoxModel) and not model.intensity:
        return {name if name == "1" else quote(unquote(name)): value for name, value in values.items() if value}
    if not isinstance(model, DictionaryModel):
        return {name: value for name, value in values.items() if value}
    shared, order = set(map(field_name, model.shared)), process.columns
    offered = {parse(term).among(order).canonical(order) for term in model.terms}
    truth: dict[str, float] = defaultdict(float)
    for name, value in values.items():
        if name not in shared:
            column, text = split_name(name)
            term = parse(text).among(order)
            name = f"{quote(column)}:{(canonical := term.canonical(order))}"
            (monomial, factor), *others = [*expand(term.tree).items()] or [((), 0.0)]
            if canonical not in offered and (others or factor != 1 or not _is_offered(monomial, model, order)):
                raise InputError(
                    f"{name!r} in `values` is not among the model's candidates. "
                    f"Raise `polynomial`, or add {text!r} to `terms`."
                )
        truth[name] += value
    return {name: value for name, value in truth.items() if value}


def truth_for(
    simulated: Simulated, model: ProcessModel | QuadraticModel, selection: Selection | None = None
) -> dict[str, float] | None:
    """The model's non-zero coefficients at which it is the simulated process; None if there are none."""
    process, selection = simulated.process, selection or simulated.selection
    if selection.transform or isinstance(model, QuadraticModel):
        return None
    if model == simulated.model and selection.columns in (None, simulated.selection.columns):
        return simulated.truth
    if process is None or isinstance(model, HawkesModel):
        own = simulated.model
        same = isinstance(model, HawkesModel) and isinstance(own, HawkesModel) and model.mark == own.mark
        return simulated.truth if same and model.decay in (None, own.decay) else None  # type: ignore[union-attr]
    if isinstance(model, DictionaryModel):
        observed = [name for name in process.columns if name not in selection.inputs]
        return (
            None if process.counter else _in_dictionary(process, model, selection.columns or observed, selection.inputs)
        )
    return _by_name(simulated, process, model, selection)


def _by_name(
    simulated: Simulated, process: Process, model: SdeModel | CoxModel, selection: Selection
) -> dict[str, float] | None:
    """Parameters keep their names and new ones are zero, provided that this gives the simulated equations."""
    if isinstance(model, CoxModel) != bool(process.counter):
        return None
    other = build_process(model, simulated.truth)
    names = symbols(other, simulated.truth)
    truth = {name: value for name, value in simulated.truth.items() if names[name] in other.free_names}
    if isinstance(model, CoxModel) and not model.intensity:
        offered = {"1", *map(quote, selection.columns or process.columns)}
        truth = {name: value for name, value in truth.items() if name in offered}
    zeros = dict.fromkeys(other.free_names - set(process.columns), 0.0)
    other = other.given(zeros | {names[name]: value for name, value in truth.items()})
    rows = {name: row for row, name in enumerate(process.columns)} | ({other.counter: -1} if other.counter else {})
    for name, drift, noise in zip(other.columns, other.drift, other.noise, strict=True):
        if name not in rows or len(noise) != len(process.noise[rows[name]]):
            return None
        sizes = [multiply([number(term.weight), term.factor]) for term in (*noise, *process.noise[rows[name]])]
        pairs = [(drift, process.drift[rows[name]]), *zip(sizes, sizes[len(noise) :], strict=False)]
        if not all(_are_equal(*pair) for pair in pairs):
            return None
    return truth


def _are_equal(first: Node, second: Node) -> bool:
    left, right = expand(first), expand(second)
    return left.keys() == right.keys() and all(math.isclose(left[key], right[key]) for key in left)


def _in_dictionary(
    process: Process, model: DictionaryModel, states: Sequence[str], inputs: Sequence[str]
) -> dict[str, float] | None:
    """Monomials are read off; the other candidates are solved for, on the parts that no monomial supplies."""
    drift, order = dict(zip(process.columns, process.drift, strict=True)), [*states, *inputs]
    if not set(states) <= set(drift):
        return None
    offset = field_entries(model.offset, states)
    wanted = _terms({name: add([drift[name], negative(offset.get(name, number(0)))]) for name in states})
    fields = {field_name(field): _terms(field_entries(field, states)) for field in model.shared}
    for text in model.terms:
        term = parse(text).among(order).canonical(order)
        for name in states:
            entry = _terms({name: in_equation(text, name, order)})
            # Only a term that shares something with the drift can be in it, which keeps the system small.
            if entry.keys() & wanted.keys():
                fields[f"{quote(name)}:{term}"] = entry
    keys = dict.fromkeys([*wanted, *(key for field in fields.values() for key in field)])
    beyond = [key for key in keys if not _is_offered(key[1], model, order)]

    truth: dict[str, float] = {}
    rest = defaultdict(float, wanted)
    if fields and beyond:
        design = np.array([[field.get(key, 0.0) for field in fields.values()] for key in beyond])
        target = np.array([wanted.get(key, 0.0) for key in beyond])
        for (name, field), value in zip(fields.items(), np.linalg.lstsq(design, target)[0].tolist(), strict=True):
            if field.keys() & wanted.keys() and abs(value) > 1e-13 * np.abs(target).max():
                truth[name] = float(f"{value:.14g}")
                for key, size in field.items():
                    rest[key] -= value * size
    for (name, monomial), value in rest.items():
        if abs(value) > 1e-9 * abs(wanted.get((name, monomial), 0.0)):
            if not _is_offered(monomial, model, order):
                return None
            truth[f"{quote(name)}:{Formula(multiply(monomial)).canonical(order)}"] = value
    return truth


def _terms(entries: Mapping[str, Node]) -> Terms:
    return {(name, monomial): value for name, tree in entries.items() for monomial, value in expand(tree).items()}


def _is_offered(monomial: Monomial, model: DictionaryModel, columns: Sequence[str]) -> bool:
    degree = -1 if model.polynomial is None else model.polynomial
    return len(monomial) <= degree and all(factor.name in columns for factor in monomial)
