"""A fitted diffusion in words, and in the form that the simulator takes."""

from difflib import get_close_matches

from pydantic import JsonValue

from driftfit.core.arrays import Vector
from driftfit.core.formulas import Formula, quote
from driftfit.core.models.contract import Task
from driftfit.core.models.sde.record import Record
from driftfit.core.models.sde.system import TIME, System
from driftfit.core.result.base import Check
from driftfit.core.result.fit import FittedProcess

_MOST_COLUMNS_COMPARED = 200


def equations(system: System, theta: Vector) -> list[str]:
    values = dict(zip(system.parameters, theta.tolist(), strict=True))
    lines = [f"d{quote(state)} = ({drift.rounded()}) dt" for state, drift in system.laws]
    for state, drift, row in zip(system.states, system.drift, system.noises, strict=True):
        noises = {number: formula.substitute(values) for number, formula in row.items()}
        terms = [
            f"{_factor(formula)} dW{'' if system.diagonal else number + 1}"
            for number, formula in noises.items()
            if formula.constant != 0
        ]
        if (fitted := drift.substitute(values)).constant != 0 or not terms:
            terms.insert(0, f"({fitted.rounded()}) dt")
        lines.append(f"d{quote(state)} = {' + '.join(terms)}")
    return lines


def _factor(formula: Formula) -> str:
    return f"({formula.rounded()})" if formula.tree.operation in ("add", "negative") else formula.rounded()


def process(record: Record, theta: Vector, scheme: str) -> FittedProcess | None:
    """None where `t` names a column that is not time, which the simulator could not tell from its own clock."""
    system, paths = record.system, record.paths
    clock = paths.summary.time
    if TIME in paths.names and clock != TIME:
        return None
    row = paths.read(paths.rows - 1, paths.rows)
    last = dict(zip(paths.names, row.values[:, 0].tolist(), strict=True))

    def text(formula: Formula) -> str:
        return Formula(formula.substitute({clock: TIME} if clock else {}).tree).text

    rows = zip(system.states, system.diffusion, strict=True)
    drift = dict(zip(system.states, system.drift, strict=True)) | system.known
    diffusion: dict[str, JsonValue] = {
        state: text(sigma[0]) if system.diagonal else [text(each) for each in sigma] for state, sigma in rows
    }
    model: dict[str, JsonValue] = {
        "kind": "sde",
        "drift": {state: text(formula) for state, formula in drift.items()},
        "diffusion": diffusion | dict.fromkeys(system.known, "0"),
    }
    return FittedProcess(
        simulation={
            "model": model,
            "values": dict(zip(system.parameters, theta.tolist(), strict=True)),
            "dt": paths.step,
            "horizon": paths.duration,
            "initial": {state: last[state] for state in drift},
            "scheme": scheme,
        },
        value_names={name: name for name in system.parameters},
        end_time=last.get(clock or "", float(row.time[0])),
        covariates={name: last[name] for name in system.covariates if name not in (clock, *drift)},
    )


def names_check(system: System, task: Task) -> Check:
    """A misspelt column becomes a parameter, so this looks for parameters named much like a column."""
    columns = list(task.table.by_name)[:_MOST_COLUMNS_COMPARED] if task.table else []
    folded = {name.casefold(): name for name in columns}
    declared = getattr(task.request.model, "parameters", {})
    likenesses = [
        f"{quote(name)} (like the column {quote(folded[match])})"
        for name in system.parameters
        if name not in declared and len(name) > 1
        for match in get_close_matches(name.casefold(), folded, 1, 0.8)
    ]
    if not likenesses:
        return Check(status="ok", message="No parameter is named like a column.")
    message = (
        f"These names are not columns, so they were fitted as parameters: {', '.join(likenesses)}. "
        "Correct the spelling, or list them in `parameters` if that is meant."
    )
    return Check(status="warning", message=message)


def noise_reason(column: str) -> str:
    return (
        f"Successive residuals of {quote(column)} undo each other, as measurement noise makes them, and that biases "
        "this estimate. Keep every few rows only, or use a `dictionary` model, which removes such noise."
    )


def noise_check(columns: list[str]) -> Check:
    if not columns:
        return Check(status="ok", message="The residuals show no measurement noise.")
    message = f"The residuals of {', '.join(columns)} show measurement noise, which an `sde` fit does not remove."
    return Check(status="warning", message=message, values={"columns": [*columns]})
