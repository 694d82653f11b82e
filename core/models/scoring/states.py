"""The smoothed states and their bands, as columns for a user."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import special

from driftfit.core.arrays import Vector
from driftfit.core.formulas import Formula, evaluator
from driftfit.core.models.scoring.record import Record, Stretch
from driftfit.core.models.scoring.smoothing import Moments
from driftfit.core.process import TIME
from driftfit.core.process.structures import volatility_state


def state_columns(
    record: Record, stretches: Sequence[Stretch], states: Moments | None, swings: Mapping[str, Moments], level: float
) -> dict[str, Vector]:
    """Each column without its errors, in the units of the data, and then the states that are no column."""
    parts, found, reach = record.parts, dict[str, Vector](), float(special.ndtri((1 + level) / 2))

    def joined(pieces: list[Vector]) -> Vector:
        return np.concatenate([each[1:] for each in pieces])

    def add(name: str, mean: Vector, variance: Vector | float, is_logged: bool = False) -> None:
        half = reach * np.sqrt(np.maximum(variance, 0))
        for label, values in {"smoothed": mean, "lower": mean - half, "upper": mean + half}.items():
            found[f"{label}({name})"] = np.exp(values) if is_logged else values

    named = {TIME: joined([each.time for each in stretches])}
    named |= {name: joined([each.inputs[name] for each in stretches]) for name in parts.core.inputs}
    named |= dict(zip(parts.core.states, states.means.T, strict=True)) if states else {}
    for place, each in enumerate(parts.core.observed):
        if states:
            mean, variance = _measured(each.formula, parts.core.states, named, states)
        elif each.noise:
            continue
        else:
            mean, variance = joined([own.values[place] for own in stretches]), np.zeros(1)
        if each.column in parts.backgrounds:
            mean = mean + joined([own.backgrounds[each.column] for own in stretches])
        add(each.column, mean, variance, record.observations.summary.transform == "log")
    for place, state in enumerate(parts.core.states):
        if states and state not in parts.columns:
            add(state, states.means[:, place], states.covariances[:, place, place])
    for column, own in swings.items():
        add(volatility_state(column), own.means[:, 0], own.covariances[:, 0, 0], True)
    return found


def _measured(
    formula: Formula, names: Sequence[str], named: Mapping[str, Vector], states: Moments
) -> tuple[Vector, Vector]:
    """Its value at the smoothed states, and its variance to first order."""
    mean, *slopes = np.broadcast_arrays(*evaluator([formula, *map(formula.derivative, names)])(named), named[TIME])[:-1]
    return mean, np.einsum("ir,rij,jr->r", slopes, states.covariances, slopes)
