"""A `dictionary` model as a process."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress

from pydantic import JsonValue

from driftfit.core.errors import InputError, LimitError
from driftfit.core.formulas import Formula, Node, parse, quote
from driftfit.core.formulas.tree import ONE, ZERO, add, multiply, node, variable
from driftfit.core.models.dictionary.forms import named_degree
from driftfit.core.process import TIME, Dictionary, Field, NoiseTerm, Observed, Process
from driftfit.core.process.dictionary import field_name, field_spelt, required_parts, split_name
from driftfit.core.process.hidden import delays_of, moving_columns, velocity
from driftfit.core.process.writing import diffusion_texts, in_equation
from driftfit.core.result.base import listing
from driftfit.core.spec.dictionary import DictionaryModel, VectorField
from driftfit.core.spec.simulation import SimulationSpec

_MOST_VARIANCE_TERMS = 200


def write(
    model: DictionaryModel,
    states: Sequence[str],
    inputs: Sequence[str],
    clock: str | None = None,
    velocities: Collection[str] = (),
) -> Process:
    """Its drift is the offset, and a noise that is not given is one. Formulas may call time by the name `clock`.

    The equation of a column with one of the `velocities` is that velocity's, and either name stands for it.
    """
    moving = {state: velocity(state) for state in states if state in velocities}
    delays = delays_of([name for name in (*states, *inputs) if name != clock], model.lags)
    columns, equations = (*states, *inputs, *moving.values(), *delays), [moving.get(state, state) for state in states]
    if len({*columns}) < len(columns):
        like, field = ("an earlier row", "lags") if delays else ("the velocity", "order")
        raise InputError(f"A column is named like {like} of another. Rename it, or leave `{field}` out.")
    time = {clock: TIME} if clock is not None and clock not in columns and TIME not in columns else {}
    owners = {name: state for state in states for name in (state, moving.get(state, state))}

    def entries(field: VectorField, where: str) -> dict[str, Formula]:
        texts = dict.fromkeys(states, field) if isinstance(field, str) else field
        if unknown := [name for name in texts if name not in owners]:
            raise InputError(
                f"`{where}` gives a formula for {unknown[0]!r}, which is not a fitted column. {_hint(columns)}"
            )
        own = {owners[name]: text for name, text in texts.items()}
        return {moving.get(name, name): in_equation(text, name, columns).substitute(time) for name, text in own.items()}

    formulas = tuple(parse(text).among(columns).substitute(time) for text in model.terms)
    shared = {field_name(field): entries(field, "shared") for field in model.shared}
    # Friction is a candidate even where no monomials are.
    supplied = {formula.tree.name for field in shared.values() for formula in field.values()}
    formulas += tuple(Formula(variable(name)) for name in moving.values() if not (model.degree or name in supplied))
    drift = {} if model.offset is None else entries(model.offset, "offset")
    drift |= {state: Formula(variable(name)) for state, name in moving.items()}
    levels = dict(zip(equations, known_noise(model, states, moving), strict=True))
    sizes = {
        state: Formula(node("sqrt", node("max", each, ZERO)))
        for state, each in variances(model, equations, columns, time).items()
    }
    everything = (*states, *moving.values())
    return Process(
        everything,
        tuple(drift.get(state, Formula(ZERO)) for state in everything),
        tuple(
            (NoiseTerm(source, levels[state] or 1.0, sizes.get(state, Formula(ONE))),) if state in levels else ()
            for source, state in enumerate(everything)
        ),
        tuple(inputs),
        observed=Observed.directly(states),
        delays=delays,
        dictionary=Dictionary(
            tuple(equations), columns, model.degree, formulas, tuple(Field(*pair) for pair in shared.items())
        ),
    )


def variances(
    model: DictionaryModel, equations: Sequence[str], columns: Sequence[str], time: Mapping[str, str]
) -> dict[str, Node]:
    """By equation, σ² as the sum of its candidates, where the request has any."""
    if model.variance is None:
        return {}
    if (count := model.variance.count(len(columns)) * len(equations)) > _MOST_VARIANCE_TERMS:
        raise LimitError(
            f"`variance` gives {count:,} candidates; the limit is {_MOST_VARIANCE_TERMS:,}. Lower its `polynomial`."
        )
    formulas = tuple(parse(text).among(columns).substitute(time) for text in model.variance.terms)
    for formula, name in ((each, name) for each in formulas for name in each.names if name not in (*columns, TIME)):
        raise InputError(
            f"The formula {formula.text!r} in `variance` uses {name!r}, which is no column. {_hint(columns)}"
        )
    candidates = Dictionary((), tuple(columns), model.variance.polynomial, formulas)
    terms = {text: (candidates.formulas_by_text.get(text) or parse(text)).tree for text in candidates.terms}
    return {
        each: add([multiply([variable(variance_name(each, text)), term]) for text, term in terms.items()])
        for each in equations
    }


def variance_name(equation: str, term: str) -> str:
    return f"var({quote(equation)}):{term}"


def known_noise(model: DictionaryModel, states: Sequence[str], velocities: Collection[str] = ()) -> list[float | None]:
    """For each column, the σ of its equation if the request gives it."""
    if not isinstance(model.noise, dict):
        return [model.noise] * len(states)
    if unknown := [name for name in model.noise if name not in {*states, *map(velocity, velocities)}]:
        raise InputError(
            f"`noise` names {unknown[0]!r}, which is not a fitted column. Use names such as {states[0]!r}."
        )
    return [model.noise.get(state) or model.noise.get(velocity(state) * (state in velocities)) for state in states]


def mentioned_names(model: DictionaryModel, coefficients: Iterable[str]) -> set[str]:
    """All that stand in the model's formulas and maps, or in the names of these coefficients."""
    texts, names = [*model.terms], set[str]()
    for field in (*model.shared, model.offset, model.noise):
        names |= field.keys() if isinstance(field, dict) else set()
        texts += [each for each in (field.values() if isinstance(field, dict) else [field]) if isinstance(each, str)]
    for equation, term in filter(None, map(split_name, coefficients)):
        names.add(equation)
        texts.append(term)
    for text in dict.fromkeys(texts):
        with suppress(InputError):  # The fault is named where the text is used.
            names.update(parse(text).names)
    return names


def stated_velocities(model: DictionaryModel, states: Sequence[str], coefficients: Sequence[str]) -> list[str]:
    """The columns that the request gives a velocity. Naming one gives it to all whose own equation is not named."""
    if model.order != "auto":
        return list(states) if model.order == 2 else []
    names = mentioned_names(model, coefficients)
    if not (moving_columns(names, states) or velocity("self") in names):
        return []
    first_order = {parts[0] for parts in map(split_name, coefficients) if parts}
    return [state for state in states if state not in first_order]


def leaves_order_open(model: DictionaryModel) -> bool:
    """A known noise, an offset and a shared field hold only for equations of one order."""
    return model.order == "auto" and not (model.offset or model.shared or model.noise)


def require_only_columns(process: Process, dictionary: Dictionary) -> None:
    """A dictionary's formulas hold no parameters."""
    shared = [formula for _, entries in dictionary.shared for formula in entries.values()]
    known, hint = {*dictionary.columns, TIME}, _hint(dictionary.columns)
    for where, formulas in (("terms", dictionary.formulas), ("shared", shared), ("offset", process.drift)):
        for formula, name in ((each, name) for each in formulas for name in each.names if name not in known):
            if name == "self":
                raise InputError(f"`self` is for `shared` and `offset`, not `terms` ({formula.text}). {hint}")
            raise InputError(
                f"The formula {formula.text!r} in `{where}` uses {name!r}, which is no fitted column or input."
                f" {hint} For parameters inside a formula, use the model kind `sde`."
            )


def to_simulate(spec: SimulationSpec, driving: Process) -> Process:
    model = spec.model
    assert isinstance(model, DictionaryModel)
    of_noise = [name for name in spec.values if model.variance and name.startswith("var(")]
    own = [name for name in spec.values if name not in (*driving.free_names, *of_noise)]
    if model.polynomial == "auto":
        model = model.model_copy(update={"polynomial": named_degree(model, own)})
    states = _states(model, own, spec.columns, driving.states)
    velocities = stated_velocities(model, states, own)
    if velocities and not (stated_velocities(model, states, ()) or leaves_order_open(model)):
        raise InputError("`values` names a velocity. Write `order: 2`, so that a fit reads the model in the same way.")
    process = write(model, states, driving.states, velocities=velocities)
    assert process.dictionary is not None
    values = {name: value for name, value in spec.values.items() if name in driving.free_names}
    if unknown := [name for name in of_noise if name not in process.free_names]:
        raise InputError(
            f"{unknown[0]!r} in `values` is not among the candidates of `variance`: {listing(process.free_names)}."
        )
    values |= {name: spec.values.get(name, 0.0) for name in process.free_names if name.startswith("var(")}
    for spelling in own:
        if (name := process.dictionary.name_of(spelling)) is None:
            raise InputError(
                f"{spelling!r} in `values` is not among the model's candidates. "
                f"Raise `polynomial`, or add {required_parts(spelling)[1]!r} to `terms`."
            )
        values[name] = values.get(name, 0.0) + spec.values[spelling]
    return process.driven_by(driving).given(values)


def as_simulation(process: Process, model: object) -> dict[str, JsonValue]:
    """Only formulas can write a noise that is correlated, or varies with the state."""
    return {"model": {"kind": "sde", **diffusion_texts(process.written_out())}}


def _states(
    model: DictionaryModel, coefficients: Sequence[str], columns: Sequence[str] | None, covariates: Sequence[str]
) -> list[str]:
    """The `columns`, or else those that the coefficients and fields name."""
    shared = [field_name(field) for field in model.shared]
    own = [required_parts(name) for name in coefficients if name not in shared and field_spelt(name, shared) is None]
    maps = (part for part in (*model.shared, model.offset, model.noise) if isinstance(part, dict))
    named = [equation for equation, _ in own] + [column for part in maps for column in part]
    in_terms = [re.sub(r"\[-\d+\]$", "", name) if model.lags else name for _, term in own for name in parse(term).names]
    in_terms = [name for name in in_terms if name not in (TIME, "self", *covariates)]
    named, in_terms = (
        [name if name in (columns or ()) else name.removesuffix("'") for name in each] for each in (named, in_terms)
    )
    states = dict.fromkeys(columns or named + in_terms or "x")
    if unknown := [column for column in named if column not in states]:
        raise InputError(f"The model or its `values` name the column {unknown[0]!r}, which is not in `columns`.")
    return list(states)


def _hint(columns: Sequence[str]) -> str:
    return f"The columns are {', '.join(map(repr, columns[:12]))}{', …' * (len(columns) > 12)}."
