"""Moves from one support to the next, and with them the best support when every term has a charge."""

import heapq
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from driftfit.core.arrays import Indices, Matrix, Vector, compiled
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


@dataclass(frozen=True)
class Neighbours:
    """What dropping a term, adding one, or both does to ½xᵀHx - bᵀx, while the rest of the support adapts.

    Row i is the support without its i-th term, and the last row the support itself. Columns are the terms to add.
    """

    losses: Vector
    """For each row, the rise from dropping its term."""
    slopes: Matrix
    rests: Matrix
    """The curvature that the row's support leaves unexplained. It is zero for a term that cannot be added."""
    loadings: Matrix
    """Support × terms: each term's regression on the whole support."""

    @classmethod
    def of(cls, hessian: Matrix, target: Vector, inside: Indices, x: Vector, covariance: Matrix) -> "Neighbours":
        """`x` holds the values of the terms `inside`, and `covariance` is the inverse of their Hessian."""
        rows = hessian[inside]
        loadings = covariance @ rows
        return cls(
            *_without_each(hessian.diagonal().copy(), target, inside, x, covariance.diagonal().copy(), rows, loadings),
            loadings,
        )

    @property
    def additions(self) -> Matrix:
        """The value that each term would take."""
        return self.slopes / np.where(self.rests > 0, self.rests, np.inf)

    def changes(self, charges: Matrix | float, refunds: Vector) -> Matrix:
        """In the loss, plus the charge for the term that joins, less the refund for the one that leaves.

        A last column stands for adding nothing. Moves that are impossible, or are none, are infinite.
        """
        changes = np.zeros((len(self.losses), self.rests.shape[1] + 1))
        changes[:, :-1] = np.where(self.rests > 0, charges - self.slopes * self.additions / 2, np.inf)
        changes[:-1] += (self.losses[:-1] - refunds)[:, None]
        changes[-1, -1] = np.inf
        return changes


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
        candidate = scored_support(correlation, target, charges, support)
        if candidate is None:
            continue
        found.append(candidate)
        since_best = 0 if candidate.score < best else since_best + 1
        best = min(best, candidate.score)
        for move in _moves(correlation, target, charges, candidate, best + RIVAL_MARGIN):
            heapq.heappush(frontier, move)
    return sorted((each for each in found if each.score <= best + RIVAL_MARGIN), key=lambda each: each.score)


def scored_support(correlation: Matrix, target: Vector, charges: Vector, support: Support) -> Candidate | None:
    positions = np.array(support, dtype=np.int64)
    if (covariance := distinct_inverse(correlation[positions[:, None], positions])) is None:
        return None
    estimate = covariance @ target[positions]
    return Candidate(positions, estimate, covariance, float(charges[positions].sum() - target[positions] @ estimate))


def _moves(
    correlation: Matrix, target: Vector, charges: Vector, candidate: Candidate, ceiling: float
) -> list[tuple[float, Support]]:
    """The neighbours that score below `ceiling`."""
    inside = candidate.positions
    near = Neighbours.of(correlation, target, inside, candidate.estimate, candidate.covariance)
    scores = candidate.score + 2 * near.changes(charges / 2, charges[inside] / 2)
    leaving, joining = np.nonzero(scores < min(ceiling, scores.min() + RIVAL_MARGIN))
    support = inside.tolist()
    moves = []
    for score, i, j in heapq.nsmallest(
        _MOST_RIVALS, zip(scores[leaving, joining].tolist(), leaving.tolist(), joining.tolist(), strict=True)
    ):
        moves.append((score, tuple(sorted(support[:i] + support[i + 1 :] + [j] * (j < len(target))))))
    return moves


@compiled
def _without_each(
    diagonal: Vector, target: Vector, inside: Indices, x: Vector, variances: Vector, rows: Matrix, loadings: Matrix
) -> tuple[Vector, Matrix, Matrix]:
    count, size = rows.shape
    losses, slopes, rests = np.zeros(count + 1), np.empty((count + 1, size)), np.empty((count + 1, size))
    slope, rest = slopes[count], rests[count]
    for j in range(size):
        slope[j], rest[j] = target[j], diagonal[j]
    for i in range(count):
        for j in range(size):
            slope[j] -= x[i] * rows[i, j]
            rest[j] -= rows[i, j] * loadings[i, j]
    for i in range(count):
        losses[i] = x[i] ** 2 / variances[i] / 2
        for j in range(size):
            lever = loadings[i, j] / variances[i]
            slopes[i, j], rests[i, j] = slope[j] + lever * x[i], rest[j] + lever * loadings[i, j]
    for i in range(count + 1):
        for j in range(size):
            if not rests[i, j] > COLLINEAR * diagonal[j]:
                rests[i, j] = 0.0
        for j in inside:
            rests[i, j] = 0.0
    return losses, slopes, rests
