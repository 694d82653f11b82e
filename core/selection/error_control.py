"""Selection that bounds the chance of any false term, or the share of false terms, and the thresholds for that."""

from dataclasses import replace

import numpy as np
from scipy import optimize, special

from driftfit.core.arrays import Mask, Vector
from driftfit.core.loss import Loss
from driftfit.core.models.contract import Pilot
from driftfit.core.process.parameters import Parameters
from driftfit.core.selection.choice import Choice, omissions, rivalry
from driftfit.core.selection.penalties import Penalty
from driftfit.core.selection.problem import Problem, standardize
from driftfit.core.selection.verification import best_supports
from driftfit.core.spec.estimator import Estimator

# The Dickey-Fuller t-ratio, with a constant, is close to normal with this mean and spread.
_UNIT_ROOT_MEAN, _UNIT_ROOT_SPREAD = 1.53, 0.84


def control_errors(pilot: Pilot, penalties: list[Penalty], estimator: Estimator) -> Choice:
    """Shares `alpha` among the candidates.

    Half goes to the few that are likely, by Hochberg's step-up rule, and passes to the rest once all of those are
    found. For a false discovery rate the share grows with the number found, as in Benjamini and Hochberg's rule.
    """
    parameters, candidates = pilot.parameters, pilot.parameters.candidates
    size, likely = len(candidates), np.zeros(len(candidates), bool)
    likely[list(parameters.likely)] = candidates[list(parameters.likely)]
    others = int(np.count_nonzero(candidates & ~likely))
    reserved = 0.5 if others else 1.0
    allowance, missing = 1, 0
    while True:
        chance = estimator.alpha * (allowance - reserved * (missing > 0)) / others if others else 0.0
        likely_chance = max(estimator.alpha * reserved / min(missing + 1, max(likely.sum(), 1)), chance)
        needed = [_needed(each.problem, chance or likely_chance, likely, likely_chance) for each in penalties]
        found = [best_supports(pilot, each, bar) for each, bar in zip(penalties, needed, strict=True)]
        chosen = np.concatenate(
            [each.problem.indices[s[0].positions] for each, s in zip(penalties, found, strict=True)]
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
    for each, bar, supports in zip(penalties, needed, found, strict=True):
        problem, chosen = each.problem, supports[0].positions
        support += [problem.forced_indices, problem.indices[chosen]]
        first[problem.indices], bars[problem.indices] = each.first / problem.units, bar
        if not estimator.refit:
            estimate[problem.block.indices] = problem.restore(each.shrunk(chosen, bar))
        if len(supports) > 1:
            rivalries.append(rivalry(problem, supports, parameters))
    best = [(each.problem, supports[0], bar) for each, supports, bar in zip(penalties, found, needed, strict=True)]
    # P-O gives no refit of its support to start from.
    missed = None if estimator.method == "po" else omissions(best, candidates)
    settings = {"chance_per_term": chance, "threshold": normal_threshold(chance)}
    return Choice(
        np.sort(np.concatenate(support)), estimate, first, bars, dict(settings), rivalries, missed, is_global=None
    )


def _needed(problem: Problem, chance: float, likely: Mask, likely_chance: float) -> Vector:
    needed = np.where(likely[problem.indices], thresholds(problem, likely_chance), thresholds(problem, chance))
    return needed * np.sqrt(problem.factors)


def normal_threshold(chance: float) -> float:
    """The |z| that is passed with this chance."""
    return float(-special.ndtri(chance / 2))


def thresholds(problem: Problem, chance: float) -> Vector:
    """For each penalised term, the |t| that it passes with this chance if it is false.

    Without its own state in the drift a column is a random walk, and the t-ratio of that state is then Dickey and
    Fuller's, not Student's. Terms that move partly with the noise, or that resemble one that does, lie between the two.
    """
    block, free, plain = problem.block, problem.geometry.free, normal_threshold(chance)
    needed = np.full(len(free), plain)
    if block.feedback is not None:
        unit_root = _UNIT_ROOT_MEAN + _UNIT_ROOT_SPREAD * normal_threshold(min(2 * chance, 1))
        feedback = (problem.correlation**2 * block.feedback[free]).max(axis=1, initial=0)
        needed += feedback * max(unit_root - plain, 0)
    if block.dof < np.inf:
        needed *= -special.stdtrit(block.dof, chance / 2) / plain
    if block.amplification is not None:
        needed /= block.amplification[free]
    return needed


def allowing_for_search(loss: Loss, parameters: Parameters, upcrossings: float, alpha: float) -> Loss:
    """The loss, scaled so that every threshold is raised until one term is clear at whatever nuisance.

    With no true term, a nuisance such as a decay has no true value, and its estimate is the one that flatters the noise
    most. Rice's formula bounds the chance that a false term passes a level anywhere in its range.
    """
    if not upcrossings:
        return loss
    chance = alpha / max(int(parameters.candidates.sum()), 1)
    plain, alone = normal_threshold(chance), standardize(loss, (~parameters.constant).astype(float))
    raised = optimize.brentq(lambda z: special.ndtr(-z) + upcrossings * np.exp(-z * z / 2) - chance, -10, 20)
    if raised < plain or any(problem.target.max(initial=0) > raised for problem in alone):
        return loss
    return [replace(block, scale=block.scale * (plain / raised) ** 2) for block in loss]
