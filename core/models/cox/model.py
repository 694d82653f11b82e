"""A Cox process as a model: an intensity that is log-linear in covariates, or a formula of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from driftfit.core.arrays import Indices, Mask, Matrix, Vector
from driftfit.core.errors import InputError
from driftfit.core.formulas import Formula, parse, require_defined
from driftfit.core.models.contract import FitDescription, Refit, Task
from driftfit.core.models.cox.description import TOO_COARSE, describe_cox
from driftfit.core.models.cox.intervals import CountedIntervals, counted_intervals, timed_intervals
from driftfit.core.models.cox.movement import Movement, find_movement, interpolated
from driftfit.core.models.cox.overdispersion import robust_covariance
from driftfit.core.models.cox.poisson import LogLinear, Poisson, Written
from driftfit.core.models.cox.writing import write
from driftfit.core.models.likelihood import (
    LikelihoodModel,
    Solution,
    Space,
    balanced_start,
    best_solution,
    frequency_starts,
    location_starts,
    minimize,
    parameter_space,
    ranked_starts,
    spectral_peaks,
)
from driftfit.core.process import TIME, Process
from driftfit.core.spec.fit import FitRequest
from driftfit.core.spec.point_process import CoxModel
from driftfit.core.tables.roles import find_axes

# Where the intensity depends on time itself, event times are resolved to at least this many intervals.
_INTERVALS_FOR_TIME = 50_000
_STARTS_TRIED = 2


@dataclass(frozen=True)
class _Setup:
    process: Process
    likelihood: Poisson
    space: Space
    starts: list[Vector]
    centres: Vector
    """By parameter, what was subtracted from its covariate. The first parameter, the constant, makes up for it."""
    frequencies: tuple[int, ...] = ()
    """The parameters that were sought over the whole spectrum."""


def prepare_cox(task: Task) -> LikelihoodModel:
    spec = task.request.model
    assert isinstance(spec, CoxModel)
    if (spec.counts is None) == (task.events is None):
        raise InputError(
            "A `cox` model needs its events in one of two ways: `counts`, the column with their number from each row "
            "to the next, or `events`, a dataset of their times. Give one of these."
        )
    setup = _log_linear(task, spec) if spec.intensity is None else _written(task, spec, parse(spec.intensity))
    rows, size = len(setup.likelihood.intervals.counts), int(setup.space.allowed.sum())
    if rows < 2 * size:
        raise InputError(
            f"Selection starts from a fit of all {size:,} parameters, which takes at least twice as many intervals, "
            f"but there are {rows:,}. Name fewer `columns`, or send a longer record."
        )
    return _Cox(task.request, spec, setup)


def _read(task: Task, spec: CoxModel, columns: Sequence[str] | None, fewest: int = 1) -> CountedIntervals:
    assert task.table is not None
    if task.events is not None:
        return timed_intervals(task.table, task.request.data, columns, task.events, fewest)
    assert spec.counts is not None
    return counted_intervals(task.table, task.request.data, columns, spec.counts)


def _log_linear(task: Task, spec: CoxModel) -> _Setup:
    intervals, estimator = _read(task, spec, None), task.request.estimator
    process = write(spec, intervals.names)
    space = parameter_space(list(process.names), spec.parameters, estimator.exclude)
    flat = np.append(np.log(intervals.rate), np.zeros(len(intervals.names)))
    # A covariate far from zero would pass for the constant. Centring changes nothing while the constant is free.
    is_free = estimator.fixed_penalty is None and space.allowed[0] and "1" not in spec.parameters
    centres = intervals.covariates.mean(axis=1) * is_free
    # The loss is convex, and a flat intensity is defined whatever the covariates' units.
    start = np.where(space.allowed, space.clip(flat), 0.0)
    return _Setup(process, LogLinear(intervals, centres), space, [start], np.append(0, centres))


def _written(task: Task, spec: CoxModel, formula: Formula) -> _Setup:
    assert task.table is not None
    table, selection = task.table, task.request.data
    formula = formula.among(table.by_name)
    if spec.counts in formula.names:
        raise InputError(f"The `intensity` uses {spec.counts!r}, the counts that it is to explain. Leave that out.")
    clock = find_axes(table, selection, [name for name in formula.names if name != "t"]).time
    times = [name for name in formula.names if (clock and name == clock.name) or name in {"t"} - set(table.by_name)]
    columns = [name for name in formula.names if name in table.by_name and name not in (*times, *selection.inputs)]
    if {*formula.names} <= {*table.by_name, *times}:
        raise InputError("The `intensity` has no parameter to fit. Every name that is not a column or `t` is one.")
    intervals = _read(task, spec, columns, _INTERVALS_FOR_TIME if times else 1)
    named_time = next((name for name in times if name != TIME), None)
    process = write(spec, [*intervals.names, *filter(None, [named_time])]).with_time(named_time)
    names = list(process.names)
    # The value at the middle of an interval gives its integral to second order.
    moments = intervals.start + (0 if task.request.estimator.scheme == "euler" else intervals.length / 2)
    data = dict(zip(intervals.names, intervals.covariates, strict=True)) | dict.fromkeys(times, moments)

    likelihood = Written(intervals, formula, names, data)
    space = parameter_space(names, spec.parameters, task.request.estimator.exclude, positive=[formula])
    guess = balanced_start(space, [(formula, intervals.rate)], data)

    def peaks(_: str) -> Vector:
        surplus = intervals.counts - intervals.rate * intervals.length
        return spectral_peaks([(moments, surplus)], moments.min(), np.ptp(moments), float(np.median(intervals.length)))

    frequencies = frequency_starts(space, guess, formula, times, peaks)
    hints = frequencies | location_starts(space, data)
    if starts := ranked_starts(likelihood, space, guess, ~space.structure.linear, hints):
        return _Setup(process, likelihood, space, starts, np.zeros(len(names)), tuple(frequencies))
    require_defined(formula, data | dict(zip(names, guess, strict=True)), intervals.source_row)
    impossible = (likelihood.means(guess) <= 0) & (intervals.counts > 0)
    raise InputError(
        f"No values were found at which the intensity {formula.text!r} is positive at every event, such as the one in "
        f"row {intervals.source_row[impossible.argmax()]:,}. Add a constant, use exp, or give `start` in `parameters`."
    )


class _Cox(LikelihoodModel):
    def __init__(self, request: FitRequest, spec: CoxModel, setup: _Setup) -> None:
        self._request, self._spec, self._likelihood = request, spec, setup.likelihood
        self.process = setup.process
        self.space, size = setup.space, len(setup.space.names)
        self._centres = setup.centres
        self._constant = (np.arange(size) == 0) & (spec.intensity is None)
        self._movement = Movement()
        full = self.fit(setup.starts, setup.space.allowed, _STARTS_TRIED)
        if request.estimator.scheme == "auto" and full.converged:
            full = self._allowing_for_movement(full)
        super().__init__(
            setup.space,
            full,
            request.estimator,
            np.full(size, max(setup.likelihood.intervals.counts.sum(), 2.0)),
            robust=True,
            starts=setup.starts,
            constant=self._constant,
            tries=dict.fromkeys(setup.frequencies, len(setup.likelihood.intervals.counts)),
        )

    def fit(self, starts: Sequence[Vector], free: Mask, least: int = 1) -> Solution:
        """A covariate that rules events out has its optimum at infinity, where Wald's test sees no evidence at all.

        If the likelihood ratio is clear about such a parameter, it is held, and so stays in the model.
        """
        solution = best_solution(self._likelihood, starts, free, self.space, least)
        if not solution.converged:
            return solution
        # The rise in the loss is the number of events that were expected, and the chance of none is exp(-rise).
        clear = solution.value - np.log(self._request.estimator.alpha / (2 * len(free)))
        for index in np.flatnonzero(_is_faint(solution) & ~self._constant):
            alone = np.arange(len(free)) == index
            start = np.where(alone, 0.0, solution.theta)
            if self._likelihood.value(start) > clear:
                without = minimize(self._likelihood, start, free & ~alone, self.space, 0.1)
                solution = replace(
                    solution, undetermined=solution.undetermined | (alone & (without.expansion.value > clear))
                )
        return solution

    def _allowing_for_movement(self, held: Solution) -> Solution:
        movement = find_movement(self._likelihood, held)
        if not len(movement.covariates):
            return held
        likelihood = interpolated(self._likelihood, held.theta, movement.covariates)
        # A formula that is undefined between two rows can only be meant at the rows.
        if not np.isfinite(likelihood.value(held.theta)):
            return held
        self._likelihood, self._movement = likelihood, movement
        return self.fit([held.theta], self.space.allowed)

    def feedback(self) -> Vector:
        """Where no event was seen, χ² overstates the evidence. The stricter threshold of a unit root covers that."""
        return _is_faint(self.full).astype(float)

    def covariance(self, solution: Solution) -> tuple[Matrix, float]:
        return robust_covariance(self._likelihood, solution)

    def objections(self, solution: Solution) -> dict[int, str]:
        return {} if self._movement.is_resolved else dict.fromkeys(solution.regular.tolist(), TOO_COARSE)

    def refit(self, support: Indices) -> Refit:
        centred = super().refit(support)
        if not self._centres[centred.indices].any():
            return centred
        change, everything = np.eye(len(centred.indices)), np.arange(len(centred.indices))
        change[0] -= self._centres[centred.indices]
        covariance = change @ centred.covariance(everything) @ change.T
        reasons = dict(centred.no_interval)
        for index in filter(self._centres.item, centred.no_interval):
            reasons.setdefault(0, reasons[index])
        return replace(
            centred,
            estimate=change @ centred.estimate,
            std_error=np.sqrt(covariance.diagonal()),
            covariance=lambda at: covariance[np.ix_(at, at)],
            no_interval=reasons,
        )

    def in_user_units(self, theta: Vector) -> Vector:
        return np.append(theta[0] - self._centres @ theta, theta[1:])

    def describe(self, refit: Refit, reported: Vector) -> FitDescription:
        solution, theta = self.solution(refit), np.zeros(len(self.space.names))
        theta[refit.indices] = reported
        values = dict(zip(self.space.names, theta.tolist(), strict=True))
        description = describe_cox(self._spec, self.process, self._likelihood, solution, values, self._movement)
        return replace(
            description,
            diagnostics=description.diagnostics | {"convergence": self.convergence(solution)},
            settings={
                "scheme": self._request.estimator.scheme,
                "interpolated": [self._likelihood.intervals.names[index] for index in self._movement.covariates],
                "standard_errors": "sandwich",
            },
            dropped=self.dropped(),
        )


def _is_faint(solution: Solution) -> Mask:
    """The estimates that are dwarfed by their standard errors, as one that is running off to infinity is."""
    faint = np.zeros(len(solution.theta), bool)
    faint[solution.regular] = solution.theta[solution.regular] ** 2 < 1e-3 * solution.covariance.diagonal()
    return faint
