"""Between a process and the formulas in which a request writes a diffusion."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

from pydantic import JsonValue

from driftfit.core.errors import InputError
from driftfit.core.formulas import Formula, parse
from driftfit.core.formulas.tree import ONE
from driftfit.core.process.hidden import velocity
from driftfit.core.process.process import NoiseTerm, Observed, Process
from driftfit.core.spec.parameters import ParameterSpec
from driftfit.core.spec.simulation import Covariates

_SCALED = re.compile(r"(-?[0-9]+\.?[0-9]*(?:[eE][-+]?[0-9]+)?)(?:\*\((.*)\))?")
_UNIT = Formula(ONE)


def written_diffusion(
    drift: Mapping[str, str], diffusion: Mapping[str, str | Sequence[str]], columns: Collection[str] = ()
) -> Process:
    """Its inputs are the other `columns` that the formulas name. A row of σ that is one formula is on the diagonal."""
    if unmatched := set(drift) ^ set(diffusion):
        raise InputError(f'The column {min(unmatched)!r} needs both a `drift` and a `diffusion`; write "0" for none.')
    states, visible = tuple(drift), {*drift, *columns}
    noise = []
    for place, state in enumerate(states):
        row = diffusion[state]
        entries = [(place, row)] if isinstance(row, str) else enumerate(row)
        terms = (NoiseTerm(source, *_weight_and_factor(text, state, visible)) for source, text in entries)
        noise.append(tuple(term for term in terms if term.weight))
    formulas = tuple(in_equation(drift[state], state, visible) for state in states)
    used = (name for each in (*formulas, *(term.factor for row in noise for term in row)) for name in each.names)
    inputs = tuple(dict.fromkeys(name for name in used if name in visible and name not in drift))
    return Process(states, formulas, tuple(noise), inputs, observed=Observed.directly(states))


def driving_process(covariates: Covariates | None) -> Process:
    return written_diffusion(covariates.drift, covariates.diffusion) if covariates else Process()


def diffusion_texts(process: Process) -> dict[str, JsonValue]:
    """The fields of an `sde` that write a process which has no dictionary."""
    diffusion: dict[str, JsonValue] = {}
    for place, (state, row) in enumerate(zip(process.states, process.noise, strict=True)):
        texts = {source: _noise_text(weight, factor) for source, weight, factor in row}
        whole: list[JsonValue] = [texts.get(source, "0") for source in range(max(texts, default=0) + 1)]
        diffusion[state] = texts.get(place, "0") if texts.keys() <= {place} else whole
    drift = zip(process.states, process.drift, strict=True)
    fields: dict[str, JsonValue] = {"drift": {state: formula.text for state, formula in drift}, "diffusion": diffusion}
    if process.is_seen_whole:
        return fields
    columns = {each.column for each in process.observed}
    observed = {each.column: each.formula.text for each in process.observed if not each.is_direct}
    return fields | {"hidden": [state for state in process.states if state not in columns], "observed": {**observed}}


def written_bounds(specs: Mapping[str, ParameterSpec]) -> dict[str, tuple[float | None, float | None]]:
    return {name: (each.lower, each.upper) for name, each in specs.items() if {each.lower, each.upper} != {None}}


def in_equation(text: str, state: str, columns: Collection[str]) -> Formula:
    """A formula as it reads in the equation of one state."""
    formula = parse(text).among(columns)
    return formula if "self" in columns else formula.substitute({"self": state, velocity("self"): velocity(state)})


def _weight_and_factor(text: str, state: str, columns: Collection[str]) -> tuple[float, Formula]:
    """A large matrix mostly holds numbers, or multiples of one formula in each row; these need no parsing each."""
    if (scaled := _SCALED.fullmatch(text)) and math.isfinite(weight := float(scaled[1])):
        with suppress(InputError):  # In 2*(a) + (b), the outer brackets are not a pair.
            return weight, _UNIT if scaled[2] is None else in_equation(scaled[2], state, columns)
    return 1.0, in_equation(text, state, columns)


def _noise_text(weight: float, factor: Formula) -> str:
    return repr(weight) if factor.tree is ONE else factor.text if weight == 1 else f"{weight!r}*({factor.text})"
