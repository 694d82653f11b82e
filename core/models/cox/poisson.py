"""The likelihood of counts that are Poisson given their covariates: Σ λΔ - n log λ over the intervals."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np
from scipy.special import xlogy

from driftfit.core.arrays import Indices, Matrix, Vector
from driftfit.core.formulas import Evaluator, Formula, evaluator
from driftfit.core.models.cox.intervals import CountedIntervals
from driftfit.core.models.likelihood import Expansion, Likelihood
from driftfit.core.models.score_variance import batch_count

_CHUNK_CELLS = 2**19


class Poisson(Likelihood):
    """Half the deviance, which differs from the negative log-likelihood by a constant and keeps more digits."""

    def __init__(self, intervals: CountedIntervals, size: int) -> None:
        self.intervals, self.size = intervals, size

    @abstractmethod
    def rates(self, theta: Vector, rows: slice) -> Vector:
        """The intensity λ."""

    @abstractmethod
    def log_slopes(self, theta: Vector, rows: slice) -> Matrix:
        """The gradient of log λ: parameters × rows."""

    @abstractmethod
    def log_changes(self, theta: Vector, rows: slice) -> Matrix:
        """How log λ would change if each covariate alone were interpolated: covariates × rows."""

    @abstractmethod
    def on(self, intervals: CountedIntervals) -> "Poisson":
        """The same intensity, of other values of the covariates."""

    def means(self, theta: Vector) -> Vector:
        """The expected count of each interval."""
        return np.concatenate([self.rates(theta, rows) for rows in self.chunks()]) * self.intervals.exposure

    def chunks(self) -> Iterator[slice]:
        step = max(_CHUNK_CELLS // max(self.size, 1), 256)
        return (slice(start, start + step) for start in range(0, len(self.intervals.counts), step))

    @np.errstate(all="ignore")
    def value(self, theta: Vector) -> float:
        return self._half_deviance(self.means(theta))

    @np.errstate(all="ignore")
    def expand(self, theta: Vector, exact: bool) -> Expansion:
        means, gradient, information = self.means(theta), np.zeros(self.size), np.zeros((self.size, self.size))
        weights = np.sqrt(self.information_weights(means))
        for rows in self.chunks():
            slopes = self.log_slopes(theta, rows)
            gradient += slopes @ (means[rows] - self.intervals.counts[rows])
            weighted = slopes * weights[rows]
            information += weighted @ weighted.T
        hessian = self.hessian(theta, means) if exact else None
        return Expansion(self._half_deviance(means), gradient, information, hessian)

    def information_weights(self, means: Vector) -> Vector:
        return means

    def hessian(self, theta: Vector, means: Vector) -> Matrix | None:
        """None where it is the information."""
        return None

    @np.errstate(all="ignore")
    def scores(self, theta: Vector) -> Matrix:
        counts = self.intervals.counts
        batches = batch_count(len(counts), self.size)
        batch, residuals = np.arange(len(counts)) * batches // len(counts), self.means(theta) - counts
        scores = np.zeros((batches, self.size))
        for rows in self.chunks():
            present, firsts = np.unique(batch[rows], return_index=True)
            scores[present] += np.add.reduceat(self.log_slopes(theta, rows) * residuals[rows], firsts, axis=1).T
        return scores

    def _half_deviance(self, means: Vector) -> float:
        events, counts = self._events
        return float(means.sum() - counts.sum() - xlogy(counts, means[events] / counts).sum())

    @cached_property
    def _events(self) -> tuple[Indices, Vector]:
        events = np.flatnonzero(self.intervals.counts)
        return events, self.intervals.counts[events]


class LogLinear(Poisson):
    """λ = exp(θ₀ + θ·(X - centres))."""

    def __init__(self, intervals: CountedIntervals, centres: Vector) -> None:
        super().__init__(intervals, len(intervals.names) + 1)
        self._design = np.vstack([np.ones(len(intervals.counts)), intervals.covariates])
        self._design[1:] -= centres[:, None]
        self._centres = centres

    def rates(self, theta: Vector, rows: slice) -> Vector:
        rates: Vector = np.exp(theta @ self._design[:, rows])
        return rates

    def log_slopes(self, theta: Vector, rows: slice) -> Matrix:
        return self._design[:, rows]

    def log_changes(self, theta: Vector, rows: slice) -> Matrix:
        changes: Matrix = theta[1:, None] * self.intervals.changes[:, rows] * self.intervals.phase[rows]
        return changes

    def on(self, intervals: CountedIntervals) -> Poisson:
        return LogLinear(intervals, self._centres)


class Written(Poisson):
    """λ is a formula of the parameters `names` and the arrays `data`, or zero where that formula is negative."""

    def __init__(
        self, intervals: CountedIntervals, formula: Formula, names: Sequence[str], data: Mapping[str, Vector]
    ) -> None:
        super().__init__(intervals, len(names))
        self.formula, self.names, self.data = formula, names, data
        self._slopes = [formula.derivative(name) for name in names]
        self._rate, self._first = evaluator([formula]), evaluator([formula, *self._slopes])

    def rates(self, theta: Vector, rows: slice) -> Vector:
        return np.maximum(self._evaluate(self._rate, theta, rows).ravel(), 0)

    def log_slopes(self, theta: Vector, rows: slice) -> Matrix:
        first = self._evaluate(self._first, theta, rows)
        return np.where(first[0] > 0, first[1:] / first[0], 0)

    def log_changes(self, theta: Vector, rows: slice) -> Matrix:
        intervals, held = self.intervals, self.rates(theta, rows)
        moved = intervals.covariates[:, rows] + intervals.changes[:, rows] * intervals.phase[rows]
        rates = [self._evaluate(self._rate, theta, rows, [pair]) for pair in zip(intervals.names, moved, strict=True)]
        return np.nan_to_num(np.log(np.reshape(rates, moved.shape) / held), posinf=0, neginf=0)

    def on(self, intervals: CountedIntervals) -> Poisson:
        covariates = dict(zip(intervals.names, intervals.covariates, strict=True))
        return Written(intervals, self.formula, self.names, {**self.data, **covariates})

    def information_weights(self, means: Vector) -> Vector:
        # A sum can pass through zero, where Fisher's information is infinite. The observed one has the same mean.
        return self.intervals.counts if self.formula.tree.operation == "add" else means

    def hessian(self, theta: Vector, means: Vector) -> Matrix:
        hessian, counts = np.zeros((self.size, self.size)), self.intervals.counts
        for rows in self.chunks():
            slopes = self.log_slopes(theta, rows)
            hessian += (slopes * counts[rows]) @ slopes.T
            live = means[rows] > 0
            weights = (self.intervals.exposure[rows] * (1 - counts[rows] / means[rows]))[live]
            for row, second in enumerate(self._second):
                hessian[row, : row + 1] += self._evaluate(second, theta, rows)[:, live] @ weights
        return np.tril(hessian) + np.tril(hessian, -1).T

    @cached_property
    def _second(self) -> list[Evaluator]:
        """For each parameter, its row of the lower triangle of second derivatives."""
        return [evaluator(map(slope.derivative, self.names[: row + 1])) for row, slope in enumerate(self._slopes)]

    def _evaluate(
        self, function: Evaluator, theta: Vector, rows: slice, instead: Sequence[tuple[str, Vector]] = ()
    ) -> Matrix:
        values = {name: column[rows] for name, column in self.data.items()} | dict(zip(self.names, theta, strict=True))
        shape = self.intervals.length[rows].shape
        return np.array([np.broadcast_to(each, shape) for each in function(values | dict(instead))])
