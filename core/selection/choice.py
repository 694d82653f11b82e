"""What selection hands to inference: a support, those that fit about as well, and the terms too weak to select."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from pydantic import JsonValue
from scipy import special

from driftfit.core.arrays import Indices, Mask, Matrix, Vector
from driftfit.core.process.parameters import Parameters
from driftfit.core.selection.problem import Problem
from driftfit.core.selection.search import Candidate, Neighbours

_NARROWLY = 1.5


@dataclass(frozen=True)
class Rivalry:
    """Supports of one block that fit about as well as the chosen one, which comes first."""

    indices: Indices
    estimates: Matrix
    """Supports × terms, zero where a support lacks the term."""
    std_errors: Matrix
    weights: Vector
    """How likely each support is. They add up to one."""


@dataclass(frozen=True)
class Choice:
    """A support, constants included. Vectors run over all parameters."""

    support: Indices
    penalized: Vector
    pre_estimate: Vector
    thresholds: Vector
    """How many standard errors each term needed in order to be chosen; zero if it was forced in."""
    settings: dict[str, JsonValue]
    rivalries: list[Rivalry] = field(default_factory=list)
    omissions: Matrix | None = None
    """How far the terms that were probably missed would move each estimate, and the uncertainty of that."""
    converged: bool = True
    is_global: bool | None = True
    """Whether the penalised minimum is known to be global; None where the support comes from a search instead."""
    penalty: float | None = None
    criterion: Vector | None = None
    """The score of each point of the penalty grid, where one of them was chosen."""


def rivalry(problem: Problem, supports: list[Candidate], parameters: Parameters) -> Rivalry:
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


def omissions(best: Sequence[tuple[Problem, Candidate, Vector]], candidates: Mask) -> Matrix | None:
    """`Choice.omissions`, from each block's problem, chosen support and thresholds."""
    if not (narrow := sum(_narrow_passes(chosen, needed) for _, chosen, needed in best)):
        return None
    effects, share = np.zeros((2, len(candidates))), min(narrow / candidates.sum(), 0.5)
    for problem, chosen, needed in best:
        effects[:, problem.indices[chosen.positions]] = _omission_effects(problem, chosen, needed, share)
    return effects


def _narrow_passes(chosen: Candidate, needed: Vector) -> int:
    """About as many true terms fall narrowly short of their threshold as pass it narrowly."""
    ratios = np.abs(chosen.estimate) / np.sqrt(chosen.covariance.diagonal())
    return int(np.count_nonzero(ratios < needed[chosen.positions] + _NARROWLY))


def _omission_effects(problem: Problem, chosen: Candidate, needed: Vector, share: float) -> tuple[Vector, Vector]:
    """The posterior mean and standard deviation of the change in each chosen estimate, were all true terms put in.

    Before the data, each other term is true with chance `share`, and then normal with about its threshold's size.
    """
    near = Neighbours.of(problem.correlation, problem.target, chosen.positions, chosen.estimate, chosen.covariance)
    loadings, slopes, rests = near.loadings, near.slopes[-1], near.rests[-1]
    variances = needed**2 / (1 + needed**2 * rests)
    means = slopes * variances
    chances = special.expit(special.logit(share) + (slopes * means - np.log1p(needed**2 * rests)) / 2)
    chances[chosen.positions] = 0
    spreads = np.sqrt(loadings**2 @ (chances * (variances + (1 - chances) * means**2)))
    units = problem.units[chosen.positions]
    return -loadings @ (chances * means) / units, spreads / units
