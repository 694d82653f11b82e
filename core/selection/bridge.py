"""Minimises ½θᵀHθ - bᵀθ + Σ strengthⱼ|θⱼ|^q, which for q < 1 has a local minimum on almost every support."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import TypeVar

import numpy as np
from scipy.linalg import lapack

from driftfit.core.arrays import Indices, Matrix, Vector, compiled
from driftfit.core.selection.neighbours import Neighbours

MOST_FOR_GLOBAL = 14
"""Up to this many penalised parameters, every support is searched."""

_MOST_BOXES = 200_000
_MOST_STEPS = 500
_MOVES_TRIED = 3
_TOLERANCE = 1e-11
# Added to a unit diagonal, so that collinear terms give a long step and not a failed factorisation.
_RIDGE = 1e-13

Strength = TypeVar("Strength", float, Vector)


@dataclass(frozen=True)
class BridgeSolution:
    """`is_global` is true only where a search of all supports and signs has proved it."""

    theta: Vector
    is_global: bool
    converged: bool


def bridge_threshold(strength: Strength, q: float) -> Strength:
    """The |z| above which ½(x - z)² + strength·|x|^q is least away from zero: there its two minima tie."""
    threshold: Strength = (2 - q) * (2 - 2 * q) ** ((q - 1) / (2 - q)) * strength ** (1 / (2 - q))
    return threshold


def shrink(z: Vector, strength: Vector, q: float) -> Vector:
    """The minimiser of ½(x - z)² + strength·|x|^q in each coordinate."""
    strength = np.broadcast_to(strength, z.shape)
    alive = np.abs(z) > bridge_threshold(strength, q)
    shrunk = np.zeros(z.shape)
    shrunk[alive] = [_outer_minimum(*pair, float(q)) for pair in zip(z[alive], strength[alive], strict=True)]
    return shrunk


def solve_bridge(
    hessian: Matrix, target: Vector, strengths: Vector, q: float, starts: Sequence[Vector] = (), exhaustive: bool = True
) -> BridgeSolution:
    """The best minimum found from `starts`; with `exhaustive`, the global one where penalised parameters are few.

    H may be singular. A strength of zero leaves its parameter free, and an infinite one holds it at zero.
    """
    usable = (np.diag(hessian) > 0) & np.isfinite(strengths)
    scale = np.sqrt(np.where(usable, np.diag(hessian), 1))
    free, penalized = np.flatnonzero(usable & (strengths == 0)), np.flatnonzero(usable & (strengths > 0))

    # Free parameters follow the others linearly, so they are solved for and leave the search.
    cross = hessian[np.ix_(free, penalized)] / scale[free, None]
    inverse = np.linalg.pinv(hessian[np.ix_(free, free)] / scale[free] / scale[free, None], _RIDGE, hermitian=True)
    alone, response = inverse @ (target[free] / scale[free]), inverse @ cross
    curvature = np.diag(hessian)[penalized] - np.einsum("ij,ij->j", cross, response)
    distinct = curvature > 10 * _RIDGE * scale[penalized] ** 2
    penalized, cross, response = penalized[distinct], cross[:, distinct], response[:, distinct]
    unit = np.sqrt(curvature[distinct])
    reduced = hessian.take(penalized, 0).take(penalized, 1) - cross.T @ response
    reduced /= unit
    reduced /= unit[:, None]
    problem = _Problem(reduced, (target[penalized] - alone @ cross) / unit, strengths[penalized] / unit**q, float(q))

    points = [start[penalized] * unit for start in starts]
    if exhaustive or not points:
        points += [np.zeros(len(unit)), np.linalg.solve(reduced + 1e-6 * np.eye(len(unit)), problem.target)]
    best, converged = min((_search(problem, point) for point in points), key=lambda found: problem.value(found[0]))
    is_global = exhaustive and len(unit) <= MOST_FOR_GLOBAL
    if is_global:
        best, is_global = _branch_and_bound(problem, best)
        best, converged = _descend(problem, best)

    theta = np.zeros(len(target))
    theta[penalized] = best / unit
    theta[free] = (alone - response @ theta[penalized]) / scale[free]
    return BridgeSolution(theta, is_global, converged)


def warm_up() -> None:
    """Runs the compiled loops once."""
    solve_bridge(np.eye(1), np.ones(1), np.full(1, 0.1), 0.5)
    shrink(np.ones(1), np.full(1, 0.1), 0.5)


@dataclass(frozen=True)
class _Problem:
    """The objective in units where H has a unit diagonal, with every parameter penalised."""

    hessian: Matrix
    target: Vector
    strengths: Vector
    q: float

    def value(self, x: Vector) -> float:
        on = np.flatnonzero(x)
        quadratic = x[on] @ (self.hessian[on] @ x / 2 - self.target[on])
        return float(quadratic + self.strengths[on] @ np.abs(x[on]) ** self.q)

    def hessian_on(self, support: Indices) -> Matrix:
        """The Hessian of one support, or of each row of several."""
        return self.hessian[support[..., None], support[..., None, :]] + _RIDGE * np.eye(support.shape[-1])


@compiled
def _outer_minimum(z: float, strength: float, q: float) -> float:
    """The root of x + strength·q·x^(q-1) = |z| nearest |z|. That curve is convex, so Newton's steps never overshoot."""
    x = abs(z)
    for _ in range(50):
        slope = strength * q * x ** (q - 1)
        step = (x + slope - abs(z)) / (1 - (1 - q) * slope / x)
        x -= step
        if step <= 1e-15 * abs(z) or q == 1:
            break
    return x if z > 0 else -x


@compiled
def _sweep(hessian: Matrix, pull: Vector, strengths: Vector, thresholds: Vector, q: float, x: Vector) -> float:
    """Minimises exactly in each coordinate in turn, keeping `pull` = b - Hx. Returns the largest move."""
    largest = 0.0
    for j in range(len(x)):
        z = x[j] + pull[j]
        new = _outer_minimum(z, strengths[j], q) if abs(z) > thresholds[j] else 0.0
        move = new - x[j]
        if move != 0:
            x[j] = new
            largest = max(largest, abs(move))
            for k in range(len(x)):
                pull[k] -= move * hessian[j, k]
    return largest


def _descend(problem: _Problem, start: Vector) -> tuple[Vector, bool]:
    """A point that no change of one coordinate improves, and whether it was reached."""
    x, thresholds = start.copy(), bridge_threshold(problem.strengths, problem.q)
    for _ in range(_MOST_STEPS):
        on = np.flatnonzero(x)
        pull = problem.target - x[on] @ problem.hessian[on]
        moved = _sweep(problem.hessian, pull, problem.strengths, thresholds, problem.q, x)
        if moved <= _TOLERANCE * np.abs(x).max(initial=0):
            return x, True
        # A sweep would bring back a term that has just reached zero, and block the next step as well.
        size = len(x) + 1
        while size > np.count_nonzero(x):
            size, x = int(np.count_nonzero(x)), _step_on_support(problem, x)
    return x, False


def _step_on_support(problem: _Problem, x: Vector) -> Vector:
    """Newton's step where it helps. Otherwise the step for the penalty's tangent, which lies above the penalty."""
    on, q = np.flatnonzero(x), problem.q
    if len(on) == 0:
        return x
    hessian = problem.hessian_on(on)
    slope = q * problem.strengths[on] * np.abs(x[on]) ** q / x[on]
    downhill = problem.target[on] - problem.hessian[on] @ x - slope
    for curvature in (hessian - np.diag((1 - q) * slope / x[on]), hessian):
        _, step, failed = lapack.dposv(curvature, downhill)
        if failed:
            continue
        shares = -step / x[on]
        first = shares.argmax()
        trial = x.copy()
        trial[on] += step / max(shares[first], 1)
        if shares[first] >= 1:
            trial[on[first]] = 0
        value = problem.value(x)
        if problem.value(trial) <= value + 1e-14 * abs(value):
            return trial
    return x


def _search(problem: _Problem, start: Vector) -> tuple[Vector, bool]:
    """Descends, then adds, drops and swaps terms for as long as that leads lower."""
    x, converged = _descend(problem, start)
    for _ in range(_MOST_STEPS):
        value = problem.value(x)
        trials = (_descend(problem, moved) for moved in _promising_moves(problem, x))
        better = next((t for t in trials if problem.value(t[0]) < value - _TOLERANCE * abs(value)), None)
        if better is None:
            return x, converged
        x, converged = better
    return x, False


def _promising_moves(problem: _Problem, x: Vector) -> Iterator[Vector]:
    """The points that look best after dropping a term, adding one, or both."""
    on, q = np.flatnonzero(x), problem.q
    inverse = np.asarray(np.linalg.inv(problem.hessian_on(on)), float)
    near = Neighbours.of(problem.hessian, problem.target, on, x[on], inverse)
    added = near.additions
    change = near.changes(problem.strengths * np.abs(added) ** q, (1 - q) * problem.strengths[on] * np.abs(x[on]) ** q)
    for _ in range(_MOVES_TRIED):
        drop, add = np.unravel_index(change.argmin(), change.shape)
        if change[drop, add] == np.inf:
            return
        change[drop, add] = np.inf
        moved = x.copy()
        if add < len(x):
            moved[add] = added[drop, add]
            moved[on] -= near.loadings[:, add] * added[drop, add]
        if drop < len(on):
            moved[on] -= inverse[drop] * moved[on[drop]] / inverse[drop, drop]
            moved[on[drop]] = 0
        yield moved


def _branch_and_bound(problem: _Problem, best: Vector) -> tuple[Vector, bool]:
    """The global minimum, starting from a good point, and whether the proof was completed."""
    proved = True
    for size in range(1, len(best) + 1):
        best, complete = _search_supports(problem, np.array(list(combinations(range(len(best)), size))), best)
        proved &= complete
    return best, proved


def _search_supports(problem: _Problem, supports: Indices, best: Vector) -> tuple[Vector, bool]:
    """Encloses every point that could beat `best` on these supports in boxes, and shrinks them until none is left.

    On a box the penalty lies above its chord, which gives a quadratic lower bound. A better minimum must lie where
    that bound is below the best value, and as near the bound's centre as the penalty's slope is to the chord's.
    """
    q, value = problem.q, problem.value(best)
    hessians = problem.hessian_on(supports)
    inverses = np.linalg.inv(hessians)
    variances = np.abs(np.einsum("nii->ni", inverses))
    # Nearer to zero than this, either zero itself is better or the objective is not convex.
    floors = (problem.strengths[supports] * (1 - q) * np.maximum(2, q * variances)) ** (1 / (2 - q))
    floors = np.maximum(floors, 1e-100)
    owner = np.arange(len(supports))
    low, high = np.full(supports.shape, -1e100), np.full(supports.shape, 1e100)
    examined = 0
    for _ in range(_MOST_STEPS):
        examined += len(owner)
        if len(owner) == 0 or examined > _MOST_BOXES:
            break
        strengths, target, floor = problem.strengths[supports[owner]], problem.target[supports[owner]], floors[owner]
        sign = np.sign(np.sign(low) + np.sign(high))
        near = np.where(sign == 0, floor, np.minimum(np.abs(low), np.abs(high)))
        relative_width = np.maximum((high - low) / near, 1e-16)
        chord = np.abs(sign) * strengths * near ** (q - 1) * np.expm1(q * np.log1p(relative_width)) / relative_width
        centre = np.einsum("nij,nj->ni", inverses[owner], target - sign * chord)
        quadratic = centre * (np.einsum("nij,nj->ni", hessians[owner], centre) / 2 - target)
        bound = (quadratic + strengths * near**q + chord * (sign * centre - near)).sum(axis=1)
        values = (quadratic + strengths * np.abs(centre) ** q).sum(axis=1)
        if values.min() < value:
            value, best = values.min(), np.zeros(len(best))
            best[supports[owner[values.argmin()]]] = centre[values.argmin()]

        reach = np.minimum(
            np.sqrt(2 * np.maximum(value - bound, 0)[:, None] * variances[owner]),
            np.einsum("nij,nj->ni", np.abs(inverses[owner]), np.abs(q * strengths * near ** (q - 1) - chord)),
        )
        width = high - low
        low, high = np.maximum(low, centre - reach), np.minimum(high, centre + reach)
        low = np.where(low > -floor, np.maximum(low, floor), low)
        high = np.where(high < floor, np.minimum(high, -floor), high)
        alive = (bound < value - _TOLERANCE * abs(value)) & (low <= high).all(axis=1)
        stalled = np.flatnonzero((high - low >= 0.7 * width).all(axis=1)[alive])
        owner, low, high = owner[alive], low[alive], high[alive]

        doubt = np.where(low * high < 0, np.inf, (high - low) ** 2 * (strengths * near ** (q - 2))[alive])
        side = doubt[stalled].argmax(axis=1)
        ends, gap = (low[stalled, side], high[stalled, side]), floors[owner[stalled], side]
        twins = len(owner) + np.arange(len(stalled))
        owner, low, high = (np.concatenate([part, part[stalled]]) for part in (owner, low, high))
        high[stalled, side] = np.where(ends[0] * ends[1] < 0, -gap, (ends[0] + ends[1]) / 2)
        low[twins, side] = np.where(ends[0] * ends[1] < 0, gap, (ends[0] + ends[1]) / 2)
    return best, len(owner) == 0
