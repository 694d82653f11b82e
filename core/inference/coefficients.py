"""The reported coefficients and contrasts, with their intervals."""

from collections.abc import Mapping

import numpy as np

from driftfit.core.arrays import Indices, Matrix, Vector
from driftfit.core.inference.intervals import across_rivals, selective, wald
from driftfit.core.models.contract import Refit
from driftfit.core.process.parameters import Parameters
from driftfit.core.result.fit import Coefficient, Estimate
from driftfit.core.selection.choice import Choice, Rivalry

_NO_VARIANCE = "Its variance cannot be estimated from these data. Fit fewer terms, or record for longer."
_NONE_SELECTED = "None of its terms was selected. Put them in `keep`, or ask for `debiased` intervals."
_MOST_RIVALS = 8
_NEGLIGIBLE = 0.01


def coefficients(
    parameters: Parameters, choice: Choice, refit: Refit, reported: Vector, level: float
) -> list[Coefficient]:
    errors = np.where(np.isfinite(refit.std_error), refit.std_error, 0)
    plain = wald(refit.estimate, errors, refit.dof, level)
    adjusted = selective(refit.estimate, errors, refit.dof, choice.thresholds[refit.indices], level)
    limits, p_values, rivals = adjusted.limits, adjusted.p_values, {}
    if choice.omissions is not None:
        shifts, spreads = choice.omissions[:, refit.indices]
        fuller = wald(refit.estimate + shifts, np.hypot(errors, spreads), refit.dof, level)
        limits = np.column_stack([np.minimum(limits, fuller.limits)[:, 0], np.maximum(limits, fuller.limits)[:, 1]])
        p_values = np.maximum(p_values, fuller.p_values)
    for rivalry in choice.rivalries:
        if rivalry.weights[0] > 1 - _NEGLIGIBLE * (1 - level):
            continue
        chosen = np.flatnonzero(rivalry.std_errors[0])
        for term, mixed, absent, beyond in zip(chosen.tolist(), *across_rivals(rivalry, level), strict=True):
            place = np.searchsorted(refit.indices, rivalry.indices[term])
            if place == len(refit.indices) or refit.indices[place] != rivalry.indices[term]:
                continue
            # The rivals are fits of the quadratic, whose own best differs a little from the refit.
            mixed = mixed + (refit.estimate[place] - rivalry.estimates[0, term]) * (1 - min(absent / _NEGLIGIBLE, 1))
            limits[place] = min(limits[place, 0], mixed[0]), max(limits[place, 1], mixed[1])
            p_values[place] = min(max(p_values[place], 2 * beyond), 1)
            if absent > (1 - level) / 2:
                rivals[int(place)] = [parameters.names[index] for index in _stand_ins(rivalry, term).tolist()]

    if refit.widening is not None:
        limits = refit.estimate[:, None] + (limits - refit.estimate[:, None]) * refit.widening
    scales = np.zeros(len(errors), bool) if refit.log_scale is None else refit.log_scale & (refit.estimate != 0)
    for each in (limits, plain.limits):
        size = refit.estimate[scales, None]
        each[scales] = size * np.exp(np.clip(each[scales] / size - 1, -100, 100))
    bounded = np.clip(limits, parameters.lower[refit.indices, None], parameters.upper[refit.indices, None])

    found = []
    rows = zip(refit.indices.tolist(), reported.tolist(), errors.tolist(), strict=True)
    for place, (index, value, error) in enumerate(rows):
        name, reason = parameters.names[index], refit.no_interval.get(index) or (None if error > 0 else _NO_VARIANCE)
        if value == 0:
            continue
        if reason:
            found.append(Coefficient(name=name, estimate=value, reason=reason))
            continue
        found.append(
            Coefficient(
                name=name,
                estimate=value,
                std_error=error,
                ci=bounded[place].tolist(),
                p_value=None if scales[place] else p_values[place],
                wald_ci=plain.limits[place].tolist(),
                wald_p_value=None if scales[place] else plain.p_values[place],
                rivals=rivals.get(place, []),
                note=_note(
                    limits[place], plain.limits[place], bool(rivals.get(place)) or choice.thresholds[index] == 0
                ),
            )
        )
    return found


def contrast(label: str, weights: Mapping[int, float], parameters: Parameters, refit: Refit, level: float) -> Estimate:
    """Theorem 2.6 for a linear combination, in which a term that was not selected counts as zero."""
    places = np.flatnonzero(np.isin(refit.indices, [index for index, weight in weights.items() if weight]))
    vector = np.array([weights[index] for index in refit.indices[places].tolist()])
    estimate = float(vector @ refit.estimate[places])
    if not len(places):
        return Estimate(name=label, estimate=0.0, reason=_NONE_SELECTED)
    reason = next((refit.no_interval[i] for i in refit.indices[places].tolist() if i in refit.no_interval), None)
    error = float(np.sqrt(max(vector @ refit.covariance(places) @ vector, 0)))
    dof = float(np.broadcast_to(refit.dof, refit.indices.shape)[places].min())
    ends = np.stack([parameters.lower[refit.indices[places]], parameters.upper[refit.indices[places]]]) * vector
    bounds = np.array([[ends.min(axis=0).sum(), ends.max(axis=0).sum()]])
    return estimates([label], np.array([estimate]), np.array([error]), dof, level, [reason], bounds)[0]


def estimates(
    names: list[str],
    values: Vector,
    errors: Vector,
    dof: Vector | float,
    level: float,
    reasons: list[str | None],
    bounds: Matrix | None = None,
) -> list[Estimate]:
    """Estimates with Wald intervals within any `bounds` (estimates × 2), but for those with a reason to have none."""
    errors = np.where(np.isfinite(errors), errors, 0)
    found = wald(values, errors, dof, level)
    ends = found.limits if bounds is None else np.clip(found.limits, bounds[:, :1], bounds[:, 1:])
    rows = zip(names, values.tolist(), errors.tolist(), ends.tolist(), found.p_values.tolist(), reasons, strict=True)
    return [
        Estimate(name=name, estimate=value, reason=reason or _NO_VARIANCE)
        if reason or error == 0
        else Estimate(name=name, estimate=value, std_error=error, ci=limits, p_value=p_value)
        for name, value, error, limits, p_value, reason in rows
    ]


def _note(limits: Vector, wald_limits: Vector, has_rivals: bool) -> str | None:
    if not limits[0] <= 0 <= limits[1] or wald_limits[0] <= 0 <= wald_limits[1]:
        return None
    if has_rivals:
        return "Other terms fit about as well, so its interval reaches zero."
    return "It passed the threshold narrowly, as a false term would have, so its interval reaches zero."


def _stand_ins(rivalry: Rivalry, term: int) -> Indices:
    """The unselected terms that are in the supports without this one far more often than in those with it."""
    present: Matrix = (rivalry.std_errors > 0).astype(float)
    without, having = rivalry.weights * (1 - present[:, term]), rivalry.weights * present[:, term]
    excess = (without @ present / without.sum() - having @ present / having.sum()) * (1 - present[0])
    order = np.argsort(-excess)[:_MOST_RIVALS]
    stand_ins: Indices = rivalry.indices[order[excess[order] > 0.1]]
    return stand_ins
