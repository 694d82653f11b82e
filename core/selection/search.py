"""The best support when every term has a charge, and the supports that come close to it."""

import heapq
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from driftfit.core.arrays import Indices, Matrix, Vector
from driftfit.core.factorisation import COLLINEAR, distinct_inverse

RIVAL_MARGIN = 9.0
"""A support whose score is within this of the best is at least a hundredth as likely."""
_MOST_RIVALS = 150

Support = tuple[int, ...]


@dataclass(frozen=True)
class Candidate:
    """A support with its refit. `score` is twice the loss plus the charges."""

    positions: Indices
    estimate: Vector
    covariance: Matrix
    score: float


def search_supports(correlation: Matrix, target: Vector, charges: Vector, starts: Iterable[Support]) -> list[Candidate]:
    """Best first, by adding, dropping and swapping terms. No such move improves the first that is returned."""
    frontier = [(-np.inf, start) for start in set(starts)]
    heapq.heapify(frontier)
    seen: set[Support] = set()
    found: list[Candidate] = []
    best, since_best = np.inf, 0
    while frontier:
        promised, support = heapq.heappop(frontier)
        if promised > best + RIVAL_MARGIN or (since_best >= _MOST_RIVALS and promised >= best):
            break
        if support in seen:
            continue
        seen.add(support)
        candidate = _refit(correlation, target, charges, support)
        if candidate is None:
            continue
        found.append(candidate)
        since_best = 0 if candidate.score < best else since_best + 1
        best = min(best, candidate.score)
        for move in _moves(correlation, target, charges, candidate, best + RIVAL_MARGIN):
            heapq.heappush(frontier, move)
    return sorted((each for each in found if each.score <= best + RIVAL_MARGIN), key=lambda each: each.score)


def _refit(correlation: Matrix, target: Vector, charges: Vector, support: Support) -> Candidate | None:
    positions = np.array(support, dtype=np.int64)
    if (covariance := distinct_inverse(correlation[positions[:, None], positions])) is None:
        return None
    estimate = covariance @ target[positions]
    return Candidate(positions, estimate, covariance, float(charges[positions].sum() - target[positions] @ estimate))


def _moves(
    correlation: Matrix, target: Vector, charges: Vector, candidate: Candidate, ceiling: float
) -> list[tuple[float, Support]]:
    """The neighbours that score below `ceiling`."""
    inside, size = candidate.positions, len(candidate.positions)
    rows, variances = correlation[inside], candidate.covariance.diagonal()
    loadings = candidate.covariance @ rows
    # Row i is the support without its i-th term, and the last row the support itself. The last column adds nothing.
    slopes, rests = np.zeros((2, size + 1, len(target)))
    slopes[:size] = loadings * (candidate.estimate / variances)[:, None]
    slopes += target - candidate.estimate @ rows
    rests[:size] = loadings**2 / variances[:, None]
    rests += 1 - (rows * loadings).sum(axis=0)
    scores = np.full((size + 1, len(target) + 1), candidate.score)
    scores[:size] += (candidate.estimate**2 / variances - charges[inside])[:, None]
    scores[:, :-1] += np.where(rests > COLLINEAR, charges - slopes**2 / np.maximum(rests, COLLINEAR), np.inf)
    scores[:, inside] = scores[size, -1] = np.inf

    leaving, joining = np.nonzero(scores < min(ceiling, scores.min() + RIVAL_MARGIN))
    support = inside.tolist()
    moves = []
    for score, i, j in heapq.nsmallest(
        _MOST_RIVALS, zip(scores[leaving, joining].tolist(), leaving.tolist(), joining.tolist(), strict=True)
    ):
        moves.append((score, tuple(sorted(support[:i] + support[i + 1 :] + [j] * (j < len(target))))))
    return moves
