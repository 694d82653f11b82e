"""Whether a fitted diffusion can be followed to the horizon, and what to say where it cannot."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from driftfit.core.arrays import Mask, Matrix, Vector
from driftfit.core.errors import InputError
from driftfit.core.forecasts.question import Question
from driftfit.core.process import Process
from driftfit.core.result.base import listing
from driftfit.core.simulation.linear import as_linear
from driftfit.core.simulation.paths import Paths

# Shares of the paths that may be lost: under the fitted coefficients, and under drawn ones.
_NEGLIGIBLE, _TOLERABLE = 0.01, 0.25
_NOTABLE_GROWTH, _ABSURD_GROWTH = 1.1, 1e9
_FAR_WIDER = 2.0


def growth_notes(question: Question, fitted: Process, euler_step: float | None) -> list[str]:
    """A linear drift never blows up in a finite time, but its eigenvalues say how fast it runs away."""
    if (system := as_linear(fitted.without_noise())) is None:
        return []
    rates = np.linalg.eigvals(system.matrix)
    rate = math.log(np.abs(1 + euler_step * rates).max() + 1e-300) / euler_step if euler_step else rates.real.max()
    if rate * question.horizon < math.log(_NOTABLE_GROWTH):
        return []
    doubling = math.log(2) / rate
    message = f"The fitted model is unstable: it does not settle, and departures double in a time of {doubling:.3g}."
    if rate * question.horizon > math.log(_ABSURD_GROWTH):
        raise InputError(
            f"{message} They would grow more than a billionfold, so ask for a `horizon` under "
            f'{math.log(_ABSURD_GROWTH) / rate:.3g}. For steady growth, a fit with `transform: "log"` suits better.'
        )
    return [f"{message} The forecast assumes that this growth goes on."]


def range_notes(question: Question, ends: Mapping[str, Vector]) -> list[str]:
    """Of the columns that the fit kept a sketch of, those whose paths spread over far more than they ever covered."""
    wide = []
    for series in question.fit.details.series:
        if series.name in ends and (seen := [value for value in series.values if value is not None]):
            low, high = np.quantile(ends[series.name], [0.025, 0.975])
            wide += [series.name] if high - low > _FAR_WIDER * np.ptp(seen) else []
    return [
        f"The paths of {listing(wide)} spread far beyond all that was recorded, since the fit is unsure "
        "that anything holds them back. If the system does settle, name the terms that do so in `estimator.keep`."
    ] * bool(wide)


def tail_notes(columns: Mapping[str, Matrix]) -> list[str]:
    """A standard deviation that is wider than the 95% band comes from a few paths."""
    ends = {name: paths[:, -1] for name, paths in columns.items()}
    swayed = [name for name, end in ends.items() if end.std() > np.ptp(np.quantile(end, [0.025, 0.975])) > 0]
    return [f"A few far paths sway the `mean` and `std` of {listing(swayed)}. Use the quantiles."] * bool(swayed)


def survivors(question: Question, paths: Paths, without_draws: Callable[[], Paths]) -> tuple[Mask, list[str]]:
    """The paths that reach the horizon. Losing many is an error, unless only drawn coefficients are to blame."""
    alive = ~np.isnan(paths.values[0, :, -1])
    if paths.failure is None:
        return alive, []
    lost, (verb, _) = 1 - alive.mean(), _words(paths)
    if lost > _NEGLIGIBLE:
        own = without_draws() if question.request.parameter_uncertainty else paths
        if np.isnan(own.values[0, :, -1]).mean() > _NEGLIGIBLE:
            raise InputError(
                f"The fitted model {_words(own)[1]}: {_account(question, own)} A model holds only near the states "
                "that were recorded. Try a shorter `horizon`, another `initial` state, or a fit with other terms."
            )
    if lost > _TOLERABLE:
        raise InputError(
            f"The coefficients are so uncertain that the model may well be unstable: {_account(question, paths)} "
            "Try a shorter `horizon` or a longer record, or set `parameter_uncertainty` to false."
        )
    return alive, [
        f"{(~alive).sum():,} of {len(alive):,} paths {verb} before the horizon, and are left out. The bands assume "
        "that the system does not."
    ]


def _words(paths: Paths) -> tuple[str, str]:
    assert paths.failure
    if paths.failure.blew_up:
        return "blow up", "is unstable"
    return "reach a point where a formula is undefined", "leaves the region where it is defined"


def _account(question: Question, paths: Paths) -> str:
    assert paths.failure
    lost = np.isnan(paths.values[0]).mean(axis=0)
    safe = (int((lost > _NEGLIGIBLE).argmax()) - 1) * question.dt
    return (
        f"{lost[-1]:.0%} of the paths {_words(paths)[0]} within the horizon, the first after a time of "
        f"{paths.failure.time - question.fitted.end_time:.4g} ({paths.failure.cause})."
        + (f" Nearly all of them last for {safe:.4g}." if safe > 0 else "")
    )
