"""How many standard errors a term needs to be believed."""

from dataclasses import replace

import numpy as np
from scipy import optimize, special

from driftfit.core.arrays import Vector
from driftfit.core.loss import Loss
from driftfit.core.process.parameters import Parameters
from driftfit.core.selection.problem import Problem, standardize

# The Dickey-Fuller t-ratio, with a constant, is close to normal with this mean and spread.
_UNIT_ROOT_MEAN, _UNIT_ROOT_SPREAD = 1.53, 0.84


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
