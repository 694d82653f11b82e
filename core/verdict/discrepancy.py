"""One way in which a record differs from what its model implies."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
from scipy import special

from driftfit.core.arrays import Matrix

Aspect = Literal["spread", "distribution", "autocorrelation", "halves", "memory", "escape", "regularity"]

CHANCE = 0.01
"""That a right model shows a clear discrepancy of any size, for each of the three kinds of test."""
DOUBTFUL, MISFIT = 2**0.25, 2**0.5
"""Factors on a variance. Two must be a misfit, so the limit lies halfway to it, and that of doubt halfway again."""
_LARGEST = np.log(1e6)


class Discrepancy(NamedTuple):
    aspect: Aspect
    column: str
    ratio: float
    """What the model implies, over what the record has."""
    least: float
    """The smallest factor that the record bears out, at two standard errors."""

    @property
    def factor(self) -> float:
        return max(self.ratio, 1 / self.ratio)


def clear_ones(
    aspects: Sequence[Aspect],
    columns: Sequence[str],
    logs: Matrix,
    z: Matrix,
    dof: float = np.inf,
    shift: float = 0.0,
    among: int = 1,
) -> Iterator[Discrepancy]:
    """Of these logarithms of ratios, by aspect and column: those that chance does not explain, and that matter.

    The level is shared `among` so many such tables.
    """
    needed = shift - special.stdtrit(dof, CHANCE / 2 / max(logs.size * among, 1))
    for row, column in np.argwhere(np.abs(z) > needed).tolist():
        size = float(np.clip(logs[row, column], -_LARGEST, _LARGEST))
        if (least := np.exp(abs(size) * (1 - 2 / abs(z[row, column])))) > DOUBTFUL:
            yield Discrepancy(aspects[row], columns[column], float(np.exp(size)), float(least))
