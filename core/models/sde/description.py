"""A fitted diffusion in words, and in the form that the simulator takes."""

from difflib import get_close_matches

from driftfit.core.arrays import Vector
from driftfit.core.formulas import Formula, quote
from driftfit.core.models.contract import Task
from driftfit.core.models.sde.system import System
from driftfit.core.result.base import Check

_MOST_COLUMNS_COMPARED = 200


def equations(system: System, theta: Vector) -> dict[str, str]:
    """By state."""
    values = dict(zip(system.parameters, theta.tolist(), strict=False))
    lines = {state: f"d{quote(state)} = ({drift.rounded()}) dt" for state, drift in system.laws}
    for state, drift, row in zip(system.states, system.drift, system.noises, strict=True):
        noises = {number: formula.substitute(values) for number, formula in row.items()}
        terms = [
            f"{_factor(formula)} dW{'' if system.diagonal else number + 1}"
            for number, formula in noises.items()
            if formula.constant != 0
        ]
        if (fitted := drift.substitute(values)).constant != 0 or not terms:
            terms.insert(0, f"({fitted.rounded()}) dt")
        lines[state] = f"d{quote(state)} = {' + '.join(terms)}"
    return lines


def _factor(formula: Formula) -> str:
    return f"({formula.rounded()})" if formula.tree.operation in ("add", "negative") else formula.rounded()


def names_check(system: System, task: Task) -> Check:
    """A misspelt column becomes a parameter, so this looks for parameters named much like a column."""
    columns = list(task.table.by_name)[:_MOST_COLUMNS_COMPARED] if task.table else []
    folded = {name.casefold(): name for name in columns}
    declared = getattr(task.spec, "parameters", {})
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
        "this estimate. The filter that removes such noise could not be used. Fit fewer columns or rows."
    )


def noise_check(columns: list[str]) -> Check:
    if not columns:
        return Check(status="ok", message="The residuals show no measurement noise.")
    message = f"The residuals of {', '.join(columns)} show measurement noise, which this fit does not remove."
    return Check(status="warning", message=message, values={"columns": [*columns]})
