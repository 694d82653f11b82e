"""The times in which departures from a fixed point shrink, grow and swing."""

import math
from typing import Literal

import numpy as np

from driftfit.core.arrays import Mask, Matrix, Vector
from driftfit.core.inference.draws import figure, limits
from driftfit.core.result.base import Figure

# Of the fastest rate. Differences and rounding leave less than this where a rate is truly zero.
_ZERO = 1e-7
_DEFECTIVE = 1e6


class Rates:
    """The eigenvalues of a Jacobian, and of its draws."""

    def __init__(self, jacobian: Matrix, drawn: Matrix) -> None:
        values, vectors = np.linalg.eig(jacobian)
        if np.linalg.cond(vectors) < _DEFECTIVE:
            # To first order each stays itself, where sorted ones would push each other apart.
            moved = np.einsum("ki,nik->kn", np.linalg.inv(vectors), (drawn - jacobian) @ vectors) + values[:, None]
        else:
            values, moved = np.sort(values), np.sort(np.linalg.eigvals(drawn), axis=1).T
        least, kept = _ZERO * np.abs(values).max(), values.imag >= -_ZERO * np.abs(values).max()
        self.growths, self.turns = (
            np.where(np.abs(each) > least, each, 0.0)[kept] for each in (values.real, values.imag)
        )
        self._growths, self._turns = moved.real[kept], moved.imag[kept]
        self.is_stable: Mask = (self._growths < -least).all(axis=0)
        self.has_turned: Mask = (self._growths * self.growths[:, None] < 0)[self.turns == 0].any(axis=0)
        """The draws in which a real one has changed its sign."""

    @property
    def stability(self) -> Literal["stable", "unstable", "neutral"]:
        fastest = self.growths.max()
        return "unstable" if fastest > 0 else "stable" if fastest < 0 else "neutral"

    def relaxation_times(self, level: float) -> list[Figure]:
        return _times(1.0, -self.growths, -self._growths, level)

    def growth_times(self, level: float) -> list[Figure]:
        return _times(1.0, self.growths, self._growths, level)

    def periods(self, level: float) -> list[Figure]:
        return _times(2 * math.pi, self.turns, self._turns, level)


def _times(unit: float, rates: Vector, drawn: Matrix, level: float) -> list[Figure]:
    """`unit` over each positive rate, longest first.

    The least of several like rates is too small, so its upper limit must hold for all that could be the least.
    """
    order = np.argsort(rates)[np.count_nonzero(rates <= 0) :]
    rates, drawn, tail = rates[order].tolist(), drawn[order], (1 - level) / 2
    plain = np.reshape([limits(values, rate, tail, tail) for values, rate in zip(drawn, rates, strict=True)], (-1, 2))
    overlap = (plain[:, :1] <= plain[:, 1]) & (plain[:, 1:] >= plain[:, 0])
    slower, faster = np.tril(overlap).sum(axis=1), np.triu(overlap).sum(axis=1)
    ends = [limits(drawn[k], rate, tail / max(slower[k], 1), tail / max(faster[k], 1)) for k, rate in enumerate(rates)]
    found = []
    for rate, values, (low, high) in zip(
        rates, drawn, np.sort(np.reshape(ends, (-1, 2)), axis=0).tolist(), strict=True
    ):
        error = figure(rate, values, level, "").std_error
        ci = [unit / high, unit / low if low > 0 else math.inf]
        found.append(Figure(estimate=unit / rate, std_error=error and unit * error / rate / rate, ci=ci))
    return found
