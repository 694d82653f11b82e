"""A diffusion written as formulas, fitted to one dataset."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from driftfit.core.arrays import Mask, Matrix, Vector
from driftfit.core.checks.residuals import residual_checks
from driftfit.core.formulas import quote
from driftfit.core.models.contract import FitDescription, Refit, Task
from driftfit.core.models.likelihood import LikelihoodModel, Solution, Space, best_solution
from driftfit.core.models.sde import description, sampling
from driftfit.core.models.sde.corrected import ORDER, CorrectedEquations
from driftfit.core.models.sde.correction import COARSEST, Corrector
from driftfit.core.models.sde.pilot import Pilot
from driftfit.core.process import Process
from driftfit.core.process.fitted import fitted_at_end
from driftfit.core.result.base import Check

# A bias is added to the standard error. Past both of these it cannot be judged well enough for that.
_MOST_BIAS_IN_ERRORS, _MOST_RELATIVE_BIAS = 2.0, 0.02
_EVIDENT_NOISE = 4.0
_SHORTEST_HORIZON = 10.0

_TOO_COARSE = "The step is too coarse for this model: {}. Sample more often."


@dataclass(frozen=True)
class _Doubts:
    """What the sampling leaves uncertain in one fit."""

    rate: float
    bias: Vector
    """For each regular parameter."""
    coarse: dict[int, str]
    noisy: dict[int, str]
    noisy_columns: list[str]


class FittedSde(LikelihoodModel):
    """Under `euler`, the quasi-likelihood with its Hessian. Otherwise the corrected equations with a sandwich."""

    def __init__(self, task: Task, process: Process, space: Space, pilot: Pilot) -> None:
        self.process = process
        self._task, self._pilot, self._doubts_by_support = task, pilot, dict[bytes, _Doubts]()
        record, theta, corrects = pilot.record, pilot.solution.theta, task.request.estimator.scheme == "auto"
        self._held = sampling.held_covariates(record, pilot.surveyed, pilot.solution) if corrects else ()
        rate = sampling.fastest_rate(record, pilot.surveyed, theta, self._held)
        if corrects and not record.observations.regular:
            record = replace(record, longest=sampling.longest_step(record.observations.step, rate))
        self._record = record
        self._corrector = Corrector(record, pilot.surveyed, self._held, space) if corrects else None

        steps, duration, _ = record.totals
        sizes = np.full(len(theta), min(max(duration * rate, _SHORTEST_HORIZON), steps))
        sizes[np.concatenate([group.in_variance for group in record.system.groups])] = steps
        full = self._corrected(pilot.solution)
        tries = dict.fromkeys(pilot.frequencies, steps)
        super().__init__(space, full, task.request.estimator, sizes, robust=corrects, starts=pilot.starts, tries=tries)

    def fit(self, starts: Sequence[Vector], free: Mask) -> Solution:
        with np.errstate(all="ignore"):
            return self._corrected(best_solution(self._pilot.solution.likelihood, starts, free, self.space))

    def feedback(self) -> Vector:
        return sampling.feedback(self._pilot.record, self._pilot.solution.theta)

    def covariance(self, solution: Solution) -> tuple[Matrix, float]:
        covariance, dof = super().covariance(solution)
        if self.robust:
            dof = min(dof, max(self._record.totals[0] - len(solution.regular) / len(self._record.system.states), 1))
        # Correlations stay: a bias moves the parameters along their valley, not across it.
        widening = np.sqrt(1 + self._doubts(solution).bias ** 2 / np.maximum(covariance.diagonal(), 1e-300))
        return covariance * widening * widening[:, None], dof

    def objections(self, solution: Solution) -> dict[int, str]:
        doubts = self._doubts(solution)
        return doubts.noisy | doubts.coarse

    def describe(self, refit: Refit, reported: Vector) -> FitDescription:
        solution, record = self.solution(refit), self._record
        system, doubts, theta = record.system, self._doubts(solution), solution.theta.copy()
        theta[refit.indices] = reported
        corrected = isinstance(solution.likelihood, CorrectedEquations)
        held = self._held if corrected else None
        parts = [sampling.residuals(record, window, solution.theta, held) for window in record.sample]
        gap = np.full((len(system.states), 1), np.nan)
        checks, plots = residual_checks(list(system.states), np.hstack([x for part in parts for x in (part, gap)]))
        checks |= {"convergence": self.convergence(solution), "resolution": self._resolution(doubts)}
        checks |= {"names": description.names_check(system, self._task)}
        if corrected:
            checks["measurement_noise"] = description.noise_check(doubts.noisy_columns)
        steps, _, vanishing = record.totals
        return FitDescription(
            description.equations(system, theta),
            checks,
            {
                "scheme": f"forward rule of order {ORDER}" if corrected else "euler",
                "standard_errors": "sandwich" if self.robust else "hessian",
                "parameters": [*system.parameters],
                "covariates": [*system.covariates],
                "held_covariates": [*self._held],
                "steps": steps,
                "gaps": record.observations.rows - record.observations.tracks - steps - vanishing,
                "steps_without_noise": vanishing,
            },
            dropped=self.dropped(),
            data=record.observations.summary,
            series=record.observations.preview() if self._task.wants_details else [],
            residuals=plots,
            fitted=fitted_at_end(
                self.process.given(dict(zip(system.parameters, theta.tolist(), strict=True))),
                record.observations,
                not self.robust,
            ),
        )

    def _corrected(self, euler: Solution) -> Solution:
        return self._corrector.correct(euler) if self._corrector else euler

    def _doubts(self, solution: Solution) -> _Doubts:
        key = solution.free.tobytes() + solution.regular.tobytes()
        if key not in self._doubts_by_support:
            self._doubts_by_support[key] = self._find_doubts(solution)
        return self._doubts_by_support[key]

    def _find_doubts(self, solution: Solution) -> _Doubts:
        record, regular = self._record, solution.regular
        rate = sampling.fastest_rate(record, self._pilot.surveyed, solution.theta, self._held)
        if self._corrector is None:
            return _Doubts(rate, np.zeros(len(regular)), {}, {}, [])
        if not isinstance(solution.likelihood, CorrectedEquations):
            reason = _TOO_COARSE.format("its bias cannot be corrected, and this is Euler's estimate")
            return _Doubts(rate, np.zeros(len(regular)), dict.fromkeys(regular.tolist(), reason), {}, [])

        sizes, errors = np.abs(solution.theta[regular]), np.sqrt(solution.sandwich[0].diagonal())
        bias, coarseness = self._corrector.bias(solution, rate), rate * record.observations.step
        biased = (bias > _MOST_BIAS_IN_ERRORS * errors) & (bias > _MOST_RELATIVE_BIAS * sizes)
        reason = _TOO_COARSE.format(
            f"the fastest rate times the step is {coarseness:.2g}, and the bias outweighs the noise"
        )
        coarse = dict.fromkeys(regular[biased | (coarseness > COARSEST)].tolist(), reason)

        uncorrected = solution.undetermined & record.system.noise_only & ~self._pilot.solution.undetermined
        reason = _TOO_COARSE.format("the drift changes within it by more than the noise, and this is Euler's estimate")
        coarse |= dict.fromkeys(np.flatnonzero(uncorrected).tolist(), reason)

        correlation, error = sampling.lag_one_correlation(record, solution.theta, self._held)
        evident, noisy = correlation < -_EVIDENT_NOISE * error, dict[int, str]()
        for group in record.system.groups:
            for column in group.columns[evident[group.columns]]:
                # Measurement noise inflates both the variance and the pull to the mean by about twice the correlation.
                spoiled = np.isin(regular, group.in_variance)
                spoiled |= np.isin(regular, group.in_drift) & (-2 * correlation[column] * sizes > errors)
                noisy |= dict.fromkeys(
                    regular[spoiled].tolist(), description.noise_reason(record.system.states[column])
                )
        columns = [quote(record.system.states[column]) for column in np.flatnonzero(evident)]
        return _Doubts(rate, bias, coarse, noisy, columns)

    def _resolution(self, doubts: _Doubts) -> Check:
        coarseness = doubts.rate * self._record.observations.step
        if coarseness == 0 and not doubts.coarse:
            message = "The drift does not depend on the state, so it sets no limit on the step."
            return Check(status="ok", message=message, values={"rate_times_step": 0.0})
        message = f"The fastest rate times the step is {coarseness:.2g}."
        if self._corrector is None:
            fine = coarseness**2 * self._record.totals[0] < 0.25
            message += "" if fine else " Euler's bias may exceed a standard error; `scheme: auto` corrects it."
        else:
            fine = not doubts.coarse
            message += " The bias of the step was corrected." if fine else " That is too coarse to correct in full."
        return Check(status="ok" if fine else "warning", message=message, values={"rate_times_step": coarseness})
