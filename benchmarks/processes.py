"""Samples of known processes. They share no code with the product's simulator, so errors cannot cancel."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numpy.random import Generator
from scipy import linalg

from driftfit.core.arrays import Matrix, Vector

Field = Callable[[Vector], Vector]


def random_network(rng: Generator, size: int, strengths: tuple[float, float] = (0.5, 1.0)) -> Matrix:
    """A stable drift matrix in which every column has two parents."""
    while True:
        matrix = np.zeros((size, size))
        for row in range(size):
            parents = (row + 1 + rng.permutation(size - 1)[:2]) % size
            matrix[row, parents] = rng.choice([-1, 1], len(parents)) * rng.uniform(*strengths, len(parents))
        matrix -= np.diag(1 + rng.random(size))
        if np.linalg.eigvals(matrix).real.max() < -0.2:
            return matrix


def linear_path(
    rng: Generator, matrix: Matrix, dt: float, rows: int, noise: Matrix | None = None, start: Vector | None = None
) -> Matrix:
    """Exact transitions of dX = matrix·X dt + dW, as rows × columns. It starts settled unless `start` is given."""
    settled = linalg.solve_continuous_lyapunov(-matrix, np.eye(len(matrix)) if noise is None else noise)
    transition = linalg.expm(dt * matrix)
    path = rng.standard_normal((rows, len(matrix))) @ linalg.cholesky(settled - transition @ settled @ transition.T)
    path[0] = rng.standard_normal(len(matrix)) @ linalg.cholesky(settled) if start is None else start
    accumulate(transition, path)
    return path


@numba.njit(cache=True)
def accumulate(transition: Matrix, path: Matrix) -> None:
    """Turns shocks into the autoregression that they drive."""
    for row in range(1, len(path)):
        path[row] += transition @ path[row - 1]


def nonlinear_path(
    rng: Generator, drift: Field, noise: Field, start: Any, dt: float, rows: int, substeps: int
) -> Matrix:
    """An Itô path with diagonal noise, by Strang splitting: half a kick, a Runge-Kutta step, half a kick."""
    path: Matrix = _split(rng, drift, noise, np.array(start, float), dt / substeps, rows, substeps)
    return path


@numba.njit
def _split(rng: Generator, drift: Field, noise: Field, x: Vector, h: float, rows: int, substeps: int) -> Matrix:
    path = np.empty((rows, len(x)))
    for row in range(rows):
        path[row] = x
        for _ in range(substeps):
            x = x + noise(x) * rng.normal(0, np.sqrt(h / 2), len(x))
            first = drift(x)
            second = drift(x + h / 2 * first)
            third = drift(x + h / 2 * second)
            x = x + h / 6 * (first + 2 * second + 2 * third + drift(x + h * third))
            x = x + noise(x) * rng.normal(0, np.sqrt(h / 2), len(x))
    return path


def constant(level: float) -> Field:
    field: Field = numba.njit(lambda x: np.full(len(x), level))
    return field


@numba.njit
def lorenz(x: Vector) -> Vector:
    return np.array([10 * (x[1] - x[0]), 28 * x[0] - x[1] - x[0] * x[2], x[0] * x[1] - 8 / 3 * x[2]])


@numba.njit
def double_well(x: Vector) -> Vector:
    return x - x**3


@numba.njit
def duffing(x: Vector) -> Vector:
    return np.array([x[1], x[0] - x[0] ** 3 - 0.4 * x[1]])


@numba.njit
def kicks(x: Vector) -> Vector:
    """On the velocity alone."""
    return np.array([0.0, 0.7])


@numba.njit
def van_der_pol(x: Vector) -> Vector:
    return np.array([x[1], 2 * (1 - x[0] ** 2) * x[1] - x[0]])


@numba.njit
def predator_prey(x: Vector) -> Vector:
    return np.array([x[0] * (1.5 - 0.3 * x[0] - x[1]), x[1] * (0.7 * x[0] - 1)])


@numba.njit
def proportional(x: Vector) -> Vector:
    return 0.3 * x
