"""The mean rate of each type in the long run, (I - A)⁻¹μ."""

from collections.abc import Sequence

import numpy as np
from scipy.special import stdtrit

from driftfit.core.arrays import Matrix, Vector
from driftfit.core.models.hawkes.information import Uncertainty
from driftfit.core.result.base import Quantity

_MOST_TYPES = 32
MAY_EXPLODE = "The branching ratio may be 1 or more, and then the rate has no long-run mean. Record for longer."
DRIFTS = "The baseline drifts, so the rate has no long-run mean. This is the rate at the record's mean baseline."


def mean_rates(
    theta: Matrix, spread: Uncertainty, factors: Vector, kinds: Sequence[str], doubt: str | None, level: float
) -> dict[str, Quantity]:
    """`factors` are those of the events' sizes. There are no intervals under a `doubt`, and no means of an explosion.

    Near a branching ratio of 1 the mean has a small divisor, and its error is skewed. So, much as in
    Fieller's interval, the limits are the means at the coefficients' own limits in the steepest direction.
    """
    if len(kinds) > _MOST_TYPES or (means := _means(theta)) is None:
        return {}
    indices, offspring = np.flatnonzero(theta), theta * (np.arange(theta.shape[1]) > 0)
    # Excitations are means over the record's sizes, which are themselves a sample.
    with_sizes = offspring.flat[indices] * factors.std() / np.sqrt(len(factors))
    covariance = spread.covariance(indices) + np.outer(with_sizes, with_sizes)
    descendants, found = np.linalg.inv(np.eye(len(kinds)) - theta[:, 1:]), {}
    for kind, (name, mean) in enumerate(zip(kinds, means.tolist(), strict=True)):
        if mean <= 0:
            continue
        gradient, step = np.outer(descendants[kind], np.append(1, means)).flat[indices], np.zeros(theta.shape)
        error = float(np.sqrt(gradient @ covariance @ gradient))
        step.flat[indices] = stdtrit(spread.dof[kind], (1 + level) / 2) * covariance @ gradient / error
        lower, upper = _means(theta - step), _means(theta + step)
        if doubt or lower is None or upper is None:
            found[f"mean({name})"] = Quantity(estimate=mean, reason=doubt or MAY_EXPLODE)
        else:
            found[f"mean({name})"] = Quantity(estimate=mean, std_error=error, ci=[max(lower[kind], 0), upper[kind]])
    return found


def _means(theta: Matrix) -> Vector | None:
    """None where cascades do not die out."""
    if np.linalg.eigvals(theta[:, 1:]).real.max() >= 1:
        return None
    return np.asarray(np.linalg.solve(np.eye(len(theta)) - theta[:, 1:], theta[:, 0]), float)
