"""The quadratic loss in which every model family ends, and on which selection and inference work."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice

import numpy as np

from driftfit.core.arrays import Indices, Mask, Matrix, Vector
from driftfit.core.errors import InputError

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


@dataclass(frozen=True)
class Parameters:
    """The candidates of a model, in the order of its parameter vector."""

    names: Sequence[str]
    constant: Mask
    """Constants and baselines: outside the support, and not penalised unless λ is a number."""
    required: Mask
    """Without these the model is undefined: in the support, and not penalised unless λ is a number."""
    unpenalized: Mask
    """In the support and never penalised, because the user said so."""
    sample_sizes: Vector
    """For each parameter, the count that its precision grows with, free of units, for rate tuning."""
    observations: float | None = None
    """The count in BIC's logarithm, where that is not the largest of `sample_sizes`."""
    likely: Sequence[int] = ()
    """The few that most systems have, such as each column's own decay. Error control asks less evidence of them."""

    def index_of(self, name: str, field: str) -> int:
        """Where a coefficient stands that the user named in a field of the request."""
        try:
            return self.names.index(name)
        except ValueError:
            some = list(islice(self.names, 2000))
            examples = ", ".join(get_close_matches(name[:200], some) or some[:3])
            raise InputError(
                f"`{field}` names {name!r}, which is not a coefficient of this model. Use names such as {examples}."
            ) from None
