"""What a first fit shows about how the data were sampled."""

from dataclasses import dataclass

import numpy as np

from driftfit.core.arrays import Matrix, Vector
from driftfit.core.factorisation import inverse
from driftfit.core.formulas import Values
from driftfit.core.models.likelihood.solution import Solution
from driftfit.core.models.sde.euler import EulerLikelihood, whiten
from driftfit.core.models.sde.prediction import expected_terms
from driftfit.core.models.sde.transitions import Transitions, Window
from driftfit.core.models.sde.whitening import excess, flat

# A step longer than this many of the fastest time scale is a gap, but never one within a half of the typical step.
_LONGEST_RESOLVED = 0.75
_LONGEST_IN_TYPICAL_STEPS = (1.5, 32.0)
_PRIOR_LOG_ODDS = 4.0


@dataclass(frozen=True)
class Survey:
    """A sample of the steps, in single arrays."""

    start: Values
    changes: Values
    length: Vector

    def persistence(self, name: str) -> float:
        """About the correlation of a column with itself one step later."""
        variance = self.start[name].var()
        return float(1 - np.mean(self.changes[name] ** 2) / (2 * variance)) if variance > 0 else 1.0


def survey(record: Transitions) -> Survey:
    windows = list(record.sample)
    names = windows[0].start
    return Survey(
        {name: np.concatenate([window.start[name] for window in windows]) for name in names},
        {
            name: np.concatenate([each.points[name][each.left + 1] - each.start[name] for each in windows])
            for name in names
        },
        np.concatenate([window.length for window in windows]),
    )


def fastest_rate(record: Transitions, surveyed: Survey, theta: Vector, held: tuple[str, ...]) -> float:
    """The rate at which the state, or a covariate that moves within steps, loses its memory."""
    moving = [name for name in record.system.covariates if name not in held]
    rates = [-np.log(max(surveyed.persistence(name), 0.01)) / surveyed.length.mean() for name in moving]
    return float(max([*np.abs(record.system.eigenvalues(surveyed.start, theta)), *rates]))


def longest_step(typical: float, rate: float) -> float:
    least, most = _LONGEST_IN_TYPICAL_STEPS
    return typical * max(least, _LONGEST_RESOLVED / max(rate * typical, _LONGEST_RESOLVED / most))


def held_covariates(record: Transitions, surveyed: Survey, solution: Solution) -> tuple[str, ...]:
    """The covariates that keep their value through each step, as a dose or a set stimulus does.

    The others move meanwhile, and half of their change over a step shows in that step's residual. Where the data cannot
    tell, a covariate is held if it is mostly unchanged or has little memory.
    """
    held, theta, fitted = [], solution.theta, solution.regular
    covariance = inverse(solution.optimum.expansion.information[np.ix_(fitted, fitted)])
    share = record.sample.totals[0] / record.totals[0]
    for name in (name for name in record.system.covariates if name not in (*record.clocks, *record.system.known)):
        sums = sum((_response(record, window, theta, name) for window in record.sample), np.zeros(2 + len(theta)))
        # A change that the parameters can mimic, as friction does that of an angle, has left no trace in the residuals.
        overlap = sums[2:][fitted]
        score, information = sums[0], max(sums[1] - overlap @ covariance @ overlap / share, 0)
        looks_held = np.mean(surveyed.changes[name] == 0) >= 0.5 or surveyed.persistence(name) < 0.5
        log_odds = information / 8 - score / 2 + (_PRIOR_LOG_ODDS if looks_held else -_PRIOR_LOG_ODDS)
        # A response well below none is no sign of holding: the covariate shares the state's noise.
        if log_odds > 0 and score >= -4 * np.sqrt(information) - information / 10:
            held.append(name)
    return tuple(held)


def _response(record: Transitions, window: Window, theta: Vector, name: str) -> Vector:
    """The score and the information for the share of a covariate's change that acts within the step.

    Then, for each parameter, the information that it has in common with that share.
    """
    total = np.zeros(2 + len(theta))
    for group, values, steps in EulerLikelihood(record).groups(window, theta, True):
        later = group.at({**values, name: window.points[name][window.left + 1]}, window.count)
        drift = steps.drift(later.drift - steps.terms.drift)
        variance = np.clip(steps.variance(later.variance - steps.terms.variance), -1, 1)
        total[0] += np.vdot(drift, steps.residual) + np.vdot(variance, excess(steps.residual)) / 2
        total[1] += np.vdot(drift, drift) + np.vdot(variance, variance) / 2
        total[2 + group.in_drift] += flat(steps.drift(steps.terms.drift_slopes)) @ drift.ravel()
        total[2 + group.in_variance] += flat(steps.variance(steps.terms.variance_slopes)) @ variance.ravel() / 2
    return total


def feedback(record: Transitions, theta: Vector) -> Vector:
    """For each parameter, the correlation of its effect on the drift, as that changes over a step, with the noise."""
    products, squares = np.zeros((2, len(record.system.states), len(theta)))
    noise = np.zeros((len(record.system.states), 1))
    for window in record.sample:
        ends = record.system.bind({name: each[window.left + 1] for name, each in window.points.items()}, theta)
        for group, _, steps in EulerLikelihood(record).groups(window, theta, True):
            slopes = group.at(ends, window.count, True).drift_slopes
            change = steps.drift(slopes - steps.terms.drift_slopes)
            change[~np.isfinite(change)] = 0
            products[group.columns[:, None], group.in_drift] += np.einsum("pin,in->ip", change, steps.residual)
            squares[group.columns[:, None], group.in_drift] += np.einsum("pin,pin->ip", change, change)
            noise[group.columns, 0] += np.einsum("in,in->i", steps.residual, steps.residual)
    scale = (np.sqrt(squares) * np.sqrt(noise)).sum(axis=0)
    correlation: Vector = np.abs(products.sum(axis=0)) / np.where(scale > 0, scale, 1)
    return correlation


def residuals(record: Transitions, window: Window, theta: Vector, held: tuple[str, ...] | None) -> Matrix:
    """Standardised, by column and row, NaN without a step. Euler's if `held` is None, else the trapezoid rule's."""
    system = record.system
    result = np.full((len(system.states), window.left[-1] + 1), np.nan)
    if held is None:
        for group, _, steps in EulerLikelihood(record).groups(window, theta, False):
            result[group.columns[:, None], window.left] = steps.residual
        return result
    ends = {name: each[window.left + (name not in held)] for name, each in window.points.items()}
    for group, terms in zip(system.groups, expected_terms(system, window, theta, False), strict=True):
        drift = sum(group.at(system.bind(end, theta), window.count).drift for end in (window.start, ends)) / 2
        steps = whiten(terms, window, group)
        result[group.columns[:, None], window.left] = steps.residual - steps.drift(drift - terms.drift)
    return result


def lag_one_correlation(record: Transitions, theta: Vector, held: tuple[str, ...]) -> tuple[Vector, Vector]:
    """Of each column's residuals, with its standard error. Measurement noise makes it negative."""
    sums = np.zeros((3, len(record.system.states)))
    for window in record:
        values = residuals(record, window, theta, held)
        products = np.nan_to_num(values[:, 1:] * values[:, :-1])
        squares = np.nan_to_num(values[:, 1:] ** 2 + values[:, :-1] ** 2) / 2
        sums += products.sum(axis=1), (products**2).sum(axis=1), squares.sum(axis=1)
    scale = np.maximum(sums[2], 1e-300)
    return sums[0] / scale, np.sqrt(sums[1]) / scale
