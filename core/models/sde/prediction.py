"""Where the drift alone would take each step. This is known at the step's start, so using it brings no bias."""

from itertools import pairwise

import numpy as np

from driftfit.core.arrays import Matrix, Vector
from driftfit.core.formulas import Values, evaluator
from driftfit.core.models.sde.system import Moments, System
from driftfit.core.models.sde.transitions import Window


def expected_terms(system: System, window: Window, theta: Vector, slopes: bool) -> list[Moments]:
    """Each group's terms averaged over the step's start and the end that the drift predicts.

    Near a boundary where the noise vanishes, the variance at the start alone would give single steps all the weight.
    """
    start = _start(system, window)
    ahead = start + _drift(system, window, theta, start, 0.0) * window.length
    averaged = []
    for group in system.groups:
        first = group.at(system.bind(window.start, theta), window.count, slopes)
        later = group.at(_moved(system, window, theta, ahead, window.length), window.count, slopes)
        pairs = list(zip(vars(first).values(), vars(later).values(), strict=True))
        total = sum(end.reshape(-1, window.count).sum(axis=0) for _, end in pairs)
        usable = np.isfinite(total) & (later.variance.diagonal() >= 0).all(axis=1)
        averaged.append(Moments(*(np.where(usable, (one + other) / 2, one) for one, other in pairs)))
    return averaged


def noiseless_paths(system: System, window: Window, theta: Vector, elapsed: Matrix) -> tuple[Matrix, Matrix]:
    """Positions and velocities (columns × times × steps), by Runge and Kutta's rule with the covariates at rest.

    A path that leaves the formulas' domain, or strays far beyond the data, is replaced by its tangent.
    """
    positions = [_start(system, window)]
    velocities = [_drift(system, window, theta, positions[0], 0.0)]
    for before, after in pairwise(elapsed):
        here, span, stages = positions[-1], after - before, [velocities[-1]]
        for share in (0.5, 0.5, 1.0):
            stages.append(_drift(system, window, theta, here + share * span * stages[-1], before + share * span))
        positions.append(here + span / 6 * (stages[0] + 2 * (stages[1] + stages[2]) + stages[3]))
        velocities.append(_drift(system, window, theta, positions[-1], after))
    path, speed = np.stack(positions, axis=1), np.stack(velocities, axis=1)
    reach = 2 * np.ptp(window.steps.values[: len(path)], axis=1)[:, None, None]
    lost = ~((np.abs(path - path[:, :1]) <= reach) & np.isfinite(speed)).all(axis=(0, 1))
    path[..., lost] = path[:, :1, lost] + elapsed[:, lost] * speed[:, :1, lost]
    speed[..., lost] = speed[:, :1, lost]
    return path, speed


def _start(system: System, window: Window) -> Matrix:
    return np.array([window.start[state] for state in system.states])


def _moved(system: System, window: Window, theta: Vector, states: Matrix, elapsed: Vector | float) -> Values:
    clocks = {name: window.start[name] + elapsed for name in window.clocks}
    return system.bind({**window.start, **clocks, **dict(zip(system.states, states, strict=True))}, theta)


def _drift(system: System, window: Window, theta: Vector, states: Matrix, elapsed: Vector | float) -> Matrix:
    drift = np.empty_like(states)
    for column, values in enumerate(evaluator(system.drift)(_moved(system, window, theta, states, elapsed))):
        drift[column] = values
    return drift
