"""Estimating equations that stay unbiased at coarse steps.

Let m be the path without noise from a step's start, Y = X - m and D = f(X) - m'. By Itô's formula these have mean zero:

    r = ΔX - ∫ f ds        S = Y Yᵀ - ∫ (a + Y Dᵀ + D Yᵀ) ds

The integrands' expectations are smooth in s, so a forward rule integrates them to high order from later rows. Each is
multiplied by what the quasi-likelihood would multiply it by. That and m are taken at fixed parameters, the anchor.
The sum U(θ) has a variance near Fisher's information V, and the loss is ½ UᵀV⁻¹U.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from driftfit.core.arrays import Indices, Mask, Matrix, Vector
from driftfit.core.factorisation import inverse_root
from driftfit.core.models.likelihood import Expansion, Likelihood
from driftfit.core.models.sde.euler import (
    add_information,
    by_step,
    flat,
    sandwiched,
    times,
    transposed,
    whiten,
    whitener,
)
from driftfit.core.models.sde.prediction import Rule, expected_terms, forward_rule, noiseless_paths
from driftfit.core.models.sde.system import Moments, NoiseGroup
from driftfit.core.models.sde.transitions import ORDER, Transitions, Window

# Neighbouring steps share nodes. Batches of this many rows hold nearly all of that overlap.
_BATCH_ROWS, _FEWEST_BATCHES = 8, 100


@dataclass(frozen=True)
class _Anchored:
    """What is fixed by the anchor, for one group in one window."""

    drift: Matrix
    """The instrument of r."""
    variance: Matrix
    """The instrument of S."""
    departures: Matrix
    """Y at each node."""
    velocities: Matrix
    """m' at each node."""
    unfitted: float
    """The share of the variance that is left in the residuals of a fitted drift."""


class CorrectedEquations(Likelihood):
    """One equation for each `active` parameter, with instruments taken at `anchor`."""

    def __init__(self, record: Transitions, anchor: Vector, active: Mask) -> None:
        self.record, self._anchor = record, anchor
        # Each fitted parameter of the drift takes up one step's worth of variance.
        self._unfitted = [
            max(1 - active[group.in_drift].sum() / (record.totals[0] * group.size), 0.5)
            for group in record.system.groups
        ]
        variance = np.zeros((len(anchor),) * 2)
        self._prepared = record.derived(self._prepare)
        for _, _, share in self._prepared():
            variance += share
        masked = np.where(active & active[:, None], variance, 0)
        self._root = inverse_root(masked) if np.isfinite(masked).all() else masked * np.nan
        self._latest: tuple[bytes, Vector, Matrix] | None = None

    def value(self, theta: Vector) -> float:
        white = self._root @ self._sums(theta, ORDER)
        return float(white @ white) / 2

    def expand(self, theta: Vector, exact: bool) -> Expansion:
        white, jacobian = self._linearised(theta)
        return Expansion(float(white @ white) / 2, white @ jacobian, jacobian.T @ jacobian)

    def scores(self, theta: Vector) -> Matrix:
        rows = int(np.clip(self.record.observations.rows // _FEWEST_BATCHES, 1, _BATCH_ROWS))
        shares = self.record.by_batch(rows, self._shares(theta, ORDER))
        return shares @ self._root.T @ self._linearised(theta)[1]

    def lower_order_gradient(self, theta: Vector) -> Vector:
        """How the gradient changes under the rule with one node less."""
        white, jacobian = self._linearised(theta)
        return (self._root @ self._sums(theta, ORDER - 1) - white) @ jacobian

    def trapezoid_shares(self, regular: Indices, covariance: Matrix) -> tuple[Vector, float]:
        """For each of these parameters, the share of its information in steps that have no higher rule; their length.

        The effect of a held covariate's pulses lies wholly in such steps, however few they are.
        """
        influence, totals = np.zeros((len(regular), len(self._anchor))), np.zeros((2, len(regular)))
        influence[:, regular] = covariance
        cubes, squares, all_squares = 0.0, 0.0, 0.0
        for rule, anchored, _ in self._prepared():
            lengths = rule.window.length[rule.trapezoid]
            cubes, squares = cubes + float((lengths**3).sum()), squares + float(lengths @ lengths)
            all_squares += float(rule.window.length @ rule.window.length)
            for group, each in zip(self.record.system.groups, anchored, strict=True) if self.record.scheme.held else ():
                pulls = (np.tensordot(influence[:, group.in_drift], each.drift, 1) ** 2).sum(axis=1)
                totals += pulls @ rule.trapezoid, pulls.sum(axis=1)
        shares = np.maximum(totals[0] / np.maximum(totals[1], 1e-300), squares / all_squares)
        return shares, cubes / squares if squares else 0.0

    def _sums(self, theta: Vector, order: int) -> Vector:
        return sum((share.sum(axis=1) for _, share in self._shares(theta, order)), np.zeros(len(theta)))

    def _shares(self, theta: Vector, order: int, jacobian: Matrix | None = None) -> Iterator[tuple[Window, Matrix]]:
        """Each step's share of U. The derivative of U is added to `jacobian` if that is given."""
        system = self.record.system
        for rule, anchored, _ in self._prepared():
            if order != ORDER:
                rule = forward_rule(rule.window, order)
            shares, values = np.zeros((len(theta), rule.window.count)), system.bind(rule.window.points, theta)
            for group, each in zip(system.groups, anchored, strict=True):
                terms = group.at(values, len(rule.window.steps.time), jacobian is not None)
                _add_group(shares, jacobian, rule, group, terms, each)
            yield rule.window, shares

    def _linearised(self, theta: Vector) -> tuple[Vector, Matrix]:
        if self._latest is None or self._latest[0] != theta.tobytes():
            jacobian, sums = np.zeros((len(theta),) * 2), np.zeros(len(theta))
            for _, share in self._shares(theta, ORDER, jacobian):
                sums += share.sum(axis=1)
            self._latest = theta.tobytes(), self._root @ sums, self._root @ jacobian
        return self._latest[1:]

    def _prepare(self, window: Window) -> tuple[Rule, list[_Anchored], Matrix]:
        system, anchored, information = self.record.system, [], np.zeros((len(self._anchor),) * 2)
        rule = forward_rule(window, ORDER)
        path, velocities = noiseless_paths(system, window, self._anchor, rule.elapsed)
        # Y is the part without jumps, whose variance the formula is for.
        reached = window.steps.continuous[: len(path)].take(rule.nodes, axis=1)
        departures = reached - reached[:, :1] - (path - path[:, :1])
        expected = expected_terms(system, window, self._anchor, True)
        for group, terms, unfitted in zip(system.groups, expected, self._unfitted, strict=True):
            steps = whiten(terms, window, group)
            drift, variance = steps.drift(terms.drift_slopes), steps.variance(terms.variance_slopes)
            add_information(information, group, drift, variance)
            back = transposed(steps.whitener) / steps.root_length
            instruments = times(back, drift), sandwiched(back, variance) / 2
            anchored.append(_Anchored(*instruments, departures[group.columns], velocities[group.columns], unfitted))
        return rule, anchored, information


def _add_group(
    shares: Matrix, jacobian: Matrix | None, rule: Rule, group: NoiseGroup, terms: Moments, fixed: _Anchored
) -> None:
    weights, variance_weights, order = rule.weights, rule.weights * fixed.unfitted, len(rule.weights)
    drift, variance = terms.drift.take(rule.nodes, axis=1), terms.variance.take(rule.nodes, axis=2)
    residual = rule.window.increments[group.columns] - np.einsum("ikn,kn->in", drift, weights)
    departures, excess_drift = fixed.departures[:, :order].copy(), drift - fixed.velocities[:, :order]
    # With only two nodes, r rᵀ - ∫ a ds is nearer to mean zero than S.
    departures[..., rule.trapezoid], excess_drift[..., rule.trapezoid] = residual[:, None, rule.trapezoid], 0
    factors = -2 * weights * departures
    squares = departures[:, None, 1] * departures[:, 1] + np.einsum("ikn,jkn->ijn", factors, excess_drift)
    shares[group.in_drift] += by_step(fixed.drift, residual)
    shares[group.in_variance] += by_step(
        fixed.variance, squares - np.einsum("ijkn,kn->ijn", variance, variance_weights)
    )
    if not np.isfinite(whitener(variance[:, :, 0]).sum()):
        shares[:] = np.nan
    if jacobian is None:
        return

    # A later node may lie where the noise vanishes, and a slope there may be 0·∞.
    drift_slopes, variance_slopes = _finite(terms.drift_slopes), _finite(terms.variance_slopes)
    blocks = [
        (group.in_drift, fixed.drift, group.in_drift, -weights, drift_slopes),
        (group.in_variance, fixed.variance, group.in_variance, -variance_weights, variance_slopes),
        *(
            (group.in_variance, fixed.variance[:, i], group.in_drift, factors[i], drift_slopes)
            for i in range(group.size)
        ),
    ]
    for equations, instruments, parameters, rule_weights, slopes in blocks:
        if len(equations) and len(parameters):
            jacobian[equations[:, None], parameters] += flat(instruments) @ flat(rule.combine(rule_weights, slopes)).T


def _finite(values: Matrix) -> Matrix:
    return values if np.isfinite(values.sum()) else np.nan_to_num(values, posinf=0, neginf=0)
