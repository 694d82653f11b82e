"""How many standard errors a term needs to be believed."""

import numpy as np
from scipy import special

from driftfit.core.arrays import Vector
from driftfit.core.loss import Block

# The Dickey-Fuller t-ratio, with a constant, is close to normal with this mean and spread.
_UNIT_ROOT_MEAN, _UNIT_ROOT_SPREAD = 1.53, 0.84


def normal_threshold(chance: float) -> float:
    """The |z| that is passed with this chance."""
    return float(-special.ndtri(chance / 2))


def thresholds(block: Block, chance: float) -> Vector:
    """For each term of a block, the |t| that it passes with this chance if it is false.

    Without its own state in the drift a column is a random walk, and the t-ratio of that state is then Dickey and
    Fuller's, not Student's. Terms that move partly with the noise lie between the two.
    """
    plain = normal_threshold(chance)
    needed = np.full(len(block.indices), plain)
    if block.feedback is not None:
        unit_root = _UNIT_ROOT_MEAN + _UNIT_ROOT_SPREAD * normal_threshold(min(2 * chance, 1))
        needed += block.feedback * max(unit_root - plain, 0)
    if block.dof < np.inf:
        needed *= -special.stdtrit(block.dof, chance / 2) / plain
    return needed
