"""A quick, lenient look at all candidates, to find the few whose variance is worth estimating."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from driftfit.core.arrays import Indices, Matrix, Vector, compiled
from driftfit.core.factorisation import COLLINEAR, distinct_inverse, inverse, pseudo_inverse
from driftfit.core.loss import Block, Loss, Shortlist
from driftfit.core.process.parameters import Parameters
from driftfit.core.selection.error_control import normal_threshold
from driftfit.core.selection.neighbours import Neighbours
from driftfit.core.spec.estimator import Estimator

_FEW_TERMS = 32
_STEPS_A_TERM = 30
_MOST_PICKS = 300
_MOST_STAND_INS = 24
_CLEAR_CHANCE = 0.02
_SETTLED = 0.25
# A look-alike shares with a clear term at least this much for each part that it shares with none.
_ALIKE = 0.25


def screen(loss: Loss, parameters: Parameters, estimator: Estimator) -> list[Shortlist]:
    """A shortlist for each block.

    Terms are added greedily, well past the point where any could be selected. Terms that could stand in for a clear
    one are listed too.
    """
    if not loss:
        return []
    factors = parameters.factors.copy()
    always = parameters.constant | parameters.required
    # A decay too weak to select would still, if left in the residuals, pass for measurement noise.
    always[list(parameters.likely)] = True
    factors[always & (factors < np.inf)] = 0
    # A false discovery rate lets through terms far weaker than a bound on any false term does.
    chance = estimator.alpha / (5 if estimator.tuning == "fdr" else len(factors))
    lenient = 0.6 * normal_threshold(chance) ** 2
    lists, inverses = [], {}
    for block in loss:
        size = len(block.indices)
        clear_gain = normal_threshold(_CLEAR_CHANCE / max(size, 1)) ** 2
        own = factors[block.indices]
        if id(block.hessian) not in inverses:
            # The fit of all candidates means something only where the record is long enough for it.
            inverses[id(block.hessian)] = distinct_inverse(block.hessian) if block.dof >= 2 * size else None
        if (whole := inverses[id(block.hessian)]) is not None:
            # Terms that matter only together, such as the two sides of a spread, show in the fit of all at once.
            own[(block.scale * (whole @ block.target) ** 2 > clear_gain * whole.diagonal()) & (own < np.inf)] = 0
        most = int(min(size, _MOST_PICKS + (own == 0).sum(), max(block.dof / 2, 1)))
        search = partial(_greedy, np.ascontiguousarray(block.hessian), block.target * np.sqrt(block.scale))
        limits = clear_gain, min(lenient, clear_gain), most
        picks, clear = search(own, *limits)
        if whole is None:
            # Among many terms the search can lock on to intricate proxies. Plain terms come first: try them alone.
            plain, count = search(np.where((np.arange(size) < size // 3) | (own == 0), own, np.inf), *limits)
            if _score(block, plain[:count], clear_gain) < _score(block, picks[:clear], clear_gain):
                own[plain[:count]] = 0
                picks, clear = search(own, *limits)
        if size <= _FEW_TERMS and block.dof >= _STEPS_A_TERM * size:
            listed = np.arange(size)
        else:
            swap_costs = _swap_costs(block, picks[:clear])
            stand_ins = np.flatnonzero(swap_costs < clear_gain / 2)
            stand_ins = stand_ins[np.argsort(swap_costs[stand_ins])[: min(_MOST_STAND_INS, most // 4)]]
            listed = np.union1d(picks, stand_ins)
        lists.append(Shortlist(block.indices[np.sort(picks[:clear])], block.indices[listed]))
    return lists


def is_stale(
    shortlists: Sequence[Shortlist], before: Loss, after: Loss, parameters: Parameters, estimator: Estimator
) -> bool:
    """Whether shortlists from one loss would differ on another, in which the noise is better known."""
    moved = [place for place, pair in enumerate(zip(before, after, strict=True)) if _change(*pair) > _SETTLED]
    fresh = zip(moved, screen([after[place] for place in moved], parameters, estimator), strict=True)
    return not all(
        np.array_equal(clear, shortlists[place].clear) and np.isin(listed, shortlists[place].listed).all()
        for place, (clear, listed) in fresh
    )


def _change(before: Block, after: Block) -> float:
    """The largest in the logarithm of a term's curvature."""
    ratios = np.ones(1)
    if after.hessian is not before.hessian:
        ratios = np.maximum(after.hessian.diagonal(), 1e-300) / np.maximum(before.hessian.diagonal(), 1e-300)
    return float(np.abs(np.log(ratios * after.scale / before.scale)).max(initial=0))


def _swap_costs(block: Block, clear: Indices) -> Vector:
    """For each term, the least rise in twice the loss if it took the place of a clear one."""
    hessian = block.hessian[clear[:, None], clear]
    covariance = inverse(hessian) if (quick := distinct_inverse(hessian)) is None else quick
    near = Neighbours.of(block.hessian, block.target, clear, covariance @ block.target[clear], covariance)
    return block.scale * _least_rises(near.losses, near.slopes, near.rests)


@compiled
def _least_rises(losses: Vector, slopes: Matrix, rests: Matrix) -> Vector:
    rises, unexplained = np.full(rests.shape[1], np.inf), rests[-1]
    for i in range(len(losses) - 1):
        for j in range(len(rises)):
            # Only a look-alike stands in: a weak term can be swapped for anything at little cost.
            if rests[i, j] > (1 + _ALIKE) * unexplained[j] > 0:
                rises[j] = min(rises[j], 2 * losses[i] - slopes[i, j] ** 2 / rests[i, j])
    return rises


def _score(block: Block, positions: Indices, charge: float) -> float:
    """Twice the refitted loss, plus the charge for each term."""
    target = block.target[positions]
    estimate = pseudo_inverse(block.hessian[positions[:, None], positions]) @ target
    return float(charge * len(positions) - block.scale * target @ estimate)


def explaining_terms(block: Block) -> list[Indices]:
    """For each term, the positions of the others that clearly predict it."""
    hessian, size = np.ascontiguousarray(block.hessian), len(block.indices)
    most = int(min(size, _MOST_STAND_INS, max(block.dof / 4, 1)))
    gain = normal_threshold(_CLEAR_CHANCE / max(size, 1)) ** 2
    # However long the record, a term that explains a thousandth of another matters little to its interval.
    count = min(block.dof, 1000 * gain)
    explainers = []
    for term in range(size):
        factors = np.ones(size)
        factors[term] = np.inf
        target = hessian[term] * np.sqrt(count / max(hessian[term, term], 1e-300))
        picks, clear = _greedy(hessian, target, factors, gain, gain, most)
        explainers.append(picks[:clear])
    return explainers


@compiled
def _greedy(
    hessian: Matrix, target: Vector, factors: Vector, clear_gain: float, lenient_gain: float, most: int
) -> tuple[Indices, int]:
    """Forward selection. Gives the picks in order, and how many of them are clear."""
    size = len(target)
    basis = np.empty((most, size))
    picks = np.zeros(most, np.int64)
    slope, rest = target.copy(), np.empty(size)
    for j in range(size):
        rest[j] = hessian[j, j]
    count, clear, faint = 0, 0, 0
    while count < most and faint < 2:
        best, best_gain = -1, -1.0
        for j in range(size):
            if rest[j] > COLLINEAR * hessian[j, j]:
                gain = np.inf if factors[j] == 0 else slope[j] ** 2 / rest[j] / factors[j]
                if gain > best_gain:
                    best, best_gain = j, gain
        if best < 0:
            break
        row, length = basis[count], np.sqrt(rest[best])
        for j in range(size):
            row[j] = hessian[best, j]
        for i in range(count):
            overlap = basis[i, best]
            for j in range(size):
                row[j] -= overlap * basis[i, j]
        picks[count], step = best, slope[best] / length
        for j in range(size):
            row[j] /= length
            slope[j] -= step * row[j]
            rest[j] -= row[j] ** 2
        rest[best] = 0.0
        count += 1
        clear = count if best_gain > clear_gain else clear
        faint = faint + 1 if best_gain < lenient_gain else 0
    return picks[:count], clear
