"""The noise of a fitted dictionary, with intervals."""

import numpy as np
from scipy import special

from driftfit.core.arrays import Matrix, Vector
from driftfit.core.models.dictionary.estimation import Round
from driftfit.core.models.variances import square_root, variance_limits
from driftfit.core.result.base import Quantity
from driftfit.core.result.fit import Noise, NoiseEntry

_FEW_COLUMNS = 32
_MOST_ENTRIES = 1000
_LONG_BATCHES, _LASTING_CHANCE = 16, 0.01


class NoiseEstimate:
    """σσᵀ from the trapezoid residuals, less measurement noise and what the drift adds within a step."""

    def __init__(self, latest: Round, jacobian: Matrix, known: Vector) -> None:
        passes = self._evidence = latest.passes
        residuals, self._known, self._lag_one = passes.residuals, known, passes.residuals.lag_one
        time, steps, _ = residuals.along_counts
        fitted = np.diff(passes.trial.drift_starts) - (passes.layout.offset_rows >= 0)
        unbiased = np.sqrt(residuals.steps / np.maximum(residuals.steps - fitted, 1))
        covariance = residuals.products / residuals.duration * unbiased * unbiased[:, None]
        by_batch = residuals.along_squares
        self.measurement_variance = np.zeros(len(known))
        if passes.scheme.lag:
            self.measurement_variance = np.maximum(-self._lag_one.mean, 0)
            weights = residuals.along_lag_weights
            lag_products = residuals.along_lag_products - self._lag_one.mean[:, None] * weights
            by_batch = by_batch + 2 * (
                lag_products * steps.sum() / weights.sum(axis=1)[:, None] + self._lag_one.mean[:, None] * steps
            )
            covariance -= np.diag(2 * self.measurement_variance * residuals.steps / residuals.duration)
        scatter = by_batch - by_batch.sum(axis=1, keepdims=True) * time / time.sum()
        self._errors = np.maximum(
            _long_run_errors(scatter) / residuals.duration,
            np.abs(covariance.diagonal()) * np.sqrt(2 / residuals.steps),
        )
        if not passes.scheme.is_euler:
            # Over one step the trapezoid residual has covariance Δ (Σ + Δ²/12 (JΣJᵀ - J²Σ - ΣJ²ᵀ)), to fourth order.
            pulled = jacobian @ covariance
            twice = jacobian @ pulled
            excess = residuals.step_cubes[0] / residuals.duration / 12 * (pulled @ jacobian.T - twice - twice.T)
            covariance = covariance - excess
            self._errors = np.hypot(self._errors, excess.diagonal() / 2)
        given = ~np.isnan(known)
        covariance[given] = covariance[:, given] = 0
        np.fill_diagonal(covariance, np.where(given, known, np.maximum(covariance.diagonal(), 0)))
        self._errors[given] = 0
        self.sigmas: Vector = np.sqrt(covariance.diagonal())
        self._entry_errors = self._all_errors(covariance)
        self.covariance: Matrix = covariance
        if len(known) > _FEW_COLUMNS:
            clear = np.abs(covariance) > -special.ndtri(0.05 / covariance.size) * self._entry_errors
            self._shown = clear | np.eye(len(known), dtype=bool)
            if np.count_nonzero(self._shown) == len(known):
                self.covariance = np.diag(covariance.diagonal())
        else:
            self._shown = np.ones(covariance.shape, bool)

    @property
    def count(self) -> int:
        """Of the figures that were estimated."""
        entries = np.count_nonzero(np.triu(self.covariance)) - np.count_nonzero(~np.isnan(self._known))
        knots = sum(shape.shape[1] - 3 for shape in self._evidence.scheme.noise_shapes.values())
        return int(entries + knots + np.count_nonzero(self.measurement_variance))

    def report(self, level: float, unresolved: dict[int, str]) -> Noise:
        states, z = self._evidence.layout.terms.states, float(-special.ndtri((1 - level) / 2))
        rows, columns = np.nonzero(np.triu(self._shown, 1))
        strength = np.abs(self.covariance[rows, columns]) / np.maximum(self._entry_errors[rows, columns], 1e-300)
        clearest = np.argsort(-strength, kind="stable")[:_MOST_ENTRIES]
        pairs = sorted(
            [
                *zip(rows[clearest].tolist(), columns[clearest].tolist(), strict=True),
                *((i, i) for i in range(len(states))),
            ]
        )
        entries, sigma = [], {}
        for i, j in pairs:
            value, error = float(self.covariance[i, j]), float(self._entry_errors[i, j])
            reason = unresolved.get(i) or unresolved.get(j)
            limits = variance_limits(value, error, z) if i == j else [value - z * error, value + z * error]
            entry = NoiseEntry(
                columns=[states[i], states[j]],
                estimate=value,
                std_error=None if reason else error,
                ci=None if reason else limits,
                reason=reason,
            )
            entries.append(entry)
            if i == j:
                sigma[states[i]] = square_root(entry)
        measurement = {}
        for state, name in enumerate(states if self._evidence.scheme.lag else []):
            value, error = float(self.measurement_variance[state]), float(self._lag_one.std_error[state])
            limits = [max(value - z * error, 0), value + z * error]
            reason = unresolved.get(state)
            measurement[name] = square_root(
                Quantity(estimate=value, reason=reason)
                if reason
                else Quantity(estimate=value, std_error=error, ci=limits)
            )
        shapes = {states[state]: self.shape(state)[:, 1:-1].T.tolist() for state in self._evidence.scheme.noise_shapes}
        return Noise(
            known=not np.isnan(self._known).any(),
            sigma=sigma,
            covariance=entries,
            measurement=measurement or None,
            state_dependent=shapes,
        )

    def shape(self, state: int) -> Matrix:
        """Values of the state, and σ there."""
        knots, sizes = self._evidence.scheme.noise_shapes[state]
        return np.stack([knots, sizes * self.sigmas[state]])

    def _all_errors(self, covariance: Matrix) -> Matrix:
        """Off the diagonal the noise is taken as elliptical, with the tails that the diagonal shows."""
        variances = covariance.diagonal()
        sigmas = np.sqrt(np.where(variances > 0, variances, np.inf))
        correlation = covariance / sigmas / sigmas[:, None]
        errors: Matrix = np.outer(*[np.sqrt(self._errors)] * 2) * np.sqrt((1 + np.clip(correlation, -1, 1) ** 2) / 2)
        np.fill_diagonal(errors, self._errors)
        return errors


def _long_run_errors(scatter: Matrix) -> Vector:
    """Of the sums of these batches. Where the noise clusters in size, a few long batches show far more than many."""
    short: Vector = np.einsum("ij,ij->i", scatter, scatter)
    if scatter.shape[1] < 4 * _LONG_BATCHES:
        return np.sqrt(short)
    sums = np.add.reduceat(scatter, np.arange(_LONG_BATCHES) * scatter.shape[1] // _LONG_BATCHES, axis=1)
    long, dof = np.einsum("ij,ij->i", sums, sums), _LONG_BATCHES - 1
    is_lasting = long * _LONG_BATCHES > special.chdtri(dof, _LASTING_CHANCE) * short
    # Neighbours still share a little. The factor is the variance of Student's law, and what their mean takes away.
    long = (long + 2 * np.maximum(np.einsum("ij,ij->i", sums[:, 1:], sums[:, :-1]), 0)) * _LONG_BATCHES / (dof - 2)
    return np.sqrt(np.where(is_lasting, long, short))
