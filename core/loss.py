"""The quadratic loss in which every model family ends, and on which selection and inference work."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from driftfit.core.arrays import Indices, Matrix, Vector

MOST_REFITTED_PAIRS = 30_000_000
"""The limit on the squared sizes of the blocks' supports, added up: a refit holds a covariance for each pair."""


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
    feedback: Vector | None = None
    """For each term, how much it moves with the noise that it is tested against, from 0 to 1."""
    amplification: Vector | None = None
    """For each term, how many times larger its standard error is at its estimate than it would be at zero."""

    def restricted(self, positions: Indices) -> "Block":
        """The loss when only the parameters at these positions may differ from zero."""
        return Block(
            self.indices[positions],
            self.hessian[positions[:, None], positions],
            self.target[positions],
            self.scale,
            self.dof,
            None if self.feedback is None else self.feedback[positions],
            None if self.amplification is None else self.amplification[positions],
        )


Loss = Sequence[Block]
"""A sum of blocks with no parameter in common. A parameter that is in no block is zero."""


class Shortlist(NamedTuple):
    """Of one block's parameters: the clear ones, and those together with all that are worth a closer look."""

    clear: Indices
    listed: Indices
