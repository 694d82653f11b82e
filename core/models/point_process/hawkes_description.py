"""A fitted Hawkes process in its own terms: intensities, decay, branching ratio and diagnostics."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from driftfit.core.arrays import Matrix
from driftfit.core.formulas import quote
from driftfit.core.models.contract import Description
from driftfit.core.models.point_process.branching import branching_ratio
from driftfit.core.models.point_process.excitation import Optimum
from driftfit.core.models.point_process.information import Uncertainty
from driftfit.core.models.point_process.record import Kernel, Record
from driftfit.core.models.point_process.rescaling import rescaled_gaps, rescaling_checks
from driftfit.core.result.base import Check, Quantity
from driftfit.core.result.fit import Dropped, FittedProcess, Series
from driftfit.core.spec.fit import FitRequest
from driftfit.core.tables import Events

_MOST_SERIES, _MOST_BINS = 12, 300
# Decay times tick. Past this, over a tenth of an event's offspring share its time.
_COARSE = 0.2
_REMEDY = "Events may inhibit each other, or their rate may drift, or the kernel may have another shape."
_NO_DECAY = (
    "The likelihood has no peak in the decay between the length of the record and the closest gaps between events. "
    "The rate may drift, or the clock may be too coarse. Give `decay`, or fit a steadier or more finely timed record."
)


@dataclass(frozen=True)
class HawkesFit:
    """An optimum on a support, with its covariance."""

    record: Record
    optimum: Optimum
    uncertainty: Uncertainty
    decay_is_estimated: bool

    @property
    def excites(self) -> bool:
        return bool(self.optimum.theta[:, 1:].any())

    @property
    def decay_is_lost(self) -> bool:
        return self.decay_is_estimated and self.excites and self.uncertainty.log_decay_error is None

    def doubt(self, kind: int, column: int) -> str | None:
        """Why a coefficient has no interval."""
        if column and kind in self.uncertainty.collinear:
            return "The types that excite this one cannot be told apart. Merge those that always occur together."
        return _NO_DECAY if self.decay_is_lost and self.optimum.theta[kind, 1:].any() else None


def describe_hawkes(
    fit: HawkesFit, reported: Matrix, names: Sequence[str], events: Events, request: FitRequest
) -> Description:
    """Equations and the process have the `reported` coefficients; all else is the refit's."""
    record, kernel = fit.record, Kernel(fit.record, fit.optimum.decay)
    random, gaps = np.random.default_rng(0), {}
    for name, own, theta in zip(events.kinds, record.explained, fit.optimum.theta, strict=True):
        within_tick = kernel.regressors(own) @ theta * record.tick
        gaps[name] = rescaled_gaps(kernel.compensator(own, theta), within_tick, random)
    checks, plots = rescaling_checks(gaps, _REMEDY)
    ratio = branching_ratio(fit.optimum.theta, fit.uncertainty, request.level)
    if fit.decay_is_lost:
        ratio = Quantity(estimate=ratio.estimate, reason=_NO_DECAY)
    checks["stationarity"] = _stationarity(ratio)
    if fit.excites and record.tick:
        checks["clock"] = _clock(kernel)
    has_decay = fit.excites or not fit.decay_is_estimated
    return Description(
        equations=[_equation(kind, events.kinds, reported[kind], kernel.decay) for kind in range(record.types)],
        diagnostics=checks,
        settings={
            "decay": kernel.decay if has_decay else None,
            "decay_estimated": fit.decay_is_estimated,
            "types": [*events.kinds],
            "tick": record.tick or None,
        },
        derived={"branching_ratio": ratio, "decay": _decay(fit, request.level)},
        dropped=_dropped(fit, names, request.estimator.keep),
        data=events.summary,
        series=_rates(record, events.kinds),
        residuals=plots,
        process=_process(kernel, reported, names, events),
    )


def _dropped(fit: HawkesFit, names: Sequence[str], keep: Sequence[str]) -> list[Dropped]:
    """The baselines and kept excitations that a reader would look for in vain."""
    theta, kept = fit.optimum.theta, set(keep)
    lone = "No event of this type lies between the first and the last event of a trajectory."
    bound = "Its best value is zero, the least that it can be."
    return [
        Dropped(name=name, reason=bound if theta[kind].any() else lone)
        for name, (kind, column) in zip(names, np.ndindex(theta.shape), strict=True)
        if theta[kind, column] == 0 and (column == 0 or name in kept)
    ]


def _equation(kind: int, kinds: Sequence[str], theta: Matrix, decay: float) -> str:
    terms = [f"{theta[0]:.4g}"]
    for source in np.flatnonzero(theta[1:]).tolist():
        terms.append(f"{theta[source + 1]:.4g}*Σ[{quote(kinds[source])}] {decay:.4g}*exp(-{decay:.4g}*(t - tₖ))")
    return f"λ[{quote(kinds[kind])}] = {' + '.join(terms)}"


def _decay(fit: HawkesFit, level: float) -> Quantity:
    decay, error = fit.optimum.decay, fit.uncertainty.log_decay_error
    if not fit.decay_is_estimated:
        return Quantity(estimate=decay, reason="It was given, not estimated.")
    if not fit.excites:
        return Quantity(estimate=0, reason="No excitation was found, so there is nothing that could decay.")
    if error is None:
        return Quantity(estimate=decay, reason=_NO_DECAY)
    factor = np.exp(min(ndtri((1 + level) / 2) * error, 100))
    return Quantity(estimate=decay, std_error=decay * error, ci=[decay / factor, decay * factor])


def _stationarity(ratio: Quantity) -> Check:
    if (ratio.ci[1] if ratio.ci else ratio.estimate) < 1:
        message = f"The branching ratio, {ratio.estimate:.3g}, is below 1, so every cascade of events dies out."
        return Check(status="ok", message=message, values={"branching_ratio": ratio.estimate})
    message = (
        f"The branching ratio, {ratio.estimate:.3g}, may be 1 or more, and then cascades need not die out. "
        "A baseline that drifts looks the same: compare fits of parts of the record, with `start` and `end`."
    )
    return Check(status="warning", message=message, values={"branching_ratio": ratio.estimate})


def _clock(kernel: Kernel) -> Check:
    tick = kernel.record.tick
    message = f"Times are rounded to {tick:.3g}, and an excitation lasts about {1 / kernel.decay:.3g}."
    if kernel.decay * tick <= _COARSE:
        return Check(status="ok", message=message, values={"tick": tick})
    message += (
        " Events often share a time with their cause, which is then missed: baselines come out too high, and an "
        "indirect effect can pass for a direct one. Use finer times if there are any."
    )
    return Check(status="warning", message=message, values={"tick": tick})


def _rates(record: Record, kinds: Sequence[str]) -> list[Series]:
    """Events per unit of time, with the trajectories laid end to end."""
    series = []
    for name, own in list(zip(kinds, record.explained, strict=True))[:_MOST_SERIES]:
        bins = int(np.clip(len(own) // 10, 1, _MOST_BINS))
        counts, edges = np.histogram(record.clock[own], bins, (0, record.clock[-1]))
        middles = record.time[0] + (edges[:-1] + edges[1:]) / 2
        series.append(Series(name=f"rate of {name}", time=middles.tolist(), values=(counts / np.diff(edges)).tolist()))
    return series


def _process(kernel: Kernel, theta: Matrix, names: Sequence[str], events: Events) -> FittedProcess:
    record = kernel.record
    last = record.track == record.track[-1]
    left = np.bincount(record.kind[last], kernel.decay * np.exp(-kernel.decay * record.remaining[last]), record.types)
    values = {names[i]: float(value) for i, value in enumerate(theta.flat) if value or i % (record.types + 1) == 0}
    return FittedProcess(
        simulation={
            "model": {"kind": "hawkes", "mark": next(iter(events.summary.columns), None), "decay": kernel.decay},
            "values": {**values},
            "horizon": events.summary.duration / events.summary.trajectories,
            "initial": dict(zip(events.kinds, left.tolist(), strict=True)),
        },
        value_names={name: name for name in values},
        end_time=record.time[-1],
    )
