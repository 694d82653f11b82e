"""Estimating equations that stay unbiased at coarse steps.

With Y(s) = X(s) - X(0) - s·f(0) and D(s) = f(s) - f(0), Itô's formula gives two quantities of mean zero over a step:

    r = ΔX - ∫ f ds        S = Y Yᵀ - ∫ (a + Y Dᵀ + D Yᵀ) ds

The integrands' expectations are smooth in s, so a forward rule integrates them to high order from later rows. Each is
multiplied by what the quasi-likelihood would multiply it by, taken at fixed parameters and known at the step's start.
The sum U(θ) has a variance near Fisher's information V, and the loss is ½ UᵀV⁻¹U.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from driftfit.core.arrays import Mask, Matrix, Vector
from driftfit.core.models.likelihood import Expansion, Likelihood
from driftfit.core.models.score_variance import inverse_root
from driftfit.core.models.sde.euler import add_information, whiten
from driftfit.core.models.sde.quadrature import Rule, forward_rule
from driftfit.core.models.sde.record import Record, Window
from driftfit.core.models.sde.system import TIME, Group, System, Terms
from driftfit.core.models.sde.whitening import by_step, flat, sandwiched, times, transposed, whitener

ORDER = 6
CHECK_ORDER = 8
# Neighbouring steps share nodes. Stretches of this many rows hold nearly all of that overlap.
_STRETCH_ROWS, _FEWEST_STRETCHES = 8, 100


@dataclass(frozen=True)
class _Multipliers:
    """Of r and of S, for one group in one window."""

    drift: Matrix
    variance: Matrix


def expected_terms(system: System, window: Window, theta: Vector, slopes: bool) -> list[Terms]:
    """Each group's terms averaged over the step's start and the end that the drift predicts.

    Near a boundary where the noise vanishes, the variance at the start alone would give single steps all the weight.
    """
    first = [group.at(system.bind(window.start, theta), window.count, slopes) for group in system.groups]
    ahead = {**window.start, TIME: window.start[TIME] + window.length * (TIME not in system.covariates)}
    for group, terms in zip(system.groups, first, strict=True):
        for column, drift in zip(group.columns, terms.drift, strict=True):
            ahead[system.states[column]] = window.start[system.states[column]] + drift * window.length
    averaged = []
    for group, terms in zip(system.groups, first, strict=True):
        later = group.at(system.bind(ahead, theta), window.count, slopes)
        pairs = list(zip(vars(terms).values(), vars(later).values(), strict=True))
        total = sum(end.reshape(-1, window.count).sum(axis=0) for _, end in pairs)
        usable = np.isfinite(total) & (later.variance.diagonal() >= 0).all(axis=1)
        averaged.append(Terms(*(np.where(usable, (start + end) / 2, start) for start, end in pairs)))
    return averaged


class CorrectedEquations(Likelihood):
    """One equation for each `active` parameter, with multipliers taken at `anchor`. It corrects the fit `euler`."""

    def __init__(self, record: Record, held: Sequence[str], anchor: Vector, active: Mask, euler: Vector) -> None:
        self.record, self.held, self._anchor, self.euler = record, held, anchor, euler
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
        rows = int(np.clip(self.record.paths.rows // _FEWEST_STRETCHES, 1, _STRETCH_ROWS))
        shares = self.record.by_stretch(rows, self._shares(theta, ORDER))
        return shares @ self._root.T @ self._linearised(theta)[1]

    def next_order_gradient(self, theta: Vector) -> Vector:
        """How the gradient changes under a rule of higher order."""
        white, jacobian = self._linearised(theta)
        return (self._root @ self._sums(theta, CHECK_ORDER) - white) @ jacobian

    def rules(self) -> Iterator[Rule]:
        return (rule for rule, _, _ in self._prepared())

    def _sums(self, theta: Vector, order: int) -> Vector:
        return sum((share.sum(axis=1) for _, share in self._shares(theta, order)), np.zeros(len(theta)))

    def _shares(self, theta: Vector, order: int, jacobian: Matrix | None = None) -> Iterator[tuple[Window, Matrix]]:
        """Each step's share of U. The derivative of U is added to `jacobian` if that is given."""
        system = self.record.system
        for rule, multipliers, _ in self._prepared():
            if order != ORDER:
                rule = forward_rule(rule.window, order, self.held, self.record.paths.regular)
            shares, values = np.zeros((len(theta), rule.window.count)), system.bind(rule.points, theta)
            for group, each in zip(system.groups, multipliers, strict=True):
                terms = group.at(values, rule.states.shape[1], jacobian is not None)
                _add_group(shares, jacobian, rule, group, terms, each)
            yield rule.window, shares

    def _linearised(self, theta: Vector) -> tuple[Vector, Matrix]:
        if self._latest is None or self._latest[0] != theta.tobytes():
            jacobian, sums = np.zeros((len(theta),) * 2), np.zeros(len(theta))
            for _, share in self._shares(theta, ORDER, jacobian):
                sums += share.sum(axis=1)
            self._latest = theta.tobytes(), self._root @ sums, self._root @ jacobian
        return self._latest[1:]

    def _prepare(self, window: Window) -> tuple[Rule, list[_Multipliers], Matrix]:
        system, multipliers, information = self.record.system, [], np.zeros((len(self._anchor),) * 2)
        for group, terms in zip(system.groups, expected_terms(system, window, self._anchor, True), strict=True):
            steps = whiten(terms, window, group)
            drift, variance = steps.drift(terms.drift_slopes), steps.variance(terms.variance_slopes)
            add_information(information, group, drift, variance)
            back = transposed(steps.whitener) / steps.root_length
            multipliers.append(_Multipliers(times(back, drift), sandwiched(back, variance) / 2))
        return forward_rule(window, ORDER, self.held, self.record.paths.regular), multipliers, information


def _add_group(
    shares: Matrix, jacobian: Matrix | None, rule: Rule, group: Group, terms: Terms, multipliers: _Multipliers
) -> None:
    weights, length = rule.weights, rule.window.length
    drift, states = terms.drift.take(rule.nodes, axis=1), rule.states[group.columns].take(rule.nodes, axis=1)
    bent, moved = drift - drift[:, :1], states - states[:, :1] - rule.elapsed * drift[:, :1]
    pulled = bent * weights
    # With only two nodes, squaring the trapezoid rule's r is the more exact. It differs by this vector squared.
    half = pulled[:, 1] * rule.trapezoid
    squares = moved[:, None, 1] * moved[:, 1] + half[:, None] * half - 2 * np.einsum("ikn,jkn->ijn", moved, pulled)
    squares -= np.einsum("ijkn,kn->ijn", terms.variance.take(rule.nodes, axis=2), weights)
    shares[group.in_drift] += by_step(multipliers.drift, moved[:, 1] - pulled.sum(axis=1))
    shares[group.in_variance] += by_step(multipliers.variance, squares)
    if not np.isfinite(whitener(terms.variance.take(rule.nodes[0], axis=2)).sum()):
        shares[:] = np.nan
    if jacobian is None:
        return

    # A later node may lie where the noise vanishes, and a slope there may be 0·∞.
    drift_slopes, variance_slopes = _finite(terms.drift_slopes), _finite(terms.variance_slopes)
    for places, left, slopes in (
        (group.in_drift, multipliers.drift, drift_slopes),
        (group.in_variance, multipliers.variance, variance_slopes),
    ):
        if len(places):
            jacobian[places[:, None], places] -= flat(left) @ flat(rule.combine(weights, slopes)).T
    if len(group.in_drift) and len(group.in_variance):
        # S changes by Σₖ cₖ ⊗ df(node k), as far as a symmetric multiplier can tell.
        factors = -2 * weights * moved
        factors[:, 1] += half * length
        factors[:, 0] = 2 * ((pulled * rule.elapsed).sum(axis=1) - length * moved[:, 1]) - factors.sum(axis=1)
        for column, each in enumerate(factors):
            cross = flat(multipliers.variance[:, column]) @ flat(rule.combine(each, drift_slopes)).T
            jacobian[group.in_variance[:, None], group.in_drift] += cross


def _finite(values: Matrix) -> Matrix:
    return values if np.isfinite(values.sum()) else np.nan_to_num(values, posinf=0, neginf=0)
