"""The curvature of a Hawkes likelihood at an optimum, the variance of its score, and the covariance that follows."""

from dataclasses import dataclass

import numpy as np

from driftfit.core.arrays import Indices, Mask, Matrix, Vector
from driftfit.core.factorisation import inverse_root
from driftfit.core.models.hawkes.excitation import Excitations
from driftfit.core.models.hawkes.kernel import EventHistory, Kernel
from driftfit.core.models.score_variance import ScoreVariance, batch_count, score_variance

# In log β: central differences are then right to about seven digits.
_NUDGE = 1e-3
_FEWEST_PAIRS = 10


@dataclass(frozen=True)
class Batches:
    """A record cut at events into consecutive parts, with one kernel's integrals over each."""

    kernel: Kernel
    cuts: Indices
    exposure: Matrix

    @classmethod
    def of(cls, kernel: Kernel, count: int | None = None) -> "Batches":
        events = len(kernel.record.time)
        count = count or batch_count(events - 1, kernel.record.types + 1)
        cuts = np.linspace(0, events - 1, count + 1).astype(np.int64)
        return cls(kernel, cuts, kernel.exposure_between(cuts))

    def edges(self, kind: int) -> Indices:
        """Where each batch starts among a type's explained events. An event at a cut ends the batch before."""
        record = self.kernel.record
        return np.searchsorted(record.earlier[record.explained[kind]], record.earlier[self.cuts], "right")

    def sums(self, kind: int, values: Matrix) -> Matrix:
        """Sums by batch of values that have a row for each explained event of a type."""
        edges = self.edges(kind)
        filled = np.diff(edges) > 0
        sums = np.zeros((len(filled), values.shape[1]))
        sums[filled] = np.add.reduceat(values, edges[:-1][filled], axis=0)
        return sums


@dataclass(frozen=True)
class Curvature:
    """One receiving type's derivatives in some of its coefficients."""

    hessian: Matrix
    scores: Matrix
    """The gradient of the log-likelihood, by batch."""

    @property
    def variance(self) -> ScoreVariance:
        return score_variance(self.scores, self.hessian, len(self.hessian))


def relative_regressors(kernel: Kernel, kind: int, theta: Vector, columns: Indices) -> Matrix:
    """The gradient of log λ at each explained event of a type."""
    design = kernel.regressors(kernel.record.explained[kind])[:, columns]
    design /= (design @ theta[columns])[:, None]
    return design


def curvature(batches: Batches, kind: int, theta: Vector, columns: Indices) -> Curvature:
    relative = relative_regressors(batches.kernel, kind, theta, columns)
    return Curvature(relative.T @ relative, batches.sums(kind, relative) - batches.exposure[:, columns])


@dataclass(frozen=True)
class Uncertainty:
    """The covariance of the positive coefficients: a block for each type, and what an estimated decay adds to all."""

    blocks: list[Matrix]
    """Each is as wide as a row of `theta`, and zero outside the positive coefficients."""
    with_decay: Vector
    """How each coefficient moves when log β moves by its standard error."""
    log_decay_error: float | None
    dof: Vector
    collinear: list[int]
    """The receiving types whose sources cannot be told apart."""

    def covariance(self, indices: Indices) -> Matrix:
        kinds, columns = np.divmod(indices, len(self.blocks) + 1)
        covariance = np.outer(self.with_decay[indices], self.with_decay[indices])
        for kind in np.unique(kinds):
            own = np.flatnonzero(kinds == kind)
            covariance[np.ix_(own, own)] += self.blocks[kind][np.ix_(columns[own], columns[own])]
        return covariance

    def error_of(self, weights: Matrix) -> float:
        """The standard error of Σ weights · theta."""
        separate = sum(row @ block @ row for row, block in zip(weights, self.blocks, strict=True))
        return float(np.sqrt(separate + (weights.ravel() @ self.with_decay) ** 2))

    @property
    def std_errors(self) -> Vector:
        errors: Vector = np.sqrt(np.concatenate([np.diag(block) for block in self.blocks]) + self.with_decay**2)
        return errors


def uncertainty(record: EventHistory, optimum: Excitations, decay_is_free: bool) -> Uncertainty:
    """Sandwich covariances. A free decay is profiled out, and `log_decay_error` is None if it has no curvature."""
    nudges = (0, -_NUDGE, _NUDGE) if decay_is_free else (0,)
    centre, *sides = (Batches.of(Kernel(record, optimum.decay * np.exp(nudge))) for nudge in nudges)
    blocks = [np.zeros((record.types + 1, record.types + 1)) for _ in optimum.theta]
    response, dof, collinear = np.zeros(optimum.theta.shape), np.full(record.types, np.inf), []
    decay_curvature, decay_scores = 0.0, np.zeros(len(centre.exposure))
    for kind, theta in enumerate(optimum.theta):
        columns = np.flatnonzero(theta)
        if len(columns) == 0:
            continue
        own = curvature(centre, kind, theta, columns)
        root, variance = inverse_root(own.hessian), own.variance
        inverse = root.T @ root
        blocks[kind][np.ix_(columns, columns)], dof[kind] = inverse @ variance.matrix @ inverse, variance.dof
        if len(root) < len(columns):
            collinear.append(kind)
        if sides and theta[1:].any():
            slower, faster = (curvature(side, kind, theta, columns).scores.sum(axis=0) for side in sides)
            cross = (faster - slower) / (2 * _NUDGE)
            response[kind, columns] = inverse @ cross
            below, at, above = (_log_likelihood(each, kind, theta) for each in (sides[0], centre, sides[1]))
            decay_curvature += (2 * at - below - above).sum() / _NUDGE**2 - cross @ inverse @ cross
            decay_scores += (above - below) / (2 * _NUDGE) + own.scores @ response[kind, columns]
    if decay_curvature <= 0:
        return Uncertainty(blocks, np.zeros(response.size), None, dof, collinear)
    variance = score_variance(decay_scores[:, None], np.array([[decay_curvature]]), 1)
    error = float(np.sqrt(variance.matrix[0, 0]) / decay_curvature)
    return Uncertainty(blocks, response.ravel() * error, error, dof, collinear)


def without_bounds(record: EventHistory, optimum: Excitations, allowed: Mask) -> tuple[Matrix, list[Matrix], Mask]:
    """One Newton step from an optimum, past zero if need be, with each type's covariance at a known decay.

    The mask has the coefficients for which enough events follow their source for that step to be near normal.
    """
    batches, stepped = Batches.of(Kernel(record, optimum.decay)), optimum.theta.copy()
    blocks, informed = [np.zeros((record.types + 1,) * 2) for _ in stepped], np.zeros(stepped.shape, bool)
    for kind in np.flatnonzero(stepped.any(axis=1)).tolist():
        theta, columns = optimum.theta[kind], np.flatnonzero(allowed[kind])
        relative = relative_regressors(batches.kernel, kind, theta, columns)
        enough = relative.sum(axis=0) ** 2 > _FEWEST_PAIRS * (relative**2).sum(axis=0)
        informed[kind, columns[enough]] = True
        columns = columns[enough | (theta[columns] > 0)]
        own = curvature(batches, kind, theta, columns)
        root = inverse_root(own.hessian)
        inverse = root.T @ root
        informed[kind] &= len(root) == len(columns)
        stepped[kind, columns] += inverse @ own.scores.sum(axis=0)
        blocks[kind][np.ix_(columns, columns)] = inverse @ own.variance.matrix @ inverse
    return stepped, blocks, informed


def _log_likelihood(batches: Batches, kind: int, theta: Vector) -> Vector:
    kernel = batches.kernel
    intensity = kernel.regressors(kernel.record.explained[kind]) @ theta
    # Without the unit of time in the logarithm, differences between nearby decays keep more digits.
    logs = np.log(intensity * kernel.exposure[0] / len(intensity))
    return batches.sums(kind, logs[:, None])[:, 0] - batches.exposure @ theta
