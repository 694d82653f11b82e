"""Where a quadratic holds only near one support, the true loss has the last word on the others that it favours."""

from dataclasses import replace

import numpy as np

from driftfit.core.arrays import Indices, Vector
from driftfit.core.factorisation import pseudo_inverse
from driftfit.core.models.contract import LocalPilot, Pilot
from driftfit.core.selection.penalties import Penalty, Separable
from driftfit.core.selection.problem import Problem
from driftfit.core.selection.search import RIVAL_MARGIN, Candidate, Support, scored_support

_MOST_REFITS = 6


def best_supports(pilot: Pilot, penalty: Penalty, needed: Vector) -> list[Candidate]:
    """`Penalty.supports`, of which the first has been refitted if the pilot is local."""
    if not isinstance(pilot, LocalPilot) or isinstance(penalty, Separable):
        return penalty.supports(needed)
    problem, own = penalty.problem, positions_of(penalty.problem, pilot.support)
    waiting = [each for each in penalty.supports(needed, [own]) if tuple(each.positions) != own]
    verified = [each for each in [scored_support(problem.correlation, problem.target, needed**2, own)] if each]
    for _ in range(_MOST_REFITS):
        if waiting and not (verified and verified[0].score <= waiting[0].score):
            first = waiting.pop(0)
            verified.append(replace(first, score=first.score + _shortfall(pilot, indices_of(problem, first))))
            verified.sort(key=lambda each: each.score)
    best = verified[0].score
    rivals = [each for each in (*verified[1:], *waiting) if best <= each.score <= best + RIVAL_MARGIN]
    return [verified[0], *sorted(rivals, key=lambda each: each.score)]


def positions_of(problem: Problem, support: Indices) -> Support:
    return tuple(np.flatnonzero(np.isin(problem.indices, support)).tolist())


def indices_of(problem: Problem, candidate: Candidate) -> Indices:
    return np.union1d(problem.forced_indices, problem.indices[candidate.positions])


def _shortfall(pilot: LocalPilot, support: Indices) -> float:
    """How far the deviance of a support lies above what the pilot's own quadratic gives for it."""
    (block,) = pilot.loss

    def explained(indices: Indices) -> float:
        part = block.restricted(np.flatnonzero(np.isin(block.indices, indices)))
        return float(part.target @ pseudo_inverse(part.hessian) @ part.target)

    promised = pilot.deviance + explained(pilot.support) - explained(support)
    return max(pilot.around(support).deviance - promised, 0.0) / pilot.dispersion
