"""What a fitted drift and its residuals say about speed and about measurement noise."""

from dataclasses import dataclass

import numpy as np

from driftfit.core.arrays import Matrix, Vector
from driftfit.core.models.dictionary.residuals import Residuals
from driftfit.core.models.dictionary.scores import Passes


@dataclass(frozen=True)
class Echo:
    """The mean product of each residual with the one before. A diffusion has none.

    Measurement noise makes it minus that noise's variance, and inertia or filtering make it positive.
    """

    mean: Vector
    std_error: Vector
    correlation: Vector
    pairs: float

    @property
    def z(self) -> Vector:
        return self.mean / self.std_error


def echo(residuals: Residuals) -> Echo:
    count = max(residuals.along_counts[2].sum(), 1)
    weight = np.maximum(residuals.along_lag_weights.sum(axis=1), 1e-300)
    mean = residuals.along_lag_products.sum(axis=1) / weight
    # Weights favour the quiet steps, whose residuals are smaller by as much as the weights are large.
    square = np.maximum(
        residuals.along_squares.sum(axis=1) / residuals.steps * count / np.maximum(weight, count), 1e-300
    )
    deviations = (residuals.along_lag_products - mean[:, None] * residuals.along_lag_weights) / square[:, None]
    scatter = np.linalg.norm(deviations, axis=1) / weight
    return Echo(mean, square * np.maximum(scatter, count**-0.5), mean / square, count)


def input_echoes(residuals: Residuals) -> Vector:
    """The z-value of each input's echo, taking it as a process that relaxes. Measurement noise makes it negative."""
    present = ~np.isnan(residuals.sampled_residuals[0])
    starts, inputs = np.flatnonzero(present[:-2] & present[1:-1]), residuals.sampled_columns[len(residuals.totals) :]
    if len(starts) < 2:
        return np.zeros(len(inputs))
    first, second, third = (inputs[:, starts + shift] - inputs[:, starts].mean(axis=1)[:, None] for shift in range(3))
    kept = ((first * second).sum(axis=1) / np.maximum((first**2).sum(axis=1), 1e-300))[:, None]
    products = (second - kept * first) * (third - kept * second)
    products /= np.maximum(np.abs(products).max(axis=1, keepdims=True), 1e-300)
    z = products.sum(axis=1) / np.maximum(np.linalg.norm(products, axis=1), 1)
    return np.where((first == second).mean(axis=1) < 0.5, z, 0)


def mean_jacobian(passes: Passes, theta: Vector) -> Matrix:
    """The derivative of the drift by the state, averaged over the record."""
    layout, residuals = passes.layout, passes.residuals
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
