"""The variance of a score, from its sums over consecutive batches of time."""

from dataclasses import dataclass
from math import isqrt

import numpy as np
from scipy import special

from driftfit.core.arrays import Mask, Matrix
from driftfit.core.factorisation import inverse_root, pseudo_inverse
from driftfit.core.sampling.lag_one import CHANCE

# Flat kernels can give variances near or below zero; no direction is trusted to be this much quieter than the mean.
_QUIETEST_SHARE = 0.02


@dataclass(frozen=True)
class ScoreVariance:
    """A variance V, with a matrix R such that RᵀR is its inverse on the directions that the data span."""

    matrix: Matrix
    inverse_root: Matrix
    dof: float
    lags: int = 0
    level: float = 1.0
    """Its mean size over that of the working variance."""

    def scaled(self, factor: float) -> "ScoreVariance":
        root = self.inverse_root / np.sqrt(factor)
        return ScoreVariance(self.matrix * factor, root, self.dof, self.lags, self.level * factor)


def score_variance(scores: Matrix, working: Matrix, fitted: int, memory: int = 0) -> ScoreVariance:
    """The sandwich variance of the sum of `scores` (batches × parameters), shrunk towards the `working` variance.

    A sandwich is right under any noise but wild in small samples; the model's own variance is steady but may be
    wrong. Ledoit and Wolf's rule weighs them by how far they differ beyond chance. `memory` is the number of lags at
    which scores are known to be correlated; more are added while the scores show it. `fitted` counts the parameters
    that were estimated from these scores.
    """
    root = inverse_root(working)
    count, size = len(scores), len(root)
    white = (scores - scores.mean(axis=0)) @ root.T
    sandwich = white.T @ white
    if size == 0 or np.trace(sandwich) <= 0:
        return ScoreVariance(working, root, np.inf)
    kernel = _kernel(white, memory)
    for lag, weight in enumerate(kernel, 1):
        lagged = white[lag:].T @ white[:-lag]
        sandwich += weight * (lagged + lagged.T)
    span = 1 + 2 * sum(kernel)
    # Residuals are orthogonal to what was fitted, which hides one span of variance for each parameter.
    sandwich *= count / max(count - span - fitted * np.sqrt(span) + 1, count / 4)

    squares = np.einsum("ij,ij->i", white, white)
    mean = max(np.trace(sandwich) / size, _QUIETEST_SHARE * max(squares.sum() / size, _QUIETEST_SHARE))
    lagged_squares = sum(2 * weight**2 * squares[lag:] @ squares[:-lag] for lag, weight in enumerate(kernel, 1))
    chance = squares @ squares + lagged_squares * (1 + 1 / size)
    mean_chance = (squares @ squares - squares.sum() ** 2 / count + 2 * lagged_squares / size) / size**2
    level_share = 1.0 if kernel else beyond_chance((mean - 1) ** 2, mean_chance)
    shape_share = beyond_chance(((sandwich - mean * np.eye(size)) ** 2).sum(), chance)

    level = 1 + level_share * (mean - 1)
    values, vectors = np.linalg.eigh(sandwich)
    values = np.maximum(level * (1 + shape_share * (values / mean - 1)), _QUIETEST_SHARE * level)
    root = vectors.T @ root
    colour = working @ root.T * np.sqrt(values)
    # Heavy tails make the sandwich noisy, but large with the score itself; so normal theory gives the Student tails.
    one_direction = 2 * (1 + 2 * sum(weight**2 for weight in kernel)) / count
    relative_variance = one_direction * (shape_share**2 + level_share**2 * (1 - shape_share**2) * 2 / (size + 1))
    dof = max(2 / relative_variance - shape_share * (size - 1), 3.0) if relative_variance > 0 else np.inf
    return ScoreVariance(colour @ colour.T, root / np.sqrt(values)[:, None], dof, len(kernel), level)


def levelled(scores: Matrix, working: Matrix, part: Mask) -> Matrix:
    """The working variance, with a level of its own for a part and for the rest, where the two clearly differ.

    `score_variance` shrinks towards one level for all, and would spread the excess of some scores over the others.
    """
    # The rest's scores are taken without their regression on the part's, so that the two share nothing.
    slopes = pseudo_inverse(working[np.ix_(part, part)]) @ working[part]
    shared, centred = working[:, part] @ slopes, scores - scores.mean(axis=0)
    whites = (
        centred[:, part] @ inverse_root(working[np.ix_(part, part)]).T,
        (centred - centred[:, part] @ slopes)[:, ~part] @ inverse_root((working - shared)[np.ix_(~part, ~part)]).T,
    )
    if not all(white.any() for white in whites):
        return working
    own, rest = (float((white**2).sum()) / white.shape[1] for white in whites)
    if special.fdtrc(whites[0].size, whites[1].size, own / rest) > CHANCE:
        return working
    return np.asarray(own * shared + max(rest, 1) * (working - shared))


def beyond_chance(observed: float, chance: float) -> float:
    """The share of a squared distance that sampling error does not explain."""
    return 1 - chance / observed if observed > chance else 0.0


def _kernel(white: Matrix, memory: int) -> list[float]:
    """Politis's flat-top weights: whole as far as correlation is known or evident, then falling to zero."""
    squares = np.einsum("ij,ij->i", white, white)
    evident = 0
    for lag in range(1, len(white) // 8 + 1):
        if lag > max(evident, memory) + 2:
            break
        products = np.einsum("ij,ij->i", white[lag:], white[:-lag])
        total = products.sum()
        # A first lag must be beyond doubt; once there is memory, leaving a lag out is the greater risk.
        needed = 2.0 if evident else 3.0
        if lag > memory and total**2 > needed**2 * (products @ products) and abs(total) > 0.02 * squares.sum():
            evident = lag
    flat = min(max(evident, memory), len(white) // 4)
    return [1.0] * flat + [1 - (k + 1) / (evident + 1) for k in range(evident)]


def batch_count(steps: int, parameters: int) -> int:
    """Enough batches for a steady variance matrix, and no more: long ones take in slow changes of the rate."""
    return min(max(100, 10 * parameters, isqrt(steps)), steps)
