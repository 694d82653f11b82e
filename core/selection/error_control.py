"""Selection that bounds the chance of any false term, or the share of false terms."""

from dataclasses import replace

import numpy as np

from driftfit.core.arrays import Indices, Mask, Matrix, Vector
from driftfit.core.process.parameters import Parameters
from driftfit.core.selection.choice import Choice, Rivalry
from driftfit.core.selection.omissions import narrow_passes, omission_effects
from driftfit.core.selection.penalties import Penalized
from driftfit.core.selection.problem import Problem
from driftfit.core.selection.search import Candidate, search_supports
from driftfit.core.selection.thresholds import normal_threshold, thresholds
from driftfit.core.spec.estimator import Estimator

# The search starts from the path at these multiples of the λ whose threshold is the one wanted.
_STARTS = np.array([10, 1, 0.1, 0.01])


def control_errors(parameters: Parameters, penalized: list[Penalized], estimator: Estimator) -> Choice:
    """Shares `alpha` among the candidates.

    Half goes to the few that are likely, by Hochberg's step-up rule, and passes to the rest once all of those are
    found. For a false discovery rate the share grows with the number found, as in Benjamini and Hochberg's rule.
    """
    candidates = parameters.candidates
    size, likely = len(candidates), np.zeros(len(candidates), bool)
    likely[list(parameters.likely)] = candidates[list(parameters.likely)]
    others = int(np.count_nonzero(candidates & ~likely))
    reserved = 0.5 if others else 1.0
    allowance, missing = 1, 0
    while True:
        chance = estimator.alpha * (allowance - reserved * (missing > 0)) / others if others else 0.0
        likely_chance = max(estimator.alpha * reserved / min(missing + 1, max(likely.sum(), 1)), chance)
        needed = [_thresholds(each, chance or likely_chance, likely, likely_chance) for each in penalized]
        found = [_supports(each, bar, estimator.gamma) for each, bar in zip(penalized, needed, strict=True)]
        chosen = np.concatenate(
            [each.problem.indices[s[0].positions] for each, s in zip(penalized, found, strict=True)]
        )
        absent = int(likely.sum() - likely[chosen].sum())
        discoveries = min(len(chosen) + 1, others) if estimator.tuning == "fdr" else 1
        if absent > missing:
            missing = absent
        elif discoveries > allowance:
            allowance = discoveries
        else:
            break
    chance = chance or likely_chance

    estimate, first, bars = np.zeros((3, size))
    support, rivalries = [], []
    for each, bar, supports in zip(penalized, needed, found, strict=True):
        problem, chosen = each.problem, supports[0].positions
        support += [problem.forced_indices, problem.indices[chosen]]
        first[problem.indices], bars[problem.indices] = each.first / problem.units, bar
        if not estimator.refit:
            estimate[problem.block.indices] = problem.restore(_shrunk(each, chosen, bar, estimator.gamma))
        if len(supports) > 1:
            rivalries.append(_rivalry(problem, supports, parameters))
    omissions = None if estimator.method == "po" else _omissions(penalized, needed, found, candidates)
    settings = {"chance_per_term": chance, "threshold": normal_threshold(chance)}
    return Choice(
        np.sort(np.concatenate(support)), estimate, first, bars, dict(settings), rivalries, omissions, is_global=None
    )


def _omissions(
    penalized: list[Penalized], needed: list[Vector], found: list[list[Candidate]], candidates: Mask
) -> Matrix | None:
    narrow = sum(narrow_passes(supports[0], bar) for supports, bar in zip(found, needed, strict=True))
    if not narrow:
        return None
    effects, share = np.zeros((2, len(candidates))), min(narrow / candidates.sum(), 0.5)
    for each, bar, (chosen, *_) in zip(penalized, needed, found, strict=True):
        effects[:, each.problem.indices[chosen.positions]] = omission_effects(each.problem, chosen, bar, share)
    return effects


def _thresholds(penalized: Penalized, chance: float, likely: Mask, likely_chance: float) -> Vector:
    problem = penalized.problem
    needed = np.where(likely[problem.indices], thresholds(problem, likely_chance), thresholds(problem, chance))
    return needed * np.sqrt(problem.factors)


def _matching_penalty(penalized: Penalized, needed: Vector, gamma: float) -> float:
    """About the λ at which a lone term needs so many standard errors."""
    return float(needed.mean() ** (2 - penalized.q + gamma)) if len(needed) else 1.0


def _supports(penalized: Penalized, needed: Vector, gamma: float) -> list[Candidate]:
    correlation, target = penalized.problem.correlation, penalized.problem.target
    if penalized.separable_unit is not None:
        # P-O looks at each term alone, so there is nothing to search.
        chosen = np.flatnonzero(np.abs(penalized.first) > needed * penalized.separable_unit)
        return [Candidate(chosen, np.zeros(0), np.zeros((0, 0)), 0.0)]
    path = penalized.path(_STARTS * _matching_penalty(penalized, needed, gamma), len(target))
    starts = [tuple(np.flatnonzero(row).tolist()) for row in path] or [()]
    return search_supports(correlation, target, needed**2, starts) or search_supports(
        correlation, target, needed**2, [()]
    )


def _shrunk(penalized: Penalized, chosen: Indices, needed: Vector, gamma: float) -> Vector:
    """The penalised estimate on the chosen terms, with λ lowered until none of them vanishes."""
    weights = np.full(len(needed), np.inf)
    # The search can add a term that the pre-estimate left out.
    weights[chosen] = np.where(penalized.weights[chosen] < np.inf, penalized.weights[chosen], 1.0)
    restricted, penalty = replace(penalized, weights=weights), _matching_penalty(penalized, needed, gamma)
    for _ in range(60):
        standard = restricted.solve(penalty, exhaustive=False).standard
        if standard[chosen].all():
            break
        penalty /= 2
    return standard


def _rivalry(problem: Problem, supports: list[Candidate], parameters: Parameters) -> Rivalry:
    """Forced terms are in every support, but their estimates move with the rest."""
    free, forced = len(problem.target), problem.geometry.forced
    to_forced = parameters.to_user(problem.block.indices, np.eye(len(problem.block.indices)))[forced]
    alone = problem.restore(np.zeros(free))
    loadings = np.vstack([np.diag(1 / problem.units), to_forced @ (problem.restore(np.eye(free)) - alone).T])
    estimates, variances = np.zeros((2, len(supports), len(loadings)))
    estimates[:, free:] = to_forced @ alone
    own = to_forced[:, forced]
    variances[:, free:] = (own @ problem.geometry.forced_inverse * own).sum(axis=1) / problem.block.scale
    for row, candidate in enumerate(supports):
        used = loadings[:, candidate.positions]
        estimates[row] += used @ candidate.estimate
        variances[row] += (used @ candidate.covariance * used).sum(axis=1)
    weights = np.exp([(supports[0].score - candidate.score) / 2 for candidate in supports])
    indices = np.concatenate([problem.indices, problem.forced_indices])
    return Rivalry(indices, estimates, np.sqrt(np.maximum(variances, 0)), weights / weights.sum())
