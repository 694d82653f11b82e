"""The dictionary family's side of the contract."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
from pydantic import JsonValue

from driftfit.core.arrays import Indices, Mask, Matrix, Vector
from driftfit.core.checks.residuals import residual_checks
from driftfit.core.errors import InputError, LimitError
from driftfit.core.loss import MOST_REFITTED_PAIRS, Loss, Parameters
from driftfit.core.models.contract import FOLDS, FitDescription, Model, Refit, Task
from driftfit.core.models.dictionary import diagnostics
from driftfit.core.models.dictionary.chunks import Regression
from driftfit.core.models.dictionary.degeneracy import degenerate_candidates
from driftfit.core.models.dictionary.dynamics import mean_jacobian
from driftfit.core.models.dictionary.equations import equation_texts, fitted_process
from driftfit.core.models.dictionary.estimation import Estimation, Round
from driftfit.core.models.dictionary.layout import Layout
from driftfit.core.models.dictionary.losses import Quadratics
from driftfit.core.models.dictionary.noise import NoiseEstimate
from driftfit.core.models.dictionary.refitting import fit_block, joint_covariance, uncentring
from driftfit.core.models.dictionary.resolution import unresolved_equations
from driftfit.core.models.dictionary.revision import first_scheme
from driftfit.core.result.fit import Dropped
from driftfit.core.spec.dictionary import DictionaryModel
from driftfit.core.tables import Observations

_CENTRING_ROWS = 512
_PREVIEW_POINTS = 400
_FEWEST_RELAXATIONS = 10
_MOST_DROPPED = 2000
# Residuals are computed afresh once the support differs from the first fit by this share of the steps.
_STALE = 0.001


class Dictionary(Model):
    def __init__(self, task: Task, model: DictionaryModel, data: Observations, layout: Layout) -> None:
        estimator, size = task.request.estimator, len(layout.names)
        self._task, self._layout, self.process = task, layout, layout.process
        constant, nothing = _mask(size, layout.constants), np.zeros(size, bool)
        parameters = Parameters(layout.names, constant, nothing, nothing, np.ones(size), likely=layout.own_terms)
        wanted = ~_mask(size, [parameters.index_of(name, "exclude") for name in estimator.exclude])
        kept = constant | _mask(size, [parameters.index_of(name, "keep") for name in estimator.keep])
        # Centring moves the constants, so it needs them all present and unpenalised.
        centred = constant.any() and wanted[constant].all() and estimator.fixed_penalty is None
        self._record = Regression(data, layout, _centre(data, layout) if centred else np.zeros(len(layout.terms)))
        self._estimation = Estimation(self._record, _known_variances(model, layout.terms.states), task.runtime)

        scheme, sums = self._estimation.first_sums(first_scheme(data, estimator.scheme == "euler"))
        if not sums.squares.any():
            raise InputError("No fitted column changes from one row to the next, so there is nothing to fit.")
        self._dropped = degenerate_candidates(self._record, sums, wanted, kept)
        self._candidates = wanted & ~_mask(size, list(self._dropped))
        self._settled, self.loss = self._estimation.settle(
            scheme, sums, self._candidates, lambda loss: task.screen(loss, parameters)
        )
        self._unresolved = unresolved_equations(self._settled)
        self._rounds: dict[bytes, Round] = {}
        self.calibrated_loss = [scored.quadratic() for scored in self._settled.scored]
        sums = self._settled.passes.sums
        self.penalty_scale = sums.duration
        relaxations = max(float(np.median(self._settled.rates)) * sums.duration, _FEWEST_RELAXATIONS)
        self.parameters = replace(parameters, sample_sizes=np.full(size, relaxations), observations=sums.steps)

    def folds(self) -> Sequence[Loss]:
        edges = np.linspace(0, self._record.observations.rows, FOLDS + 1).astype(int).tolist()
        if edges[1] < 2:
            raise InputError(f"Cross-validation needs {2 * FOLDS} rows or more. Use the default `tuning`.")
        sums = (self._estimation.sums(self._settled.passes.scheme, *span) for span in pairwise(edges))
        steps = self._settled.passes.sums.steps
        return [
            Quadratics(self._layout, replace(each, steps=steps), self._candidates).loss(self._settled.variances)
            for each in sums
        ]

    def refit(self, support: Indices) -> Refit:
        support = support[self._candidates[support]]
        if self._record.centre.any():
            support = np.union1d(support, self._layout.constants[self._candidates[self._layout.constants]])
        parts = self._by_block(support)
        latest = self._round_for(support)
        fits = [fit_block(self._record, scored, own) for scored, own in zip(latest.scored, parts, strict=True)]
        no_interval = dict.fromkeys(
            support[~np.concatenate([fit.identified for fit in fits])].tolist(),
            "Other fitted terms can stand in for it exactly. Fit fewer terms, or record for longer.",
        )
        for state, reason in self._unresolved.items():
            equation = self._layout.equations[state]
            no_interval |= dict.fromkeys(equation.indices[equation.positions_of(support)].tolist(), reason)
        return Refit(
            support,
            np.concatenate([fit.estimate for fit in fits]),
            np.sqrt(np.maximum(np.concatenate([fit.covariance.diagonal() for fit in fits]), 0)),
            partial(joint_covariance, fits, independent=not np.isnan(self._estimation.known).any()),
            np.concatenate([np.full(len(fit.estimate), fit.scored.dof) for fit in fits]),
            no_interval,
        )

    def uncentring(self, indices: Indices) -> Matrix:
        return uncentring(self._record, indices)

    def in_user_units(self, theta: Vector) -> Vector:
        common, theta = self._layout.terms.common, theta.copy()
        if self._record.centre.any():
            own = theta[: common * len(self._layout.equations)].reshape(-1, common)
            own[:, 0] -= own @ self._record.centre[:common]
        return theta

    def describe(self, refit: Refit, reported: Vector) -> FitDescription:
        layout, data, latest = self._layout, self._record.observations, self._round_for(refit.indices)
        passes, theta = latest.passes, np.zeros(len(layout.names))
        theta[refit.indices] = refit.estimate
        jacobian = mean_jacobian(passes, theta)
        noise = NoiseEstimate(latest, jacobian, self._estimation.known)
        checks, plots = residual_checks(layout.terms.states, passes.standardized_residuals(), bool(passes.scheme.lag))
        checks["stability"] = diagnostics.stability(jacobian, layout.terms.is_linear)
        checks["resolution"] = diagnostics.resolution(self._settled, self._unresolved, data.step)
        dropped = list(self._dropped.items())[:_MOST_DROPPED]
        return FitDescription(
            equation_texts(layout, refit.indices, reported, noise.sigmas),
            checks | diagnostics.roughness(self._settled),
            self._settings(latest),
            noise.report(self._task.request.level, self._unresolved),
            dropped=[Dropped(name=layout.names[index], reason=reason) for index, reason in dropped],
            data=data.summary,
            series=data.preview(_PREVIEW_POINTS) if self._task.wants_details else [],
            residuals=plots,
            fitted=fitted_process(self._record, passes.scheme, refit.indices, refit.estimate, noise)
            if self._task.wants_details
            else None,
        )

    def _settings(self, latest: Round) -> dict[str, JsonValue]:
        scheme, sums = latest.passes.scheme, latest.passes.sums
        return {
            "order": scheme.order,
            "multiplier_lag": scheme.lag,
            "longest_step": scheme.longest
            if sums.time_by_step.sum() > sums.duration * 1.000001 and scheme.order > 1
            else None,
            "input_jumps": sums.jumps,
            "stiff_steps": sums.stiff_steps,
            "weighted_by_noise": [self._layout.terms.states[state] for state in sorted(scheme.noise_shapes)],
            "standard_errors": "model" if scheme.order == 1 else "sandwich",
            "correlated_steps": max(each.variance.lags for each in latest.scored) * latest.passes.batch_length,
            "steps": sums.steps,
            "horizon": sums.duration,
            "dropped_candidates": len(self._dropped),
        }

    def _by_block(self, indices: Indices) -> list[Indices]:
        if self._layout.is_joint:
            return [indices]
        return np.split(
            indices, np.searchsorted(indices, np.arange(1, len(self._layout.blocks)) * self._layout.terms.common)
        )

    def _round_for(self, support: Indices) -> Round:
        """The settled round if it scored these terms on much the same residuals; otherwise another pass."""
        if support.tobytes() not in self._rounds:
            self._rounds[support.tobytes()] = self._settled if self._is_covered(support) else self._examine(support)
        return self._rounds[support.tobytes()]

    def _is_covered(self, support: Indices) -> bool:
        passes, size = self._settled.passes, len(self._layout.names)
        listed = _mask(size, np.concatenate([scored.indices for scored in self._settled.scored]))
        changes = max(map(len, self._by_block(np.flatnonzero(_mask(size, support) != (passes.theta != 0)))))
        return bool(listed[support].all()) and changes <= _STALE * passes.sums.steps

    def _examine(self, support: Indices) -> Round:
        parts, passes = self._by_block(support), self._settled.passes
        if (pairs := sum(len(own) ** 2 for own in parts)) > MOST_REFITTED_PAIRS:
            raise LimitError(
                f"Intervals for {len(support):,} coefficients need {pairs:,} covariances; the limit is"
                f" {MOST_REFITTED_PAIRS:,}. Use a `method` and `tuning` that select fewer terms."
            )
        first = self._by_block(np.flatnonzero(passes.theta))
        # A support near the size of the record leaves no residuals to learn the noise from; the first fit's do.
        fitted = [
            own if len(own) < block.dof / 2 else clear
            for own, clear, block in zip(parts, first, self.loss, strict=True)
        ]
        listed = [np.union1d(own, other) for own, other in zip(parts, fitted, strict=True)]
        return self._estimation.examine(passes.scheme, passes.sums, fitted, listed, self._settled.variances)


def _mask(size: int, indices: Indices | list[int]) -> Mask:
    mask = np.zeros(size, bool)
    mask[indices] = True
    return mask


def _centre(data: Observations, layout: Layout) -> Vector:
    """Any value within a term's range keeps the digits; one that it takes leaves a constant term exactly zero."""
    terms, rows = layout.terms, data.read(0, min(data.rows, _CENTRING_ROWS))
    centre = np.zeros(len(terms))
    features = terms.values(rows.values, rows.time, rows.source_row, np.zeros(len(terms.columns)), centre)
    middle = features.shape[1] // 2
    centre[1 : terms.common] = np.partition(features[1 : terms.common], middle, axis=1)[:, middle]
    terms.require_moderate(centre)
    return centre


def _known_variances(model: DictionaryModel, states: Sequence[str]) -> Vector:
    given = model.noise if isinstance(model.noise, dict) else dict.fromkeys(states, model.noise or np.nan)
    if unknown := [name for name in given if name not in states]:
        raise InputError(
            f"`noise` names {unknown[0]!r}, which is not a fitted column. Use names such as {states[0]!r}."
        )
    return np.array([given.get(name, np.nan) ** 2 for name in states])
