"""A `dictionary` model as a process."""

from collections.abc import Sequence

from pydantic import JsonValue

from driftfit.core.errors import InputError
from driftfit.core.formulas import Formula, parse
from driftfit.core.formulas.tree import ONE, ZERO
from driftfit.core.process import TIME, Dictionary, Field, NoiseTerm, Observed, Process
from driftfit.core.process.dictionary import field_name, field_spelt, required_parts
from driftfit.core.process.writing import diffusion_texts, in_equation
from driftfit.core.spec.dictionary import DictionaryModel, VectorField
from driftfit.core.spec.simulation import SimulationSpec


def write(model: DictionaryModel, states: Sequence[str], inputs: Sequence[str], clock: str | None = None) -> Process:
    """Its drift is the offset, and a noise that is not given is one. Formulas may call time by the name `clock`."""
    columns = (*states, *inputs)
    time = {clock: TIME} if clock is not None and clock not in columns and TIME not in columns else {}

    def entries(field: VectorField, where: str) -> dict[str, Formula]:
        texts = dict.fromkeys(states, field) if isinstance(field, str) else field
        if unknown := [state for state in texts if state not in states]:
            raise InputError(
                f"`{where}` gives a formula for {unknown[0]!r}, which is not a fitted column. {_hint(columns)}"
            )
        return {state: in_equation(text, state, columns).substitute(time) for state, text in texts.items()}

    formulas = tuple(parse(text).among(columns).substitute(time) for text in model.terms)
    shared = {field_name(field): entries(field, "shared") for field in model.shared}
    offset = {} if model.offset is None else entries(model.offset, "offset")
    levels = model.noise if isinstance(model.noise, dict) else dict.fromkeys(states, model.noise or 1.0)
    return Process(
        tuple(states),
        tuple(offset.get(state, Formula(ZERO)) for state in states),
        tuple((NoiseTerm(source, levels.get(state, 1.0), Formula(ONE)),) for source, state in enumerate(states)),
        tuple(inputs),
        observed=Observed.directly(states),
        dictionary=Dictionary(
            tuple(states), columns, model.polynomial, formulas, tuple(Field(*pair) for pair in shared.items())
        ),
    )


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
    own = [name for name in spec.values if name not in driving.free_names]
    process = write(model, _states(model, own, spec.columns, driving.states), driving.states)
    assert process.dictionary is not None
    values = {name: value for name, value in spec.values.items() if name in driving.free_names}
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
    in_terms = [name for _, term in own for name in parse(term).names if name not in (TIME, "self", *covariates)]
    states = dict.fromkeys(columns or named + in_terms or "x")
    if unknown := [column for column in named if column not in states]:
        raise InputError(f"The model or its `values` name the column {unknown[0]!r}, which is not in `columns`.")
    return list(states)


def _hint(columns: Sequence[str]) -> str:
    return f"The columns are {', '.join(map(repr, columns[:12]))}{', …' * (len(columns) > 12)}."
