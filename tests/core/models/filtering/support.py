"""Records of which only a part is seen, drawn without any of the product's code."""

import numpy as np

from benchmarks.processes import linear_path

SPRING = np.array([[0, 1], [-4, -0.6]])
SPRING_TRUTH = {"x':x": -4, "x':x'": -0.6}
MOVING_MEAN = {
    "kind": "sde",
    "hidden": ["m"],
    "drift": {"x": "a*(m - x)", "m": "-b*m"},
    "diffusion": {"x": "s", "m": "u"},
}
MOVING_MEAN_TRUTH = {"a": 2, "b": 0.15, "s": 1, "u": 0.6}
STEP = {"dt": 0.1}


def spring(seed, rows=3000, error=0.01):
    """The recorded positions, and the true positions and velocities."""
    rng = np.random.default_rng(seed)
    path = linear_path(rng, SPRING, 0.1, rows, np.diag([0.0, 1]))
    return path[:, 0] + rng.normal(0, error, rows), path


def moving_mean(seed, rows=10_000):
    return linear_path(np.random.default_rng(seed), np.array([[-2, 2], [0, -0.15]]), 0.1, rows, np.diag([1, 0.36]))


def coloured_pair(seed, rows=5000):
    """x drives y, and the noise of each has the correlation time 0.25."""
    matrix = np.array([[-1, 0, 1, 0], [0.8, -0.7, 0, 1], [0, 0, -4, 0], [0, 0, 0, -4.0]])
    path = linear_path(np.random.default_rng(seed), matrix, 0.1, rows, np.diag([0, 0, 16, 16.0]))
    return {"x": path[:, 0], "y": path[:, 1]}


def loss(result):
    return result["settings"]["chosen"]["loss"]
