"""The quadratic loss in which every model family ends, and on which selection and inference work."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from driftfit.core.arrays import Indices, Matrix, Vector

MOST_REFITTED_PAIRS = 30_000_000
"""The limit on the squared sizes of the blocks' supports, added up: a refit holds a covariance for each pair."""
LARGE = 7
"""A term of so many standard errors is in, whatever was believed of it."""
EVEN_DENSITY = math.sqrt(2 * math.pi) / (2 * LARGE)
"""The Bayes factor of a term whose estimate is zero, if a true one is as likely to have any size below that."""


@dataclass(frozen=True)
class Block:
    """The loss `scale · (½ θᵀHθ - bᵀθ)` over some parameters, as a negative log-likelihood.

    Twice its fall when a false term joins is χ² with one degree of freedom. Blocks may share one `hessian`, which is
    why `scale` stands apart.
    """

    indices: Indices
    """Where its parameters stand among all the model's, ascending."""
    hessian: Matrix
    target: Vector
    scale: float = 1.0
    dof: float = np.inf
    """The degrees of freedom with which the score's variance is known."""

    def restricted(self, positions: Indices) -> "Block":
        """The loss when only the parameters at these positions may differ from zero."""
        hessian = self.hessian[positions[:, None], positions]
        return Block(self.indices[positions], hessian, self.target[positions], self.scale, self.dof)


Loss = Sequence[Block]
"""A sum of blocks with no parameter in common. A parameter that is in no block is zero."""


class Shortlist(NamedTuple):
    """Of one block's parameters: the clear ones, and those together with all that are worth a closer look."""

    clear: Indices
    listed: Indices
