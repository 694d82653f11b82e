"""What a fitted drift and its residuals say about speed and about measurement noise."""

from dataclasses import dataclass

import numpy as np

from driftfit.core.arrays import Matrix, Vector
from driftfit.core.models.dictionary.residuals import Residuals
from driftfit.core.models.dictionary.scores import Evidence


@dataclass(frozen=True)
class Echo:
    """The mean product of each residual with the one before. A diffusion has none.

    Measurement noise makes it minus that noise's variance, and inertia or filtering make it positive.
    """

    mean: Vector
    std_error: Vector
    correlation: Vector

    @property
    def z(self) -> Vector:
        return self.mean / self.std_error


def echo(residuals: Residuals) -> Echo:
    pairs = residuals.along_counts[2]
    count = max(pairs.sum(), 1)
    mean = residuals.along_echoes.sum(axis=1) / count
    square = np.maximum(residuals.along_squares.sum(axis=1) / residuals.steps, 1e-300)
    scatter = np.linalg.norm((residuals.along_echoes - mean[:, None] * pairs) / square[:, None], axis=1) / count
    return Echo(mean, square * np.maximum(scatter, count**-0.5), mean / square)


def mean_jacobian(evidence: Evidence, theta: Vector) -> Matrix:
    """The derivative of the drift by the state, averaged over the record."""
    layout, residuals = evidence.layout, evidence.residuals
    drifts = [layout.drift(state, theta) for state in range(len(layout.equations))]
    slopes = np.zeros((len(layout.terms), len(drifts)))
    for row in np.unique(np.concatenate([rows for rows, _ in drifts])).tolist():
        for column, slope in layout.terms.slopes(row, residuals.sampled_columns, residuals.sampled_time):
            slopes[row, column] = np.mean(slope)
    return np.array([values @ slopes[rows] for rows, values in drifts])


def rates(residuals: Residuals, jacobian: Matrix) -> Vector:
    """How fast each column moves for its spread, or relaxes if that is faster. Only the unit of time matters."""
    spread = residuals.sampled_columns[: len(jacobian)].std(axis=1)
    speed = residuals.sampled_drift.std(axis=1) / np.where(spread > 0, spread, np.inf)
    fastest: Vector = np.maximum(speed, np.abs(jacobian.diagonal()))
    return fastest
