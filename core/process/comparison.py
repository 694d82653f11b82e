"""The coefficients at which one process is another: the truth of a simulation, under the names of a fitted model."""

import math
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from driftfit.core.formulas import Formula, Node
from driftfit.core.formulas.tree import add, multiply, negative, number
from driftfit.core.process.dictionary import Dictionary, own_name
from driftfit.core.process.expansion import Factors, expand
from driftfit.core.process.hidden import with_white_noise
from driftfit.core.process.process import Process
from driftfit.core.process.structures import without_structures

Expanded = dict[tuple[str, Factors], float]
"""A vector field, multiplied out: a value for each state and product."""


def coefficients_for(model: Process, true: Process) -> dict[str, float] | None:
    """The model's coefficients that are not zero where it is the `true` process. None if it cannot be that."""
    true = with_white_noise(without_structures(true))
    if bool(model.events) != bool(true.events) or not set(model.states) <= set(true.states):
        return None
    if model.dictionary is not None and model.dictionary.part == "drift":
        return _solved(model, model.dictionary, true.written_out())
    return _by_name(model, true)


def _by_name(model: Process, true: Process) -> dict[str, float] | None:
    """Coefficients keep their names and new ones are zero, provided that this gives the same equations."""
    kept = {}
    for name, value in true.coefficients.items():
        with suppress(ValueError):
            kept[model.names[model.names.index(name)]] = value
    nuisance = {name: true.values[name] for name in model.nuisance if name in true.values}
    values = dict.fromkeys(model.free_names, 0.0) | nuisance | kept | dict(model.values)
    ours, theirs = model.given(values).written_out(), true.written_out()
    pairs: list[tuple[Node, Node]] = []
    for state, drift, noise in zip(ours.states, ours.drift, ours.noise, strict=True):
        row = theirs.states.index(state)
        if len(noise) != len(theirs.noise[row]):
            return None
        sizes = [multiply([number(term.weight), term.factor.tree]) for term in (*noise, *theirs.noise[row])]
        pairs += [(drift.tree, theirs.drift[row].tree), *zip(sizes, sizes[len(noise) :], strict=False)]
    # Where there is one type of event, its name is only that of a column.
    intensities = {each.name: each.intensity for each in theirs.events}
    pairs += [
        (each.intensity.tree, intensities.get(each.name, theirs.events[0].intensity).tree) for each in ours.events
    ]
    return kept if all(_are_equal(*pair) for pair in pairs) else None


def _are_equal(first: Node, second: Node) -> bool:
    left, right = expand(first), expand(second)
    return left.keys() == right.keys() and all(math.isclose(left[key], right[key]) for key in left)


def _solved(model: Process, dictionary: Dictionary, true: Process) -> dict[str, float] | None:
    """Monomials are read off; the other candidates are solved for, on the parts that no monomial supplies."""
    drift, offsets = dict(zip(true.states, true.drift, strict=True)), zip(model.states, model.drift, strict=True)
    wanted = _expanded({name: Formula(add([drift[name].tree, negative(offset.tree)])) for name, offset in offsets})
    fields = {name: _expanded(entries) for name, entries in dictionary.shared}
    for text, formula in dictionary.formulas_by_text.items():
        for state in model.states:
            # Only a term that shares something with the drift can be in it, which keeps the system small.
            if (entry := _expanded({state: formula})).keys() & wanted.keys():
                fields[own_name(state, text)] = entry
    keys = dict.fromkeys([*wanted, *(key for field in fields.values() for key in field)])
    monomials = {key: dictionary.offered([factor.name for factor in key[1]]) for key in keys}
    beyond = [key for key in keys if monomials[key] is None]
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
    for key, value in rest.items():
        if abs(value) > 1e-9 * abs(wanted.get(key, 0.0)):
            if (monomial := monomials[key]) is None:
                return None
            truth[own_name(key[0], dictionary.monomial_text(monomial))] = value
    return truth


def _expanded(entries: Mapping[str, Formula]) -> Expanded:
    return {(name, factors): size for name, each in entries.items() for factors, size in expand(each.tree).items()}
