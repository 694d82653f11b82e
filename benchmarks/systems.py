"""Records whose truth is known, each with the request that a user who did not know it would send."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import linalg

from benchmarks import processes
from benchmarks.processes import Field, linear_path, nonlinear_path, random_network
from driftfit.core.arrays import Matrix


@dataclass(frozen=True)
class Case:
    table: dict[str, Any]
    request: dict[str, Any]
    truth: dict[str, float]


System = Callable[[Generator], Case]

LORENZ = {"x:x": -10, "x:y": 10, "y:x": 28, "y:y": -1, "y:x*z": -1, "z:z": -8 / 3, "z:x*y": 1}
VAN_DER_POL = {"x:y": 1.0, "y:x": -1, "y:y": 2, "y:x^2*y": -2}
PREDATOR_PREY = {"x:x": 1.5, "x:x^2": -0.3, "x:x*y": -1, "y:y": -1, "y:x*y": 0.7}


def named(path: Matrix) -> dict[str, Any]:
    return {f"x{place + 1}": column.copy() for place, column in enumerate(path.T)}


def links(matrix: Matrix) -> dict[str, float]:
    return {f"x{i + 1}:x{j + 1}": float(matrix[i, j]) for i, j in np.argwhere(matrix)}


def network(
    dt: float, rows: int, size: int = 10, measurement_noise: float = 0, strengths: tuple[float, float] = (0.5, 1)
) -> System:
    def draw(rng: Generator) -> Case:
        matrix = random_network(rng, size, strengths)
        path = linear_path(rng, matrix, dt, rows)
        path = path + rng.normal(0, measurement_noise, path.shape) if measurement_noise else path
        return Case(named(path), {"data": {"dt": dt}}, links(matrix))

    return draw


def correlated_network(dt: float, rows: int, size: int, correlation: float) -> System:
    def draw(rng: Generator) -> Case:
        matrix, noise = random_network(rng, size), correlation + (1 - correlation) * np.eye(size)
        return Case(named(linear_path(rng, matrix, dt, rows, noise)), {"data": {"dt": dt}}, links(matrix))

    return draw


def polynomial(
    drift: Field,
    noise: Field,
    start: list[float],
    truth: dict[str, float],
    degree: int,
    dt: float,
    rows: int,
    measurement_noise: float = 0,
    finest: float = 0.005,
) -> System:
    def draw(rng: Generator) -> Case:
        path = nonlinear_path(rng, drift, noise, start, dt, rows, max(round(dt / finest), 2))
        table = dict(zip("xyz", (path + rng.normal(0, measurement_noise, path.shape)).T.copy(), strict=False))
        return Case(table, {"data": {"dt": dt}, "model": {"polynomial": degree}}, truth)

    return draw


_LORENZ_NOISE, _MODERATE_NOISE = processes.constant(2.0), processes.constant(0.7)


def lorenz(dt: float, measurement_noise: float = 0, noise: Field = _LORENZ_NOISE) -> System:
    return polynomial(processes.lorenz, noise, [-6, -8, 22], LORENZ, 2, dt, round(100 / dt), measurement_noise)


def double_well(dt: float, rows: int, measurement_noise: float = 0) -> System:
    return polynomial(
        processes.double_well, _MODERATE_NOISE, [1], {"x:x": 1, "x:x^3": -1}, 4, dt, rows, measurement_noise
    )


def random_times(rng: Generator) -> Case:
    """Steps close to exponential with mean 0.15, and one long outage."""
    matrix = random_network(rng, 6)
    path = linear_path(rng, matrix, 0.01, 150_000)
    rows = np.flatnonzero(rng.random(len(path)) < 1 / 15)
    rows = rows[(rows < 50_000) | (rows > 60_000)]
    return Case({"t": rows * 0.01, **named(path[rows])}, {"data": {"time": "t"}}, links(matrix))


def missing_cells(rng: Generator) -> Case:
    matrix = random_network(rng, 6)
    path = linear_path(rng, matrix, 0.1, 10_000)
    path[rng.random(path.shape) < 0.08] = np.nan
    return Case(named(path), {"data": {"dt": 0.1}}, links(matrix))


def relaxing_tracks(rng: Generator) -> Case:
    """Two hundred tracks of six rows, each started far from equilibrium."""
    matrix = random_network(rng, 5)
    noise = 0.25 * np.eye(5)
    paths = [linear_path(rng, matrix, 0.25, 6, noise, rng.normal(0, 2, 5)) for _ in range(200)]
    table = {"track": np.repeat(np.arange(200), 6), **named(np.vstack(paths))}
    return Case(table, {"data": {"dt": 0.25, "group": "track"}}, links(matrix))


def jumps(rng: Generator) -> Case:
    """Student's noise with three degrees of freedom, on a grid five times as fine as the record."""
    matrix = random_network(rng, 6)
    path = rng.standard_t(3, (50_000, 6)) * 0.1
    processes.accumulate(linalg.expm(0.02 * matrix), path)
    return Case(named(path[::5]), {"data": {"dt": 0.1}}, links(matrix))


def prices(rng: Generator) -> Case:
    """Correlated geometric random walks with clustered volatility: no term is true."""
    volatility = np.exp(linear_path(rng, -0.03 * np.eye(1), 1, 2500, 0.01 * np.eye(1)))
    returns = 0.01 * volatility * (rng.standard_normal((2500, 8)) + rng.standard_normal((2500, 1)))
    return Case(named(100 * np.cumprod(1 + returns, axis=0)), {}, {})


def short_walks(rng: Generator) -> Case:
    return Case(named(rng.standard_normal((20, 3)).cumsum(axis=0)), {}, {})


def short_decay(rng: Generator) -> Case:
    """Twenty rows of a chain in which one species decays into another."""
    matrix = np.array([[-1.0, 0], [1, -0.5]])
    path = linear_path(rng, matrix, 0.25, 20, 0.01 * np.eye(2), np.array([5.0, 0]))
    return Case(named(path), {"data": {"dt": 0.25}}, links(matrix))


def stimulus(rng: Generator) -> Case:
    """An input that switches every five units of time drives x1, which drives x2."""
    matrix, switch = np.array([[-1.0, 0], [1, -0.5]]), np.arange(3000) // 25 % 2.0
    transition = linalg.expm(0.2 * matrix)
    response = np.outer(np.append(0, switch[:-1]), linalg.solve(matrix, transition - np.eye(2)) @ [2, 0])
    processes.accumulate(transition, response)
    table = named(response + linear_path(rng, matrix, 0.2, 3000, 0.09 * np.eye(2))) | {"u": switch}
    return Case(table, {"data": {"dt": 0.2, "inputs": ["u"]}}, links(matrix) | {"x1:u": 2})


def springs(rng: Generator) -> Case:
    """The positions of two masses, of which the first pulls the second, with errors of 2%."""
    force = np.array([[-4, 0, -0.6, 0], [1.5, -2, 0, -0.9]])
    path = linear_path(rng, np.vstack([np.eye(2, 4, 2), force]), 0.1, 10_000, np.diag([0.0, 0, 1, 1]))[:, :2]
    x, y = rng.normal(path, 0.02 * path.std(axis=0)).T.copy()
    truth = {"x':x": -4, "x':x'": -0.6, "y':x": 1.5, "y':y": -2, "y':y'": -0.9}
    return Case({"x": x, "y": y}, {"data": {"dt": 0.1}}, truth)


def two_wells(rng: Generator) -> Case:
    """The position of a mass that hops between two wells, with errors of 1%."""
    x = nonlinear_path(rng, processes.duffing, processes.kicks, [1, 0], 0.1, 10_000, 20)[:, 0]
    request = {"data": {"dt": 0.1}, "model": {"polynomial": 3}}
    return Case({"x": rng.normal(x, 0.01 * x.std())}, request, {"x':x": 1, "x':x^3": -1, "x':x'": -0.4})


def coloured_noise(rng: Generator) -> Case:
    """Three columns, whose noise has a correlation time of two and a half steps."""
    matrix = random_network(rng, 3)
    whole = np.block([[matrix, np.eye(3)], [np.zeros((3, 3)), -4 * np.eye(3)]])
    path = linear_path(rng, whole, 0.1, 10_000, np.diag([0.0, 0, 0, 16, 16, 16]))
    return Case(named(path[:, :3]), {"data": {"dt": 0.1}}, links(matrix))


def own_clocks(rng: Generator) -> Case:
    """Each row holds one of three columns, at random times."""
    matrix = random_network(rng, 3)
    path = linear_path(rng, matrix, 0.05, 40_000)
    turns = rng.integers(0, 6, len(path))
    rows = np.flatnonzero(turns < 3)
    table = named(np.where(turns[rows, None] == np.arange(3), path[rows], np.nan))
    return Case({"t": rows * 0.05, **table}, {"data": {"time": "t"}}, links(matrix))


def wide(rng: Generator) -> Case:
    """More terms in each equation than rows: 400 inputs, of which three matter."""
    inputs = linear_path(rng, -np.eye(400), 0.2, 300)
    path = np.zeros((300, 1))
    path[1:, 0] = 0.2 * inputs[:-1, :3] @ [2, -2, 1.5] + rng.normal(0, 0.3 * 0.2**0.5, 299)
    processes.accumulate(np.array([[0.8]]), path)
    table = {"y": path[:, 0], **named(inputs)}
    request = {"data": {"dt": 0.2, "columns": ["y"], "inputs": list(table)[1:]}, "estimator": {"scheme": "euler"}}
    return Case(table, request, {"y:y": -1, "y:x1": 2, "y:x2": -2, "y:x3": 1.5})


SYSTEMS: dict[str, System] = {
    "network, fine steps": network(0.02, 40_000),
    "network, coarse steps": network(0.5, 20_000),
    "network, measurement noise": network(0.05, 40_000, measurement_noise=0.15),
    "network, coarse and noisy": network(0.2, 20_000, measurement_noise=0.15),
    "network, weak links": network(0.02, 10_000, strengths=(0.15, 0.6)),
    "network, 60 columns": network(0.2, 5000, size=60),
    "network, 30 columns, 400 rows": network(0.2, 400, size=30),
    "network, correlated noise": correlated_network(0.05, 4000, 20, 0.8),
    "network, random times": random_times,
    "network, missing cells": missing_cells,
    "network, own clocks": own_clocks,
    "network, long steps": network(1, 40_000, size=3),
    "network, coloured noise": coloured_noise,
    "network, jumps": jumps,
    "springs, positions alone": springs,
    "two wells, position alone": two_wells,
    "short tracks, relaxing": relaxing_tracks,
    "Lorenz, dt 0.02": lorenz(0.02),
    "Lorenz, dt 0.125": lorenz(0.125),
    "Lorenz, measurement noise": lorenz(0.005, measurement_noise=0.2),
    "Lorenz, no noise": lorenz(0.01, noise=processes.constant(0.0)),
    "double well, coarse": double_well(0.2, 20_000),
    "double well, measurement noise": double_well(0.05, 60_000, measurement_noise=0.15),
    "Van der Pol": polynomial(
        processes.van_der_pol, _MODERATE_NOISE, [2, 0], VAN_DER_POL, 3, 0.1, 10_000, finest=0.001
    ),
    "predator and prey, proportional noise": polynomial(
        processes.predator_prey, processes.proportional, [1.4, 1], PREDATOR_PREY, 2, 0.2, 10_000
    ),
    "a stimulus that switches": stimulus,
    "prices": prices,
    "20 rows, decay": short_decay,
    "20 rows, random walks": short_walks,
    "more terms than rows": wide,
}
